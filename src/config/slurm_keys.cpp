#include <array>

#include "config/keys.hpp"

namespace gpuward::config {
namespace {

template <auto member>
constexpr auto in_slurm = slot_at<&Settings::slurm, member>;

constexpr std::array slurm_rows{
    Key{"slurm.mode", in_slurm<&SlurmSettings::mode>, "With observe, the hooks only log what they would do.",
        "enforce|observe"},
    Key{"slurm.settle", in_slurm<&SlurmSettings::settle>,
        "How long the prolog and epilog wait for a reset or processes to end, and memory to come back."},
    Key{"slurm.kill", in_slurm<&SlurmSettings::kill>, "Whether the epilog ends what the job left on its GPUs."},
    Key{"slurm.resume", in_slurm<&SlurmSettings::resume>,
        "Whether the health hook resumes a node that gpuward drained, once the check that drained it passes."},
    Key{"slurm.max_resumes_per_day", in_slurm<&SlurmSettings::max_resumes_per_day>,
        "A node that was resumed this often within a day stays drained."},
    Key{"slurm.log_file", in_slurm<&SlurmSettings::log_file>, "A file that the hooks append their log to."},
    Key{"slurm.gres_conf", in_slurm<&SlurmSettings::gres_conf>,
        "Slurm's gres.conf. Unset, it is looked for beside SLURM_CONF and in Slurm's usual folders."},
    Key{"slurm.scontrol", in_slurm<&SlurmSettings::scontrol>,
        "The path of scontrol, where it is not in a usual folder."},
};

} // namespace

std::span<const Key> slurm_keys() {
    return slurm_rows;
}

} // namespace gpuward::config
