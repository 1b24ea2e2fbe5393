#include "sources/nvml/process_lists.hpp"

#include <algorithm>
#include <map>
#include <utility>

namespace gpuward::sources::nvml {
namespace {

/// By GPU id and PID: a process that computes and draws is in two lists, with all of its memory in each.
using UsesByPlace = std::map<std::pair<std::string, int>, GpuUse>;

std::string owner_among(std::span<const Gpu> gpus, std::uint64_t gpu_instance, std::uint64_t compute_instance) {
    for (const Gpu& gpu : gpus) {
        const bool matches = gpu.mig_gpu_instance == static_cast<int>(gpu_instance) &&
                             gpu.mig_compute_instance == static_cast<int>(compute_instance);
        if (matches || gpus.size() == 1) return gpu.id();
    }
    return {};
}

void add_entries(const Answer& answer, Topic kind, std::span<const Gpu> gpus, UsesByPlace& uses) {
    for (std::size_t at = 0; at + numbers_per_process <= answer.numbers.size(); at += numbers_per_process) {
        const auto entry = std::span(answer.numbers).subspan(at, numbers_per_process);
        if (entry[0] > INT32_MAX) continue;
        GpuUse& use = uses[{owner_among(gpus, entry[2], entry[3]), static_cast<int>(entry[0])}];
        (kind == Topic::graphics_processes ? use.graphics : use.compute) = true;
        if (const auto bytes = NvmlDevice::number_in(answer, at + 1))
            use.memory_bytes = std::max(*bytes, use.memory_bytes.value_or(0));
    }
}

std::optional<int> add_lists(NvmlDevice& device, std::span<const Gpu> gpus, UsesByPlace& uses) {
    std::optional<int> failure;
    for (const Topic kind : {Topic::compute_processes, Topic::graphics_processes, Topic::mps_processes}) {
        const Answer answer = device.ask({kind});
        const bool optional =
            kind != Topic::compute_processes && missing_for_status(answer.status) == Missing::unsupported;
        if (answer)
            add_entries(answer, kind, gpus, uses);
        else if (!optional)
            failure = answer.status;
    }
    return failure;
}

} // namespace

NvmlProcessList list_processes(NvmlDevice& device, std::span<NvmlDevice> mig_devices, const std::vector<Gpu>& gpus) {
    UsesByPlace uses;
    NvmlProcessList list{.uses = {}, .failure = add_lists(device, gpus, uses)};
    // Only the privileged may list a whole device that is in MIG mode.
    if (!mig_devices.empty() && (list.failure || uses.empty())) {
        list.failure.reset();
        for (std::size_t position = 0; position < mig_devices.size(); ++position)
            if (const auto failure = add_lists(mig_devices[position], std::span(gpus).subspan(position, 1), uses))
                list.failure = failure;
    }
    for (const auto& [place, use] : uses) list.uses.push_back({.pid = place.second, .gpu_id = place.first, .use = use});
    return list;
}

void add_process_loads(NvmlDevice& device, const Gpu& gpu, std::vector<ReportedUse>& uses) {
    if (uses.empty() || gpu.partition) return;
    const Answer answer = device.ask({Topic::process_loads});
    // A process with no sample did no work. That does not follow where the GPU works and nobody listed has a sample,
    // or where MPS runs a client's work under its server's PID.
    bool is_all_explained = answer || answer.status == status::not_found;
    if (answer.numbers.empty()) is_all_explained = is_all_explained && gpu.busy_percent == 0.0;
    for (std::size_t at = 0; answer && at + 1 < answer.numbers.size(); at += 2) {
        const auto sampled = std::ranges::find_if(
            uses, [&](const ReportedUse& one) { return std::cmp_equal(one.pid, answer.numbers[at]); });
        const std::uint64_t percent = answer.numbers[at + 1];
        if (sampled != uses.end()) {
            sampled->use.busy_percent = percent <= 100 ? Reading(static_cast<double>(percent)) : Missing::invalid;
        } else if (percent > 0) {
            is_all_explained = false;
        }
    }
    const bool has_no_work = is_all_explained && device.ask({Topic::mps_processes}).numbers.empty();
    for (ReportedUse& one : uses) {
        if (!one.use.busy_percent.missing_as(Missing::unsupported)) continue;
        one.use.busy_percent =
            has_no_work ? Reading(0.0) : missing_for_status(answer ? status::no_data : answer.status);
    }
}

} // namespace gpuward::sources::nvml
