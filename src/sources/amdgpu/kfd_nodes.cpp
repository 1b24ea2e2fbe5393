#include "sources/amdgpu/kfd_nodes.hpp"

#include <algorithm>
#include <cerrno>
#include <span>

#include "base/text.hpp"
#include "model/snapshot.hpp"

namespace gpuward::sources::amdgpu {
namespace {

constexpr std::size_t most_nodes = 2 * gpu_limit;

Reading<std::uint32_t> read_gpu_id(const os::Folder& nodes, int number) {
    const auto id = nodes.read_unsigned(fmt::format("{}/gpu_id", number));
    if (!id) return id.reason();
    return *id <= UINT32_MAX ? Reading(static_cast<std::uint32_t>(*id)) : Missing::invalid;
}

std::optional<TopologyNode> read_node(const os::Folder& nodes, int number) {
    TopologyNode node{.number = number, .gpu_id = read_gpu_id(nodes, number), .properties = {}};
    if (node.gpu_id && *node.gpu_id == 0) return std::nullopt;
    if (const auto text = nodes.read(fmt::format("{}/properties", number)))
        node.properties = Reading<kernel::KfdNode>::from(kernel::parse_kfd_node(*text));
    else
        node.properties = text.error() == ENOENT ? Missing::gone : os::missing_for(text.error());
    if (node.properties && node.properties->simd_count == 0) return std::nullopt;
    return node;
}

std::vector<TopologyNode> scan_nodes(const os::Folder& topology, Inventory& inventory) {
    const auto folder = topology.open_for_listing("nodes");
    const auto names = folder ? folder->list() : tl::unexpected(folder.error());
    if (!names && names.error() != ENOENT) {
        inventory.failures.push_back("cannot list KFD's nodes: " + describe_errno(names.error()));
    }
    if (!names) return {};
    inventory.kfd_nodes = *folder;
    std::vector<int> numbers;
    for (const std::string& name : *names)
        if (const auto number = parse_unsigned(name); number && *number <= INT32_MAX) numbers.push_back(*number);
    if (numbers.size() > most_nodes) {
        inventory.failures.push_back(
            fmt::format("KFD lists {} nodes; the limit is {} GPUs", numbers.size(), gpu_limit));
        return {};
    }
    std::sort(numbers.begin(), numbers.end());
    std::vector<TopologyNode> nodes;
    nodes.reserve(numbers.size());
    for (const int number : numbers)
        if (const auto node = read_node(*folder, number)) nodes.push_back(*node);
    return nodes;
}

/// A node that we cannot tell from its neighbours keeps only the reason why it is unread.
TopologyNode without_identity(const TopologyNode& node) {
    const Missing reason = node.properties.reason();
    return {.number = reason, .gpu_id = reason, .properties = reason};
}

std::optional<std::size_t> first_position(const AmdDevice& device, std::span<const TopologyNode> nodes) {
    if (device.nodes.empty()) return std::nullopt;
    const TopologyNode& known = device.nodes.front();
    const auto found = std::ranges::find(nodes, known.number, &TopologyNode::number);
    return static_cast<std::size_t>(std::max<std::ptrdiff_t>(0, found - nodes.begin() - known.partition));
}

/// Gives a device the unread nodes among its own, which stand in the order of their partitions.
void fill_device(AmdDevice& device, std::span<const TopologyNode> own, bool sure) {
    for (std::size_t position = 0; position < own.size(); ++position) {
        const int partition = static_cast<int>(position);
        const auto after =
            std::ranges::find_if(device.nodes, [&](const TopologyNode& node) { return node.partition >= partition; });
        if (own[position].properties || (after != device.nodes.end() && after->partition == partition)) continue;
        device.nodes.insert(after, sure ? own[position] : without_identity(own[position]))->partition = partition;
    }
}

/// Shares a run of nodes equally among a run of devices, of which only the first may have readable ones.
void share_run(std::span<const TopologyNode> nodes, std::span<AmdDevice> devices) {
    constexpr std::size_t most_partitions = 8;
    for (std::size_t position = 0; position < devices.size(); ++position) {
        AmdDevice& device = devices[position];
        const std::size_t devices_left = devices.size() - position;
        const std::size_t seen = device.nodes.empty() ? 0 : device.nodes.back().partition + 1;
        const std::size_t share = std::min((nodes.size() + devices_left - 1) / devices_left, most_partitions);
        const std::size_t count = std::min(std::max(share, seen), nodes.size());
        fill_device(device, nodes.first(count), seen > 0);
        nodes = nodes.subspan(count);
    }
}

/// KFD numbers nodes, and DRM numbers render minors, in the order that devices were probed.
void place_partitions(std::span<const TopologyNode> nodes, std::span<AmdDevice> devices) {
    std::size_t run_start = 0, run_first_node = 0;
    for (std::size_t position = 1; position <= devices.size(); ++position) {
        const auto first = position < devices.size() ? first_position(devices[position], nodes) : nodes.size();
        if (!first) continue;
        const std::size_t end = std::max(*first, run_first_node);
        share_run(nodes.subspan(run_first_node, end - run_first_node),
                  devices.subspan(run_start, position - run_start));
        run_start = position;
        run_first_node = end;
    }
}

} // namespace

std::vector<TopologyNode> read_kfd_nodes(const os::Folder& root, Inventory& inventory) {
    constexpr int most_scans = 3;
    const auto topology = root.open("sys/class/kfd/kfd/topology");
    if (!topology) return {};
    auto generation = topology->read_unsigned("generation_id");
    for (int scan = 1;; ++scan) {
        std::vector<TopologyNode> nodes = scan_nodes(*topology, inventory);
        const auto before = std::exchange(generation, topology->read_unsigned("generation_id"));
        if (before == generation || scan == most_scans) return nodes;
    }
}

void place_unread_nodes(const std::vector<TopologyNode>& nodes, std::vector<AmdDevice>& devices) {
    std::vector<TopologyNode> unread;
    std::copy_if(nodes.begin(), nodes.end(), std::back_inserter(unread),
                 [](const TopologyNode& n) { return !n.properties; });
    if (unread.empty()) return;
    const auto bare = std::ranges::count_if(devices, [](const AmdDevice& d) { return d.nodes.empty(); });
    std::sort(devices.begin(), devices.end(), [](const AmdDevice& a, const AmdDevice& b) {
        return a.render_minor.value_or(INT32_MAX) < b.render_minor.value_or(INT32_MAX);
    });
    if (nodes.size() > devices.size()) place_partitions(nodes, devices);
    for (AmdDevice& device : devices)
        if (device.nodes.empty())
            device.nodes.push_back(bare == 1 && unread.size() == 1 ? unread.front() : without_identity(unread.front()));
}

} // namespace gpuward::sources::amdgpu
