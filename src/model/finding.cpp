#include "model/finding.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace gpuward {
namespace {

constexpr std::string_view verdict_names[] = {"skip", "pass", "warn", "unknown", "fail"};

} // namespace

std::string_view name_of(Verdict verdict) {
    return verdict_names[static_cast<int>(verdict)];
}

std::optional<Verdict> parse_verdict(std::string_view name) {
    for (std::size_t i = 0; i < std::size(verdict_names); ++i) {
        if (equal_ignoring_case(verdict_names[i], trim(name))) return static_cast<Verdict>(i);
    }
    return std::nullopt;
}

int exit_code_of(Verdict verdict) {
    constexpr int codes[] = {0, 0, 1, 3, 2};
    return codes[static_cast<int>(verdict)];
}

Verdict overall_verdict(const std::vector<Finding>& findings) {
    Verdict worst = Verdict::pass;
    for (const Finding& finding : findings) worst = std::max(worst, finding.verdict);
    return worst;
}

Verdict cluster_verdict(const std::vector<Finding>& findings) {
    return findings.empty() ? Verdict::unknown : overall_verdict(findings);
}

void sort_worst_first(std::vector<Finding>& findings) {
    std::ranges::stable_sort(findings, std::greater(), &Finding::verdict);
}

} // namespace gpuward
