"""A vendor's program as a witness. Nothing here shares a table or a parser with gpuward."""
from __future__ import annotations

import json
import os
import re
import shutil
from abc import ABC, abstractmethod
from typing import Any, Callable, Dict, Iterable, Mapping, Tuple

from harness import MIB, Failed, Record, run

# For each of gpuward's fields, the program's names for it, parted by "|", and how to convert its value.
Table = Dict[str, Tuple[str, Callable[[str], Any]]]


def number(text: str) -> float:
    digits = re.search(r"-?\d+(\.\d+)?", text)
    if not digits:
        raise ValueError(text)
    return float(digits[0]) if digits[1] else int(digits[0])


def nonzero(text: str) -> float | None:
    return number(text) or None


def mebibytes(text: str) -> float:
    return number(text) * MIB


def volts(millivolts: str) -> float:
    return number(millivolts) / 1000


def numa_node(text: str) -> float | None:
    return None if number(text) < 0 else number(text)


def address(text: str) -> str:
    domain, rest = text.split()[0].lower().split(":", 1)
    return f"{int(domain, 16):04x}:{rest}"


def pci_id(text: str) -> str:
    return f"{int(text, 16) & 0xffff:#06x}"


def serial(text: str) -> str | None:
    return None if text == "0" else text


def amd_uuid(unique_id: str) -> str | None:
    return f"GPU-{int(unique_id, 16):016x}" if int(unique_id, 16) else None


def gfx_name(text: str) -> str:
    """Some versions print the step as two decimal digits."""
    long = re.fullmatch(r"(gfx(?:9|1\d)\d)(\d\d)", text)
    return f"{long[1]}{int(long[2]):x}" if long else text


def has_value(text: str) -> bool:
    return not re.fullmatch(r"|unknown|\[.*\]|n/a.*|.*(not supported|deprecated|permissions)", text, re.IGNORECASE)


def translate(said: Mapping[str, str], table: Table) -> Record:
    """A field is None where the program has no value. One that cannot be converted stays text, and will differ."""
    row: Record = {}
    for name, (keys, convert) in table.items():
        texts = [said[key].strip() for key in keys.split("|") if key in said]
        if not texts:
            continue
        text = next(filter(has_value, texts), None)
        try:
            row[name] = text and convert(text)
        except (ValueError, LookupError):
            row[name] = text
    return row


def add_derived(row: Record) -> Record:
    """Adds the fields that follow from a whole device's others."""
    total, used = row.get("memory_total_bytes"), row.get("memory_used_bytes")
    derived = {"device_uuid": row.get("uuid"), "device_memory_total_bytes": total, "device_memory_used_bytes": used,
               "temperature_c": row.get("temperature_junction_c") or row.get("temperature_edge_c")}
    if total and isinstance(total, (int, float)) and isinstance(used, (int, float)):
        derived.update(memory_free_bytes=total - used, memory_used_percent=100 * used / total)
    return {**{name: value for name, value in derived.items() if value is not None}, **row}


class Program(ABC):
    name: str
    vendor: str
    folders: tuple[str, ...] = ()
    # Fields for which the program means something else, and why. A difference there is shown, and is no failure.
    means_otherwise: dict[str, str] = {}

    def __init__(self) -> None:
        self.path = shutil.which(self.name, path=os.pathsep.join([*os.get_exec_path(), *self.folders]))

    def ask(self, *words: str) -> str:
        # The exit code is no guide: one unsupported reading makes it a failure.
        done = run([self.path, *words], codes=range(256))
        return done.stdout or done.stderr

    def ask_json(self, words: Iterable[str], optional: bool = False) -> Any:
        text = self.ask(*words, "--json")
        start = re.search(r'^(\{\s*"|\[\s*\{)', text, re.MULTILINE)
        if start:
            return json.JSONDecoder().raw_decode(text[start.start():])[0]
        if optional:
            return {}
        raise Failed(f"{self.name} printed no JSON: {text.strip()[-300:]}")

    @abstractmethod
    def gpus(self) -> list[Record]:
        """A row for each GPU, under gpuward's names and in its units."""

    @abstractmethod
    def processes(self) -> dict[int, float | None]:
        """The memory that each PID holds."""
