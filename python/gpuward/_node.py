"""A machine, or a saved tree, to ask."""
from __future__ import annotations

import ctypes
import functools
import os
import warnings
import weakref
from datetime import date, datetime
from typing import Any, Iterable, Sequence, Union

from . import _arguments, _library
from ._records import Gpu, Lease, Process, Report, Snapshot
from ._tables import GpuList, ProcessList

GpuName = Union[int, str, Gpu]
GpuNames = Union[GpuName, Iterable[GpuName]]
Time = Union[str, datetime]
_LEASES_UNKNOWN = "leases are not shown"


def _typed(value: object) -> bytes | None:
    if value is None:
        return None
    return (value.astimezone().isoformat() if isinstance(value, datetime) else str(value)).encode()


def _time(value: object, name: str) -> object:
    # The text of a timedelta would pass for a time of day.
    if not (value is None or isinstance(value, (str, date))):
        raise _library.BadArgument(f"{name} takes a datetime, or text such as '90m' or '02:00', and not {value!r}")
    return value


def _process_flags(extra: Iterable[str], graphics: bool) -> int:
    flags = _library.PROCESSES | (_library.GRAPHICS_CLIENTS if graphics else 0)
    for name in extra:
        if name not in _library.FLAG_OF_PROCESS_FIELD:
            raise _library.BadArgument(f"extra takes {', '.join(_library.FLAG_OF_PROCESS_FIELD)}, and not {name!r}; "
                                       "the other fields of a process are always read")
        flags |= _library.FLAG_OF_PROCESS_FIELD[name]
    return flags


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
        if not (root is None or isinstance(root, (str, bytes, os.PathLike))):
            raise _library.BadArgument(f"root must be the path of a saved tree, and not {root!r}")
        self.root = os.path.abspath(os.fsdecode(root or os.environ.get("GPUWARD_ROOT") or "/"))
        self._handle = _library.call_for_pointer("open", None if root is None else os.fsencode(root))
        # Not at exit, when another thread may still be inside the library.
        weakref.finalize(self, _library.library().gpuward_close, self._handle).atexit = False
        _library.call("set_timeout", self._handle, _arguments.seconds(timeout, "the timeout"))

    def snapshot(self, fields: Sequence[str] | None = None, gpus: GpuNames | None = None, *, processes: bool = True,
                 graphics: bool = True, extra: Iterable[str] = ()) -> Snapshot:
        """`gpus` narrows it to those GPUs and their processes. `graphics` costs a walk over all of /proc."""
        selector = selector_of(gpus)
        may_name_hip_index = not (gpus is None or isinstance(gpus, (int, Gpu)))
        always = ["state", "hip_index"] if may_name_hip_index else ["state"]
        if fields is not None:
            fields = _arguments.names(fields, "a GPU's field", "; to choose GPUs, write gpuward.gpus(only=...)")
        names = None if fields is None else ",".join([*fields, *always]).encode()
        flags = _process_flags(_arguments.names(extra, "a process's field"), graphics) if processes else 0
        taken = _library.call_for_pointer("snapshot_take", self._handle, names, flags)
        try:
            document = _library.call_for_json("snapshot_json", taken)
            gpu_count = len(document["gpus"])
            indexes = range(gpu_count) if selector is None else _select(taken, selector, gpu_count)
            host_pids_visible = bool(_library.library().gpuward_host_pids_visible(taken))
            complete = document["processes_complete"] if selector is None or not indexes else all(
                _library.library().gpuward_processes_complete_on(taken, index) for index in indexes)
            own_complete = bool(_library.library().gpuward_own_processes_complete(taken))
        finally:
            _library.library().gpuward_snapshot_free(taken)
        chosen = GpuList((Gpu(document["gpus"][index]) for index in indexes), fields)
        found = [Process(values) for values in document.get("processes", [])] if processes else []
        errors = document["errors"] + [note for note in document["notes"] if note.startswith(_LEASES_UNKNOWN)]
        return Snapshot(document["time"], chosen, ProcessList(each for each in found if any(map(each.on, chosen))),
                        processes and complete, host_pids_visible, errors,
                        [Lease(each) for each in document["leases"] if set(each["gpus"]) & set(indexes)],
                        own_complete)

    def gpus(self, *fields: str, only: GpuNames | None = None) -> list[Gpu]:
        # `idle` and `process_count` follow from the processes.
        return self.snapshot(fields or None, only, processes=not fields).gpus

    def processes(self, gpu: GpuNames | None = None, *, extra: Iterable[str] = ()) -> list[Process]:
        found = self.snapshot((), gpu, extra=["rank", *_arguments.names(extra, "a process's field")])
        # Other users' graphics clients are hidden from everyone but root, which is worth no warning.
        if not (found.processes or found.processes_complete
                or self.snapshot((), gpu, graphics=False).processes_complete):
            warnings.warn("no process was found, but the driver's list of processes could not all be read, so the GPU "
                          "may be in use; `gpuward ps` says why", RuntimeWarning, stacklevel=2)
        return found.processes

    def leases(self) -> list[Lease]:
        found = self.snapshot((), processes=False)
        for error in found.errors:
            if error.startswith(_LEASES_UNKNOWN):
                raise _library.Error(error)
        return found.leases

    def gpu_for_hip_index(self, index: int) -> Gpu:
        number = int(index) if isinstance(index, str) and index.isdecimal() else index
        return self.gpus(only=f"hip:{_arguments.whole_number(number, 'the index')}")[0]

    def visible(self, pid: int | None = None) -> dict[str, Any]:
        return _library.call_for_json("visible_json", self._handle, _arguments.whole_number(pid or 0, "the PID"))

    def check(self, *names: str, gpus: GpuNames | None = None, idle: bool = False) -> Report:
        selector = selector_of(gpus)
        checks = _arguments.names(names, "a check", "; to choose GPUs, write gpuward.check(gpus=...)")
        return Report(_library.call_for_json("check_json", self._handle, ",".join(checks).encode(),
                                             None if selector is None else selector.encode(),
                                             _library.CHECK_IDLE if idle else 0))

    def history(self, *, at: Time | None = None, since: Time | None = None, until: Time | None = None,
                gpus: GpuNames | None = None, user: str | None = None, job: int | str | None = None,
                by: str | None = None, faults: bool = False) -> dict[str, Any]:
        times = _time(at, "at"), _time(since, "since"), _time(until, "until")
        query = _library.HistoryQuery(*map(_typed, (*times, selector_of(gpus), user, job, by)), bool(faults))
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
