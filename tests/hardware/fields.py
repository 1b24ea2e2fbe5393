"""Every field of every GPU, beside what the vendor's program says of it."""
from __future__ import annotations

import statistics
import textwrap
from typing import Any

from amd_smi import AmdSmi
from harness import MIB, Node, Record, Skipped, require
from nvidia_smi import NvidiaSmi
from rocm_smi import HySmi, RocmSmi
from vendor import Program

# How far outside the program's readings ours may lie, as an amount and a share. Programs round, and sensors waver.
SLACK: dict[str, tuple[float, float]] = {
    "memory_used_percent": (0.2, 0), "power_w": (5, 0.1), "voltage_v": (0.05, 0), "fan_percent": (2, 0),
    "fan_rpm": (0, 0.05), "energy_j": (1, 0.005),  # AMD's programs take 15.259 µJ for 15.3
    "core_clock_mhz": (15, 0.1), "memory_clock_mhz": (15, 0.1), "temperature_c": (2, 0), "temperature_edge_c": (2, 0),
    "temperature_junction_c": (2, 0), "temperature_memory_c": (2, 0),
}
SLACK_BY_ENDING = {"used_bytes": 8 * MIB, "free_bytes": 8 * MIB, "_bytes": MIB, "busy_percent": 5, "_w": 1, "_mhz": 1}
AGREES, DIFFERS, OTHERWISE = "agree", "DIFFER", "differ by design"
NEITHER, NO_COUNTERPART, NOT_READ = "have a value in neither", "have no counterpart", "are not read from this source"


def programs_for(gpus: list[Record]) -> list[Program]:
    vendors = {gpu["vendor"] for gpu in gpus}
    return [each for each in (NvidiaSmi(), AmdSmi(), RocmSmi(), HySmi()) if each.path and each.vendor in vendors]


def is_number(value: object) -> bool:
    return isinstance(value, (int, float)) and not isinstance(value, bool)


def agree(name: str, ours: list[Any], theirs: list[Any]) -> bool:
    if all(map(is_number, ours + theirs)):
        by_ending = next((amount for ending, amount in SLACK_BY_ENDING.items() if name.endswith(ending)), 0)
        amount, share = SLACK.get(name, (by_ending, 0))
        return bool(min(theirs) * (1 - share) - amount <= statistics.median(ours) <= max(theirs) * (1 + share) + amount)
    if isinstance(theirs[0], set):
        return theirs[0] <= set(str(ours[0]).split())
    return any(value in theirs for value in ours)


def row_for(gpu: Record, rows: list[Record]) -> Record | None:
    """The program's row for one of our GPUs, without what it says there of something else."""
    if gpu["vendor"] == "nvidia":
        return next((row for row in rows if (row["pci"], row.get("partition")) == (gpu["pci"], gpu["partition"])), None)
    key = next((key for key in ("kfd_gpu_id", "pci") if gpu[key] and any(row.get(key) for row in rows)), "vendor_index")
    matches = [row for row in rows if row.get(key) == gpu[key]]
    if not matches:
        return None
    row = matches[min(gpu["partition"] or 0, len(matches) - 1)]
    # AMD's programs give the whole device's readings to its first partition, and made-up ones to the others.
    if gpu["partition"]:
        return {name: row[name] for name in ("vendor_index", "kfd_gpu_id", "kfd_node", "architecture") if name in row}
    of_device = () if gpu["partition"] is None else ("total_bytes", "used_bytes", "free_bytes", "used_percent")
    dropped = {"partition", *(f"memory_{ending}" for ending in of_device)}
    return {name: value for name, value in row.items() if name not in dropped}


def judge(name: str, ours: list[Any], rows: list[Record], program: Program, source: str) -> tuple[str, str]:
    """The outcome for one field of one GPU, and the values behind it."""
    mine = [value for value in ours if value is not None]
    theirs = [row[name] for row in rows if row.get(name) is not None]
    if not theirs:
        outcome = NEITHER if not mine and name in rows[0] else NO_COUNTERPART
    elif not mine:
        outcome = NOT_READ if source == program.name else DIFFERS
    else:
        outcome = AGREES if agree(name, mine, theirs) else DIFFERS
    if outcome == DIFFERS and name in program.means_otherwise:
        return OTHERWISE, f"{mine} and {theirs}: {program.means_otherwise[name]}"
    return outcome, "not shown" if name == "serial" else f"{mine} and {theirs}"


def compare(node: Node, program: Program, source: str, ours: list[list[Record]],
            theirs: list[list[Record]]) -> tuple[str, list[str]]:
    """A summary and the differences. Every outcome goes into fields.tsv."""
    names = [field["name"] for field in node.json("query", "--list")["fields"]]
    label = f"--source {source}" if source == program.name else f"{source} beside {program.name}"
    outcomes: dict[str, set[str]] = {name: set() for name in names}
    wrong, lines, matched = [], [], set()
    for first in ours[0]:
        samples = [gpu for gpus in ours for gpu in gpus if gpu["id"] == first["id"] and gpu["state"] == "active"]
        rows = [row for row in (row_for(first, rows) for rows in theirs) if row]
        matched |= {row["vendor_index"] for row in rows}
        if not samples:
            node.remarks.append(f"skipped {first['id']} in {label}: it is {first['state']}")
            continue
        if not rows:
            wrong.append(f"{label}: only gpuward lists {first['id']}")
            continue
        for name in names:
            outcome, values = judge(name, [gpu[name] for gpu in samples], rows, program, source)
            outcomes[name].add(outcome)
            lines.append("\t".join([label, first["id"], name, outcome, values]) + "\n")
            if outcome == DIFFERS:
                wrong.append(f"{label}: {name} of {first['id']}: {values}")
    wrong += [f"{label}: only {program.name} lists its GPU {place}"
              for place in sorted({row["vendor_index"] for row in theirs[0]} - matched)]
    with (node.output / "fields.tsv").open("a") as table:
        table.writelines(lines)

    ranks = [DIFFERS, OTHERWISE, AGREES, NOT_READ, NEITHER, NO_COUNTERPART]
    by_outcome = {rank: [name for name in names if min(outcomes[name], key=ranks.index, default="") == rank]
                  for rank in ranks}
    for rank in ranks[1:]:
        if by_outcome[rank] and rank != AGREES and (source != program.name or rank == NOT_READ):
            node.remarks.append(textwrap.fill(f"{label}, these {rank}: {' '.join(by_outcome[rank])}", 110,
                                              subsequent_indent="  "))
    if not by_outcome[AGREES]:
        wrong.append(f"{label}: no field could be compared")
    return f"{label}: {len(by_outcome[AGREES])} of {len(names)} fields agree", wrong


def test_fields(node: Node) -> str:
    programs = programs_for(node.gpus)
    for vendor in sorted({gpu["vendor"] for gpu in node.gpus} - {program.vendor for program in programs}):
        node.remarks.append(f"skipped the {vendor} GPUs: their vendor's program is not installed")
    if not programs:
        raise Skipped("there is no vendor's program to compare with")
    (node.output / "fields.tsv").write_text("sources\tgpu\tfield\toutcome\tours and theirs\n")
    summaries, wrong = [], []
    for program in programs:
        usual = next(gpu["source"] for gpu in node.gpus if gpu["vendor"] == program.vendor)
        if usual not in ("sysfs", "nvml"):
            wrong.append(f"the kernel's files and NVML show no GPU, so gpuward fell back on {usual}")
        choices = {usual: "auto", program.name: program.name}
        ours: dict[str, list[list[Record]]] = {source: [] for source in choices}
        # Each of our readings has one of the program's before it and one after it.
        theirs = [program.gpus()]
        for _ in range(node.rounds):
            for source, choice in choices.items():
                gpus = node.json("--source", choice, "status")["gpus"]
                ours[source].append([gpu for gpu in gpus if gpu["vendor"] == program.vendor])
            theirs.append(program.gpus())
        for source, samples in ours.items():
            summary, more = compare(node, program, source, samples, theirs)
            summaries.append(summary)
            wrong += more
    require(not wrong, "\n".join([f"{'; '.join(summaries)}; differences: {len(wrong)}", *wrong]))
    return "; ".join(summaries)
