#include "sources/amdgpu/readers.hpp"

namespace gpuward::sources::amdgpu {
namespace {

Reading<std::uint64_t> bank_size(const Inventory& inventory, const Reading<int>& node) {
    if (!node || !inventory.kfd_nodes) return node.reason();
    const auto text = inventory.kfd_nodes->read_text(fmt::format("{}/mem_banks/0/properties", *node));
    const auto size = parsed(text, kernel::parse_kfd_bank_size);
    return size && *size == 0 ? Missing::invalid : size;
}

Reading<std::uint64_t> size_of_all_banks(const DeviceSample& sample) {
    Reading<std::uint64_t> total;
    for (const TopologyNode& node : sample.device.nodes) {
        const auto size = bank_size(sample.inventory, node.number);
        if (!size) return size;
        total = total.value_or(0) + *size;
    }
    return total;
}

} // namespace

void read_device_memory(DeviceSample& sample, Gpu& whole) {
    DeviceFiles& files = sample.files;
    if (sample.wants(Needs::more_memory)) {
        whole.visible_memory_total_bytes = files.byte_count("mem_info_vis_vram_total");
        whole.visible_memory_used_bytes = files.byte_count("mem_info_vis_vram_used");
        whole.gtt_total_bytes = files.byte_count("mem_info_gtt_total");
        whole.gtt_used_bytes = files.byte_count("mem_info_gtt_used");
    }
    if (!sample.wants(Needs::memory)) return;
    const auto& total = files.vram_total();
    const bool has_only_gtt = total.missing_as(Missing::unsupported) && whole.shares_system_memory &&
                              files.folder().exists("mem_info_gtt_used") &&
                              !files.folder().exists("mem_info_vram_used");
    if (total == Reading<std::uint64_t>(0) || has_only_gtt) {
        // MI300A has no VRAM of its own, and from Linux 6.18 no files for it. KFD says how much it may use, and places
        // its allocations in GTT.
        whole.shares_system_memory = true;
        whole.device_memory_total_bytes = size_of_all_banks(sample);
        whole.device_memory_used_bytes =
            sample.wants(Needs::more_memory) ? whole.gtt_used_bytes : files.byte_count("mem_info_gtt_used");
        return;
    }
    whole.device_memory_total_bytes = total;
    if (total.missing_as(Missing::unsupported) && !whole.shares_system_memory)
        whole.device_memory_total_bytes = size_of_all_banks(sample);
    whole.device_memory_used_bytes = files.byte_count("mem_info_vram_used");
}

void read_own_memory(DeviceSample& sample, Gpu& gpu) {
    if (!sample.wants(Needs::memory)) return;
    if (gpu.partition) {
        gpu.memory_total_bytes = bank_size(sample.inventory, gpu.kfd_node);
    } else {
        gpu.memory_total_bytes = gpu.device_memory_total_bytes;
        gpu.memory_used_bytes = gpu.device_memory_used_bytes;
    }
}

} // namespace gpuward::sources::amdgpu
