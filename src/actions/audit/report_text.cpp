#include "actions/audit/report.hpp"
#include "base/safe_text.hpp"
#include "base/text.hpp"
#include "render/cells.hpp"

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

std::string format_energy(double joules) {
    if (joules < 10'000) return fmt::format("{:.0f} J", joules);
    return joules < 3.6e6 ? fmt::format("{:.1f} kJ", joules / 1e3) : fmt::format("{:.2f} kWh", joules / 3.6e6);
}

std::string format_percent(double percent) {
    return fmt::format("{:.0f}%", percent);
}

Reading<double> share_of_capacity(const GpuReport& gpu) {
    if (gpu.memory_total_bytes.value_or(0) == 0) return Missing::unsupported;
    const auto total = static_cast<double>(*gpu.memory_total_bytes);
    return gpu.peak_memory_bytes.map([&](std::uint64_t peak) { return 100 * static_cast<double>(peak) / total; });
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
                         {"NAME", false, 8, 1},
                         {"PROCS", true},
                         {"PEAK", true},
                         {"OF", true},
                         {"CAPACITY", true},
                         {"ALL USERS", true},
                         {"LOAD", true},
                         {"ENERGY", true}});
    for (const GpuReport& gpu : report.gpus) {
        table.add_row(
            {std::to_string(gpu.index), report_cell(gpu.name), std::to_string(gpu.peak_processes),
             report_cell(gpu.peak_memory_bytes, format_bytes), report_cell(share_of_capacity(gpu), format_percent),
             report_cell(gpu.memory_total_bytes, format_bytes), report_cell(gpu.peak_memory_used_bytes, format_bytes),
             report_cell(gpu.mean_busy_percent, format_percent), report_cell(gpu.energy_j, format_energy)});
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

} // namespace

std::string report_text(const AuditReport& report, const Display& display) {
    std::string text = render::paint(summary_line(report), Tone::heading, display) + "\n";
    const double interval_ms = report.interval.count() * 1000;
    if (report.processes.empty()) {
        text += fmt::format("None of its processes was seen on a GPU, sampled every {:.0f} ms.\n", interval_ms);
    } else {
        text += gpu_table(report, display) + "\n" + process_table(report, display);
        text +=
            fmt::format("Peaks are sampled every {:.0f} ms. Load and energy are the whole device's.\n", interval_ms);
    }
    text += method_lines(report);
    for (const std::string& error : report.errors) text += printable(error) + "\n";
    for (const AssertionFinding& result : report.assertions) text += verdict_line(result, display);
    return text;
}

std::string unmet_assertions_text(const AuditReport& report, const Display& display) {
    std::string text;
    for (const AssertionFinding& result : report.assertions) {
        if (result.verdict != Verdict::pass) text += verdict_line(result, display);
    }
    return text.empty() ? text : method_lines(report) + text;
}

} // namespace gpuward::audit
