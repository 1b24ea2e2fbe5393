#include "sources/node_state.hpp"

#include "base/safe_text.hpp"
#include "base/text.hpp"
#include "config/gres.hpp"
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

Reading<double> used_share_of_ram(const os::Folder& root) {
    std::optional<std::uint64_t> total, available;
    const std::string figures = root.read("proc/meminfo").value_or("");
    for (std::string_view line : split_lines(figures)) {
        const std::string_view name = take_word(line);
        if (name == "MemTotal:") total = parse_unsigned(take_word(line));
        if (name == "MemAvailable:") available = parse_unsigned(take_word(line));
    }
    if (!total || !available || *total == 0) return Missing::invalid;
    return 1 - static_cast<double>(*available) / static_cast<double>(*total);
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
    if (round.wants(Needs::host_memory)) {
        round.run("meminfo", [](Round& running) {
            publish(running, &Snapshot::ram_used_share, used_share_of_ram(running.root()));
        });
    }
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
