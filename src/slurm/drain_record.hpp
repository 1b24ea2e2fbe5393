#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/result.hpp"
#include "model/finding.hpp"
#include "os/fd.hpp"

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

    void add_causes(const std::vector<Finding>& findings);
};

std::string drain_record_text(const DrainRecord& record);
Result<DrainRecord> parse_drain_record(std::string_view text);

/// A node's record in the state folder. Hooks run side by side, so one of these holds a lock while it lives.
class DrainRecordFile {
public:
    static Result<DrainRecordFile> open(const std::string& state_folder, std::string_view node);

    /// Returns an empty record if there is no file.
    Result<DrainRecord> load() const;
    Result<> store(const DrainRecord& record) const;

private:
    DrainRecordFile(std::string path, os::Fd lock) : path_(std::move(path)), lock_(std::move(lock)) {}

    std::string path_;
    os::Fd lock_;
};

} // namespace gpuward::slurm
