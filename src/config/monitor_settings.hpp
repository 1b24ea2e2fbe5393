#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/units.hpp"

namespace gpuward::config {

/// The [monitor] table. keys.cpp says what each member means.
struct MonitorSettings {
    Seconds interval{10};
    std::optional<Seconds> slow_interval;
    std::string listen;
    std::vector<std::string> names;
    std::string amd_prefix;
    bool per_pid = false;

    std::vector<std::string> jsonl;
    std::vector<std::string> records{"sample", "job", "check"};
    std::uint64_t rotate_size = 64 * MiB;
    std::int64_t rotate_keep = 3;
    std::string textfile;
    bool otlp = false;
    std::string otlp_endpoint;
    std::uint64_t queue_size = 8 * MiB;
    Seconds longest_retry{15};
};

} // namespace gpuward::config
