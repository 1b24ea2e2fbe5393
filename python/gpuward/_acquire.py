"""Leasing and pinning GPUs for this very process."""
from __future__ import annotations

import ctypes
import os
import sys
from typing import Any, Mapping

from . import _library
from ._arguments import whole_number
from ._node import GpuNames, Node, default_node, selector_of
from ._records import Gpu

# Short enough for a notebook's interrupt, which may reach another thread than the one that waits.
_LONGEST_STEP_S = 0.5


def _set_variables(variables: Mapping[str, str | None]) -> None:
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


class Acquired:
    """GPUs that this process holds until it ends or releases them. `gpus` are in the runtime's order."""

    def __init__(self, node: Node, lease: ctypes.c_void_p, request: tuple[object, ...], plan: dict[str, Any]) -> None:
        self.gpus: list[Gpu] = node.gpus(only=[gpu["id"] for gpu in plan["gpus"]])
        self._node, self._lease, self._request, self._pid = node, lease, request, os.getpid()
        self._variables_before = {name: os.environ.get(name) for name in plan["variables"]}
        _set_variables(plan["variables"])

    def release(self) -> None:
        """Ends the lease. The pin stays if a runtime has started, since that goes on using these GPUs."""
        global _held
        if self is not _held_here():
            return
        _held = None
        _library.library().gpuward_lease_end(self._lease)
        if not _library.library().gpuward_started_runtime():
            _set_variables(self._variables_before)

    def __enter__(self) -> Acquired:
        return self

    def __exit__(self, *error: object) -> None:
        self.release()

    def __repr__(self) -> str:
        return f"<{'leased' if self is _held else 'released'}: GPU {','.join(str(gpu.index) for gpu in self.gpus)}>"


# A notebook's cell may drop the result, and must keep its GPUs.
_held: Acquired | None = None


def _held_here() -> Acquired | None:
    return _held if _held is not None and _held._pid == os.getpid() else None


def _wait_for_plan(lease: ctypes.c_void_p) -> dict[str, Any]:
    answer = _library.call_for_json("lease_wait", lease, 0)
    if "waiting" in answer:
        print(f"gpuward: {answer['waiting']}", file=sys.stderr, flush=True)
    while "waiting" in answer:
        answer = _library.call_for_json("lease_wait", lease, _LONGEST_STEP_S)
    return answer


def acquire(n: int = 1, min_free: int | str | None = None, wait: bool | float | str | None = False, *,
            gpus: GpuNames | None = None, share: bool = False, node: Node | None = None) -> Acquired:
    """Lease `n` GPUs as `gpuward run -n` would, and pin this process to them. Call it before anything uses a GPU.

    `min_free` is bytes, or text such as "20G". `wait` is True, seconds, or text such as "10m". Calling it again with
    the same request gives the same lease, so a notebook's cell can be run twice.
    """
    global _held
    if whole_number(n, "n") == 0:
        raise _library.BadArgument("n is how many GPUs, so it cannot be 0; gpus= names particular ones")
    request = (n, min_free, selector_of(gpus), share)
    held = _held_here()
    if held is not None:
        if held._request == request:
            return held
        raise _library.Error(f"this process already has other GPUs, {held!r}; call gpuward.release() first")
    if wait is True or wait == float("inf"):
        wait = ""
    texts = (min_free, request[2], None if wait is False else wait)
    asked = _library.LeaseRequest(n, *(None if text is None else str(text).encode() for text in texts),
                                  bool(share))
    node = node or default_node()
    lease = ctypes.c_void_p()
    try:
        _library.call("lease_begin", node._handle, ctypes.byref(asked), ctypes.byref(lease))
        _held = Acquired(node, lease, request, _wait_for_plan(lease))
    except BaseException:
        _library.library().gpuward_lease_end(lease)
        raise
    return _held


def release() -> None:
    """End this process's lease, if it has one."""
    if _held is not None:
        _held.release()
