#include "sources/nvml/bound_devices.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "sources/pci/pci_device.hpp"
#include "sources/processes/proc_view.hpp"
#include "sources/runtime_view.hpp"

namespace gpuward::sources::nvml {
namespace {

/// A GPU that failed to start keeps a device file that the caller may open. A job's cgroup denies the files of others'
/// GPUs, and a container lacks them. They are only counted, since asking procfs which is whose can start the GPU.
struct DeviceFileCounts {
    int open = 0;
    int denied = 0;
    bool denies_mig_device = false;
    bool is_own_view = false;  // a saved tree need not show what was denied
    bool is_the_hosts = false; // on the host, an absent file does not mean a hidden GPU
};

std::vector<visibility::FileAccess> access_to_numbered(const os::Folder& root, std::string_view folder,
                                                       std::string_view stem) {
    std::vector<visibility::FileAccess> found;
    for (const std::string& name : root.list(folder).value_or(std::vector<std::string>{})) {
        if (name.starts_with(stem) && parse_unsigned(std::string_view(name).substr(stem.size())))
            found.push_back(own_access(root, fmt::format("/{}/{}", folder, name)).access);
    }
    return found;
}

DeviceFileCounts look_at_device_files(const os::Folder& root) {
    DeviceFileCounts files{.is_own_view = root.is_machine()};
    // A container that is given only some devices is not given the kernel's log.
    files.is_the_hosts = root.is_machine() && root.exists("dev/kmsg") && look_at_proc(root).shows_host_pids;
    for (const visibility::FileAccess access : access_to_numbered(root, "dev", "nvidia"))
        ++(access == visibility::FileAccess::open ? files.open : files.denied);
    files.denies_mig_device = std::ranges::count(access_to_numbered(root, "dev/nvidia-caps", "nvidia-cap"),
                                                 visibility::FileAccess::forbidden) > 0;
    return files;
}

void tell_hidden_from_lost(Snapshot& snapshot, const DeviceFileCounts& files, int listed, int unlisted) {
    if (files.denies_mig_device) snapshot.gpus_hidden = true;
    // Where even the listed GPUs have no files, the files prove nothing.
    if (unlisted <= 0 || files.open < listed) return;
    const int reachable = files.is_the_hosts ? unlisted : files.open - listed;
    const int lost = std::clamp(std::min(reachable, unlisted - files.denied), 0, unlisted);
    if (lost == unlisted && !files.denies_mig_device) {
        if (files.is_own_view) snapshot.gpus_hidden = false;
        return;
    }
    snapshot.gpus_hidden = true;
    if (lost == 0) return;
    snapshot.faults.push_back(fmt::format("NVIDIA's driver lists {}, though this process may open {}",
                                          counted(listed, "GPU"), listed + lost));
    snapshot.errors.push_back(snapshot.faults.back());
}

void compare_with_list(Snapshot& snapshot, const std::vector<PciAddress>& bound, const DeviceFileCounts& files) {
    int listed = 0;
    for (const Gpu& gpu : snapshot.gpus)
        listed += gpu.vendor == Vendor::nvidia && leads_device(snapshot.gpus, gpu.index) ? 1 : 0;
    const int unlisted = static_cast<int>(bound.size()) - listed;
    if (snapshot.gpus_complete) tell_hidden_from_lost(snapshot, files, listed, unlisted);
    if (unlisted <= 0 || !wants_any(snapshot.needs, Needs::board)) return;
    for (const PciAddress& pci : bound) {
        if (std::ranges::none_of(snapshot.gpus, [&](const Gpu& gpu) { return gpu.pci == pci; }))
            snapshot.unclaimed.push_back({pci, Vendor::nvidia, "nvidia"});
    }
    std::ranges::sort(snapshot.unclaimed, [](const auto& left, const auto& right) { return left.pci < right.pci; });
}

} // namespace

std::vector<PciAddress> bound_devices(const os::Folder& root) {
    std::vector<PciAddress> bound;
    for (const std::string& name : root.list(driver_folder).value_or(std::vector<std::string>{})) {
        const auto pci = PciAddress::parse(name);
        // A vGPU host binds its virtual functions too, and they are no GPUs of its own.
        if (pci && !root.read_link(pci_folder(*pci) + "/physfn")) bound.push_back(*pci);
    }
    std::sort(bound.begin(), bound.end());
    return bound;
}

void account_for_bound_devices(Round& round) {
    std::vector<PciAddress> bound = bound_devices(round.root());
    if (bound.empty()) return;
    round.at_end([bound = std::move(bound), files = look_at_device_files(round.root())](Snapshot& snapshot) {
        compare_with_list(snapshot, bound, files);
    });
}

} // namespace gpuward::sources::nvml
