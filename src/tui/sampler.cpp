#include "tui/sampler.hpp"

#include <sys/eventfd.h>

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <mutex>

#include "actions/reap/signal.hpp"
#include "model/selector.hpp"
#include "render/cells.hpp"
#include "render/status_view.hpp"

namespace gpuward::tui {
namespace {

constexpr Needs live_needs = render::status_view_needs | Needs::clocks | Needs::process_commands;
constexpr Seconds check_interval{15}; // the checks read counters that query the hardware
constexpr Seconds identity_lifetime{5};
constexpr auto patience_at_exit = std::chrono::milliseconds(200);

std::vector<GpuState> states_of(const Snapshot& snapshot) {
    std::vector<GpuState> states(snapshot.gpus.size());
    std::ranges::transform(snapshot.gpus, states.begin(), [](const Gpu& gpu) { return gpu.state; });
    return states;
}

} // namespace

struct Sampler::Shared {
    explicit Shared(Plan given)
        : plan(std::move(given)),
          collector(plan.origin),
          checker(plan.origin, plan.settings, {.state_folder = plan.state_folder}),
          interval(plan.interval) {}

    void run() {
        std::unique_lock lock(mutex);
        for (Deadline last_sample; !stopping;) {
            const Deadline due = last_sample + std::chrono::duration_cast<Clock::duration>(interval);
            std::function<void()> job;
            if (!jobs.empty()) {
                job = std::move(jobs.front());
                jobs.pop_front();
            } else if (last_sample == Deadline() || Clock::now() >= due) {
                last_sample = Clock::now();
                job = [this] { sample(); };
            } else {
                changed.wait_until(lock, due);
                continue;
            }
            lock.unlock();
            job();
            lock.lock();
        }
        stopped = true;
        changed.notify_all();
    }

    void sample() {
        const bool checking = Clock::now() >= next_check;
        const Needs needs = live_needs | selector_needs(plan.selectors) | (checking ? checker.needs() : Needs::nothing);
        auto snapshot = collector.collect({needs, plan.settings.read_timeout, identity_lifetime});
        if (!snapshot) return publish([&](News& latest) { latest.snapshots.emplace_back(pass_on(snapshot)); });
        keep_names(*snapshot);
        const auto shared = std::make_shared<const Snapshot>(std::move(*snapshot));
        publish([&](News& latest) { latest.snapshots.emplace_back(shared); });
        if (checking) check(*shared);
        // A GPU that has hung, woken or gone is judged at the next sample.
        if (std::exchange(states, states_of(*shared)) != states && !checking) next_check = {};
    }

    /// A GPU that stops answering is still the same model.
    void keep_names(Snapshot& snapshot) {
        for (Gpu& gpu : snapshot.gpus) {
            Gpu::Text& known = names[gpu.id()];
            known = gpu.name = gpu.name.or_else(known);
        }
    }

    void check(const Snapshot& snapshot) {
        std::optional<std::vector<int>> gpus;
        if (!plan.selectors.empty()) {
            if (const auto selected = select_gpus(plan.selectors, snapshot.gpus)) gpus = *selected;
        }
        auto findings = checks::condensed(checker.judge(snapshot, gpus).findings);
        publish([&](News& latest) { latest.findings = std::move(findings); });
        next_check = deadline_after(check_interval);
    }

    Result<sources::ProcessView> visibility_of(const Process& process) {
        if (process.alive == false) return fail("It has ended, so there is no environment to read.");
        if (!process.local_pid) return fail("It is in another PID namespace, so its environment cannot be read here.");
        const auto snapshot = collector.collect({sources::process_view_needs, plan.settings.read_timeout});
        if (!snapshot) return pass_on(snapshot);
        return sources::view_process(*snapshot, plan.origin.root, *process.local_pid, plan.settings.read_timeout);
    }

    void publish(const std::function<void(News&)>& edit) {
        const std::lock_guard lock(mutex);
        edit(news);
        ::eventfd_write(bell.get(), 1);
    }

    void order(const std::function<void()>& edit) {
        const std::lock_guard lock(mutex);
        edit();
        changed.notify_all();
    }

    // The thread's own.
    const Plan plan;
    sources::Collector collector;
    health::Checker checker;
    Deadline next_check;
    std::vector<GpuState> states;
    std::map<std::string, Gpu::Text> names;

    const os::Fd bell{::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
    std::mutex mutex; // for all that follows
    std::condition_variable changed;
    Seconds interval;
    std::deque<std::function<void()>> jobs;
    News news;
    bool stopping = false, stopped = false;
};

Sampler::Sampler(Plan plan)
    : shared_(std::make_shared<Shared>(std::move(plan))), thread_([shared = shared_] { shared->run(); }) {}

Sampler::~Sampler() {
    // Behind the other jobs, so that a signal confirmed just before quitting has its turn.
    shared_->order([&] {
        shared_->jobs.emplace_back([shared = shared_.get()] { shared->order([=] { shared->stopping = true; }); });
    });
    std::unique_lock lock(shared_->mutex);
    const bool stopped = shared_->changed.wait_for(lock, patience_at_exit, [&] { return shared_->stopped; });
    lock.unlock();
    stopped ? thread_.join() : thread_.detach();
}

int Sampler::descriptor() const {
    return shared_->bell.get();
}

News Sampler::take_news() {
    const std::lock_guard lock(shared_->mutex);
    eventfd_t rings = 0;
    ::eventfd_read(shared_->bell.get(), &rings);
    return std::exchange(shared_->news, {});
}

void Sampler::set_interval(Seconds interval) {
    shared_->order([&] { shared_->interval = interval; });
}

void Sampler::read_visibility(Chosen chosen) {
    const auto job = [shared = shared_.get(), chosen = std::move(chosen)] {
        auto view = shared->visibility_of(*chosen.process);
        shared->publish([&](News& news) { news.visibility.emplace(ProcessKey::of(*chosen.process), std::move(view)); });
    };
    shared_->order([&] { shared_->jobs.emplace_back(job); });
}

void Sampler::send_signal(Chosen chosen, SignalChoice signal) {
    const auto job = [shared = shared_.get(), chosen = std::move(chosen), signal] {
        const auto sent =
            reap::signal_gpu_process(shared->plan.origin.root, *chosen.snapshot, *chosen.process, signal.number);
        const std::string pid = render::pid_text(*chosen.process);
        Notice notice =
            sent ? Notice{fmt::format("Sent {} to {}.", signal.name, pid), render::Tone::good}
                 : Notice{fmt::format("Not sent to {}: {}.", pid, sent.error().message), render::Tone::caution};
        shared->publish([&](News& news) { news.notice = std::move(notice); });
    };
    shared_->order([&] { shared_->jobs.emplace_back(job); });
}

} // namespace gpuward::tui
