#pragma once

#include <optional>

#include "os/folder.hpp"
#include "sources/environment_reader.hpp"

namespace gpuward::audit {

/// Tells the rank that its launcher gave a process.
class RankReader {
public:
    RankReader(os::Folder root, Seconds timeout) : root_(std::move(root)), timeout_(timeout) {}

    std::optional<int> rank_of(int pid);

private:
    os::Folder root_;
    Seconds timeout_;
    std::optional<sources::EnvironmentReader> environments_; // started for the first GPU process
};

} // namespace gpuward::audit
