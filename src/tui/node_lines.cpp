#include "tui/node_lines.hpp"

#include <algorithm>

#include "render/cells.hpp"
#include "render/occupancy.hpp"

namespace gpuward::tui {
namespace {

std::string why_unfit(const LiveData& live, const Gpu& gpu) {
    return live.findings ? render::why_unfit_though_free(gpu, *live.findings) : "";
}

/// Breaks a line of ASCII after its spaces and commas.
ScreenLines broken_to_fit(const render::Line& line, std::size_t width) {
    ScreenLines lines(1);
    for (const render::Span& span : line.spans()) {
        for (std::string_view rest = span.text; !rest.empty();) {
            const std::string_view piece = rest.substr(0, std::min(rest.find_first_of(", "), rest.size() - 1) + 1);
            if (lines.back().width() + piece.size() > width) lines.emplace_back();
            lines.back().add(piece, span.tone);
            rest.remove_prefix(piece.size());
        }
    }
    return lines;
}

} // namespace

render::Line host_line(const LiveData& live, const Display& display) {
    using render::Line, render::Tone;
    const HostLoad& host = live.snapshot->host_load;
    const auto cpu = live.loads.host_percent();
    const auto memory = render::fraction_of(host.memory_used_bytes, host.memory_total_bytes);
    Line rest = host.memory_total_bytes ? render::share_cell(host.memory_used_bytes, host.memory_total_bytes)
                                        : Line("-", Tone::dim);
    if (host.swap_total_bytes.value_or(0) > 0)
        rest.add("  swap ", Tone::heading).add(render::share_cell(host.swap_used_bytes, host.swap_total_bytes));
    if (host.load_average) rest.add("  load ", Tone::heading).add(fmt::format("{:.1f}", *host.load_average));

    constexpr std::size_t words_width = 22, widest_bar = 40;
    const std::size_t spare = display.width - std::min(display.width, words_width + rest.width());
    const std::size_t bar_width = std::min(widest_bar, spare / 2);
    return Line("Host CPU ", Tone::heading)
        .add(render::bar(cpu ? std::optional(*cpu / 100) : std::nullopt, bar_width, Tone::accent, display))
        .add(cpu ? Line(fmt::format("{:4.0f}%", *cpu)) : Line("    -", Tone::dim))
        .add("  RAM ", Tone::heading)
        .add(render::bar(memory, bar_width, render::fullness_tone(memory), display))
        .add(" ")
        .add(rest);
}

ScreenLines occupancy_lines(const LiveData& live, const render::Line& age, const Display& display) {
    ScreenLines lines =
        broken_to_fit(render::Line(age).add(render::occupancy_line(*live.snapshot, live.gpus)), display.width);
    std::map<std::string, std::vector<int>> failing;
    for (const int index : live.gpus) {
        const std::string reason = why_unfit(live, live.snapshot->gpus[index]);
        if (!reason.empty()) failing[reason].push_back(index);
    }
    render::Line warning;
    for (const auto& [reason, gpus] : failing) {
        warning.add(fmt::format("{}GPU{} {}: {}", warning.width() > 0 ? "; " : "", gpus.size() > 1 ? "s" : "",
                                format_number_list(gpus), reason),
                    render::Tone::bad);
    }
    if (!failing.empty()) std::ranges::move(broken_to_fit(warning, display.width), std::back_inserter(lines));
    return lines;
}

render::Line use_cell(const LiveData& live, std::span<const Gpu* const> gpus) {
    using render::Occupancy;
    for (const Gpu* gpu : gpus) {
        if (!why_unfit(live, *gpu).empty()) return render::Line("unfit", render::Tone::bad);
    }
    // What is free matters most, and a device is not called held while a part of it is unknown.
    for (const Occupancy occupancy : {Occupancy::free, Occupancy::unknown}) {
        const auto count =
            std::ranges::count(gpus, occupancy, [](const Gpu* gpu) { return render::occupancy_of(*gpu); });
        if (count == 0) continue;
        return render::Line(count < std::ssize(gpus) ? fmt::format("{} ", count) : "",
                            render::occupancy_tone(occupancy))
            .add(name_of(occupancy), render::occupancy_tone(occupancy));
    }
    return render::Line(name_of(Occupancy::held), render::occupancy_tone(Occupancy::held));
}

render::Line partition_strip(const LiveData& live, const render::Device& device, const Display& display) {
    render::Line strip;
    for (const Gpu* gpu : device.gpus) {
        const render::Occupancy occupancy = render::occupancy_of(*gpu);
        const auto fraction = render::fraction_of(gpu->memory_used_bytes, gpu->memory_total_bytes);
        if (occupancy == render::Occupancy::unknown) {
            strip.add("?", render::Tone::caution);
        } else if (occupancy == render::Occupancy::held) {
            strip.add(fraction ? render::level_glyph(fraction, display) : "#", render::fullness_tone(fraction));
        } else if (why_unfit(live, *gpu).empty()) {
            strip.add(display.glyph("·", "-"), render::Tone::dim);
        } else {
            strip.add("x", render::Tone::bad);
        }
    }
    return strip;
}

} // namespace gpuward::tui
