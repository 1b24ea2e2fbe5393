"""True figures for PaddlePaddle's auto-tuner, on any vendor. Only `install` needs Paddle."""
from __future__ import annotations

import builtins
import importlib
import json
import os
import time
import warnings
from types import ModuleType, SimpleNamespace
from typing import Any, Iterable

from ._library import BadArgument, Error
from ._node import default_node

__all__ = ["Info", "get_gpu_util", "install"]

_MIB = 1 << 20
_MEMORY_FIELDS = ("memory_total_bytes", "memory_used_bytes", "memory_free_bytes")
# The tuner gives up on a log whose load is no integer, and 0 would claim that the GPU was idle.
_UNKNOWN_LOAD = -1


class Info(SimpleNamespace):
    """One GPU's row, with the attributes and methods of the `Info` in Paddle's nvsmi module. Memory is in MiB."""

    index: int
    utilization_gpu: int
    memory_total: int
    memory_used: int
    memory_free: int
    timestamp: builtins.str

    def dict(self) -> builtins.dict[builtins.str, Any]:
        return vars(self)

    def json(self) -> builtins.str:
        return json.dumps(vars(self))

    def str(self, keys: builtins.str | Iterable[builtins.str] | None = None) -> builtins.str:
        chosen = keys.split(",") if isinstance(keys, str) else keys or vars(self)
        return ",".join(f"{vars(self).get(key, '')}" for key in chosen)


def get_gpu_util(index: int | str | Iterable[int | str] | None = None) -> list[Info]:
    """A row for each of these devices, or for all that this process sees. One whose memory is unknown has none.

    Devices are named as in the launcher's `--devices`: by their entries in CUDA_VISIBLE_DEVICES, or where that is not
    set by the runtime's own numbers, which on AMD and Hygon are not those of rocm-smi and hy-smi.
    """
    gpus = default_node().gpus("hip_index", "cuda_index", "busy_percent", *_MEMORY_FIELDS)
    by_number = ({gpu.cuda_index: gpu for gpu in gpus if gpu.cuda_index is not None}
                 or {gpu.hip_index: gpu for gpu in gpus if gpu.hip_index is not None})
    listed = os.environ.get("CUDA_VISIBLE_DEVICES", "")
    labels = _labels(listed if listed not in ("", "all") else range(len(by_number)))[:len(by_number)]
    timestamp = time.strftime("%Y-%m-%d %H:%M:%S")
    rows = []
    for label in ([] if index is None else _labels(index)) or labels:
        if label not in labels:
            raise BadArgument(f"Paddle has no device {label!r} here; its devices are {', '.join(labels) or 'none'}")
        number = labels.index(label)
        gpu = by_number[number]
        sizes = [getattr(gpu, field) for field in _MEMORY_FIELDS]
        if None in sizes:
            reason = gpu.why_missing(_MEMORY_FIELDS[sizes.index(None)])
            warnings.warn(f"device {label} (GPU {gpu.index}) is left out, as its memory is unknown: {reason}",
                          RuntimeWarning, stacklevel=2)
            continue
        total, used, free = (round(size / _MIB) for size in sizes)
        rows.append(Info(index=int(label) if label.isdecimal() else number,
                         utilization_gpu=_UNKNOWN_LOAD if gpu.busy_percent is None else round(gpu.busy_percent),
                         memory_total=total, memory_used=used, memory_free=free, timestamp=timestamp))
    return rows


def _labels(devices: object) -> list[str]:
    several = devices if isinstance(devices, Iterable) and not isinstance(devices, str) else str(devices).split(",")
    return [str(device).strip() for device in several]


class _NotRocm:
    """The `paddle` module as its watcher is to see it."""

    def __init__(self, paddle: ModuleType) -> None:
        self._paddle = paddle

    def __getattr__(self, name: str) -> Any:
        return getattr(self._paddle, name)

    @staticmethod
    def is_compiled_with_rocm() -> bool:
        return False


def install() -> None:
    """Make Paddle's launcher log `get_gpu_util`'s figures. Call it in the launcher's process, before `launch()`."""
    # The watcher hides the cause of every failure, so one that would last is raised here.
    if not get_gpu_util():
        raise Error("this process sees no GPU whose memory can be read; `gpuward visible` says why")
    # `paddle.distributed.launch` is also a function, which hides the package from attribute access.
    watcher: Any = importlib.import_module("paddle.distributed.launch.controllers.watcher")
    if not hasattr(watcher, "get_gpu_util"):
        raise Error(f"{watcher.__file__} does not use get_gpu_util, so this version of Paddle cannot be given ours")
    # The watcher imported the function by name, so replacing it in nvsmi would change nothing.
    watcher.get_gpu_util = get_gpu_util
    # Newer watchers write no log at all in a ROCm or DCU build. The rest of Paddle must still get the true answer.
    if hasattr(watcher, "paddle"):
        watcher.paddle = _NotRocm(watcher.paddle)
