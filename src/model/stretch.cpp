#include "model/stretch.hpp"

#include <algorithm>
#include <atomic>
#include <random>

#include "base/lists.hpp"
#include "base/result.hpp"
#include "model/gpu.hpp"

namespace gpuward {

std::vector<std::string> Stretch::ids() const {
    return sorted_set(mapped(holds, &GpuHold::id));
}

bool Stretch::is_on_device(std::string_view device, WallTime since, WallTime until) const {
    return std::ranges::any_of(holds, [&](const GpuHold& hold) {
        const bool lasts_to_the_end = hold.end == end;
        const bool was_gone = lasts_to_the_end ? !is_open && gone_by <= since : hold.end <= since;
        return device_of(hold.id) == device && hold.start <= until && !was_gone;
    });
}

bool is_kept_by_hooks(const Stretch& stretch) {
    return stretch.is_allocation && stretch.holder().kind == WorkloadKind::slurm_job;
}

Stretch job_allocation(const std::string& job, const std::string& user, const std::vector<std::string>& ids,
                       WallTime start) {
    Stretch allocation{.id = new_stretch_id(start),
                       .is_allocation = true,
                       .owner = {.slurm_job = job},
                       .start = start,
                       .seen_from_start = true};
    if (!user.empty()) allocation.users = {user};
    for (const std::string& id : ids) allocation.holds.push_back({id, start});
    extend_allocation(allocation, start);
    return allocation;
}

void extend_allocation(Stretch& allocation, WallTime end) {
    allocation.end = allocation.gone_by = end;
    allocation.duration_s = Seconds(end - allocation.start).count();
    for (GpuHold& hold : allocation.holds) hold.end = end;
}

bool has_unknown_start(const Stretch& stretch) {
    return is_kept_by_hooks(stretch) && !stretch.seen_from_start;
}

void suppose_start(Stretch& stretch) {
    if (!has_unknown_start(stretch)) return;
    stretch.start = shifted(stretch.start, -unknown_start_within);
    for (GpuHold& hold : stretch.holds) hold.start = stretch.start;
}

std::int64_t new_stretch_id(WallTime start) {
    constexpr int counter_bits = 20;
    static std::atomic<std::uint32_t> counter{std::random_device()()};
    const auto milliseconds = static_cast<std::uint64_t>(unix_milliseconds(start)) % (1ULL << (63 - counter_bits));
    return static_cast<std::int64_t>(milliseconds << counter_bits | counter++ % (1U << counter_bits));
}

std::string record_id(const Stretch& stretch, std::string_view host) {
    return fmt::format("{}-{:016x}", host, stretch.id);
}

} // namespace gpuward
