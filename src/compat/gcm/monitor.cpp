#include "base/text.hpp"
#include "compat/gcm/log.hpp"
#include "compat/gcm/subcommand.hpp"
#include "compat/gcm/window.hpp"
#include "config/settings.hpp"
#include "export/pacer.hpp"
#include "export/sampler.hpp"
#include "os/files.hpp"

namespace gpuward::gcm {
namespace {

Reading<double> used_share_of_ram(const os::Folder& root) {
    std::optional<std::uint64_t> total, available;
    const std::string figures = root.read("proc/meminfo").value_or("");
    for (std::string_view line : split_lines(figures)) {
        const std::string_view name = take_word(line);
        if (name == "MemTotal:") total = parse_unsigned(take_word(line));
        if (name == "MemAvailable:") available = parse_unsigned(take_word(line));
    }
    if (!total || !available || *total == 0) return Missing::invalid;
    return 1 - static_cast<double>(*available) / static_cast<double>(*total);
}

std::string published_host(const sources::Origin& origin) {
    std::string host = origin.host_name();
    constexpr std::string_view dropped = ".maas";
    return contains(host, dropped) ? host.erase(host.find(dropped), dropped.size()) : host;
}

/// Samples without a pause, and publishes once a cycle.
class MonitorLoop {
public:
    explicit MonitorLoop(const Invocation& invocation)
        : invocation_(invocation),
          host_(published_host(invocation.origin)),
          sampler_(invocation.origin),
          describer_(invocation.origin.root) {}

    Result<int> run() {
        const Values& values = invocation_.values;
        const auto log = Log::open(values, std::string(invocation_.name), host_);
        if (!log) return pass_on(log);
        const auto sink = open_sink(values);
        if (!sink) return pass_on(sink);
        const Seconds step(*values.number("collect_interval"));
        const Seconds first_window(*values.number("push_interval"));
        const Seconds cycle = std::max(first_window, Seconds(*values.number("interval")));

        Seconds until_push = first_window;
        for (bool first = true, last = false; !last; first = false) {
            const auto event = pacer_.wait(step);
            if (event == exporter::Pacer::Event::reload) continue;
            const auto sampled = event == exporter::Pacer::Event::due ? sample() : Result<>();
            if (!sampled && first) return pass_on(sampled);
            if (!sampled) log->write(Level::error, sampled.error().message);
            const bool is_due = until_push <= Seconds(0);
            last =
                event == exporter::Pacer::Event::stop || (is_due && values.is_on("once")) || os::print_failure() != 0;
            if ((is_due || last) && !window_.empty()) {
                std::exchange(window_, {}).publish(**sink, host_, used_share_of_ram(invocation_.origin.root));
                log->write(Level::debug, "published a window");
            }
            until_push += (is_due ? std::max(cycle, step) : Seconds(0)) - step;
        }
        return (*sink)->finish() ? 0 : 1;
    }

private:
    Result<> sample() {
        auto snapshot = sampler_.take({window_needs});
        if (snapshot && trusts_containers_) trust_containers(snapshot->processes);
        if (!snapshot) return pass_on(snapshot);
        const auto gpus = gpus_served_by(invocation_.name, *snapshot);
        if (!gpus) return pass_on(gpus);
        for (const Gpu* gpu : *gpus) window_.add(*snapshot, *gpu, describer_);
        return {};
    }

    const Invocation& invocation_;
    bool trusts_containers_ = config::load_settings(std::nullopt).value_or(config::Settings()).trust_containers;
    std::string host_;
    exporter::Sampler sampler_;
    JobDescriber describer_;
    exporter::Pacer pacer_;
    Window window_;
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
    return MonitorLoop(invocation).run();
}

} // namespace gpuward::gcm
