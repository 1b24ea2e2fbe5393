#pragma once

#include <string>
#include <string_view>

namespace gpuward::exporter {

/// Turns each %XX into its byte. A percent sign before anything else stays.
std::string percent_decoded(std::string_view text);

} // namespace gpuward::exporter
