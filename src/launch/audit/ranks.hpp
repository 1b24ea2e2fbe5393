#pragma once

#include <optional>

#include "os/folder.hpp"
#include "os/worker.hpp"

namespace gpuward::launch::audit {

/// Reads ranks in a process of its own: reading an environment hangs while its process is stuck in a driver.
class RankReader {
public:
    RankReader(os::Folder root, Seconds timeout) : root_(std::move(root)), timeout_(timeout) {}

    std::optional<int> rank_of(int pid);

private:
    os::Folder root_;
    Seconds timeout_;
    std::optional<os::Worker> worker_;
    bool has_hung_ = false;
};

} // namespace gpuward::launch::audit
