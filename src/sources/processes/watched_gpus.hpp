#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "kernel/fdinfo.hpp"
#include "model/gpu.hpp"

namespace gpuward::sources {

/// The GPUs whose processes the kernel is asked for. Until a round ends GPUs have no index, so they go by their
/// place in this list.
class WatchedGpus {
public:
    struct WatchedGpu : GpuIdentity {
        std::string vram_file; // in a KFD record
    };

    WatchedGpus() = default;
    explicit WatchedGpus(const std::vector<GpuIdentity>& gpus);

    const std::vector<WatchedGpu>& all() const { return entries_; }
    const WatchedGpu& operator[](int place) const { return entries_[place]; }
    bool has_any_in_kfd() const { return !by_kfd_id_.empty(); }

    std::optional<int> by_kfd_id(std::uint64_t gpu_id) const;
    std::optional<int> by_render_minor(int minor) const;
    /// The node's number tells partitions apart; the address decides where a container has renamed the node.
    std::optional<int> of_client(const kernel::GpuNode& node, const kernel::DrmClient& client) const;

private:
    std::vector<WatchedGpu> entries_;
    std::unordered_map<std::uint64_t, int> by_kfd_id_;
    std::unordered_map<std::uint64_t, int> by_render_minor_;
};

} // namespace gpuward::sources
