"""The self-test must pass fit GPUs, work their memory near its peak, and leave nothing on them."""
from __future__ import annotations

import json
import sys

from harness import Node, Record, require, run
from health import judge_report
from vendor import address
from workload import HOLDER, idle_gpus, processes_on, wait_until_idle

STRESS_S = 2
PATIENCE_S = 600  # a large node has many pairs of GPUs
LEAST_PERCENT_OF_PEAK = 70


def span(numbers: list[float]) -> str:
    ends = [f"{end:.0f}" if end >= 100 else f"{end:.3g}" for end in (min(numbers), max(numbers))]
    return " to ".join(dict.fromkeys(ends))


def describe_speeds(speeds: list[Record]) -> list[str]:
    groups: dict[tuple[str, str], list[float]] = {}
    for speed in speeds:
        key, unit = ("gb_per_s", "GB/s") if "gb_per_s" in speed else ("top_per_s", "TOP/s")
        groups.setdefault((f"{speed['check']} {speed['rule']}", unit), []).append(speed[key])
    return [f"{work}: {span(numbers)} {unit}" for (work, unit), numbers in groups.items()]


def memory_peaks(gpus: list[Record]) -> dict[str, float]:
    """In GB/s, by id. HIP's clock and width do not tell how often data moves, nor CUDA's what a MIG instance gets."""
    whole = [gpu for gpu in gpus if gpu["vendor"] == "nvidia" and gpu["mig_gpu_instance"] is None]
    said = json.loads(run([sys.executable, HOLDER, "peaks"]).stdout) if whole else {}
    peaks = {address(text): peak for text, peak in said.items()}
    return {gpu["id"]: peaks[gpu["pci"]] for gpu in whole if peaks.get(gpu["pci"])}


def test_selftest(node: Node) -> str:
    gpus = list(idle_gpus(node))
    ids = [gpu["id"] for gpu in gpus]
    node.remarks += [f"left out {gpu['id']}, which is not idle" for gpu in node.gpus if gpu["id"] not in ids]
    before = {gpu["id"]: {each["pid"] for each in processes_on(node, gpu)} for gpu in gpus}
    command = node.command("--json", "selftest", "--gpus", ",".join(ids), "--duration", STRESS_S)
    done = run(command, range(4), PATIENCE_S)
    require(done.stdout, f"it gave no report: {done.stderr.strip()[-500:]}")
    (node.output / "selftest.json").write_text(done.stdout)
    speeds = json.loads(done.stdout)["speeds"]
    node.remarks += describe_speeds(speeds)
    judge_report(node, done)

    for gpu in gpus:
        # It waits for its processes to end, and only their memory may take longer to come back.
        left = [f"PID {each['pid']}" for each in processes_on(node, gpu) if each["pid"] not in before[gpu["id"]]]
        require(not left, f"it left {', '.join(left)} on {gpu['id']}")
        wait_until_idle(node, gpu, len(before[gpu["id"]]))

    memory = {speed["id"]: speed["gb_per_s"] for speed in speeds if speed["check"] == "memory-test"}
    require(set(memory) == set(ids), f"it gives the memory's speed for {list(memory)} in place of {ids}")
    shares = []
    for name, peak in memory_peaks(gpus).items():
        shares.append(100 * memory[name] / peak)
        require(shares[-1] >= LEAST_PERCENT_OF_PEAK,
                f"the memory test reached {memory[name]:.0f} of the {peak:.0f} GB/s that {name} has on paper")
    share = f", {span(shares)}% of its peak" if shares else ""
    return f"passed on {len(ids)} and left nothing; memory at {span(list(memory.values()))} GB/s{share}"
