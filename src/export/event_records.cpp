#include "export/event_records.hpp"

#include "base/lists.hpp"
#include "base/rounding.hpp"
#include "base/text.hpp"
#include "model/finding_json.hpp"
#include "model/workload.hpp"

namespace gpuward::exporter {
namespace {

EventRecord record_of(const timeline::VerdictChanged& change) {
    const Finding& finding = change.finding;
    const RecordSeverity severity = finding.verdict == Verdict::fail  ? RecordSeverity::error
                                    : finding.verdict > Verdict::pass ? RecordSeverity::warn
                                                                      : RecordSeverity::info;
    EventRecord record{.time = change.time, .severity = severity, .event = "check", .body = checks::one_line(finding)};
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

template <class T>
AttributeValue attribute_of(const T& value) {
    if constexpr (std::is_same_v<T, std::uint64_t>) {
        return static_cast<std::int64_t>(value);
    } else if constexpr (requires { *value; }) {
        return value ? attribute_of(*value) : AttributeValue();
    } else {
        return value;
    }
}

} // namespace

std::vector<EventRecord> check_records(const checks::Report& report) {
    return mapped(checks::condensed(report.findings), [&](const Finding& finding) {
        return record_of(timeline::VerdictChanged{report.snapshot.time, finding});
    });
}

std::vector<EventRecord> check_records(const std::vector<timeline::VerdictChanged>& changes) {
    return mapped(changes, record_of);
}

EventRecord job_record(const Stretch& stretch, std::string_view host) {
    const Ownership& owner = stretch.owner;
    const Holder holder = stretch.holder();
    const bool is_named_pod = holder.kind == WorkloadKind::pod && !owner.pod_name.empty();
    const std::string who = fmt::format("{} {}", holder.kind == WorkloadKind::slurm_job ? "job" : name_of(holder.kind),
                                        is_named_pod ? owner.pod_namespace + "/" + owner.pod_name : holder.name);
    EventRecord record{.time = stretch.end, .event = "job", .attributes = {{"id", record_id(stretch, host)}}};
    record.body =
        stretch.is_allocation
            ? fmt::format("{} was allocated {}, and was seen on none", who, counted(stretch.holds.size(), "GPU"))
            : fmt::format("{} {} {:.0f} GPU-seconds", who, stretch.finished ? "left the GPUs after" : "has so far used",
                          stretch.gpu_seconds);
    visit_members(stretch, [&](std::string_view key, const auto& value) {
        record.attributes.push_back({std::string(key), attribute_of(value)});
    });
    return record;
}

} // namespace gpuward::exporter
