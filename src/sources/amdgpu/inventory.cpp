#include "sources/amdgpu/inventory.hpp"

#include <algorithm>
#include <cerrno>

#include "base/text.hpp"
#include "sources/amdgpu/kfd_nodes.hpp"
#include "sources/pci/chips.hpp"

namespace gpuward::sources::amdgpu {
namespace {

constexpr std::uint32_t function_bits = 7;

std::optional<int> number_after(std::string_view prefix, std::string_view name) {
    if (!name.starts_with(prefix)) return std::nullopt;
    const auto number = parse_unsigned(name.substr(prefix.size()));
    return number && *number < (1U << 20) ? std::optional(static_cast<int>(*number)) : std::nullopt;
}

AmdDevice* device_at(std::vector<AmdDevice>& devices, const PciAddress& pci) {
    const auto found = std::ranges::find(devices, pci, &AmdDevice::pci);
    return found == devices.end() ? nullptr : &*found;
}

AmdDevice& add_device(std::vector<AmdDevice>& devices, const PciAddress& pci) {
    if (AmdDevice* known = device_at(devices, pci)) return *known;
    devices.emplace_back().pci = pci;
    return devices.back();
}

std::optional<PciAddress> address_behind_render_node(const os::Folder& root, std::uint32_t minor) {
    const auto target = root.read_link(fmt::format("sys/class/drm/renderD{}/device", minor));
    if (!target) return std::nullopt;
    return PciAddress::parse(last_name(*target));
}

/// A partition's number is ORed over the function bits, but an SR-IOV function can really be above 0.
AmdDevice& device_of_node(const os::Folder& root, std::vector<AmdDevice>& devices, const kernel::KfdNode& node) {
    PciAddress pci{node.domain.value_or(0), static_cast<std::uint8_t>(node.location_id >> 8),
                   static_cast<std::uint8_t>(node.location_id >> 3 & 31),
                   static_cast<std::uint8_t>(node.location_id & function_bits)};
    AmdDevice* exact = device_at(devices, pci);
    if (exact && exact->nodes.empty() && node.domain) return *exact;
    if (const auto linked = address_behind_render_node(root, node.render_minor)) return add_device(devices, *linked);
    for (; pci.function > 0; --pci.function)
        if (AmdDevice* parent = device_at(devices, pci)) return *parent;
    return add_device(devices, pci);
}

void attach_node(AmdDevice& device, TopologyNode node) {
    const kernel::KfdNode& properties = *node.properties;
    const int after_last = device.nodes.empty() ? 0 : device.nodes.back().partition + 1;
    const int from_address = device.pci.function == 0 ? static_cast<int>(properties.location_id & function_bits) : 0;
    node.partition = std::max(from_address, after_last);
    device.vendor = vendor_with_id(properties.vendor_id) == Vendor::hygon ? Vendor::hygon : Vendor::amd;
    if (properties.device_id != 0) device.device_id = properties.device_id;
    if (!device.render_minor) device.render_minor = static_cast<int>(properties.render_minor) - node.partition;
    device.nodes.push_back(node);
}

/// The last resort, for a Hygon driver of a name that we do not know and with no KFD.
void add_render_devices(const os::Folder& root, std::vector<AmdDevice>& devices) {
    for (const std::string& name : root.list("sys/class/drm").value_or(std::vector<std::string>{})) {
        const auto minor = number_after("renderD", name);
        const auto pci = minor ? address_behind_render_node(root, *minor) : std::nullopt;
        if (!pci) continue;
        const std::string folder = pci_folder(*pci);
        const auto vendor = vendor_with_id(root.read_unsigned(folder + "/vendor", 16).value_or(0));
        if (vendor == Vendor::hygon || (vendor == Vendor::amd && root.exists(folder + "/mem_info_vram_total")))
            add_device(devices, *pci);
    }
}

void identify_without_kfd(const os::Folder& root, AmdDevice& device) {
    const std::string folder = pci_folder(device.pci);
    const bool hygon = vendor_with_id(root.read_unsigned(folder + "/vendor", 16).value_or(0)) == Vendor::hygon;
    device.vendor = hygon || device.driver.starts_with("hy") ? Vendor::hygon : Vendor::amd;
    device.device_id =
        root.read_unsigned(folder + "/device", 16).map([](std::uint64_t id) { return static_cast<std::uint32_t>(id); });
    device.render_minor = numbered_entry(root, folder + "/drm", "renderD");
}

void describe_node(Gpu& gpu, const TopologyNode& node) {
    gpu.kfd_node = node.number;
    gpu.kfd_gpu_id = node.gpu_id;
    if (!node.properties) {
        const Missing reason = node.properties.reason();
        if (reason == Missing::denied) gpu.state = GpuState::denied;
        gpu.hive_id = reason;
        gpu.compute_units = reason;
        gpu.uuid = gpu.architecture = reason;
        return;
    }
    const kernel::KfdNode& properties = *node.properties;
    gpu.render_minor = static_cast<int>(properties.render_minor);
    if (properties.hive_id != 0) gpu.hive_id = properties.hive_id;
    if (properties.unique_id != 0) gpu.uuid = fmt::format("GPU-{:016x}", properties.unique_id);
    if (properties.gfx_target_version != 0) gpu.architecture = kernel::gfx_name(properties.gfx_target_version);
    if (properties.simd_per_cu != 0)
        gpu.compute_units = static_cast<int>(properties.simd_count / properties.simd_per_cu);
}

} // namespace

const kernel::KfdNode* AmdDevice::properties() const {
    for (const TopologyNode& node : nodes)
        if (node.properties) return &*node.properties;
    return nullptr;
}

Reading<int> numbered_entry(const os::Folder& parent, std::string_view folder, std::string_view prefix) {
    const auto names = parent.list(folder);
    if (!names) return os::missing_for(names.error());
    for (const std::string& name : *names)
        if (const auto number = number_after(prefix, name)) return *number;
    return Missing::unsupported;
}

Inventory list_bound_devices(const os::Folder& root) {
    const auto drivers = root.open_for_listing("sys/bus/pci/drivers");
    if (!drivers) return {};
    Inventory inventory;
    for (const std::string& driver : drivers->list().value_or(std::vector<std::string>{})) {
        if (!is_amdgpu_driver(driver)) continue;
        const auto entries = drivers->list(driver);
        if (!entries) {
            inventory.failures.push_back(
                fmt::format("cannot list {}/{}: {}", drivers->path(), driver, describe_errno(entries.error())));
            continue;
        }
        for (const std::string& entry : *entries)
            if (const auto pci = PciAddress::parse(entry)) add_device(inventory.devices, *pci).driver = driver;
    }
    return inventory;
}

std::vector<Gpu> gpus_on_the_bus(const os::Folder& root, const Inventory& bound, bool with_nodes) {
    std::vector<Gpu> gpus;
    gpus.reserve(bound.devices.size());
    for (AmdDevice device : bound.devices) {
        if (device.driver != "amdgpu") device.vendor = Vendor::hygon;
        if (with_nodes) identify_without_kfd(root, device);
        gpus.push_back(std::move(gpus_of(device).front()));
    }
    return gpus;
}

Inventory take_inventory(const os::Folder& root, Inventory bound) {
    Inventory inventory = std::move(bound);
    std::vector<AmdDevice>& devices = inventory.devices;
    const std::vector<TopologyNode> nodes = read_kfd_nodes(root, inventory);
    for (const TopologyNode& node : nodes)
        if (node.properties) attach_node(device_of_node(root, devices, *node.properties), node);
    if (devices.empty()) add_render_devices(root, devices);
    for (AmdDevice& device : devices)
        if (device.nodes.empty()) identify_without_kfd(root, device);
    place_unread_nodes(nodes, devices);
    std::sort(devices.begin(), devices.end(), [](const AmdDevice& a, const AmdDevice& b) { return a.pci < b.pci; });
    return inventory;
}

std::vector<Gpu> gpus_of(const AmdDevice& device) {
    const kernel::KfdNode* properties = device.properties();
    const bool apu = is_apu(device.device_id.value_or(0), properties ? properties->gfx_target_version : 0) ||
                     (properties && properties->cpu_cores_count > 0);
    std::vector<Gpu> gpus(std::max<std::size_t>(device.nodes.size(), 1));
    for (std::size_t position = 0; position < gpus.size(); ++position) {
        Gpu& gpu = gpus[position];
        gpu.vendor = device.vendor;
        gpu.pci = device.pci;
        gpu.shares_system_memory = apu && device.vendor == Vendor::amd;
        if (device.partitioned()) gpu.partition = device.nodes[position].partition;
        gpu.render_minor = device.render_minor.map([&](int first) { return first + gpu.partition.value_or(0); });
        if (!device.nodes.empty()) describe_node(gpu, device.nodes[position]);
    }
    return gpus;
}

} // namespace gpuward::sources::amdgpu
