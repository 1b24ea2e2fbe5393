"""GPUs, the processes on them and their health, on AMD, Hygon and NVIDIA.

The functions here read this machine, or what GPUWARD_ROOT names. A `Node` reads any root. Wherever a GPU is asked
for, give its index, a selector such as "hip:0", a `Gpu`, or a list of those. An unknown reading is None, never 0.
"""
from __future__ import annotations

from typing import Any, Iterable

from ._acquire import Acquired, acquire, release
from ._library import Error
from ._node import GpuNames, Node, Time, default_node
from ._peak import PeakMemory, peak_memory
from ._records import Finding, Gpu, GpuUse, Lease, Process, Report, Snapshot

__version__ = "0.2.0"  # as in CMakeLists.txt
__all__ = ["Acquired", "Error", "Finding", "Gpu", "GpuUse", "Lease", "Node", "PeakMemory", "Process", "Report",
           "Snapshot", "acquire", "check", "gpu_for_hip_index", "gpus", "history", "job", "leases", "peak_memory",
           "processes", "release", "snapshot", "visible"]


def gpus(*fields: str, only: GpuNames | None = None) -> list[Gpu]:
    """Every GPU in PCI order, or `only` some. Naming fields, as `gpuward query --list` has them, reads only those."""
    return default_node().gpus(*fields, only=only)


def processes(gpu: GpuNames | None = None, *, extra: Iterable[str] = ()) -> list[Process]:
    """The processes that hold memory or a queue on this GPU, or on any. `extra` reads "command" or "cu_occupancy"."""
    return default_node().processes(gpu, extra=extra)


def snapshot() -> Snapshot:
    """GPUs, processes and leases at one moment, and whether any process could be hidden."""
    return default_node().snapshot()


def leases() -> list[Lease]:
    """Who has leased which GPUs, through `gpuward run` or `acquire`."""
    return default_node().leases()


def gpu_for_hip_index(index: int) -> Gpu:
    """The GPU that PyTorch calls cuda:`index` under this process's environment."""
    return default_node().gpu_for_hip_index(index)


def visible(pid: int | None = None) -> dict[str, Any]:
    """What `gpuward visible --json` says of this process, or of another."""
    return default_node().visible(pid)


def check(*names: str, gpus: GpuNames | None = None, idle: bool = False) -> Report:
    """Run the named health checks, or the default set; `idle` adds those for GPUs that should be empty."""
    return default_node().check(*names, gpus=gpus, idle=idle)


def history(*, at: Time | None = None, since: Time | None = None, until: Time | None = None,
            gpus: GpuNames | None = None, user: str | None = None, job: int | str | None = None,
            by: str | None = None, faults: bool = False) -> dict[str, Any]:
    """What `gpuward history --json` says. A time is a datetime, or text such as "yesterday 02:00"."""
    return default_node().history(at=at, since=since, until=until, gpus=gpus, user=user, job=job, by=by, faults=faults)


def job(job: int | str | None = None, *, pod: str | None = None, container: str | None = None,
        pid: int | None = None) -> dict[str, Any]:
    """What `gpuward job --json` says. One that is not known is an `Error`."""
    return default_node().job(job, pod=pod, container=container, pid=pid)
