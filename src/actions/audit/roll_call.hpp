#pragma once

#include <map>
#include <vector>

#include "actions/audit/family.hpp"
#include "actions/audit/ranks.hpp"
#include "actions/audit/report.hpp"
#include "model/newcomers.hpp"

namespace gpuward::audit {

/// One of a snapshot's processes that is, or may be, the command's.
struct Attendee {
    Member member;
    Process* process = nullptr;
    bool is_sure = false; // else all that is known is that it was not there at the start
};

/// Picks the command's processes out of each sample.
class RollCall {
public:
    RollCall(Family family, RankReader ranks, const Snapshot& at_start);

    Family& family() { return family_; }
    /// Those that are on a GPU. They point into `snapshot`.
    std::vector<Attendee> call(Snapshot& snapshot);
    /// The best that the samples so far have allowed.
    Method method() const;

private:
    std::optional<Attendee> recognise(const Snapshot& snapshot, Process& process);

    struct Seen {
        Member member;
        bool is_member;
    };

    Family family_;
    RankReader ranks_;
    Newcomers newcomers_;
    bool pids_are_in_sight_; // the driver gives PIDs that /proc shows
    bool matched_by_pasid_ = false;
    bool saw_unmatchable_ = false;
    std::map<ProcessKey, Seen> seen_; // those of the last sample, by PID alone
};

} // namespace gpuward::audit
