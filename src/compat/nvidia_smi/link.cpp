#include "compat/nvidia_smi/link.hpp"

#include <algorithm>
#include <cerrno>
#include <utility>

#include "base/lists.hpp"
#include "base/safe_text.hpp"
#include "base/text.hpp"
#include "os/files.hpp"
#include "render/node_views.hpp"
#include "render/remarks.hpp"
#include "version.hpp"

namespace gpuward::nvidia_smi {
namespace {

/// nvidia-smi's short options may have several letters, so -lgc is not -l with the value "gc".
bool is_spelling_of(std::string_view word, const args::Option& option) {
    const std::string_view name = take_until(word, '=');
    if (name.starts_with("--")) return name.substr(2) == option.name;
    if (name.size() < 2 || name[1] != option.letter) return false;
    return name.size() == 2 || (!option.is_flag() && name[2] >= '0' && name[2] <= '9');
}

const args::Option* option_spelt(std::string_view word, std::span<const args::Option> options) {
    const auto found = std::ranges::find_if(options, [&](const auto& option) { return is_spelling_of(word, option); });
    return found == options.end() ? nullptr : &*found;
}

std::string in_our_spelling(const std::string& word) {
    if (word == "-a") return "--query";
    if (word == "-lms") return "--loop-ms";
    if (!word.starts_with("-lms")) return word;
    return "--loop-ms=" + word.substr(word[4] == '=' ? 5 : 4);
}

bool takes_next_word(const args::Option& option, std::string_view word, std::string_view next) {
    const bool has_value = contains(word, "=") || (!word.starts_with("--") && word.size() > 2);
    if (has_value || option.is_flag()) return false;
    return option.needs_value() || parse_duration(next).has_value();
}

Failure not_recognized(std::string_view kind, std::string_view word) {
    return fail_usage("ERROR: {} {} is not recognized. Please run 'nvidia-smi -h'.", kind, word);
}

} // namespace

Result<std::vector<std::string>> as_own_command(std::span<const std::string> words,
                                                std::span<const args::Option> shared) {
    std::vector<std::string> line{"nvidia-smi"};
    bool in_topo = false;
    for (std::size_t i = 0; i < words.size(); ++i) {
        const std::string word = in_our_spelling(words[i]);
        line.push_back(word);
        if (!word.starts_with('-')) {
            if (word != "topo" || std::exchange(in_topo, true)) return not_recognized("Command", word);
            continue;
        }
        const args::Option* option = option_spelt(word, link_options);
        // The same letters mean other things before and after `topo`.
        if (option != nullptr && (option->name == "matrix") != in_topo) option = nullptr;
        if (option == nullptr) option = option_spelt(word, shared);
        if (option == nullptr) return not_recognized("Option", in_topo ? "topo " + words[i] : words[i]);
        if (i + 1 < words.size() && takes_next_word(*option, word, words[i + 1])) line.push_back(words[++i]);
    }
    return line;
}

Result<> confirm_one_request(const args::Arguments& arguments) {
    for (const std::string& operand : arguments.operands) {
        if (operand != "topo") return not_recognized("Command", operand);
    }
    if (arguments.operands.empty() == arguments.has("matrix")) return fail_usage("ERROR: topo and -m need each other.");
    std::vector<std::string> asked;
    for (const std::string_view name : {"list-gpus", "query", "matrix"}) {
        if (arguments.has(name)) asked.push_back(fmt::format("--{}", name));
    }
    const auto subjects = subjects_in(arguments);
    if (!subjects.empty()) asked.push_back(fmt::format("--{}", subjects.front().option));
    if (asked.size() > 1) return fail_usage("ERROR: {} does not go with {}.", asked[0], asked[1]);
    if (arguments.has("display") && !arguments.has("query")) return fail_usage("ERROR: -d needs -q.");
    if (arguments.has("display") && arguments.list("display").empty()) return fail_usage("ERROR: -d needs a section.");
    if (arguments.has("format") && subjects.empty() && !arguments.has("list-gpus")) {
        return fail_usage("ERROR: --format needs --query-gpu or --query-compute-apps.");
    }
    return {};
}

std::vector<QuerySubject> subjects_in(const args::Arguments& arguments) {
    std::vector<QuerySubject> given;
    for (const QuerySubject& subject : query_subjects()) {
        if (arguments.has(subject.option)) given.push_back(subject);
    }
    return given;
}

std::optional<std::string> field_help(const args::Arguments& arguments) {
    for (const QuerySubject& subject : query_subjects()) {
        if (!arguments.has(fmt::format("help-{}", subject.option))) continue;
        std::string help;
        for (const NvidiaField& field : subject.fields) {
            help += fmt::format("\"{}\"", field.name);
            if (!field.alias.empty()) help += fmt::format(" or \"{}\"", field.alias);
            help += field.get != nullptr ? "\n" : " (always [N/A])\n";
        }
        return help;
    }
    return std::nullopt;
}

Result<std::vector<NvidiaRow>> chosen_rows(const Snapshot& snapshot, const std::optional<std::string>& ids) {
    // For `report`, ENODEV means that there is no such GPU, and ENXIO that a driver did not answer.
    if (snapshot.gpus.empty())
        return Failure(Error{explain_no_gpus(snapshot), snapshot.gpus_complete ? ENODEV : ENXIO});
    if (!ids) return nvidia_rows(snapshot);
    std::vector<NvidiaRow> rows = nvidia_rows_named(snapshot, *ids);
    if (!rows.empty()) return rows;
    const std::string indexes = format_number_list(mapped(nvidia_rows(snapshot), &NvidiaRow::index));
    return Failure(Error{fmt::format("no GPU matches '{}'; the indexes here are {}", *ids, indexes), ENODEV, true});
}

std::string bare_table(std::span<const NvidiaRow> rows, const Display& display) {
    const Snapshot& snapshot = *rows.front().snapshot;
    // Scripts read the driver's version from this line, by pattern or as its sixth word.
    std::string text = fmt::format("| gpuward {}    Driver Version: {}    CUDA Version: {} |\n", version,
                                   driver_version_of(snapshot), absent_value);
    text += render::status_view(snapshot, gpus_of(rows), display);
    if (rows.front().gpu->vendor == Vendor::nvidia) return text;
    // The table looks like that of `status`, whose numbers people give to `reap`.
    const render::Remark numbering[] = {
        {"note", render::Tone::dim, "These are the numbers for HIP_VISIBLE_DEVICES, not those of --gpus."}};
    return text + '\n' + render::text_of(render::remark_lines(numbering, display), display);
}

int report(const Error& error) {
    // nvidia-smi writes its errors on standard output, and scripts look for them there.
    if (error.is_usage && error.system_code == 0) {
        os::print(printable(error.message) + "\n\n");
        return invalid_argument_exit;
    }
    os::tell(error.message);
    if (error.system_code == ENODEV) {
        os::print("No devices were found\n");
        return not_found_exit;
    }
    if (error.system_code == EACCES) {
        os::print("Failed to initialize NVML: Insufficient Permissions\n");
        return no_permission_exit;
    }
    if (error.system_code != ENXIO) return other_error_exit;
    os::print("NVIDIA-SMI has failed because it couldn't communicate with the GPU driver.\n\n");
    return no_driver_exit;
}

} // namespace gpuward::nvidia_smi
