#include "sources/smi/programs.hpp"

namespace gpuward::sources::smi {
namespace {

using Role = Query::Role;

constexpr Needs fixed_facts = Needs::name | Needs::board | Needs::firmware | Needs::memory | Needs::power |
                              Needs::power_limits | Needs::temperature_limits | Needs::pcie | Needs::topology;
constexpr Needs live_readings = Needs::memory | Needs::more_memory | Needs::busy | Needs::engines | Needs::temperature |
                                Needs::all_temperatures | Needs::power | Needs::energy | Needs::clocks |
                                Needs::clock_limits | Needs::fan | Needs::throttle | Needs::ecc | Needs::pcie;

constexpr std::string_view rocm_folders[] = {"/opt/rocm/bin"};
constexpr std::string_view hygon_folders[] = {"/opt/hyhal/bin", "/usr/local/hyhal/bin", "/opt/dtk/bin"};
constexpr std::string_view nvidia_folders[] = {"/usr/bin", "/usr/lib/wsl/lib", "/usr/local/nvidia/bin"};

constexpr Query amd_smi_queries[] = {
    {"list --json", Needs::nothing, Role::essential},
    {"metric --json", live_readings, Role::essential},
    {"static --json", fixed_facts, Role::essential},
    {"process --json", all_process_needs, Role::essential},
};

// The shortest command that is known to work on both vendors.
constexpr std::string_view common_readings =
    "--showid --showmeminfo vram --showpower --showserial --showuse "
    "--showtemp --showproductname --showuniqueid --json";

constexpr Query rocm_smi_queries[] = {
    {"--showid --showbus --showmeminfo vram --showpower --showmaxpower --showserial --showuse --showtemp "
     "--showproductname --showuniqueid --showclocks --showfan --showperflevel --showvbios --showdriverversion --json",
     Needs::nothing, Role::essential},
    {common_readings, Needs::nothing, Role::second_try},
    {"", Needs::nothing, Role::partitions},
    {"--showmeminfo all --json", Needs::more_memory, Role::optional},
    {"--showpids", all_process_needs, Role::essential},
    {"--showpidgpus", all_process_needs, Role::optional},
};

constexpr Query hy_smi_queries[] = {
    {common_readings, Needs::nothing, Role::essential},
    {"--showmeminfo vram --json", Needs::nothing, Role::second_try},
    {"--showbus --json", Needs::nothing, Role::optional},
    {"", Needs::nothing, Role::optional},
    {"--showmeminfo all", Needs::more_memory, Role::optional},
    {"--showpids", all_process_needs, Role::essential},
};

// One unknown field fails a whole query, so those that old drivers lack are asked for apart. Processes' names are not
// asked for: nothing is quoted, and a name with a line break in it could pass for another process's row. For
// the same reason -q is asked for only one section.
constexpr Query nvidia_smi_queries[] = {
    {"--query-gpu=index,pci.bus_id,uuid,name,serial,driver_version,vbios_version,pci.device_id,pci.sub_device_id,"
     "compute_mode,pstate,persistence_mode,display_active,memory.total,memory.used,utilization.gpu,utilization.memory,"
     "temperature.gpu,temperature.memory,fan.speed,power.draw,power.limit,enforced.power.limit,"
     "power.default_limit,power.min_limit,"
     "power.max_limit,clocks.current.graphics,clocks.current.memory,clocks.max.graphics,clocks.max.memory,"
     "clocks.applications.graphics,clocks.applications.memory,clocks_throttle_reasons.active,pcie.link.width.current,"
     "pcie.link.width.max,pcie.link.gen.current,pcie.link.gen.max,ecc.mode.current,ecc.errors.corrected.volatile.total,"
     "ecc.errors.uncorrected.volatile.total,ecc.errors.corrected.aggregate.total,"
     "ecc.errors.uncorrected.aggregate.total,retired_pages.single_bit_ecc.count,retired_pages.double_bit.count,"
     "retired_pages.pending --format=csv",
     Needs::nothing, Role::essential},
    {"--query-gpu=index,pci.bus_id,uuid,name,memory.total,memory.used,utilization.gpu,temperature.gpu,power.draw,"
     "power.limit --format=csv",
     Needs::nothing, Role::second_try},
    {"--query-gpu=index,gpu_recovery_action --format=csv", Needs::busy, Role::optional},
    {"--query-gpu=index,reset_status.reset_required,reset_status.drain_and_reset_recommended --format=csv", Needs::busy,
     Role::optional},
    {"--query-gpu=index,fabric.state,fabric.status --format=csv", Needs::topology, Role::optional},
    {"--query-gpu=index,fabric.health.summary,fabric.health.bandwidth,fabric.health.route_recovery_in_progress,"
     "fabric.health.route_unhealthy,fabric.health.access_timeout_recovery,fabric.health.incorrect_configuration "
     "--format=csv",
     Needs::topology, Role::optional},
    {"--query-gpu=index,memory.reserved,compute_cap,mig.mode.current --format=csv",
     Needs::more_memory | Needs::board | Needs::retired_pages, Role::optional},
    {"--query-gpu=index,utilization.encoder,utilization.decoder --format=csv", Needs::engines, Role::optional},
    {"--query-gpu=index,remapped_rows.correctable,remapped_rows.uncorrectable,remapped_rows.pending,"
     "remapped_rows.failure --format=csv",
     Needs::retired_pages, Role::optional},
    {"-q -d ECC", Needs::retired_pages, Role::optional},
    {"--query-compute-apps=gpu_bus_id,pid,used_gpu_memory --format=csv", all_process_needs, Role::essential},
};

} // namespace

std::span<const VendorProgram> programs() {
    // Hygon's software has a rocm-smi too, so hy-smi comes before it.
    static constexpr VendorProgram all[] = {
        {"amd-smi", SourceChoice::amd_smi, GpuSource::amd_smi, rocm_folders, amd_smi_queries, parse_amd_smi},
        {"hy-smi", SourceChoice::hy_smi, GpuSource::hy_smi, hygon_folders, hy_smi_queries, parse_rocm_smi},
        {"rocm-smi", SourceChoice::rocm_smi, GpuSource::rocm_smi, rocm_folders, rocm_smi_queries, parse_rocm_smi},
        {"nvidia-smi", SourceChoice::nvidia_smi, GpuSource::nvidia_smi, nvidia_folders, nvidia_smi_queries,
         parse_nvidia_smi},
    };
    return all;
}

} // namespace gpuward::sources::smi
