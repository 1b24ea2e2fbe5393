#include <algorithm>

#include "sim/layout_parts.hpp"
#include "sources/nvml/transcript.hpp"
#include "sources/pci/chips.hpp"

namespace gpuward::sim {
namespace {

namespace nvml = sources::nvml;
namespace abi = nvml::abi;
using nvml::Topic;

constexpr std::string_view nvidia_driver_version = "570.124.06";
constexpr std::uint64_t reserved_bytes = 470 * MiB;
constexpr std::uint64_t kernel_cache_bytes = 9 * GiB; // what the kernel keeps in coherent memory
constexpr int hopper = 90;

/// Writes the answers of one GPU or MIG device.
struct Answers {
    nvml::Transcript& transcript;
    nvml::Target target;

    template <std::integral... Numbers>
    void numbers(nvml::Question question, Numbers... values) const {
        transcript.set(target, question, {nvml::status::success, {static_cast<std::uint64_t>(values)...}});
    }
    void text(Topic topic, std::string_view value) const {
        transcript.set(target, {topic}, {nvml::status::success, {}, std::string(value)});
    }
};

std::string nvidia_uuid(std::string_view kind, std::uint64_t seed) {
    const std::uint64_t high = hash_bits(seed), low = hash_bits(high);
    return fmt::format("{}-{:08x}-{:04x}-{:04x}-{:04x}-{:012x}", kind, high >> 32, high >> 16 & 0xffff, high & 0xffff,
                       low >> 48, low & 0xffff'ffff'ffff);
}

void answer_identity(const Answers& gpu, const SimDevice& device) {
    const Model& model = *device.model;
    const std::uint64_t ids = model.device_id << 16 | sources::pci_vendor_id(Vendor::nvidia);
    const bool old = device.condition.old_firmware;
    gpu.numbers({Topic::open});
    gpu.transcript.set(gpu.target, {Topic::pci}, {nvml::status::success, {ids, ids}, device.pci.text()});
    gpu.text(Topic::uuid, nvidia_uuid("GPU", device.unique_id));
    gpu.text(Topic::name, model.name);
    gpu.text(Topic::serial, fmt::format("165{:010}", device.unique_id % 10'000'000'000));
    gpu.text(Topic::part_number, fmt::format("692-2{:04X}-0200-000", model.device_id));
    gpu.text(Topic::vbios_version, old ? "96.00.61.00.01" : "96.00.99.00.01");
    gpu.text(Topic::inforom_version, old ? "G520.0200.00.04" : "G520.0200.00.05");
    gpu.text(Topic::gsp_version, nvidia_driver_version);
    gpu.numbers({Topic::minor}, *gpu.target.gpu);
    gpu.numbers({Topic::compute_capability}, model.gfx_target / 10, model.gfx_target % 10);
    gpu.numbers({Topic::compute_mode}, abi::computemode_default);
    gpu.numbers({Topic::persistence_mode}, 1);
    for (const Topic off : {Topic::display_active, Topic::display_mode, Topic::performance_state})
        gpu.numbers({off}, 0);
    gpu.numbers({Topic::mig_mode}, device.partitions > 1, device.partitions > 1);
    gpu.numbers({Topic::mig_limit}, model.dies);
}

void answer_sensors(const Answers& gpu, const SimDevice& device, const Activity& now) {
    gpu.numbers({Topic::pcie_throughput, abi::pcie_util_rx_bytes}, now.pcie_megabits_per_s * 90);
    gpu.numbers({Topic::pcie_throughput, abi::pcie_util_tx_bytes}, now.pcie_megabits_per_s * 30);
    const Model& model = *device.model;
    const std::uint64_t used =
        model.coherent_memory ? std::min(now.vram_used_bytes + kernel_cache_bytes, model.vram_bytes - reserved_bytes)
                              : now.vram_used_bytes;
    gpu.numbers({Topic::memory}, model.vram_bytes, used, reserved_bytes);
    if (model.coherent_memory) gpu.numbers({Topic::numa_node}, 1);
    gpu.numbers({Topic::bar1}, 128 * GiB, 1 * MiB);
    if (device.partitions == 1) { // NVML has no load figures in MIG mode
        gpu.numbers({Topic::utilization}, now.busy_percent, now.memory_busy_percent);
        for (const Topic engine : {Topic::encoder, Topic::decoder}) gpu.numbers({engine}, 0, 200'000);
    }
    gpu.numbers({Topic::temperature}, now.junction_c);
    gpu.numbers({Topic::memory_temperature}, now.memory_c);
    gpu.numbers({Topic::temperature_limit, abi::temperature_threshold_slowdown}, temperature_limit_c);
    gpu.numbers({Topic::temperature_limit, abi::temperature_threshold_mem_max}, temperature_limit_c);
    gpu.numbers({Topic::temperature_limit, abi::temperature_threshold_shutdown}, shutdown_temperature_c);
    if (model.gfx_target >= hopper) {
        constexpr int slowdown_margin_c = -2;
        gpu.numbers({Topic::temperature_margin}, temperature_limit_c + slowdown_margin_c - now.junction_c);
        gpu.numbers({Topic::field, abi::fi_dev_temperature_slowdown_tlimit},
                    static_cast<std::uint32_t>(slowdown_margin_c));
    }
    gpu.numbers({Topic::power}, now.watts * 1000);
    gpu.numbers({Topic::power_cap}, device.cap_watts() * 1000);
    gpu.numbers({Topic::power_cap_default}, model.cap_watts * 1000);
    gpu.numbers({Topic::power_cap_range}, 150'000, model.cap_watts * 1000);
    gpu.numbers({Topic::energy}, static_cast<std::uint64_t>(now.joules * 1000));
    for (const Topic clock : {Topic::clock, Topic::clock_max, Topic::clock_application}) {
        gpu.numbers({clock, abi::clock_graphics}, clock == Topic::clock ? now.clock_mhz : model.top_clock_mhz);
        gpu.numbers({clock, abi::clock_mem}, model.memory_clock_mhz);
    }
    const auto heat = abi::reason_hw_slowdown | abi::reason_hw_thermal_slowdown;
    gpu.numbers({Topic::clock_reasons}, device.condition.throttled ? heat : 0);
    if (device.condition.hung)
        for (const Topic stuck : {Topic::memory, Topic::utilization, Topic::temperature, Topic::power})
            gpu.transcript.set(gpu.target, {stuck}, {nvml::never_answers});
}

void answer_health(const Answers& gpu, const SimDevice& device) {
    const Condition& condition = device.condition;
    gpu.numbers({Topic::ecc_mode}, 1, 1);
    for (const unsigned span : {abi::volatile_ecc, abi::aggregate_ecc}) {
        gpu.numbers({Topic::ecc_errors, abi::memory_error_type_corrected, span}, 0);
        gpu.numbers({Topic::ecc_errors, abi::memory_error_type_uncorrected, span}, condition.uncorrectable_errors);
    }
    for (const unsigned location : {abi::memory_location_dram, abi::memory_location_sram}) {
        gpu.numbers({Topic::ecc_errors_at, abi::memory_error_type_corrected, location}, 0);
        gpu.numbers({Topic::ecc_errors_at, abi::memory_error_type_uncorrected, location},
                    location == abi::memory_location_dram ? condition.uncorrectable_errors : 0);
    }
    if (device.partitions == 1) // NVML refuses this while there are MIG devices
        gpu.numbers({Topic::remapped_rows}, 0, condition.retired_pages, 0, condition.unretirable_pages > 0);
    for (const Topic generation : {Topic::pcie_generation, Topic::pcie_generation_max})
        gpu.numbers({generation}, device.model->pcie_gt_per_s == 32 ? 5 : 4);
    gpu.numbers({Topic::pcie_width}, condition.pcie_width);
    gpu.numbers({Topic::pcie_width_max}, 16);
    gpu.numbers({Topic::pcie_replays}, 0);
    gpu.numbers({Topic::field, abi::fi_dev_get_gpu_recovery_action}, abi::gpu_recovery_action_none);
    gpu.numbers({Topic::sram_threshold}, 0);
}

/// Only Hopper and later answer. Without a switch the state is "not supported", and Hopper reports no fabric health.
void answer_fabric(const Answers& gpu, const SimDevice& device) {
    if (device.model->gfx_target < hopper) return;
    unsigned state =
        device.condition.outside_fabric ? abi::gpu_fabric_state_not_started : abi::gpu_fabric_state_completed;
    if (device.hive_id == 0 || !device.model->has_nvswitch()) state = abi::gpu_fabric_state_not_supported;
    gpu.numbers({Topic::fabric}, state, nvml::status::success, 0);
}

/// NVML reports an unconnected port as down, and so every port of a GPU in MIG mode.
void answer_links(const Answers& gpu, const SimNode& node, const SimDevice& device, const Activity& now) {
    const Model& model = *device.model;
    const auto partner = std::ranges::find_if(node.devices, [&](const SimDevice& other) {
        return &other != &device && other.hive_id == device.hive_id && !other.condition.unbound;
    });
    const bool is_wired =
        device.hive_id != 0 && device.partitions == 1 && (model.has_nvswitch() || partner != node.devices.end());
    const bool is_broken =
        device.condition.link_down || (is_wired && !model.has_nvswitch() && partner->condition.link_down);
    constexpr int bridges = 3;
    const auto ports = static_cast<unsigned>(model.nvlink_ports);
    gpu.numbers({Topic::field, abi::fi_dev_nvlink_link_count}, ports);
    unsigned up = 0;
    for (unsigned link = 0; link < ports; ++link) {
        const bool is_used =
            model.has_nvswitch() || std::cmp_less(link % (ports / bridges), model.bridged_nvlinks / bridges);
        const bool is_up = is_wired && is_used && (!is_broken || link != 3);
        gpu.numbers({Topic::link_state, link}, is_up);
        if (!is_up) continue;
        ++up;
        gpu.numbers({Topic::link_errors, link, abi::nvlink_error_dl_crc_flit}, 0);
        gpu.numbers({Topic::link_remote_type, link},
                    model.has_nvswitch() ? abi::nvlink_device_type_switch : abi::nvlink_device_type_gpu);
        if (!model.has_nvswitch())
            gpu.transcript.set(gpu.target, {Topic::link_remote_pci, link},
                               {nvml::status::success, {}, partner->pci.text()});
    }
    if (up == 0) return;
    gpu.numbers({Topic::field, abi::fi_dev_nvlink_throughput_data_rx, nvml::all_links}, up * now.port_received_kib);
    gpu.numbers({Topic::field, abi::fi_dev_nvlink_throughput_data_tx, nvml::all_links}, up * now.port_sent_kib);
}

/// Lists the processes of the device, or of one of its MIG devices, and returns their memory.
std::uint64_t answer_processes(const Answers& gpu, const NodeAtTime& moment, std::size_t position) {
    nvml::Answer list{nvml::status::success}, loads{nvml::status::success};
    const int busy_percent = activity_of(moment.node, position, moment.elapsed).busy_percent;
    std::uint64_t total = 0;
    for (const SimProcess& task : moment.node.tasks) {
        for (const Use& use : task.uses) {
            const auto slot = static_cast<unsigned>(use.place.partition);
            if (use.place.device != position || gpu.target.mig.value_or(slot) != slot) continue;
            const std::uint64_t bytes = bytes_of(use, moment.elapsed);
            list.numbers.insert(list.numbers.end(), {static_cast<std::uint64_t>(task.pid), bytes, slot + 1, 0});
            total += bytes;
            if (use.load_percent == 0) continue;
            const auto percent = static_cast<std::uint64_t>(std::min(use.load_percent, busy_percent));
            loads.numbers.insert(loads.numbers.end(), {static_cast<std::uint64_t>(task.pid), percent});
        }
    }
    gpu.transcript.set(gpu.target, {Topic::compute_processes}, std::move(list));
    if (loads.numbers.empty()) loads.status = nvml::status::not_found;
    if (moment.node.devices[position].partitions == 1)
        gpu.transcript.set(gpu.target, {Topic::process_loads}, std::move(loads));
    return total;
}

void answer_mig_device(const Answers& mig, const NodeAtTime& moment, std::size_t position) {
    const SimDevice& device = moment.node.devices[position];
    const int slices = device.model->dies / device.partitions;
    const std::uint64_t bytes = device.model->vram_bytes / device.partitions - 512 * MiB;
    mig.numbers({Topic::open});
    mig.text(Topic::uuid, nvidia_uuid("MIG", device.unique_id + *mig.target.mig + 1));
    mig.text(Topic::name, fmt::format("{} MIG {}g.{}gb", device.model->name, slices, bytes / GiB + 1));
    mig.numbers({Topic::gpu_instance}, *mig.target.mig + 1);
    mig.numbers({Topic::compute_instance}, 0);
    mig.numbers({Topic::multiprocessors}, 14 * slices);
    mig.numbers({Topic::memory}, bytes, std::min(bytes, 13 * MiB + answer_processes(mig, moment, position)), 0);
}

} // namespace

void lay_out_nvml(const FolderWriter& top, const NodeAtTime& moment) {
    constexpr std::uint32_t nvidia_major = 195;
    nvml::Transcript transcript;
    unsigned count = 0;
    for (std::size_t position = 0; position < moment.node.devices.size(); ++position) {
        const SimDevice& device = moment.node.devices[position];
        if (device.model->vendor != Vendor::nvidia || device.condition.unbound) continue;
        const Answers gpu{transcript, {count}};
        answer_identity(gpu, device);
        const Activity now = activity_of(moment.node, position, moment.elapsed);
        answer_sensors(gpu, device, now);
        answer_health(gpu, device);
        answer_fabric(gpu, device);
        answer_links(gpu, moment.node, device, now);
        answer_processes(gpu, moment, position);
        for (int slot = 0; device.partitions > 1 && slot < device.partitions; ++slot)
            answer_mig_device({transcript, {count, slot}}, moment, position);
        top.character_device(fmt::format("dev/nvidia{}", count), nvidia_major, count);
        ++count;
    }
    if (count == 0) return;
    const Answers driver{transcript, {}};
    driver.numbers({Topic::start});
    driver.numbers({Topic::count}, count);
    driver.text(Topic::driver_version, nvidia_driver_version);
    top.bytes(nvml::transcript_path + 1, transcript.text());
    top.character_device("dev/nvidiactl", nvidia_major, 255);
    top.line("proc/driver/nvidia/version", fmt::format("NVRM version: {} (simulated)", nvidia_driver_version));
    top.line("sys/module/nvidia/version", nvidia_driver_version);
}

} // namespace gpuward::sim
