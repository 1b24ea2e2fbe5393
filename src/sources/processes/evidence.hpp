#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "sources/processes/descriptors.hpp"
#include "sources/processes/identity.hpp"
#include "sources/processes/kfd_record.hpp"
#include "sources/processes/names.hpp"
#include "sources/processes/process_reader.hpp"

namespace gpuward::sources {

/// All that one round's tasks found. Drivers go by the host's PIDs, and the rest by the folder's name in /proc.
struct Evidence {
    bool shows_host_pids = true;
    bool shows_our_pids = true;

    std::map<int, KfdRecord> records;
    std::optional<Missing> records_unknown; // why some could be lacking
    std::vector<ReportedUse> reported;
    std::vector<ReportedUse> reported_by_local_pid; // inside a PID namespace, by a driver that knows of it
    bool reports_omit_other_namespaces = false;

    std::map<int, Descriptors> descriptors; // only of those that hold something
    std::set<int> holds_nothing;            // PIDs with a record whose descriptors include none of a GPU
    std::map<int, Identity> identities;
    PodNames pods;
};

} // namespace gpuward::sources
