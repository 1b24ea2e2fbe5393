"""Peak memory over a block of code, for tuners that pick a batch size."""
from __future__ import annotations

import threading

from . import _arguments
from ._library import BadArgument, Error
from ._node import GpuNames, Node, default_node, selector_of
from ._own import CannotTell, OwnProcesses
from ._records import Gpu, Readings, Snapshot


class PeakMemory:
    """Samples each GPU's used memory from a thread, and once on entry and exit. A shorter spike can be missed.

    `peak_bytes`, `start_bytes` and `total_bytes` are by GPU index. A GPU that never gave a reading has None.
    The figures are the whole GPU's, neighbours included. With `only_own` they are what this process and its
    descendants hold, and a GPU has None if any sample could not tell; `missing` then says why.
    """

    def __init__(self, gpus: GpuNames | None = None, interval: float = 0.1, node: Node | None = None, *,
                 only_own: bool = False) -> None:
        if not (node is None or isinstance(node, Node)):
            raise BadArgument(f"node must be a gpuward.Node, and not {node!r}")
        self._node, self._gpus = node or default_node(), selector_of(gpus)
        self._interval = _arguments.seconds(interval, "the interval")
        self._own = OwnProcesses(self._node) if only_own else None
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._follow, name="gpuward-peak-memory", daemon=True)
        self._failure: Error | None = None
        self._index_at_start: dict[str, int] = {}
        self.peak_bytes: dict[int, int | None] = {}
        self.start_bytes: dict[int, int | None] = {}
        self.total_bytes: dict[int, int | None] = {}
        self.missing: dict[int, str] = {}
        self.samples = 0

    def __enter__(self) -> PeakMemory:
        snapshot = self._take(self._gpus)
        for gpu in snapshot.gpus:
            self._index_at_start[gpu.id] = gpu.index
            self.peak_bytes[gpu.index] = None
            self.total_bytes[gpu.index] = gpu.memory_total_bytes
        self._add(snapshot)
        self.start_bytes.update(self.peak_bytes)
        self._thread.start()
        return self

    def __exit__(self, raised: object, *details: object) -> None:
        self._stop.set()
        self._thread.join()
        if self._failure and raised is None:
            raise self._failure

    def _follow(self) -> None:
        try:
            while not self._stop.wait(self._interval):
                self._add(self._take())
            self._add(self._take())
        except Error as error:
            self._failure = error

    def _take(self, gpus: str | None = None) -> Snapshot:
        return self._node.snapshot(["memory_used_bytes"], gpus, processes=self._own is not None, graphics=False)

    def _add(self, snapshot: Snapshot) -> None:
        for gpu in snapshot.gpus:
            index = self._index_at_start.get(gpu.id)
            if index is None or (self._own and index in self.missing):
                continue
            try:
                self.peak_bytes[index] = max(self._held_on(gpu, snapshot), self.peak_bytes[index] or 0)
                self.missing.pop(index, None)
            except CannotTell as reason:
                # The caller holds nothing at first, so the samples that could tell would often give a peak of 0.
                if self._own or self.peak_bytes[index] is None:
                    self.peak_bytes[index], self.missing[index] = None, str(reason)
        self.samples += 1

    def _held_on(self, gpu: Gpu, snapshot: Snapshot) -> int:
        if not self._own:
            return _known(gpu, "memory_used_bytes")
        uses = (process.on(gpu) for process in self._own.on(gpu, snapshot))
        return sum(_known(use, "memory_bytes") for use in uses if use)


def _known(record: Readings, field: str) -> int:
    size: int | None = getattr(record, field)
    if size is None:
        raise CannotTell(f"{field} is unknown: {record.why_missing(field)}")
    return size


def peak_memory(gpus: GpuNames | None = None, interval: float = 0.1, node: Node | None = None, *,
                only_own: bool = False) -> PeakMemory:
    """`with peak_memory("hip:0") as watch: ...`, then read `watch.peak_bytes`. Neighbours count, unless `only_own`."""
    return PeakMemory(gpus, interval, node, only_own=only_own)
