#include "export/otlp/http_client.hpp"

#include <curl/curl.h>
#include <dlfcn.h>

#include <cerrno>
#include <ctime>

#include "base/rounding.hpp"
#include "base/text.hpp"
#include "os/fd.hpp"
#include "version.hpp"

namespace gpuward::exporter {

/// The functions of libcurl that we call.
struct Curl {
    decltype(&curl_global_init) global_init;
    decltype(&curl_easy_init) easy_init;
    decltype(&curl_easy_cleanup) easy_cleanup;
    decltype(&curl_easy_setopt) set;
    decltype(&curl_easy_getinfo) get;
    decltype(&curl_easy_perform) perform;
    decltype(&curl_easy_strerror) describe;
    decltype(&curl_slist_append) list_append;
    decltype(&curl_slist_free_all) list_free;
    decltype(&curl_getdate) parse_date;
};

namespace {

constexpr std::size_t reply_limit = 4 * MiB;

std::optional<Curl> load_curl() {
    void* library = ::dlopen("libcurl.so.4", RTLD_LAZY | RTLD_LOCAL);
    if (library == nullptr) library = ::dlopen("libcurl-gnutls.so.4", RTLD_LAZY | RTLD_LOCAL);
    if (library == nullptr) return std::nullopt;
    const auto bind = [&]<class Function>(Function& function, const char* name) {
        function = reinterpret_cast<Function>(::dlsym(library, name));
        return function != nullptr;
    };
    Curl curl{};
    const bool complete = bind(curl.global_init, "curl_global_init") && bind(curl.easy_init, "curl_easy_init") &&
                          bind(curl.easy_cleanup, "curl_easy_cleanup") && bind(curl.set, "curl_easy_setopt") &&
                          bind(curl.get, "curl_easy_getinfo") && bind(curl.perform, "curl_easy_perform") &&
                          bind(curl.describe, "curl_easy_strerror") && bind(curl.list_append, "curl_slist_append") &&
                          bind(curl.list_free, "curl_slist_free_all") && bind(curl.parse_date, "curl_getdate");
    if (!complete || curl.global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK) return std::nullopt;
    return curl;
}

/// What libcurl's callbacks need during one request.
struct Exchange {
    const Curl& curl;
    const std::atomic<bool>& cancelled;
    HttpReply reply{};
};

std::size_t on_body(char* data, std::size_t, std::size_t size, void* context) {
    HttpReply& reply = static_cast<Exchange*>(context)->reply;
    reply.too_large = reply.body.size() + size > reply_limit;
    if (reply.too_large) return 0;
    reply.body.append(data, size);
    return size;
}

std::size_t on_header(char* data, std::size_t, std::size_t size, void* context) {
    Exchange& exchange = *static_cast<Exchange*>(context);
    std::string_view line(data, size);
    if (!equal_ignoring_case(take_until(line, ':'), "Retry-After")) return size;
    if (const auto seconds = parse_unsigned(line)) {
        exchange.reply.retry_after = Seconds(static_cast<double>(*seconds));
    } else if (const time_t date = exchange.curl.parse_date(std::string(trim(line)).c_str(), nullptr); date > 0) {
        exchange.reply.retry_after = Seconds(std::max(0.0, std::difftime(date, std::time(nullptr))));
    }
    return size;
}

int on_progress(void* context, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
    return static_cast<Exchange*>(context)->cancelled ? 1 : 0;
}

} // namespace

struct HttpClient::State {
    const Curl& curl;
    CURL* handle;
    curl_slist* headers = nullptr;

    explicit State(const Curl& loaded) : curl(loaded), handle(loaded.easy_init()) {}
    State(const State&) = delete;
    State& operator=(const State&) = delete;
    ~State() {
        curl.easy_cleanup(handle);
        curl.list_free(headers);
    }

    void set_headers(const OtlpEndpoint& endpoint) {
        const auto add = [&](const char* header) { headers = curl.list_append(headers, header); };
        add("Content-Type: application/x-protobuf");
        add("Expect:"); // otherwise a large body waits a second for a 100 that many servers never send
        if (endpoint.gzip) add("Content-Encoding: gzip");
        for (const std::string& header : endpoint.headers) add(header.c_str());
        curl.set(handle, CURLOPT_HTTPHEADER, headers);
        curl.set(handle, CURLOPT_USERAGENT, fmt::format("gpuward/{} OTel-OTLP-Exporter-Cpp", version).c_str());
    }

    Result<> set_file(CURLoption option, const std::string& path) const {
        if (path.empty()) return {};
        if (::access(path.c_str(), R_OK) != 0) return fail_system(errno, "cannot read the TLS file " + path);
        curl.set(handle, option, path.c_str());
        return {};
    }
};

HttpClient::HttpClient(std::unique_ptr<State> state) : state_(std::move(state)) {}
HttpClient::HttpClient(HttpClient&&) noexcept = default;
HttpClient::~HttpClient() = default;

Result<HttpClient> HttpClient::open(const OtlpEndpoint& endpoint) {
    static const std::optional<Curl> loaded = load_curl();
    if (!loaded) return fail("OTLP needs libcurl.so.4, which could not be loaded; install libcurl4 or libcurl");
    const Curl& curl = *loaded;
    auto state = std::make_unique<State>(curl);
    CURL* handle = state->handle;
    if (handle == nullptr) return fail("libcurl could not start");

    curl.set(handle, CURLOPT_URL, endpoint.url.c_str());
    curl.set(handle, CURLOPT_NOSIGNAL, 1L);
    curl.set(handle, CURLOPT_TCP_KEEPALIVE, 1L);
    curl.set(handle, CURLOPT_TIMEOUT_MS, nearest_integer(endpoint.timeout.count() * 1000));
    curl.set(handle, CURLOPT_WRITEFUNCTION, &on_body);
    curl.set(handle, CURLOPT_HEADERFUNCTION, &on_header);
    curl.set(handle, CURLOPT_XFERINFOFUNCTION, &on_progress);
    curl.set(handle, CURLOPT_NOPROGRESS, 0L);
    state->set_headers(endpoint);
    for (const auto& set : {state->set_file(CURLOPT_CAINFO, endpoint.certificate),
                            state->set_file(CURLOPT_SSLCERT, endpoint.client_certificate),
                            state->set_file(CURLOPT_SSLKEY, endpoint.client_key)}) {
        if (!set) return pass_on(set);
    }
    return HttpClient(std::move(state));
}

Result<HttpReply> HttpClient::post(std::string_view body, const std::atomic<bool>& cancelled) {
    const Curl& curl = state_->curl;
    CURL* handle = state_->handle;
    Exchange exchange{curl, cancelled};
    for (const CURLoption option : {CURLOPT_WRITEDATA, CURLOPT_HEADERDATA, CURLOPT_XFERINFODATA}) {
        curl.set(handle, option, &exchange);
    }
    curl.set(handle, CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(body.size()));
    curl.set(handle, CURLOPT_POSTFIELDS, body.data()); // NOLINT(bugprone-suspicious-stringview-data-usage)
    const CURLcode code = curl.perform(handle);
    curl.set(handle, CURLOPT_XFERINFODATA, nullptr);

    // Once a status has come the request was seen, even if the rest of the reply is lost.
    long status = 0;
    curl.get(handle, CURLINFO_RESPONSE_CODE, &status);
    if (status < 200) return fail("{}", curl.describe(code));
    exchange.reply.status = static_cast<int>(status);
    return std::move(exchange.reply);
}

} // namespace gpuward::exporter
