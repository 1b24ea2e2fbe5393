#pragma once

#include <string>
#include <vector>

#include "args/spec.hpp"

// What is generated from the command definitions, besides --help.
namespace gpuward::args {

struct ProgramSpec {
    std::string_view name;
    std::string_view version;
    std::string_view summary;
    std::vector<Spec> commands;
    std::span<const Option> shared;
};

std::string bash_completion(const ProgramSpec& program);
std::string zsh_completion(const ProgramSpec& program);
std::string fish_completion(const ProgramSpec& program);
std::string manual_page(const ProgramSpec& program);

} // namespace gpuward::args
