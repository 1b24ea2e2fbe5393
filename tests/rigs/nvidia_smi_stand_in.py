"""A stand-in for nvidia-smi, which reads NVML through NVIDIA's own Python bindings and prints it in the real forms."""
import ctypes
import sys
from typing import Any, Callable

import pynvml as nv

Reader = Callable[[Any], object]


def switch(value: int) -> str:
    return "Enabled" if value else "Disabled"


def yes(value: int) -> str:
    return "Yes" if value else "No"


def mib(size: int) -> str:
    return f"{-(-size >> 20)} MiB"


def watts(milliwatts: int) -> str:
    return f"{milliwatts / 1000:.2f} W"


def memory(part: str) -> Reader:
    return lambda gpu: mib(getattr(nv.nvmlDeviceGetMemoryInfo(gpu, nv.nvmlMemory_v2), part))


def call(name: str, *arguments: int, shown: Callable[[Any], object] = str) -> Reader:
    return lambda gpu: shown(getattr(nv, f"nvmlDeviceGet{name}")(gpu, *arguments))


def field(number: int, shown: Callable[[int], object] = str) -> Reader:
    def read(gpu: Any) -> object:
        value = nv.nvmlDeviceGetFieldValues(gpu, [number])[0]
        if value.nvmlReturn:
            raise nv.NVMLError(value.nvmlReturn)
        return shown(value.value.uiVal)
    return read


def fabric(shown: Callable[[Any], object]) -> Reader:
    def read(gpu: Any) -> object:
        info = nv.c_nvmlGpuFabricInfo_v3_t()
        nv.nvmlDeviceGetGpuFabricInfoV(gpu, ctypes.byref(info))
        return shown(info) if info.state else "N/A"
    return read


def unrepairable(gpu: Any) -> str:
    """The bindings put a version before this flag, and nvml.h does not. The stand-in NVML follows the header."""
    flag = ctypes.c_uint()
    nv._nvmlCheckReturn(nv.nvmlLib.nvmlDeviceGetUnrepairableMemoryFlag_v1(gpu, ctypes.byref(flag)))
    return yes(flag.value)


def sram_threshold(gpu: Any) -> str:
    status = nv.c_nvmlEccSramErrorStatus_v1_t()
    nv.nvmlDeviceGetSramEccErrorStatus(gpu, ctypes.byref(status))
    return yes(status.bThresholdExceeded)


FABRIC = {"State": fabric(lambda info: ["Not Started", "In Progress", "Completed"][info.state - 1]),
          "Status": fabric(lambda info: "Unknown Error" if info.status else "Success")}
COLUMNS: dict[str, Reader] = {
    "pci.bus_id": call("PciInfo", shown=lambda pci: pci.busId),
    "pci.device_id": call("PciInfo", shown=lambda pci: f"0x{pci.pciDeviceId:08X}"),
    "pci.sub_device_id": call("PciInfo", shown=lambda pci: f"0x{pci.pciSubSystemId:08X}"),
    "name": call("Name"), "uuid": call("UUID"), "serial": call("Serial"), "vbios_version": call("VbiosVersion"),
    "driver_version": lambda gpu: nv.nvmlSystemGetDriverVersion(),
    "compute_cap": call("CudaComputeCapability", shown=lambda version: "{}.{}".format(*version)),
    "compute_mode": call("ComputeMode", shown={0: "Default", 2: "Prohibited", 3: "Exclusive_Process"}.get),
    "mig.mode.current": call("MigMode", shown=lambda modes: switch(modes[0])),
    "pstate": call("PerformanceState", shown="P{}".format),
    "persistence_mode": call("PersistenceMode", shown=switch),
    "display_active": call("DisplayActive", shown=switch),
    "display_attached": call("DisplayMode", shown=yes),
    **{f"memory.{part} [MiB]": memory(part) for part in ("total", "used", "free", "reserved")},
    "utilization.gpu [%]": call("UtilizationRates", shown=lambda rates: f"{rates.gpu} %"),
    "utilization.memory [%]": call("UtilizationRates", shown=lambda rates: f"{rates.memory} %"),
    "utilization.encoder [%]": call("EncoderUtilization", shown=lambda load: f"{load[0]} %"),
    "utilization.decoder [%]": call("DecoderUtilization", shown=lambda load: f"{load[0]} %"),
    "temperature.gpu": call("TemperatureV", nv.NVML_TEMPERATURE_GPU),
    "temperature.memory": field(nv.NVML_FI_DEV_MEMORY_TEMP),
    "fan.speed [%]": call("FanSpeed_v2", 0, shown="{} %".format),
    "power.draw [W]": call("PowerUsage", shown=watts),
    "power.limit [W]": call("PowerManagementLimit", shown=watts),
    "enforced.power.limit [W]": call("EnforcedPowerLimit", shown=watts),
    "power.default_limit [W]": call("PowerManagementDefaultLimit", shown=watts),
    "power.min_limit [W]": call("PowerManagementLimitConstraints", shown=lambda limits: watts(limits[0])),
    "power.max_limit [W]": call("PowerManagementLimitConstraints", shown=lambda limits: watts(limits[1])),
    **{f"clocks.{kind}.{name} [MHz]": call(function, clock, shown="{} MHz".format)
       for kind, function in (("current", "ClockInfo"), ("max", "MaxClockInfo"), ("applications", "ApplicationsClock"))
       for name, clock in (("graphics", nv.NVML_CLOCK_GRAPHICS), ("memory", nv.NVML_CLOCK_MEM))},
    "clocks_throttle_reasons.active": call("CurrentClocksEventReasons", shown="0x{:016X}".format),
    "ecc.mode.current": call("CurrentEccMode", shown=switch),
    **{f"ecc.errors.{kind}.{span}.total": call("TotalEccErrors", kind_number, span_number)
       for kind_number, kind in enumerate(["corrected", "uncorrected"])
       for span_number, span in enumerate(["volatile", "aggregate"])},
    "retired_pages.single_bit_ecc.count": call("RetiredPages_v2", 0, shown=len),
    "retired_pages.double_bit.count": call("RetiredPages_v2", 1, shown=len),
    "retired_pages.pending": call("RetiredPagesPendingStatus", shown=yes),
    "remapped_rows.correctable": call("RemappedRows", shown=lambda rows: rows[0]),
    "remapped_rows.uncorrectable": call("RemappedRows", shown=lambda rows: rows[1]),
    "remapped_rows.pending": call("RemappedRows", shown=lambda rows: yes(rows[2])),
    "remapped_rows.failure": call("RemappedRows", shown=lambda rows: yes(rows[3])),
    "gpu_recovery_action": field(nv.NVML_FI_DEV_GET_GPU_RECOVERY_ACTION,
                                 ["None", "Reset", "Reboot", "Drain P2P", "Drain and Reset"].__getitem__),
    **{f"fabric.{name.lower()}": reader for name, reader in FABRIC.items()},
    "pcie.link.width.current": call("CurrPcieLinkWidth"), "pcie.link.width.max": call("MaxPcieLinkWidth"),
    "pcie.link.gen.current": call("CurrPcieLinkGeneration"), "pcie.link.gen.max": call("MaxPcieLinkGeneration"),
}
REPORT: dict[str, Any] = {
    "Minor Number": call("MinorNumber"),
    "Board Part Number": call("BoardPartNumber"),
    "Inforom Version": {"Image Version": call("InforomImageVersion")},
    "GSP Firmware Version": call("GspFirmwareVersion", shown=bytes.decode),
    "PCI": {"Replays Since Reset": call("PcieReplayCounter")},
    "BAR1 Memory Usage": {"Total": call("BAR1MemoryInfo", shown=lambda bar: mib(bar.bar1Total)),
                          "Used": call("BAR1MemoryInfo", shown=lambda bar: mib(bar.bar1Used))},
    "ECC Errors": {"Channel Repair Pending": call("RepairStatus", shown=lambda pending: yes(pending[0])),
                   "TPC Repair Pending": call("RepairStatus", shown=lambda pending: yes(pending[1])),
                   "Unrepairable Memory": unrepairable, "Aggregate": {"SRAM Threshold Exceeded": sram_threshold}},
    "Fabric": {**FABRIC,
               "Health": {"Summary": fabric(lambda info: ["N/A", "Healthy", "Unhealthy"][info.healthSummary])}},
    "Temperature": {name: call("TemperatureThreshold", kind, shown="{} C".format) for kind, name in enumerate(
        ["GPU Shutdown Temp", "GPU Slowdown Temp", "Memory Max Operating Temp"])},
}
MIG_REPORT: dict[str, Any] = {
    "GPU Instance ID": call("GpuInstanceId"),
    "Compute Instance ID": call("ComputeInstanceId"),
    "Device Attributes": {
        "Shared": {"Multiprocessor count": call("Attributes", shown=lambda its: its.multiprocessorCount)}},
    "Shared FB Memory Usage": {part: memory(part.lower()) for part in ("Total", "Reserved", "Used", "Free")},
}


def ask(reader: Reader, gpu: Any, otherwise: Any = "[N/A]") -> Any:
    try:
        return reader(gpu)
    except nv.NVMLError:
        return otherwise


def mig_devices(gpu: Any) -> dict[int, Any]:
    slots = {slot: ask(call("MigDeviceHandleByIndex", slot, shown=lambda mig: mig), gpu, None) for slot in range(7)}
    return {slot: mig for slot, mig in slots.items() if mig is not None}


def print_report(gpu: Any, part: dict[str, Any], depth: int = 1) -> None:
    for name, item in part.items():
        label = "    " * depth + name
        print(label if isinstance(item, dict) else f"{label:55}: {ask(item, gpu, 'N/A')}")
        if isinstance(item, dict):
            print_report(gpu, item, depth + 1)


def print_table(names: list[str], gpus: list[Any]) -> None:
    headings = {heading.split()[0]: heading for heading in ["index", *COLUMNS]}
    for name in set(names) - set(headings):
        print(f'Field "{name}" is not a valid field to query.\n')
        sys.exit(2)
    print(", ".join(headings[name] for name in names))
    for index, gpu in enumerate(gpus):
        print(", ".join(str(index if name == "index" else ask(COLUMNS[headings[name]], gpu)) for name in names))


def print_processes(names: list[str], gpus: list[Any]) -> None:
    print(", ".join(names).replace("memory", "memory [MiB]"))
    for gpu in gpus:
        for each in ask(nv.nvmlDeviceGetComputeRunningProcesses, gpu, []):
            cells = {"gpu_bus_id": COLUMNS["pci.bus_id"](gpu), "pid": each.pid,
                     "used_gpu_memory": "[N/A]" if each.usedGpuMemory is None else mib(each.usedGpuMemory)}
            print(", ".join(str(cells[name]) for name in names))


def print_gpu(option: str, index: int, gpu: Any) -> None:
    if option == "-q":
        print("GPU", COLUMNS["pci.bus_id"](gpu))
        for slot, mig in mig_devices(gpu).items():
            print_report(mig, {"MIG Device": {"Index": lambda _: slot, **MIG_REPORT}})
        return print_report(gpu, REPORT)
    print(f"GPU {index}: {nv.nvmlDeviceGetName(gpu)} (UUID: {nv.nvmlDeviceGetUUID(gpu)})")
    for slot, mig in mig_devices(gpu).items() if option == "-L" else ():
        print(f"  MIG {nv.nvmlDeviceGetName(mig).split()[-1]:11} Device {slot:2}: (UUID: {nv.nvmlDeviceGetUUID(mig)})")
    for link in range(nv.NVML_NVLINK_MAX_LINKS) if option == "nvlink" else ():
        if state := ask(call("NvLinkState", link, shown=lambda up: "25 GB/s" if up else "<inactive>"), gpu, None):
            print(f"\t Link {link}: {state}")


def main(option: str, _: str, names: str) -> None:
    nv.nvmlInit()
    gpus = [nv.nvmlDeviceGetHandleByIndex(index) for index in range(nv.nvmlDeviceGetCount())]
    if option == "--help-query-gpu":
        print("\n\n".join(f'"{heading.split()[0]}"' for heading in ["index", *COLUMNS]))
    elif names:
        (print_table if option == "--query-gpu" else print_processes)(names.split(","), gpus)
    else:
        for index, gpu in enumerate(gpus):
            print_gpu(option, index, gpu)


if __name__ == "__main__":
    main(*sys.argv[1].partition("="))
