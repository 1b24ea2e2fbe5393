#include "base/host_list.hpp"

#include <set>

#include "base/command_words.hpp"
#include "config/host_file.hpp"

namespace gpuward::fuzz {

void fuzz_host_list(std::string_view input) {
    static_cast<void>(split_command_words(input));
    static_cast<void>(expand_host_list(input));
    const auto hosts = config::parse_host_file(input.substr(0, 256), "hosts");
    if (!hosts) return;
    const auto again = expand_host_list(compress_host_list(*hosts));
    if (!again || std::set(again->begin(), again->end()) != std::set(hosts->begin(), hosts->end())) __builtin_trap();
}

} // namespace gpuward::fuzz
