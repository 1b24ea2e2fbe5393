"""Assertions for a framework's own tests. Import this before starting the processes under test."""
from __future__ import annotations

import contextlib
import glob
import os
import unittest

from . import _arguments
from ._library import Error
from ._node import GpuName, default_node
from ._own import CannotTell, OwnProcesses
from ._records import Gpu, Process, Snapshot

__all__ = ["assert_gpus_used", "assert_max_processes", "baseline"]


def baseline() -> Snapshot:
    """Who is on the GPUs now, for `since`."""
    return default_node().snapshot((), graphics=False)


def assert_max_processes(gpu: GpuName, n: int, since: Snapshot | None = None) -> None:
    """Fail if more than `n` compute processes hold memory or a queue on the GPU; those in `since` do not count.

    In a container the driver's PIDs cannot be told from neighbours', so `since` is there by default the moment this
    module was imported. Where it cannot tell, it raises unittest.SkipTest, which pytest honours too.
    """
    n = _arguments.whole_number(n, "n")
    now = _observe(gpu)
    start = since or (None if now.host_pids_visible else _at_import)
    for each in now.gpus:
        counted = _newcomers_on(each, now, start)
        if len(counted) > n and (start or now.host_pids_visible):
            method = " (counting those that were not there at the start)" if start else ""
            names = ", ".join(f"PID {process.pid} ({process.name!r})" for process in counted)
            raise AssertionError(
                f"GPU {each.index} ({each.id}) has {len(counted)} processes, not at most {n}{method}: {names}"
            )
        if len(counted) > n:
            raise unittest.SkipTest(
                f"GPU {each.index} has {len(counted)} processes, but from this container they "
                "cannot be told from neighbours'; pass since=baseline(), taken before yours start"
            )
        if each.state not in ("active", "asleep"):
            raise unittest.SkipTest(f"GPU {each.index} is {each.state}")
    _need_whole_list(now)


def assert_gpus_used(n: int, since: Snapshot | None = None) -> None:
    """Fail unless this process and its descendants hold memory or a queue on exactly `n` GPUs at this moment.

    With `since`, it counts instead every process that was not there then. So it does in a container whose processes
    cannot be told from neighbours', from the moment this module was imported. Where it cannot tell, it skips.
    """
    n = _arguments.whole_number(n, "n")
    now = _observe("all")
    start = since
    if not start:
        own = OwnProcesses(default_node())
        try:
            used = [gpu for gpu in now.gpus if own.on(gpu, now)]
        except CannotTell as reason:
            start = _at_import
            if not start:
                raise unittest.SkipTest(f"{reason}; pass since=baseline(), taken before yours start") from reason
    if start:
        _need_whole_list(now)
        used = [gpu for gpu in now.gpus if _newcomers_on(gpu, now, start)]
    if len(used) != n:
        whose = "the processes that were not there at the start" if start else "this process and its descendants"
        found = ", ".join(f"GPU {gpu.index}" for gpu in used) or "no GPU"
        raise AssertionError(f"expected {n} of the GPUs to be used, but {whose} are on {found}")


def _has_whole_list(now: Snapshot) -> bool:
    """Processes on a GPU that this job is denied are out of sight, but none of them can be ours."""
    usable = [gpu.id for gpu in now.gpus if gpu.state != "denied"]
    if now.processes_complete or len(usable) in (0, len(now.gpus)):
        return now.processes_complete
    return default_node().snapshot((), usable, graphics=False).processes_complete


def _need_whole_list(now: Snapshot) -> None:
    if not _has_whole_list(now):
        raise unittest.SkipTest("; ".join(now.errors) or "some GPU processes could be hidden from this user")


def _observe(gpu: GpuName) -> Snapshot:
    try:
        found = default_node().gpus("id")
    except Error as error:
        raise unittest.SkipTest(str(error)) from error
    if not found:
        raise unittest.SkipTest("this machine has no GPU")
    return default_node().snapshot((), gpu, graphics=False)


def _processes_on(gpu: Gpu, snapshot: Snapshot) -> list[Process]:
    # The driver's own list has the host PIDs. In a container, local views of the same processes stand beside it.
    return [process for process in snapshot.processes if process.pid is not None and process.on(gpu)]


def _newcomers_on(gpu: Gpu, now: Snapshot, start: Snapshot | None) -> list[Process]:
    earlier = {process.pid for process in _processes_on(gpu, start)} if start else set()
    return [process for process in _processes_on(gpu, now) if process.pid not in earlier]


def _any_local_gpu_user() -> bool:
    for descriptor in glob.iglob("/proc/[0-9]*/fd/*"):
        with contextlib.suppress(OSError):
            if os.readlink(descriptor) in ("/dev/kfd", "/dev/nvidia-uvm"):
                return True
    return False


def _sound_baseline() -> Snapshot | None:
    """None where ours may already be on a GPU, since they would then never be counted."""
    with contextlib.suppress(Error):
        start = baseline()
        if not start.host_pids_visible and _has_whole_list(start) and not _any_local_gpu_user():
            return start
    return None


_at_import = _sound_baseline()
