#include "sources/node_state.hpp"

#include "base/safe_text.hpp"
#include "base/text.hpp"
#include "config/gres.hpp"
#include "kernel/host_usage.hpp"
#include "sources/processes/proc_view.hpp"
#include "store/acknowledgements.hpp"

namespace gpuward::sources {
namespace {

/// The time of boot serves where there is no boot id, though it shifts when the clock is set.
std::string read_boot_id(const os::Folder& root) {
    if (const auto id = root.read_text("proc/sys/kernel/random/boot_id")) return valid_utf8(*id);
    const std::string stat = root.read("proc/stat", os::ReadMode::head).value_or("");
    for (const std::string_view line : split_lines(stat)) {
        if (line.starts_with("btime ")) return valid_utf8(line);
    }
    return {};
}

void read_host_load(Round& round) {
    HostLoad load;
    if (round.wants(Needs::host_memory)) {
        const std::string figures = round.root().read("proc/meminfo").value_or("");
        if (const auto memory = kernel::parse_memory_usage(figures)) {
            load.memory_total_bytes = memory->total_bytes;
            load.memory_used_bytes = memory->used_bytes;
        }
        if (const auto swap = kernel::parse_swap_usage(figures)) {
            load.swap_total_bytes = swap->total_bytes;
            load.swap_used_bytes = swap->used_bytes;
        }
    }
    if (round.wants(Needs::host_cpu)) {
        const auto time = kernel::parse_processor_time(round.root().read("proc/stat", os::ReadMode::head).value_or(""));
        if (time) load.cpu_ticks = CpuTicks{time->busy_ticks, time->total_ticks};
        const auto average = kernel::parse_load_average(round.root().read("proc/loadavg").value_or(""));
        if (average) load.load_average = *average;
    }
    round.update([&](Snapshot& snapshot) { snapshot.host_load = load; });
}

template <class T>
void publish(Round& round, T Snapshot::* part, std::type_identity_t<T> value) {
    round.update([&](Snapshot& snapshot) { snapshot.*part = std::move(value); });
}

void read_uptime(Round& round) {
    const auto uptime_s = ProcView{.folder = round.root().open("proc")}.uptime_s();
    if (uptime_s) round.update([&](Snapshot& snapshot) { snapshot.boot.uptime_s = *uptime_s; });
}

/// Acknowledgements wait for the boot's id, without which those of an earlier boot would count. These are the
/// copy beside the store, which stands in if the store itself cannot be read.
void read_boot_and_acknowledgements(Round& round, const std::optional<std::string>& folder) {
    if (folder) publish(round, &Snapshot::acknowledged, fail("reading {} took too long", *folder));
    round.run("state", [folder](Round& running) {
        const std::string id = read_boot_id(running.root());
        running.update([&](Snapshot& snapshot) { snapshot.boot.id = id; });
        if (folder) publish(running, &Snapshot::acknowledged, store::load_acknowledged(nullptr, *folder));
        if (!running.wants(Needs::kernel_events)) read_uptime(running);
    });
}

} // namespace

void read_node_state(Round& round, const Origin& origin, const std::shared_ptr<KernelLogReader>& log_reader) {
    if (round.wants(Needs::boot)) {
        read_boot_and_acknowledgements(round, round.wants(Needs::stored) ? state_folder_for(origin) : std::nullopt);
    }
    if (round.wants(Needs::host_memory | Needs::host_cpu)) round.run("host load", read_host_load);
    if (round.wants(Needs::gres)) {
        publish(round, &Snapshot::gres, fail("reading gres.conf took too long"));
        round.run("gres", [node = config::slurm_node_name(origin.host_name())](Round& running) {
            publish(running, &Snapshot::gres, config::load_gres(running.root(), running.request().gres_file, node));
        });
    }
    if (round.wants(Needs::kernel_events)) {
        publish(round, &Snapshot::kernel_log, KernelLog::none(Missing::timeout, "reading /dev/kmsg took too long"));
        // The uptime is read after the log, so that no event seems to lie in the future.
        round.run("log", [log_reader](Round& running) {
            publish(running, &Snapshot::kernel_log, log_reader->read(running.root()));
            read_uptime(running);
        });
    }
}

bool has_left_the_bus(const os::Folder& root, const std::string& slot) {
    const auto status = root.status("sys/bus/pci/devices/" + slot, false);
    return !status && status.error() == ENOENT && root.exists("sys/bus/pci/devices");
}

} // namespace gpuward::sources
