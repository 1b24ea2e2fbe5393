#include "cluster/host_finding.hpp"

#include <algorithm>

#include "args/help.hpp"
#include "base/host_list.hpp"
#include "base/safe_text.hpp"
#include "os/files.hpp"
#include "render/cells.hpp"

namespace gpuward::cluster {
namespace {

constexpr std::size_t finding_indent = 9;

void write_host_finding(JsonWriter& json, const HostFinding& finding) {
    json.begin_object().member("check", finding.check).member("verdict", name_of(finding.verdict));
    json.member("hosts", finding.hosts).member("host_list", compress_host_list(finding.hosts));
    json.member("gpus", finding.gpus).member("ids", finding.ids);
    json.member("value", finding.value).member("limit", finding.limit);
    json.member("message", finding.message).member("action", finding.action).end_object();
}

/// Only a terminal gets wrapped lines, so that a log can be searched.
std::string indented_paragraph(std::string_view text, const render::Display& display) {
    const std::string line = printable(text);
    return display.terminal ? args::wrap(line, finding_indent, std::max<std::size_t>(display.width, 40)) : line;
}

} // namespace

Verdict worst_verdict(std::span<const HostFinding> findings) {
    Verdict worst = findings.empty() ? Verdict::unknown : Verdict::pass;
    for (const HostFinding& finding : findings) worst = std::max(worst, finding.verdict);
    return worst;
}

void sort_worst_first(std::vector<HostFinding>& findings) {
    std::stable_sort(findings.begin(), findings.end(),
                     [](const HostFinding& left, const HostFinding& right) { return left.verdict > right.verdict; });
}

void write_check_members(JsonWriter& json, std::span<const HostFinding> findings) {
    json.member("schema", 1).member("host", os::host_name());
    json.member("time", format_time(std::chrono::system_clock::now()));
    json.member("verdict", name_of(worst_verdict(findings)));
    json.key("inventory").begin_array().end_array();
    json.key("results").begin_array();
    for (const HostFinding& finding : findings) write_host_finding(json, finding);
    json.end_array();
}

std::string findings_text(std::span<const HostFinding> findings, const render::Display& display) {
    const std::string indent(finding_indent, ' ');
    std::string text;
    for (const HostFinding& finding : findings) {
        text += render::paint(fmt::format("{:<{}}", name_of(finding.verdict), finding_indent),
                              render::verdict_tone(finding.verdict), display);
        if (!finding.hosts.empty()) {
            text += render::paint(printable(compress_host_list(finding.hosts)), render::Tone::heading, display) + "\n" +
                    indent;
        }
        text += indented_paragraph(finding.message, display) + "\n";
        if (finding.action.empty()) continue;
        text += indent + render::paint(indented_paragraph(finding.action, display), render::Tone::dim, display) + "\n";
    }
    return text;
}

} // namespace gpuward::cluster
