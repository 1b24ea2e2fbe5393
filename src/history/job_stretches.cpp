#include "history/job_stretches.hpp"

#include <algorithm>

#include "base/lists.hpp"
#include "base/text.hpp"
#include "history/moment.hpp"
#include "history/reading.hpp"
#include "store/stretches.hpp"
#include "timeline/meters.hpp"

namespace gpuward::history {
namespace {

constexpr std::size_t longest_name = 512;

Result<std::vector<Stretch>> stretches_with_pid(store::Database& database, const std::string& name) {
    const auto pid = parse_unsigned(name);
    if (!pid || *pid > INT32_MAX) return fail_usage("'{}' is not a PID", name);
    const auto stretch = store::last_stretch_with_pid(database, static_cast<int>(*pid));
    if (!stretch) return {};
    const Holder holder = stretch->holder();
    return holder.kind == WorkloadKind::none ? std::vector{*stretch}
                                             : store::stretches_named(database, holder.kind, holder.name);
}

Reading<double> weighted_mean(const std::vector<const Stretch*>& uses, Reading<double> Stretch::* figure) {
    TimeShare mean;
    for (const Stretch* use : uses) {
        if (!(use->*figure) && use->gpu_seconds > 0) return use->*figure;
        if (use->*figure) mean.add(*(use->*figure), Seconds(std::max(use->gpu_seconds, 1e-9)));
    }
    return mean.mean();
}

} // namespace

Result<std::vector<Stretch>> find_stretches(store::Database& database, const JobQuery& query) {
    std::string name(trim(query.name));
    if (name.empty() || name.size() > longest_name)
        return fail_usage("name a {} in up to {} bytes", query.kind, longest_name);
    if (query.kind == "pid") return stretches_with_pid(database, name);
    if (query.kind == "job") {
        if (contains(name, "_") || contains(name, "+"))
            return fail_usage("a node knows '{0}' by a number of its own, which `sacct -X -j {0} -o JobIDRaw` gives",
                              name);
        name = job_of_step(name);
        std::vector<Stretch> found = store::stretches_named(database, WorkloadKind::slurm_job, name);
        // Where the monitor knew only its SLUID and the hooks only its number, a stretch with both ties them.
        const auto both = std::ranges::find_if(found, [](const Stretch& one) { return !one.owner.slurm_job.empty(); });
        return both == found.end() || both->owner.slurm_job == name
                   ? found
                   : store::stretches_named(database, WorkloadKind::slurm_job, both->owner.slurm_job);
    }
    if (query.kind != "pod" && query.kind != "container")
        return fail_usage("'{}' is not job, pod, container or pid", query.kind);
    const bool is_pod = query.kind == "pod";
    std::vector<Stretch> found =
        store::stretches_named(database, is_pod ? WorkloadKind::pod : WorkloadKind::container, to_lower(name));
    if (found.empty()) return found;
    const Stretch last = found.back();
    const auto is_another = [&](const Stretch& one) { return !one.holder().is(last.holder()); };
    // A pod that is made again keeps its name, and the last one is meant.
    std::erase_if(found, [&](const Stretch& one) {
        return is_another(one) && !one.holder().name.starts_with(name) &&
               one.owner.pod_namespace == last.owner.pod_namespace;
    });
    if (const auto other = std::ranges::find_if(found, is_another); other != found.end())
        return fail_usage("'{}' fits both {} and {}", name, other->holder().name, last.holder().name);
    return found;
}

Stretch as_one(const std::vector<Stretch>& stretches) {
    const Stretch& first = stretches.front();
    Stretch whole{.id = first.id, .owner = first.owner, .start = first.start, .seen_from_start = first.seen_from_start};
    std::vector<const Stretch*> uses;
    for (const Stretch& one : stretches) {
        if (whole.owner.slurm_sluid.empty()) whole.owner.slurm_sluid = one.owner.slurm_sluid;
        if (whole.owner.pod_name.empty())
            whole.owner.pod_name = one.owner.pod_name, whole.owner.pod_namespace = one.owner.pod_namespace;
        std::ranges::copy(one.users, std::back_inserter(whole.users));
        if (one.end >= whole.end) whole.end = one.end, whole.finished = one.finished;
        whole.gone_by = std::max(whole.gone_by, one.gone_by);
        whole.is_open |= one.is_open;
        if (one.is_allocation) std::ranges::move(one.ids(), std::back_inserter(whole.allocated_ids));
        if (!one.is_allocation) uses.push_back(&one);
    }
    whole.users = sorted_set(std::move(whole.users));
    whole.allocated_ids = sorted_set(std::move(whole.allocated_ids));
    whole.duration_s = Seconds(whole.end - whole.start).count();
    whole.mean_busy_percent = weighted_mean(uses, &Stretch::mean_busy_percent);
    whole.idle_percent = weighted_mean(uses, &Stretch::idle_percent);
    if (!uses.empty()) whole.shared = false;
    bool knows_energy = true;
    for (const Stretch* use : uses) {
        std::ranges::copy(use->holds, std::back_inserter(whole.holds));
        whole.gpu_seconds += use->gpu_seconds;
        whole.peak_busy_percent = timeline::peak_of(whole.peak_busy_percent, use->peak_busy_percent);
        whole.peak_memory_bytes = timeline::peak_of(whole.peak_memory_bytes, use->peak_memory_bytes);
        knows_energy = knows_energy && (use->energy_j || use->gpu_seconds == 0);
        if (use->energy_j) whole.energy_j = whole.energy_j.value_or(0) + *use->energy_j;
        if (whole.shared != true && use->shared != false) whole.shared = use->shared;
    }
    if (!knows_energy) whole.energy_j = Missing::unsupported;
    return whole;
}

void close_uses_ended_by_epilog(std::vector<Stretch>& stretches) {
    for (const Stretch& allocation : stretches) {
        if (!is_kept_by_hooks(allocation) || !allocation.finished) continue;
        for (Stretch& use : stretches) {
            if (use.is_allocation || !use.is_open || use.end < allocation.start || use.end > allocation.end) continue;
            use.is_open = false;
            use.finished = true;
            use.gone_by = allocation.end;
        }
    }
}

} // namespace gpuward::history
