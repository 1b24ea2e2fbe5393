#pragma once

#include <map>
#include <vector>

#include "actions/audit/newcomers.hpp"
#include "actions/audit/report.hpp"
#include "sources/environment_reader.hpp"
#include "sources/processes/descendants.hpp"

namespace gpuward::audit {

/// One of a snapshot's processes that is, or may be, the command's.
struct FoundProcess {
    AuditedProcess audited;
    Process* process = nullptr;
    bool is_sure = false; // false where it is only known to have come after the start
};

/// Picks the command's processes out of each sample.
class ProcessFinder {
public:
    ProcessFinder(sources::Descendants descendants, os::Folder root, Seconds read_timeout, const Snapshot& at_start);

    sources::Descendants& descendants() { return descendants_; }
    /// Those that are on a GPU. They point into `snapshot`.
    std::vector<FoundProcess> find(Snapshot& snapshot);
    /// The surest method that every sample so far has allowed.
    Method method() const;

private:
    std::optional<FoundProcess> recognise(const Snapshot& snapshot, Process& process);

    struct KnownProcess {
        AuditedProcess audited;
        bool is_audited;
    };

    sources::Descendants descendants_;
    os::Folder root_;
    Seconds read_timeout_;
    std::optional<sources::EnvironmentReader> environments_; // started for the first GPU process
    Newcomers newcomers_;
    bool proc_has_driver_pids_; // the driver gives PIDs that /proc shows
    bool matched_by_pasid_ = false;
    bool saw_unmatchable_ = false;
    std::map<ProcessKey, KnownProcess> known_; // those of the last sample, by PID alone
};

} // namespace gpuward::audit
