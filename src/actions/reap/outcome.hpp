#pragma once

#include <string>
#include <vector>

#include "model/process.hpp"
#include "model/snapshot.hpp"

namespace gpuward::reap {

enum class Fate : std::uint8_t {
    planned,    // a dry run: it would be signalled
    exited,     // by itself, during the wait
    terminated, // after SIGTERM
    killed,     // after SIGKILL
    released,   // it left the GPU, and lives on
    stuck,      // still there after SIGKILL, as in state D
    refused,    // meant, but not signalled: no permission, or not surely the process
    spared,
};

std::string_view name_of(Fate fate);

constexpr bool has_left(Fate fate) {
    return fate >= Fate::exited && fate <= Fate::released;
}

struct Reaped {
    Process process;
    Fate fate = Fate::spared;
    std::string reason;    // for stuck, refused and spared
    bool doubtful = false; // spared only for want of certainty
};

struct MemoryReturn {
    int gpu = 0;
    std::string id;
    Reading<std::uint64_t> before_bytes, after_bytes;
    Reading<bool> came_back; // what the ended processes held is free again
};

struct ReapOutcome {
    bool dry_run = false;
    std::vector<Reaped> processes;
    std::vector<MemoryReturn> memory;
    std::vector<std::string> doubts; // why something that was meant could be left unseen

    /// Every process that was meant is gone, and its memory is back.
    bool clean() const;
};

// What `gpuward reap` prints, and the Slurm hooks log.

/// "killed python3 (PID 4242, job 41000)": one line for a log. Not yet made printable.
std::string describe(const Reaped& reaped);

std::string reap_text(const ReapOutcome& outcome);
std::string reap_json(const ReapOutcome& outcome);

/// For each GPU, whether what these local PIDs held or kept `before` is free `after`.
std::vector<MemoryReturn> compare_memory(const Snapshot& before, const Snapshot& after,
                                         const std::vector<std::string>& gpu_ids, const std::vector<int>& ended_pids);

} // namespace gpuward::reap
