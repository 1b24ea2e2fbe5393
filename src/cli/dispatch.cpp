#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "args/help.hpp"
#include "base/text.hpp"
#include "cli/command.hpp"
#include "os/files.hpp"
#include "version.hpp"

namespace gpuward::cli {
namespace {

constexpr args::Option options_of_every_command[] = {
    {"json", 0, "", "print JSON"},
    {"root", 0, "DIR", "read a saved tree or a capture in place of this machine (or set GPUWARD_ROOT)"},
    {"source", 0, "auto|sysfs|amd-smi|rocm-smi|hy-smi|nvidia-smi", "where readings come from (default auto)"},
    {"read-timeout", 0, "SECONDS", "give up on a GPU that has not answered by then (default 5)"},
    {"config", 0, "FILE", "the settings file (default /etc/gpuward/config.toml)"},
    {"color", 0, "auto|always|never", "colour the output; NO_COLOR turns auto off", "colour"},
    {"help", 'h', "", "show this help"},
    {"version", 0, "", "show the version"},
};

/// The position in its option's list of choices, which is the order of the matching enumeration.
template <class Choice>
void apply_choice(const args::Arguments& arguments, std::string_view name, Choice& choice) {
    const auto given = arguments.text(name);
    if (!given) return;
    const auto choices = args::choices_of(*std::ranges::find(options_of_every_command, name, &args::Option::name));
    choice = static_cast<Choice>(std::ranges::find(choices, *given) - choices.begin());
}

Result<> apply_root(Context& context, const args::Arguments& arguments, const Command& command) {
    const bool simulates = context.origin_is_fixed || command.spec.name == "demo";
    if (simulates && arguments.has("root")) return fail_usage("demo has a node of its own, so it takes no --root");
    if (simulates && context.origin.source > sources::SourceChoice::sysfs) {
        return fail_usage("a vendor's program cannot see a simulated node; leave out --source");
    }
    const auto root = arguments.text("root");
    if (root == "") return fail_usage("--root needs a folder or a capture, and was given nothing");
    if (simulates) return {};
    auto origin = root ? sources::open_origin(*root) : sources::default_origin();
    if (!origin) return pass_on(origin);
    origin->source = context.origin.source;
    context.origin = std::move(*origin);
    return {};
}

/// Most commands never read it, and would let a wrong path pass. It is not opened, as it may be a pipe.
Result<> find_config_file(const std::optional<std::string>& path) {
    if (!path || *path == "-" || ::access(path->c_str(), F_OK) == 0) return {};
    return fail_system(errno, "cannot open " + *path);
}

Result<> apply_global_options(Context& context, const args::Arguments& arguments, const Command& command) {
    const auto timeout = arguments.duration("read-timeout");
    if (!timeout) return pass_on(timeout);
    if (*timeout == Seconds(0)) return fail_usage("--read-timeout must be more than 0");
    if (*timeout) context.read_timeout = *timeout;
    if (arguments.has("config")) context.config_file = arguments.text("config");
    if (!command.answers_for_config) {
        if (auto found = find_config_file(context.config_file); !found) return found;
    }
    context.json |= arguments.has("json");
    apply_choice(arguments, "color", context.color);
    apply_choice(arguments, "source", context.origin.source);
    return apply_root(context, arguments, command);
}

/// The global option that "--name", "--name=value" or "-h" is.
const args::Option* global_option_in(std::string_view word) {
    if (word == "-h") word = "--help";
    if (!word.starts_with("--")) return nullptr;
    const std::string_view name = take_until(word, '=').substr(2);
    for (const args::Option& option : options_of_every_command) {
        if (!name.empty() && (option.name == name || option.alias == name)) return &option;
    }
    return nullptr;
}

/// The first word that is neither a global option nor its value.
std::size_t command_position(std::span<const std::string> words) {
    std::size_t position = 0;
    while (position < words.size()) {
        const args::Option* option = global_option_in(words[position]);
        if (option == nullptr) break;
        position += option->value.empty() || contains(words[position], "=") ? 1 : 2;
    }
    return std::min(position, words.size());
}

Result<int> parse_and_run(Context& context, const Command& command, std::span<const std::string> words) {
    const auto arguments = args::parse(command.spec, global_options(), words);
    if (!arguments) {
        return fail_usage("{}\nSee `gpuward {} --help`.", arguments.error().message, command.spec.name);
    }
    if (arguments->has("help") || arguments->has("version")) {
        os::print(arguments->has("help") ? args::help_text("gpuward", command.spec, global_options())
                                         : fmt::format("gpuward {}\n", version));
        return 0;
    }
    if (const auto applied = apply_global_options(context, *arguments, command); !applied) return pass_on(applied);
    auto code = command.run(context, *arguments);
    if (code == 0 && os::print_failure() != 0) return fail_system(os::print_failure(), "cannot write the output");
    return code;
}

/// In `gpuward --kill slurm epilog`, the command whose option came too early. Its own code for wrong usage applies,
/// since Slurm drains a node on any other, and Nagios takes 2 for a failed check.
const Command* command_after_own_option(const Command& implied, std::span<const std::string> words) {
    if (args::parse(implied.spec, global_options(), words)) return nullptr;
    for (const std::string& word : words.subspan(command_position(words))) {
        if (const auto command = find_command(word)) return *command;
    }
    return nullptr;
}

} // namespace

std::span<const args::Option> global_options() {
    return options_of_every_command;
}

Result<const Command*> find_command(std::string_view name) {
    std::vector<std::string_view> names;
    for (const Command* command : all_commands()) {
        if (command->spec.name == name) return command;
        names.push_back(command->spec.name);
    }
    const auto nearest = nearest_name(name, names);
    return fail_usage("there is no command '{}'; {}`gpuward --help` lists them", name,
                      nearest ? fmt::format("did you mean {}? ", *nearest) : "");
}

int dispatch(Context& context, std::span<const std::string> words) {
    std::vector<std::string> rest(words.begin(), words.end());
    const std::size_t position = command_position(words);
    std::string name = "status";
    if (position < words.size() && !words[position].starts_with('-')) {
        name = words[position];
        rest.erase(rest.begin() + static_cast<std::ptrdiff_t>(position));
    } else if (std::ranges::any_of(rest, [](auto& word) { return word == "--help" || word == "-h"; })) {
        name = "help";
        rest.clear();
    } else if (const Command* meant =
                   position < words.size() ? command_after_own_option(**find_command(name), words) : nullptr) {
        os::tell(fmt::format("{} cannot come before the command; write `gpuward {} ...` first", words[position],
                             meant->spec.name));
        return meant->usage_exit;
    }
    const auto command = find_command(name);
    const Result<int> code = command ? parse_and_run(context, **command, rest) : pass_on(command);
    if (code) return *code;
    os::tell(code.error().message);
    if (!command) return 2;
    return code.error().is_usage ? (*command)->usage_exit : (*command)->failure_exit;
}

} // namespace gpuward::cli
