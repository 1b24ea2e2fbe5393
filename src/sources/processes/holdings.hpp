#pragma once

#include <vector>

#include "kernel/fdinfo.hpp"
#include "model/gpu.hpp"
#include "os/folder.hpp"

namespace gpuward::sources {

/// The GPU device nodes that one process has open. A file that only has such a name does not count.
struct Holdings {
    struct Node {
        enum class Kind : std::uint8_t { kfd, render, card, nvidia };

        Kind kind = Kind::kfd;
        int minor = 0;
        int fd = 0;

        bool is_of(const Gpu& gpu) const;
    };

    std::vector<Node> nodes;

    bool has(Node::Kind kind) const;
    /// By the GPU's own node; or by /dev/kfd, where no render node says that it is other GPUs that it holds.
    bool include(const Gpu& gpu) const;
};

/// `process` is an open /proc/PID, so the answer is about one process even if its PID is reused.
os::Io<Holdings> read_holdings(const os::Folder& root, const os::Folder& process);

/// The DRM clients behind its render nodes, with each node. The driver locks the process's memory for this.
std::vector<std::pair<Holdings::Node, kernel::DrmClient>> read_drm_clients(const os::Folder& process,
                                                                           const Holdings& holdings);

} // namespace gpuward::sources
