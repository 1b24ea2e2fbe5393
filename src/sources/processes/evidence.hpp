#pragma once

#include <map>
#include <optional>
#include <set>
#include <vector>

#include "sources/processes/descriptors.hpp"
#include "sources/processes/identity.hpp"
#include "sources/processes/kfd_record.hpp"
#include "sources/processes/names.hpp"
#include "sources/processes/process_reader.hpp"

namespace gpuward::sources {

enum class DescriptorWalk : std::uint8_t { none, cached, fresh };

/// All that one round's tasks found. Drivers go by the host's PIDs, and the rest by the folder's name in /proc.
struct ProcessEvidence {
    bool shows_host_pids = true;
    bool shows_our_pids = true;

    std::map<int, KfdRecord> records;
    std::optional<Missing> records_unknown; // why some could be lacking
    std::vector<ReportedUse> reported;
    std::vector<ReportedUse> reported_by_local_pid; // inside a PID namespace, by a driver that knows of it
    bool reports_omit_other_namespaces = false;

    DescriptorWalk walk = DescriptorWalk::none;
    bool walk_was_denied = false;           // so that some clients could be lacking
    std::map<int, Descriptors> descriptors; // only of those that hold something
    std::map<int, Descriptors> postponed;   // those that look like a runtime's, whose fdinfo has not been read
    std::set<int> holds_nothing;            // PIDs with a record whose descriptors include none of a GPU
    std::map<int, Identity> identities;
    std::map<int, Reading<std::string>> scripts;
    PodNames pods;

    bool has_ended(int pid) const { return identities.contains(pid) && identities.at(pid).alive == false; }
};

} // namespace gpuward::sources
