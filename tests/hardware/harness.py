"""What every test is given, and the ways in which it can end."""
from __future__ import annotations

import json
import shlex
import subprocess
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Callable, Container, Dict, Sequence, TypeVar

MIB = 1 << 20
PATIENCE_S = 120
FIXED_FIELDS = ["vendor", "source", "name", "uuid", "architecture", "pci_device_id", "vbios_version", "driver_version",
                "memory_total_bytes", "power_cap_max_w"]
Record = Dict[str, Any]
T = TypeVar("T")


class Failed(Exception):
    """gpuward gave a wrong answer, or the machine is broken."""


class Skipped(Exception):
    """This machine cannot run the test."""


def require(condition: object, complaint: str) -> None:
    if not condition:
        raise Failed(complaint)


def wait_for(condition: Callable[[], T], what: str) -> T:
    end = time.monotonic() + PATIENCE_S
    while not (result := condition()):
        require(time.monotonic() < end, f"gave up waiting for {what}")
        time.sleep(0.1)
    return result


def run(command: Sequence[object], codes: Container[int] = (0,),
        patience_s: int = PATIENCE_S) -> subprocess.CompletedProcess[str]:
    words = [str(word) for word in command]
    done = subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace",
                          timeout=patience_s)
    require(done.returncode in codes,
            f"{shlex.join(words)} exited with {done.returncode}: {(done.stderr or done.stdout).strip()[-500:]}")
    return done


@dataclass
class Node:
    """The machine, as the built program shows it."""

    program: Path
    library: Path
    output: Path
    rounds: int  # how many readings of each field to compare
    gpus: list[Record] = field(default_factory=list)  # as they were at the start
    remarks: list[str] = field(default_factory=list)  # what the current test left out, or found worth saying

    def command(self, *words: object) -> list[str]:
        # Speed is not on trial, and without persistence mode a large node takes many seconds to start its driver.
        return [str(word) for word in (self.program, "--read-timeout", 60, *words)]

    def json(self, *words: object, codes: Container[int] = (0,)) -> Record:
        document: Record = json.loads(run(self.command("--json", *words), codes).stdout)
        return document


def differences(first: list[Record], second: list[Record]) -> list[str]:
    """Between two lists of GPUs, in what does not change while a machine is up."""
    if [gpu["id"] for gpu in first] != [gpu["id"] for gpu in second]:
        return [f"the GPUs {[gpu['id'] for gpu in first]} and {[gpu['id'] for gpu in second]}"]
    return [f"{name} of {one['id']}: {one[name]} and {other[name]}" for one, other in zip(first, second)
            if one["state"] == other["state"] for name in FIXED_FIELDS if one[name] != other[name]]
