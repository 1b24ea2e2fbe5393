#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "model/gpu.hpp"

// What PCI and gfx numbers tell us and no file does.
namespace gpuward::sources {

std::optional<Vendor> vendor_with_id(std::uint64_t pci_vendor);
std::uint32_t pci_vendor_id(Vendor vendor);

/// `amdgpu`, or one of Hygon's, which are named hy*cu.
bool is_amdgpu_driver(std::string_view name);

/// Either number may be 0 for unknown.
bool is_apu(std::uint32_t pci_device, std::uint32_t gfx_target_version);
/// MI200, MI300 and MI350.
bool is_mi200_or_later(std::uint32_t gfx_target_version);
bool is_virtual_function(std::uint32_t pci_device);
std::optional<std::string_view> hygon_model(std::uint32_t pci_device);

} // namespace gpuward::sources
