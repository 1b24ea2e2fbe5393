#pragma once

#include <map>
#include <string>
#include <vector>

#include "model/process_key.hpp"
#include "model/recording.hpp"
#include "timeline/account.hpp"
#include "timeline/sample.hpp"

namespace gpuward::timeline {

/// Keeps an account for each workload, and for each user's work outside any, on the selected GPUs.
class Ledger {
public:
    /// Closes the accounts of the workloads that have left.
    std::vector<Stretch> observe(const Sample& sample);
    /// A workload that is new in the next sample may then have been there for a while.
    void note_failed_sample() { last_coverage_.reset(); }
    /// Closes those that are still open, as not finished.
    std::vector<Stretch> close_all();

    std::vector<Stretch> open_stretches() const;
    /// What each had in the last sample. GPUs go by their index.
    const std::vector<FrameShare>& shares() const { return shares_; }

private:
    /// How much of the node one sample could see.
    struct SampleCoverage {
        bool complete = true;
        std::size_t errors = 0;

        /// A monitor without privileges never sees everything, so there only a new error counts.
        bool is_worse_than(SampleCoverage other) const {
            return !complete && (other.complete || errors > other.errors);
        }
    };
    struct OpenAccount {
        Account account;
        Clock::time_point opened;
        SampleCoverage coverage{}; // of the last sample that had the workload
    };
    struct BilledProcess {
        ProcessKey key;
        std::string account; // empty for a process that has neither a workload nor a known user
        Clock::time_point seen;
    };
    struct Occupancy;

    Occupancy occupancy_of(const Sample& sample);
    std::optional<std::string> account_of(const Process& process, Clock::time_point now);

    std::map<std::string, OpenAccount> open_;
    std::map<ProcessKey, BilledProcess> billed_; // by PID alone, for samples in which a cgroup cannot be read
    std::optional<SampleCoverage> last_coverage_;
    std::vector<FrameShare> shares_;
};

} // namespace gpuward::timeline
