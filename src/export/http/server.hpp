#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

// This header and its source file use nothing else of ours: Boost.Beast takes long to compile.
namespace gpuward::exporter {

struct HttpRequest {
    std::string_view path;
    std::string_view query;
    bool is_from_loopback = false;
};

struct HttpResponse {
    int status = 200;
    std::string content_type = "text/plain; charset=utf-8";
    std::string body{};
    std::string security_policy = "default-src 'none'";
};

/// Answers GET and HEAD on a thread of its own, one request a connection.
/// A client gets 16 KiB of headers and 10 s; the 65th connection closes the oldest.
class HttpServer {
public:
    /// May be called from any thread, and does nothing once the client or the server has gone.
    using Reply = std::function<void(HttpResponse)>;
    /// Must not wait. For an answer that takes time it returns nothing, and has `later` called.
    using Handler = std::function<std::optional<HttpResponse>(const HttpRequest& request, const Reply& later)>;

    /// Takes over a TCP socket that is already listening.
    HttpServer(int listener, bool is_ipv6, Handler handler);
    HttpServer(const HttpServer&) = delete;
    HttpServer& operator=(const HttpServer&) = delete;
    ~HttpServer();

private:
    struct State;
    std::unique_ptr<State> state_;
};

} // namespace gpuward::exporter
