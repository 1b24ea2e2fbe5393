#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "model/finding.hpp"
#include "model/gpu.hpp"
#include "model/history_report.hpp"
#include "model/process_key.hpp"
#include "render/table.hpp"

// What an audit is asked, and what it finds.
namespace gpuward::audit {

struct Assertions {
    std::optional<std::size_t> max_procs_per_gpu;
    std::optional<std::vector<std::string>> only_gpu_ids;
    std::string only_gpus; // as typed
    std::optional<std::uint64_t> max_memory_bytes;
    std::optional<std::size_t> expected_gpus;
};

/// How the command's processes were told from the rest.
enum class Method : std::uint8_t {
    process_tree,  // by descent, where /proc has the driver's PIDs
    pasid,         // by descent, after matching the driver's PIDs with a container's
    new_processes, // every process of the driver's that was not there at the start
};

struct AuditedProcess {
    ProcessKey key;
    std::optional<int> pid; // the host's
    std::optional<int> local_pid;
    Reading<std::string> name;
    std::optional<int> rank;
    bool has_ended = false; // and left its memory behind
};

struct UsePeak {
    std::string gpu_id;
    int gpu = 0;
    Reading<std::uint64_t> memory_bytes;
    Reading<std::uint32_t> queues;
};

struct ProcessReport : AuditedProcess {
    Reading<std::uint64_t> peak_memory_bytes; // over all its GPUs at one moment
    std::vector<UsePeak> gpus;
};

/// A GPU as the command's runtime numbers it.
struct VisibleGpu {
    int index = 0;
    std::string id;
    std::optional<int> hip_index{}, cuda_index{};
};

struct GpuReport {
    int index = 0;
    std::string id;
    Reading<std::string> name;
    std::size_t peak_processes = 0;
    Reading<std::uint64_t> peak_memory_bytes;      // the command's
    Reading<std::uint64_t> peak_memory_used_bytes; // everybody's
    Reading<std::uint64_t> memory_total_bytes;
    Reading<double> mean_busy_percent;    // the device's
    Reading<double> idle_percent;         // the share of the time in which the device did no work
    Reading<double> working_busy_percent; // its load in the rest of the time
    Reading<double> energy_j;             // the device's
};

/// Its `check` is the option, without the dashes.
struct AssertionFinding : Finding {
    std::string limit_text{};                // the option's value, which need not be a number
    std::vector<AuditedProcess> processes{}; // those that broke it
    bool rests_on_absence = false;           // it failed for what was not seen, so a blind spot may be the cause
};

struct AuditReport {
    bool simulated = false;
    Method method = Method::process_tree;
    std::optional<int> exit_code; // the command's; none with --pid
    Seconds elapsed{0};
    Seconds interval{0};
    std::size_t samples = 0;
    std::vector<GpuReport> gpus; // those that the command used
    std::vector<ProcessReport> processes;
    Reading<double> energy_j; // of those GPUs' devices, each once
    std::vector<AssertionFinding> assertions;
    std::vector<std::string> errors;
    std::vector<VisibleGpu> visible;
    std::vector<Conclusion> conclusions;
    std::vector<std::string> blind_spots; // why a cause could have gone unseen

    bool has_failed() const { return exit_code.value_or(0) != 0; }
    /// It has no numbers where the command could not see that GPU.
    VisibleGpu seen_as(const std::string& id) const {
        const auto found = std::ranges::find(visible, id, &VisibleGpu::id);
        return found == visible.end() ? VisibleGpu() : *found;
    }
};

std::string report_text(const AuditReport& report, const Display& display);
/// Only the lines for assertions that did not pass.
std::string unmet_assertions_text(const AuditReport& report, const Display& display);
std::string report_json(const AuditReport& report);

} // namespace gpuward::audit
