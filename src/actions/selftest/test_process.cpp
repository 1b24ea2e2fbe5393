#include "actions/selftest/test_process.hpp"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <cerrno>
#include <csignal>
#include <cstring>

#include "actions/pin/binding.hpp"
#include "actions/pin/start.hpp"
#include "actions/selftest/tester.hpp"
#include "base/safe_text.hpp"
#include "base/text.hpp"
#include "model/wire.hpp"
#include "os/files.hpp"

namespace gpuward::selftest {
namespace {

/// A longer gap between two polls means that we ourselves were held up, or frozen along with the child.
constexpr Seconds longest_counted_gap{1};
constexpr Seconds time_to_free_a_gpu{20};

/// The child's side.
class StepTaker {
public:
    StepTaker(const TestProcessPlan& plan, int messages) : plan_(plan) {
        ::prctl(PR_SET_NAME, "gpuward-test");
        ::dup2(messages, STDERR_FILENO);
        const rlimit no_core{0, 0}; // which could hold all of the GPU's memory
        ::setrlimit(RLIMIT_CORE, &no_core);
        visibility::Changes variables = plan.variables;
        // Otherwise the compilers leave their caches in root's home.
        variables.insert(variables.end(), {{"CUDA_CACHE_DISABLE", "1"}, {"AMD_COMGR_CACHE", "0"}});
        static_cast<void>(pin::set_variables(variables)); // the runtime's GPUs are confirmed in any case
        if (!plan.cpus.empty()) static_cast<void>(pin::bind_to_cpus(plan.cpus)); // it only steadies the speeds
        runtime_ = plan.make_runtime();
    }

    TrialResult take(const TestStep& step) {
        TrialResult result{step.trial};
        if (step.action == TestStep::Action::open) {
            for (const std::uint64_t limit : plan_.memory_limits)
                testers_.emplace_back(*runtime_, static_cast<int>(testers_.size()), limit);
        } else if (step.action == TestStep::Action::prepare) {
            testers_[step.gpu].prepare(result);
        } else {
            run(testers_[step.gpu], step, result);
        }
        if (runtime_->trouble()) result.stop = runtime_->trouble();
        return result;
    }

private:
    void run(Tester& tester, const TestStep& step, TrialResult& result) {
        switch (step.trial) {
        case Trial::memory: return tester.test_memory(result, step.seed, step.form, step.budget);
        case Trial::to_gpu:
        case Trial::from_gpu: return tester.copy_with_host(result, step.seed, step.budget);
        case Trial::peer: return tester.copy_to(testers_[step.peer], result, step.seed, step.budget);
        case Trial::stress: return tester.stress(result, step.seed, step.budget);
        default: return tester.solve(result, step.trial, step.seed, step.budget);
        }
    }

    TestProcessPlan plan_;
    std::unique_ptr<GpuRuntime> runtime_;
    std::vector<Tester> testers_;
};

std::string last_line_in(int file) {
    std::string tail(300, '\0');
    const off_t start = std::max<off_t>(0, ::lseek(file, 0, SEEK_END) - std::ssize(tail));
    tail.resize(std::max<ssize_t>(0, ::pread(file, tail.data(), tail.size(), start)));
    const auto lines = split_lines(trim(tail));
    return lines.empty() ? "" : valid_utf8(lines.back());
}

} // namespace

Result<TestProcess> TestProcess::start(const TestProcessPlan& plan) {
    os::Fd messages(::memfd_create("gpuward-test", MFD_CLOEXEC));
    if (!messages) return fail_system(errno, "cannot start the process that tests it");
    const auto answer = [&, taker = std::shared_ptr<StepTaker>()](std::string_view question) mutable {
        if (!taker) taker = std::make_shared<StepTaker>(plan, messages.get());
        return to_wire(taker->take(from_wire<TestStep>(question)));
    };
    auto worker = os::Worker::start(answer, {messages.get()}, "tests it");
    if (!worker) return pass_on(worker);
    return TestProcess(std::move(*worker), std::move(messages));
}

void TestProcess::begin(const TestStep& step, Seconds patience) {
    step_ = step;
    allowed_ = step.budget + patience;
    waited_ = Seconds(0);
    last_poll_ = Clock::now();
    static_cast<void>(worker_.send(to_wire(step))); // `poll` notices a process that has gone
}

std::optional<TrialResult> TestProcess::poll() {
    TrialResult result{step_.trial};
    if (worker_.has_answered(Clock::now())) {
        if (const auto answer = worker_.receive(deadline_after(allowed_))) return from_wire<TrialResult>(*answer);
        result.stop = death();
        return result;
    }
    const Deadline now = Clock::now();
    waited_ += std::min<Seconds>(now - std::exchange(last_poll_, now), longest_counted_gap);
    if (waited_ < allowed_) return std::nullopt;
    dismiss();
    result.stop = {TrialStop::Kind::hang, "it hung: a step had not ended after " + format_duration(allowed_)};
    return result;
}

TrialStop TestProcess::death() {
    std::string message = "its process " + wait_for_end();
    if (const std::string words = last_line_in(messages_.get()); !words.empty()) message += ", saying: " + words;
    // Nothing but a person or the host's want of memory sends SIGKILL.
    if (status_ && WIFSIGNALED(*status_) && WTERMSIG(*status_) == SIGKILL)
        return {.message = "not finished: " + message, .action = "See in dmesg whether the host ran out of memory."};
    return {TrialStop::Kind::crash, message};
}

void TestProcess::dismiss() {
    worker_.dismiss();
    if (!gone_by_) gone_by_ = deadline_after(time_to_free_a_gpu);
}

std::string TestProcess::wait_for_end() {
    dismiss();
    if (!std::exchange(was_waited_for_, true)) {
        status_ = worker_.wait_for_end(*gone_by_);
        if (!status_) os::tell(fmt::format("process {} is stuck in the driver, and keeps its GPU", worker_.pid()));
    }
    if (!status_) return "is stuck in the driver";
    if (WIFSIGNALED(*status_))
        return fmt::format("was ended by signal {} ({})", WTERMSIG(*status_), ::strsignal(WTERMSIG(*status_)));
    return fmt::format("exited with status {}", WEXITSTATUS(*status_));
}

} // namespace gpuward::selftest
