#include "sources/pci/unclaimed.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "sources/pci/chips.hpp"

namespace gpuward::sources {
namespace {

bool is_gpu_function(const os::Folder& devices, const std::string& name, Vendor vendor) {
    constexpr std::uint64_t display = 0x03, accelerator = 0x12, coprocessor = 0x0b40;
    constexpr std::uint64_t rage_xl = 0x4752, es1000 = 0x515e; // old servers' console displays
    const std::uint64_t device = devices.read_unsigned(name + "/device", 16).value_or(0);
    if (vendor == Vendor::hygon && hygon_model(device)) return true;
    if (vendor == Vendor::amd && (device == rage_xl || device == es1000)) return false;
    const std::uint64_t kind = devices.read_unsigned(name + "/class", 16).value_or(0) >> 8;
    return kind >> 8 == display || kind >> 8 == accelerator || (vendor == Vendor::hygon && kind == coprocessor);
}

} // namespace

std::vector<UnclaimedDevice> find_unclaimed(const os::Folder& root, const std::vector<PciAddress>& claimed) {
    const auto devices = root.open_for_listing("sys/bus/pci/devices");
    if (!devices) return {};
    std::vector<UnclaimedDevice> found;
    for (const std::string& name : devices->list().value_or(std::vector<std::string>{})) {
        const auto pci = PciAddress::parse(name);
        if (!pci || std::count(claimed.begin(), claimed.end(), *pci) > 0) continue;
        const auto vendor = vendor_with_id(devices->read_unsigned(name + "/vendor", 16).value_or(0));
        if (!vendor || !is_gpu_function(*devices, name, *vendor)) continue;
        const std::string link = devices->read_link(name + "/driver").value_or("");
        std::string driver(last_name(link));
        if (driver != "nvidia") found.push_back({*pci, *vendor, std::move(driver)});
    }
    std::sort(found.begin(), found.end(), [](const auto& a, const auto& b) { return a.pci < b.pci; });
    return found;
}

} // namespace gpuward::sources
