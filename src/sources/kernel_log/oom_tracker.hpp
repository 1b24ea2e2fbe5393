#pragma once

#include "kernel/oom_log.hpp"
#include "model/kernel_log.hpp"

namespace gpuward::sources {

/// Joins the lines of each OOM kill. The kernel handles one at a time, but in a burst it logs only the victims' lines.
class OomTracker {
public:
    void add_record(const kernel::LogRecord& record, std::vector<OomKill>& kills);

private:
    struct Seen : kernel::OomMessage {
        std::optional<std::uint64_t> sequence;
        std::optional<double> uptime_s;
    };

    OomKill describe(const Seen& victim) const;
    bool is_of_group(const Seen& victim) const;

    std::string origin_;
    std::optional<Seen> context_, choice_, group_, last_victim_;
};

} // namespace gpuward::sources
