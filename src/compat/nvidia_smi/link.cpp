#include "compat/nvidia_smi/link.hpp"

#include <algorithm>
#include <cerrno>

#include "base/safe_text.hpp"
#include "base/text.hpp"
#include "os/files.hpp"

namespace gpuward::nvidia_smi {
namespace {

bool is_one_of(std::span<const args::Option> options, std::string_view word) {
    const std::string_view name = take_until(word, '=');
    return std::ranges::any_of(options, [&](const args::Option& option) {
        if (name.starts_with("--")) return name.substr(2) == option.name;
        return name.size() > 1 && name[1] == option.letter;
    });
}

} // namespace

Result<std::vector<std::string>> as_own_command(std::span<const std::string> words,
                                                std::span<const args::Option> shared) {
    std::vector<std::string> line{"nvidia-smi"};
    for (const std::string& word : words) {
        line.push_back(word.starts_with("-lms") ? "--loop-ms" + word.substr(4) : word);
        const bool is_option = word.size() > 1 && word.front() == '-';
        if (is_option && !is_one_of(link_options, line.back()) && !is_one_of(shared, line.back())) {
            return fail_usage("ERROR: Option {} is not recognized. Please run 'nvidia-smi -h'.", word);
        }
    }
    return line;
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
    return Failure(Error{fmt::format("no GPU matches '{}'; `gpuward ids` lists them", *ids), ENODEV, true});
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
    if (error.system_code != ENXIO) return other_error_exit;
    os::print("NVIDIA-SMI has failed because it couldn't communicate with the GPU driver.\n\n");
    return no_driver_exit;
}

} // namespace gpuward::nvidia_smi
