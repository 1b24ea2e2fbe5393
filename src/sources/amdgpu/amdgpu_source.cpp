#include "sources/amdgpu/amdgpu_source.hpp"

#include "model/gpu_fields.hpp"
#include "sources/amdgpu/readers.hpp"
#include "sources/pci/product_names.hpp"
#include "sources/pci/unclaimed.hpp"

namespace gpuward::sources {
namespace amdgpu {
namespace {

os::Io<os::Folder> open_device(const os::Folder& root, const Device& device) {
    auto folder = root.open(pci_folder(device.pci));
    if (folder || !device.render_minor) return folder;
    return root.open(fmt::format("sys/class/drm/renderD{}/device", *device.render_minor));
}

/// The device's readings, under the identity that was announced.
void take_readings(Gpu& gpu, const Gpu& whole) {
    Gpu merged = whole;
    static_cast<GpuIdentity&>(merged) = gpu;
    merged.shares_system_memory = whole.shares_system_memory;
    merged.virtual_function = whole.virtual_function;
    merged.uuid = std::move(gpu.uuid);
    merged.architecture = std::move(gpu.architecture);
    gpu = std::move(merged);
}

void read_gpus(DeviceSample& sample, std::vector<Gpu>& gpus) {
    Gpu whole = gpus.front();
    read_board(sample, whole);
    read_device_memory(sample, whole);
    read_sensors(sample, whole);
    read_links(sample, whole);
    read_ras(sample, whole);
    for (Gpu& gpu : gpus) {
        take_readings(gpu, whole);
        if (!gpu.partition && !sample.device.properties()) gpu.uuid = gpu.uuid.or_else(whole.device_uuid);
        read_card(sample, gpu);
        read_own_memory(sample, gpu);
        read_own_load(sample, gpu);
        read_peers(sample, gpu);
        const std::optional<Missing> reason = sample.files.off_limits();
        if (reason && gpu.state != GpuState::denied)
            gpu.state = reason == Missing::asleep ? GpuState::asleep : GpuState::resetting;
    }
}

/// A sandbox may show KFD and no PCI devices; then KFD's folder stands in, and has none of the device's files.
void read_device(Round& round, const Inventory& inventory, const Device& device, ProductNames& names,
                 std::vector<Gpu>& gpus, const Round::Publish& publish) {
    const Needs needs = round.request().needs;
    const auto folder = open_device(round.root(), device);
    if (!folder && (!device.driver.empty() || !inventory.kfd_nodes)) {
        const Missing reason = os::missing_for(folder.error());
        for (Gpu& gpu : gpus) mark_unread(gpu, needs, reason == Missing::unsupported ? Missing::gone : reason);
        return;
    }
    DeviceSample sample{
        round.root(), inventory, device, needs, {folder ? *folder : *inventory.kfd_nodes, device.vendor}};
    if (sample.wants(Needs::name)) {
        const Reading<std::string> name = read_name(sample, names);
        for (Gpu& gpu : gpus) gpu.name = name;
        publish();
    }
    read_gpus(sample, gpus);
}

void look_for_unclaimed(Round& round, const Inventory& inventory) {
    std::vector<PciAddress> claimed;
    claimed.reserve(inventory.devices.size());
    for (const Device& device : inventory.devices) claimed.push_back(device.pci);
    round.run("the PCI bus", [claimed = std::move(claimed)](Round& running) {
        auto found = find_unclaimed(running.root(), claimed);
        running.update([&](Snapshot& snapshot) { snapshot.unclaimed = std::move(found); });
    });
}

} // namespace
} // namespace amdgpu

AmdgpuSource::AmdgpuSource() : names_(std::make_shared<ProductNames>()) {}

std::vector<GpuIdentity> AmdgpuSource::read(Round& round) {
    const auto inventory = std::make_shared<const amdgpu::Inventory>(amdgpu::take_inventory(round.root()));
    for (const std::string& failure : inventory->failures) round.report_failure(failure);
    std::vector<GpuIdentity> all;
    for (const amdgpu::Device& device : inventory->devices) {
        std::vector<Gpu> gpus = amdgpu::gpus_of(device);
        all.insert(all.end(), gpus.begin(), gpus.end());
        round.read_device(std::move(gpus), [inventory, &device, names = names_](Round& running, std::vector<Gpu>& own,
                                                                                const Round::Publish& publish) {
            amdgpu::read_device(running, *inventory, device, *names, own, publish);
        });
    }
    if (round.wants(Needs::board)) amdgpu::look_for_unclaimed(round, *inventory);
    return all;
}

} // namespace gpuward::sources
