"""The runtime's numbers, and a real GPU process under run, ps, audit and monitor."""
from __future__ import annotations

import csv
import json
import os
import re
import tempfile
from pathlib import Path

from fields import programs_for
from harness import MIB, Node, Record, Skipped, require, run, wait_for
from workload import HELD_BYTES, Holder, holding, processes_on, runtime_addresses

CONTEXT_BYTES = 2048 * MIB  # the most that a runtime takes for itself
HOST_PID_NAMESPACE = "pid:[4026531836]"


def is_our_size(size: float | None) -> bool:
    return size is not None and HELD_BYTES <= size <= HELD_BYTES + CONTEXT_BYTES


def devices(addresses: list[str]) -> list[str]:
    """Runtimes put a partition's number in the place of the PCI function."""
    return [text.split(".")[0] for text in addresses]


def test_numbers(node: Node) -> str:
    counted = []
    for vendor in sorted({gpu["vendor"] for gpu in node.gpus}):
        name = "cuda_index" if vendor == "nvidia" else "hip_index"
        theirs = runtime_addresses(vendor)
        numbered = [gpu for gpu in node.gpus if gpu["vendor"] == vendor and gpu[name] is not None]
        if not numbered and len({gpu["name"] for gpu in node.gpus}) > 1:
            raise Skipped(f"gpuward gives no {name} among GPUs of different models")
        ours = [gpu["pci"] for gpu in sorted(numbered, key=lambda gpu: int(gpu[name]))]
        require(devices(ours) == devices(theirs), f"{name} gives the order {ours}, and the runtime {theirs}")
        counted.append(f"{name} agrees with the runtime, which shows {len(theirs)}")
    return "; ".join(counted)


def test_run(node: Node) -> str:
    with holding(node) as holder:
        gpu = holder.gpu
        require(devices(holder.addresses) == devices([gpu["pci"]]),
                f"pinned to {gpu['id']}, the runtime showed {holder.addresses}")
        again = run(node.command("run", "-n", 1, "--gpus", gpu["id"], "--dry-run", "--", "true"), (0, 125))
        require(again.returncode == 125, f"{gpu['id']} was handed out a second time")
    return "the runtime saw only the pinned GPU, which was not handed out twice"


def listed_by_vendor(node: Node, holder: Holder) -> dict[str, dict[int, float | None]]:
    return {program.name: program.processes() for program in programs_for([holder.gpu])}


def skip_if_hidden(node: Node, holder: Holder) -> None:
    """In some containers and sandboxes the driver lists no process, or gives no sizes, to anyone."""
    lists = listed_by_vendor(node, holder)
    if lists and not any(any(sizes.values()) for sizes in lists.values()):
        raise Skipped(f"{' and '.join(lists)} shows no process's memory here either")


def find_holder(node: Node, holder: Holder) -> Record:
    found = [each for each in processes_on(node, holder.gpu) if is_our_size(each["total_memory_bytes"])]
    if not found:
        skip_if_hidden(node, holder)
    require(len(found) == 1, f"ps lists {len(found)} processes of the right size on {holder.gpu['id']}")
    return found[0]


def test_ps(node: Node) -> str:
    with holding(node) as holder:
        gpu = holder.gpu
        used = node.json("query", "--gpus", gpu["id"], "memory_used_bytes")["gpus"][0]["memory_used_bytes"]
        require(gpu["shares_system_memory"] or is_our_size(used - gpu["memory_used_bytes"] + 8 * MIB),
                f"used memory went from {gpu['memory_used_bytes']} to {used}")
        row = find_holder(node, holder)
        require([use["id"] for use in row["gpus"]] == [gpu["id"]], f"ps puts the process on {row['gpus']}")
        lists = listed_by_vendor(node, holder)
        for name, sizes in lists.items():
            theirs = sizes.get(row["pid"])
            require(row["pid"] in sizes or not sizes, f"ps gives PID {row['pid']}, and {name} {list(sizes)}")
            if theirs is None:
                node.remarks.append(f"skipped the comparison with {name}: it gives no size for the process")
            else:
                require(abs(theirs - row["total_memory_bytes"]) <= 16 * MIB,
                        f"ps gives {row['total_memory_bytes']} bytes, and {name} {theirs}")
        if row["local_pid"] is not None or os.readlink("/proc/self/ns/pid") == HOST_PID_NAMESPACE:
            require(row["local_pid"] == holder.pid, f"ps takes PID {holder.pid} for PID {row['local_pid']}")
            name = Path(f"/proc/{holder.pid}/comm").read_text().strip()
            require(row["name"] == name, f"ps calls the process {row['name']}, and the kernel {name}")
        else:
            node.remarks.append(f"skipped its name: in this container it is PID {holder.pid}, the driver says "
                                f"{row['pid']}, and ps does not match the two")
        verdict = node.json("check", "processes", "--idle", "--gpus", gpu["id"], codes=range(4))["verdict"]
        require(verdict != "pass", "check --idle passes a GPU that has a process on it")
    return f"listed a process that took {HELD_BYTES // MIB} MiB with {row['total_memory_bytes'] // MIB} MiB"


def test_audit(node: Node) -> str:
    with tempfile.TemporaryDirectory() as folder:
        log, output = Path(folder, "log.csv"), Path(folder, "report.json")

        def was_sampled() -> bool:
            with log.open() as lines:
                return any(is_our_size(int(row["memory_bytes"] or 0)) for row in csv.DictReader(lines))
        audit = node.command("audit", "--log", log, "--output", output, "--max-procs-per-gpu", 1, "--max-memory",
                             HELD_BYTES // 2, "--")
        with holding(node, *audit) as holder:
            find_holder(node, holder)
            wait_for(was_sampled, "audit to see the process")
        report = json.loads(output.read_text())
    verdicts = {each["name"]: each["verdict"] for each in report["assertions"]}
    require(verdicts == {"max-procs-per-gpu": "pass", "max-memory": "fail"} and holder.process.returncode == 120,
            f"audit exited with {holder.process.returncode} and gave {report['assertions']}")
    peaks = {gpu["id"]: gpu["peak_memory_bytes"] for gpu in report["gpus"] if gpu["peak_processes"]}
    require(list(peaks) == [holder.gpu["id"]] and is_our_size(peaks[holder.gpu["id"]]), f"audit's peaks are {peaks}")
    return f"found the peak and the broken limit, by {report['method']}"


def test_monitor(node: Node) -> str:
    with tempfile.TemporaryDirectory() as folder, holding(node) as holder:
        metrics = Path(folder, "gpuward.prom")
        find_holder(node, holder)
        run(node.command("monitor", "--count", 3, "--interval", "200ms", "--textfile", metrics))
        text = metrics.read_text()
    series = re.findall(rf'^(\w+)\{{gpu="{re.escape(holder.gpu["id"])}".* (\S+)$', text, re.MULTILINE)
    values = {name: float(value) for name, value in series}
    require(values.get("gpuward_gpu_processes", 0) >= 1, f"monitor counts no process: {values}")
    require(holder.gpu["shares_system_memory"] or values.get("gpuward_gpu_memory_used_bytes", 0) >= HELD_BYTES,
            f"monitor misses the process's memory: {values}")
    return "exported the process and its memory"
