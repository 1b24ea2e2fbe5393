#include <algorithm>
#include <map>
#include <set>

#include "base/safe_text.hpp"
#include "base/text.hpp"
#include "render/cells.hpp"
#include "render/check_views.hpp"

namespace gpuward::render {
namespace {

constexpr std::size_t verdict_width = 8;
constexpr std::size_t check_width = 14;
constexpr std::size_t nagios_summary_width = 300;

/// Problems stand out in capitals, with or without colour.
std::string word_for(Verdict verdict) {
    std::string word(name_of(verdict));
    if (verdict > Verdict::pass)
        std::transform(word.begin(), word.end(), word.begin(), [](char c) { return c - 'a' + 'A'; });
    return word;
}

std::string place_of(const Finding& finding, const Snapshot& snapshot) {
    const bool notable = finding.verdict > Verdict::pass || finding.remark;
    if (finding.gpus.empty() || (!notable && finding.gpus.size() == snapshot.gpus.size())) return "";
    std::string_view first = finding.ids.front();
    std::string_view last = finding.ids.back();
    const std::string_view device = take_until(first, '/');
    return checks::where_of(finding) +
           (notable && device == take_until(last, '/') ? fmt::format(" ({}): ", device) : ": ");
}

std::string finding_lines(const Finding& finding, const Snapshot& snapshot, const Display& display) {
    constexpr std::size_t indent = verdict_width + check_width;
    const auto fitted = [&](const std::string& text) { return paragraph(text, indent, display); };
    const std::string head = fmt::format("{:<{}}", word_for(finding.verdict), verdict_width);
    std::string lines =
        paint(head, verdict_tone(finding.verdict), display) +
        fmt::format("{:<{}}{}\n", finding.check, check_width, fitted(place_of(finding, snapshot) + finding.message));
    if (finding.verdict > Verdict::pass && !finding.action.empty()) {
        lines += std::string(indent, ' ') + paint(fitted(finding.action), Tone::accent, display) + "\n";
    }
    return lines;
}

/// "1 failed, 9 passed, 1 skipped", counting each check by its worst finding.
std::string tally_of(const std::vector<Finding>& findings) {
    const auto worst = checks::check_verdicts(findings);
    constexpr std::pair<Verdict, std::string_view> words[] = {{Verdict::fail, "failed"},
                                                              {Verdict::unknown, "unknown"},
                                                              {Verdict::warn, "warned"},
                                                              {Verdict::pass, "passed"},
                                                              {Verdict::skip, "skipped"}};
    std::vector<std::string> parts;
    for (const auto& word : words) {
        const auto count = std::ranges::count(worst, word.first, &checks::CheckVerdict::verdict);
        if (count > 0)
            parts.push_back(
                fmt::format("{} {}", parts.empty() ? counted(count, "check") : std::to_string(count), word.second));
    }
    return join(parts, ", ");
}

/// "1 of 8 GPUs" where the worst findings name only some of the GPUs, and none is about the whole node.
std::string reach_of(const checks::Report& report) {
    std::string all = counted(report.judged_gpus, "GPU");
    const Verdict worst = report.verdict();
    if (worst <= Verdict::pass) return all;
    std::set<int> named;
    for (const Finding& finding : report.findings) {
        if (finding.verdict != worst) continue;
        if (finding.gpus.empty()) return all;
        named.insert(finding.gpus.begin(), finding.gpus.end());
    }
    return named.empty() || named.size() >= report.judged_gpus ? all : fmt::format("{} of {}", named.size(), all);
}

/// A bar would start the performance data.
std::string nagios_text(std::string_view text) {
    std::string safe = printable(text);
    std::replace(safe.begin(), safe.end(), '|', '/');
    return safe;
}

std::string_view nagios_word(Verdict verdict) {
    if (verdict <= Verdict::pass) return "OK";
    if (verdict == Verdict::warn) return "WARNING";
    return verdict == Verdict::fail ? "CRITICAL" : "UNKNOWN";
}

std::string performance_label(const Finding& finding) {
    const bool has_one_figure = finding.check == "kernel-log" || finding.check == finding.rule;
    std::string label = has_one_figure ? finding.check : finding.check + "_" + finding.rule;
    std::replace(label.begin(), label.end(), '-', '_');
    return label;
}

/// For each rule the value of the worst GPU, so that labels do not depend on how many GPUs there are.
std::string performance_data(const checks::Report& report) {
    std::map<std::string, const Finding*> worst;
    for (const Finding& finding : report.findings) {
        if (!finding.value || finding.check == "gpu-count") continue;
        const Finding*& kept = worst[performance_label(finding)];
        if (kept == nullptr || checks::is_worse(finding, *kept)) kept = &finding;
    }
    std::string data = fmt::format("gpus={}", report.snapshot.gpus.size());
    for (const auto& [label, finding] : worst) {
        data += fmt::format(" {}={:.15g}{}", label, *finding->value, label == "memory_used" ? "B" : "");
        if (finding->limit) data += fmt::format(";;{:.15g}{}", *finding->limit, checks::has_floor(*finding) ? ":" : "");
    }
    return data;
}

} // namespace

std::string report_text(const checks::Report& report, const Display& display) {
    const Snapshot& snapshot = report.snapshot;
    std::string text;
    std::set<std::pair<std::vector<int>, std::string>> advice_given;
    for (Finding& finding : checks::one_for_each_cause(report.findings)) {
        if (!advice_given.emplace(finding.gpus, finding.action).second) finding.action.clear();
        text += finding_lines(finding, snapshot, display);
    }
    return text + fmt::format("\n{}{}: {} on {}; {}\n", printable(snapshot.host),
                              snapshot.simulated ? " (simulated)" : "",
                              paint(word_for(report.verdict()), verdict_tone(report.verdict()), display),
                              reach_of(report), tally_of(report.findings));
}

std::string report_nagios(const checks::Report& report) {
    std::vector<Finding> problems = checks::one_for_each_cause(report.findings);
    std::erase_if(problems, [](const Finding& finding) { return finding.verdict <= Verdict::pass; });
    sort_worst_first(problems);
    std::string summary = fmt::format("{}, {}", counted(report.judged_gpus, "GPU"), tally_of(report.findings));
    if (!problems.empty())
        summary = fit_width(nagios_text(checks::one_line(problems.front())), nagios_summary_width, "...");
    if (problems.size() > 1) summary += fmt::format(" (and {} more)", problems.size() - 1);
    std::string text = fmt::format("{} - {}{} | {}\n", nagios_word(report.verdict()), summary,
                                   report.snapshot.simulated ? " (simulated)" : "", performance_data(report));
    for (const Finding& problem : problems) {
        text += nagios_text(trim(fmt::format("{} {}. {}", nagios_word(problem.verdict), checks::one_line(problem),
                                             problem.action))) +
                "\n";
    }
    return text;
}

std::string nagios_unknown(std::string_view message) {
    return fmt::format("UNKNOWN - {}\n", nagios_text(message));
}

} // namespace gpuward::render
