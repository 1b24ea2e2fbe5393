#include "collectives/run.hpp"

#include <algorithm>
#include <array>

#include "collectives/launcher_messages.hpp"

namespace gpuward::collectives {
namespace {

using End = os::ChildOutcome::End;

std::string kept_output(std::string_view text) {
    constexpr std::size_t each_end = 16 * KiB;
    if (text.size() <= 2 * each_end) return std::string(text);
    return fmt::format("{}\n[{} left out]\n{}", text.substr(0, each_end), format_bytes(text.size() - 2 * each_end),
                       text.substr(text.size() - each_end));
}

void conclude(Run& run, RunOutcome outcome, std::string detail) {
    run.outcome = outcome;
    run.detail = std::move(detail);
}

std::string how_far(const TestOutput& output) {
    if (output.average) return "after its last line";
    if (!output.rows.empty()) return fmt::format("after the {} row", format_bytes(output.rows.back().bytes));
    return output.began ? "before its first result" : "before it printed anything";
}

std::string describe_library_failure(const LibraryFailure& failure) {
    return failure.host.empty() ? failure.text : fmt::format("{} on {}", failure.text, failure.host);
}

Hosts hosts_named_in(const TestOutput& output) {
    Hosts hosts = output.hosts;
    for (const LibraryFailure& failure : output.failures) {
        if (!failure.host.empty() && std::ranges::count(hosts, failure.host) == 0) {
            hosts.push_back(failure.host);
        }
    }
    return hosts;
}

Run figures_of(TestOutput& output, const Expectation& expected) {
    if (output.operation.empty()) output.operation = expected.operation;
    Run run{expected.hosts.empty() ? hosts_named_in(output) : expected.hosts,
            expected.hosts.empty() ? output.operation : expected.operation};
    run.ranks = output.ranks();
    run.rows = output.rows.size();
    run.validated = output.validated;
    run.below_own_minimum = output.below_own_minimum;
    run.average = output.average;
    run.peak = output.peak();
    const std::string& model = output.model.empty() ? expected.model : output.model;
    run.published = compare_with_published(output, model, static_cast<int>(run.hosts.size()));
    run.far_below = far_below_published(output, model);
    return run;
}

/// Sets the outcome if the output shows a fault, however the program ended. Returns whether it did.
bool conclude_from_faults(Run& run, const TestOutput& output) {
    if (output.wrong_data) {
        conclude(run, RunOutcome::wrong_data, "wrong data: results differ from what they should be");
    } else if (!output.failures.empty()) {
        conclude(run, RunOutcome::crashed, describe_library_failure(output.failures.front()));
    }
    return run.outcome != RunOutcome::complete;
}

void check_ranks(Run& run, int wanted) {
    if (run.ranks > 0 && run.ranks < wanted) {
        conclude(run, RunOutcome::too_few_ranks,
                 fmt::format("it ran with {} of {} ranks{}", run.ranks, wanted,
                             run.ranks == 1 ? ", as a build without MPI does" : ""));
    } else if (run.ranks == 1 || (run.ranks == 0 && run.average == 0.0)) {
        conclude(run, RunOutcome::too_few_ranks, "one rank measures no link");
    }
}

void conclude_not_started(Run& run, std::string_view text, std::string_view otherwise) {
    if (const auto crash = rank_crash_in(text)) return conclude(run, RunOutcome::crashed, *crash);
    conclude(run, RunOutcome::not_started,
             fmt::format("the test did not start: {}", refusal_in(text).value_or(std::string(otherwise))));
}

void conclude_from_end(Run& run, const TestOutput& output, const os::ChildOutcome& child, Seconds took) {
    const std::string status = os::describe_end(child);
    if (child.end == End::cancelled) {
        conclude(run, RunOutcome::interrupted, "interrupted");
    } else if (child.end == End::too_much_output) {
        conclude(run, RunOutcome::too_much_output, "it printed more than 64 MiB; lower NCCL_DEBUG");
    } else if (child.end == End::timed_out && !output.began && was_kept_waiting(child.output)) {
        conclude(run, RunOutcome::not_started, "the test did not start: Slurm kept it waiting for resources");
    } else if (child.end == End::timed_out) {
        conclude(run, RunOutcome::hung,
                 fmt::format("hung {}, and was ended after {}", how_far(output), format_duration(took)));
        if (child.stuck_pid != 0) run.detail += fmt::format("; PID {} survived SIGKILL", child.stuck_pid);
    } else if (!output.began) {
        conclude_not_started(run, child.output, fmt::format("{} and no output", status));
    } else if (!output.average || (!child.succeeded() && !output.below_own_minimum)) {
        conclude(run, RunOutcome::crashed,
                 fmt::format("it ended {} with {}", how_far(output), rank_crash_in(child.output).value_or(status)));
    }
}

} // namespace

std::string_view name_of(RunOutcome outcome) {
    constexpr std::array names{"complete",      "wrong_data",      "hung",
                               "crashed",       "stopped_short",   "not_started",
                               "too_few_ranks", "too_much_output", "interrupted"};
    return names[static_cast<std::size_t>(outcome)];
}

std::string_view name_of(Basis basis) {
    constexpr std::array names{"none", "thresholds", "published", "median"};
    return names[static_cast<std::size_t>(basis)];
}

Run read_launched_run(const os::LaunchResult& result, const Expectation& expected, Seconds took) {
    std::vector<TestOutput> outputs = parse_test_output(result ? std::string_view(result->output) : "");
    // A build without MPI prints one run for each rank. The worst of them is taken, or else one that is complete.
    TestOutput& output = *std::max_element(outputs.begin(), outputs.end(), [](const auto& left, const auto& right) {
        return std::tuple(left.wrong_data, !left.failures.empty(), left.average.has_value(), left.listed_ranks) <
               std::tuple(right.wrong_data, !right.failures.empty(), right.average.has_value(), right.listed_ranks);
    });
    Run run = figures_of(output, expected);
    run.took = took;
    if (output.listed_ranks > 0) run.ranks = output.listed_ranks;
    if (!result) {
        conclude(run, RunOutcome::not_started, fmt::format("the test did not start: {}", result.error().message));
        return run;
    }
    if (!conclude_from_faults(run, output)) conclude_from_end(run, output, *result, took);
    if (run.outcome == RunOutcome::complete) check_ranks(run, expected.ranks);
    if (run.outcome != RunOutcome::complete) run.output = kept_output(result->output);
    return run;
}

std::vector<Run> read_saved_runs(std::string_view text, const Expectation& expected) {
    std::vector<Run> runs;
    for (TestOutput& output : parse_test_output(text)) {
        Run& run = runs.emplace_back(figures_of(output, expected));
        if (conclude_from_faults(run, output)) continue;
        if (!output.began) {
            conclude_not_started(run, text, "the file is empty");
        } else if (!output.average) {
            conclude(run, RunOutcome::stopped_short,
                     fmt::format("the output stops {}: a hang or a crash", how_far(output)));
        } else {
            check_ranks(run, expected.ranks);
        }
    }
    return runs;
}

} // namespace gpuward::collectives
