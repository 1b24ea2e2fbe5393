"""What the functions return: the JSON of the command line, with attributes."""
from __future__ import annotations

from dataclasses import dataclass
from numbers import Integral
from typing import Any

from ._library import FLAG_OF_PROCESS_FIELD, BadArgument


class Record:
    """Each JSON key is an attribute. Those annotated below are the usual ones, not all."""

    def __init__(self, values: dict[str, Any]) -> None:
        self.__dict__.update(values)
        self._values = values

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(self._lacks(name))

    @classmethod
    def _lacks(cls, name: str) -> str:
        if name in FLAG_OF_PROCESS_FIELD and name in cls.__annotations__:
            return f"{name!r} was not read; ask for it, as in gpuward.processes(extra={name!r})"
        return f"{cls.__name__} has no field {name!r}, or it was not among those read"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and self._values == other._values

    def __repr__(self) -> str:
        shown = (f"{name}={getattr(self, name)!r}" for name in type(self).__annotations__ if name in self._values)
        return f"{type(self).__name__}({', '.join(shown)})"

    def as_dict(self) -> dict[str, Any]:
        return dict(self._values)


class Readings(Record):
    """A record whose fields can be unknown."""

    def why_missing(self, field: str) -> str | None:
        """unsupported, denied, asleep, resetting, timeout, invalid or gone; None where the field is known."""
        if field not in self._values:
            raise BadArgument(self._lacks(field))
        reasons: dict[str, str] = self._values["missing"]
        return reasons.get(field)


class Gpu(Readings):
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


class GpuUse(Readings):
    index: int
    memory_bytes: int | None
    queues: int | None
    cu_occupancy: int | None
    stray: bool


class Process(Readings):
    pid: int | None
    local_pid: int | None
    name: str | None
    user: str | None
    command: str | None
    script: str | None
    rank: int | None
    slurm_job: str | None
    container_id: str | None
    gpus: list[GpuUse]

    def __init__(self, values: dict[str, Any]) -> None:
        super().__init__(values)
        self.gpus = [GpuUse(use) for use in values["gpus"]]

    def on(self, gpu: int | Gpu) -> GpuUse | None:
        """What it holds on that GPU, which is an index or a `Gpu`."""
        if not isinstance(gpu, (Integral, int, Gpu)):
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
    promised_bytes: int | None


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


@dataclass(frozen=True, repr=False)
class Snapshot:
    time: str
    gpus: list[Gpu]
    processes: list[Process]
    processes_complete: bool
    host_pids_visible: bool
    errors: list[str]
    leases: list[Lease]
    own_processes_complete: bool = False  # no compute process of the caller's PID namespace could be hidden

    def __repr__(self) -> str:
        # Its lists would print as tables, which do not fit inside a line.
        shown = (f"{name}={list(value) if isinstance(value, list) else value!r}" for name, value in vars(self).items())
        return f"Snapshot({', '.join(shown)})"
