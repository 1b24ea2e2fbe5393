"""The library, through its Python package, gives what the program gives."""
from __future__ import annotations

import os
import sys
from pathlib import Path

from harness import FIXED_FIELDS, Node, Skipped, differences, require


def test_library(node: Node) -> str:
    if not node.library.exists():
        raise Skipped(f"{node.library} is not there; name it with --library")
    os.environ["GPUWARD_LIBRARY"] = str(node.library)
    sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "python"))
    import gpuward

    library = gpuward.Node(timeout=60)
    gpus = [{name: getattr(gpu, name) for name in ["id", "state", *FIXED_FIELDS]} for gpu in library.gpus()]
    wrong = differences(node.gpus, gpus)
    require(not wrong, "\n".join(["the program and the library differ in", *wrong]))
    ours, theirs = node.json("check", codes=range(4))["verdict"], library.check().verdict
    require(ours == theirs, f"the program's verdict is {ours}, and the library's {theirs}")
    return "gave the program's GPUs and verdict"
