#pragma once

#include <vector>

#include "model/snapshot.hpp"

namespace gpuward {

/// Tells the driver's processes that came after some moment from those that were there already. It needs only the
/// host's PIDs, so it works in a container, but it cannot tell whose a newcomer is.
class Newcomers {
public:
    explicit Newcomers(const Snapshot& at_start);

    /// Forgets those that have left, as their PIDs may come back.
    void update(const Snapshot& now);
    bool includes(const Process& process) const;

private:
    std::vector<int> there_at_start_; // sorted
};

} // namespace gpuward
