#include "export/http/listener.hpp"

#include <netdb.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <cerrno>
#include <memory>

#include "base/text.hpp"

namespace gpuward::exporter {
namespace {

std::string host_and_port(const std::string& host, std::uint16_t port) {
    return contains(host, ":") ? fmt::format("[{}]:{}", host, port) : fmt::format("{}:{}", host, port);
}

std::uint16_t bound_port(int socket) {
    sockaddr_in6 address{}; // the port lies at the same place in both families
    socklen_t size = sizeof address;
    ::getsockname(socket, reinterpret_cast<sockaddr*>(&address), &size);
    return ntohs(address.sin6_port);
}

} // namespace

Result<ListenAddress> parse_listen_address(std::string_view text) {
    text = trim(text);
    const std::size_t colon = text.rfind(':');
    std::string_view host = colon == std::string_view::npos ? "" : text.substr(0, colon);
    const auto port = parse_unsigned(colon == std::string_view::npos ? text : text.substr(colon + 1));
    const bool bracketed = host.size() > 2 && host.starts_with('[') && host.ends_with(']');
    if (!port || *port > 65535 || (!bracketed && host.find_first_of(":[]/") != std::string_view::npos)) {
        return fail_usage("cannot listen on '{}': give a port, or an address such as 0.0.0.0:9477 or [::]:9477", text);
    }
    if (bracketed) host = host.substr(1, host.size() - 2);
    const bool loopback = host.empty() || equal_ignoring_case(host, "localhost");
    return ListenAddress{std::string(loopback ? "127.0.0.1" : host), static_cast<std::uint16_t>(*port)};
}

Result<Listener> listen_on(const ListenAddress& address) {
    const std::string action = "cannot listen on " + host_and_port(address.host, address.port);
    const addrinfo wanted{.ai_flags = AI_NUMERICSERV, .ai_family = AF_UNSPEC, .ai_socktype = SOCK_STREAM};
    addrinfo* first = nullptr;
    const int code = ::getaddrinfo(address.host.c_str(), std::to_string(address.port).c_str(), &wanted, &first);
    if (code != 0) return fail("{}: {}", action, ::gai_strerror(code));
    const std::unique_ptr<addrinfo, void (*)(addrinfo*)> found(first, &::freeaddrinfo);

    os::Fd socket(::socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
    const int on = 1;
    if (!socket || ::setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
        ::bind(socket.get(), found->ai_addr, found->ai_addrlen) != 0 || ::listen(socket.get(), SOMAXCONN) != 0) {
        return fail_system(errno, action);
    }
    std::string url = fmt::format("http://{}/", host_and_port(address.host, bound_port(socket.get())));
    return Listener{std::move(socket), found->ai_family == AF_INET6, std::move(url)};
}

} // namespace gpuward::exporter
