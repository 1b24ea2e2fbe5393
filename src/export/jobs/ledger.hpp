#pragma once

#include <map>
#include <string>
#include <vector>

#include "export/jobs/account.hpp"
#include "export/sample.hpp"
#include "model/process_key.hpp"

namespace gpuward::exporter {

/// Keeps an account for each job, pod and container on the GPUs. A process counts for the outermost of the three.
class Ledger {
public:
    /// Returns the summaries of those that have surely left.
    std::vector<LogRecord> observe(const Sample& sample);
    /// Whoever shows next may have been there for a while.
    void note_failed_sample() { last_sight_.reset(); }
    /// The summaries of those still there, marked as not finished.
    std::vector<LogRecord> close_all();

private:
    /// How much one sample could see.
    struct Sight {
        bool complete = true;
        std::size_t errors = 0;

        /// A monitor without privileges never sees everything, so there only a new error counts.
        bool is_worse_than(Sight other) const { return !complete && (other.complete || errors > other.errors); }
    };
    struct Entry {
        Account account;
        Sight sight{}; // at its last sighting
    };
    struct Member {
        ProcessKey key;
        std::string account; // empty for a process that is surely in none
        Clock::time_point seen;
    };
    struct Census;

    Census take_census(const Sample& sample);
    std::optional<std::string> account_of(const Process& process, Clock::time_point now);
    static bool could_be_hidden(const Entry& entry, const Snapshot& snapshot, const Census& census);

    std::map<std::string, Entry> entries_;
    std::map<ProcessKey, Member> members_; // by PID, for samples in which a cgroup cannot be read
    std::optional<Sight> last_sight_;
};

} // namespace gpuward::exporter
