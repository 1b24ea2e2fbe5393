#include "cli/host_options.hpp"

#include "base/command_words.hpp"
#include "base/text.hpp"

namespace gpuward::cli {

Result<std::optional<Hosts>> named_hosts(const args::Arguments& arguments) {
    std::vector<std::string> names;
    for (const auto& [option, value] : arguments.options) {
        if (option != hosts_option.name && option != host_file_option.name) continue;
        const auto hosts =
            option == hosts_option.name ? config::hosts_from_argument(value) : config::hosts_from_file(value);
        if (!hosts) return pass_on(hosts);
        names.insert(names.end(), hosts->begin(), hosts->end());
    }
    if (names.empty()) return std::nullopt;
    return config::hosts_from_list(join(names, ","));
}

Result<std::vector<std::string>> words_of_option(const args::Arguments& arguments, std::string_view name) {
    return split_command_words(join(arguments.all(name), " "));
}

} // namespace gpuward::cli
