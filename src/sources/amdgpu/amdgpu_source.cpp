#include "sources/amdgpu/amdgpu_source.hpp"

#include <atomic>

#include "base/lists.hpp"
#include "model/gpu_fields.hpp"
#include "sources/amdgpu/readers.hpp"
#include "sources/pci/product_names.hpp"
#include "sources/pci/unclaimed.hpp"

namespace gpuward::sources {
namespace amdgpu {
namespace {

os::Io<os::Folder> open_device(const os::Folder& root, const AmdDevice& device) {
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

void read_gpus(DeviceSample& sample, const GpuNeeds& needs, std::vector<Gpu>& gpus) {
    Gpu whole = gpus.front();
    read_board(sample, whole);
    read_device_memory(sample, whole);
    read_sensors(sample, whole);
    read_links(sample, whole);
    read_ras(sample, whole);
    for (Gpu& gpu : gpus) {
        take_readings(gpu, whole);
        if (!gpu.partition && !sample.device.properties()) gpu.uuid = gpu.uuid.or_else(whole.device_uuid);
        sample.needs = needs.of(gpu);
        read_card(sample, gpu);
        read_own_memory(sample, gpu);
        read_own_dies(sample, gpu);
        if (needs.is_chosen(gpu) || &gpu == &gpus.front()) {
            read_peers(sample, gpu);
        } else {
            gpu.peers = Missing::unread;
            gpu.linked_devices = Missing::unread;
        }
        if (gpu.state == GpuState::denied) continue;
        const std::optional<Missing> reason = sample.files.off_limits();
        gpu.state = !reason ? GpuState::active : reason == Missing::asleep ? GpuState::asleep : GpuState::resetting;
    }
}

void mark_firmware_dead(Round& round, std::vector<Gpu>& gpus) {
    for (Gpu& gpu : gpus) {
        gpu.state = GpuState::unresponsive;
        gpu.trouble = "its firmware refuses every request";
        mark_unread(gpu, Needs::temperature | Needs::busy | Needs::power | Needs::clocks, Missing::invalid);
    }
    round.report_error(fmt::format("GPU {}: {}", gpus.front().device_id(), gpus.front().trouble));
}

/// A sandbox may show KFD and no PCI devices; then KFD's folder stands in, and has none of the device's files.
void read_device(Round& round, const Inventory& inventory, const AmdDevice& device, ProductNames& names,
                 const GpuNeeds& gpu_needs, std::vector<Gpu>& gpus, const Round::Publish& publish) {
    const Needs needs = gpu_needs.of_device(gpus);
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
    const auto turn = round.take_turn(gpus.front(), needs);
    read_gpus(sample, gpu_needs, gpus);
    if (sample.files.firmware_is_dead()) mark_firmware_dead(round, gpus);
}

void look_for_unclaimed(Round& round, const Inventory& inventory) {
    auto claimed = mapped(inventory.devices, &AmdDevice::pci);
    round.run("the PCI bus", [claimed = std::move(claimed)](Round& running) {
        auto found = find_unclaimed(running.root(), claimed);
        running.update([&](Snapshot& snapshot) { snapshot.unclaimed = std::move(found); });
    });
}

std::vector<GpuIdentity> start_reads(Round& round, const std::shared_ptr<const Inventory>& inventory,
                                     const std::shared_ptr<ProductNames>& names) {
    for (const std::string& failure : inventory->failures) round.report_failure(failure);
    std::vector<GpuIdentity> all;
    for (const AmdDevice& device : inventory->devices) {
        std::vector<Gpu> gpus = gpus_of(device);
        all.insert(all.end(), gpus.begin(), gpus.end());
        round.read_device(std::move(gpus),
                          [inventory, &device, names](Round& running, const GpuNeeds& needs, std::vector<Gpu>& own,
                                                      const Round::Publish& publish) {
                              read_device(running, *inventory, device, *names, needs, own, publish);
                          });
    }
    if (round.wants(Needs::board)) look_for_unclaimed(round, *inventory);
    return all;
}

/// KFD's topology is under one lock, so no program can start on any of the GPUs while it hangs.
void list_as_unresponsive(Snapshot& snapshot, std::vector<Gpu> gpus, Seconds timeout) {
    for (Gpu& gpu : gpus) {
        gpu.state = GpuState::unresponsive;
        gpu.trouble = fmt::format("KFD's topology did not answer within {:g} s", timeout.count());
        gpu.kfd_node = Missing::timeout;
        gpu.kfd_gpu_id = Missing::timeout;
        mark_unread(gpu, without(all_gpu_needs, Needs::runtime_index), Missing::timeout);
        snapshot.gpus.push_back(std::move(gpu));
    }
    snapshot.gpus_complete = snapshot.processes_complete = false;
    snapshot.errors.push_back(
        fmt::format("KFD's topology did not answer within {} s, so GPUs are listed from the PCI bus", timeout.count()));
}

} // namespace
} // namespace amdgpu

AmdgpuSource::AmdgpuSource() : names_(std::make_shared<ProductNames>()) {}

bool AmdgpuSource::read(Round& round, Listed listed) {
    const amdgpu::Inventory bound = amdgpu::list_bound_devices(round.root());
    const auto has_answered = std::make_shared<std::atomic<bool>>(false);
    const auto list = [bound, has_answered, names = names_, then = std::move(listed)](Round& running) {
        auto turn = bound.devices.empty() ? nullptr : running.take_turn("KFD's topology");
        const auto inventory = std::make_shared<const amdgpu::Inventory>(amdgpu::take_inventory(running.root(), bound));
        turn.reset();
        *has_answered = true;
        const std::vector<GpuIdentity> gpus = amdgpu::start_reads(running, inventory, names);
        then(running, gpus);
        return !gpus.empty();
    };
    if (bound.devices.empty()) return list(round);
    round.run("KFD's topology", list,
              [has_answered, timeout = round.request().timeout,
               gpus = amdgpu::gpus_on_the_bus(round.root(), bound, round.wants(Needs::board))](Snapshot& snapshot) {
                  if (!*has_answered) return amdgpu::list_as_unresponsive(snapshot, gpus, timeout);
                  snapshot.gpus_complete = snapshot.processes_complete = false;
                  snapshot.errors.push_back(fmt::format("listing the GPUs took more than {} s", timeout.count()));
              });
    return true;
}

} // namespace gpuward::sources
