#include "os/doorbell.hpp"

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <cstddef>

#include "os/raw_io.hpp"

namespace gpuward::os {
namespace {

class AbstractAddress {
public:
    explicit AbstractAddress(const std::string& name)
        : size_(offsetof(sockaddr_un, sun_path) + 1 + name.copy(address_.sun_path + 1, sizeof address_.sun_path - 1)) {}

    const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&address_); }
    socklen_t size() const { return static_cast<socklen_t>(size_); }

private:
    sockaddr_un address_{.sun_family = AF_UNIX, .sun_path = {}};
    std::size_t size_;
};

Fd local_socket(int type) {
    return Fd(::socket(AF_UNIX, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

} // namespace

std::optional<Doorbell> Doorbell::open(const std::string& name) {
    const AbstractAddress address(name);
    Doorbell made;
    made.bell_ = local_socket(SOCK_DGRAM);
    made.presence_ = local_socket(SOCK_STREAM);
    const bool is_open = ::bind(made.bell_.get(), address.get(), address.size()) == 0 &&
                         ::bind(made.presence_.get(), address.get(), address.size()) == 0 &&
                         ::listen(made.presence_.get(), SOMAXCONN) == 0;
    return is_open ? std::optional(std::move(made)) : std::nullopt;
}

void Doorbell::ring(const std::string& name) {
    // Rings that nobody has answered yet count against the socket that sent them, so each has its own.
    const AbstractAddress address(name);
    ::sendto(local_socket(SOCK_DGRAM).get(), "", 1, MSG_NOSIGNAL, address.get(), address.size());
}

bool Doorbell::follow(const std::string& name) {
    const AbstractAddress address(name);
    followed_ = local_socket(SOCK_STREAM);
    if (::connect(followed_.get(), address.get(), address.size()) != 0) followed_ = Fd();
    return static_cast<bool>(followed_);
}

Doorbell::Heard Doorbell::wait_until(Deadline deadline) {
    constexpr int most_rings_at_once = 16;
    pollfd watched[] = {{bell_.get(), POLLIN, 0}, {followed_.get(), POLLIN, 0}};
    ::poll(watched, std::size(watched), milliseconds_until(deadline));
    char nothing = 0;
    for (int rings = 0; watched[0].revents != 0 && rings < most_rings_at_once; ++rings) {
        if (::recv(bell_.get(), &nothing, 1, 0) < 0) break;
    }
    if (watched[1].revents != 0) followed_ = Fd();
    return {watched[0].revents != 0, watched[1].revents != 0};
}

} // namespace gpuward::os
