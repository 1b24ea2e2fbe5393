#pragma once

#include <optional>
#include <string>
#include <vector>

#include "collectives/published.hpp"
#include "config/host_file.hpp"
#include "model/finding.hpp"
#include "os/launch.hpp"

namespace gpuward::collectives {

/// How a run ended, apart from its speed.
enum class RunOutcome : std::uint8_t {
    complete,
    wrong_data,
    hung,
    crashed,
    stopped_short, // a saved output that has no end
    not_started,   // the launcher refused, or the program is missing
    too_few_ranks,
    too_much_output,
    interrupted,
};

std::string_view name_of(RunOutcome outcome);

/// What a run's speed was compared with.
enum class Basis : std::uint8_t { none, thresholds, published, median };

std::string_view name_of(Basis basis);

struct Judgement {
    Verdict verdict = Verdict::unknown;
    Basis basis = Basis::none;
    std::optional<double> value{}; // GB/s
    std::optional<double> limit{};
    std::string message{};
};

/// One operation on one set of hosts.
struct Run {
    Hosts hosts;
    std::string operation;
    int round = 0;
    RunOutcome outcome = RunOutcome::complete;
    std::string detail{}; // why it is not complete
    int ranks = 0;        // 0 where the output does not tell
    std::size_t rows = 0;
    bool validated = false;
    bool below_own_minimum = false;
    std::optional<double> average{}; // bus bandwidths in GB/s
    std::optional<double> peak{};
    std::optional<PublishedComparison> published{};
    std::optional<PublishedComparison> far_below{};
    std::optional<Seconds> took{};
    std::string output{}; // of a run that is not complete; a long one loses its middle
    Judgement judgement{};
};

/// What was asked for. Whatever is left empty is taken from the output.
struct Expectation {
    Hosts hosts{};
    std::string operation{};
    int ranks = 0;
    std::string model{}; // for outputs that do not name their GPUs
};

/// The run is not judged yet.
Run read_launched_run(const os::LaunchResult& result, const Expectation& expected, Seconds took);
/// A saved output can hold several runs.
std::vector<Run> read_saved_runs(std::string_view text, const Expectation& expected);

} // namespace gpuward::collectives
