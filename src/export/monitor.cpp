#include "export/monitor.hpp"

#include <malloc.h>

#include <algorithm>

#include "actions/pin/leases.hpp"
#include "export/check_records.hpp"
#include "export/gpu_filter.hpp"
#include "export/http/endpoint.hpp"
#include "export/jobs/ledger.hpp"
#include "export/pacer.hpp"
#include "export/publisher.hpp"
#include "export/sampler.hpp"
#include "health/checker.hpp"
#include "os/files.hpp"

namespace gpuward::exporter {
namespace {

constexpr Seconds time_to_flush{5};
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

Sampler::Plan plan_for(const config::Settings& settings, const health::Checker& checker) {
    const Seconds interval = settings.monitor.interval;
    const Seconds slow = settings.monitor.slow_interval.value_or(std::min(Seconds{60}, 30 * interval));
    return {.needs = Sampler::Plan().needs | checker.needs(),
            .timeout = settings.read_timeout,
            .slow_interval = slow - interval / 2}; // or a sample that came a moment early would put them off by one
}

std::vector<std::string> problems_of(const Snapshot& snapshot) {
    if (snapshot.gpus.empty()) return {sources::explain_no_gpus(snapshot)};
    std::vector<std::string> problems = snapshot.errors;
    problems.insert(problems.end(), snapshot.notes.begin(), snapshot.notes.end());
    return problems;
}

class Monitor {
public:
    explicit Monitor(const MonitorRequest& request)
        : request_(request), sampler_(request.origin), filter_(request.selectors) {}

    Result<int> run() {
        if (const auto loaded = load(); !loaded) return pass_on(loaded);
        bool stopped = false;
        while (!stopped && !has_enough()) {
            const Pacer::Event event = pacer_.wait(settings_.monitor.interval);
            stopped = event == Pacer::Event::stop || (settings_.monitor.listen.empty() && publisher_.all_closed());
            if (event == Pacer::Event::reload) reload();
            if (event != Pacer::Event::due || stopped) continue;
            if (const auto stepped = step(); !stepped) return pass_on(stepped);
        }
        return finish(stopped);
    }

private:
    bool has_enough() const {
        return request_.count &&
               vitals_.samples + vitals_.failed_samples >= static_cast<std::uint64_t>(*request_.count);
    }

    /// All or nothing.
    Result<> load() {
        auto settings = request_.load_settings();
        if (!settings) return pass_on(settings);
        config::MonitorSettings& wanted = settings->monitor;
        if (const auto valid = validate(wanted); !valid) return valid;
        if (wanted.listen.empty() && !names_a_sink(wanted)) wanted.jsonl = {"-"};

        auto applied = endpoint_.move_to(wanted.listen);
        if (applied) applied = publisher_.configure(wanted, own_environment());
        if (!applied) {
            if (const auto back = endpoint_.move_to(settings_.monitor.listen); !back) os::tell(back.error().message);
            return applied;
        }
        settings_ = std::move(*settings);
        checker_.emplace(request_.origin, settings_, health::CheckRequest{.state_folder = request_.state_folder});
        sampler_.forget();
        return {};
    }

    void reload() {
        const auto loaded = load();
        vitals_.config_loaded = loaded.has_value();
        os::tell(loaded ? "settings reloaded" : loaded.error().message + "; keeping the settings in force");
        pacer_.restart(); // so that every output shows the outcome at once
    }

    /// Fails only where going on is pointless.
    Result<> step() {
        const Clock::time_point began = Clock::now();
        auto snapshot = sampler_.take(plan_for(settings_, *checker_));
        if (!snapshot) {
            if (request_.count == 1) return pass_on(snapshot);
            ++vitals_.failed_samples;
            ledger_.note_failed_sample();
            tell_new({snapshot.error().message});
            publish(nullptr, snapshot.error().message);
            return {};
        }
        // A monitor that runs until stopped waits for GPUs to appear.
        const bool is_first = vitals_.samples == 0;
        if (is_first && request_.count && snapshot->gpus.empty())
            return fail("{}", sources::explain_no_gpus(*snapshot));
        std::vector<std::string> problems = problems_of(*snapshot);
        if (auto chosen = filter_.follow(snapshot->gpus); !chosen) {
            if (is_first) return chosen;
            problems.push_back(chosen.error().message);
        }
        tell_new(std::move(problems));

        if (settings_.trust_containers) trust_containers(snapshot->processes);
        pin::add_leases(*snapshot, request_.origin);
        auto sample = std::make_shared<Sample>();
        sample->gpus = filter_.apply(snapshot->gpus);
        sample->report =
            checker_->judge(std::move(*snapshot), filter_.is_set() ? std::optional(sample->gpus) : std::nullopt);
        sample->taken = vitals_.last_success = began;
        sample->slow_taken = sampler_.slow_time();
        sample->duration = Clock::now() - began;
        ++vitals_.samples;
        host_ = sample->snapshot().host;
        publish(sample, {});
        publisher_.publish_records(check_watch_.changes(sample->report), host_);
        publisher_.publish_records(ledger_.observe(*sample), host_);
        return {};
    }

    void publish(const std::shared_ptr<const Sample>& sample, const std::string& problem) {
        vitals_.skipped_samples = pacer_.skipped();
        vitals_.interval = settings_.monitor.interval;
        vitals_.sinks = publisher_.counts();
        publisher_.publish_sample(sample.get(), vitals_);
        endpoint_.post(sample, vitals_, settings_, problem);
    }

    void tell_new(std::vector<std::string> problems) {
        for (const std::string& problem : problems) {
            if (std::ranges::count(told_, problem) == 0) os::tell(problem);
        }
        told_ = std::move(problems);
    }

    int finish(bool stopped) {
        if (request_.count != 1) publisher_.publish_records(ledger_.close_all(), host_);
        if (stopped) {
            publisher_.finish(deadline_after(time_to_flush));
            return 0;
        }
        pacer_.release_signals();
        const bool only_stdout = vitals_.sinks.size() == 1 && vitals_.sinks.front().sink == "stdout";
        const bool delivered = publisher_.finish(deadline_after(only_stdout ? time_for_a_slow_reader : time_to_flush));
        return delivered && vitals_.samples > 0 ? 0 : 1;
    }

    const MonitorRequest& request_;
    Pacer pacer_;     // first, so that the worker and every thread inherit its signal mask
    Sampler sampler_; // before any thread
    config::Settings settings_;
    std::optional<health::Checker> checker_;
    GpuFilter filter_;
    Ledger ledger_;
    CheckWatch check_watch_;
    Vitals vitals_;
    std::string host_;
    std::vector<std::string> told_;
    Publisher publisher_;
    Endpoint endpoint_;
};

} // namespace

Result<int> run_monitor(const MonitorRequest& request) {
#ifdef M_ARENA_MAX
    ::mallopt(M_ARENA_MAX, 2); // or each thread keeps a heap as large as the largest sample that it ever read
#endif
    return Monitor(request).run();
}

} // namespace gpuward::exporter
