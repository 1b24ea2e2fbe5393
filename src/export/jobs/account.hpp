#pragma once

#include <map>
#include <set>
#include <string>

#include "export/record.hpp"
#include "model/snapshot.hpp"

namespace gpuward::exporter {

enum class Sharing : std::uint8_t { alone, unsure, shared };

/// One job, pod or container in one sample.
struct Sighting {
    std::vector<const Process*> processes;
    std::map<int, const Gpu*> gpus;
    Sharing sharing = Sharing::alone;
    Reading<std::uint64_t> memory_bytes = 0;
};

/// What one job, pod or container has used, from its first sighting to its last.
class Account {
public:
    explicit Account(bool seen_from_start) : seen_from_start_(seen_from_start) {}

    void add(const Sighting& sighting, WallTime time, Clock::time_point now);
    /// `finished` is false where the account is closed without the job having been seen to leave.
    LogRecord summary(bool finished) const;

    const std::set<std::string>& held_gpus() const { return held_; }
    Clock::time_point last_seen() const { return last_seen_; }

private:
    struct Meter {
        Clock::time_point time;
        Reading<double> energy_j, power_w;
    };

    void add_owner(const Process& process);
    void add_load(const Gpu& gpu);
    void add_energy(const Gpu& gpu, Clock::time_point now);
    Attributes identity() const;

    bool seen_from_start_;
    Ownership owner_;
    std::set<std::string> users_, all_gpus_, held_;
    std::optional<WallTime> start_;
    WallTime end_;
    Clock::time_point first_seen_, last_seen_;
    Sharing sharing_ = Sharing::alone;
    double gpu_seconds_ = 0;
    std::optional<std::uint64_t> peak_memory_;

    double load_sum_ = 0, peak_load_ = 0;
    std::uint64_t load_readings_ = 0;

    std::map<std::string, std::optional<Meter>> meters_; // of the devices that it holds
    double energy_j_ = 0, device_seconds_ = 0, metered_seconds_ = 0;
};

} // namespace gpuward::exporter
