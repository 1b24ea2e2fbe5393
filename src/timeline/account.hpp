#pragma once

#include <map>
#include <set>
#include <string>

#include "model/snapshot.hpp"
#include "model/stretch.hpp"
#include "timeline/meters.hpp"

namespace gpuward::timeline {

/// Whether anything else was on a workload's devices, in rising order of concern.
enum class Sharing : std::uint8_t { alone, unsure, shared };

/// One workload in one sample.
struct WorkloadUse {
    std::vector<const Process*> processes;
    std::map<int, const Gpu*> gpus;
    std::map<int, Reading<std::uint64_t>> memory_by_gpu;
    Sharing sharing = Sharing::alone;

    Reading<std::uint64_t> memory_bytes() const;
};

/// What one job, pod, container or user has used, from the first sample that had it to the last. It is plain data.
struct Account {
    std::int64_t id = 0;
    WallTime start{}, end{};
    bool seen_from_start = false;
    Seconds duration{0}; // by the steady clock
    Ownership owner{};   // holds no job that is only a claim
    std::set<std::string> users{};
    Sharing sharing = Sharing::alone;
    double gpu_seconds = 0;
    Reading<std::uint64_t> peak_memory_bytes{};
    std::set<std::string> held_gpus{};         // in its last sample
    std::map<std::string, Mean> loads{};       // by id, for every GPU that it ever held
    std::map<std::string, Mean> idle_shares{}; // likewise
    std::vector<GpuHold> holds{};
    std::set<int> pids{};
    std::map<std::string, EnergyMeter> meters{}; // by device id

    /// `at` is the time since `start`.
    void add(const WorkloadUse& use, WallTime time, Seconds at);

    /// Sensors measure a whole device, so these two are unknown for a workload that has shared one.
    Mean busy_percent() const;
    Reading<double> energy_j() const;

    /// As it stands, and still open.
    Stretch stretch() const;
};

} // namespace gpuward::timeline
