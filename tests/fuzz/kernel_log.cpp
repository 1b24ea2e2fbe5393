#include "checks/evidence.hpp"
#include "sources/capture/scrub.hpp"

namespace gpuward::fuzz {

void fuzz_kernel_log(std::string_view input) {
    checks::Evidence evidence;
    evidence.log.missing.reset();
    evidence.log.add_lines(input);
    evidence.log.saved = input.size() % 2 == 0;
    const auto checks = *checks::find_checks(std::vector<std::string>{"kernel-log"});
    if (checks::judge(evidence, checks, {}).empty()) __builtin_trap();

    // What a capture keeps of a log is read again later.
    checks::KernelEvents captured;
    captured.add_lines(sources::gpu_log_records(input));

    evidence.log.saved = true;
    evidence.acknowledged = checks::acknowledge_evidence(evidence, true);
    if (!checks::unacknowledged_events(*evidence.acknowledged, evidence.log, "").empty()) __builtin_trap();
}

} // namespace gpuward::fuzz
