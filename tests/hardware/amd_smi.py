"""What amd-smi says, from its JSON."""
from __future__ import annotations

import os
import re
from typing import Any, Iterator

from harness import Record
from vendor import (Program, Table, add_derived, address, amd_uuid, gfx_name, has_value, mebibytes, nonzero, numa_node,
                    number, pci_id, serial, translate, volts)

KEYS: Table = {
    "vendor_index": ("gpu", int),
    "pci": ("bdf|bus/bdf", address),
    "partition": ("partition_id", int),
    "kfd_gpu_id": ("kfd_id", int),
    "kfd_node": ("node_id", int),
    "uuid": ("asic/asic_serial", amd_uuid),
    "name": ("asic/market_name", str),
    "architecture": ("asic/target_graphics_version", gfx_name),
    "compute_units": ("asic/num_compute_units", int),
    "pci_device_id": ("asic/device_id", pci_id),
    "pci_subsystem_id": ("asic/subsystem_id", pci_id),
    "numa_node": ("numa/node", numa_node),
    "serial": ("board/product_serial", serial),
    "part_number": ("board/model_number", str),
    "compute_partition": ("partition/accelerator_partition|partition/compute_partition", str),
    "memory_partition": ("partition/memory_partition", str),
    "performance_level": ("perf_level", lambda text: text.replace("AMDSMI_DEV_PERF_LEVEL_", "").lower()),
    "driver_version": ("driver/version", lambda text: re.sub(r"^Linuxversion|\(.*", "", text)),
    "vbios_version": ("ifwi/part_number|vbios/part_number", str),
    "memory_total_bytes": ("mem_usage/total_vram", mebibytes),
    "memory_used_bytes": ("mem_usage/used_vram", mebibytes),
    "visible_memory_total_bytes": ("mem_usage/total_visible_vram", mebibytes),
    "visible_memory_used_bytes": ("mem_usage/used_visible_vram", mebibytes),
    "gtt_total_bytes": ("mem_usage/total_gtt", mebibytes),
    "gtt_used_bytes": ("mem_usage/used_gtt", mebibytes),
    "busy_percent": ("usage/gfx_activity|usage/gfx_usage", number),
    "memory_busy_percent": ("usage/umc_activity|usage/mem_usage", number),
    "temperature_edge_c": ("temperature/edge", number),
    "temperature_junction_c": ("temperature/hotspot", number),
    "temperature_memory_c": ("temperature/mem", nonzero),
    "temperature_edge_limit_c": ("limit/slowdown_edge_temperature", nonzero),
    "temperature_junction_limit_c": ("limit/slowdown_hotspot_temperature", nonzero),
    "temperature_memory_limit_c": ("limit/slowdown_vram_temperature", nonzero),
    "temperature_shutdown_c": ("limit/shutdown_hotspot_temperature|limit/shutdown_edge_temperature", nonzero),
    "power_w": ("power/socket_power|power/current_socket_power|power/average_socket_power", number),
    "power_cap_w": ("limit/ppt0/socket_power_limit|limit/socket_power", nonzero),
    "power_cap_min_w": ("limit/ppt0/min_power_limit|limit/min_power", nonzero),
    "power_cap_max_w": ("limit/ppt0/max_power_limit|limit/max_power", nonzero),
    "energy_j": ("energy/total_energy_consumption", nonzero),
    "core_clock_mhz": ("clock/gfx_0/clk", number),
    "memory_clock_mhz": ("clock/mem_0/clk", number),
    "core_clock_max_mhz": ("clock/gfx_0/max_clk", nonzero),
    "memory_clock_max_mhz": ("clock/mem_0/max_clk", nonzero),
    "fan_rpm": ("fan/rpm", number),
    "fan_percent": ("fan/usage", number),
    "voltage_v": ("power/gfx_voltage", volts),
    "throttle_reasons": ("power/throttle_status", lambda text: "none" if text == "UNTHROTTLED" else None),
    "throttle_total_ticks": ("throttle/accumulation_counter", int),
    "throttle_power_ticks": ("throttle/ppt_accumulated", int),
    "ecc_correctable": ("ecc/total_correctable_count|ecc/total_correctable", int),
    "ecc_uncorrectable": ("ecc/total_uncorrectable_count|ecc/total_uncorrectable", int),
    "ecc_deferred": ("ecc/total_deferred_count", int),
    "retired_pages_limit": ("ras/bad_page_threshold", int),
    "pcie_width": ("pcie/width|pcie/current_lanes", number),
    "pcie_width_max": ("bus/max_pcie_width", number),
    "pcie_speed_gt_per_s": ("pcie/speed|pcie/current_speed", nonzero),
    "pcie_speed_max_gt_per_s": ("bus/max_pcie_speed", nonzero),
    "pcie_replays": ("pcie/replay_count", int),
}
BAD_PAGES = {"retired_pages": "retired", "retired_pages_pending": "pending", "retired_pages_failed": "un_res"}


def leaves(value: Any, path: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, dict) and "value" not in value:
        for key, member in value.items():
            yield from leaves(member, f"{path}/{key.lower()}".lstrip("/"))
    else:
        yield path, str(value["value"] if isinstance(value, dict) else value)


def page_count(pages: Any) -> int | None:
    """A single page is not in a list, and none is a sentence."""
    if isinstance(pages, str):
        return 0 if pages.startswith("No bad pages") else None
    return len(pages) if isinstance(pages, list) else 1


class AmdSmi(Program):
    name, vendor = "amd-smi", "amd"
    folders = (os.environ.get("ROCM_PATH", "/opt/rocm") + "/bin",)
    means_otherwise = {"name": "it names GPUs from another list", "pcie_width_max": "it ignores the slot",
                       "pcie_speed_max_gt_per_s": "it ignores the slot"}

    def entries(self, command: str, optional: bool = False) -> list[Record]:
        document = self.ask_json([command], optional)
        entries = document.get("gpu_data", [document]) if isinstance(document, dict) else document
        return [entry for entry in entries if "gpu" in entry]

    def gpus(self) -> list[Record]:
        said: dict[int, dict[str, str]] = {}
        for entry in self.entries("list") + self.entries("static") + self.entries("metric"):
            said.setdefault(entry["gpu"], {}).update(leaves(entry))
        rows = {place: add_derived(translate(keys, KEYS)) for place, keys in said.items()}
        for entry in self.entries("bad-pages", optional=True):
            rows[entry["gpu"]].update({name: page_count(entry[key]) for name, key in BAD_PAGES.items() if key in entry})
        return list(rows.values())

    def processes(self) -> dict[int, float | None]:
        held: dict[int, float | None] = {}
        for entry in self.entries("process"):
            for item in entry.get("process_list", []):
                said = dict(leaves(item["process_info"]))
                if "pid" in said:
                    # Some versions repeat a process under every GPU, and give 0 to a caller outside the render group.
                    size = nonzero(said["mem_usage"]) if has_value(said.get("mem_usage", "")) else None
                    held[int(said["pid"])] = held.get(int(said["pid"])) or size
        return held
