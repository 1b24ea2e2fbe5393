"""Finds an idle GPU, and keeps a real process on it for a while."""
from __future__ import annotations

import contextlib
import json
import os
import select
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Iterator

from harness import MIB, PATIENCE_S, Node, Record, Skipped, require, run, wait_for
from vendor import address

HELD_BYTES = 256 * MIB
HOLDER = Path(__file__).with_name("holder.py")
SECRET = "not-for-a-capture"  # in the process's command line and environment


@dataclass
class Holder:
    gpu: Record  # as it was before
    pid: int
    addresses: list[str]  # of the GPUs that its runtime shows it
    process: subprocess.Popen[str]


def holder_command(vendor: str, size: int) -> list[str]:
    return [sys.executable, str(HOLDER), vendor, str(size // MIB), SECRET]


def runtime_addresses(vendor: str) -> list[str]:
    """The GPUs that the runtime shows without gpuward, in its order."""
    done = run(holder_command(vendor, 0), codes=range(-64, 256))
    if done.returncode != 0:
        raise Skipped(f"the runtime does not start, with no part of gpuward involved: {done.stderr.strip()[-300:]}")
    return [address(text) for text in json.loads(done.stdout.splitlines()[-1])["addresses"]]


def looks_unused(gpu: Record) -> bool:
    """A container may be shown no process of its neighbours, so their memory and load count too."""
    used, load = gpu["memory_used_bytes"], gpu["partition_busy_percent"] or gpu["busy_percent"] or 0
    has_room = (gpu["memory_free_bytes"] or 0) >= 4 * HELD_BYTES
    # A driver that has just started shows a load of its own, with too little memory in use for any process.
    is_quiet = used is not None and used <= (1024 if load <= 5 else 64) * MIB
    return is_quiet and has_room and gpu["compute_mode"] != "Prohibited"


def idle_gpus(node: Node) -> Iterator[Record]:
    """At least one, or the test is skipped."""
    has_found = False
    for gpu in filter(looks_unused, node.json("status")["gpus"]):
        if run(node.command("run", "-n", 1, "--gpus", gpu["id"], "--dry-run", "--", "true"), (0, 125)).returncode == 0:
            runtime_addresses(gpu["vendor"])
            has_found = True
            yield gpu
    if not has_found:
        raise Skipped("no GPU is idle, and other people's work is left alone")


def processes_on(node: Node, gpu: Record) -> list[Record]:
    return list(node.json("ps", "--gpus", gpu["id"])["processes"])


def wait_until_idle(node: Node, gpu: Record, processes_before: int) -> None:
    def has_left() -> bool:
        now = next(each for each in node.json("status")["gpus"] if each["id"] == gpu["id"])
        return len(processes_on(node, gpu)) <= processes_before and looks_unused(now)
    wait_for(has_left, f"{gpu['id']} to be idle again after its process ended")


@contextlib.contextmanager
def holding(node: Node, *wrapper: object) -> Iterator[Holder]:
    """The process starts under `gpuward run`, whose lease keeps others away, and then under `wrapper`."""
    gpu = next(idle_gpus(node))
    before = len(processes_on(node, gpu))
    command = [*wrapper, *holder_command(gpu["vendor"], HELD_BYTES)]
    process = subprocess.Popen(node.command("run", "-n", 1, "--gpus", gpu["id"], "--", *command), text=True,
                               stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                               env={**os.environ, "HOLDER_SECRET": SECRET})
    assert process.stdout
    try:
        line = process.stdout.readline() if select.select([process.stdout], [], [], PATIENCE_S)[0] else ""
        if line:
            said = json.loads(line)
            yield Holder(gpu, said["pid"], [address(text) for text in said["addresses"]], process)
    finally:
        try:
            complaint = process.communicate(timeout=PATIENCE_S)[1]
        finally:
            process.kill()
    require(line, f"a process under `gpuward run` got no memory on {gpu['id']}: {complaint.strip()[-500:]}")
    wait_until_idle(node, gpu, before)
