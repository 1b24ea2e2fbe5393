#include "export/http/past_request.hpp"

#include <algorithm>
#include <map>
#include <vector>

#include "base/text.hpp"
#include "export/percent_encoding.hpp"

namespace gpuward::exporter {
namespace {

using Parameters = std::map<std::string, std::string>;

std::string form_decoded(std::string_view text) {
    std::string spaced(text);
    std::ranges::replace(spaced, '+', ' ');
    return percent_decoded(spaced);
}

Result<Parameters> parse_parameters(std::string_view query, const std::vector<std::string_view>& known) {
    Parameters parameters;
    for (std::string_view item : split(query, '&')) {
        if (item.empty()) continue;
        const std::string name = form_decoded(take_until(item, '=')), value = form_decoded(item);
        if (std::ranges::count(known, name) == 0)
            return fail_usage("there is no parameter '{}' here; there are {}", name.substr(0, 40), join(known, ", "));
        if (trim(value).empty()) return fail_usage("{} is empty", name);
        if (value.size() > longest_parameter) return fail_usage("{} is over {} bytes", name, longest_parameter);
        if (!parameters.emplace(name, value).second) return fail_usage("{} is given twice", name);
    }
    return parameters;
}

} // namespace

bool is_of_the_past(std::string_view path) {
    return path == "/api/past" || path == "/api/series" || path == "/api/job";
}

Result<PastRequest> parse_past_request(std::string_view path, std::string_view query) {
    if (path == "/api/job") {
        const auto named = parse_parameters(query, {"job", "pod", "container"});
        if (!named) return pass_on(named);
        if (named->size() != 1) return fail_usage("name one job, pod or container, as in /api/job?job=41207");
        return PastRequest{.route = PastRequest::Route::job, .job = {named->begin()->first, named->begin()->second}};
    }
    auto period = parse_parameters(query, {"since", "until"});
    if (!period) return pass_on(period);
    const auto route = path == "/api/series" ? PastRequest::Route::series : PastRequest::Route::past;
    return PastRequest{route, (*period)["since"], (*period)["until"]};
}

} // namespace gpuward::exporter
