#include "export/http/responses.hpp"

#include <sys/random.h>

#include <array>

#include "base/result.hpp"
#include "base/safe_text.hpp"
#include "base/units.hpp"

namespace gpuward::exporter {
namespace {

constexpr std::string_view page_markup =
#include "page.html.inc"
    ;
constexpr std::string_view page_style =
#include "page.css.inc"
    ;
// These make one script, in which a file may use what the files before it declare.
constexpr std::string_view page_script =
#include "format.js.inc"
    "\n"
#include "dom.js.inc"
    "\n"
#include "charts.js.inc"
    "\n"
#include "address.js.inc"
    "\n"
#include "live.js.inc"
    "\n"
#include "processes.js.inc"
    "\n"
#include "past.js.inc"
    "\n"
#include "job.js.inc"
    "\n"
#include "page.js.inc"
    ;

} // namespace

/// The policy lets only our own script run, should a user's text ever be taken for markup.
HttpResponse page_response() {
    std::array<std::uint64_t, 2> random{};
    if (::getrandom(random.data(), sizeof random, GRND_NONBLOCK) < 0)
        random[0] = Clock::now().time_since_epoch().count();
    const std::string nonce = fmt::format("{:016x}{:016x}", random[0], random[1]);
    std::string page(page_markup);
    page.insert(page.find("</head>"), fmt::format("<style nonce=\"{}\">\n{}</style>\n", nonce, page_style));
    page.insert(page.find("</body>"), fmt::format("<script nonce=\"{}\">\n{}</script>\n", nonce, page_script));
    return {.content_type = "text/html; charset=utf-8",
            .body = std::move(page),
            .security_policy = fmt::format("default-src 'none'; script-src 'nonce-{0}'; style-src 'nonce-{0}'; "
                                           "connect-src 'self'; img-src data:; base-uri 'none'",
                                           nonce)};
}

HttpResponse refusal(int status, std::string_view reason) {
    return {.status = status, .body = printable(reason) + "\n"};
}

HttpResponse json_response(std::string body) {
    return {.content_type = "application/json", .body = std::move(body)};
}

} // namespace gpuward::exporter
