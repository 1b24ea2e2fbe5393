#include "sources/processes/watched_gpus.hpp"

namespace gpuward::sources {
namespace {

std::optional<int> place_in(const std::unordered_map<std::uint64_t, int>& places, std::uint64_t key) {
    const auto found = places.find(key);
    return found == places.end() ? std::nullopt : std::optional(found->second);
}

} // namespace

WatchedGpus::WatchedGpus(const std::vector<GpuIdentity>& gpus) {
    for (const GpuIdentity& gpu : gpus) {
        const int place = static_cast<int>(entries_.size());
        entries_.push_back({gpu, "vram_" + std::to_string(gpu.kfd_gpu_id.value_or(0))});
        if (gpu.kfd_gpu_id) by_kfd_id_.emplace(*gpu.kfd_gpu_id, place);
        if (gpu.render_minor) by_render_minor_.emplace(*gpu.render_minor, place);
    }
}

std::optional<int> WatchedGpus::by_kfd_id(std::uint64_t gpu_id) const {
    return place_in(by_kfd_id_, gpu_id);
}

std::optional<int> WatchedGpus::by_render_minor(int minor) const {
    return place_in(by_render_minor_, minor);
}

std::optional<int> WatchedGpus::of_client(const kernel::GpuNode& node, const kernel::DrmClient& client) const {
    const bool is_render = node.kind == kernel::GpuNode::Kind::render;
    const auto named = is_render ? by_render_minor(node.minor) : std::nullopt;
    if (named && (!client.pci || client.pci == entries_[*named].pci)) return named;

    std::optional<int> first_on_device;
    for (int place = 0; place < static_cast<int>(entries_.size()); ++place) {
        const WatchedGpu& gpu = entries_[place];
        if (client.pci && client.pci != gpu.pci) continue;
        if (!is_render && gpu.card == Reading(node.minor)) return place;
        if (client.pci && !first_on_device) first_on_device = place;
    }
    return first_on_device;
}

} // namespace gpuward::sources
