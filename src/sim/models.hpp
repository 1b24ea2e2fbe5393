#pragma once

#include "sim/node.hpp"

namespace gpuward::sim::models {

inline constexpr Model mi210{
    .name = "AMD Instinct MI210",
    .device_id = 0x740f,
    .revision = 0x02,
    .pci_class = 0x038000,
    .gfx_target = 90010,
    .compute_units = 104,
    .vram_bytes = 65520 * MiB,
    .idle_watts = 41,
    .cap_watts = 300,
    .idle_clock_mhz = 800,
    .top_clock_mhz = 1700,
    .memory_clock_mhz = 1600,
    .metrics = MetricsTable::v1_3,
    .has_ecc = true,
    .has_eeprom = true,
};

/// One of the two dies of a module, joined to its CPU by XGMI as in the large supercomputers.
inline constexpr Model mi250x = [] {
    Model die = mi210;
    die.name = "AMD Instinct MI250X";
    die.device_id = 0x7408;
    die.revision = 0;
    die.compute_units = 110;
    die.idle_watts = 90;
    die.cap_watts = 560;
    die.memory_errors_go_to_cpu = die.has_two_devices = true;
    return die;
}();

inline constexpr Model mi300x{
    .name = "AMD Instinct MI300X",
    .device_id = 0x74a1,
    .pci_class = 0x120000,
    .gfx_target = 90402,
    .compute_units = 304,
    .dies = 8,
    .vram_bytes = 196592 * MiB,
    .driver_bytes = 284 * MiB,
    .idle_watts = 135,
    .cap_watts = 750,
    .idle_clock_mhz = 132,
    .top_clock_mhz = 2100,
    .memory_clock_mhz = 1300,
    .pcie_gt_per_s = 32,
    .metrics = MetricsTable::v1_7,
    .has_ecc = true,
    .has_eeprom = true,
};

inline constexpr Model mi355x = [] {
    Model board = mi300x;
    board.name = "AMD Instinct MI355X";
    board.device_id = 0x75a3;
    board.gfx_target = 90500;
    board.compute_units = 256;
    board.vram_bytes = 294896 * MiB;
    board.idle_watts = 240;
    board.cap_watts = 1400;
    board.top_clock_mhz = 2400;
    board.memory_clock_mhz = 2000;
    board.oldest_driver = Driver::packaged;
    board.has_own_switch = true;
    return board;
}();

inline constexpr Model mi300a{
    .name = "AMD Instinct MI300A",
    .device_id = 0x74a0,
    .pci_class = 0x120000,
    .gfx_target = 90402,
    .compute_units = 228,
    .dies = 6,
    .shared_bytes = 96 * GiB,
    .driver_bytes = 0,
    .idle_watts = 110,
    .cap_watts = 550,
    .idle_clock_mhz = 95,
    .top_clock_mhz = 2100,
    .memory_clock_mhz = 1300,
    .pcie_gt_per_s = 32,
    .metrics = MetricsTable::v1_7,
    .has_ecc = true,
    .memory_errors_go_to_cpu = true,
};

inline constexpr Model rx7900xtx{
    .name = "AMD Radeon RX 7900 XTX",
    .device_id = 0x744c,
    .revision = 0xc8,
    .gfx_target = 110000,
    .compute_units = 96,
    .vram_bytes = 24560 * MiB,
    .driver_bytes = 26 * MiB,
    .idle_watts = 17,
    .cap_watts = 339,
    .top_clock_mhz = 2500,
    .memory_clock_mhz = 1249,
    .metrics = MetricsTable::v1_3,
    .has_fan = true,
};

inline constexpr Model rx7600{
    .name = "AMD Radeon RX 7600",
    .device_id = 0x7480,
    .revision = 0xcf,
    .gfx_target = 110002,
    .compute_units = 32,
    .vram_bytes = 8176 * MiB,
    .driver_bytes = 16 * MiB,
    .idle_watts = 5,
    .cap_watts = 145,
    .top_clock_mhz = 2250,
    .memory_clock_mhz = 1124,
    .metrics = MetricsTable::v1_3,
    .has_fan = true,
};

inline constexpr Model radeon780m{
    .name = "AMD Radeon 780M",
    .device_id = 0x15bf,
    .revision = 0xc1,
    .gfx_target = 110003,
    .compute_units = 12,
    .vram_bytes = 2 * GiB,
    .shared_bytes = 30 * GiB,
    .driver_bytes = 70 * MiB,
    .idle_watts = 6,
    .cap_watts = 45,
    .idle_clock_mhz = 800,
    .top_clock_mhz = 2700,
    .memory_clock_mhz = 2800,
    .metrics = MetricsTable::v2_1,
};

/// A guest that has a whole GPU can read its sensors.
inline constexpr Model mi300x_guest = [] {
    Model guest = mi300x;
    guest.name = "AMD Instinct MI300X VF";
    guest.device_id = 0x74b5;
    guest.has_ecc = guest.has_eeprom = false;
    guest.virtual_function = true;
    return guest;
}();

/// A guest that shares its GPU with others has no sensors.
inline constexpr Model v620_guest{
    .name = "AMD Radeon PRO V620 MxGPU",
    .device_id = 0x73ae,
    .pci_class = 0x038000,
    .gfx_target = 100300,
    .compute_units = 72,
    .vram_bytes = 7600 * MiB,
    .top_clock_mhz = 2200,
    .memory_clock_mhz = 1000,
    .has_sensors = false,
    .virtual_function = true,
};

/// No capture of this driver is published. Its files are assumed to be amdgpu's, from which it descends.
inline constexpr Model k100_ai{
    .name = "K100_AI",
    .vendor = Vendor::hygon,
    .device_id = 0x6210,
    .pci_class = 0x0b4000,
    .gfx_target = 90208,
    .compute_units = 120,
    .vram_bytes = 65520 * MiB,
    .driver_bytes = 2 * MiB,
    .idle_watts = 80,
    .cap_watts = 400,
    .idle_clock_mhz = 600,
    .top_clock_mhz = 1500,
    .memory_clock_mhz = 875,
    .has_ecc = true,
};

inline constexpr Model h100{
    .name = "NVIDIA H100 80GB HBM3",
    .vendor = Vendor::nvidia,
    .device_id = 0x2330,
    .revision = 0xa1,
    .pci_class = 0x030200,
    .gfx_target = 90,
    .compute_units = 132,
    .dies = 7,
    .vram_bytes = 81559 * MiB,
    .driver_bytes = 1 * MiB,
    .idle_watts = 70,
    .cap_watts = 700,
    .idle_clock_mhz = 345,
    .top_clock_mhz = 1980,
    .memory_clock_mhz = 2619,
    .pcie_gt_per_s = 32,
    .has_ecc = true,
    .nvlink_ports = 18,
};

inline constexpr Model h100_pcie = [] {
    Model card = h100;
    card.name = "NVIDIA H100 PCIe";
    card.device_id = 0x2331;
    card.compute_units = 114;
    card.idle_watts = 48;
    card.cap_watts = 350;
    card.top_clock_mhz = 1755;
    card.memory_clock_mhz = 1593;
    card.bridged_nvlinks = 12;
    return card;
}();

inline constexpr Model gh200 = [] {
    Model module = h100;
    module.name = "NVIDIA GH200 480GB";
    module.device_id = 0x2342;
    module.vram_bytes = 97871 * MiB;
    module.cap_watts = 900;
    module.pcie_gt_per_s = 16;
    module.coherent_memory = true;
    return module;
}();

inline constexpr Model a100{
    .name = "NVIDIA A100 80GB PCIe",
    .vendor = Vendor::nvidia,
    .device_id = 0x20b5,
    .revision = 0xa1,
    .pci_class = 0x030200,
    .gfx_target = 80,
    .compute_units = 108,
    .dies = 7,
    .vram_bytes = 81920 * MiB,
    .driver_bytes = 1 * MiB,
    .idle_watts = 43,
    .cap_watts = 300,
    .idle_clock_mhz = 210,
    .top_clock_mhz = 1410,
    .memory_clock_mhz = 1512,
    .has_ecc = true,
    .nvlink_ports = 12,
    .bridged_nvlinks = 12,
};

} // namespace gpuward::sim::models
