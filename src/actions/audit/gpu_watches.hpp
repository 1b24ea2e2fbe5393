#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "actions/audit/given_gpus.hpp"
#include "actions/audit/process_finder.hpp"
#include "history/moment.hpp"

namespace gpuward::audit {

/// Watches every GPU on the command's behalf, since only its end tells which of them count. It does not grow with time.
class GpuWatches {
public:
    /// `sees_own` is false where a process of the command's could be missing from the snapshot.
    void add(const Snapshot& snapshot, std::span<const FoundProcess> own, Seconds length, bool sees_own);
    /// Those that the command used, those allocated to it, and those that it may have failed to get. By index.
    std::vector<history::GpuWatch> that_count(const GivenGpus& given, const AuditReport& report, bool saw_own) const;

private:
    struct WatchedGpu {
        history::GpuWatch watch;
        bool had_others = false;
        std::optional<std::uint64_t> unowned_bytes; // in the sample before, as far as they were believed
    };

    static void leave_out_unsettled_memory(WatchedGpu& watched, history::Moment& moment, bool sees_own);

    std::map<std::string, WatchedGpu> gpus_; // by id
};

} // namespace gpuward::audit
