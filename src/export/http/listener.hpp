#pragma once

#include <string>

#include "base/result.hpp"
#include "os/fd.hpp"

namespace gpuward::exporter {

struct ListenAddress {
    std::string host;
    std::uint16_t port = 0; // 0 for any free one
};

/// "9477" and ":9477" mean loopback; else "0.0.0.0:9477", "[::]:9477" or "name:9477".
Result<ListenAddress> parse_listen_address(std::string_view text);

struct Listener {
    os::Fd socket;
    bool is_ipv6 = false;
    std::string url; // with the port that it really has
};

Result<Listener> listen_on(const ListenAddress& address);

} // namespace gpuward::exporter
