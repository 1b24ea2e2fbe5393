#include "export/otlp/collector.hpp"

#include "base/gzip.hpp"
#include "base/safe_text.hpp"
#include "export/otlp/encoding.hpp"
#include "export/otlp/http_client.hpp"

namespace gpuward::exporter {
namespace {

constexpr std::size_t request_limit = 64 * MiB;

std::string with_reason(const std::string& problem, std::string_view reason) {
    return reason.empty() ? problem : problem + ": " + fit_width(printable(reason.substr(0, 1024)), 300, "...");
}

Delivery judge_reply(const HttpReply& reply, const std::string& url) {
    if (reply.too_large) return {DeliveryResult::refused, url + " sent a reply of over 4 MiB"};
    if (reply.status / 100 == 2) {
        const PartialSuccess partial = decode_partial_success(reply.body);
        if (partial.rejected > 0)
            return {DeliveryResult::refused, with_reason(url + " rejected a part", partial.message)};
        return {DeliveryResult::done, partial.message.empty() ? "" : with_reason(url + " warns", partial.message)};
    }
    const bool passing = reply.status == 429 || reply.status == 502 || reply.status == 503 || reply.status == 504;
    return {passing ? DeliveryResult::retry : DeliveryResult::refused,
            with_reason(fmt::format("{} answered {}", url, reply.status), decode_status_message(reply.body)),
            reply.retry_after};
}

class OtlpCollector final : public Destination {
public:
    OtlpCollector(HttpClient client, const OtlpEndpoint& endpoint)
        : client_(std::move(client)), url_(url_for_display(endpoint.url)), gzip_(endpoint.gzip) {}

    Delivery deliver(const std::string& message, const std::atomic<bool>& cancelled) override {
        if (message.size() > request_limit) return {DeliveryResult::refused, "a request was over 64 MiB"};
        const auto packed = gzip_ ? gzip(message, Packing::quick) : std::string();
        if (!packed) return {DeliveryResult::retry, packed.error().message};
        const auto reply = client_.post(gzip_ ? *packed : message, cancelled);
        if (!reply) return {DeliveryResult::retry, fmt::format("{}: {}", url_, reply.error().message)};
        return judge_reply(*reply, url_);
    }

private:
    HttpClient client_;
    std::string url_;
    bool gzip_;
};

} // namespace

Result<std::unique_ptr<Destination>> open_otlp_collector(const OtlpEndpoint& endpoint) {
    auto client = HttpClient::open(endpoint);
    if (!client) return pass_on(client);
    return std::make_unique<OtlpCollector>(std::move(*client), endpoint);
}

} // namespace gpuward::exporter
