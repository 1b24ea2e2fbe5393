#pragma once

#include <memory>
#include <mutex>

#include "config/settings.hpp"
#include "export/http/server.hpp"
#include "export/monitor_status.hpp"
#include "timeline/history.hpp"
#include "timeline/sample.hpp"

namespace gpuward::exporter {

/// What the server serves. The sampling thread posts to it; an answer is made from the last post, and reads no GPU.
class Site {
public:
    /// `sample` is null where none could be taken, and `problem` then says why.
    void post(std::shared_ptr<const timeline::Sample> sample, const MonitorStatus& status,
              const config::Settings& settings, const std::string& problem);
    HttpResponse respond(std::string_view path) const;

private:
    struct Posted {
        std::shared_ptr<const timeline::Sample> sample;
        MonitorStatus status;
        config::MonitorSettings settings;
        Seconds fresh_for{};
        std::string problem;
    };

    Posted current() const;

    mutable std::mutex mutex_;
    Posted posted_;
    timeline::History history_{180}; // the last few minutes, so that the page opens with its charts drawn
};

} // namespace gpuward::exporter
