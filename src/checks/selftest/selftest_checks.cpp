#include <algorithm>

#include "base/lists.hpp"
#include "base/text.hpp"
#include "base/times.hpp"
#include "checks/hardware.hpp"
#include "checks/selftest/blame.hpp"
#include "checks/selftest/problems.hpp"

namespace gpuward::checks {
namespace {

using TrialResults = std::vector<const TrialResult*>;

std::string speed_text(const TrialResult& result) {
    return format_speed(kind_of(result.trial), result.speed.value_or(0));
}

std::string describe_arithmetic(const TrialResults& passed) {
    const TrialResult& first = *passed.front();
    const auto seen = std::ranges::max(mapped(passed, &TrialResult::units_seen));
    const std::string units = counted(first.units, "compute unit");
    const std::string where = !seen                  ? "from work for " + units
                              : *seen >= first.units ? "on all " + units
                                                     : fmt::format("on {} of {}", *seen, units);
    const auto speeds = mapped(passed, [](const TrialResult* one) {
        return fmt::format("{} {}", kind_of(one->trial).rule, speed_text(*one));
    });
    return fmt::format("right answers {}; {}", where, join(speeds, ", "));
}

std::string describe_stress(const TrialResult& stress, const SelftestRun& run) {
    const auto was_left_out = [&](const TrialResult& other) {
        return other.gpu == stress.gpu && other.wrong && !kind_of(other.trial).moves_bytes;
    };
    return fmt::format("{} of verified work{}{}",
                       run.stress < Seconds(1) ? fmt::format("{:g}s", run.stress.count()) : format_duration(run.stress),
                       stress.speed ? " at " + speed_text(stress) : "",
                       std::ranges::any_of(run.results, was_left_out) ? ", without the arithmetic that was wrong" : "");
}

std::string describe_passes(const TrialResults& passed, const SelftestRun& run) {
    const TrialResult& first = *passed.front();
    switch (first.trial) {
    case Trial::memory:
        return fmt::format("{} of {} free held {}; {}", format_bytes(first.bytes), format_bytes(first.free_bytes),
                           counted(first.steps, "pattern"), speed_text(first));
    case Trial::to_gpu:
    case Trial::from_gpu:
        return fmt::format("right both ways; {} from the host and {} to it", speed_text(first),
                           speed_text(*passed.back()));
    case Trial::peer:
        return fmt::format("right both ways with {}; at least {}", counted(passed.size() / 2, "linked GPU"),
                           speed_text(first));
    case Trial::stress: return describe_stress(first, run);
    default: return describe_arithmetic(passed);
    }
}

/// Gives one check's findings on the GPUs that were tested.
class SelftestJudge {
public:
    SelftestJudge(Inspection& inspection, std::string_view check)
        : inspection_(inspection), snapshot_(inspection.snapshot()), run_(*snapshot_.selftest), check_(check) {}

    void judge() {
        add_problems();
        if (check_ == kind_of(Trial::stress).check) add_watched();
        for (const int gpu : inspection_.gpus()) {
            if (std::ranges::count(troubled_, gpu) == 0) add_pass_or_absence(gpu);
        }
    }

private:
    Finding& add(Finding finding) {
        if (finding.verdict > Verdict::pass)
            troubled_.insert(troubled_.end(), finding.gpus.begin(), finding.gpus.end());
        return inspection_.add(std::move(finding));
    }

    /// A device's links are tried from one of its partitions, which stands for the rest.
    bool is_about(const TrialResult& result, int gpu) const {
        if (!result.peer) return result.gpu == gpu;
        const auto is_its_device = [&](int end) { return same_device(snapshot_.gpus[end], snapshot_.gpus[gpu]); };
        return is_its_device(result.gpu) || is_its_device(*result.peer);
    }

    std::vector<int> with_partitions(const std::vector<int>& ends) const {
        std::vector<int> gpus = inspection_.gpus();
        std::erase_if(gpus, [&](int gpu) {
            return std::ranges::none_of(ends,
                                        [&](int end) { return same_device(snapshot_.gpus[end], snapshot_.gpus[gpu]); });
        });
        return gpus;
    }

    void add_problems() {
        std::vector<CopyProblem> between_gpus;
        for (const TrialResult& result : run_.results) {
            if (kind_of(result.trial).check != check_) continue;
            auto problem = outcome_problem(result, snapshot_);
            if (!problem) problem = speed_problem(result, run_, inspection_.limits_of(snapshot_.gpus[result.gpu]));
            if (!problem) continue;
            problem->check = check_;
            if (result.peer && !problem->rule.empty()) {
                between_gpus.push_back({result.gpu, *result.peer, std::move(*problem)});
            } else {
                problem->gpus = result.peer ? with_partitions({result.gpu, *result.peer}) : std::vector{result.gpu};
                add(std::move(*problem));
            }
        }
        for (Finding& finding : put_on_gpus(between_gpus)) {
            finding.gpus = with_partitions(finding.gpus);
            add(std::move(finding));
        }
    }

    void add_watched() {
        for (Finding finding : run_.watched) {
            // Its advice already names the check to acknowledge.
            const std::string action = std::exchange(finding.action, {});
            finding.rule = finding.check;
            finding.ids.clear();
            add(std::move(finding)).action = action;
        }
    }

    void add_pass_or_absence(int gpu) {
        TrialResults passed;
        std::string left_out;
        bool is_whole = true;
        for (const TrialResult& result : run_.results) {
            if (kind_of(result.trial).check != check_ || !is_about(result, gpu)) continue;
            if (!result.left_out.empty()) {
                left_out = result.left_out;
            } else if (result.has_passed()) {
                passed.push_back(&result);
            } else if (!result.peer) { // otherwise the other GPU was blamed
                is_whole = false;
            }
        }
        if (!is_whole || (passed.empty() && left_out.empty())) {
            add(not_run(gpu));
            return;
        }
        if (!passed.empty()) add(pass_of(gpu, passed));
        if (!left_out.empty())
            add({.verdict = Verdict::skip, .gpus = {gpu}, .message = left_out, .remark = !passed.empty()});
    }

    Finding pass_of(int gpu, TrialResults passed) const {
        if (passed.front()->peer) std::ranges::sort(passed, {}, &TrialResult::speed);
        return {.gpus = {gpu},
                .value = passed.front()->speed,
                .message = describe_passes(passed, run_),
                .rule = std::string(kind_of(passed.front()->trial).rule)};
    }

    Finding not_run(int gpu) const {
        Finding finding{.verdict = Verdict::unknown, .gpus = {gpu}, .message = "not run"};
        for (const TrialResult& result : run_.results) {
            const auto problem = result.gpu == gpu && !result.peer ? outcome_problem(result, snapshot_) : std::nullopt;
            if (!problem) continue;
            // A check that is switched off shows no finding of its own.
            if (!result.left_out.empty())
                return {.verdict = Verdict::unknown, .gpus = {gpu}, .message = "not run: " + problem->message};
            const bool has_failed = problem->verdict == Verdict::fail;
            finding.verdict = has_failed ? Verdict::skip : Verdict::unknown;
            finding.message = fmt::format("not run, since {} {}", kind_of(result.trial).check,
                                          has_failed ? "failed" : "had no result");
            if (has_failed) break;
        }
        return finding;
    }

    Inspection& inspection_;
    const Snapshot& snapshot_;
    const SelftestRun& run_;
    std::string_view check_;
    std::vector<int> troubled_;
};

/// Outside a self-test, a check tells what is on record: a failure that stands, or by name its last verdict.
void judge_record(Inspection& inspection, Trial trial) {
    const std::string_view check = kind_of(trial).check;
    const Snapshot& snapshot = inspection.snapshot();
    const auto has_one_standing = [&](const Board& board) {
        return std::ranges::any_of(board.selftests, &SelftestRecord::stands);
    };
    if (!inspection.is_named() && std::ranges::none_of(snapshot.past.boards, has_one_standing)) return;
    for (const int gpu : inspection.gpus()) {
        if (!config::settings_of(inspection.limits_of(snapshot.gpus[gpu]), trial).enabled) continue;
        const SelftestRecord* record = selftest_record_of(snapshot, snapshot.gpus[gpu], check);
        if (record != nullptr && (record->stands() || inspection.is_named())) {
            Finding& finding =
                inspection.add({.verdict = record->verdict,
                                .gpus = {gpu},
                                .message = fmt::format("in the self-test of {}: {}",
                                                       format_local_time(record->time, "%Y-%m-%d"), record->message),
                                .rule = record->rule});
            if (!record->stands()) continue;
            // Its links can be tested only with the GPUs at their other ends.
            const std::string which =
                trial == Trial::peer ? " for the whole node" : " --gpus " + snapshot.gpus[gpu].device_id();
            finding.action = fmt::format("After a repair, run gpuward check --ack --after-selftest{}.", which);
        } else if (inspection.is_named()) {
            inspection.add({.verdict = Verdict::unknown,
                            .gpus = {gpu},
                            .message = "no result is on record",
                            .action = "Run gpuward selftest, as root."});
        }
    }
}

template <Trial trial>
constexpr Check selftest_check(std::string_view name, std::string_view summary, std::string_view explanation) {
    return {name,
            summary,
            explanation,
            CheckSet::selftest,
            Needs::past,
            [](const config::CheckSettings& limits) { return config::settings_of(limits, trial).enabled; },
            [](Inspection& inspection) {
                if (!inspection.snapshot().selftest) return judge_record(inspection, trial);
                SelftestJudge(inspection, kind_of(trial).check).judge();
            }};
}

} // namespace

extern const Check memory_test_check = selftest_check<Trial::memory>(
    "memory-test", "memory keeps what is written to it",
    "Writes and reads back address, walking-bit and seeded random patterns, and their inverses, over nearly all free "
    "memory. A wrong word fails, with its address within the tested memory and its bits. It also measures the "
    "bandwidth.");

extern const Check compute_test_check = selftest_check<Trial::integer>(
    "compute-test", "arithmetic gives exactly the known answers",
    "Runs integer work, fp32 and fp64 matrix products, and products on the matrix units where there are any, on every "
    "compute unit. The CPU works out each answer exactly, and any other fails.");

extern const Check host_copy_check = selftest_check<Trial::to_gpu>(
    "host-copy", "copies to and from the host arrive whole",
    "Copies random data between pinned memory and one GPU at a time, in both directions. It verifies every byte, and "
    "measures the bandwidth.");

extern const Check peer_copy_check = selftest_check<Trial::peer>(
    "peer-copy", "copies between linked GPUs arrive whole",
    "Copies random data both ways between each two GPUs that XGMI or NVLink joins. It verifies every byte, and "
    "measures the bandwidth. A GPU that has trouble with several others is named alone; otherwise both ends are.");

extern const Check stress_check = selftest_check<Trial::stress>(
    "stress", "a GPU stays right, cool and fast under sustained work",
    "Keeps all GPUs at verified arithmetic and memory work. Meanwhile responsive, temperature, throttle, ecc and "
    "kernel-log judge what has happened since the self-test began, and their findings count as this check's.");

} // namespace gpuward::checks
