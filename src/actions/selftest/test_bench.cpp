#include "actions/selftest/test_bench.hpp"

#include <poll.h>
#include <unistd.h>

#include <algorithm>

#include "base/lists.hpp"
#include "os/back_off.hpp"
#include "os/interruption.hpp"

namespace gpuward::selftest {
namespace {

void explain_stop(TrialStop& stop, const TestStep& step) {
    if (stop.kind == TrialStop::Kind::untested) return;
    if (step.action == TestStep::Action::open) {
        // Until a runtime has started, nothing has been asked of the GPU.
        stop = doubt_since("the runtime or its compiler did not start: " + stop.message);
    } else {
        stop.message = fmt::format("in {}, {}", kind_of(step.trial).label, stop.message);
    }
}

} // namespace

TrialStop interruption() {
    return {.message = "interrupted, with nothing wrong so far"};
}

bool TestBench::is_interrupted() const {
    // Without a terminal, ssh sends no signal when its connection ends.
    pollfd output{.fd = STDOUT_FILENO};
    const bool has_lost_its_reader = ::poll(&output, 1, 0) == 1 && (output.revents & (POLLERR | POLLHUP)) != 0;
    return os::interrupted() || Clock::now() > deadline || has_lost_its_reader;
}

bool TestBench::is_enabled(int gpu, Trial trial) const {
    return config::settings_of(config::checks_for(settings, snapshot.gpus[gpu]), trial).enabled;
}

std::vector<TrialResult> TestBench::take(const TestStep& step, const std::vector<TestProcess*>& processes,
                                         const std::function<void()>& meanwhile) const {
    std::vector<std::optional<TrialResult>> results(processes.size());
    if (!is_interrupted()) {
        // A compiler is slow on a crowded host, and a driver clears all the memory that it hands out.
        const Seconds patience = settings.selftest.hang_after * (step.action == TestStep::Action::run ? 1 : 4);
        for (TestProcess* process : processes) process->begin(step, patience);
    }
    const auto is_there = [](const std::optional<TrialResult>& result) { return result.has_value(); };
    for (os::BackOff pauses{Seconds(0.0005), Seconds(0.01)};
         !is_interrupted() && !std::ranges::all_of(results, is_there);) {
        meanwhile();
        pauses.wait();
        for (std::size_t at = 0; at < processes.size(); ++at) {
            if (!results[at]) results[at] = processes[at]->poll();
        }
    }
    return mapped(results, [&](const std::optional<TrialResult>& answer) {
        TrialResult result = answer.value_or(TrialResult{.trial = step.trial, .stop = interruption()});
        if (result.stop) explain_stop(*result.stop, step);
        return result;
    });
}

} // namespace gpuward::selftest
