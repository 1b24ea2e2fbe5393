#include "export/http/site.hpp"

#include <algorithm>
#include <array>

#include "base/json_writer.hpp"
#include "base/rounding.hpp"
#include "base/text.hpp"
#include "export/http/blind_spot.hpp"
#include "export/http/live_json.hpp"
#include "export/http/responses.hpp"
#include "export/prometheus/metrics.hpp"
#include "render/check_views.hpp"
#include "render/status_json.hpp"

namespace gpuward::exporter {
namespace {

constexpr std::array history_keys{"busy_percent", "memory_used_bytes", "temperature_c", "power_w"};

timeline::History::DeviceValues page_values(const timeline::Sample& sample) {
    const auto number = [](const auto& reading) { return reading ? std::optional<double>(*reading) : std::nullopt; };
    timeline::History::DeviceValues values;
    for (const Gpu* gpu : sample.selected_devices()) {
        const auto memory = gpu->partition ? gpu->device_memory_used_bytes : gpu->memory_used_bytes;
        values[gpu->device_id()] = {number(gpu->busy_percent), number(memory), number(gpu->temperature_c()),
                                    number(gpu->power_w)};
    }
    return values;
}

std::string history_json(const timeline::History& history, Seconds interval) {
    JsonWriter json;
    json.begin_object().member("schema", 1).member("interval_s", interval.count()).key("times_ms").begin_array();
    for (const WallTime time : history.times()) {
        json.value(unix_milliseconds(time));
    }
    json.end_array().key("devices").begin_object();
    for (const auto& [id, series] : history.devices()) {
        json.key(id).begin_object();
        for (std::size_t column = 0; column < history_keys.size(); ++column) {
            json.key(history_keys[column]).begin_array();
            for (const auto value : series[column]) value ? json.value(rounded(*value * 10.0) / 10) : json.null();
            json.end_array();
        }
        json.end_object();
    }
    return json.end_object().end_object().finish();
}

} // namespace

void Site::post(std::shared_ptr<const timeline::Sample> sample, const MonitorStatus& status,
                const config::Settings& settings, const std::string& problem) {
    // One sample can wait out two reads that time out.
    const Seconds fresh_for = 3 * settings.monitor.interval + 2 * settings.read_timeout + Seconds{5};
    const std::lock_guard lock(mutex_);
    if (sample) {
        add_to_charts(*sample, std::max(settings.monitor.interval, posted_.settings.interval));
        last_good_ = sample;
    }
    posted_ = {std::move(sample), status, settings.monitor, settings.history.enabled, fresh_for, problem};
}

/// Where samples failed or were not taken, a moment without readings keeps a chart from drawing a line across.
void Site::add_to_charts(const timeline::Sample& sample, Seconds interval) {
    const WallTime time = sample.snapshot().time;
    if (last_good_) {
        const WallTime last = last_good_->snapshot().time;
        if (time < last) {
            history_ = timeline::History(samples_in_charts); // the clock was set back
        } else if (!posted_.sample || time - last > 2 * interval + Seconds(1)) {
            history_.add(last + (time - last) / 2, {});
        }
    }
    history_.add(time, page_values(sample));
}

Site::Posted Site::current() const {
    const std::lock_guard lock(mutex_);
    Posted posted = posted_;
    const Seconds age = Clock::now() - posted.status.last_success;
    if (posted.sample && age > posted.fresh_for) {
        posted.sample.reset();
        posted.problem = "the last sample was taken " + format_duration(age) + " ago";
    }
    return posted;
}

std::optional<HttpResponse> Site::respond(const HttpRequest& asked, const HttpServer::Reply& later) {
    if (!is_of_the_past(asked.path)) return from_memory(asked.path);
    auto request = parse_past_request(asked.path, asked.query);
    if (!request) return refusal(400, request.error().message);
    std::unique_lock lock(mutex_);
    if (!posted_.keeps_history) return refusal(404, "the history is off on this node, by history.enabled = false");
    // A port that was opened for Prometheus should not give away years of who ran what, and operators' notes.
    if (!asked.is_from_loopback && !posted_.settings.share_history)
        return refusal(403, "this node tells its history only on loopback, unless monitor.share_history = true");
    // The past is worth most when the present cannot be read, so an old sample will do to number the GPUs.
    std::shared_ptr<const timeline::Sample> sample = last_good_;
    lock.unlock();
    return past_.ask(std::move(*request), std::move(sample), later);
}

HttpResponse Site::from_memory(std::string_view path) const {
    if (path == "/") return page_response();
    const Posted now = current();
    if (path == "/metrics") {
        return {.content_type = "text/plain; version=0.0.4; charset=utf-8",
                .body = metrics_text(now.sample.get(), now.status, now.settings, Medium::scrape)};
    }
    if (path == "/api/history") {
        const std::lock_guard lock(mutex_);
        return json_response(history_json(history_, now.settings.interval));
    }
    constexpr std::string_view from_the_sample[] = {"/healthz",    "/readyz",     "/api/status",
                                                    "/api/checks", "/api/nagios", "/api/live"};
    if (std::ranges::count(from_the_sample, path) == 0) {
        return {.status = 404, .body = fmt::format("not found; try /, /metrics, {}\n", join(from_the_sample, ", "))};
    }
    if (!now.sample) return refusal(503, now.problem);
    if (path == "/readyz") {
        if (now.status.unjudged_for) return refusal(503, *now.status.unjudged_for);
        if (const auto blind_spot = blind_spot_in(*now.sample)) return refusal(503, *blind_spot);
    }
    if (path == "/api/nagios") return {.body = render::report_nagios(now.sample->report)};
    if (path == "/api/status") return json_response(render::status_json(now.sample->snapshot(), now.sample->gpus));
    if (path == "/api/checks") return json_response(render::report_json(now.sample->report));
    if (path == "/api/live") return json_response(live_json(*now.sample, now.keeps_history));
    return {.body = "ok\n"};
}

} // namespace gpuward::exporter
