"""What rocm-smi says, and hy-smi, which descends from it."""
from __future__ import annotations

import os
import re

from harness import Record
from vendor import (Program, Table, add_derived, address, amd_uuid, gfx_name, has_value, mebibytes, nonzero, numa_node,
                    number, pci_id, serial, translate, volts)

KEYS: Table = {
    "pci": ("pci bus", address),
    "kfd_gpu_id": ("guid", int),
    "kfd_node": ("node id", int),
    "uuid": ("unique id", amd_uuid),
    "name": ("device name|card series", str),
    "architecture": ("gfx version", gfx_name),
    "pci_device_id": ("device id|gpu id", pci_id),
    "pci_subsystem_id": ("subsystem id", pci_id),
    "numa_node": ("(topology) numa node", numa_node),
    "serial": ("serial number", serial),
    "compute_partition": ("compute partition", str),
    "memory_partition": ("memory partition", str),
    "performance_level": ("performance level", str),
    "driver_version": ("driver version", str),
    "vbios_version": ("vbios version", str),
    "busy_percent": ("gpu use (%)|dcu use (%)|hcu use (%)", number),
    "memory_busy_percent": ("gpu memory read/write activity (%)|gpu memory use (%)", number),
    "temperature_edge_c": ("temperature (sensor edge) (c)", number),
    "temperature_junction_c": ("temperature (sensor junction) (c)", number),
    "temperature_memory_c": ("temperature (sensor memory) (c)|temperature (sensor mem) (c)", nonzero),
    "power_w": ("average graphics package power (w)|current socket graphics package power (w)", number),
    "power_cap_w": ("max graphics package power (w)", nonzero),
    "energy_j": ("accumulated energy (uj)", lambda text: float(text) / 1e6 or None),
    "core_clock_mhz": ("sclk clock speed:", number),
    "memory_clock_mhz": ("mclk clock speed:", number),
    "fan_rpm": ("fan rpm", number),
    "fan_percent": ("fan speed (%)", number),
    "voltage_v": ("voltage (mv)", volts),
    "throttle_total_ticks": ("accumulation_counter (count)", int),
    "throttle_power_ticks": ("ppt_residency_acc (count)", int),
    "pcie_width": ("pcie_link_width (lanes)", nonzero),
    "pcie_speed_gt_per_s": ("pcie_link_speed (0.1 gt/s)", lambda text: int(text) / 10 or None),
    "pcie_replays": ("pcie_replay_count_acc (count)|pcie replay count", int),
    "links_up": ("xgmi_link_status (up/down)", lambda text: len(re.findall(r"\b1\b", text)) or None),
}
MEMORY = {"memory_total_bytes": "vram total memory", "memory_used_bytes": "vram total used memory",
          "visible_memory_total_bytes": "vis_vram total memory",
          "visible_memory_used_bytes": "vis_vram total used memory",
          "gtt_total_bytes": "gtt total memory", "gtt_used_bytes": "gtt total used memory"}
IN_BYTES: Table = {name: (f"{key} (b)", int) for name, key in MEMORY.items()}
IN_MEBIBYTES: Table = {name: (f"{key} (mib)", mebibytes) for name, key in MEMORY.items()}
FIRMWARE: Table = {block: (f"{block} firmware version", lambda text: int(text, 0) or None)
                   for block in ("mec", "rlc", "sdma", "sos")}


class RocmSmi(Program):
    name, vendor = "rocm-smi", "amd"
    folders: tuple[str, ...] = (os.environ.get("ROCM_PATH", "/opt/rocm") + "/bin",)
    means_otherwise = {"name": "it names GPUs from another list"}
    # An option that a version lacks, or that crashes it on partitions, costs only its own line.
    queries = ["--showid --showbus --showproductname --showuniqueid --showserial --showvbios --showdriverversion "
               "--showmeminfo all --showuse --showtemp --showpower --showmaxpower --showclocks --showfan "
               "--showperflevel --showvoltage --showreplaycount --showtoponuma --showfwinfo",
               "--showenergycounter --showcomputepartition --showmemorypartition", "--showmemuse", "--showmetrics"]

    def gpus(self) -> list[Record]:
        cards: dict[str, dict[str, str]] = {}
        for query in self.queries:
            for card, said in self.ask_json(query.split(), optional=query != self.queries[0]).items():
                cards.setdefault(card, {}).update({key.lower(): str(text) for key, text in said.items()})
        system = cards.pop("system", {})
        errors = self.error_counts()
        rows = []
        for card, said in cards.items():
            row = {"vendor_index": int(card[4:]), **errors.get(card[4:], {})}
            for table in KEYS, IN_BYTES, IN_MEBIBYTES:
                row.update(translate({**system, **said}, table))
            versions = translate(said, FIRMWARE).items()
            firmware = {f"{block}={version:#010x}" for block, version in versions if isinstance(version, int)}
            rows.append(add_derived({**row, "firmware": firmware or None}))
        return rows

    def error_counts(self) -> dict[str, dict[str, int]]:
        """They come only as a table for each GPU, with a row for each block."""
        parts = re.split(r"^\w+\[(\d+)\].*RAS INFO", self.ask("--showrasinfo"), flags=re.MULTILINE)
        counts = {}
        for card, table in zip(parts[1::2], parts[2::2]):
            if blocks := re.findall(r"ENABLED +(\d+) +(\d+)", table):
                counts[card] = {"ecc_correctable": sum(int(block[0]) for block in blocks),
                                "ecc_uncorrectable": sum(int(block[1]) for block in blocks)}
        return counts

    def processes(self) -> dict[int, float | None]:
        text = self.ask("--showpids")
        rows = [[cell.strip() for cell in line.split("\t")] for line in re.findall(r"^\d+ *\t.*", text, re.MULTILINE)]
        blocks = re.findall(r"^PID: (\d+)$.*?VRAM USED\(MiB\): (\d+)", text, re.MULTILINE | re.DOTALL)
        return {**{int(row[0]): int(row[3]) if has_value(row[3]) else None for row in rows},
                **{int(pid): mebibytes(size) for pid, size in blocks}}


class HySmi(RocmSmi):
    name, vendor = "hy-smi", "hygon"
    folders = ("/opt/hyhal/bin", "/usr/local/hyhal/bin", "/opt/dtk/bin")
    queries = ["--showid --showmeminfo vram --showpower --showserial --showuse --showtemp --showproductname "
               "--showuniqueid", "--showbus", "--showmeminfo all", "--showmaxpower", "--showclocks", "--showperflevel",
               "--showvbios", "--showdriverversion"]
