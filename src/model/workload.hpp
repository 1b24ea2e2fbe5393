#pragma once

#include <string>
#include <string_view>

#include "kernel/cgroup.hpp"
#include "model/process.hpp"

namespace gpuward {

enum class WorkloadKind : std::uint8_t { none, slurm_job, pod, container };

/// The job, pod or container that a process works for. Whatever bills or kills asks this, and never Ownership's text.
struct Workload {
    WorkloadKind kind = WorkloadKind::none;
    std::string id{};     // a job's number, or else its SLUID; a pod's UID; a container's id
    bool trusted = false; // the kernel vouches for the id, so that the process's user cannot have chosen it
    std::string sluid{};  // a job's second name, which newer Slurms put in the cgroup in place of its number

    /// The outermost of job, pod and container. A job that only the process's environment names comes after all three,
    /// since anyone can set that variable, and a daemon that a prolog starts inherits it.
    static Workload of(const Ownership& owner);

    bool is_trusted_job() const { return kind == WorkloadKind::slurm_job && trusted; }
    /// Whether it is surely the job with this number or SLUID.
    bool is_job(std::string_view name) const {
        return is_trusted_job() && !name.empty() && (name == id || name == sluid);
    }
    /// The id of a trusted job; otherwise empty.
    std::string job_id() const { return is_trusted_job() ? id : std::string(); }
    /// Likewise, but never a SLUID, for those that take only a number, such as scontrol and GCM's records.
    std::string job_number() const { return id == sluid ? std::string() : job_id(); }
};

/// What a cgroup says by itself, which leaves out a pod's name.
Ownership ownership_of(const kernel::CgroupOwner& cgroup);

/// "slurm_job", "pod" or "container"; "user" for work that is in none of them.
std::string_view name_of(WorkloadKind kind);

/// Whom time on a GPU is accounted to: a workload, or else a user.
struct Holder {
    WorkloadKind kind = WorkloadKind::none;
    std::string name{}; // Workload::id, or the user; empty for nobody
    std::string user{};
    std::string pod_namespace{}, pod_name{}; // where they are known

    static Holder of(const Ownership& owner, const std::string& user);

    bool is(const Holder& other) const { return kind == other.kind && name == other.name; }
    /// Who answers for the work. Pods mostly run as root, so theirs is their namespace.
    std::string tenant() const { return pod_namespace.empty() ? user : "namespace " + pod_namespace; }
    /// "job 41207 of alice", "pod 6f1c2a9e", "carol". Not yet made printable.
    std::string describe() const;
};

/// The user's name, or else their number; empty where neither is known.
std::string user_of(const Process& process);

} // namespace gpuward
