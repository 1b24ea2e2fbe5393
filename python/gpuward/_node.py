"""A machine, or a saved tree, to ask."""
from __future__ import annotations

import ctypes
import functools
import os
import warnings
import weakref
from datetime import datetime
from typing import Any, Iterable, Sequence, Union

from . import _library
from ._records import Gpu, Lease, Process, Report, Snapshot

GpuName = Union[int, str, Gpu]
GpuNames = Union[GpuName, Iterable[GpuName]]
Time = Union[str, datetime]


def _typed(value: object) -> bytes | None:
    if value is None:
        return None
    return (value.astimezone().isoformat() if isinstance(value, datetime) else str(value)).encode()


def selector_of(gpus: GpuNames | None) -> str | None:
    if gpus is None:
        return None
    names: Any = gpus if isinstance(gpus, Iterable) and not isinstance(gpus, str) else [gpus]
    selector = ",".join(name.id if isinstance(name, Gpu) else str(name) for name in names)
    if not selector:  # the library's check would take that for every GPU
        raise _library.BadArgument("the list of GPUs is empty; None stands for all of them")
    return selector


def _select(snapshot: ctypes.c_void_p, selector: str, gpu_count: int) -> Sequence[int]:
    indexes, count = (ctypes.c_int * gpu_count)(), ctypes.c_size_t()
    _library.call("select", snapshot, selector.encode(), indexes, gpu_count, ctypes.byref(count))
    return indexes[:count.value]


class Node:
    """Safe to share among threads, and to use in a forked child."""

    def __init__(self, root: str | os.PathLike[str] | None = None, timeout: float = 5.0) -> None:
        self._handle = _library.call_for_pointer("open", None if root is None else os.fsencode(root))
        # Not at exit, when another thread may still be inside the library.
        weakref.finalize(self, _library.library().gpuward_close, self._handle).atexit = False
        _library.call("set_timeout", self._handle, timeout)

    def snapshot(self, fields: Sequence[str] | None = None, gpus: GpuNames | None = None, *, processes: bool = True,
                 graphics: bool = True) -> Snapshot:
        """`gpus` narrows it to those GPUs and their processes. `graphics` costs a walk over all of /proc."""
        selector = selector_of(gpus)
        may_name_hip_index = not (gpus is None or isinstance(gpus, (int, Gpu)))
        always = ["state", "hip_index"] if may_name_hip_index else ["state"]
        names = None if fields is None else ",".join([*fields, *always]).encode()
        flags = _library.PROCESSES if processes else 0
        if processes and graphics:
            flags |= _library.GRAPHICS_CLIENTS
        taken = _library.call_for_pointer("snapshot_take", self._handle, names, flags)
        try:
            document = _library.call_for_json("snapshot_json", taken)
            gpu_count = len(document["gpus"])
            indexes = range(gpu_count) if selector is None else _select(taken, selector, gpu_count)
            host_pids_visible = bool(_library.library().gpuward_host_pids_visible(taken))
        finally:
            _library.library().gpuward_snapshot_free(taken)
        chosen = [Gpu(document["gpus"][index]) for index in indexes]
        found = [Process(values) for values in document.get("processes", [])] if processes else []
        return Snapshot(document["time"], chosen, [each for each in found if any(map(each.on, chosen))],
                        processes and document["processes_complete"], host_pids_visible, document["errors"],
                        [Lease(each) for each in document["leases"] if set(each["gpus"]) & set(indexes)])

    def gpus(self, *fields: str) -> list[Gpu]:
        return self.snapshot(fields or None, processes=False).gpus

    def processes(self, gpu: GpuNames | None = None) -> list[Process]:
        found = self.snapshot((), gpu)
        # Other users' graphics clients are hidden from everyone but root, which is worth no warning.
        if not (found.processes or found.processes_complete or self.snapshot((), graphics=False).processes_complete):
            warnings.warn("no process was found, but the driver's list of processes could not all be read, so the GPU "
                          "may be in use; `gpuward ps` says why", RuntimeWarning, stacklevel=2)
        return found.processes

    def gpu_for_hip_index(self, index: int) -> Gpu:
        return self.snapshot(None, f"hip:{index}", processes=False).gpus[0]

    def visible(self, pid: int | None = None) -> dict[str, Any]:
        return _library.call_for_json("visible_json", self._handle, pid or 0)

    def check(self, *names: str, gpus: GpuNames | None = None, idle: bool = False) -> Report:
        selector = selector_of(gpus)
        return Report(_library.call_for_json("check_json", self._handle, ",".join(names).encode(),
                                             None if selector is None else selector.encode(),
                                             _library.CHECK_IDLE if idle else 0))

    def history(self, *, at: Time | None = None, since: Time | None = None, until: Time | None = None,
                gpus: GpuNames | None = None, user: str | None = None, job: int | str | None = None,
                by: str | None = None, faults: bool = False) -> dict[str, Any]:
        query = _library.HistoryQuery(*map(_typed, (at, since, until, selector_of(gpus), user, job, by)), faults)
        return _library.call_for_json("history_json", self._handle, ctypes.byref(query))

    def job(self, job: int | str | None = None, *, pod: str | None = None, container: str | None = None,
            pid: int | None = None) -> dict[str, Any]:
        named = [(kind, name) for kind, name in dict(job=job, pod=pod, container=container, pid=pid).items()
                 if name is not None]
        if len(named) != 1:
            raise _library.BadArgument("name one job, pod, container or pid")
        return _library.call_for_json("job_json", self._handle, *map(_typed, named[0]))


@functools.lru_cache(maxsize=8)
def _node_at(root: str | None) -> Node:
    return Node(root)


def default_node() -> Node:
    return _node_at(os.environ.get("GPUWARD_ROOT") or None)
