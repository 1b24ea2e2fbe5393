#include "tui/background.hpp"

#include <sys/eventfd.h>

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>

#include "actions/reap/signal.hpp"
#include "base/lists.hpp"
#include "checks/readiness.hpp"
#include "health/checker.hpp"
#include "model/selector.hpp"
#include "render/cells.hpp"
#include "render/node_views.hpp"
#include "timeline/sampler.hpp"

namespace gpuward::tui {
namespace {

constexpr Needs live_needs = render::status_view_needs | Needs::clocks | Needs::engines | Needs::traffic |
                             all_process_needs | Needs::host_memory | Needs::host_cpu;
constexpr Seconds check_interval{15}; // the checks read counters that query the hardware
constexpr Seconds identity_lifetime{5};
constexpr Seconds before_first_check{0.25}; // long enough for the first rates
constexpr Seconds least_for_timed_traffic{1};
constexpr auto wait_at_exit = std::chrono::milliseconds(200);

/// The first sample is for the screen alone. The checks open the history store, which could keep it waiting.
timeline::SamplingPlan first_plan(const TopRequest& request) {
    return {.request = {.needs = live_needs | selector_needs(request.selectors),
                        .timeout = request.settings.read_timeout,
                        .cache_lifetime = identity_lifetime,
                        .single_thread = true,
                        .gres_file = request.settings.slurm.gres_conf},
            .interval = request.interval};
}

timeline::SamplingPlan later_plan(const TopRequest& request, const health::Checker& checker) {
    timeline::SamplingPlan plan = first_plan(request);
    plan.request.needs |= checker.request().needs;
    plan.slow_needs = Needs::name | without(plan.request.needs, live_needs);
    plan.slow_interval = check_interval;
    if (request.interval >= least_for_timed_traffic) plan.request.needs |= Needs::timed_traffic;
    return plan;
}

} // namespace

struct Background::Shared {
    explicit Shared(TopRequest given)
        : request(std::move(given)),
          collector(request.origin),
          checker(request.settings),
          sampler(collector, first_plan(request), request.selectors) {}

    void run() {
        // The consumer hands every failure to the screen, so the run itself has none.
        (void)sampler.run([this](Deadline due) { return work_until(due); },
                          [this](Result<timeline::Sample> sample) { return consume(std::move(sample)); });
        const std::lock_guard lock(mutex);
        stopped = true;
        changed.notify_all();
    }

    timeline::Wake work_until(Deadline due) {
        std::unique_lock lock(mutex);
        if (!changed.wait_until(lock, due, [this] { return !jobs.empty(); })) return timeline::Wake::due;
        const std::function<void()> job = std::move(jobs.front());
        jobs.pop_front();
        lock.unlock();
        if (!job) return timeline::Wake::stop;
        job();
        return timeline::Wake::early;
    }

    bool consume(Result<timeline::Sample> taken) {
        if (!taken) {
            publish([&](Updates& latest) { latest.samples.emplace_back(pass_on(taken)); });
            return true;
        }
        checks::add_availability(taken->report.snapshot, request.settings);
        const auto sample = std::make_shared<const timeline::Sample>(std::move(*taken));
        const bool has_changed = std::exchange(states, mapped(sample->snapshot().gpus, &Gpu::state)) != states;
        std::optional<std::vector<Finding>> findings;
        if (!std::exchange(has_sampled, true)) {
            sampler.set_plan(later_plan(request, checker));
            sampler.schedule_from(deadline_after(std::min(request.interval, before_first_check)) -
                                  std::chrono::duration_cast<Clock::duration>(request.interval));
        } else if (sample->is_full) {
            findings = checks::one_for_each_cause(checker.judge(sample->snapshot(), sample->gpus).findings);
        } else if (has_changed) {
            sampler.make_next_full(); // so that a GPU that has just hung is judged soon
        }
        publish([&](Updates& latest) {
            latest.samples.emplace_back(sample);
            if (findings) latest.findings = std::move(findings);
        });
        return true;
    }

    Result<ProcessView> visibility_of(const Process& process) {
        if (process.alive == false) return fail("It has ended, so there is no environment to read.");
        if (!process.local_pid) return fail("It is in another PID namespace, so its environment cannot be read here.");
        const auto snapshot = collector.collect({sources::process_view_needs, request.settings.read_timeout});
        if (!snapshot) return pass_on(snapshot);
        return sources::view_process(*snapshot, request.origin.root, *process.local_pid, request.settings.read_timeout);
    }

    void publish(const std::function<void(Updates&)>& edit) {
        const std::lock_guard lock(mutex);
        edit(updates);
        ::eventfd_write(update_event.get(), 1);
    }

    /// An empty job ends the thread.
    void queue(std::function<void()> job) {
        const std::lock_guard lock(mutex);
        jobs.push_back(std::move(job));
        changed.notify_all();
    }

    // Only the background thread uses these.
    TopRequest request;
    sources::Collector collector;
    health::Checker checker;
    timeline::Sampler sampler;
    std::vector<GpuState> states;
    bool has_sampled = false;

    const os::Fd update_event{::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
    std::mutex mutex; // for all that follows
    std::condition_variable changed;
    std::deque<std::function<void()>> jobs;
    Updates updates;
    bool stopped = false;
};

Background::Background(TopRequest request)
    : shared_(std::make_shared<Shared>(std::move(request))), thread_([shared = shared_] { shared->run(); }) {}

Background::~Background() {
    shared_->queue({}); // behind the other jobs, so that a signal confirmed just before quitting is still sent
    std::unique_lock lock(shared_->mutex);
    const bool stopped = shared_->changed.wait_for(lock, wait_at_exit, [&] { return shared_->stopped; });
    lock.unlock();
    stopped ? thread_.join() : thread_.detach();
}

int Background::descriptor() const {
    return shared_->update_event.get();
}

Updates Background::take_updates() {
    const std::lock_guard lock(shared_->mutex);
    eventfd_t count = 0;
    ::eventfd_read(shared_->update_event.get(), &count);
    return std::exchange(shared_->updates, {});
}

void Background::set_interval(Seconds interval) {
    shared_->queue([shared = shared_.get(), interval] {
        shared->request.interval = interval;
        shared->sampler.set_plan(shared->has_sampled ? later_plan(shared->request, shared->checker)
                                                     : first_plan(shared->request));
    });
}

void Background::read_visibility(ChosenProcess chosen) {
    const auto job = [shared = shared_.get(), chosen = std::move(chosen)] {
        auto view = shared->visibility_of(*chosen.process);
        shared->publish(
            [&](Updates& updates) { updates.visibility.emplace(ProcessKey::of(*chosen.process), std::move(view)); });
    };
    shared_->queue(job);
}

void Background::send_signal(ChosenProcess chosen, SignalChoice signal) {
    const auto job = [shared = shared_.get(), chosen = std::move(chosen), signal] {
        const auto sent =
            reap::signal_gpu_process(shared->request.origin.root, *chosen.snapshot, *chosen.process, signal.number);
        const std::string pid = render::pid_text(*chosen.process);
        Notice notice =
            sent ? Notice{fmt::format("Sent {} to {}.", signal.name, pid), render::Tone::good}
                 : Notice{fmt::format("Not sent to {}: {}.", pid, sent.error().message), render::Tone::caution};
        shared->publish([&](Updates& updates) { updates.notice = std::move(notice); });
    };
    shared_->queue(job);
}

} // namespace gpuward::tui
