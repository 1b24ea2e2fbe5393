"""What the functions return: the JSON of the command line, with attributes."""
from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ._library import BadArgument


class Record:
    """Each JSON key is an attribute. Those annotated below are the usual ones, not all."""

    def __init__(self, values: dict[str, Any]) -> None:
        self.__dict__.update(values)
        self._values = values

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"{type(self).__name__} has no field {name!r}, or it was not among those read")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and self._values == other._values

    def __repr__(self) -> str:
        shown = (f"{name}={getattr(self, name)!r}" for name in type(self).__annotations__ if name in self._values)
        return f"{type(self).__name__}({', '.join(shown)})"

    def as_dict(self) -> dict[str, Any]:
        return dict(self._values)


class Gpu(Record):
    index: int
    id: str
    vendor: str
    name: str | None
    state: str
    uuid: str | None
    hip_index: int | None
    memory_total_bytes: int | None
    memory_used_bytes: int | None
    memory_free_bytes: int | None
    busy_percent: float | None
    temperature_c: float | None
    power_w: float | None

    def __hash__(self) -> int:
        return hash(self.id)

    def why_missing(self, field: str) -> str | None:
        """unsupported, denied, asleep, resetting, timeout, invalid or gone; None where the field has a value."""
        if field not in self._values:
            raise BadArgument(f"Gpu has no field {field!r}, or it was not among those read")
        reasons: dict[str, str] = self._values["missing"]
        return reasons.get(field)


class GpuUse(Record):
    index: int
    memory_bytes: int | None
    queues: int | None
    stray: bool


class Process(Record):
    pid: int | None
    local_pid: int | None
    name: str | None
    user: str | None
    slurm_job: str | None
    container_id: str | None
    gpus: list[GpuUse]

    def __init__(self, values: dict[str, Any]) -> None:
        super().__init__(values)
        self.gpus = [GpuUse(use) for use in values["gpus"]]

    def on(self, gpu: int | Gpu) -> GpuUse | None:
        """What it holds on that GPU, which is an index or a `Gpu`."""
        if isinstance(gpu, str):
            raise BadArgument(f"on() takes an index or a Gpu, such as gpuward.gpu_for_hip_index(0), and not {gpu!r}")
        index = gpu.index if isinstance(gpu, Gpu) else gpu
        return next((use for use in self.gpus if use.index == index), None)


class Lease(Record):
    gpus: list[int]
    pid: int | None
    name: str | None
    user: str | None
    age_s: float | None
    shared: bool


class Finding(Record):
    check: str
    rule: str
    verdict: str
    gpus: list[int]
    value: float | None
    limit: float | None
    message: str
    action: str | None


class Report(Record):
    host: str
    verdict: str
    results: list[Finding]

    def __init__(self, values: dict[str, Any]) -> None:
        super().__init__(values)
        self.results = [Finding(result) for result in values["results"]]

    def __bool__(self) -> bool:
        """True only for a pass, so that `assert gpuward.check()` means what it says."""
        return self.verdict == "pass"

    @property
    def problems(self) -> list[Finding]:
        return [result for result in self.results if result.verdict not in ("pass", "skip")]


@dataclass(frozen=True)
class Snapshot:
    time: str
    gpus: list[Gpu]
    processes: list[Process]
    processes_complete: bool
    host_pids_visible: bool
    errors: list[str]
    leases: list[Lease]
