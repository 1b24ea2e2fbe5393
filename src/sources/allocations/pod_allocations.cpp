#include <algorithm>
#include <cerrno>
#include <map>
#include <set>

#include "base/json.hpp"
#include "base/text.hpp"
#include "kernel/cgroup.hpp"
#include "sources/allocations/allocations.hpp"
#include "sources/processes/names.hpp"

namespace gpuward::sources {
namespace {

constexpr std::string_view checkpoint_path = "var/lib/kubelet/device-plugins/kubelet_internal_checkpoint";
constexpr std::size_t checkpoint_limit = 16 * MiB;
constexpr int deepest_pod_cgroup = 5;

/// A GPU as a device plugin names it. One of the three is set.
struct PluginDevice {
    std::optional<PciAddress> pci{};
    std::optional<int> render_minor{};
    std::string uuid{};

    bool is(const Gpu& gpu) const {
        if (gpu.vendor == Vendor::nvidia) return !uuid.empty() && gpu.uuid == Reading(uuid);
        // The PCI device's own render node is that of its first partition.
        if (pci) return gpu.pci == pci && gpu.partition.value_or(0) == 0;
        return render_minor && gpu.render_minor == Reading(*render_minor);
    }
};

struct KubeletRecords {
    std::map<std::string, std::vector<PluginDevice>> devices; // by the pod's UID
    std::optional<std::set<std::string>> running;             // none where the pods' cgroups are out of sight
    PodNames names;
};

/// AMD's plugin names a device's further partitions after their platform devices, "amdgpu_xcp_N".
std::optional<int> render_minor_of_partition(const os::Folder& root, std::string_view id) {
    constexpr std::string_view prefix = "amdgpu_xcp_";
    if (!id.starts_with(prefix) || !parse_unsigned(id.substr(prefix.size()))) return std::nullopt;
    const auto nodes = root.list(fmt::format("sys/devices/platform/{}/drm", id)).value_or(std::vector<std::string>());
    for (const std::string_view node : nodes) {
        const auto minor = node.starts_with("renderD") ? parse_unsigned(node.substr(7)) : std::nullopt;
        if (minor) return static_cast<int>(*minor);
    }
    return std::nullopt;
}

/// Plugins that leave the choice of GPU to their scheduler, as HAMi's do, record made-up ids, which match no GPU.
std::optional<PluginDevice> plugin_device(const os::Folder& root, std::string_view resource, std::string_view id) {
    if (resource.starts_with("nvidia.com/")) {
        const std::string_view uuid = id.substr(0, id.find("::")); // a time-sliced replica has its number there
        if (uuid.starts_with("GPU-") || uuid.starts_with("MIG-")) return PluginDevice{.uuid = std::string(uuid)};
    } else if (resource.starts_with("amd.com/") || resource.starts_with("hygon.com/")) {
        if (const auto pci = PciAddress::parse(id)) return PluginDevice{.pci = pci};
        if (const auto minor = render_minor_of_partition(root, id)) return PluginDevice{.render_minor = minor};
    }
    return std::nullopt;
}

/// An older kubelet has one list, and a newer has one for each NUMA node.
std::vector<std::string_view> device_ids_in(const Json& listed) {
    std::vector<std::string_view> ids;
    for (const Json& item : listed.items) {
        if (item.is(Json::Kind::string)) ids.push_back(item.text);
        for (const Json& id : item.items) ids.push_back(id.text);
    }
    return ids;
}

/// The kubelet keeps a cgroup for each pod from before its first container until it has ended, even between restarts.
class PodCgroups {
public:
    explicit PodCgroups(const os::Folder& root) : root_(root) {}

    Result<std::optional<std::set<std::string>>> find() {
        for (const char* mount : {"sys/fs/cgroup", "sys/fs/cgroup/memory"}) {
            if (!pods_) search(mount, "", 0);
        }
        if (error_ != 0) return fail_system(error_, "cannot list the pods' cgroups");
        return pods_;
    }

private:
    void search(const std::string& mount, const std::string& path, int depth) {
        const auto names = root_.list(mount + path);
        if (!names) {
            if (!is_lasting(names.error())) error_ = names.error();
            return;
        }
        if (contains(path, "kubepods") && !pods_) pods_.emplace();
        for (const std::string& name : *names) {
            const std::string below = fmt::format("{}/{}", path, name);
            if (std::string uid = pods_ ? kernel::parse_cgroup_path(below).pod_uid : ""; !uid.empty()) {
                pods_->insert(std::move(uid));
            } else if (depth < deepest_pod_cgroup &&
                       (contains(name, "kube") || name == "burstable" || name == "besteffort")) {
                search(mount, below, depth + 1);
            }
        }
    }

    const os::Folder& root_;
    std::optional<std::set<std::string>> pods_;
    int error_ = 0;
};

bool is_of_another_boot(const os::Folder& root, const Json& checkpoint) {
    const std::string& written_in = checkpoint["BootID"].text;
    return !written_in.empty() && root.read_text("proc/sys/kernel/random/boot_id").value_or(written_in) != written_in;
}

Result<KubeletRecords> read_kubelet_records(const os::Folder& root) {
    KubeletRecords records;
    const auto text = root.read(checkpoint_path, os::ReadMode::to_end, checkpoint_limit);
    if (!text && is_lasting(text.error())) return records;
    if (!text && text.error() == EFBIG)
        return fail("/{} is larger than the limit of {}", checkpoint_path, format_bytes(checkpoint_limit));
    if (!text) return fail_system(text.error(), fmt::format("cannot read /{}", checkpoint_path));
    const auto checkpoint = parse_json(*text);
    if (!checkpoint || !(*checkpoint)["Data"].is(Json::Kind::object))
        return fail("/{} is not a device checkpoint", checkpoint_path);
    if (is_of_another_boot(root, *checkpoint)) return records;

    for (const Json& entry : (*checkpoint)["Data"]["PodDeviceEntries"].items) {
        for (const std::string_view id : device_ids_in(entry["DeviceIDs"])) {
            auto device = plugin_device(root, entry["ResourceName"].text, id);
            const std::string& pod = entry["PodUID"].text;
            if (device && !pod.empty()) records.devices[pod].push_back(std::move(*device));
        }
    }
    if (records.devices.empty()) return records;
    auto running = PodCgroups(root).find();
    if (!running) return pass_on(running);
    records.running = std::move(*running);
    records.names = read_pod_names(root);
    return records;
}

/// Whether a GPU could be absent, or without its UUID, for a while.
bool could_miss_a_gpu(const Snapshot& snapshot) {
    return !snapshot.gpus_complete || std::ranges::any_of(snapshot.gpus, [](const Gpu& gpu) {
        return !gpu.uuid && gpu.state != GpuState::active && gpu.state != GpuState::denied;
    });
}

void add_pod_allocations(Snapshot& snapshot, const KubeletRecords& records) {
    if (!records.devices.empty() && !records.running)
        snapshot.notes.emplace_back("pods count as allocated only while on a GPU: their cgroups are out of sight");
    // The checkpoint keeps a pod that has ended until the next one is given a device.
    std::set<std::string> running = records.running.value_or(std::set<std::string>());
    for (const Process& process : snapshot.processes) {
        if (process.alive != false) running.insert(process.owner.pod_uid);
    }
    for (const auto& [pod, devices] : records.devices) {
        if (!running.contains(pod)) continue;
        std::set<int> gpus;
        for (const PluginDevice& device : devices) {
            const auto is_it = [&](const Gpu& gpu) { return device.is(gpu); };
            if (std::ranges::count_if(snapshot.gpus, is_it) == 1) {
                gpus.insert(std::ranges::find_if(snapshot.gpus, is_it)->index);
            } else if (could_miss_a_gpu(snapshot)) {
                snapshot.allocations_complete = false;
            }
        }
        if (gpus.empty()) continue;
        Allocation allocation{AllocationSource::kubelet, {.pod_uid = pod}, "", {gpus.begin(), gpus.end()}};
        name_pod(allocation.owner, records.names);
        snapshot.allocations.push_back(std::move(allocation));
    }
}

} // namespace

void read_pod_allocations(Round& round) {
    if (!round.wants(Needs::allocation_records)) return;
    const auto answer = std::make_shared<Result<KubeletRecords>>(fail("reading the kubelet's records took too long"));
    round.run("kubelet", [answer](Round& running) {
        auto records = read_kubelet_records(running.root());
        running.update([&](Snapshot&) { *answer = std::move(records); });
    });
    round.at_end([answer](Snapshot& snapshot) {
        if (*answer) return add_pod_allocations(snapshot, **answer);
        snapshot.allocations_complete = false;
        snapshot.notes.push_back("pods' allocations are not shown: " + answer->error().message);
    });
}

} // namespace gpuward::sources
