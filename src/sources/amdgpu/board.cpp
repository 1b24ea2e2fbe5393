#include <algorithm>
#include <cerrno>

#include "base/text.hpp"
#include "sources/amdgpu/readers.hpp"
#include "sources/pci/chips.hpp"
#include "sources/pci/product_names.hpp"

namespace gpuward::sources::amdgpu {
namespace {

/// An empty line is how the driver says that the board's EEPROM has no such entry.
Reading<std::string> read_board_text(const os::Folder& folder, std::string_view name) {
    const auto text = folder.read(name);
    if (!text) return text.error() == EPERM ? Missing::resetting : os::missing_for(text.error());
    return trim(*text).empty() ? Missing::unsupported : Reading<std::string>::from(parse_label(*text));
}

Reading<std::uint32_t> read_pci_id(const os::Folder& folder, std::string_view name) {
    const auto id = folder.read_unsigned(name, 16);
    if (!id) return id.reason();
    return *id <= UINT16_MAX ? Reading(static_cast<std::uint32_t>(*id)) : Missing::invalid;
}

Reading<std::string> read_unique_id(const os::Folder& folder) {
    const auto text = read_board_text(folder, "unique_id");
    if (!text) return text.reason();
    const auto id = parse_unsigned(*text, 16);
    if (!id) return Missing::invalid;
    return *id == 0 ? Reading<std::string>() : fmt::format("GPU-{:016x}", *id);
}

void read_board_facts(DeviceSample& sample, Gpu& gpu) {
    DeviceFiles& files = sample.files;
    const os::Folder& folder = files.folder();
    gpu.serial = read_board_text(folder, "serial_number");
    gpu.part_number = read_board_text(folder, "product_number");
    gpu.pci_subsystem_id = read_pci_id(folder, "subsystem_device");
    gpu.virtual_function = sample.is_virtual_function();
    gpu.compute_partition = parsed(files.ask("current_compute_partition"), parse_label);
    gpu.memory_partition = parsed(files.ask("current_memory_partition"), parse_label);
    gpu.performance_level = parsed(files.ask("power_dpm_force_performance_level"), parse_label);
}

Reading<std::vector<FirmwareVersion>> read_firmware_blocks(const os::Folder& device) {
    constexpr std::string_view suffix = "_fw_version";
    const auto folder = device.open_for_listing("fw_version");
    auto names = folder ? folder->list() : tl::unexpected(folder.error());
    if (!names) return os::missing_for(names.error());
    std::sort(names->begin(), names->end());
    std::vector<FirmwareVersion> blocks;
    for (const std::string& name : *names) {
        if (!name.ends_with(suffix)) continue;
        const auto version = folder->read_unsigned(name, 16);
        if (!version && !version.missing_as(Missing::unsupported)) return version.reason();
        if (version.value_or(0) != 0)
            blocks.push_back({name.substr(0, name.size() - suffix.size()), fmt::format("{:#010x}", *version)});
    }
    return blocks;
}

/// Only a packaged driver has a version of its own. One that comes with the kernel is given the kernel's release.
Reading<std::string> read_driver_version(const DeviceSample& sample) {
    const std::string& driver = sample.device.driver;
    const auto version_of = [&](std::string_view module) {
        return parsed(sample.root.read_text(fmt::format("sys/module/{}/version", module)), parse_label);
    };
    Reading<std::string> version = version_of(driver.empty() ? "amdgpu" : driver);
    if (sample.device.vendor == Vendor::hygon) {
        for (const std::string_view module : {"hycu", "hydcu"})
            version = if_unsupported(version, [&] { return version_of(module); });
        return version;
    }
    return if_unsupported(version,
                          [&] { return parsed(sample.root.read_text("proc/sys/kernel/osrelease"), parse_label); });
}

} // namespace

bool DeviceSample::is_virtual_function() const {
    return sources::is_virtual_function(device.device_id.value_or(0)) || files.folder().exists("physfn");
}

Reading<std::string> read_name(const DeviceSample& sample, ProductNames& names) {
    const os::Folder& folder = sample.files.folder();
    if (auto own = read_board_text(folder, "product_name")) return own;
    const auto revision = read_pci_id(folder, "revision");
    return sample.device.device_id.map([&](std::uint32_t id) {
        return names.find(sample.root, sample.device.vendor, id, revision ? std::optional(*revision) : std::nullopt);
    });
}

void read_board(DeviceSample& sample, Gpu& whole) {
    const os::Folder& folder = sample.files.folder();
    if (sample.wants(Needs::board) || !sample.device.properties()) whole.device_uuid = read_unique_id(folder);
    if (sample.wants(Needs::board | Needs::availability)) whole.pci_device_id = sample.device.device_id;
    if (sample.wants(Needs::board)) read_board_facts(sample, whole);
    if (!sample.wants(Needs::firmware)) return;
    whole.vbios_version = parsed(folder.read_text("vbios_version"), parse_label);
    whole.firmware = read_firmware_blocks(folder);
    whole.driver_version = read_driver_version(sample);
}

void read_card(DeviceSample& sample, Gpu& gpu) {
    if (!sample.wants(Needs::board)) return;
    if (gpu.partition.value_or(0) == 0)
        gpu.card = numbered_entry(sample.files.folder(), "drm", "card");
    else if (gpu.render_minor)
        gpu.card =
            numbered_entry(sample.root, fmt::format("sys/class/drm/renderD{}/device/drm", *gpu.render_minor), "card");
}

} // namespace gpuward::sources::amdgpu
