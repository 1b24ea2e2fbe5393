#include <cstdlib>
#include <string_view>

#include "base/text.hpp"
#include "cli/command.hpp"
#include "cli/nvidia_smi.hpp"
#include "cli/slurm.hpp"
#include "compat/gcm/programs.hpp"

namespace {

using gpuward::cli::Context;
using Words = std::span<const std::string>;

/// What the program does when it is called through a link of this name.
struct LinkName {
    std::string_view name;
    int (*run)(Context&, Words);
};

// clang-format off
constexpr LinkName link_names[] = {
    {"gpuward-prolog", gpuward::cli::slurm_hook_main<gpuward::slurm::Hook::prolog>},
    {"gpuward-epilog", gpuward::cli::slurm_hook_main<gpuward::slurm::Hook::epilog>},
    {"gpuward-health", gpuward::cli::slurm_hook_main<gpuward::slurm::Hook::health>},
    {"health_checks", [](Context& /*context*/, Words words) { return gpuward::gcm::health_checks_main(words); }},
    {"gcm", [](Context& /*context*/, Words words) { return gpuward::gcm::gcm_main(words); }},
    {"nvidia-smi", gpuward::cli::nvidia_smi_main},
};
// clang-format on

int run(std::string_view called_as, std::vector<std::string> words) {
    Context context;
    // slurm.conf names a program, and gives it no arguments.
    if (words.empty() && called_as == "gpuward" && gpuward::slurm::is_started_by_slurmd()) words = {"slurm"};
    for (const LinkName& link : link_names) {
        if (called_as == link.name) return link.run(context, words);
    }
    return gpuward::cli::dispatch(context, words);
}

} // namespace

int main(int argc, char** argv) {
    // Output is unbuffered and no static object holds anything, so the exit handlers would only take time.
    std::_Exit(argc > 0 ? run(gpuward::last_name(argv[0]), {argv + 1, argv + argc}) : run("", {}));
}
