#include <cstdlib>
#include <string_view>

#include "base/text.hpp"
#include "cli/command.hpp"
#include "cli/nvidia_smi.hpp"
#include "compat/gcm/programs.hpp"
#include "slurm/hook.hpp"

namespace {

/// The name of the link that the program was called through decides what it does.
int run(std::string_view called_as, std::vector<std::string> words) {
    if (called_as == "health_checks") return gpuward::gcm::health_checks_main(words);
    if (called_as == "gcm") return gpuward::gcm::gcm_main(words);
    gpuward::cli::Context context;
    if (called_as == "nvidia-smi") return gpuward::cli::nvidia_smi_cli::link_main(context, words);

    // slurm.conf names a program, and gives it no arguments.
    if (words.empty() && called_as == "gpuward" && gpuward::slurm::is_started_by_slurmd()) words = {"slurm"};
    for (const std::string hook : {"prolog", "epilog", "health"}) {
        if (called_as == "gpuward-" + hook) words.insert(words.begin(), {"slurm", hook});
    }
    return gpuward::cli::dispatch(context, words);
}

} // namespace

int main(int argc, char** argv) {
    // Output is unbuffered and no static object holds anything, so the exit handlers would only take time.
    std::_Exit(argc > 0 ? run(gpuward::last_name(argv[0]), {argv + 1, argv + argc}) : run("", {}));
}
