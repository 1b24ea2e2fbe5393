#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <string>

#include "export/otlp/settings.hpp"

namespace gpuward::exporter {

struct HttpReply {
    int status = 0;
    std::string body{};
    std::optional<Seconds> retry_after{};
    bool too_large = false; // the body passed 4 MiB and was cut off
};

/// Posts to one endpoint over a connection that it keeps. libcurl is loaded with the first client, because it and
/// its 30 libraries would cost every other command 6 ms.
class HttpClient {
public:
    static Result<HttpClient> open(const OtlpEndpoint& endpoint);
    HttpClient(HttpClient&&) noexcept;
    ~HttpClient();

    /// It fails where no reply came.
    Result<HttpReply> post(std::string_view body, const std::atomic<bool>& cancelled);

private:
    struct State;
    explicit HttpClient(std::unique_ptr<State> state);
    std::unique_ptr<State> state_;
};

} // namespace gpuward::exporter
