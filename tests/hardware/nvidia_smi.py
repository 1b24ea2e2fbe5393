"""What nvidia-smi says: its CSV, and its long report for what the CSV lacks."""
from __future__ import annotations

import re

from harness import Record, require
from vendor import Program, Table, add_derived, address, has_value, mebibytes, number, pci_id, serial, translate


def switch(text: str) -> bool:
    return {"Enabled": True, "Yes": True, "Disabled": False, "No": False}[text]


def speed(generation: str) -> float:
    return {1: 2.5, 2: 5}.get(int(generation), 2.0 ** int(generation))


def throttle_reasons(mask: str) -> str:
    """The bits are nvml.h's."""
    reasons = {"power": 0x4, "thermal": 0x60, "hardware-slowdown": 0x8, "power-brake": 0x80, "other": 0x10}
    return ",".join(name for name, bits in reasons.items() if int(mask, 16) & bits) or "none"


def dashed(text: str) -> str:
    return text.lower().replace(" ", "-")


COLUMNS: Table = {
    "vendor_index": ("index", int),
    "pci": ("pci.bus_id", address),
    "name": ("name", str),
    "uuid": ("uuid", str),
    "serial": ("serial", serial),
    "architecture": ("compute_cap", lambda text: "sm_" + text.replace(".", "")),
    "pci_device_id": ("pci.device_id", lambda text: pci_id(text[:6])),
    "pci_subsystem_id": ("pci.sub_device_id", lambda text: pci_id(text[:6])),
    "compute_partition": ("mig.mode.current", lambda text: "MIG" if switch(text) else None),
    "performance_level": ("pstate", str),
    "compute_mode": ("compute_mode", str),
    "persistence_mode": ("persistence_mode", switch),
    "display_active": ("display_active", switch),
    "display_attached": ("display_attached|display_mode", switch),
    "driver_version": ("driver_version", lambda text: text.split()[0]),
    "vbios_version": ("vbios_version", str),
    "memory_total_bytes": ("memory.total", mebibytes),
    "memory_used_bytes": ("memory.used", mebibytes),
    "memory_free_bytes": ("memory.free", mebibytes),
    "memory_reserved_bytes": ("memory.reserved", mebibytes),
    "busy_percent": ("utilization.gpu", number),
    "memory_busy_percent": ("utilization.memory", number),
    "encoder_busy_percent": ("utilization.encoder", number),
    "decoder_busy_percent": ("utilization.decoder", number),
    "temperature_edge_c": ("temperature.gpu", number),
    "temperature_memory_c": ("temperature.memory", number),
    "power_w": ("power.draw", number),
    "power_cap_w": ("enforced.power.limit|power.limit", number),
    "power_cap_default_w": ("power.default_limit", number),
    "power_cap_min_w": ("power.min_limit", number),
    "power_cap_max_w": ("power.max_limit", number),
    "core_clock_mhz": ("clocks.current.graphics", number),
    "memory_clock_mhz": ("clocks.current.memory", number),
    "core_clock_max_mhz": ("clocks.max.graphics", number),
    "memory_clock_max_mhz": ("clocks.max.memory", number),
    "core_clock_application_mhz": ("clocks.applications.graphics", number),
    "memory_clock_application_mhz": ("clocks.applications.memory", number),
    "fan_percent": ("fan.speed", number),
    "throttle_reasons": ("clocks_event_reasons.active|clocks_throttle_reasons.active", throttle_reasons),
    "ecc_enabled": ("ecc.mode.current", switch),
    "ecc_correctable": ("ecc.errors.corrected.volatile.total", int),
    "ecc_uncorrectable": ("ecc.errors.uncorrected.volatile.total", int),
    "ecc_correctable_lifetime": ("ecc.errors.corrected.aggregate.total", int),
    "ecc_uncorrectable_lifetime": ("ecc.errors.uncorrected.aggregate.total", int),
    "retired_pages_correctable": ("retired_pages.single_bit_ecc.count", int),
    "retired_pages_uncorrectable": ("retired_pages.double_bit.count", int),
    "retired_pages_pending": ("retired_pages.pending", lambda text: int(switch(text))),
    "remapped_rows_correctable": ("remapped_rows.correctable", int),
    "remapped_rows_uncorrectable": ("remapped_rows.uncorrectable", int),
    "row_remap_pending": ("remapped_rows.pending", switch),
    "row_remap_failed": ("remapped_rows.failure", switch),
    "recovery_action": ("gpu_recovery_action", lambda text: dashed(re.sub("^(GPU|Node) ", "", text))),
    "pcie_width": ("pcie.link.width.current", int),
    "pcie_width_max": ("pcie.link.width.max", int),
    "pcie_speed_gt_per_s": ("pcie.link.gen.current", speed),
    "pcie_speed_max_gt_per_s": ("pcie.link.gen.max", speed),
}

REPORT: Table = {
    "nvidia_minor": ("Minor Number", int),
    "part_number": ("Board Part Number", str),
    "virtual_function": ("GPU Virtualization Mode/Virtualization Mode", lambda text: text == "VGPU"),
    "visible_memory_total_bytes": ("BAR1 Memory Usage/Total", mebibytes),
    "visible_memory_used_bytes": ("BAR1 Memory Usage/Used", mebibytes),
    "temperature_edge_limit_c": ("Temperature/GPU Slowdown Temp", number),
    "temperature_memory_limit_c": ("Temperature/Memory Max Operating Temp", number),
    "temperature_shutdown_c": ("Temperature/GPU Shutdown Temp", number),
    "memory_unrepairable": ("ECC Errors/Unrepairable Memory", switch),
    "sram_threshold_exceeded": ("ECC Errors/Aggregate/SRAM Threshold Exceeded", switch),
    "fabric_state": ("Fabric/State", dashed),
    # The summary does not say which kind of trouble it is.
    "fabric_health": ("Fabric/Health/Summary", lambda text: "healthy" if text == "Healthy" else None),
    "pcie_replays": ("PCI/Replays Since Reset", int),
}
FIRMWARE: Table = {"gsp": ("GSP Firmware Version", str), "inforom": ("Inforom Version/Image Version", str)}

MIG_DEVICE: Table = {
    "partition": ("Index", int),
    "mig_gpu_instance": ("GPU Instance ID", int),
    "mig_compute_instance": ("Compute Instance ID", int),
    "compute_units": ("Device Attributes/Shared/Multiprocessor count", int),
    **{f"memory_{part.lower()}_bytes": (f"Shared FB Memory Usage/{part}|FB Memory Usage/{part}", mebibytes)
       for part in ("Total", "Used", "Free", "Reserved")},
}


def by_path(section: str) -> dict[str, str]:
    """The indented lines "Key : value", under keys such as "PCI/Bus"."""
    said = {}
    above: list[tuple[int, str]] = []
    for line in filter(str.strip, section.splitlines()):
        depth = len(line) - len(line.lstrip())
        key, _, value = line.partition(" : ")
        above = [each for each in above if each[0] < depth] + [(depth, key.strip())]
        said["/".join(name for _, name in above)] = value
    return said


def sections(text: str, heading: str) -> dict[str, str]:
    """What follows each line that matches `heading`, under that pattern's one group."""
    parts = re.split(rf"^{heading}.*$", text, flags=re.MULTILINE)
    return dict(zip(parts[1::2], parts[2::2]))


def from_report(report: str) -> Record:
    said = by_path(report)
    row = translate(said, REPORT)
    row["firmware"] = {f"{block}={text}" for block, text in translate(said, FIRMWARE).items() if text} or None
    if row.get("fabric_state") == "completed" and said["Fabric/Status"] != "Success":
        row["fabric_state"] = "failed"
    if repairs := [text for key, text in said.items() if key.endswith("Repair Pending") and has_value(text)]:
        row["repair_pending"] = "Yes" in repairs
    return row


def mig_rows(device: Record, report: str, listing: str) -> list[Record]:
    rows = []
    listed = re.findall(r"MIG (\S+) +Device +(\d+): \(UUID: (\S+)\)", listing)
    names = {int(place): {"name": f"{device['name']} MIG {profile}", "uuid": uuid} for profile, place, uuid in listed}
    for section in re.findall(r"^    MIG Device *\n((?:        .*\n)+)", report, re.MULTILINE):
        own = translate(by_path(section), MIG_DEVICE)
        shared = {name: value for name, value in device.items() if name != "memory_used_percent"}
        rows.append({**shared, **own, **names[own["partition"]]})
    return rows


class NvidiaSmi(Program):
    name, vendor = "nvidia-smi", "nvidia"
    folders = ("/usr/lib/wsl/lib", "/usr/local/nvidia/bin")
    columns: list[str] = []

    def table(self, query: str, columns: list[str]) -> list[dict[str, str]]:
        text = self.ask(f"--query-{query}={','.join(columns)}", "--format=csv")
        heading, *rows = [line.split(", ") for line in text.splitlines() if line] or [[]]
        require(all(len(row) == len(heading) for row in rows) and len(heading) > 1, f"nvidia-smi said: {text[:500]}")
        return [dict(zip((name.split(" [")[0] for name in heading), row)) for row in rows]

    def gpus(self) -> list[Record]:
        if not self.columns:
            # One column that this version lacks would fail the whole query.
            known = self.ask("--help-query-gpu")
            self.columns = [key for keys, _ in COLUMNS.values() for key in keys.split("|") if f'"{key}"' in known]
        devices = [translate(said, COLUMNS) for said in self.table("gpu", self.columns)]
        reports = {address(pci): text for pci, text in sections(self.ask("-q"), r"GPU (\w+:\S+)").items()}
        links = sections(self.ask("nvlink", "-s"), r"GPU (\d+):")
        rows = []
        for row in devices:
            report, place = reports.get(row["pci"], ""), str(row["vendor_index"])
            row.update(from_report(report))
            if isinstance(row.get("retired_pages_correctable"), int):
                row["retired_pages"] = row["retired_pages_correctable"] + row["retired_pages_uncorrectable"]
            if up := len(re.findall(r"Link \d+: [\d.]+ GB/s", links.get(place, ""))):
                row.update(links_up=up, links_down=links[place].count("<inactive>"))
            rows.append(add_derived(row))
            if row.get("compute_partition"):
                rows += mig_rows(rows[-1], report, sections(self.ask("-L"), r"GPU (\d+):").get(place, ""))
        return rows

    def processes(self) -> dict[int, float | None]:
        return {int(row["pid"]): mebibytes(row["used_gpu_memory"]) if has_value(row["used_gpu_memory"]) else None
                for row in self.table("compute-apps", ["pid", "used_gpu_memory"])}
