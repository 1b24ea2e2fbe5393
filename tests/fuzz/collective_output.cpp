#include "base/json.hpp"
#include "collectives/views.hpp"

namespace gpuward::fuzz {

void fuzz_collective_output(std::string_view input) {
    std::vector<collectives::Run> runs = collectives::read_saved_runs(input, {});
    runs.push_back(collectives::read_launched_run(os::ChildOutcome{.output = std::string(input)},
                                                  {{"a", "b"}, "all_reduce", 2}, {}));
    const collectives::CollectivesReport report = collectives::conclude_saved_runs(std::move(runs), {});
    for (const collectives::Run& run : report.runs) {
        if (run.judgement.verdict == Verdict::pass && !run.average) __builtin_trap();
    }
    if (!parse_json(collectives::collectives_json(report))) __builtin_trap();
    static_cast<void>(collectives::collectives_text(report, {}));
}

} // namespace gpuward::fuzz
