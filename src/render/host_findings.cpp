#include "base/host_list.hpp"
#include "base/safe_text.hpp"
#include "model/finding_json.hpp"
#include "render/cells.hpp"
#include "render/check_views.hpp"

namespace gpuward::render {

void write_check_members(JsonWriter& json, const std::vector<Finding>& findings, std::string_view host, WallTime time) {
    json.member("schema", 1).member("host", host);
    json.member("time", format_time(time));
    json.member("verdict", name_of(cluster_verdict(findings)));
    json.key("inventory").begin_array().end_array();
    json.key("results").begin_array();
    for (const Finding& finding : findings) write_finding(json, finding, true);
    json.end_array();
}

std::string findings_text(std::span<const Finding> findings, const Display& display) {
    constexpr std::size_t finding_indent = 9;
    const std::string indent(finding_indent, ' ');
    std::string text;
    for (const Finding& finding : findings) {
        text += paint(fmt::format("{:<{}}", name_of(finding.verdict), finding_indent), verdict_tone(finding.verdict),
                      display);
        if (!finding.hosts.empty()) {
            text += paint(printable(compress_host_list(finding.hosts)), Tone::heading, display) + "\n" + indent;
        }
        text += paragraph(finding.message, finding_indent, display) + "\n";
        if (finding.action.empty()) continue;
        text += indent + paint(paragraph(finding.action, finding_indent, display), Tone::dim, display) + "\n";
    }
    return text;
}

} // namespace gpuward::render
