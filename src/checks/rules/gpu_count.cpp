#include <algorithm>
#include <cerrno>
#include <set>

#include "base/text.hpp"
#include "checks/occupants.hpp"

namespace gpuward::checks {
namespace {

constexpr std::string_view lost_gpu_action =
    "Look in dmesg and lspci for the missing GPU, then power-cycle the node. If it was removed on purpose, ";
constexpr std::string_view unconfine_action = "Run the check as root, on the host and outside any job.";
constexpr std::string_view repair_action = "Repair the driver or its library, and check again.";

std::string describe_gpus(const Snapshot& snapshot) {
    const std::size_t devices = device_count(snapshot.gpus);
    const std::string gpus = counted(snapshot.gpus.size(), "GPU");
    return devices == snapshot.gpus.size() ? gpus
                                           : fmt::format("{} (partitions of {})", gpus, counted(devices, "device"));
}

bool has_compute_driver(const UnclaimedDevice& device) {
    return device.driver == "nvidia" || device.driver == "amdgpu" || device.vendor == Vendor::hygon;
}

bool is_nvidias(const UnclaimedDevice& device) {
    return device.driver == "nvidia";
}

/// In a container or a job, NVIDIA's driver lists only the caller's GPUs and MIG devices, while the bus shows them all.
bool gpus_could_be_hidden(const Snapshot& snapshot) {
    return snapshot.gpus_hidden.value_or(snapshot.is_confined()) &&
           (std::ranges::any_of(snapshot.unclaimed, is_nvidias) || std::ranges::any_of(snapshot.gpus, is_in_mig_mode));
}

/// A GPU that is not listed is lost, unless its driver has not answered or it could be hidden from the caller.
Verdict verdict_for_shortfall(const Inspection& inspection) {
    const Snapshot& snapshot = inspection.snapshot();
    if (!snapshot.gpus_complete && std::ranges::any_of(snapshot.unclaimed, is_nvidias)) return Verdict::unknown;
    if (gpus_could_be_hidden(inspection.snapshot())) return inspection.verdict_without_privilege();
    return Verdict::fail;
}

/// What to do about a shortfall that got this verdict.
std::string shortfall_action(const Inspection& inspection, Verdict verdict, std::string_view if_on_purpose) {
    if (verdict == Verdict::fail) return fmt::format("{}{}", lost_gpu_action, if_on_purpose);
    if (verdict == Verdict::skip) return {};
    return std::string(inspection.snapshot().gpus_complete ? unconfine_action : repair_action);
}

/// For a file beside the snapshot that could not be used.
Verdict verdict_for_unread(const Inspection& inspection, const Error& error) {
    return error.system_code == EACCES ? inspection.verdict_without_privilege() : Verdict::unknown;
}

bool is_acknowledged(const Snapshot& snapshot, const UnclaimedDevice& device) {
    return snapshot.acknowledged && std::ranges::count(snapshot.acknowledged->without_driver, device.pci.text()) > 0;
}

void judge_unclaimed(Inspection& inspection, const UnclaimedDevice& device) {
    const Snapshot& snapshot = inspection.snapshot();
    const std::string address = device.pci.text();
    Finding finding{.verdict = Verdict::pass, .ids = {address}, .rule = "bus", .remark = true};
    if (!device.driver.empty() && (device.driver.starts_with("vfio") || !has_compute_driver(device))) {
        finding.message = fmt::format("{} belongs to the {} driver, and is not checked", address, device.driver);
    } else if (is_acknowledged(snapshot, device)) {
        finding.message = fmt::format("{} is not in use, as acknowledged", address);
    } else {
        finding.verdict = device.driver.empty() || snapshot.gpus_complete ? Verdict::fail : Verdict::unknown;
        finding.value = device_count(snapshot.gpus);
        finding.limit = *finding.value + static_cast<double>(snapshot.unclaimed.size());
        finding.message = fmt::format("{} is on the PCI bus, but {}", address,
                                      device.driver.empty() ? "has no driver" : "its driver does not list it here");
        finding.action = "See why in dmesg, then reboot. If it is unused on purpose, run gpuward check --ack.";
    }
    inspection.add(std::move(finding));
}

void judge_bus(Inspection& inspection, bool count_is_known) {
    const Snapshot& snapshot = inspection.snapshot();
    Finding finding{.value = snapshot.gpus.size(), .message = describe_gpus(snapshot), .rule = "bus"};
    const bool some_hidden =
        gpus_could_be_hidden(inspection.snapshot()) && std::ranges::any_of(snapshot.unclaimed, is_nvidias);
    // A job can tell that a GPU is lost but not which, so it could be the one that is left out on purpose.
    const bool may_be_on_purpose =
        some_hidden && snapshot.gpus_complete && std::ranges::any_of(snapshot.unclaimed, [&](const auto& device) {
            return is_nvidias(device) && is_acknowledged(inspection.snapshot(), device);
        });
    if (!snapshot.faults.empty() && !may_be_on_purpose) {
        finding.verdict = Verdict::fail;
        finding.message = join(snapshot.faults, "; ");
        finding.action = "Drain the node, see why in dmesg, and reboot.";
    } else if (!snapshot.gpus_complete) {
        finding.verdict = Verdict::unknown;
        finding.message = "the list of GPUs may be short: " + join(snapshot.errors, "; ");
        finding.action = repair_action;
    } else if (some_hidden && !snapshot.gpus.empty()) {
        finding.verdict = inspection.verdict_without_privilege();
        finding.message += " in sight; the others on the bus may be hidden by a job or container";
        finding.action = shortfall_action(inspection, finding.verdict, {});
        finding.remark = true;
    } else if (snapshot.gpus.empty() && !count_is_known) {
        finding.verdict = Verdict::unknown;
        finding.message = explain_no_gpus(snapshot);
        finding.action = "If this node has none by design, pass --expect-gpus 0.";
    }
    inspection.add(std::move(finding));
    for (const UnclaimedDevice& device : snapshot.unclaimed) {
        const bool is_explained = is_nvidias(device) && (some_hidden || !snapshot.gpus_complete);
        if (!is_explained) judge_unclaimed(inspection, device);
    }
}

void judge_expected(Inspection& inspection, std::size_t found, std::size_t expected, std::string_view source,
                    bool more_is_fine = false) {
    Finding finding{.value = found, .limit = expected, .rule = "expected"};
    const std::string gpus = describe_gpus(inspection.snapshot());
    if (found == expected || (found > expected && more_is_fine)) {
        finding.message = fmt::format("{}; {} {}", gpus, source, expected);
    } else {
        finding.verdict = found < expected ? verdict_for_shortfall(inspection) : Verdict::fail;
        finding.remark = true;
        finding.message = fmt::format("{}, but {} {}", gpus, source, expected);
        finding.action = found < expected ? shortfall_action(inspection, finding.verdict, "correct the expected count.")
                                          : "Check the partition mode, or correct the expected count.";
    }
    inspection.add(std::move(finding));
}

std::size_t count_in(const Gres& gres) {
    return gres.gpus.empty() ? gres.without_file : gres.gpus.size();
}

/// Slurm need not be given every GPU. But with at most one for each device, and too few whole devices to go round, it
/// takes a partition for a whole GPU.
bool is_split_unknown_to_slurm(const Snapshot& snapshot, const Gres& gres) {
    std::size_t render_nodes = 0;
    for (const GresGpu& entry : gres.gpus)
        render_nodes += std::ranges::count_if(entry.files, [](const auto& file) { return contains(file, "renderD"); });
    if (render_nodes > gres.gpus.size()) return false; // an entry holds several partitions, on purpose
    const std::size_t listed = count_in(gres);
    const std::size_t devices = device_count(snapshot.gpus);
    const auto whole = std::ranges::count_if(snapshot.gpus, [](const Gpu& gpu) { return !gpu.partition; });
    return listed < snapshot.gpus.size() && listed <= devices && std::cmp_greater(listed, whole);
}

/// Where Slurm is given only some GPUs, the count can hold although one of those is gone.
void judge_nvidia_files(Inspection& inspection, const Gres& gres) {
    constexpr std::string_view stem = "/dev/nvidia";
    std::set<std::uint64_t> minors;
    for (const Gpu& gpu : inspection.snapshot().gpus) {
        if (gpu.vendor != Vendor::nvidia) continue;
        if (!gpu.nvidia_minor) return;
        minors.insert(*gpu.nvidia_minor);
    }
    for (const GresGpu& entry : gres.gpus) {
        const std::string_view file = entry.files.empty() ? "" : std::string_view(entry.files.front());
        const auto minor = file.starts_with(stem) ? parse_unsigned(file.substr(stem.size())) : std::nullopt;
        if (!minor || minors.empty() || minors.contains(*minor)) continue;
        const Verdict verdict = verdict_for_shortfall(inspection);
        inspection.add({.verdict = verdict,
                        .message = fmt::format("gres.conf lists {}, which no GPU here has", file),
                        .action = shortfall_action(inspection, verdict, "correct gres.conf."),
                        .rule = "expected",
                        .remark = true});
        return;
    }
}

/// Returns whether gres.conf gives a count.
bool judge_gres(Inspection& inspection) {
    const auto& gres = inspection.snapshot().gres;
    if (!gres) {
        inspection.add({.verdict = verdict_for_unread(inspection, gres.error()),
                        .message = gres.error().message,
                        .action = "Repair gres.conf, or give the count with --expect-gpus.",
                        .rule = "expected",
                        .remark = true});
        return false;
    }
    if (!gres->has_value()) return false;
    const std::size_t listed = count_in(**gres);
    const bool is_split = is_split_unknown_to_slurm(inspection.snapshot(), **gres);
    // A count of devices overrules gres.conf, but says nothing of partitions.
    if (listed > 0 && (is_split || !inspection.limits().gpu_count.expect_devices))
        judge_expected(inspection, inspection.snapshot().gpus.size(), listed, "gres.conf lists", !is_split);
    if (listed <= inspection.snapshot().gpus.size()) judge_nvidia_files(inspection, **gres);
    return listed > 0;
}

void judge_acknowledged_device(Inspection& inspection, const std::string& id, const AcknowledgedDevice& device) {
    const Snapshot& snapshot = inspection.snapshot();
    const std::size_t acknowledged_devices = inspection.snapshot().acknowledged->devices.size();
    std::vector<int> present;
    for (const Gpu& gpu : snapshot.gpus) {
        if (gpu.device_id() == id) present.push_back(gpu.index);
    }
    if (present.size() == device.gpus) return;
    if (present.empty() ? inspection.limits().gpu_count.expect_devices.has_value()
                        : present.size() < device.gpus && gpus_could_be_hidden(inspection.snapshot()))
        return;
    Finding finding{.verdict = Verdict::warn, .gpus = present, .rule = "acknowledged", .remark = true};
    if (present.empty()) {
        // With as many devices as before, the firmware has only numbered the bus anew.
        const bool is_short = device_count(snapshot.gpus) < acknowledged_devices;
        if (is_short) finding.verdict = verdict_for_shortfall(inspection);
        finding.ids = {id};
        finding.value = device_count(snapshot.gpus);
        finding.limit = acknowledged_devices;
        finding.message = fmt::format("{} is in the acknowledged inventory, and is missing", id);
        finding.action =
            shortfall_action(inspection, is_short ? finding.verdict : Verdict::fail, "run gpuward check --ack.");
    } else {
        finding.value = present.size();
        finding.limit = device.gpus;
        finding.message =
            fmt::format("has {}, but had {} when acknowledged", counted(present.size(), "partition"), device.gpus);
        finding.action = "Restore the partition mode, or run gpuward check --ack.";
    }
    inspection.add(std::move(finding));
}

/// Returns whether there is an inventory.
bool judge_acknowledged(Inspection& inspection, bool against_inventory) {
    const auto& state = inspection.snapshot().acknowledged;
    if (!state) {
        inspection.add({.verdict = verdict_for_unread(inspection, state.error()),
                        .message = "acknowledgements are not used: " + state.error().message,
                        .action = "Run gpuward check --ack to write them anew.",
                        .rule = "acknowledged",
                        .remark = true});
        return false;
    }
    if (!against_inventory || !state->whole_node) return false;
    for (const auto& [id, device] : state->devices) judge_acknowledged_device(inspection, id, device);
    return true;
}

/// A board that has left the bus leaves no trace there, so only the past knows that it should be.
void judge_lost_boards(Inspection& inspection) {
    const Snapshot& snapshot = inspection.snapshot();
    const config::GpuCountSettings& settings = inspection.limits().gpu_count;
    const bool is_count_as_expected =
        settings.expect_gpus ? std::cmp_equal(snapshot.gpus.size(), *settings.expect_gpus)
                             : std::cmp_equal(device_count(snapshot.gpus), settings.expect_devices.value_or(-1));
    const bool has_inventory = !settings.expect_gpus && !settings.expect_devices && snapshot.acknowledged &&
                               snapshot.acknowledged->whole_node &&
                               device_count(snapshot.gpus) < snapshot.acknowledged->devices.size();
    for (const Board& board : snapshot.past.boards) {
        if (!board.is_lost || is_count_as_expected) continue;
        if (has_inventory && snapshot.acknowledged->devices.contains(board.slot)) continue;
        inspection.add({.verdict = Verdict::fail,
                        .ids = {board.slot},
                        .message = fmt::format("{} ({}) has left the PCI bus", board.slot, board.name()),
                        .action = shortfall_action(inspection, Verdict::fail, "run gpuward check --ack."),
                        .rule = "lost"});
    }
}

void judge_compute_node(Subject& subject) {
    if (should_have_kfd_node(subject)) subject.has(subject.gpu.kfd_gpu_id, "compute", "KFD node", true);
}

void judge_gpu_count(Inspection& inspection) {
    const config::GpuCountSettings& settings = inspection.limits().gpu_count;
    const Snapshot& snapshot = inspection.snapshot();
    if (!snapshot.gpus_listed) return judge_bus(inspection, false);
    const bool given = settings.expect_gpus || settings.expect_devices;
    if (settings.expect_gpus)
        judge_expected(inspection, snapshot.gpus.size(), *settings.expect_gpus, "the expected count is");
    if (settings.expect_devices) {
        judge_expected(inspection, device_count(snapshot.gpus), *settings.expect_devices,
                       "the expected count of devices is");
    }
    const bool from_gres = !settings.expect_gpus && settings.use_gres_conf && judge_gres(inspection);
    const bool from_inventory = judge_acknowledged(inspection, !settings.expect_gpus);
    judge_lost_boards(inspection);
    judge_bus(inspection, given || from_gres || from_inventory);
    inspection.each_device(judge_compute_node, true);
}

} // namespace

extern const Check gpu_count_check{
    "gpu-count",
    "every GPU is there",
    "Compares the GPUs that the driver lists with the PCI bus. After a reboot a GPU can be gone from both, so they are "
    "also compared with --expect-gpus, or else with Slurm's gres.conf and the inventory of the last check --ack. "
    "A board that an earlier look saw, and that has left the bus, fails until it is back, replaced or acknowledged. "
    "Counts are of GPUs as a runtime sees them, so each partition is one; expect_devices counts boards. A device that "
    "was handed to a virtual machine is no fault, nor is one that a job or container hides. It fails where NVIDIA's "
    "library does not match its driver. The whole node is counted, whatever --gpus says.",
    CheckSet::standard,
    Needs::board | Needs::past | Needs::gres,
    switched_on<&config::CheckSettings::gpu_count>,
    judge_gpu_count,
};

} // namespace gpuward::checks
