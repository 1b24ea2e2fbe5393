#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/result.hpp"
#include "model/finding.hpp"
#include "os/worker.hpp"

namespace gpuward::slurm {

struct DrainCause {
    std::string check;
    std::string rule;
    std::string id; // empty for the node as a whole

    bool operator==(const DrainCause&) const = default;
};

/// Why we drained a node, and when we resumed it before.
struct DrainRecord {
    std::string reason; // as given to Slurm; empty while we have not drained it
    std::vector<DrainCause> causes;
    std::vector<std::uint64_t> resumed_at; // Unix times
    std::string boot{};                    // in which a cause was last added; empty in a record of version 0.1.0
    std::string time{};                    // and when, as format_time has it

    void add_causes(const std::vector<Finding>& findings);
};

std::string drain_record_text(const DrainRecord& record);
Result<DrainRecord> parse_drain_record(std::string_view text);

/// A node's record in the history store. Hooks run side by side, so one of these holds a lock while it lives.
/// A worker does the reading and writing, so that a disk that hangs cannot hold up a drain.
class KeptDrainRecord {
public:
    static Result<KeptDrainRecord> open(const std::string& state_folder, std::string_view node);

    /// Returns an empty record if there is none.
    Result<DrainRecord> load();
    Result<> store(const DrainRecord& record);

private:
    explicit KeptDrainRecord(os::Worker worker) : worker_(std::move(worker)) {}
    /// Stores the text unless it is empty, and returns what is stored.
    Result<std::string> exchange(const std::string& text, Seconds timeout);

    os::Worker worker_;
    bool has_failed_ = false;
    std::string text_;
};

} // namespace gpuward::slurm
