#include "compat/gcm/job_fields.hpp"

#include "base/environment.hpp"
#include "base/text.hpp"

namespace gpuward::gcm {
namespace {

constexpr Seconds environment_wait{5};

template <class T>
exporter::AttributeValue known_or_absent(const std::optional<T>& value) {
    return value ? exporter::AttributeValue(*value) : std::monostate();
}

} // namespace

JobDescriber::JobDescriber(const os::Folder& root) : environments_(root, environment_wait) {}

Record JobDescriber::describe(std::int64_t job, const Process& process) {
    Environment environment = process.local_pid ? environments_.of(*process.local_pid) : Environment();
    const auto text = [&](std::string_view name) {
        return std::optional<std::string>(find_variable(environment, name));
    };
    const auto number = [&](std::string_view name) { return parse_signed(text(name).value_or("")); };
    if (number("SLURM_JOB_ID") != job) environment.clear();

    const auto gpu_list = text("SLURM_JOB_GPUS");
    const auto gpus = gpu_list ? static_cast<std::int64_t>(split(*gpu_list, ',').size()) : number("SLURM_GPUS");
    const auto cpus = number("SLURM_CPUS_ON_NODE");
    const auto per_gpu =
        cpus && gpus > 0 ? std::optional(static_cast<double>(*cpus) / static_cast<double>(*gpus)) : std::nullopt;
    return {
        {"job_id", job},
        {"job_user", known_or_absent(process.user ? *process.user : text("SLURM_JOB_USER"))},
        {"job_gpus", known_or_absent(text("GPU_DEVICE_ORDINAL"))},
        {"job_num_gpus", known_or_absent(gpus)},
        {"job_num_cpus", known_or_absent(cpus)},
        {"job_name", known_or_absent(text("SLURM_JOB_NAME"))},
        {"job_num_nodes", known_or_absent(number("SLURM_NNODES"))},
        {"job_partition", known_or_absent(text("SLURM_JOB_PARTITION"))},
        {"job_cpus_per_gpu", known_or_absent(per_gpu)},
    };
}

} // namespace gpuward::gcm
