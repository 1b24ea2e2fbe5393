"""Holds src/ to its layout: the order of the folders, no I/O in the pure ones, and one type for each name."""
import re
import sys
from collections import defaultdict
from pathlib import Path

TOP = Path(__file__).resolve().parent.parent

PURE_FOLDERS = ("visibility", "model", "checks", "render")
# Calling into these reads or writes something, whichever folder the caller is in.
INPUT_OUTPUT = re.compile(
    r'#include "(os|store|sources|health|timeline|history)/'
    r"|#include <(sys/.*|linux/.*|unistd.h|fcntl.h|dirent.h|dlfcn.h|pwd.h|grp.h|poll.h|c?signal.*|c?stdio.*"
    r"|fstream|iostream|filesystem|thread)>"
    r"|\b(os|store|sources)::"
    r"|(?<![\w>])::[a-z_]\w*\("
    r"|\b(own_variable|own_environment|getenv|load_settings|load_gres|hosts_from_file|hosts_from_argument|fmt::print"
    r"|f?printf|f?puts|fopen|deadline_after|[cC]lock::now)\(")
TYPE_DEFINITION = re.compile(r"^(?:struct|class|enum class|using) ([A-Z]\w+)(?: final)? [:{=]", re.MULTILINE)


def layers() -> list[str]:
    listed = re.search(r"set\(GPUWARD_LAYERS ([^)]*)\)", (TOP / "cmake/layers.cmake").read_text())
    assert listed, "cmake/layers.cmake no longer lists the layers"
    names = listed[1].split()
    after_actions = names.index("actions") + 1  # the C library is built from the layers up to there
    return [*names[:after_actions], "capi", *names[after_actions:]]


def wrong_includes(sources: dict[Path, str], order: list[str]) -> list[str]:
    wrong = []
    for path, text in sources.items():
        own = path.parts[0]
        allowed = order[:order.index(own) + 1] if own in order else []
        for folder in re.findall(r'^#include "([^/"]+)/', text, re.MULTILINE):
            if folder not in allowed and folder != "gpuward":
                wrong.append(f"src/{path} includes {folder}/, which does not come before {own}/")
    return wrong


def input_output(sources: dict[Path, str]) -> list[str]:
    return [f"src/{path}:{number}: {path.parts[0]}/ does no I/O, so it may not have `{found[0]}`"
            for path, text in sources.items() if path.parts[0] in PURE_FOLDERS
            for number, line in enumerate(text.splitlines(), 1) if (found := INPUT_OUTPUT.search(line.split("//")[0]))]


def repeated_type_names(sources: dict[Path, str]) -> list[str]:
    """A type within a class or a function goes by its owner's name too, so only the others count."""
    homes = defaultdict(list)
    for path, text in sources.items():
        for name in TYPE_DEFINITION.findall(text):
            homes[name].append(f"src/{path}")
    return [f"{name} is defined in {' and '.join(paths)}" for name, paths in homes.items() if len(paths) > 1]


def problems(folder: Path) -> list[str]:
    sources = {path.relative_to(folder): path.read_text() for path in sorted(folder.rglob("*.[ch]pp"))}
    return wrong_includes(sources, layers()) + input_output(sources) + repeated_type_names(sources)


if __name__ == "__main__":
    sys.exit("\n".join(problems(Path(sys.argv[1]) if len(sys.argv) > 1 else TOP / "src")) or None)
