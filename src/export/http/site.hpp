#pragma once

#include <memory>
#include <mutex>

#include "config/settings.hpp"
#include "export/http/past_desk.hpp"
#include "export/http/server.hpp"
#include "export/monitor_status.hpp"
#include "timeline/history.hpp"
#include "timeline/sample.hpp"

namespace gpuward::exporter {

/// What the server serves. The sampling thread posts to it; an answer is made from the last post or by the
/// history's worker, and reads no GPU.
class Site {
public:
    Site(const sources::Origin& origin, bool is_selective) : past_(origin, is_selective) {}

    void prepare_for_the_past() { past_.prepare(); }
    /// `sample` is null where none could be taken, and `problem` then says why.
    void post(std::shared_ptr<const timeline::Sample> sample, const MonitorStatus& status,
              const config::Settings& settings, const std::string& problem);
    std::optional<HttpResponse> respond(const HttpRequest& asked, const HttpServer::Reply& later);

private:
    static constexpr std::size_t samples_in_charts = 180; // so that the page opens with its charts drawn

    struct Posted {
        std::shared_ptr<const timeline::Sample> sample;
        MonitorStatus status;
        config::MonitorSettings settings;
        bool keeps_history = false;
        Seconds fresh_for{};
        std::string problem;
    };

    Posted current() const;
    HttpResponse from_memory(std::string_view path) const;
    void add_to_charts(const timeline::Sample& sample, Seconds interval);

    mutable std::mutex mutex_;
    Posted posted_;
    std::shared_ptr<const timeline::Sample> last_good_;
    timeline::History history_{samples_in_charts};
    PastDesk past_;
};

} // namespace gpuward::exporter
