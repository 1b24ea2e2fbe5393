#pragma once

#include "model/needs.hpp"
#include "sources/amdgpu/device_files.hpp"
#include "sources/amdgpu/inventory.hpp"
#include "sources/pci/product_names.hpp"

// Each reader fills in the groups that are wanted, among those it knows.
namespace gpuward::sources::amdgpu {

/// What the readers of one device share.
struct DeviceSample {
    const os::Folder& root;
    const Inventory& inventory;
    const AmdDevice& device;
    Needs needs;
    DeviceFiles files;

    bool wants(Needs some) const { return wants_any(needs, some); }
    bool is_virtual_function() const;
};

// These describe the whole device.
Reading<std::string> read_name(const DeviceSample& sample, ProductNames& names);
void read_board(DeviceSample& sample, Gpu& whole);
void read_device_memory(DeviceSample& sample, Gpu& whole);
void read_sensors(DeviceSample& sample, Gpu& whole);
void read_ras(DeviceSample& sample, Gpu& whole);
void read_links(DeviceSample& sample, Gpu& whole);

// These describe one of its GPUs, after the device's readings were copied to it.
void read_card(DeviceSample& sample, Gpu& gpu);
void read_own_memory(DeviceSample& sample, Gpu& gpu);
void read_own_dies(DeviceSample& sample, Gpu& gpu);
void read_peers(DeviceSample& sample, Gpu& gpu);

} // namespace gpuward::sources::amdgpu
