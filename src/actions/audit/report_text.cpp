#include <set>

#include "actions/audit/report.hpp"
#include "base/safe_text.hpp"
#include "base/text.hpp"
#include "render/cells.hpp"
#include "render/history_views.hpp"

namespace gpuward::audit {
namespace {

using render::Cell;
using render::Tone;

template <class Maybe, class Format>
Cell report_cell(const Maybe& maybe, const Format& format) {
    return maybe ? Cell(format(*maybe)) : Cell("-", Tone::dim);
}

template <class Maybe>
Cell report_cell(const Maybe& maybe) {
    return report_cell(maybe, [](const auto& value) { return fmt::format("{}", value); });
}

std::string format_percent(double percent) {
    return fmt::format("{:.0f}%", percent);
}

Reading<double> share_of_capacity(const GpuReport& gpu) {
    if (gpu.memory_total_bytes.value_or(0) == 0) return Missing::unsupported;
    const auto total = static_cast<double>(*gpu.memory_total_bytes);
    return gpu.peak_memory_bytes.map([&](std::uint64_t peak) { return 100 * static_cast<double>(peak) / total; });
}

std::optional<std::string> runtime_name(const VisibleGpu& gpu) {
    if (gpu.cuda_index) return fmt::format("cuda:{}", *gpu.cuda_index);
    if (gpu.hip_index) return fmt::format("hip:{}", *gpu.hip_index);
    return std::nullopt;
}

std::string summary_line(const AuditReport& report) {
    const double seconds = report.elapsed.count();
    std::string line = fmt::format("gpuward audit{}: {}, {}", report.simulated ? " (simulated)" : "",
                                   seconds < 60 ? fmt::format("{:.2f}s", seconds) : format_duration(report.elapsed),
                                   counted(report.samples, "sample"));
    if (report.exit_code) line += fmt::format(", exit {}", *report.exit_code);
    if (report.energy_j) line += ", " + format_energy(*report.energy_j);
    return line;
}

std::string gpu_table(const AuditReport& report, const Display& display) {
    render::Table table({{"GPU", true},
                         {"SEEN AS"},
                         {"NAME", false, 8, 1},
                         {"PROCS", true},
                         {"PEAK", true},
                         {"OF", true},
                         {"CAPACITY", true},
                         {"ALL USERS", true},
                         {"IDLE", true},
                         {"LOAD", true},
                         {"ENERGY", true}});
    for (const GpuReport& gpu : report.gpus) {
        table.add_row(
            {std::to_string(gpu.index), report_cell(runtime_name(report.seen_as(gpu.id))), report_cell(gpu.name),
             std::to_string(gpu.peak_processes), report_cell(gpu.peak_memory_bytes, format_bytes),
             report_cell(share_of_capacity(gpu), format_percent), report_cell(gpu.memory_total_bytes, format_bytes),
             report_cell(gpu.peak_memory_used_bytes, format_bytes), report_cell(gpu.idle_percent, format_percent),
             report_cell(gpu.working_busy_percent, format_percent), report_cell(gpu.energy_j, format_energy)});
    }
    return table.text(display);
}

std::string process_table(const AuditReport& report, const Display& display) {
    const bool by_host_pid = report.method == Method::new_processes;
    render::Table table({{by_host_pid ? "HOST PID" : "PID", true},
                         {"RANK", true},
                         {"NAME", false, 8},
                         {"GPU", true},
                         {"PEAK", true},
                         {"QUEUES", true}});
    for (const ProcessReport& process : report.processes) {
        const auto pid = by_host_pid || !process.local_pid ? process.pid : process.local_pid;
        for (const UsePeak& use : process.gpus) {
            table.add_row({report_cell(pid), report_cell(process.rank), report_cell(process.name),
                           std::to_string(use.gpu), report_cell(use.memory_bytes, format_bytes),
                           report_cell(use.queues)});
        }
    }
    return table.text(display);
}

std::string verdict_line(const AssertionFinding& result, const Display& display) {
    const Tone tone = render::verdict_tone(result.verdict);
    std::string line = fmt::format("{}: --{} {}", render::paint(name_of(result.verdict), tone, display), result.check,
                                   printable(result.limit_text));
    if (result.verdict == Verdict::unknown || result.verdict == Verdict::skip) line += ": cannot tell";
    if (!result.message.empty()) line += ": " + printable(result.message);
    return line + "\n";
}

std::string method_lines(const AuditReport& report) {
    if (report.method != Method::new_processes) return {};
    return "Method: host PIDs cannot be matched here, so this counts the driver's processes\n"
           "that were not there at the start, whoever started them.\n";
}

/// The command's own numbers for the GPUs with these ids.
std::string numbers_line(const AuditReport& report, const std::set<std::string>& ids, const Display& display) {
    std::vector<std::string> numbers;
    for (const VisibleGpu& gpu : report.visible) {
        const auto name = runtime_name(gpu);
        if (!name || !ids.contains(gpu.id)) continue;
        const std::string in_pytorch =
            gpu.hip_index && !gpu.cuda_index ? fmt::format(" (PyTorch's cuda:{})", *gpu.hip_index) : "";
        numbers.push_back(fmt::format("GPU {} as {}{}", gpu.index, *name, numbers.empty() ? in_pytorch : ""));
    }
    return numbers.empty() ? "" : render::paragraph("The command sees " + join(numbers, ", ") + ".", 0, display) + "\n";
}

std::string closing_lines(const AuditReport& report, const Display& display) {
    if (!report.conclusions.empty()) {
        // A GPU that the command never reached has no row to give its other number.
        std::set<std::string> ids;
        for (const Conclusion& conclusion : report.conclusions)
            ids.insert(conclusion.ids.begin(), conclusion.ids.end());
        for (const GpuReport& gpu : report.gpus) ids.erase(gpu.id);
        return numbers_line(report, ids, display) +
               render::text_of(render::conclusion_lines(report.conclusions, display), display);
    }
    if (!report.has_failed()) return {};
    const std::string caveat = report.blind_spots.empty() ? "" : ", but " + join(report.blind_spots, ", and ");
    return render::paragraph("The GPUs give no cause for the failure" + caveat + ".", 0, display) + "\n";
}

} // namespace

std::string report_text(const AuditReport& report, const Display& display) {
    std::string text = render::paint(summary_line(report), Tone::heading, display) + "\n";
    const double interval_ms = report.interval.count() * 1000;
    if (report.processes.empty()) {
        text += fmt::format("None of its processes was seen on a GPU, sampled every {:.0f} ms.\n", interval_ms);
    } else {
        text += gpu_table(report, display) + "\n" + process_table(report, display);
        text += fmt::format(
            "Peaks are sampled every {:.0f} ms. LOAD is the mean outside the IDLE time.\n"
            "Those two and ENERGY are the whole device's.\n",
            interval_ms);
    }
    text += method_lines(report);
    for (const std::string& error : report.errors) text += printable(error) + "\n";
    for (const AssertionFinding& result : report.assertions) text += verdict_line(result, display);
    return text + closing_lines(report, display);
}

std::string unmet_assertions_text(const AuditReport& report, const Display& display) {
    std::string text;
    std::set<std::string> ids;
    for (const AssertionFinding& result : report.assertions) {
        if (result.verdict == Verdict::pass) continue;
        text += verdict_line(result, display);
        ids.insert(result.ids.begin(), result.ids.end());
    }
    return text.empty() ? text : method_lines(report) + numbers_line(report, ids, display) + text;
}

} // namespace gpuward::audit
