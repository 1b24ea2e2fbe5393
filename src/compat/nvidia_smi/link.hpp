#pragma once

#include "args/arguments.hpp"
#include "base/display.hpp"
#include "compat/nvidia_smi/nvidia_query.hpp"

// nvidia-smi's command line, errors and exit codes, for the link of that name.
namespace gpuward::nvidia_smi {

// `gpuward query` takes these five too.
constexpr args::Option query_gpu_option{"query-gpu", 0, "FIELDS", "nvidia-smi's GPU fields, printed as it prints them"};
constexpr args::Option query_apps_option{"query-compute-apps", 0, "FIELDS", "nvidia-smi's process fields, likewise"};
constexpr args::Option id_option{"id", 'i', "IDS", "only these GPUs, by index, UUID or bus id"};
constexpr args::Option loop_option{"loop", 'l', "[SECONDS]", "repeat at this interval (5 if left out)"};
constexpr args::Option loop_ms_option{"loop-ms", 0, "MILLISECONDS", "repeat at this interval"};

constexpr args::Option link_options[] = {
    query_gpu_option,
    query_apps_option,
    {"query-remapped-rows", 0, "FIELDS", "nvidia-smi's fields on remapped rows, likewise"},
    {"format", 0, "FORMAT", "csv, which may be followed by ,noheader and ,nounits"},
    id_option,
    loop_option,
    loop_ms_option,
    {"filename", 'f', "FILE", "write there in place of standard output"},
    {"list-gpus", 'L', "", "list each GPU with its UUID"},
    {"query", 'q', "", "a long report on each GPU"},
    {"display", 'd', "SECTIONS", "with -q, only these sections, such as MEMORY,POWER"},
    {"matrix", 'm', "", "after topo, how the GPUs are connected"},
    {"help-query-gpu", 0, "", "list the fields of --query-gpu"},
    {"help-query-compute-apps", 0, "", "list the fields of --query-compute-apps"},
    {"help-query-remapped-rows", 0, "", "list the fields of --query-remapped-rows"},
};

constexpr int invalid_argument_exit = 2, no_permission_exit = 4, not_found_exit = 6, no_driver_exit = 9;
constexpr int other_error_exit = 255;

/// The link's words as gpuward's command line. The error names the first option or command that is not answered.
Result<std::vector<std::string>> as_own_command(std::span<const std::string> words,
                                                std::span<const args::Option> shared);

/// Refuses options that do not go together.
Result<> confirm_one_request(const args::Arguments& arguments);

/// Those whose --query option is given.
std::vector<QuerySubject> subjects_in(const args::Arguments& arguments);
/// What a --help-query option prints, where one is given.
std::optional<std::string> field_help(const args::Arguments& arguments);

/// The rows that `ids` names, or all of them. It is an error if there is none.
Result<std::vector<NvidiaRow>> chosen_rows(const Snapshot& snapshot, const std::optional<std::string>& ids);

/// What the program prints with no option, for one GPU or more. It needs Needs::firmware and what `status` does.
std::string bare_table(std::span<const NvidiaRow> rows, const Display& display);

/// Prints the error as nvidia-smi would, and returns its exit code.
int report(const Error& error);

} // namespace gpuward::nvidia_smi
