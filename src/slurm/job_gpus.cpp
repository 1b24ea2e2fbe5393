#include "slurm/job_gpus.hpp"

#include <algorithm>
#include <cerrno>
#include <set>

#include "base/text.hpp"
#include "base/units.hpp"
#include "slurm/gpu_order.hpp"

namespace gpuward::slurm {
namespace {

using GpuList = std::vector<const Gpu*>;

bool is_uuid(std::string_view word) {
    return word.starts_with("GPU-") || word.starts_with("MIG-");
}

/// A split NVIDIA device's own UUID stands for all its MIG devices. Drivers before 470 name one by its instances.
Result<GpuList> gpus_with_uuid(std::string_view uuid, const std::vector<Gpu>& gpus) {
    GpuList found;
    for (const Gpu& gpu : gpus) {
        const std::string parent = gpu.vendor == Vendor::nvidia ? gpu.device_uuid.value_or("") : "";
        const std::string by_instances = fmt::format("MIG-{}/{}/{}", parent, gpu.mig_gpu_instance.value_or(-1),
                                                     gpu.mig_compute_instance.value_or(-1));
        if (equal_ignoring_case(uuid, gpu.uuid.value_or("")) || uuid == parent || uuid == by_instances)
            found.push_back(&gpu);
    }
    if (found.empty()) return fail("no GPU here is {}", uuid);
    if (found.size() > 1 && found.front()->vendor != Vendor::nvidia) return fail("{} fits several GPUs", uuid);
    return found;
}

/// slurm.conf is the one that goes with the gres.conf.
Result<std::vector<config::NodeResource>> load_node_resources(const os::Folder* root, const std::string& gres_file,
                                                              std::string_view node) {
    const std::string own(own_variable("SLURM_CONF").value_or(""));
    const bool is_beside = !own.empty() && config::path_beside(own, "gres.conf") == gres_file;
    const std::string file = is_beside ? own : config::path_beside(gres_file, "slurm.conf");
    const config::TextSource read = config::slurm_files_in(root);
    const auto text = read(file);
    if (!text && text.error().system_code == ENOENT) return {};
    if (!text) return pass_on(text);
    return config::parse_node_resources(*text, file, node, read);
}

Result<SlurmSetup> load_setup(const GpuGrant& grant, const Snapshot& snapshot, const os::Folder& root,
                              const std::string& gres_file) {
    const std::string node = config::slurm_node_name(snapshot.host);
    const auto& gres = snapshot.gres;
    if (!gres) return pass_on(gres);
    SlurmSetup setup{gres->value_or(Gres()), {}, grant.names_every_vendor};
    if (*gres) setup.resources = load_node_resources(gres_file.empty() ? &root : nullptr, setup.gres.file, node);
    const std::string rocm = root.read_text("opt/rocm/.info/version").value_or("");
    setup.old_rocm = parse_unsigned(rocm.substr(0, rocm.find('.'))).value_or(UINT64_MAX) < 6;
    return setup;
}

Result<GpuList> gpus_with_numbers(const std::set<int>& numbers, const SlurmOrder& order) {
    GpuList found;
    for (const std::size_t number : numbers) {
        if (number >= order.gpus.size())
            return fail("Slurm's GPU {} is past the {} found here", number, counted(order.gpus.size(), "GPU"));
        const SlurmGpu& one = order.gpus[number];
        if (one.gpus.empty()) return fail("Slurm's GPU {} is {}, which no GPU here has", number, one.file);
        found.insert(found.end(), one.gpus.begin(), one.gpus.end());
    }
    // For a job that has them all, the order does not matter.
    if (!order.doubt.empty() && numbers.size() < order.gpus.size()) return fail("{}", order.doubt);
    return found;
}

Result<GpuList> gpus_by_slurms_numbers(const std::set<int>& numbers, const GpuGrant& grant, const Snapshot& snapshot,
                                       const sources::Origin& origin, const config::Settings& settings,
                                       WithoutGres without_gres) {
    const auto setup = load_setup(grant, snapshot, origin.root, settings.slurm.gres_conf);
    if (!setup) return pass_on(setup);
    const auto is_offered = [&](const char* name) {
        return std::ranges::count(setup->gres.gpus, name, &GresGpu::resource) > 0;
    };
    if (grant.variable != "SLURM_JOB_GPUS" && is_offered("gpu") && is_offered("dcu"))
        return fail("gres.conf has both gpu and dcu, and the numbers could be of either");
    auto order = slurm_order(*setup, snapshot.gpus);
    if (!order) return pass_on(order);
    const bool lacks_gres = setup->gres.gpus.empty() && setup->gres.autodetect.empty();
    if (lacks_gres && without_gres == WithoutGres::assume_pci_order) order->doubt.clear();
    if (order->by_position && (!snapshot.gpus_complete || !reap::confirm_numbering(snapshot, settings)))
        return fail("a GPU may be missing, which shifts the numbers");
    return gpus_with_numbers(numbers, *order);
}

} // namespace

std::optional<GpuGrant> gpu_grant_in(const Environment& environment) {
    std::optional<GpuGrant> first;
    for (const char* variable : {"SLURM_JOB_GPUS", "CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"}) {
        const std::string_view value = trim(find_variable(environment, variable).value_or(""));
        if (value.empty() || value == "NoDevFiles" || value == "-1") continue;
        GpuGrant grant{variable, std::string(value), environment.contains("GPU_DEVICE_ORDINAL")};
        if (std::ranges::any_of(split(value, ','), is_uuid)) return grant;
        if (!first) first = grant;
    }
    return first;
}

Result<std::vector<std::string>> find_job_gpus(const GpuGrant& grant, const Snapshot& snapshot,
                                               const sources::Origin& origin, const config::Settings& settings,
                                               WithoutGres without_gres) {
    GpuList found;
    std::set<int> numbers;
    for (const std::string_view piece : split(grant.value, ',')) {
        const std::string_view word = trim(piece);
        if (is_uuid(word)) {
            const auto gpus = gpus_with_uuid(word, snapshot.gpus);
            if (!gpus) return pass_on(gpus);
            found.insert(found.end(), gpus->begin(), gpus->end());
        } else if (const auto some = parse_number_list(word)) {
            numbers.insert(some->begin(), some->end());
        } else {
            return fail("\"{}\" is neither a number nor a UUID", word);
        }
    }
    if (!numbers.empty()) {
        const auto gpus = gpus_by_slurms_numbers(numbers, grant, snapshot, origin, settings, without_gres);
        if (!gpus) return pass_on(gpus);
        found.insert(found.end(), gpus->begin(), gpus->end());
    }
    std::vector<std::string> ids;
    for (const Gpu& gpu : snapshot.gpus) {
        if (std::ranges::count(found, &gpu) > 0) ids.push_back(gpu.id());
    }
    if (ids.empty()) return fail("it names no GPU");
    return ids;
}

} // namespace gpuward::slurm
