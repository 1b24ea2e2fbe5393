#pragma once

#include <span>
#include <string>
#include <vector>

#include "args/spec.hpp"

namespace gpuward::args {

std::string help_text(std::string_view program, const Spec& spec, std::span<const Option> shared);
std::string option_lines(std::span<const Option> options);
std::string example_lines(std::span<const Example> examples);

/// The values an option allows; none where it takes free text.
std::vector<std::string_view> choices_of(const Option& option);

} // namespace gpuward::args
