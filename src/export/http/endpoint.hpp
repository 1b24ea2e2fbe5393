#pragma once

#include <memory>
#include <optional>
#include <string>

#include "export/http/listener.hpp"
#include "export/http/site.hpp"

namespace gpuward::exporter {

/// The site, on an address that a reload may change.
class Endpoint {
public:
    /// `is_selective` says that --gpus was given, so that the past of other GPUs is withheld.
    Endpoint(const sources::Origin& origin, bool is_selective) : site_(origin, is_selective) {}

    void prepare_for_the_past() { site_.prepare_for_the_past(); }
    /// An empty address stops serving. After a failure it may listen nowhere, so the caller should move it back.
    Result<> move_to(const std::string& address);
    /// Serving begins with the first post, so that an early client waits for data and is not told there is none.
    void post(std::shared_ptr<const timeline::Sample> sample, const MonitorStatus& status,
              const config::Settings& settings, const std::string& problem);

private:
    std::string address_;
    Site site_;
    std::optional<Listener> listener_; // until it is served
    std::unique_ptr<HttpServer> server_;
};

} // namespace gpuward::exporter
