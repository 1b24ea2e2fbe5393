#include "history/totals.hpp"

#include <algorithm>

#include "base/lists.hpp"
#include "history/reading.hpp"

namespace gpuward::history {

void Totals::add(const Stretch& stretch, const std::vector<const GpuHold*>& holds) {
    Holder holder = stretch.holder();
    if (report_.totals_by == "user" && !holder.user.empty()) holder = {WorkloadKind::none, holder.user, holder.user};
    Sum& sum = sums_[{holder.kind, holder.name}];
    if (sum.total.holder.user.empty()) sum.total.holder = holder;

    double within_s = 0;
    for (const GpuHold* hold : holds) {
        const WallTime start = std::max(hold->start, report_.since), end = std::min(hold->end, report_.until);
        const double seconds = overlap(start, end, start, end).count();
        within_s += seconds;
        if (std::ranges::count(stretch.allocated_ids, hold->id) > 0) sum.used_allocation_s += seconds;
        if (!stretch.is_allocation) continue;
        sum.watched_allocation_s += seconds;
        for (const Gap& gap : report_.gaps) {
            const double unwatched_s = overlap(start, end, gap.start, gap.end).count();
            if (unwatched_s > 0 && std::ranges::count(gap.ids, hold->id) > 0) sum.watched_allocation_s -= unwatched_s;
        }
    }
    (stretch.is_allocation ? sum.total.allocated_gpu_seconds : sum.used_s) += within_s;
    sum.was_seen |= !stretch.is_allocation;
    if (stretch.is_allocation || within_s == 0) return;

    double whole_s = 0;
    for (const GpuHold& hold : stretch.holds) whole_s += Seconds(hold.end - hold.start).count();
    sum.idle_s += within_s * stretch.idle_percent.value_or(0) / 100;
    sum.energy_j += stretch.energy_j.value_or(0) * within_s / whole_s;
    sum.total.unmeasured_gpu_seconds += stretch.idle_percent && stretch.energy_j ? 0 : within_s;
    sum.knows_idle |= stretch.idle_percent.known();
    sum.knows_energy |= stretch.energy_j.known();
}

std::vector<UseTotal> Totals::result() const {
    std::vector<UseTotal> totals = mapped(sums_, [](const auto& keyed) {
        const Sum& sum = keyed.second;
        UseTotal total = sum.total;
        const double unused_s = std::max(0.0, sum.watched_allocation_s - sum.used_allocation_s);
        const bool is_only_unused = sum.used_s == 0 && sum.watched_allocation_s > 0.001;
        total.gpu_seconds = sum.was_seen || is_only_unused ? Reading(sum.used_s) : Missing::unread;
        total.unrecorded_gpu_seconds = std::max(0.0, total.allocated_gpu_seconds - sum.watched_allocation_s);
        if (sum.knows_idle || is_only_unused) total.idle_gpu_seconds = sum.idle_s + unused_s;
        if (sum.knows_energy) total.energy_j = sum.energy_j;
        return total;
    });
    std::ranges::stable_sort(totals, std::greater(), [](const UseTotal& total) {
        return std::max(total.gpu_seconds.value_or(0), total.allocated_gpu_seconds);
    });
    return totals;
}

} // namespace gpuward::history
