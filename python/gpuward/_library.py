"""Finds libgpuward and declares its functions."""
from __future__ import annotations

import ctypes
import functools
import json
import os
from ctypes import POINTER, c_char_p, c_double, c_int, c_size_t, c_uint, c_void_p
from pathlib import Path
from typing import Any

PROCESSES, GRAPHICS_CLIENTS = 1, 2
FLAG_OF_PROCESS_FIELD = {"command": 4, "rank": 8, "cu_occupancy": 16}
CHECK_IDLE = 1
_BAD_ARGUMENT = 2
_NAME = "libgpuward.so.1"


class HistoryQuery(ctypes.Structure):
    _fields_ = [*((name, c_char_p) for name in ("at", "since", "until", "gpus", "user", "job", "totals_by")),
                ("faults", c_int)]


class LeaseRequest(ctypes.Structure):
    _fields_ = [("count", c_size_t), ("min_free", c_char_p), ("gpus", c_char_p), ("wait", c_char_p), ("share", c_int)]


_OUT = POINTER(c_void_p)
_FUNCTIONS: dict[str, tuple[Any, list[Any]]] = {
    "last_error": (c_char_p, []),
    "open": (c_int, [c_char_p, _OUT]),
    "close": (None, [c_void_p]),
    "set_timeout": (c_int, [c_void_p, c_double]),
    "snapshot_take": (c_int, [c_void_p, c_char_p, c_uint, _OUT]),
    "snapshot_free": (None, [c_void_p]),
    "select": (c_int, [c_void_p, c_char_p, POINTER(c_int), c_size_t, POINTER(c_size_t)]),
    "processes_complete_on": (c_int, [c_void_p, c_int]),
    "own_processes_complete": (c_int, [c_void_p]),
    "host_pids_visible": (c_int, [c_void_p]),
    "snapshot_json": (c_int, [c_void_p, _OUT]),
    "visible_json": (c_int, [c_void_p, c_int, _OUT]),
    "check_json": (c_int, [c_void_p, c_char_p, c_char_p, c_uint, _OUT]),
    "history_json": (c_int, [c_void_p, POINTER(HistoryQuery), _OUT]),
    "job_json": (c_int, [c_void_p, c_char_p, c_char_p, _OUT]),
    "lease_begin": (c_int, [c_void_p, POINTER(LeaseRequest), _OUT]),
    "lease_wait": (c_int, [c_void_p, c_double, _OUT]),
    "lease_end": (None, [c_void_p]),
    "started_runtime": (c_char_p, []),
    "free": (None, [c_void_p]),
}


class Error(Exception):
    """The library could not do it; the message says why."""


class BadArgument(Error, ValueError):
    """An unknown field or check, a selector that names no GPU, or an argument of the wrong kind."""


@functools.lru_cache(maxsize=None)
def library() -> ctypes.CDLL:
    carried = Path(__file__).with_name(_NAME)
    try:
        loaded = ctypes.CDLL(os.environ.get("GPUWARD_LIBRARY") or (str(carried) if carried.exists() else _NAME))
    except OSError as error:
        raise Error(f"{error}. Install the gpuward wheel or package, or set GPUWARD_LIBRARY to {_NAME}.") from error
    for name, (result, arguments) in _FUNCTIONS.items():
        function = getattr(loaded, f"gpuward_{name}")
        function.restype, function.argtypes = result, arguments
    return loaded


def call(name: str, *arguments: object) -> None:
    status = getattr(library(), f"gpuward_{name}")(*arguments)
    if status:
        message = library().gpuward_last_error().decode(errors="replace")
        raise (BadArgument if status == _BAD_ARGUMENT else Error)(message)


def call_for_pointer(name: str, *arguments: object) -> c_void_p:
    pointer = c_void_p()
    call(name, *arguments, ctypes.byref(pointer))
    return pointer


def call_for_json(name: str, *arguments: object) -> dict[str, Any]:
    text = call_for_pointer(name, *arguments)
    try:
        document: dict[str, Any] = json.loads(ctypes.string_at(text))
        return document
    finally:
        library().gpuward_free(text)
