#include "export/http/endpoint.hpp"

#include "os/files.hpp"

namespace gpuward::exporter {

Result<> Endpoint::move_to(const std::string& address) {
    if (address == address_) return {};
    const auto parsed = address.empty() ? ListenAddress{} : parse_listen_address(address);
    if (!parsed) return pass_on(parsed);
    // The old socket goes first: the new address may have the same port.
    server_.reset();
    listener_.reset();
    address_.clear();
    if (address.empty()) return {};
    auto opened = listen_on(*parsed);
    if (!opened) return pass_on(opened);
    listener_ = std::move(*opened);
    address_ = address;
    return {};
}

void Endpoint::post(std::shared_ptr<const timeline::Sample> sample, const MonitorStatus& status,
                    const config::Settings& settings, const std::string& problem) {
    if (address_.empty()) return;
    site_.post(std::move(sample), status, settings, problem);
    if (!listener_) return;
    server_ = std::make_unique<HttpServer>(listener_->socket.release(), listener_->is_ipv6,
                                           std::bind_front(&Site::respond, &site_));
    os::tell("listening on " + listener_->url);
    listener_.reset();
}

} // namespace gpuward::exporter
