#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/result.hpp"
#include "history/job.hpp"

namespace gpuward::exporter {

/// A request to /api/past, /api/series or /api/job.
struct PastRequest {
    enum class Route : std::uint8_t { past, series, job };

    Route route = Route::past;
    std::string since{}, until{}; // as `history` takes them; empty where not given
    history::JobQuery job{};
};

constexpr std::size_t longest_parameter = 512;

bool is_of_the_past(std::string_view path);

/// A parameter that is unknown, repeated, empty or too long is a usage error.
Result<PastRequest> parse_past_request(std::string_view path, std::string_view query);

} // namespace gpuward::exporter
