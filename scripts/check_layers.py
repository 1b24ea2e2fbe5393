"""Fails where a folder of src/ includes one that comes after it in cmake/layers.cmake."""
import re
import sys
from pathlib import Path

TOP = Path(__file__).resolve().parent.parent


def layers() -> list[str]:
    listed = re.search(r"set\(GPUWARD_LAYERS ([^)]*)\)", (TOP / "cmake/layers.cmake").read_text())
    assert listed, "cmake/layers.cmake no longer lists the layers"
    names = listed[1].split()
    after_render = names.index("render") + 1  # the C library is built from the layers up to there
    return [*names[:after_render], "capi", *names[after_render:]]


def wrong_includes(order: list[str]) -> list[str]:
    wrong = []
    for path in sorted((TOP / "src").rglob("*.[ch]pp")):
        own = path.relative_to(TOP / "src").parts[0]
        allowed = order[:order.index(own) + 1] if own in order else []
        for folder in re.findall(r'^#include "([^/"]+)/', path.read_text(), re.MULTILINE):
            if folder not in allowed and folder != "gpuward":
                wrong.append(f"{path.relative_to(TOP)} includes {folder}/, which does not come before {own}/")
    return wrong


if __name__ == "__main__":
    sys.exit("\n".join(wrong_includes(layers())) or None)
