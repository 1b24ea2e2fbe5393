#include "model/gpu.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace gpuward {

std::string_view maker_of(Vendor vendor) {
    return vendor == Vendor::amd ? "AMD" : vendor == Vendor::hygon ? "Hygon" : "NVIDIA";
}

std::string_view name_of(Vendor vendor) {
    constexpr std::string_view names[] = {"amd", "hygon", "nvidia"};
    return names[static_cast<int>(vendor)];
}

std::string_view name_of(GpuState state) {
    constexpr std::string_view names[] = {"active", "asleep", "resetting", "unresponsive", "denied"};
    return names[static_cast<int>(state)];
}

std::string_view name_of(GpuSource source) {
    constexpr std::string_view names[] = {"sysfs", "nvml", "amd-smi", "rocm-smi", "hy-smi", "nvidia-smi"};
    return names[static_cast<int>(source)];
}

std::string GpuIdentity::device_id() const {
    return pci ? pci->text()
               : fmt::format("{}:{}", name_of(vendor), vendor_index.value_or(index) - partition.value_or(0));
}

std::string GpuIdentity::id() const {
    return partition ? fmt::format("{}/{}", device_id(), *partition) : device_id();
}

Gpu::Count Gpu::memory_free_bytes() const {
    if (!memory_total_bytes) return memory_total_bytes;
    return memory_used_bytes.map([&](std::uint64_t used) {
        return *memory_total_bytes - std::min(*memory_total_bytes, used + memory_reserved_bytes.value_or(0));
    });
}

Gpu::Measure Gpu::link_traffic_bytes_per_s() const {
    const Measure received = link_received_bytes_per_s();
    return received ? link_sent_bytes_per_s().map([&](double sent) { return sent + *received; }) : received;
}

std::string_view device_of(std::string_view gpu_id) {
    return gpu_id.substr(0, gpu_id.find('/'));
}

bool stand_for_each_other(std::string_view gpu_id, std::string_view other_id) {
    return gpu_id == other_id || gpu_id == device_of(other_id) || device_of(gpu_id) == other_id;
}

bool leads_device(const std::vector<Gpu>& gpus, std::size_t position) {
    const Gpu& gpu = gpus[position];
    if (position == 0 || !gpu.partition) return true;
    const Gpu& before = gpus[position - 1];
    return gpu.pci ? before.pci != gpu.pci : !before.partition || *before.partition >= *gpu.partition;
}

bool is_in_mig_mode(const Gpu& gpu) {
    return gpu.vendor == Vendor::nvidia && (gpu.partition || gpu.compute_partition.value_or("") == "MIG");
}

bool share_memory(const Gpu& left, const Gpu& right) {
    return left.mig_gpu_instance && left.mig_gpu_instance == right.mig_gpu_instance &&
           left.device_id() == right.device_id();
}

std::string describe_parts(const std::vector<NamedCount>& parts) {
    std::string text;
    for (const auto& [name, count] : parts) text += fmt::format("{}{}={}", text.empty() ? "" : " ", name, count);
    return text;
}

std::string describe_throttle(std::uint32_t reasons) {
    constexpr std::string_view names[] = {"power",       "current", "thermal", "hotspot", "hardware-slowdown",
                                          "power-brake", "other"};
    std::string text;
    for (std::size_t bit = 0; bit < std::size(names); ++bit) {
        if ((reasons >> bit & 1) != 0) text.append(text.empty() ? "" : ",").append(names[bit]);
    }
    return text.empty() ? "none" : text;
}

std::size_t device_count(const std::vector<Gpu>& gpus) {
    std::size_t devices = 0;
    for (std::size_t at = 0; at < gpus.size(); ++at) devices += leads_device(gpus, at) ? 1 : 0;
    return devices;
}

} // namespace gpuward
