#include "checks/acknowledged.hpp"
#include "checks/checks.hpp"
#include "model/wire.hpp"
#include "sources/capture/scrub.hpp"
#include "sources/kernel_log/event_builder.hpp"

namespace gpuward::fuzz {

void fuzz_kernel_log(std::string_view input) {
    sources::KernelEventBuilder builder;
    builder.add_lines(input);
    Snapshot snapshot = decode_snapshot(encode_snapshot({.kernel_log = builder.log()}));
    snapshot.kernel_log.saved = input.size() % 2 == 0;
    const auto checks = *checks::find_checks(std::vector<std::string>{"kernel-log"});
    if (checks::judge(snapshot, {}, checks, {}).empty()) __builtin_trap();

    // What a capture keeps of a log is read again later.
    sources::KernelEventBuilder captured;
    captured.add_lines(sources::gpu_log_records(input));

    snapshot.kernel_log.saved = true;
    snapshot.acknowledged = checks::acknowledge(snapshot, {}, {.whole_node = true, .named = {"kernel-log"}});
    if (!checks::unacknowledged_events(snapshot).empty()) __builtin_trap();
}

} // namespace gpuward::fuzz
