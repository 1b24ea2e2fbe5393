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

bool has_unknown_start(const Stretch& stretch) {
    return stretch.is_allocation && !stretch.seen_from_start && stretch.holder().kind == WorkloadKind::slurm_job;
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
