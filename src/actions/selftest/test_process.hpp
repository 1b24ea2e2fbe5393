#pragma once

#include <functional>

#include "actions/selftest/gpu_runtime.hpp"
#include "os/worker.hpp"
#include "visibility/variables.hpp"

namespace gpuward::selftest {

/// One short piece of work, after which the test can be ended.
struct TestStep {
    enum class Action : std::uint8_t { open, prepare, run };

    Action action = Action::run;
    Trial trial = Trial::memory;
    std::uint64_t seed = 0, form = 0;
    Seconds budget{0};
    int gpu = 0, peer = 0; // among the process's own
};

struct TestProcessPlan {
    std::function<std::unique_ptr<GpuRuntime>()> make_runtime;
    std::vector<std::uint64_t> memory_limits; // for each of its GPUs
    visibility::Changes variables{};
    std::vector<int> cpus{};
};

/// A forked process in which a runtime is loaded. It ends with this program, and all that it holds goes with it.
class TestProcess {
public:
    static Result<TestProcess> start(const TestProcessPlan& plan);

    /// It has hung once it is `patience` late.
    void begin(const TestStep& step, Seconds patience);
    /// The step's result, or nothing yet. After one with a crash or hang, the process is gone.
    std::optional<TrialResult> poll();

    /// Begins to end it, so that many can end side by side.
    void dismiss();
    /// Ends it. Returns how it ended, to follow "its process".
    std::string wait_for_end();

private:
    TestProcess(os::Worker worker, os::Fd messages) : worker_(std::move(worker)), messages_(std::move(messages)) {}
    TrialStop death();

    os::Worker worker_;
    os::Fd messages_; // what the runtime has printed
    TestStep step_;
    Seconds allowed_{0}, waited_{0};
    Deadline last_poll_;
    std::optional<Deadline> gone_by_;
    std::optional<int> status_;
    bool was_waited_for_ = false;
};

} // namespace gpuward::selftest
