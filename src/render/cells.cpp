#include "render/cells.hpp"

#include <algorithm>
#include <array>

#include "base/rounding.hpp"
#include "model/attribution.hpp"

namespace gpuward::render {
namespace {

constexpr std::size_t short_container_id = 12; // as docker shows it
constexpr std::size_t short_pod_uid = 8;
constexpr double nearly_full = 0.90, all_but_full = 0.98;
constexpr double warm_c = 85, hot_c = 95;

const char* unnamed(Vendor vendor) {
    switch (vendor) {
    case Vendor::amd: break;
    case Vendor::hygon: return "Hygon DCU";
    case Vendor::nvidia: return "NVIDIA GPU";
    }
    return "AMD GPU";
}

std::string repeated(std::string_view piece, std::size_t count) {
    std::string text;
    while (count-- > 0) text += piece;
    return text;
}

} // namespace

Line missing_cell(Missing reason) {
    if (reason == Missing::unsupported) return Line("n/a", Tone::dim);
    return Line(name_of(reason), reason == Missing::timeout || reason == Missing::invalid ? Tone::caution : Tone::dim);
}

Line value_cell(const Value& value, std::string_view unit) {
    if (const auto* reason = std::get_if<Missing>(&value)) return missing_cell(*reason);
    if (is_none(value)) return Line("-", Tone::dim);
    if (const auto* flag = std::get_if<bool>(&value)) return Line(*flag ? "yes" : "no");
    if (const auto* bytes = std::get_if<std::uint64_t>(&value); bytes != nullptr && unit == "bytes") {
        return Line(format_bytes(*bytes));
    }
    const auto number = as_number(value);
    if (number && unit == "bytes/s")
        return Line(format_bytes(static_cast<std::uint64_t>(std::min(*number, 1e18))) + "/s");
    if (number && unit == "seconds") return Line(format_duration(Seconds(*number)));
    if (number && unit == "percent") return percent_cell(*number);
    return Line(as_text(value));
}

Line bytes_cell(const Gpu::Count& bytes) {
    return bytes ? Line(format_bytes(*bytes)) : missing_cell(bytes.reason());
}

Tone verdict_tone(Verdict verdict) {
    switch (verdict) {
    case Verdict::skip: return Tone::dim;
    case Verdict::pass: return Tone::good;
    case Verdict::fail: return Tone::bad;
    case Verdict::warn:
    case Verdict::unknown: break;
    }
    return Tone::caution;
}

Line bar(std::optional<double> fraction, std::size_t width, Tone tone, const Display& display) {
    if (!fraction || width == 0) return Line().pad_to(width);
    const auto filled = static_cast<std::size_t>(nearest_integer(std::clamp(*fraction, 0.0, 1.0) * width));
    return Line(repeated(display.glyph("■", "#"), filled), tone)
        .add(repeated(display.glyph("·", "."), width - filled), Tone::dim);
}

const char* level_glyph(std::optional<double> fraction, const Display& display, std::size_t row, std::size_t height) {
    static constexpr std::array fine{" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    static constexpr std::array ascii{" ", "_", ".", ".", ":", ":", "|", "|", "#"};
    constexpr long eighths = 8;
    // The top eighth stays empty, so that charts above one another do not run together.
    const auto most = static_cast<double>(eighths * height - 1);
    const long filled = fraction ? std::max(1L, nearest_integer(std::clamp(*fraction, 0.0, 1.0) * most)) : 0;
    const auto level = static_cast<std::size_t>(std::clamp(filled - eighths * static_cast<long>(row), 0L, eighths));
    return display.glyph(fine[level], ascii[level]);
}

std::optional<double> fraction_of(const Gpu::Count& used, const Gpu::Count& total) {
    if (!used || total.value_or(0) == 0) return std::nullopt;
    return static_cast<double>(*used) / static_cast<double>(*total);
}

Tone fullness_tone(std::optional<double> fraction) {
    if (fraction >= all_but_full) return Tone::bad;
    return fraction >= nearly_full ? Tone::caution : Tone::good;
}

Line share_cell(const Gpu::Count& used, const Gpu::Count& total) {
    if (!total) return bytes_cell(used);
    const bool small = *total < 4 * GiB;
    const auto amount = [&](std::uint64_t bytes) {
        return small ? std::to_string(bytes / MiB) : fmt::format("{:.1f}", static_cast<double>(bytes) / GiB);
    };
    std::string capacity = amount(*total);
    if (capacity.ends_with(".0")) capacity.resize(capacity.size() - 2);
    Line cell = used ? Line(amount(*used)) : missing_cell(used.reason());
    return cell.add(fmt::format("/{} {}", capacity, small ? "MiB" : "GiB"), Tone::dim);
}

Line percent_cell(const Gpu::Measure& percent) {
    return percent ? Line(fmt::format("{:.0f}%", *percent)) : missing_cell(percent.reason());
}

Line temperature_cell(const Gpu& gpu, const Display& display) {
    const Gpu::Measure celsius = gpu.temperature_c();
    if (!celsius) return missing_cell(celsius.reason());
    const Tone tone = *celsius >= hot_c ? Tone::bad : *celsius >= warm_c ? Tone::caution : Tone::plain;
    return Line(fmt::format("{:.0f}{}", *celsius, display.glyph("°C", " C")), tone);
}

Line power_cell(const Gpu& gpu) {
    if (!gpu.power_w) return missing_cell(gpu.power_w.reason());
    const std::string cap = gpu.power_cap_w ? fmt::format("/{:.0f}", *gpu.power_cap_w) : "";
    return Line(fmt::format("{:.0f}", *gpu.power_w)).add(cap + " W", Tone::dim);
}

Gpu::Text model_of(const Gpu& gpu) {
    return gpu.name.map(
        [&](const std::string& name) { return gpu.partition ? name.substr(0, name.find(" MIG ")) : name; });
}

Line name_cell(const Gpu& gpu, std::size_t room) {
    if (!gpu.name) return Line(unnamed(gpu.vendor), Tone::dim);
    const Gpu::Text model = model_of(gpu);
    std::string_view name = *model;
    for (const std::string_view maker : {"AMD ", "NVIDIA ", "Hygon ", "Instinct ", "GeForce ", "Radeon "}) {
        if (name.size() > room && name.starts_with(maker)) name.remove_prefix(maker.size());
    }
    return Line(name);
}

Line state_cell(GpuState state) {
    switch (state) {
    case GpuState::active: break;
    case GpuState::asleep: return Line("asleep").add(", and not woken to be read", Tone::dim);
    case GpuState::resetting: return Line("resetting", Tone::caution).add(": try again shortly", Tone::dim);
    case GpuState::unresponsive: return Line("unresponsive", Tone::bad).add(": it did not answer", Tone::dim);
    case GpuState::denied: return Line("denied", Tone::caution).add(": you may not use this GPU", Tone::dim);
    }
    return Line("active");
}

std::string pid_text(const Process& process) {
    const std::optional<int> pid = process.pid ? process.pid : process.local_pid;
    return pid ? std::to_string(*pid) : "?";
}

Line pid_cell(const Process& process) {
    return Line(pid_text(process), process.pid || process.local_pid ? Tone::plain : Tone::dim);
}

Line user_cell(const Process& process) {
    if (process.user) return Line(*process.user, Tone::accent);
    return process.uid ? Line(std::to_string(*process.uid), Tone::accent) : Line("?", Tone::dim);
}

Line process_name_cell(const Process& process) {
    if (process.script && !process.script->empty()) return Line(*process.script);
    return process.name ? Line(*process.name) : Line("?", Tone::dim);
}

Line owner_cell(const Ownership& owner) {
    const auto labelled = [](std::string_view kind, std::string_view name) { return Line(kind, Tone::dim).add(name); };
    if (const std::string& job = owner.slurm_job.empty() ? owner.slurm_sluid : owner.slurm_job; !job.empty()) {
        return labelled("job ", owner.slurm_step.empty() ? job : job + "." + owner.slurm_step);
    }
    if (!owner.pod_name.empty()) {
        return labelled("pod ", owner.pod_namespace.empty() ? "" : owner.pod_namespace + "/").add(owner.pod_name);
    }
    if (!owner.pod_uid.empty()) return labelled("pod ", owner.pod_uid.substr(0, short_pod_uid));
    if (!owner.container_id.empty()) return labelled("container ", owner.container_id.substr(0, short_container_id));
    return {};
}

std::string memory_sum_text(std::span<const ProcessRow> rows) {
    std::uint64_t bytes = 0;
    std::size_t known = 0;
    for (const ProcessRow& row : rows) {
        if (!row.use->memory_bytes) continue;
        bytes += row.use->own_bytes();
        ++known;
    }
    if (known == rows.size()) return format_bytes(bytes);
    return known == 0 ? "unknown memory" : "at least " + format_bytes(bytes);
}

bool is_foreign(const Process& process, const Snapshot& snapshot) {
    return !snapshot.host_pids_visible && !process.local_pid && process.alive != false;
}

Line marks_cell(const ProcessRow& row, const Snapshot& snapshot) {
    const Process& process = *row.process;
    Line marks;
    const auto mark = [&](std::string_view text, Tone tone) {
        marks.add(marks.width() > 0 ? " " : "").add(text, tone);
    };
    if (process.alive == false) mark("dead", Tone::bad);
    if (is_foreign(process, snapshot)) mark("host PID", Tone::dim);
    if (process.pid && process.local_pid && process.pid != process.local_pid) {
        mark(fmt::format("here {}", *process.local_pid), Tone::dim);
    }
    if (row.use == nullptr) mark("attached", Tone::dim);
    if (row.use != nullptr && row.use->stray) mark("stray", Tone::caution);
    return marks;
}

Line standing_cell(const ProcessRow& row, const Snapshot& snapshot, std::size_t room, const Display& display) {
    constexpr std::size_t whole_container = std::string_view("container ").size() + short_container_id;
    Line marks = marks_cell(row, snapshot), cell = owner_cell(row.process->shown_owner());
    const std::size_t gap = cell.width() > 0 && marks.width() > 0 ? 2 : 0;
    if (row.use != nullptr && row.use->stray) {
        const std::string main_gpu = fmt::format(", main GPU {}", largest_use(*row.process)->gpu);
        if (cell.width() + gap + marks.width() + main_gpu.size() <= room) marks.add(main_gpu, Tone::dim);
    }
    cell.cut_to(std::max(whole_container, room - std::min(room, gap + marks.width())), display);
    return cell.pad_to(cell.width() + gap).add(marks);
}

} // namespace gpuward::render
