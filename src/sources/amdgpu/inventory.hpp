#pragma once

#include <optional>
#include <string>
#include <vector>

#include "kernel/kfd_topology.hpp"
#include "model/gpu.hpp"
#include "os/folder.hpp"
#include "sources/pci/pci_device.hpp"

// Which GPUs there are, from files that the kernel answers without asking any device.
namespace gpuward::sources::amdgpu {

/// A KFD node that is a GPU, or that we could not read and so may be one.
struct TopologyNode {
    Reading<int> number;
    Reading<std::uint32_t> gpu_id;
    Reading<kernel::KfdNode> properties;
    int partition = 0;
};

struct AmdDevice {
    PciAddress pci;
    Vendor vendor = Vendor::amd;
    std::string driver; // empty where only KFD told us of the device
    Reading<std::uint32_t> device_id;
    Reading<int> render_minor;       // the first partition's
    std::vector<TopologyNode> nodes; // by partition; none where KFD does not support the GPU

    bool partitioned() const { return nodes.size() > 1 || (!nodes.empty() && nodes.front().partition > 0); }
    /// Those of any node that could be read.
    const kernel::KfdNode* properties() const;
};

struct Inventory {
    std::optional<os::Folder> kfd_nodes;
    std::vector<AmdDevice> devices; // in PCI order
    std::vector<std::string> failures;
};

/// The devices that the PCI bus shows as bound to the driver. This takes none of the driver's locks.
Inventory list_bound_devices(const os::Folder& root);
/// Their GPUs as far as the bus tells, for when KFD does not answer. `with_nodes` also reads their render minors.
std::vector<Gpu> gpus_on_the_bus(const os::Folder& root, const Inventory& bound, bool with_nodes);
/// Adds what KFD's topology says, which can hang with the driver.
Inventory take_inventory(const os::Folder& root, Inventory bound);

/// One for each partition, with the identity filled in.
std::vector<Gpu> gpus_of(const AmdDevice& device);

/// N of the first entry of `folder` that is named `prefix`N.
Reading<int> numbered_entry(const os::Folder& parent, std::string_view folder, std::string_view prefix);

} // namespace gpuward::sources::amdgpu
