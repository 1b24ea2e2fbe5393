"""The script that holds src/ to its layout refuses what it should."""
import subprocess
import sys

import pytest
from support import REPOSITORY


@pytest.mark.parametrize("path, line, words", [
    ("model/a.cpp", '#include "checks/checks.hpp"', "does not come before"),
    ("checks/a.cpp", '#include "sources/collector.hpp"', "does no I/O"),
    ("checks/rules/a.cpp", "const auto now = Clock::now();", "does no I/O"),
    ("visibility/a.cpp", 'auto list = own_variable("HIP_VISIBLE_DEVICES");', "does no I/O"),
    ("render/a.cpp", "#include <unistd.h>", "does no I/O"),
    ("render/a.cpp", "bool terminal = ::isatty(1);", "does no I/O"),
    ("cli/a.cpp", "struct Taken {", "Taken is defined in"),
    ("sources/a.cpp", "#include <unistd.h>", ""),
])
def test_a_breach_is_named(tmp_path, path, line, words):
    for name, text in ("base/b.hpp", "class Taken {"), (path, line):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    done = subprocess.run([sys.executable, REPOSITORY / "scripts/check_layers.py", tmp_path], capture_output=True,
                          text=True)
    assert done.returncode == bool(words) and words in done.stderr
