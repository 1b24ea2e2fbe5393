#include "checks/hardware.hpp"

#include <fmt/core.h>

#include "base/text.hpp"
#include "base/units.hpp"

namespace gpuward::checks {
namespace {

bool is_mi300_class(const Gpu& gpu) {
    const std::string architecture = gpu.architecture.value_or("");
    return architecture.starts_with("gfx94") || architecture.starts_with("gfx95") ||
           contains(gpu.name.value_or(""), "MI3");
}

std::string describe_reset(Vendor vendor, const std::optional<PciAddress>& pci, std::string_view warning) {
    std::vector<std::string> details;
    if (pci && vendor != Vendor::hygon) {
        details.push_back((vendor == Vendor::amd ? "amd-smi reset --gpureset --gpu " : "nvidia-smi --gpu-reset -i ") +
                          pci->text());
    }
    if (!warning.empty()) details.emplace_back(warning);
    return details.empty() ? "reset the GPU" : fmt::format("reset the GPU ({})", join(details, "; "));
}

} // namespace

bool same_device(const Gpu& left, const Gpu& right) {
    if (left.pci || right.pci) return left.pci == right.pci;
    return left.device_id() == right.device_id();
}

bool same_model(const Gpu& left, const Gpu& right) {
    if (left.vendor != right.vendor || left.virtual_function != right.virtual_function) return false;
    if (left.pci_subsystem_id && right.pci_subsystem_id && *left.pci_subsystem_id != *right.pci_subsystem_id)
        return false;
    if (left.pci_device_id && right.pci_device_id) return *left.pci_device_id == *right.pci_device_id;
    return left.name && left.name == right.name;
}

bool is_desktop_card(const Gpu& gpu) {
    const std::string name = gpu.name.value_or("");
    if (gpu.vendor == Vendor::nvidia) return gpu.display_active.value_or(false) || contains(name, "GeForce");
    const std::string architecture = gpu.architecture.value_or("");
    return gpu.vendor == Vendor::amd && !contains(name, "Instinct") && !is_mi300_class(gpu) &&
           architecture != "gfx908" && architecture != "gfx90a";
}

std::uint64_t idle_memory_bytes(const Gpu& gpu) {
    if (is_desktop_card(gpu)) return 1 * GiB; // frame buffers
    return is_mi300_class(gpu) ? 300 * MiB : 16 * MiB;
}

std::string reset_advice(Vendor vendor, const std::optional<PciAddress>& pci) {
    return describe_reset(vendor, pci, {});
}

std::string reset_advice(const Gpu& gpu) {
    if (gpu.hive_id.value_or(0) != 0 && !gpu.virtual_function)
        return describe_reset(gpu.vendor, gpu.pci, "this resets every GPU of its XGMI hive, so all must be idle");
    return describe_reset(gpu.vendor, gpu.pci,
                          gpu.partition ? "this resets every partition of the device, so all must be idle" : "");
}

std::string details_advice(const Gpu& gpu, std::string_view amd_words, std::string_view nvidia_words) {
    if (!gpu.pci || gpu.vendor == Vendor::hygon) return {};
    if (gpu.vendor == Vendor::amd) return fmt::format(" Details: amd-smi {} --gpu {}", amd_words, gpu.pci->text());
    return fmt::format(" Details: nvidia-smi {} -i {}", nvidia_words, gpu.pci->text());
}

} // namespace gpuward::checks
