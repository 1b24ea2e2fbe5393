#include "base/text.hpp"
#include "compat/gcm/log.hpp"
#include "compat/gcm/subcommand.hpp"
#include "compat/gcm/window.hpp"
#include "config/settings.hpp"
#include "os/error_queue.hpp"
#include "os/files.hpp"
#include "os/interruption.hpp"
#include "timeline/sampler.hpp"

namespace gpuward::gcm {
namespace {

constexpr Seconds environment_wait{5};

std::string published_host(const sources::Origin& origin) {
    std::string host = origin.host_name();
    constexpr std::string_view dropped = ".maas";
    return contains(host, dropped) ? host.erase(host.find(dropped), dropped.size()) : host;
}

/// Samples without a pause, and publishes once a cycle.
class GcmMonitor {
public:
    explicit GcmMonitor(const Invocation& invocation)
        : invocation_(invocation),
          host_(published_host(invocation.origin)),
          collector_(invocation.origin),
          environments_(invocation.origin.root, environment_wait) {}

    Result<int> run() {
        const Values& values = invocation_.values;
        const auto log = Log::open(values, std::string(invocation_.name), host_);
        if (!log) return pass_on(log);
        const auto sink = open_sink(values);
        if (!sink) return pass_on(sink);
        const Seconds step(*values.number("collect_interval"));
        const Seconds first_window(*values.number("push_interval"));
        const Seconds cycle = std::max(first_window, Seconds(*values.number("interval")));
        auto plan = timeline::monitoring_plan(window_needs | Needs::host_memory, step);
        plan.trusts_containers =
            config::load_settings(std::nullopt, os::host_name()).value_or(config::Settings()).trust_containers;

        const auto push = [&] {
            if (window_.empty()) return;
            std::exchange(window_, {}).publish(**sink, host_, ram_used_share_);
            log->write(Level::debug, "published a window");
        };
        Seconds until_push = first_window;
        bool is_first = true;
        const auto consume = [&](const Result<timeline::Sample>& sample) -> Result<bool> {
            const Result<> added = sample ? add(*sample) : pass_on(sample);
            if (std::exchange(is_first, false) && !added) return pass_on(added);
            if (!added) log->write(Level::error, added.error().message);
            const bool is_due = until_push <= Seconds(0);
            if (is_due) push();
            until_push += (is_due ? std::max(cycle, step) : Seconds(0)) - step;
            return !(is_due && values.is_on("once")) && os::print_failure() == 0;
        };
        const auto ran =
            timeline::Sampler(collector_, plan).run([this](Deadline due) { return wait_until(due); }, consume);
        if (!ran) return pass_on(ran);
        push();
        return (*sink)->finish() ? 0 : 1;
    }

private:
    timeline::Wake wait_until(Deadline due) const {
        const int signal = signals_.wait_until(due);
        if (signal == SIGHUP) return timeline::Wake::early; // there are no settings to reload
        return signal == 0 ? timeline::Wake::due : timeline::Wake::stop;
    }

    Result<> add(const timeline::Sample& sample) {
        const auto gpus = gpus_served_by(invocation_.name, sample.snapshot());
        if (!gpus) return pass_on(gpus);
        ram_used_share_ = sample.snapshot().host_load.memory_used_share();
        for (const Gpu* gpu : *gpus) window_.add(sample, *gpu, environments_);
        return {};
    }

    const Invocation& invocation_;
    std::string host_;
    sources::Collector collector_;
    sources::EnvironmentReader environments_; // forks a worker, so it is made before the sink's threads
    os::HeldSignals muted_signals_{SIGPIPE};  // so that a reader that leaves is an error to handle
    os::HeldSignals signals_{SIGTERM, SIGINT, SIGHUP};
    Window window_;
    Reading<double> ram_used_share_; // in the last sample
};

} // namespace

std::vector<Parameter> monitor_parameters(std::string_view /*name*/) {
    return {
        {{"sink", 0, "NAME", "stdout, file, otel or do_nothing"}, Kind::text, "stdout"},
        sink_options_parameter,
        {{"collect-interval", 0, "SECONDS", "time between samples"}, Kind::count, "10"},
        {{"push-interval", 0, "SECONDS", "time until the first push"}, Kind::count, "60"},
        {{"interval", 0, "SECONDS", "time between pushes, if longer than that"}, Kind::count, "90"},
        {{"once", 0, "", "end after one push"}, Kind::boolean},
        log_level_parameter,
        {{"log-folder", 0, "DIR", "where the log goes"}, Kind::text, "sacct_running_logs"},
        {{"stdout", 0, "", "log to standard output"}, Kind::boolean},
        {{"cluster", 0, "NAME", "accepted, and unused as in GCM"}},
        {{"heterogeneous-cluster-v1", 0, "", "likewise"}, Kind::boolean},
    };
}

Result<int> run_monitor(const Invocation& invocation) {
    if (invocation.values.count("collect_interval") < 1 || invocation.values.count("push_interval") < 1) {
        return fail_usage("--collect-interval and --push-interval must be at least 1");
    }
    os::queue_errors();
    return GcmMonitor(invocation).run();
}

} // namespace gpuward::gcm
