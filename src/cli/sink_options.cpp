#include "cli/sink_options.hpp"

#include <algorithm>

#include "export/publisher.hpp"
#include "os/files.hpp"

namespace gpuward::cli {

Result<> apply_sink_options(config::MonitorSettings& settings, const args::Arguments& arguments) {
    for (const args::Option& option : {jsonl_option, textfile_option, otlp_endpoint_option}) {
        if (std::ranges::count(arguments.all(option.name), "") > 0) return fail_usage("--{} is empty", option.name);
    }
    if (arguments.has("jsonl")) settings.jsonl = arguments.all("jsonl");
    settings.textfile = arguments.text("textfile").value_or(settings.textfile);
    settings.otlp_endpoint = arguments.text("otlp-endpoint").value_or(settings.otlp_endpoint);
    settings.otlp = settings.otlp || arguments.has("otlp");
    return {};
}

void send_report(const checks::Report& report, const config::Settings& settings, const args::Arguments& arguments) {
    // The file's sinks are the monitor's, which a check run by hand must not write to.
    config::MonitorSettings sinks;
    sinks.rotate_size = settings.monitor.rotate_size;
    sinks.rotate_keep = settings.monitor.rotate_keep;
    if (arguments.has("otlp")) sinks.otlp_endpoint = settings.monitor.otlp_endpoint;
    auto ready = apply_sink_options(sinks, arguments);
    if (ready && !exporter::names_a_sink(sinks)) return;

    exporter::Publisher publisher;
    if (ready) ready = publisher.configure(sinks, own_environment());
    if (!ready) return os::tell(ready.error().message);
    publisher.publish_report(report);
    publisher.finish(deadline_after(Seconds{5}));
}

} // namespace gpuward::cli
