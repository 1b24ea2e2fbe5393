#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

// /proc/PID/cgroup, versions 1 and 2.
namespace gpuward::kernel {

/// What a process's place in the cgroup tree says about it. Empty means none.
/// Jobs and pods are taken only from the part of a path that no user can write, and from containers that are entered.
struct CgroupOwner {
    std::string slurm_job, slurm_step, slurm_sluid;
    std::string pod_uid;
    std::string container_id;        // 64 hex digits, or "apptainer-PID"
    bool container_is_claim = false; // a rootless container: its user chose the name
    bool container_within_job = false;
    std::optional<std::uint32_t> login_uid; // of the user slice that it lies in

    bool in_slurm_job() const { return !slurm_job.empty() || !slurm_sluid.empty(); }
};

/// Says by a container's name whether to believe what lies below it. It is asked only about those that root made.
using EntersContainer = std::function<bool(std::string_view name)>;

/// Nothing where the text is not a cgroup file.
std::optional<CgroupOwner> parse_cgroup(std::string_view text, const EntersContainer& enters = {});

/// What the file says if every container is believed.
std::optional<CgroupOwner> parse_cgroup_inside_containers(std::string_view text);

/// One path, such as "/system.slice/slurmstepd.scope/job_7/step_0".
CgroupOwner parse_cgroup_path(std::string_view path, const EntersContainer& enters = {});

} // namespace gpuward::kernel
