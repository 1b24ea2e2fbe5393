#pragma once

#include <span>
#include <string>
#include <vector>

#include "kernel/fdinfo.hpp"
#include "os/folder.hpp"
#include "sources/processes/watched_gpus.hpp"

namespace gpuward::sources {

struct OpenNode {
    std::string fd;
    kernel::GpuNode node;
};

struct OpenClient : OpenNode, kernel::DrmClient {
    int gpu = 0; // a place in WatchedGpus

    /// False for a client that has only been opened.
    bool uses_the_gpu() const;
    /// Equal for descriptors that share one client, through dup, fork or a socket. 0 where the kernel gives no way.
    std::uint64_t identity() const;
};

/// What one process holds open of the GPUs.
struct Descriptors {
    bool holds_kfd = false;
    bool may_hold_others = false; // some descriptor could be a GPU's without showing it
    std::vector<OpenNode> unread;
    std::vector<OpenClient> clients; // each once

    bool empty() const { return !holds_kfd && unread.empty() && clients.empty(); }
    /// What a ROCm runtime opens, and no more: /dev/kfd and one render node for each GPU.
    bool look_like_runtime(const WatchedGpus& gpus) const;
};

/// Reads the links only, and leaves every DRM node unread.
os::Io<Descriptors> list_descriptors(const os::Folder& proc, int pid);

/// Turns the unread nodes into clients. The driver locks the process's address space for this, so it can hang.
void read_clients(const os::Folder& proc, int pid, const WatchedGpus& gpus, Descriptors& descriptors);

/// Reads the clients at these positions again. False where one is no longer the same client.
bool refresh_clients(const os::Folder& proc, int pid, Descriptors& descriptors, std::span<const std::size_t> positions);

} // namespace gpuward::sources
