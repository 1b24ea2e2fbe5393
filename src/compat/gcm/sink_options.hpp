#pragma once

#include <map>
#include <span>
#include <string>

#include "base/result.hpp"

namespace gpuward::gcm {

/// Dotted keys and their values. A map, `key={'a': 'b'}`, comes as `key.a`.
using SinkOptions = std::map<std::string, std::string, std::less<>>;
Result<SinkOptions> parse_sink_options(std::span<const std::string> typed);

} // namespace gpuward::gcm
