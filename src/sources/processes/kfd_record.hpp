#pragma once

#include <vector>

#include "model/needs.hpp"
#include "model/process.hpp"
#include "os/folder.hpp"
#include "sources/processes/watched_gpus.hpp"

namespace gpuward::sources {

/// One folder of /sys/class/kfd/kfd/proc: a process that opened /dev/kfd, and may since have ended.
struct KfdRecord {
    int pid = 0; // the host's
    std::uint32_t pasid = 0;
    std::size_t permitted_gpus = 0;    // its cgroup let it reach these, whether or not it uses them
    std::vector<GpuUse> uses;          // where it has memory or a queue; `gpu` is a place in WatchedGpus
    std::vector<std::string> contexts; // subfolders with the same layout
};

/// `gone` where the folder went away.
Reading<KfdRecord> read_kfd_record(const os::Folder& kfd_proc, int pid, const WatchedGpus& gpus, Needs needs);

/// Reads registers, and so can hang with the GPU.
Reading<std::uint32_t> read_cu_occupancy(const os::Folder& kfd_proc, int pid, const std::vector<std::string>& contexts,
                                         std::uint32_t gpu_id);

} // namespace gpuward::sources
