#include "render/occupancy.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "checks/occupants.hpp"
#include "checks/readiness.hpp"

namespace gpuward::render {
namespace {

std::string cause_of_doubt(const Gpu& gpu, const Snapshot& snapshot) {
    if (const auto bytes = checks::unowned_device_memory(snapshot, gpu))
        return format_bytes(*bytes) + " of the device has no owner";
    if (snapshot.leases_missing) return "the leases could not be read";
    if (!gpu.memory_used_bytes) return "its memory use could not be read";
    return checks::lists_all_that_matter(snapshot, gpu, {}) ? "it could not be judged" : "processes could be hidden";
}

} // namespace

Occupancy occupancy_of(const Gpu& gpu) {
    if (!gpu.idle) return Occupancy::unknown;
    return *gpu.idle ? Occupancy::free : Occupancy::held;
}

std::string_view name_of(Occupancy occupancy) {
    constexpr std::string_view names[] = {"free", "held", "unknown"};
    return names[static_cast<int>(occupancy)];
}

Tone occupancy_tone(Occupancy occupancy) {
    constexpr Tone tones[] = {Tone::good, Tone::plain, Tone::caution};
    return tones[static_cast<int>(occupancy)];
}

Line occupancy_line(const Snapshot& snapshot, std::span<const int> gpus) {
    Line line;
    for (const Occupancy occupancy : {Occupancy::free, Occupancy::held, Occupancy::unknown}) {
        std::vector<int> alike(gpus.begin(), gpus.end());
        std::erase_if(alike, [&](int index) { return occupancy_of(snapshot.gpus[index]) != occupancy; });
        std::ranges::sort(alike);
        if (alike.empty() && occupancy != Occupancy::free) continue;
        line.add(fmt::format("{}{}: ", occupancy == Occupancy::free ? "" : "; ", name_of(occupancy)), Tone::dim);
        line.add(alike.empty() ? Line("none") : Line(format_number_list(alike), occupancy_tone(occupancy)));
    }
    return line;
}

std::string why_unfit_though_free(const Gpu& gpu, const std::vector<Finding>& findings) {
    const Finding* finding = occupancy_of(gpu) == Occupancy::free ? checks::unfitness_of(gpu, findings) : nullptr;
    if (finding == nullptr) return {};
    if (finding->verdict == Verdict::fail) return "free, but fails " + finding->check;
    return fmt::format("free, but {} {}", finding->check, finding->verdict == Verdict::warn ? "warns" : "is unknown");
}

Line why_not_free(const Gpu& gpu, const Snapshot& snapshot) {
    const Occupancy occupancy = occupancy_of(gpu);
    if (occupancy == Occupancy::free || !wants_any(snapshot.needs, Needs::availability)) return {};
    if (occupancy == Occupancy::unknown) {
        if (gpu.state != GpuState::active && gpu.state != GpuState::asleep) return {};
        return Line("may be in use", Tone::caution).add(": " + cause_of_doubt(gpu, snapshot), Tone::dim);
    }
    const bool is_of_device = gpu.partition && gpu.memory_used_bytes.value_or(0) == 0;
    const Gpu::Count& used = is_of_device ? gpu.device_memory_used_bytes : gpu.memory_used_bytes;
    return Line((used ? format_bytes(*used) : "memory") + (is_of_device ? " used on the device" : " in use"),
                Tone::caution)
        .add(
            lists_every_process_on(gpu, snapshot) ? ": no process accounts for it" : ": by no process that you can see",
            Tone::dim);
}

} // namespace gpuward::render
