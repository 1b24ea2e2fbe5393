#include <algorithm>

#include "base/text.hpp"
#include "checks/selftest/problems.hpp"

namespace gpuward::checks {
namespace {

constexpr const char* report_the_doubt =
    "Nothing is held against the GPU. Try the vendor's diagnostics, and send us this report.";

std::string differing_bits(const WrongData& wrong) {
    std::vector<int> bits;
    for (int bit = 0; bit < 64; ++bit) {
        if (((wrong.expected ^ wrong.found) >> bit & 1) != 0) bits.push_back(bit);
    }
    constexpr std::size_t most_listed = 8;
    if (bits.size() > most_listed) return counted(bits.size(), "bit");
    return (bits.size() == 1 ? "bit " : "bits ") + format_number_list(bits);
}

std::string describe_wrong(const WrongData& wrong) {
    const TrialKind& work = kind_of(wrong.work);
    const std::string values = fmt::format("{:#018x} in place of {:#018x}", wrong.found, wrong.expected);
    if (work.moves_bytes) {
        return fmt::format("{} in {}: address {:#x} had {} ({})", counted(wrong.count, "wrong word"), work.label,
                           8 * wrong.place, values, differing_bits(wrong));
    }
    return fmt::format("{} in {}: {} gave {}", counted(wrong.count, "wrong answer"), work.label,
                       wrong.unit ? fmt::format("compute unit {:#x}", *wrong.unit) : "it", values);
}

std::string_view repair_for(Trial work) {
    if (work == Trial::to_gpu || work == Trial::from_gpu)
        return "Drain the node. Reseat the GPU, and test its riser and the host's memory.";
    if (work == Trial::peer) return "Drain the node. Reseat the GPU and its bridge, or have the baseboard examined.";
    return "Drain the node, and have the GPU replaced.";
}

std::string with_return_to_service(std::string_view repair) {
    return fmt::format("{} After a repair, run gpuward check --ack --after-selftest.", repair);
}

/// Why wrong data may be our own mistake. A twin that passed shows that the same code can.
std::string_view doubt_about(const WrongData& wrong, std::vector<const TrialResult*> twins) {
    if (std::ranges::any_of(twins, &TrialResult::has_passed)) return {};
    std::erase_if(twins, [](const TrialResult* twin) { return !twin->wrong; });
    const auto is_the_same = [&](const TrialResult* twin) { return twin->wrong->digest == wrong.digest; };
    if (!twins.empty() && std::ranges::all_of(twins, is_the_same)) return "every GPU of this model was wrong alike";
    return wrong.count > wrong.checked / 4 ? "much was wrong, and no GPU of this model was right" : "";
}

Finding wrong_data_problem(const TrialResult& result, const SelftestRun& run) {
    const WrongData& wrong = *result.wrong;
    Finding finding{.verdict = Verdict::fail,
                    .value = static_cast<double>(wrong.count),
                    .limit = 0,
                    .message = describe_wrong(wrong),
                    .action = with_return_to_service(repair_for(wrong.work)),
                    .rule = "data"};
    if (const std::string_view doubt = doubt_about(wrong, run.twins_of(result)); !doubt.empty()) {
        finding.verdict = Verdict::unknown;
        finding.message = fmt::format("the test itself is in doubt, since {}: {}", doubt, finding.message);
        finding.action = report_the_doubt;
    }
    return finding;
}

/// One GPU's reset strikes its whole hive, so where others there stopped too, one of the hive must have got through.
bool has_only_itself_to_blame(const TrialResult& result, const Snapshot& snapshot) {
    const auto hive_of = [&](const TrialResult* one) { return snapshot.gpus[one->gpu].hive_id.value_or(0); };
    const auto shares_hive = [&](const TrialResult* twin) {
        return hive_of(twin) != 0 && hive_of(twin) == hive_of(&result);
    };
    const auto has_stopped_too = [&](const TrialResult* twin) {
        return shares_hive(twin) && twin->stop && twin->stop->kind != TrialStop::Kind::untested;
    };
    const std::vector<const TrialResult*> twins = snapshot.selftest->twins_of(result);
    const bool may_be_the_hive = std::ranges::any_of(twins, has_stopped_too);
    return std::ranges::any_of(
        twins, [&](const TrialResult* twin) { return twin->has_passed() && (!may_be_the_hive || shares_hive(twin)); });
}

Finding stop_problem(const TrialResult& result, const Snapshot& snapshot) {
    const TrialStop& stop = *result.stop;
    Finding finding{.verdict = Verdict::unknown, .message = stop.message, .action = stop.action};
    if (stop.kind == TrialStop::Kind::untested) return finding;
    finding.rule = stop.kind == TrialStop::Kind::hang ? "hang" : "crash";
    if (has_only_itself_to_blame(result, snapshot)) {
        finding.verdict = Verdict::fail;
        finding.action = with_return_to_service(
            "Its twins did the same work. Drain the node, look for the driver's messages in dmesg, and reset the GPU.");
    } else {
        finding.message += "; no twin beside it got through, so the test itself is in doubt";
        finding.action = report_the_doubt;
    }
    return finding;
}

} // namespace

std::optional<Finding> outcome_problem(const TrialResult& result, const Snapshot& snapshot) {
    if (result.wrong) return wrong_data_problem(result, *snapshot.selftest);
    return result.stop ? std::optional(stop_problem(result, snapshot)) : std::nullopt;
}

} // namespace gpuward::checks
