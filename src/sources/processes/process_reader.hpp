#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "sources/processes/names.hpp"
#include "sources/round.hpp"

namespace gpuward::sources {

class Survey;
struct ProcessCache;

/// A process on a GPU as NVML or a vendor's program reports it.
struct ReportedUse {
    int pid = 0;                          // as reported; see ReportedPids
    std::string gpu_id;                   // Gpu::id(); empty where it only opened the driver or the GPU is not said
    GpuUse use;                           // `gpu` is filled in later
    Reading<std::string> name;            // used where /proc has none
    Reading<std::uint64_t> total_bytes{}; // over all GPUs, where only that sum is known
};

enum class ReportedPids : std::uint8_t { of_the_host, of_the_caller };

/// From 535.113.01, NVIDIA's driver gives the PIDs of the caller's namespace, and leaves out the processes of others.
ReportedPids pids_of_nvidia_driver(const Reading<std::string>& version);

/// Finds who is on the GPUs, and who they are. It lives as long as the collector, and its tasks share ownership of it.
class ProcessReader : public std::enable_shared_from_this<ProcessReader> {
public:
    ProcessReader();

    /// Called first in each round that wants processes. It arranges for Snapshot::processes to be filled at the end.
    void begin(Round& round);
    /// KFD processes and DRM clients of these GPUs. Once a round, with all of them. It only starts tasks.
    void read_kernel(Round& round, const std::vector<GpuIdentity>& gpus);
    /// May be called from any task, several times. It only starts tasks.
    void add_reported(Round& round, const std::vector<ReportedUse>& uses,
                      ReportedPids pids = ReportedPids::of_the_host);

private:
    /// Null for a task that has outlived its round.
    std::shared_ptr<Survey> survey_of(const Round& asking);

    const std::shared_ptr<UserNames> users_ = std::make_shared<UserNames>();
    std::mutex mutex_;
    const Round* round_ = nullptr;
    std::shared_ptr<Survey> survey_;
    std::shared_ptr<const ProcessCache> cache_;
};

} // namespace gpuward::sources
