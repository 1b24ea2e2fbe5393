#pragma once

#include "checks/report.hpp"
#include "compat/gcm/check_run.hpp"
#include "compat/gcm/sub_checks.hpp"
#include "sources/collector.hpp"

namespace gpuward::gcm {

/// Answers GCM's sub-checks with our checks and our reaper.
class NodeJudge {
public:
    /// Forks the collector's worker, so make it before the sink.
    explicit NodeJudge(const Invocation& invocation);

    /// Finds the vendor's GPUs, and in a prolog or epilog the job's. It fails where the vendor has none.
    Result<> find_gpus(bool about_a_job);
    Outcome judge(const SubCheck& sub_check);

private:
    Outcome look(const SubCheck& sub_check);
    Outcome look_until_clear(const SubCheck& sub_check);
    Outcome end_leftovers(const SubCheck& sub_check);
    Result<std::vector<std::string>> locate_job(const Snapshot& snapshot) const;

    const Invocation& invocation_;
    bool nvidia_;
    Result<config::Settings> own_file_;
    config::Settings settings_;
    sources::Collector collector_;
    std::vector<std::string> vendor_ids_;
    Result<std::vector<std::string>> job_ids_;
    std::int64_t of_other_vendors_ = 0;
    bool about_a_job_ = false;
};

} // namespace gpuward::gcm
