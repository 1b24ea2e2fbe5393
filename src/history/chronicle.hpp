#pragma once

#include <optional>

#include "history/batch.hpp"
#include "timeline/allocations.hpp"
#include "timeline/ledger.hpp"

namespace gpuward::history {

/// Turns a run of samples into what is stored of them. It reads and writes nothing.
class Chronicle {
public:
    /// Adds the sample's frame and the stretches that it ends, and brings the open ones up to date.
    /// Returns whether any stretch began or ended. `next_within` is how soon a running monitor stores more.
    bool add(const timeline::Sample& sample, Seconds interval, Seconds next_within, Batch& batch);
    /// The time until the next sample is then a gap.
    void note_failed_sample();
    /// Ends the recording, and every stretch as not finished.
    void end(Batch& batch);

private:
    void end_recording(Batch& batch);

    timeline::Ledger ledger_;
    timeline::AllocationWatch allocations_;
    std::optional<Recording> recording_;
    Seconds interval_{0}; // at the sample before
    bool is_broken_ = false;
};

} // namespace gpuward::history
