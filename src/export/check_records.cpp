#include "export/check_records.hpp"

#include "base/text.hpp"
#include "model/finding_json.hpp"

namespace gpuward::exporter {
namespace {

LogRecord record_of(const Finding& finding, WallTime time) {
    const Severity severity = finding.verdict == Verdict::fail  ? Severity::error
                              : finding.verdict > Verdict::pass ? Severity::warn
                                                                : Severity::info;
    LogRecord record{.time = time, .severity = severity, .event = "check", .body = checks::one_line(finding)};
    visit_members(finding, [&]<class T>(std::string_view key, const T& value) {
        // A record names GPUs by their ids alone, since indexes shift when a GPU drops out.
        if constexpr (std::is_same_v<T, std::optional<double>>) {
            record.attributes.push_back({std::string(key), value ? *value : AttributeValue()});
        } else if constexpr (!std::is_same_v<T, std::vector<int>>) {
            record.attributes.push_back(
                {std::string(key), key == "action" && value.empty() ? AttributeValue() : value});
        }
    });
    return record;
}

} // namespace

std::vector<LogRecord> check_records(const checks::Report& report) {
    std::vector<LogRecord> records;
    for (const Finding& finding : checks::condensed(report.findings)) {
        records.push_back(record_of(finding, report.snapshot.time));
    }
    return records;
}

std::vector<LogRecord> CheckWatch::changes(const checks::Report& report) {
    // Not by message: a temperature that stays too high reads differently at each sample.
    decltype(problems_) now;
    for (const Finding& finding : report.findings) {
        if (finding.verdict <= Verdict::pass) continue;
        now[finding.check].insert(
            fmt::format("{} {} {}", finding.rule, name_of(finding.verdict), join(finding.ids, ",")));
    }
    std::vector<LogRecord> records;
    if (now == problems_) return records;
    const auto of = [](const auto& problems, const std::string& check) {
        return problems.contains(check) ? problems.at(check) : std::set<std::string>();
    };
    for (const Finding& finding : checks::condensed(report.findings)) {
        if (of(now, finding.check) != of(problems_, finding.check)) {
            records.push_back(record_of(finding, report.snapshot.time));
        }
    }
    problems_ = std::move(now);
    return records;
}

} // namespace gpuward::exporter
