#include "sources/pci/chips.hpp"

#include <algorithm>
#include <span>
#include <utility>

namespace gpuward::sources {
namespace {

constexpr std::pair<Vendor, std::uint32_t> pci_vendors[] = {
    {Vendor::amd, 0x1002}, {Vendor::hygon, 0x1d94}, {Vendor::nvidia, 0x10de}};

constexpr std::uint32_t apu_targets[] = {70000,  80001,  90002,  90009,  90012, 100103,
                                         100303, 100305, 100306, 100307, 110003};
// For APUs that KFD does not list, and for MI300A, whose gfx number is MI300X's.
constexpr std::uint32_t apu_devices[] = {0x1114, 0x13c0, 0x13fe, 0x1435, 0x143f, 0x1506, 0x150e, 0x1586, 0x15bf,
                                         0x15c8, 0x15d8, 0x15dd, 0x15e7, 0x1636, 0x1638, 0x163f, 0x164c, 0x164d,
                                         0x164e, 0x1681, 0x1900, 0x1901, 0x74a0, 0x9874, 0x98e4};
constexpr std::uint32_t virtual_devices[] = {0x686c, 0x692f, 0x73ae, 0x7410, 0x7461, 0x74b5,
                                             0x74b6, 0x74b9, 0x74bd, 0x75b0, 0x75b3};
constexpr std::pair<std::uint32_t, std::string_view> hygon_models[] = {
    {0x55b7, "Z100L"}, {0x62b7, "K100"},  {0x6210, "K100_AI"}, {0x6310, "BW200"},
    {0x6320, "BW150"}, {0x6370, "BW100"}, {0x6430, "BW1100"}};

bool listed_in(std::span<const std::uint32_t> list, std::uint32_t number) {
    return std::ranges::count(list, number) > 0;
}

} // namespace

std::optional<Vendor> vendor_with_id(std::uint64_t pci_vendor) {
    for (const auto& [vendor, id] : pci_vendors)
        if (id == pci_vendor) return vendor;
    return std::nullopt;
}

std::uint32_t pci_vendor_id(Vendor vendor) {
    for (const auto& [listed, id] : pci_vendors)
        if (listed == vendor) return id;
    return 0;
}

bool is_amdgpu_driver(std::string_view name) {
    return name == "amdgpu" || (name.starts_with("hy") && name.ends_with("cu"));
}

bool is_apu(std::uint32_t pci_device, std::uint32_t gfx_target_version) {
    const bool gfx115x = gfx_target_version / 100 == 1105;
    return gfx115x || listed_in(apu_targets, gfx_target_version) || listed_in(apu_devices, pci_device);
}

bool is_mi200_or_later(std::uint32_t gfx_target_version) {
    return gfx_target_version == 90010 || gfx_target_version / 100 == 904 || gfx_target_version / 100 == 905;
}

bool is_virtual_function(std::uint32_t pci_device) {
    return listed_in(virtual_devices, pci_device);
}

std::optional<std::string_view> hygon_model(std::uint32_t pci_device) {
    for (const auto& [id, model] : hygon_models)
        if (id == pci_device) return model;
    return std::nullopt;
}

} // namespace gpuward::sources
