#include "sim/kinds.hpp"
#include "sim/layout.hpp"
#include "slurm/drain_cap.hpp"
#include "slurm/drain_policy.hpp"
#include "slurm/gpu_order.hpp"
#include "slurm/job_gpus.hpp"
#include "sources/collector.hpp"

namespace gpuward::fuzz {
namespace {

/// The input is the job's variable, and then gres.conf and slurm.conf at once.
void find_slurms_gpus(std::string_view input) {
    static const sources::Origin origin = sim::origin_of(*sim::make_node("nvidia-mig"));
    static const Snapshot snapshot =
        *sources::Collector(origin, sources::Isolation::threads).collect({slurm::job_gpu_needs, Seconds(60)});
    static_cast<void>(
        slurm::find_job_gpus({"SLURM_JOB_GPUS", std::string(input)}, snapshot, origin, {}, slurm::WithoutGres::doubt));
    const auto no_file = [](const std::string&) -> Result<std::string> { return ""; };
    const std::string_view text = input.substr(0, 512);
    auto gres = config::parse_gres(text, "gres.conf", "n1", no_file);
    if (!gres) return;
    for (const char* method : {"", "nvml", "nvidia", "rsmi", "full"}) {
        gres->autodetect = method;
        static_cast<void>(slurm::slurm_order({*gres, config::parse_node_resources(text, "slurm.conf", "n1", no_file)},
                                             snapshot.gpus));
    }
}

} // namespace

void fuzz_slurm_state(std::string_view input) {
    static_cast<void>(slurm::parse_node_state(input));
    if (const auto nodes = slurm::parse_node_states(input))
        static_cast<void>(slurm::check_room_to_drain(*nodes, "n1", 10));
    find_slurms_gpus(input);
    if (const auto record = slurm::parse_drain_record(input)) {
        if (!slurm::parse_drain_record(slurm::drain_record_text(*record))) __builtin_trap();
    }
    const std::string reason =
        slurm::drain_reason({{.check = "ecc", .verdict = Verdict::fail, .message = std::string(input)}}, input);
    if (reason.size() > 200 || reason.find_first_of("\n\"|\x1b") != std::string::npos) __builtin_trap();
}

} // namespace gpuward::fuzz
