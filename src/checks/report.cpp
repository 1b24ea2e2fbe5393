#include "checks/report.hpp"

#include <algorithm>
#include <map>
#include <span>
#include <tuple>

#include "base/text.hpp"

namespace gpuward::checks {
namespace {

using GpuIds = std::map<int, std::string>;

void note_gpus(GpuIds& into, const Finding& finding) {
    for (std::size_t at = 0; at < std::min(finding.gpus.size(), finding.ids.size()); ++at)
        into[finding.gpus[at]] = finding.ids[at];
}

void set_gpus(Finding& finding, const GpuIds& gpus) {
    finding.gpus.clear();
    finding.ids.clear();
    for (const auto& [index, id] : gpus) {
        finding.gpus.push_back(index);
        finding.ids.push_back(id);
    }
}

bool covers_any(const GpuIds& gpus, const Finding& finding) {
    return std::ranges::any_of(finding.gpus, [&](int index) { return gpus.contains(index); });
}

/// Adds it, or adds its GPUs to one that reads the same.
void merge_into(std::vector<Finding>& merged, const Finding& finding) {
    const auto same = std::ranges::find_if(merged, [&](const Finding& other) {
        return other.verdict == finding.verdict && other.message == finding.message && other.action == finding.action &&
               other.gpus.empty() == finding.gpus.empty() && other.is_by_config == finding.is_by_config &&
               other.is_for_no_answer == finding.is_for_no_answer;
    });
    if (same == merged.end()) return merged.push_back(finding);
    if (finding.gpus.empty()) return;
    GpuIds gpus;
    note_gpus(gpus, *same);
    note_gpus(gpus, finding);
    set_gpus(*same, gpus);
}

/// One finding for them all, with the worst value of the first rule.
Finding summary_of(const std::vector<const Finding*>& passes) {
    const Finding* shown = passes.front();
    bool all_alike = true;
    bool values_differ = false;
    GpuIds gpus;
    for (const Finding* pass : passes) {
        note_gpus(gpus, *pass);
        if (pass->rule != shown->rule) continue;
        all_alike = all_alike && pass->message == shown->message;
        values_differ = values_differ || pass->value != shown->value;
        // Of two with the same figures, the longer has something to add, such as errors that were acknowledged.
        const bool says_more =
            pass->value == shown->value && pass->limit == shown->limit && pass->message.size() > shown->message.size();
        if (is_worse(*pass, *shown) || says_more) shown = pass;
    }
    Finding summary = *shown;
    if (!all_alike && !shown->gpus.empty()) summary.message = fmt::format("{} on {}", shown->message, where_of(*shown));
    if (!all_alike && values_differ && shown->value && !shown->gpus.empty())
        summary.message += has_floor(*shown) ? ", the lowest" : ", the highest";
    set_gpus(summary, gpus);
    return summary;
}

void condense_check(std::span<const Finding> findings, std::vector<Finding>& into) {
    std::vector<Finding> shown;
    GpuIds troubled;
    GpuIds judged;
    bool has_problem = false;
    for (const Finding& finding : findings) {
        if (finding.verdict > Verdict::pass) {
            note_gpus(troubled, finding);
            has_problem = true;
        }
        if (finding.verdict > Verdict::skip || finding.remark) note_gpus(judged, finding);
    }
    std::vector<const Finding*> passes;
    for (const Finding& finding : findings) {
        if (finding.verdict > Verdict::pass || finding.remark) {
            merge_into(shown, finding);
        } else if (finding.verdict == Verdict::pass) {
            if (finding.gpus.empty() ? !has_problem : !covers_any(troubled, finding)) passes.push_back(&finding);
        } else if (!covers_any(judged, finding)) { // what else a GPU lacks is of no interest
            merge_into(shown, finding);
            note_gpus(judged, finding);
        }
    }
    if (!passes.empty()) shown.insert(shown.begin(), summary_of(passes));
    sort_worst_first(shown);
    into.insert(into.end(), std::make_move_iterator(shown.begin()), std::make_move_iterator(shown.end()));
}

} // namespace

std::vector<CheckVerdict> check_verdicts(const std::vector<Finding>& findings) {
    std::vector<CheckVerdict> verdicts;
    for (const Finding& finding : findings) {
        const auto known = std::ranges::find(verdicts, finding.check, &CheckVerdict::check);
        if (known == verdicts.end()) {
            verdicts.push_back({finding.check, finding.verdict});
        } else {
            known->verdict = std::max(known->verdict, finding.verdict);
        }
    }
    return verdicts;
}

Verdict verdict_of_gpu(const std::vector<Finding>& findings, int gpu) {
    Verdict worst = Verdict::skip;
    for (const Finding& finding : findings) {
        if (std::ranges::count(finding.gpus, gpu) > 0) worst = std::max(worst, finding.verdict);
    }
    return worst;
}

bool has_floor(const Finding& finding) {
    if (finding.check == "pcie") return finding.rule == "width" || finding.rule == "speed";
    if (finding.check == "links") return finding.rule == "count" || finding.rule == "peers";
    if (finding.check == "rdma") return finding.rule != "flaps" && finding.rule != "errors";
    return finding.check == "clocks" || finding.check == "spec" || find_trial(finding.check, finding.rule) != nullptr;
}

bool is_worse(const Finding& finding, const Finding& than) {
    const auto badness = [](const Finding& one) {
        const double value = one.value.value_or(0);
        return std::tuple(one.verdict, one.value.has_value(), one.limit.has_value(), has_floor(one) ? -value : value);
    };
    return badness(finding) > badness(than);
}

std::vector<Finding> condensed(const std::vector<Finding>& findings) {
    std::vector<Finding> result;
    for (auto first = findings.begin(); first != findings.end();) {
        const auto end =
            std::find_if(first, findings.end(), [&](const Finding& next) { return next.check != first->check; });
        condense_check({first, end}, result);
        first = end;
    }
    return result;
}

bool says_no_answer(const Finding& finding) {
    return finding.check == "responsive" && finding.rule == "state" && finding.verdict >= Verdict::unknown;
}

std::vector<Finding> one_for_each_cause(const std::vector<Finding>& findings) {
    std::vector<Finding> shown = condensed(findings);
    std::erase_if(shown, [](const Finding& finding) { return finding.is_for_no_answer; });
    for (Finding& cause : shown) {
        if (!says_no_answer(cause)) continue;
        GpuIds silent;
        note_gpus(silent, cause);
        std::vector<std::string> checks;
        for (const Finding& finding : findings) {
            if (finding.is_for_no_answer && covers_any(silent, finding) &&
                std::ranges::count(checks, finding.check) == 0)
                checks.push_back(finding.check);
        }
        if (!checks.empty()) cause.message += fmt::format(", which leaves {} unknown", join(checks, ", "));
    }
    return shown;
}

std::string where_of(const Finding& finding) {
    if (finding.gpus.empty()) return "node";
    return (finding.gpus.size() == 1 ? "GPU " : "GPUs ") + format_number_list(finding.gpus);
}

std::string one_line(const Finding& finding) {
    if (finding.gpus.empty()) return fmt::format("{}: {}", finding.check, finding.message);
    return fmt::format("{}: {}: {}", finding.check, where_of(finding), finding.message);
}

} // namespace gpuward::checks
