#include "kernel/cgroup.hpp"

#include <algorithm>
#include <array>
#include <limits>
#include <utility>

#include "base/text.hpp"

namespace gpuward::kernel {
namespace {

bool made_of(std::string_view text, std::string_view letters) {
    return !text.empty() && text.find_first_not_of(letters) == std::string_view::npos;
}

bool is_cgroup_number(std::string_view text) {
    return text.size() <= 10 && made_of(text, "0123456789");
}

/// What lies between the two; empty where either is absent.
std::string_view enclosed(std::string_view text, std::string_view prefix, std::string_view suffix = {}) {
    if (text.size() < prefix.size() + suffix.size() || !text.starts_with(prefix) || !text.ends_with(suffix)) return {};
    return text.substr(prefix.size(), text.size() - prefix.size() - suffix.size());
}

/// "slurm" in version 1 and "slurmstepd.scope" in version 2; both take the node's name where slurmds share a host.
bool is_slurm_top(std::string_view name) {
    return name == "slurm" || name == "slurmstepd.scope" || name.starts_with("slurm_") ||
           name.ends_with("_slurmstepd.scope");
}

/// "s" and 13 digits of Crockford's base 32.
bool is_sluid(std::string_view name) {
    return name.size() == 14 && made_of(enclosed(name, "s"), "0123456789ABCDEFGHJKMNPQRSTVWXYZ");
}

/// "podUID", or "kubepods-burstable-podUID.slice" with underscores. A static pod's UID is 32 digits without dashes.
std::string pod_uid_in(std::string_view name) {
    if (name.ends_with(".slice")) name.remove_suffix(6);
    const auto mark = name.rfind("pod");
    if (mark == std::string_view::npos || (mark > 0 && name[mark - 1] != '-')) return {};
    std::string uid(name.substr(mark + 3));
    std::ranges::replace(uid, '_', '-');
    return (uid.size() == 36 || uid.size() == 32) && made_of(uid, "0123456789abcdef-") ? uid : std::string();
}

std::string_view container_id_in(std::string_view name) {
    if (is_cgroup_number(enclosed(name, "apptainer-", ".scope")) ||
        is_cgroup_number(enclosed(name, "singularity-", ".scope"))) {
        return enclosed(name, "", ".scope");
    }
    if (name.ends_with(".scope")) name.remove_suffix(6);
    constexpr std::size_t length = 64;
    if (name.size() < length || !made_of(name.substr(name.size() - length), "0123456789abcdef")) return {};

    // These leave out the conmon scopes, which hold a container's monitor and not the container.
    constexpr std::array<std::string_view, 7> runtimes{"",        "docker-",         "cri-containerd-", "crio-",
                                                       "libpod-", "libpod-payload-", "nerdctl-"};
    const auto runtime = name.substr(0, name.size() - length);
    const bool known = std::ranges::find(runtimes, runtime) != runtimes.end() || runtime.ends_with(':');
    return known ? name.substr(runtime.size()) : std::string_view();
}

/// A word such as "batch", a number, or "0+1" for a component of a heterogeneous step.
bool is_step_name(std::string_view name) {
    return name.size() <= 16 && made_of(name, "0123456789abcdefghijklmnopqrstuvwxyz+");
}

/// Follows a path from the top. The outermost job, pod and container count, as whoever is inside names what is below.
/// Within a container that is entered, the walk starts afresh, and a pod there takes the place of an outer one.
class CgroupWalk {
public:
    explicit CgroupWalk(const EntersContainer& enters) : enters_(enters) {}

    void step(std::string_view name) {
        if (over_) return;
        if (!delegated_) {
            follow_slurm(name);
            follow_kubernetes(name);
            follow_user(name);
            follow_system_container(name);
        }
        const std::string_view container = container_id_in(name);
        if (container.empty()) return;
        if (std::exchange(wants_container_, false)) {
            owner.container_id = container;
            owner.container_is_claim = delegated_;
        }
        owner.container_within_job = owner.in_slurm_job();
        over_ = !enter(container);
    }

    CgroupOwner owner;

private:
    bool enter(std::string_view container) {
        if (delegated_ || !enters_ || !enters_(container)) return false;
        below_slurm_ = below_kubernetes_ = in_pod_ = false;
        return true;
    }

    void follow_slurm(std::string_view name) {
        if (owner.in_slurm_job()) {
            if (const auto step = enclosed(name, "step_"); is_step_name(step)) owner.slurm_step = step;
            delegated_ = true;
        } else if (!below_slurm_) {
            below_slurm_ = is_slurm_top(name);
        } else if (is_cgroup_number(enclosed(name, "job_"))) {
            owner.slurm_job = enclosed(name, "job_");
        } else if (is_sluid(name)) {
            owner.slurm_sluid = name;
        }
    }

    void follow_kubernetes(std::string_view name) {
        // From inside another pod's cgroup namespace, the path climbs by ".." and may not reach "kubepods".
        below_kubernetes_ = below_kubernetes_ || name == ".." || contains(name, "kubepods");
        if (!below_kubernetes_ || in_pod_) return;
        std::string uid = pod_uid_in(take_until(name, ':'));
        if (uid.empty()) return;
        owner.pod_uid = std::move(uid);
        in_pod_ = wants_container_ = true;
    }

    void follow_user(std::string_view name) {
        const bool is_manager = name.starts_with("user@");
        const auto uid =
            parse_unsigned(is_manager ? enclosed(name, "user@", ".service") : enclosed(name, "user-", ".slice"));
        if (uid && *uid <= std::numeric_limits<std::uint32_t>::max())
            owner.login_uid = static_cast<std::uint32_t>(*uid);
        delegated_ = delegated_ || is_manager;
    }

    /// A container's root user can name the cgroups below it. Older LXC keeps its containers in a folder.
    void follow_system_container(std::string_view name) {
        const bool is_in_folder = std::exchange(below_lxc_, name == "lxc" || name == "lxc.payload");
        if (is_in_folder || name.starts_with("lxc.payload.") || name.starts_with("systemd-nspawn@") ||
            !enclosed(name, "machine-", ".scope").empty()) {
            delegated_ = !enter(name);
        }
    }

    const EntersContainer& enters_;
    bool below_slurm_ = false;
    bool below_kubernetes_ = false;
    bool below_lxc_ = false;
    bool in_pod_ = false;
    bool wants_container_ = true;
    bool delegated_ = false;
    bool over_ = false;
};

/// In version 1 each controller has a path of its own, and only some of them may name the job.
void merge_cgroup_owner(CgroupOwner& all, CgroupOwner one) {
    const bool same_job = all.slurm_job == one.slurm_job && all.slurm_sluid == one.slurm_sluid;
    if (!all.in_slurm_job() || (same_job && all.slurm_step.empty())) {
        all.slurm_job = std::move(one.slurm_job);
        all.slurm_sluid = std::move(one.slurm_sluid);
        all.slurm_step = std::move(one.slurm_step);
    }
    if (all.pod_uid.empty() && !one.pod_uid.empty()) {
        all.pod_uid = std::move(one.pod_uid);
        if (!one.container_id.empty()) all.container_id.clear(); // the pod's own, not one around it
    }
    if (!one.container_id.empty() &&
        (all.container_id.empty() || (all.container_is_claim && !one.container_is_claim))) {
        all.container_id = std::move(one.container_id);
        all.container_is_claim = one.container_is_claim;
    }
    all.container_within_job = all.container_within_job || one.container_within_job;
    if (!all.login_uid) all.login_uid = one.login_uid;
}

} // namespace

CgroupOwner parse_cgroup_path(std::string_view path, const EntersContainer& enters) {
    CgroupWalk walk(enters);
    while (!path.empty()) {
        if (const auto name = take_until(path, '/'); !name.empty()) walk.step(name);
    }
    return std::move(walk.owner);
}

std::optional<CgroupOwner> parse_cgroup(std::string_view text, const EntersContainer& enters) {
    // The kernel refuses a newline in a cgroup's name, so each line is the kernel's own.
    std::optional<CgroupOwner> owner;
    text = trim(text);
    while (!text.empty()) {
        auto line = take_line(text);
        const auto hierarchy = take_until(line, ':');
        take_until(line, ':');
        if (!is_cgroup_number(hierarchy) || !line.starts_with('/')) return std::nullopt;
        if (!owner) owner.emplace();
        merge_cgroup_owner(*owner, parse_cgroup_path(line, enters));
    }
    return owner;
}

std::optional<CgroupOwner> parse_cgroup_inside_containers(std::string_view text) {
    return parse_cgroup(text, [](std::string_view) { return true; });
}

} // namespace gpuward::kernel
