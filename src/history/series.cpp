#include "history/series.hpp"

#include <algorithm>
#include <map>
#include <span>

#include "base/lists.hpp"
#include "history/moment.hpp"
#include "history/reading.hpp"
#include "store/readings.hpp"

namespace gpuward::history {
namespace {

struct StepSums {
    TimeShare busy_percent, power_w;
    std::optional<std::uint64_t> memory_used_bytes;
};

std::optional<double> mean_if_any(const TimeShare& share) {
    return share.mean() ? std::optional(*share.mean()) : std::nullopt;
}

} // namespace

Result<std::vector<GpuSeries>> read_series(const sources::Origin& origin, const std::vector<NamedGpu>& gpus,
                                           WallTime since, WallTime until, std::size_t steps) {
    std::vector<GpuSeries> all = mapped(gpus, [](const NamedGpu& gpu) { return GpuSeries{gpu}; });
    std::vector<std::vector<StepSums>> sums(gpus.size(), std::vector<StepSums>(steps));
    const double span_s = std::max(Seconds(until - since).count(), 0.001);
    const auto step_at = [&](WallTime time) {
        return static_cast<std::size_t>(std::clamp(Seconds(time - since).count() / span_s * steps, 0.0, steps - 1.0));
    };
    const auto read = with_history(origin, [&](const OpenHistory& history) -> Result<> {
        // For each recording, where its frames have each of our GPUs.
        std::map<std::int64_t, std::vector<std::pair<std::size_t, std::size_t>>> places;
        for (const Recording& recording : store::recordings_between(history.database, since, until)) {
            for (std::size_t at = 0; at < gpus.size(); ++at) {
                const auto recorded = std::ranges::find(recording.gpus, gpus[at].id, &RecordedGpu::id);
                if (recorded == recording.gpus.end()) continue;
                places[recording.id].emplace_back(at, recorded - recording.gpus.begin());
                if (recorded->memory_total_bytes) all[at].memory_total_bytes = recorded->memory_total_bytes;
            }
        }
        // A frame stands for the time before it, so one that begins a little outside the period can reach into it.
        constexpr std::chrono::minutes margin{1};
        store::visit_frames(history.database, shifted(since, -margin), shifted(until, margin), [&](const Frame& frame) {
            const WallTime start = shifted(frame.last, -frame.length);
            if (frame.last < since || start > until) return;
            const std::size_t first = step_at(start), last = step_at(frame.last);
            for (const auto& [at, position] : places[frame.recording]) {
                if (position >= frame.gpus.size()) continue;
                const GpuFrame& gpu = frame.gpus[position];
                for (StepSums& step : std::span(sums[at]).subspan(first, last + 1 - std::min(first, last + 1))) {
                    step.busy_percent.add(gpu.busy_percent, frame.length);
                    step.power_w.add(gpu.power_w, frame.length);
                    step.memory_used_bytes = std::max(step.memory_used_bytes, gpu.memory_used_bytes);
                }
            }
        });
        return {};
    });
    if (!read) return pass_on(read);
    for (std::size_t at = 0; at < all.size(); ++at) {
        all[at].busy_percent = mapped(sums[at], [](const StepSums& step) { return mean_if_any(step.busy_percent); });
        all[at].power_w = mapped(sums[at], [](const StepSums& step) { return mean_if_any(step.power_w); });
        all[at].memory_used_bytes = mapped(sums[at], &StepSums::memory_used_bytes);
    }
    return all;
}

} // namespace gpuward::history
