#pragma once

#include <optional>
#include <vector>

#include "history/moment.hpp"

namespace gpuward::history {

/// All that is known of how a job or an audited command fared.
struct JobEvidence {
    std::vector<GpuWatch> gpus{};
    std::vector<PastEvent> events{}; // those that befell it
    WallTime start{}, end{};         // an event that may lie outside this time is only suspected
    bool is_running = false;
    bool is_batch_work = true;           // so it should not wait, as a server or a notebook may
    std::optional<bool> has_succeeded{}; // where its exit code is known
    Holder holder{};                     // empty where the events name no other
    std::vector<int> pids{};             // those of its processes that samples saw
    std::optional<WallTime> rebooted{};  // soon after its record stops, if it was not seen to end
};

/// The gravest first. Empty where the GPUs give no cause for concern.
std::vector<Conclusion> conclude(const JobEvidence& evidence);

} // namespace gpuward::history
