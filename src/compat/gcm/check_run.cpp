#include "compat/gcm/check_run.hpp"

#include "base/environment.hpp"
#include "base/text.hpp"
#include "os/files.hpp"

namespace gpuward::gcm {
namespace {

double unix_seconds(WallTime time) {
    return Seconds(time.time_since_epoch()).count();
}

} // namespace

std::string_view exit_code_name(Status status) {
    constexpr std::string_view names[] = {"ExitCode.OK", "ExitCode.WARN", "ExitCode.CRITICAL", "ExitCode.UNKNOWN"};
    return names[static_cast<int>(status)];
}

Outcome disabled_outcome(std::string_view record_name) {
    return {Status::ok, fmt::format("{} is disabled by killswitch.", record_name)};
}

std::vector<Parameter> common_check_parameters() {
    return {
        log_level_parameter,
        {{"log-folder", 0, "DIR", "where the log goes"}, Kind::text, "healthchecks"},
        {{"sink", 0, "NAME", "do_nothing, stdout, file or otel"}, Kind::text, "do_nothing"},
        sink_options_parameter,
        {{"verbose-out", 0, "", "print the status and its message, whatever the type"}, Kind::boolean},
        {{"heterogeneous-cluster-v1", 0, "", "add the host name's first part to derived_cluster"}, Kind::boolean},
    };
}

CheckRun::CheckRun(const Invocation& invocation, std::string name, Log log)
    : invocation_(invocation),
      name_(std::move(name)),
      type_(invocation.values.text("type")),
      host_(invocation.origin.host_name()),
      log_(std::move(log)) {}

Result<CheckRun> CheckRun::begin(const Invocation& invocation, std::string name) {
    const std::string type = invocation.values.text("type");
    if (type != "prolog" && type != "epilog" && type != "nagios" && type != "app") {
        return fail_usage("the type is prolog, epilog, nagios or app, not '{}'", type);
    }
    auto log = Log::open(invocation.values, type, os::host_name());
    if (!log) return pass_on(log);
    CheckRun run(invocation, std::move(name), std::move(*log));
    if (auto sink = open_sink(invocation.values)) {
        run.sink_ = std::move(*sink);
    } else {
        os::tell("no record is written: " + sink.error().message);
        run.log_.write(Level::error, sink.error().message);
    }
    return run;
}

Result<bool> CheckRun::is_disabled(std::string_view kill_switch) const {
    const std::string& path = invocation_.features_file;
    if (path.empty()) return false;
    const auto document = os::read_user_text(path, 1 * MiB).and_then([&](const std::string& text) {
        return config::parse_toml(text, path);
    });
    if (!document) return fail_usage("--features-config: {}", document.error().message);
    const config::Toml* features = document->find("HealthChecksFeatures");
    const config::Toml* value = features != nullptr ? features->find(fmt::format("disable_{}", kill_switch)) : nullptr;
    if (value == nullptr) return false;
    if (!value->is(config::Toml::Kind::boolean))
        return fail_usage("{}:{}: {} must be true or false", path, value->line, value->key);
    return value->text == "true";
}

void CheckRun::record(std::string_view check, const Outcome& outcome, WallTime started, Record extra) {
    constexpr Level levels[] = {Level::info, Level::warning, Level::critical, Level::error};
    log_.write(levels[static_cast<int>(outcome.status)], outcome.message);
    if (!sink_) return;
    const std::string cluster = invocation_.values.text("cluster");
    const bool by_host = invocation_.values.is_on("heterogeneous_cluster_v1");
    const auto job = is_about_a_job() ? parse_signed(own_variable("SLURM_JOB_ID").value_or("")) : 0;
    const WallTime now = std::chrono::system_clock::now();
    Record fields{
        {"node", host_},
        {"cluster", cluster},
        {"derived_cluster", by_host ? cluster + '.' + host_.substr(0, host_.find('-')) : cluster},
        {"health_check", std::string(check)},
        {"type", type_},
        {"result", static_cast<std::int64_t>(outcome.status)},
        {"_msg", outcome.message + (job ? "" : "SLURM_JOB_ID is not set, so job_id is 0.\n")},
        {"job_id", job.value_or(0)},
        {"start_time", unix_seconds(started)},
        {"end_time", unix_seconds(now)},
    };
    std::move(extra.begin(), extra.end(), std::back_inserter(fields));
    sink_->write(RecordType::log, {&fields, 1}, now);
}

void CheckRun::print_status(const Outcome& outcome) const {
    constexpr std::string_view words[] = {"OK", "WARNING", "CRITICAL", "UNKNOWN"};
    const std::string status = fmt::format("{} - {}", words[static_cast<int>(outcome.status)], name_);
    if (type_ == "app" || invocation_.values.is_on("verbose_out")) {
        os::print(fmt::format("{}. {}\n", status, outcome.message));
    } else if (type_ == "nagios") {
        os::print(status + '\n');
    }
}

int CheckRun::finish(Status status) {
    if (sink_ && !sink_->finish()) log_.write(Level::error, "some records did not reach the sink");
    log_.write(Level::info, fmt::format("{} ended with {}", name_, exit_code_name(status)));
    return static_cast<int>(status);
}

} // namespace gpuward::gcm
