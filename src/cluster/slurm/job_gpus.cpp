#include "cluster/slurm/job_gpus.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "base/units.hpp"
#include "model/selector.hpp"

namespace gpuward::cluster {
namespace {

/// One of Slurm's GPUs; `gpu` is null where the node lacks it.
struct SlurmGpu {
    const Gpu* gpu = nullptr;
    std::string_view file;
};

bool is_device_file_of(std::string_view path, const Gpu& gpu) {
    const std::string_view name = last_name(path);
    const auto numbered = [&](std::string_view stem, const Reading<int>& number) {
        return number && name == fmt::format("{}{}", stem, *number);
    };
    const bool by_path =
        gpu.pci && gpu.partition.value_or(0) == 0 && name.starts_with(fmt::format("pci-{}-", gpu.pci->text()));
    const bool is_mig = gpu.vendor == Vendor::nvidia && gpu.partition; // instances share their device's file
    return by_path || numbered("renderD", gpu.render_minor) || numbered("card", gpu.card) ||
           (!is_mig && numbered("nvidia", gpu.nvidia_minor));
}

SlurmGpu gpu_with_files(const config::GresGpu& entry, const std::vector<Gpu>& gpus) {
    for (const std::string& file : entry.files) {
        for (const Gpu& gpu : gpus) {
            if (is_device_file_of(file, gpu)) return {&gpu, file};
        }
    }
    return {nullptr, entry.files.empty() ? std::string_view() : entry.files[0]};
}

bool is_detected_by(std::string_view autodetect, const Gpu& gpu) {
    if (autodetect == "nvml" || autodetect == "nvidia") return gpu.vendor == Vendor::nvidia;
    return autodetect != "rsmi" || gpu.vendor != Vendor::nvidia;
}

std::vector<SlurmGpu> in_slurm_order(const config::Gres& gres, const std::vector<Gpu>& gpus) {
    std::vector<SlurmGpu> listed;
    listed.reserve(gpus.size());
    for (const config::GresGpu& entry : gres.gpus) listed.push_back(gpu_with_files(entry, gpus));
    if (!gres.gpus.empty() && gres.autodetect.empty()) return listed;
    std::vector<SlurmGpu> detected;
    for (const Gpu& gpu : gpus) {
        const bool given = listed.empty() || std::any_of(listed.begin(), listed.end(),
                                                         [&](const SlurmGpu& one) { return one.gpu == &gpu; });
        if (given && is_detected_by(gres.autodetect, gpu)) detected.push_back({&gpu, {}});
    }
    return detected;
}

Result<std::string> id_at(std::size_t number, const std::vector<SlurmGpu>& order) {
    if (number >= order.size())
        return fail("Slurm's GPU {} is past the {} found here", number, counted(order.size(), "GPU"));
    if (order[number].gpu == nullptr)
        return fail("Slurm's GPU {} is {}, which no GPU here has", number, order[number].file);
    return order[number].gpu->id();
}

} // namespace

std::optional<GpuGrant> gpu_grant_in(const Environment& environment) {
    for (const char* variable : {"SLURM_JOB_GPUS", "CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"}) {
        const std::string_view value = trim(find_variable(environment, variable).value_or(""));
        if (!value.empty() && value != "NoDevFiles" && value != "-1") return GpuGrant{variable, std::string(value)};
    }
    return std::nullopt;
}

Result<JobGpus> find_job_gpus(const GpuGrant& grant, const std::optional<config::Gres>& gres,
                              const std::vector<Gpu>& gpus) {
    const config::Gres no_file;
    const config::Gres& known = gres ? *gres : no_file;
    const std::vector<SlurmGpu> order = in_slurm_order(known, gpus);
    JobGpus found;
    for (const std::string_view piece : split(grant.value, ',')) {
        const std::string_view word = trim(piece);
        if (word.starts_with("GPU-") || word.starts_with("MIG-")) {
            const auto selected = select_gpus(word, gpus);
            if (!selected) return pass_on(selected);
            for (const int index : *selected) found.ids.push_back(gpus[index].id());
            continue;
        }
        const auto numbers = parse_number_list(word);
        if (!numbers) return fail("\"{}\" is neither a number nor a UUID", word);
        found.by_position |= known.gpus.empty() || !known.autodetect.empty();
        for (const int number : *numbers) {
            auto id = id_at(number, order);
            if (!id) return pass_on(id);
            found.ids.push_back(std::move(*id));
        }
    }
    if (found.ids.empty()) return fail("it names no GPU");
    return found;
}

} // namespace gpuward::cluster
