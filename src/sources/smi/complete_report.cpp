#include <algorithm>
#include <span>
#include <utility>

#include "model/gpu_fields.hpp"
#include "sources/pci/chips.hpp"
#include "sources/smi/report.hpp"

namespace gpuward::sources::smi {
namespace {

constexpr std::uint32_t mi300a_device_id = 0x74a0;

Vendor vendor_behind(const VendorReport& report, GpuSource source) {
    if (source == GpuSource::nvidia_smi) return Vendor::nvidia;
    return source == GpuSource::hy_smi || report.is_hygon ? Vendor::hygon : Vendor::amd;
}

/// A process on N GPUs shows that there are at least N, even where nothing else was said of them.
void infer_gpus(VendorReport& report) {
    if (!report.gpus.empty()) return;
    for (const auto& [pid, process] : report.processes) {
        const int count = std::min<int>(process.gpu_count.value_or(0), gpu_limit);
        for (int number = static_cast<int>(report.gpus.size()); number < count; ++number) {
            report.gpus[number].vendor_index = number;
        }
    }
    report.gpus_complete = false;
}

/// Null where the list is full.
Gpu* gpu_in_trouble(VendorReport& report, const UnreadGpu& trouble) {
    for (auto& [number, gpu] : report.gpus) {
        if (gpu.pci && trouble.pci ? gpu.pci == trouble.pci : number == trouble.number) return &gpu;
    }
    int number = trouble.number.value_or(0);
    while (report.gpus.contains(number)) ++number;
    if (number >= static_cast<int>(gpu_limit)) return nullptr;
    Gpu& gpu = report.gpus[number];
    if (number == trouble.number) gpu.vendor_index = number;
    return &gpu;
}

/// Gives them the state and reasons that they would have through NVML.
void mark_unread_gpus(VendorReport& report, Vendor vendor) {
    for (const UnreadGpu& trouble : report.unread_gpus) {
        Gpu* gpu = gpu_in_trouble(report, trouble);
        if (gpu == nullptr || gpu->state != GpuState::active) continue;
        if (!gpu->pci) gpu->pci = trouble.pci;
        gpu->vendor = vendor;
        gpu->state = trouble.reason == Missing::denied ? GpuState::denied : GpuState::unresponsive;
        gpu->busy_percent = trouble.reason; // a load of 0 would read as idle
        gpu->trouble = "nvidia-smi said " + trouble.words;
        mark_unread(*gpu, without(all_gpu_needs, Needs::runtime_index), trouble.reason);
        report.errors.push_back(fmt::format("of GPU {} it said {}", gpu->device_id(), trouble.words));
    }
}

/// The programs list a device's partitions in a row, and some give each a PCI function that does not exist.
bool continues_device(const Gpu& gpu, const Gpu& first) {
    if (gpu.pci && gpu.pci == first.pci) return true;
    if (gpu.pci && first.pci && (gpu.pci->domain != first.pci->domain || gpu.pci->bus != first.pci->bus)) return false;
    return gpu.partition.value_or(0) > first.partition.value_or(0);
}

/// The first partition has the whole device's sensors and, except on MI300A, the whole device's memory.
void join_partitions(std::span<Gpu* const> partitions) {
    const Gpu device = *partitions.front();
    const bool is_divided = device.pci_device_id == Reading(mi300a_device_id);
    for (int position = 0; Gpu * gpu : partitions) {
        Gpu joined = device;
        static_cast<GpuIdentity&>(joined) = *gpu;
        joined.pci = device.pci;
        joined.partition = std::max(position++, gpu->partition.value_or(0));
        joined.uuid = gpu->uuid;
        const bool has_own_memory = is_divided || gpu->memory_total_bytes != device.memory_total_bytes;
        joined.memory_total_bytes = has_own_memory ? gpu->memory_total_bytes : Missing::unsupported;
        joined.memory_used_bytes = has_own_memory ? gpu->memory_used_bytes : Missing::unsupported;
        joined.memory_used_percent_reported = gpu->memory_used_percent_reported;
        if (is_divided) joined.device_memory_total_bytes = joined.device_memory_used_bytes = Missing::unsupported;
        *gpu = std::move(joined);
    }
}

void group_partitions(VendorReport& report) {
    std::vector<std::vector<Gpu*>> devices;
    for (auto& [number, gpu] : report.gpus) {
        if (devices.empty() || !continues_device(gpu, *devices.back().front())) devices.emplace_back();
        devices.back().push_back(&gpu);
    }
    for (const std::vector<Gpu*>& partitions : devices) {
        Gpu& first = *partitions.front();
        const bool is_split =
            partitions.size() > 1 || first.partition > 0 || first.compute_partition.value_or("SPX") != "SPX";
        if (is_split) {
            join_partitions(partitions);
        } else {
            first.partition.reset();
        }
    }
}

/// rocm-smi gives one sum and a count of GPUs. That is a figure for a GPU only where there is just one.
void place_sums(VendorReport& report) {
    for (auto& [pid, process] : report.processes) {
        const bool is_everywhere = report.gpus_complete && process.gpu_count == static_cast<int>(report.gpus.size());
        if (process.uses.empty() && is_everywhere) {
            for (const auto& [number, gpu] : report.gpus) process.uses[number].compute = true;
        }
        if (process.uses.size() == 1) {
            GpuUse& use = process.uses.begin()->second;
            use.memory_bytes = use.memory_bytes.or_else(process.total_bytes);
        }
        const bool holds_nothing = process.total_bytes == std::uint64_t{0} && process.gpu_count.value_or(0) == 0;
        if (!process.uses.empty() || holds_nothing) continue;
        if (std::exchange(report.memory_split_known, false))
            report.notes.emplace_back("it does not say which GPUs some processes use; ps --all lists them");
        process.total_bytes = process.total_bytes.or_else(Missing::invalid); // and not the 0 of its GPUs' sum
    }
}

/// amd-smi has listed every process under every GPU, with the same figure each time.
bool withdraw_repeats(ListedProcess& process) {
    if (process.uses.size() < 2) return false;
    const Reading<std::uint64_t> figure = process.uses.begin()->second.memory_bytes;
    const auto repeats = [&](const auto& entry) { return entry.second.memory_bytes == figure; };
    if (!figure || !std::ranges::all_of(process.uses, repeats)) return false;
    if (*figure == 0) process.uses.clear(); // it only opened the driver
    for (auto& [number, use] : process.uses) use.memory_bytes = use.gtt_bytes = Missing::invalid;
    return *figure != 0;
}

bool withdraw_excess(VendorReport& report) {
    std::map<int, double> held;
    for (const auto& [pid, process] : report.processes) {
        for (const auto& [number, use] : process.uses)
            held[number] += static_cast<double>(use.memory_bytes.value_or(0));
    }
    std::erase_if(held, [&](const auto& entry) {
        const Gpu& gpu = report.gpus[entry.first];
        return gpu.shares_system_memory || !gpu.memory_total_bytes ||
               entry.second <= static_cast<double>(*gpu.memory_total_bytes);
    });
    for (auto& [pid, process] : report.processes) {
        for (auto& [number, use] : process.uses) {
            if (held.contains(number)) use.memory_bytes = Missing::invalid;
        }
    }
    return !held.empty();
}

void withdraw_impossible_figures(VendorReport& report, GpuSource source) {
    bool withdrew = false;
    if (source == GpuSource::amd_smi) {
        for (auto& [pid, process] : report.processes) withdrew |= withdraw_repeats(process);
    }
    withdrew |= withdraw_excess(report);
    if (withdrew) {
        report.notes.emplace_back(
            "its figures for processes repeat on several GPUs or exceed a GPU's memory, so the "
            "split among GPUs is unknown");
    }
}

} // namespace

void complete_report(VendorReport& report, GpuSource source) {
    infer_gpus(report);
    mark_unread_gpus(report, vendor_behind(report, source));
    for (auto& [number, gpu] : report.gpus) {
        gpu.source = source;
        gpu.vendor = vendor_behind(report, source);
        gpu.shares_system_memory = gpu.vendor == Vendor::amd && is_apu(gpu.pci_device_id.value_or(0), 0);
        gpu.virtual_function = gpu.vendor == Vendor::amd && is_virtual_function(gpu.pci_device_id.value_or(0));
        gpu.device_uuid = gpu.uuid;
        gpu.device_memory_total_bytes = gpu.memory_total_bytes;
        gpu.device_memory_used_bytes = gpu.memory_used_bytes;
        if (!gpu.driver_version && !report.driver_version.empty()) gpu.driver_version = report.driver_version;
    }
    if (source != GpuSource::nvidia_smi) group_partitions(report);
    place_sums(report);
    withdraw_impossible_figures(report, source);
}

} // namespace gpuward::sources::smi
