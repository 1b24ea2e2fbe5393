"""Refuses an argument of the wrong kind by its name, before ctypes or a join would do so obscurely."""
from __future__ import annotations

import numbers
from typing import Any, Iterable

from ._library import BadArgument

_LARGEST_C_INT = 2**31 - 1


def whole_number(value: Any, what: str) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or not 0 <= int(value) <= _LARGEST_C_INT:
        raise BadArgument(f"{what} must be a whole number, 0 or more, and not {value!r}")
    return int(value)


def seconds(value: Any, what: str) -> float:
    if not isinstance(value, numbers.Real) or not 0 < float(value) < float("inf"):
        raise BadArgument(f"{what} must be a number that is more than 0 seconds, not {value!r}")
    return float(value)


def names(values: Any, what: str, hint: str = "") -> list[str]:
    """One name stands for a list of one."""
    listed = list(values) if isinstance(values, Iterable) and not isinstance(values, (str, bytes)) else [values]
    for value in listed:
        # No name starts with a digit or has a colon, so such text was meant for a GPU.
        if not isinstance(value, str) or value[:1].isdigit() or ":" in value:
            advice = "; put a * before a list" if isinstance(value, (list, tuple)) else hint
            raise BadArgument(f"{value!r} is not the name of {what}{advice}")
    return listed
