#include "kernel/command_line.hpp"

#include <climits>

#include "base/text.hpp"

namespace gpuward::kernel {
namespace {

std::string_view file_name_in(std::string_view path) {
    path = path.substr(0, path.find_last_not_of('/') + 1);
    return path.substr(path.rfind('/') + 1);
}

/// "python3.12" and "python3.13t", but not a title such as "python worker".
bool is_python_program(std::string_view name) {
    const std::string_view stem = name.starts_with("pypy") ? "pypy" : "python";
    return name.starts_with(stem) && name.find_first_not_of("0123456789.dmt", stem.size()) == std::string_view::npos;
}

} // namespace

bool is_named_as_python(std::string_view name) {
    // Some releases of PyTorch rename the main thread.
    return is_python_program(name) || name == "pt_main_thread";
}

std::string parse_script_name(std::string_view command_line) {
    const auto next_argument = [&] { return take_until(command_line, '\0'); };
    const auto as_name = [](std::string_view name) { return std::string(name.substr(0, NAME_MAX)); };
    if (!is_python_program(file_name_in(next_argument()))) return {};
    while (!command_line.empty()) {
        std::string_view argument = next_argument();
        const bool ends_options = argument == "--";
        if (ends_options) argument = next_argument();
        if (argument == "-") return {};
        if (ends_options || !argument.starts_with('-')) return as_name(file_name_in(argument));
        if (argument == "--check-hash-based-pycs") next_argument();
        // Short options may be joined, and one that takes a value has the rest of the word, or else the next.
        const std::size_t at = argument.starts_with("--") ? std::string_view::npos : argument.find_first_of("cmWX");
        if (at == std::string_view::npos) continue;
        const std::string_view value = at + 1 < argument.size() ? argument.substr(at + 1) : next_argument();
        if (argument[at] == 'c') return {};
        if (argument[at] == 'm') return as_name(value);
    }
    return {};
}

} // namespace gpuward::kernel
