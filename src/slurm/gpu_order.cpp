#include "slurm/gpu_order.hpp"

#include <algorithm>
#include <cstring>
#include <tuple>

#include "base/text.hpp"

namespace gpuward::slurm {
namespace {

using SlurmGpus = std::vector<SlurmGpu>;
using Resources = std::vector<config::NodeResource>;

bool is_mig(const Gpu& gpu) {
    return gpu.vendor == Vendor::nvidia && gpu.partition;
}

/// Returns the device file by which Slurm's plugins know the GPU.
std::string device_file_of(const Gpu& gpu) {
    if (gpu.vendor == Vendor::nvidia) return gpu.nvidia_minor ? fmt::format("/dev/nvidia{}", *gpu.nvidia_minor) : "";
    return gpu.render_minor ? fmt::format("/dev/dri/renderD{}", *gpu.render_minor) : "";
}

bool is_device_file_of(std::string_view path, const Gpu& gpu) {
    const std::string_view name = last_name(path);
    const auto numbered = [&](std::string_view stem, const Reading<int>& number) {
        return number && name == fmt::format("{}{}", stem, *number);
    };
    const bool by_path =
        gpu.pci && gpu.partition.value_or(0) == 0 && name.starts_with(fmt::format("pci-{}-", gpu.pci->text()));
    return by_path || numbered("renderD", gpu.render_minor) || numbered("card", gpu.card) ||
           numbered("nvidia", gpu.nvidia_minor);
}

SlurmGpu gpu_with_files(const GresGpu& entry, const std::vector<Gpu>& gpus) {
    SlurmGpu found{entry.files.front(), {}};
    for (const Gpu& gpu : gpus) {
        // MIG devices share their parent's file. One that is listed with its own files too is known only by UUID.
        if (is_mig(gpu) && entry.files.size() > 1) continue;
        if (std::ranges::any_of(entry.files, [&](const std::string& file) { return is_device_file_of(file, gpu); }))
            found.gpus.push_back(&gpu);
    }
    return found;
}

/// Slurm compares the numbers within names by value.
SlurmGpus sorted_by_file(SlurmGpus gpus) {
    std::ranges::stable_sort(gpus, [](const SlurmGpu& left, const SlurmGpu& right) {
        return ::strverscmp(left.file.c_str(), right.file.c_str()) < 0;
    });
    return gpus;
}

/// Whole GPUs come first, in PCI order. MIG devices follow by file, whose numbers rise with those of the instances.
SlurmGpus in_library_order(SlurmGpus gpus) {
    std::ranges::stable_sort(gpus, {}, [](const SlurmGpu& one) {
        const Gpu& gpu = *one.gpus.front();
        return std::tuple(is_mig(gpu), is_mig(gpu) ? gpu.nvidia_minor.value_or(0) : gpu.index,
                          gpu.mig_gpu_instance.value_or(0), gpu.mig_compute_instance.value_or(0));
    });
    return gpus;
}

/// Slurm goes through the types of slurm.conf's Gres=, and takes as many of each from gres.conf as that says.
SlurmOrder listed_order(std::vector<GresGpu> entries, const Result<Resources>& resources,
                        const std::vector<Gpu>& gpus) {
    SlurmOrder order;
    if (resources && !resources->empty()) {
        std::vector<GresGpu> taken;
        for (const config::NodeResource& resource : *resources) {
            std::size_t left = resource.count;
            for (const GresGpu& entry : entries) {
                if (left == 0 || !(resource.type.empty() || equal_ignoring_case(entry.type, resource.type))) continue;
                taken.push_back(entry);
                --left;
            }
        }
        entries = std::move(taken);
    } else if (std::ranges::any_of(entries,
                                   [&](auto& one) { return !equal_ignoring_case(one.type, entries[0].type); })) {
        order.doubt = "gres.conf has several types, whose order is that of the node's Gres= in slurm.conf: " +
                      (resources ? "there is none" : resources.error().message);
    }
    for (const GresGpu& entry : entries) order.gpus.push_back(gpu_with_files(entry, gpus));
    return order;
}

SlurmGpus detected_by(std::string_view method, const std::vector<Gpu>& gpus) {
    const bool finds_nvidia = method == "nvml" || method == "nvidia";
    SlurmGpus detected;
    for (const Gpu& gpu : gpus) {
        if (gpu.vendor == Vendor::nvidia ? !finds_nvidia : method != "rsmi") continue;
        // The nvidia plugin knows nothing of MIG.
        if (method != "nvidia" || leads_device(gpus, gpu.index)) detected.push_back({device_file_of(gpu), {}});
        detected.back().gpus.push_back(&gpu);
    }
    return detected;
}

/// Where slurm.conf asks for fewer than there are, Slurm takes the first by file name of each type. A type is a part
/// of the model's name, and longer ones choose first.
Result<SlurmGpus> those_configured(SlurmGpus detected, Resources resources) {
    std::size_t wanted = 0;
    for (const config::NodeResource& resource : resources) wanted += resource.count;
    if (resources.empty() || wanted == detected.size()) return detected;
    const Failure mismatch =
        fail("slurm.conf gives the node {}, and AutoDetect finds {}", counted(wanted, "GPU"), detected.size());
    if (std::ranges::any_of(detected, [](const SlurmGpu& one) { return is_mig(*one.gpus.front()); })) return mismatch;
    const auto model_of = [](const SlurmGpu& one) {
        std::string name = to_lower(one.gpus.front()->name.value_or(""));
        std::ranges::replace(name, ' ', '_');
        return name;
    };
    const bool all_alike =
        std::ranges::all_of(detected, [&](const SlurmGpu& one) { return model_of(one) == model_of(detected[0]); });
    detected = sorted_by_file(std::move(detected));
    std::ranges::stable_sort(resources, std::greater(), [](const auto& resource) { return resource.type.size(); });
    SlurmGpus taken;
    for (const config::NodeResource& resource : resources) {
        for (std::size_t each = 0; each < resource.count; ++each) {
            const auto next = std::ranges::find_if(
                detected, [&](const SlurmGpu& one) { return all_alike || contains(model_of(one), resource.type); });
            if (next == detected.end()) return mismatch;
            taken.push_back(*next);
            detected.erase(next);
        }
    }
    return taken;
}

/// Slurm sorts by file name, and then by the order of the vendor's library where the plugin records one.
SlurmGpus as_detected(std::string_view method, const SlurmGpus& gpus) {
    return method == "nvidia" ? sorted_by_file(gpus) : in_library_order(gpus);
}

/// A listed file that Slurm does not detect is sorted by name, or stays as listed where no plugin could be loaded.
Result<SlurmOrder> detected_among_listed(std::string_view method, const SlurmGpus& detected, const SlurmOrder& listed,
                                         bool may_have_failed) {
    std::size_t found = 0;
    for (const SlurmGpu& one : listed.gpus) {
        if (one.gpus.empty()) return fail("gres.conf lists {}, which no GPU here has", one.file);
        found += std::ranges::count(detected, one.file, &SlurmGpu::file) > 0 ? 1 : 0;
    }
    SlurmOrder order{found > 0 ? as_detected(method, listed.gpus) : sorted_by_file(listed.gpus)};
    const bool is_sure = found == listed.gpus.size() && !may_have_failed;
    if (!is_sure && (order.gpus != listed.gpus || order.gpus != sorted_by_file(listed.gpus)))
        order.doubt =
            fmt::format("AutoDetect={} may not have found the listed files, and the order depends on it", method);
    return order;
}

Result<SlurmOrder> detected_order(const SlurmSetup& setup, const std::vector<GresGpu>& entries,
                                  const Result<Resources>& resources, const std::vector<Gpu>& gpus) {
    const bool has_nvidia = std::ranges::count(gpus, Vendor::nvidia, &Gpu::vendor) > 0;
    const bool tries_all = setup.gres.autodetect == "full";
    const std::string method = !tries_all ? setup.gres.autodetect : has_nvidia ? "nvml" : "rsmi";
    const SlurmGpus detected = detected_by(method, gpus);
    if (!resources) return pass_on(resources);
    auto order = !entries.empty() ? detected_among_listed(method, detected, listed_order(entries, resources, gpus),
                                                          setup.detection_may_have_failed)
                                  : those_configured(detected, *resources).map([&](const SlurmGpus& taken) {
                                        return SlurmOrder{as_detected(method, taken), {}, true};
                                    });
    if (!order) return order;
    const bool is_file_order = order->gpus == sorted_by_file(order->gpus);
    const auto lacks_file = [](const SlurmGpu& one) { return one.file.empty(); };
    if (method != "rsmi" && std::ranges::any_of(order->gpus, lacks_file) &&
        (method == "nvidia" || std::ranges::any_of(gpus, is_mig))) {
        order->doubt = "a GPU's minor number could not be read";
    } else if (tries_all && has_nvidia && (!is_file_order || std::ranges::any_of(gpus, is_mig))) {
        order->doubt = "AutoDetect=full may have chosen nvml or nvidia, whose orders differ here";
    } else if (method == "rsmi" && setup.old_rocm) {
        order->doubt = "before ROCm 6.0, AutoDetect=rsmi does not go by PCI address";
    }
    return order;
}

/// Without a gres.conf, PCI order is assumed. It is doubted unless the device files are in that order too.
SlurmOrder assumed_order(const std::vector<Gpu>& gpus) {
    SlurmOrder order{.gpus = {}, .by_position = true};
    for (const Gpu& gpu : gpus) order.gpus.push_back({device_file_of(gpu), {&gpu}});
    if (order.gpus != sorted_by_file(order.gpus) || order.gpus != in_library_order(order.gpus))
        order.doubt = "no gres.conf was found that lists or detects this node's GPUs; set slurm.gres_conf";
    return order;
}

} // namespace

Result<SlurmOrder> slurm_order(const SlurmSetup& setup, const std::vector<Gpu>& gpus) {
    std::vector<GresGpu> entries = setup.gres.gpus;
    if (entries.empty() && setup.gres.autodetect.empty()) return assumed_order(gpus);
    // Each resource has numbers of its own, and Slurm detects only those named gpu.
    const bool has_gpu = entries.empty() || std::ranges::count(entries, "gpu", &GresGpu::resource) > 0;
    const std::string name = has_gpu ? "gpu" : "dcu";
    std::erase_if(entries, [&](const GresGpu& entry) { return entry.resource != name; });
    Result<Resources> resources = setup.resources;
    if (resources) std::erase_if(*resources, [&](const config::NodeResource& one) { return one.name != name; });
    if (has_gpu && !setup.gres.autodetect.empty()) return detected_order(setup, entries, resources, gpus);
    return listed_order(entries, resources, gpus);
}

} // namespace gpuward::slurm
