#include "export/monitor.hpp"

#include <malloc.h>

#include <algorithm>

#include "checks/readiness.hpp"
#include "export/config_mistakes.hpp"
#include "export/courier.hpp"
#include "export/event_records.hpp"
#include "export/http/endpoint.hpp"
#include "export/publisher.hpp"
#include "health/checker.hpp"
#include "history/recorder.hpp"
#include "os/error_queue.hpp"
#include "os/files.hpp"
#include "os/interruption.hpp"
#include "timeline/events.hpp"
#include "timeline/sampler.hpp"

namespace gpuward::exporter {
namespace {

constexpr Seconds time_to_flush{5};
constexpr Seconds time_for_the_store{2.5};
constexpr Seconds time_for_a_slow_reader{24 * 3600}; // at the end of a counted run, such as `--once | less`

Result<> validate(const config::MonitorSettings& settings) {
    if (settings.interval < Seconds{0.0001}) return fail_usage("the interval must be at least 0.1ms");
    constexpr std::string_view letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789";
    const std::string& prefix = settings.amd_prefix;
    if (prefix.find_first_not_of(letters) != std::string::npos || prefix.find_first_of("0123456789") == 0 ||
        prefix.starts_with("gpuward_")) {
        return fail_usage("'{}' cannot be the prefix of AMD's metric names; use one such as amd_", prefix);
    }
    return {};
}

timeline::SamplingPlan plan_for(const config::Settings& settings, const health::Checker& checker) {
    const Seconds interval = settings.monitor.interval;
    // A site that switches their check off does not want the adapters touched.
    const Needs adapter_needs =
        wants_any(checker.request().needs, Needs::adapter_errors) ? Needs::adapter_traffic : Needs::nothing;
    auto plan = timeline::monitoring_plan(
        all_gpu_needs | availability_needs | adapter_needs | Needs::allocations | Needs::past | checker.request().needs,
        interval);
    if (settings.history.enabled) plan.request.needs |= Needs::process_ranks;
    plan.request.gres_file = settings.slurm.gres_conf;
    plan.request.timeout = settings.read_timeout;
    plan.request.remembers = settings.history.enabled;
    plan.slow_interval = settings.monitor.slow_interval.value_or(std::min(plan.slow_interval, 30 * interval));
    plan.trusts_containers = settings.trust_containers;
    return plan;
}

std::vector<std::string> problems_of(const Snapshot& snapshot) {
    if (snapshot.gpus.empty()) return {explain_no_gpus(snapshot)};
    std::vector<std::string> problems = snapshot.errors;
    problems.insert(problems.end(), snapshot.notes.begin(), snapshot.notes.end());
    if (!snapshot.past.set_aside.empty())
        problems.push_back("history: a damaged one was set aside as " + snapshot.past.set_aside);
    return problems;
}

class Monitor {
public:
    explicit Monitor(const MonitorRequest& request)
        : request_(request),
          collector_(request.origin),
          recorder_(request.origin, request.count != 1),
          sampler_(collector_, {}, request.selectors),
          endpoint_(request.origin, !request.selectors.empty()) {}

    Result<int> run() {
        if (const auto loaded = load(); !loaded) return pass_on(loaded);
        const auto ran = sampler_.run([this](Deadline due) { return wait_until(due); },
                                      [this](Result<timeline::Sample> sample) { return consume(std::move(sample)); });
        if (!ran) return pass_on(ran);
        return finish();
    }

private:
    timeline::Wake wait_until(Deadline due) {
        exchange_with_store(std::min(due, deadline_after(time_for_the_store)));
        const int signal = signals_.wait_until(due);
        if (signal == SIGHUP) reload();
        const bool has_no_reader = settings_.monitor.listen.empty() && publisher_.all_closed();
        if (signal == SIGTERM || signal == SIGINT || has_no_reader) return timeline::Wake::stop;
        return signal != 0 ? timeline::Wake::early : timeline::Wake::due;
    }

    /// The store learns which records have arrived, and says which are still owed.
    void exchange_with_store(Deadline deadline) {
        if (status_.samples == 0) return; // a record's id has the host's name, which only a sample gives
        for (const history::Receipt& receipt : courier_.take_receipts()) recorder_.note_delivered(receipt);
        courier_.send(recorder_.exchange(publisher_.job_sinks(), courier_.busy_sinks(), deadline), host_);
        status_.history_working = recorder_.is_working();
    }

    bool has_enough() const {
        return request_.count &&
               status_.samples + status_.failed_samples >= static_cast<std::uint64_t>(*request_.count);
    }

    /// If any part of the new settings fails, the old ones stay in force.
    Result<> load() {
        auto loaded = request_.load_settings();
        if (!loaded) return pass_on(loaded);
        const MistakesThatMatter mistakes = weigh(loaded->mistakes);
        if (mistakes.to_output) return fail("{}", *mistakes.to_output);
        if (mistakes.to_verdicts) {
            if (checker_ && !status_.unjudged_for) return fail("{}", *mistakes.to_verdicts);
            loaded->settings.checks.rdma.enabled = false; // the site may have meant to keep us from the adapters
        }
        config::MonitorSettings& wanted = loaded->settings.monitor;
        if (const auto valid = validate(wanted); !valid) return valid;
        if (wanted.listen.empty() && !names_a_sink(wanted)) wanted.jsonl = {"-"};

        // This forks, so it comes before the sinks and the server start their threads.
        if (!wanted.listen.empty() && loaded->settings.history.enabled) endpoint_.prepare_for_the_past();
        auto applied = endpoint_.move_to(wanted.listen);
        if (applied) applied = publisher_.configure(wanted, own_environment());
        if (!applied) {
            if (const auto back = endpoint_.move_to(settings_.monitor.listen); !back) os::tell(back.error().message);
            return applied;
        }
        for (const config::Mistake& mistake : loaded->mistakes) os::tell(mistake.message);
        if (!loaded->mistakes.empty()) {
            os::tell(mistakes.to_verdicts ? "every verdict is unknown until the config file is mended"
                                          : "going on, since the monitor does not use those settings");
        }
        status_.config_loaded = loaded->mistakes.empty();
        status_.unjudged_for = mistakes.to_verdicts;
        settings_ = std::move(loaded->settings);
        recorder_.configure(settings_.history, settings_.monitor.interval);
        checker_.emplace(settings_);
        sampler_.set_plan(plan_for(settings_, *checker_));
        return {};
    }

    void reload() {
        const auto loaded = load();
        if (!loaded) status_.config_loaded = false;
        os::tell(loaded ? "settings reloaded" : loaded.error().message + "; keeping the settings in force");
        sampler_.make_next_due(); // so that every output shows the outcome at once
    }

    /// Fails only where going on is pointless.
    Result<bool> consume(Result<timeline::Sample> taken) {
        if (!taken) {
            if (request_.count == 1) return pass_on(taken);
            ++status_.failed_samples;
            recorder_.note_failed_sample();
            tell_new({taken.error().message});
            publish(nullptr, taken.error().message);
            return !has_enough();
        }
        const auto sample = std::make_shared<timeline::Sample>(std::move(*taken));
        Snapshot& snapshot = sample->report.snapshot;
        // A monitor that runs until stopped waits for GPUs to appear.
        const bool is_first = status_.samples == 0;
        if (is_first && request_.count && snapshot.gpus.empty()) return fail("{}", explain_no_gpus(snapshot));
        if (is_first && sample->selection_error) return Failure(*sample->selection_error);
        std::vector<std::string> problems = problems_of(snapshot);
        if (sample->selection_error) problems.push_back(sample->selection_error->message);
        tell_new(std::move(problems));

        host_ = snapshot.host;
        checks::add_availability(snapshot, settings_);
        sample->report = status_.unjudged_for
                             ? unjudged_report(std::move(snapshot), sample->gpus.size(), *status_.unjudged_for)
                             : checker_->judge(std::move(snapshot), sample->gpus);
        sample->duration = Clock::now() - sample->taken; // with the checks
        status_.last_success = sample->taken;
        ++status_.samples;
        publish(sample, {});
        publisher_.publish_records(check_records(verdict_watch_.observe(sample->report)), host_);
        recorder_.add(*sample);
        return !has_enough();
    }

    void publish(const std::shared_ptr<const timeline::Sample>& sample, const std::string& problem) {
        status_.skipped_samples = sampler_.skipped();
        status_.interval = settings_.monitor.interval;
        status_.sinks = publisher_.counts();
        publisher_.publish_sample(sample.get(), status_);
        endpoint_.post(sample, status_, settings_, problem);
    }

    void tell_new(std::vector<std::string> problems) {
        for (const std::string& problem : problems) {
            if (std::ranges::count(told_, problem) == 0) os::tell(problem);
        }
        told_ = std::move(problems);
    }

    int finish() {
        recorder_.stop();
        exchange_with_store(deadline_after(time_for_the_store));
        if (has_enough()) signals_.release(); // a signal may end the wait for a slow reader
        const bool only_stdout = status_.sinks.size() == 1 && status_.sinks.front().sink == "stdout";
        const bool delivered =
            publisher_.finish(deadline_after(has_enough() && only_stdout ? time_for_a_slow_reader : time_to_flush));
        for (const history::Receipt& receipt : courier_.take_receipts()) recorder_.note_delivered(receipt);
        if (status_.samples > 0) recorder_.exchange(publisher_.job_sinks(), {}, deadline_after(time_for_the_store));
        return !has_enough() || (delivered && status_.samples > 0) ? 0 : 1;
    }

    const MonitorRequest& request_;
    // These four come before any member that starts a thread.
    os::HeldSignals muted_signals_{SIGPIPE}; // a log reader that leaves must not end the monitor
    os::HeldSignals signals_{SIGTERM, SIGINT, SIGHUP, receipt_signal};
    sources::Collector collector_;
    history::Recorder recorder_;
    timeline::Sampler sampler_;
    config::Settings settings_;
    std::optional<health::Checker> checker_;
    timeline::VerdictWatch verdict_watch_;
    MonitorStatus status_;
    std::string host_;
    std::vector<std::string> told_;
    Publisher publisher_;
    Courier courier_{publisher_};
    Endpoint endpoint_;
};

} // namespace

Result<int> run_monitor(const MonitorRequest& request) {
#ifdef M_ARENA_MAX
    ::mallopt(M_ARENA_MAX, 2); // otherwise each thread keeps a heap as large as the largest sample that it ever read
#endif
    os::queue_errors();
    return Monitor(request).run();
}

} // namespace gpuward::exporter
