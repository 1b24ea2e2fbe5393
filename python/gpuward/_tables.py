"""Lists of GPUs and of processes that print as tables, in a terminal and in Jupyter."""
from __future__ import annotations

import html
import unicodedata
from typing import Any, Iterable, List, NamedTuple, Sequence, TypeVar

from ._records import Gpu, Process, Readings

_Item = TypeVar("_Item", Gpu, Process)
_USUAL_GPU_FIELDS = ("name", "state", "memory_used_bytes", "memory_total_bytes", "busy_percent",
                     "temperature_c", "power_w")
_USUAL_PROCESS_FIELDS = ("pid", "user", "name", "memory_bytes")
_PROCESS_FIELDS_IF_ANY = ("rank", "slurm_job", "pod_name", "cu_occupancy", "command")
_LONGEST_TEXT = 80


class _Cell(NamedTuple):
    text: str
    is_text: bool = False


def _size(count: float) -> str:
    for unit in "B", "KiB", "MiB":
        if round(count) < 1024:
            return f"{count:.0f} {unit}"
        count /= 1024
    return f"{count:.1f} GiB"


def _printable(text: str) -> str:
    """Other users choose their processes' names, so nothing in one may act on a terminal or turn a line around."""
    shown = "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text[:_LONGEST_TEXT])
    return shown + "..." * (len(text) > _LONGEST_TEXT)


def _cell(record: Readings, field: str) -> _Cell:
    values = record.as_dict()
    value = values.get(field)
    if value is None:
        reason = values["missing"].get(field, "-")
        return _Cell("n/a" if reason == "unsupported" else reason)
    if isinstance(value, (str, bool)):
        return _Cell(_printable(str(value)), is_text=True)
    return _Cell(_size(value) if field.endswith("_bytes") else str(value))


def _width(text: str) -> int:
    return sum(0 if unicodedata.combining(each) else 1 + (unicodedata.east_asian_width(each) in "WF") for each in text)


class _Table(List[_Item]):
    """A list in all but its looks. The headings are the names of the attributes."""

    _kind: type

    def _columns(self) -> dict[str, list[_Cell]]:
        raise NotImplementedError

    def _rows(self) -> list[list[_Cell]]:
        """The headings come first. There are none where the list is empty, or its owner has put other things in it."""
        if not self or not all(isinstance(item, self._kind) for item in self):
            return []
        columns = []
        for heading, cells in self._columns().items():
            is_text = any(cell.is_text for cell in cells)
            columns.append([_Cell(heading, is_text)] + [_Cell(cell.text, is_text) for cell in cells])
        return [list(row) for row in zip(*columns)]

    def __repr__(self) -> str:
        rows = self._rows()
        widths = [max(_width(cell.text) for cell in column) for column in zip(*rows)]

        def padded(cell: _Cell, width: int) -> str:
            gap = " " * (width - _width(cell.text))
            return cell.text + gap if cell.is_text else gap + cell.text
        return "\n".join("  ".join(map(padded, row, widths)).rstrip() for row in rows) or super().__repr__()

    def _repr_html_(self) -> str | None:
        def line(tag: str, row: list[_Cell]) -> str:
            return "<tr>" + "".join(f'<{tag} style="text-align: {"left" if cell.is_text else "right"}">'
                                    f"{html.escape(cell.text)}</{tag}>" for cell in row) + "</tr>"
        rows = self._rows()
        if not rows:
            return None
        # Without these classes, Jupyter would typeset whatever a name has between two dollar signs.
        return (f'<table class="tex2jax_ignore mathjax_ignore"><thead>{line("th", rows[0])}</thead>'
                f'<tbody>{"".join(line("td", row) for row in rows[1:])}</tbody></table>')


class GpuList(_Table[Gpu]):
    """It shows the fields that were asked for, or else the usual ones."""

    _kind = Gpu

    def __init__(self, gpus: Iterable[Gpu] = (), fields: Sequence[str] | None = None) -> None:
        super().__init__(gpus)
        self._fields = fields

    def _columns(self) -> dict[str, list[_Cell]]:
        numbers = [field for field in ("hip_index", "cuda_index")
                   if any(getattr(gpu, field, None) is not None for gpu in self)]
        fields = self._fields or (*numbers, *_USUAL_GPU_FIELDS)
        return {field: [_cell(gpu, field) for gpu in self] for field in ("index", *fields)
                if any(hasattr(gpu, field) for gpu in self)}


class ProcessList(_Table[Process]):
    """It shows a row for each process on each of its GPUs."""

    _kind = Process

    def _columns(self) -> dict[str, list[_Cell]]:
        rows = sorted(((process, use) for process in self for use in process.gpus), key=lambda row: row[1].index)

        def holders(field: str) -> list[Any]:
            return [use if hasattr(use, field) else process for process, use in rows]
        fields = [*_USUAL_PROCESS_FIELDS, *(field for field in _PROCESS_FIELDS_IF_ANY if any(
            getattr(holder, field, None) is not None for holder in holders(field)))]
        if any(process.local_pid not in (None, process.pid) for process in self):
            fields.insert(1, "local_pid")
        return {"gpu": [_cell(use, "index") for _, use in rows],
                **{field: [_cell(holder, field) for holder in holders(field)] for field in fields}}
