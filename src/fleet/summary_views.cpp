#include <algorithm>

#include "base/host_list.hpp"
#include "base/text.hpp"
#include "checks/report.hpp"
#include "fleet/summary.hpp"
#include "os/files.hpp"
#include "render/cells.hpp"

namespace gpuward::fleet {
namespace {

constexpr std::size_t most_findings_of_a_kind = 8;

/// `kind` are findings of one check and verdict.
void show_first_few(std::span<const Finding> kind, std::vector<Finding>& shown) {
    const std::size_t count = kind.size() > most_findings_of_a_kind + 1 ? most_findings_of_a_kind : kind.size();
    for (std::size_t i = 0; i < count; ++i) {
        Finding& finding = shown.emplace_back(kind[i]);
        finding.message = checks::one_line(kind[i]);
        if (i > 0 && kind[i].action == kind[i - 1].action) finding.action.clear();
    }
    if (count == kind.size()) return;
    Finding& rest = shown.emplace_back();
    rest.verdict = kind[0].verdict;
    rest.message = fmt::format("{}: {} more findings, which --json has", kind[0].check, kind.size() - count);
    for (const Finding& finding : kind.subspan(count))
        rest.hosts.insert(rest.hosts.end(), finding.hosts.begin(), finding.hosts.end());
}

/// Findings that differ in a figure can be as many as the nodes. A screen gets the first few of each kind.
std::vector<Finding> for_a_screen(const std::vector<Finding>& findings) {
    std::vector<Finding> shown;
    for (auto first = findings.begin(), end = first; first != findings.end(); first = end) {
        end = std::find_if(first, findings.end(), [&](const Finding& other) {
            return other.check != first->check || other.verdict != first->verdict;
        });
        show_first_few({first, end}, shown);
    }
    return shown;
}

} // namespace

std::string fleet_json(const FleetSummary& summary) {
    JsonWriter json;
    render::write_check_members(json.begin_object(), summary.findings, os::host_name(),
                                std::chrono::system_clock::now());
    json.member("suspects", summary.hosts_with(Verdict::fail));
    json.member("suspect_list", compress_host_list(summary.hosts_with(Verdict::fail)));
    json.member("unanswered", summary.silent).member("reports", summary.answers());
    json.key("host_lists").begin_object();
    for (const auto& [verdict, hosts] : summary.hosts_by_verdict)
        json.member(name_of(verdict), compress_host_list(hosts));
    json.member("unanswered", compress_host_list(summary.silent)).end_object();
    json.member("garbled_lines", summary.garbled_lines).member("errors", summary.errors);
    return json.end_object().finish();
}

std::string fleet_text(const FleetSummary& summary, const Display& display) {
    std::vector<std::string> counts;
    for (const auto& [verdict, hosts] : summary.hosts_by_verdict) {
        if (!hosts.empty())
            counts.push_back(render::paint(fmt::format("{} {}", hosts.size(), name_of(verdict)),
                                           render::verdict_tone(verdict), display));
    }
    if (!summary.silent.empty()) counts.push_back(fmt::format("{} did not answer", summary.silent.size()));
    std::string text = render::findings_text(for_a_screen(summary.findings), display);
    if (counts.empty()) return text;
    const Hosts& failed = summary.hosts_with(Verdict::fail);
    return text + fmt::format("\n{}: {}\nSuspects: {}\n", counted(summary.answers() + summary.silent.size(), "node"),
                              join(counts, ", "), failed.empty() ? "none" : compress_host_list(failed));
}

} // namespace gpuward::fleet
