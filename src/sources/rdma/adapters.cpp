#include "sources/rdma/adapters.hpp"

#include <algorithm>
#include <cerrno>

#include "base/text.hpp"
#include "kernel/pcie.hpp"
#include "sources/amdgpu/device_files.hpp"
#include "sources/pci/pci_device.hpp"
#include "sources/rdma/ports.hpp"

namespace gpuward::sources {
namespace {

constexpr std::string_view adapters_folder = "sys/class/infiniband";

Reading<std::string> read_label(const os::Folder& folder, std::string_view name) {
    return parsed(folder.read_text(name), amdgpu::parse_label);
}

/// The kernel answers all of this from its own list of devices, so it is known of an adapter that hangs.
Adapter identify_adapter(const os::Folder& root, const os::Folder& all, const std::string& name) {
    Adapter adapter{.name = name, .ports_missing = Missing::timeout};
    const auto parent = all.read_link(name + "/device");
    adapter.pci = PciAddress::parse(last_name(parent.value_or("")));
    const auto device = all.open(name + "/device");
    if (!device) return adapter;
    if (adapter.pci) adapter.pci_route = parse_pci_route(root.read_link(pci_folder(*adapter.pci)).value_or(""));
    if (const auto driver = device->read_link("driver")) adapter.driver = std::string(last_name(*driver));
    adapter.numa_node = read_numa_node(*device);
    // mlx5 also has sub-functions, which are not on the PCI bus.
    adapter.virtual_function = device->read_link("physfn") || contains(last_name(parent.value_or("")), ".sf.");
    return adapter;
}

void read_adapter(const os::Folder& all, Needs needs, Adapter& adapter) {
    const auto folder = all.open(adapter.name);
    if (!folder) {
        adapter.ports_missing = folder.error() == ENOENT ? Missing::gone : os::missing_for(folder.error());
        return;
    }
    // A board's id tells apart cards of one chip, but only some drivers give it.
    adapter.model = read_label(*folder, "board_id");
    if (adapter.model.missing_as(Missing::unsupported)) adapter.model = read_label(*folder, "device/device");
    // A driver that has no version to give leaves the file empty.
    const auto firmware = folder->read("fw_ver");
    if (!firmware || !trim(*firmware).empty()) {
        adapter.firmware_version =
            firmware ? Reading<std::string>::from(amdgpu::parse_label(*firmware)) : os::missing_for(firmware.error());
    }
    adapter.pcie_width = parsed(folder->read_text("device/current_link_width"), kernel::parse_link_width);
    adapter.pcie_speed_gt_per_s = parsed(folder->read_text("device/current_link_speed"), kernel::parse_link_speed);
    read_ports(*folder, needs, adapter);
}

void list_adapters(Round& round) {
    const auto all = round.root().open_for_listing(adapters_folder);
    const auto names = all ? all->list() : tl::unexpected(all.error());
    std::optional<Missing> missing;
    if (!names && names.error() != ENOENT) missing = os::missing_for(names.error());
    if (names && names->size() > adapter_limit) {
        round.report_error(
            fmt::format("this node has {} RDMA adapters, and the limit is {}", names->size(), adapter_limit));
        missing = Missing::invalid;
    }
    std::vector<Adapter> adapters;
    for (std::size_t at = 0; names && !missing && at < names->size(); ++at)
        adapters.push_back(identify_adapter(round.root(), *all, (*names)[at]));
    std::ranges::sort(adapters, {}, [](const Adapter& one) { return std::tuple(one.pci, one.name.size(), one.name); });
    // A host may have a thousand virtual functions, and nothing is held against them.
    for (Adapter& adapter : adapters) {
        if (adapter.virtual_function && !round.wants(Needs::virtual_adapters)) adapter.ports_missing = Missing::unread;
    }
    round.update([&](Snapshot& snapshot) {
        snapshot.adapters = adapters;
        snapshot.adapters_missing = missing;
    });

    for (std::size_t at = 0; at < adapters.size(); ++at) {
        if (adapters[at].ports_missing == Missing::unread) continue;
        const std::string key = adapters[at].pci ? adapters[at].pci->text() : adapters[at].name;
        auto read = [folder = *all, at, key, adapter = adapters[at]](Round& running) mutable {
            const auto turn = running.take_turn(key);
            read_adapter(folder, running.request().needs, adapter);
            running.update([&](Snapshot& snapshot) { snapshot.adapters[at] = std::move(adapter); });
        };
        round.run(key, std::move(read), {}, os::TaskKind::waiting);
    }
}

} // namespace

void read_adapters(Round& round) {
    if (!round.wants(Needs::adapters)) return;
    round.update([](Snapshot& snapshot) { snapshot.adapters_missing = Missing::timeout; });
    round.run("RDMA adapters", list_adapters);
}

} // namespace gpuward::sources
