"""Tells the caller's processes from its neighbours'."""
from __future__ import annotations

import contextlib
import os
import re

from ._node import Node
from ._records import Gpu, Process, Snapshot


class CannotTell(Exception):
    """The message says why."""


def _parent_of(pid: int) -> int:
    """It is 0 for a process that has ended or is hidden. Unlike `stat`, `status` waits for no lock of a stuck one."""
    with contextlib.suppress(OSError), open(f"/proc/{pid}/status", "rb") as status:
        found = re.search(rb"^PPid:\s*(\d+)", status.read(), re.MULTILINE)
        return int(found[1]) if found else 0
    return 0


def _pid_in_proc(node: Node) -> int | None:
    """Ours as /proc has it, which can be the host's. None where the node is a saved tree, whose PIDs are not real."""
    with contextlib.suppress(OSError, ValueError):
        if os.path.samefile(os.path.join(node.root, "proc/self"), "/proc/self"):
            return int(os.readlink("/proc/self"))
    return None


class OwnProcesses:
    """The calling process and its descendants. One that was found stays so while it is listed, even as an orphan."""

    def __init__(self, node: Node) -> None:
        self._head = _pid_in_proc(node)
        self._found: dict[str, set[int]] = {}

    def on(self, gpu: Gpu, snapshot: Snapshot) -> list[Process]:
        if self._head is None:
            raise CannotTell("the node is a saved tree, or its /proc does not show this process")
        if not snapshot.own_processes_complete:
            raise CannotTell("; ".join(snapshot.errors) or "the driver's list of processes could not all be read")
        own = {}
        for process in filter(lambda each: each.on(gpu), snapshot.processes):
            pid = process.pid if snapshot.host_pids_visible else process.local_pid
            if pid is None and process.alive is False:
                continue
            if pid is None:
                which = f"host PID {process.pid}" if process.pid else "a process on the GPU"
                raise CannotTell(f"{which} cannot be matched from inside this PID namespace")
            if pid == self._head or pid in self._found.get(gpu.id, ()) or self._descends(process):
                own[pid] = process
        self._found[gpu.id] = set(own)
        return list(own.values())

    def _descends(self, process: Process) -> bool:
        # A process that is hidden is another user's, and one that has ended has no parent any more.
        if process.why_missing("parent_pid") not in (None, "denied", "gone"):
            raise CannotTell(f"the parent of PID {process.pid or process.local_pid} could not be read")
        ancestor, met = process.parent_pid or 0, {0}
        while ancestor != self._head and ancestor not in met:
            met.add(ancestor)
            ancestor = _parent_of(ancestor)
        return ancestor == self._head
