#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

// This header and its source file use nothing else of ours: Boost.Beast takes long to compile.
namespace gpuward::exporter {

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
    /// Given the path without its query.
    using Handler = std::function<HttpResponse(std::string_view path)>;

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
