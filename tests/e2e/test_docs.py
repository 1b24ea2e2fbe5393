"""The manual says what the program does."""
import re
import shlex
import subprocess
import sys

import pytest
from support import BINARY, REPOSITORY

README = (REPOSITORY / "README.md").read_text()
PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").rglob("*.md"))]


def shown_commands():
    return sorted(set(re.findall(r"(?:^\$ |`)(gpuward(?: [^`\n]*)?)(?:`|$)", README, re.MULTILINE)))


@pytest.mark.parametrize("command", shown_commands())
def test_every_command_in_the_readme_runs(gpuward, tmp_path, command):
    words = shlex.split(command)[1:]
    words = words if words[:1] == ["demo"] else ["demo", *words]
    if "top" in words or "monitor" in words:  # these run until they are stopped
        assert "Usage:" in gpuward(*words, "--help").stdout
        return
    (tmp_path / "python").write_text("#!/bin/sh\n")
    (tmp_path / "python").chmod(0o755)
    code = 2 if "--fault" in words else 121 if "--max-procs-per-gpu" in words else 0  # that python uses no GPU
    done = gpuward(*words, env={"PATH": f"{tmp_path}:/usr/bin:/bin"}, cwd=tmp_path, code=code)
    assert done.stdout or "--" in words


def examples():
    """Each block that shows one command on a simulated node. Those of the simulated week depend on the hour, and a
    monitor does not end."""
    for page in PAGES:
        for command, shown in re.findall(r"^```console\n\$ (gpuward demo[^\n|&>]*)\n([^$]*?)^```", page.read_text(),
                                         re.MULTILINE):
            if not {"history", "job", "run", "audit", "monitor", "config", "--config"} & set(command.split()):
                yield pytest.param(shlex.split(command)[1:], shown, id=f"{page.name}: {command}")


@pytest.mark.parametrize("words, shown", list(examples()))
def test_an_examples_output_is_the_programs(gpuward, tmp_path, words, shown):
    def without_figures(text):
        return re.sub(r"[\d.\s]+", " ", text).strip()
    done = gpuward(*words, cwd=tmp_path, code=None, env={"GPUWARD_STATE_DIR": ""})
    printed = without_figures(done.stdout + done.stderr)
    assert [line for line in shown.splitlines() if without_figures(line) not in printed] == []


def test_dev_run_shows_this_machine_or_else_the_simulated_node():
    cache = REPOSITORY / "build/CMakeCache.txt"
    if BINARY != REPOSITORY / "build/gpuward" or "CMAKE_BUILD_TYPE:STRING=Release\n" not in cache.read_text():
        pytest.skip("this is not the build that ./dev makes")
    shown = subprocess.run([REPOSITORY / "dev", "run"], capture_output=True, text=True, check=True)
    assert "MEMORY" in shown.stdout and ("simulated" in shown.stdout) == ("no GPU" in shown.stderr)


def test_the_reference_pages_are_current(tmp_path):
    subprocess.run([sys.executable, REPOSITORY / "scripts/reference.py", BINARY, tmp_path / "pages"], check=True)
    for page in (tmp_path / "pages").iterdir():
        assert (REPOSITORY / "docs/reference" / page.name).read_text() == page.read_text(), "run ./dev docs"


def test_links_lead_somewhere_and_the_readme_lists_every_page():
    for page in PAGES:
        for target in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
    assert all(str(page.relative_to(REPOSITORY)) in README for page in PAGES[1:])


def test_the_threat_model_names_tests_that_exist():
    tests = "".join(path.read_text() for path in (REPOSITORY / "tests/e2e").glob("test_*.py"))
    named = re.findall(r"`(test_\w+)`", (REPOSITORY / "docs/security.md").read_text())
    assert named and [name for name in named if f"def {name}(" not in tests] == []


def test_every_command_has_examples_in_its_help(gpuward):
    commands = re.findall(r"^  (\w+)  ", gpuward("--help").stdout.split("Options")[0], re.MULTILINE)
    assert len(commands) > 15
    assert [name for name in commands if "Examples:" not in gpuward(name, "--help").stdout] == []
