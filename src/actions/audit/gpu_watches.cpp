#include "actions/audit/gpu_watches.hpp"

#include <algorithm>

#include "base/lists.hpp"
#include "model/workload.hpp"

namespace gpuward::audit {
namespace {

/// Throttling is read seldom, and a share of the time needs more than a few readings.
constexpr double fewest_throttle_readings = 5;

std::string neighbour_name(const Process& process) {
    const Holder holder = Holder::of(process.owner, user_of(process));
    if (holder.kind != WorkloadKind::none) return holder.describe();
    std::string name = process.local_pid ? fmt::format("PID {}", *process.local_pid)
                       : process.pid     ? fmt::format("host PID {}", *process.pid)
                                         : "another process";
    if (process.name) name = fmt::format("{} ({})", *process.name, name);
    return holder.user.empty() ? name : name + " of " + holder.user;
}

void add_own_use(history::Moment& moment, const GpuUse& use) {
    if (!std::exchange(moment.is_present, true)) moment.own_bytes = 0;
    moment.own_bytes =
        moment.own_bytes && use.memory_bytes ? std::optional(*moment.own_bytes + use.own_bytes()) : std::nullopt;
}

void add_neighbour(history::Moment& moment, const std::string& name, const GpuUse& use) {
    auto other = std::ranges::find(moment.others, name, &history::OtherHolder::name);
    if (other == moment.others.end()) other = moment.others.insert(other, {name});
    other->bytes += use.own_bytes();
}

} // namespace

void GpuWatches::add(const Snapshot& snapshot, std::span<const FoundProcess> own, Seconds length, bool sees_own) {
    auto moments = mapped(snapshot.gpus, [&](const Gpu& gpu) {
        history::Moment moment{snapshot.time, length, history::frame_of(gpu)};
        if (gpu.memory_total_bytes) moment.memory_total_bytes = *gpu.memory_total_bytes;
        return moment;
    });
    std::vector<bool> is_own(snapshot.processes.size());
    for (const FoundProcess& found : own) {
        is_own[found.process - snapshot.processes.data()] = true;
        for (const GpuUse& use : found.process->gpus) add_own_use(moments[use.gpu], use);
    }
    for (std::size_t at = 0; at < snapshot.processes.size(); ++at) {
        const Process& process = snapshot.processes[at];
        if (is_own[at] || process.gpus.empty()) continue;
        const std::string name = neighbour_name(process);
        for (const GpuUse& use : process.gpus) add_neighbour(moments[use.gpu], name, use);
    }
    for (const Gpu& gpu : snapshot.gpus) {
        WatchedGpu& watched = gpus_[gpu.id()];
        history::Moment& moment = moments[gpu.index];
        watched.watch.gpu = {gpu.id(), gpu.index};
        watched.had_others = watched.had_others || !moment.others.empty();
        leave_out_unsettled_memory(watched, moment, sees_own);
        watched.watch.add(moment);
    }
}

/// A GPU's use and its processes are not read at one instant, and a driver frees a process's memory after it has gone.
/// So memory that is nobody's may be the command's own, and must not pass for a neighbour's. It counts once two samples
/// in a row have it, and never where it grew while the command could have held it unseen.
void GpuWatches::leave_out_unsettled_memory(WatchedGpu& watched, history::Moment& moment, bool sees_own) {
    std::optional<std::uint64_t>& used = moment.gpu.memory_used_bytes;
    if (!used || (moment.is_present && !moment.own_bytes)) return;
    std::uint64_t unowned = *used - std::min(*used, moment.own_bytes.value_or(0));
    for (const history::OtherHolder& other : moment.others) unowned -= std::min(unowned, other.bytes);
    const std::uint64_t settled = std::min(unowned, watched.unowned_bytes.value_or(unowned));
    const bool may_grow = sees_own && (moment.is_present || !watched.watch.was_used);
    watched.unowned_bytes = may_grow ? unowned : settled;
    *used -= unowned - settled;
}

std::vector<history::GpuWatch> GpuWatches::that_count(const GivenGpus& given, const AuditReport& report,
                                                      bool saw_own) const {
    const bool was_seen = !report.processes.empty();
    const bool may_have_tried = report.has_failed() && (given.are_chosen || !was_seen);
    std::vector<history::GpuWatch> watches;
    for (const auto& [id, watched] : gpus_) {
        history::GpuWatch watch = watched.watch;
        const bool is_visible = std::ranges::count(given.visible, id, &VisibleGpu::id) > 0;
        const bool is_allocated = is_visible && std::ranges::count(given.allocated_ids, id) > 0;
        // The job's other tasks are outside the command, so an allocated GPU is unused only if nobody was on it.
        watch.is_allocated = is_allocated && saw_own && !watched.had_others;
        if (!watch.was_used && !watch.is_allocated) {
            if (!is_visible || !may_have_tried) continue;
            watch.is_guess = was_seen || !(given.are_chosen || is_allocated);
        }
        if (watch.throttled.known < fewest_throttle_readings * report.interval) watch.throttled = {};
        watches.push_back(std::move(watch));
    }
    std::ranges::sort(watches, {}, [](const history::GpuWatch& watch) { return watch.gpu.index; });
    return watches;
}

} // namespace gpuward::audit
