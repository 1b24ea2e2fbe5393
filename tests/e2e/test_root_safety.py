"""Lines of docs/security.md that no other test covers: what a local user could plant for root to find."""
import os
import re
import subprocess

import pytest
from monitor_rig import fetch, running
from process_rig import GIB, Node
from support import BINARY, need_root

NOBODY = 65534
HOSTILE = "\x07\x1b[2J\u202e\nFORGED"  # 15 bytes, as many as a process's name holds


@pytest.fixture(autouse=True)
def as_root():
    need_root()


def plant(folder, mark):
    folder.mkdir(parents=True)
    (folder / "rocm-smi").write_text(f"#!/bin/sh\n: >{mark}\n")
    (folder / "rocm-smi").chmod(0o755)


@pytest.mark.parametrize("weakness", ["none", "their file", "their folder", "their parent", "open folder",
                                      "their group's folder", "their link", "link to their file", "relative"])
def test_root_runs_no_program_that_another_user_could_have_put_on_path(gpuward, tmp_path, weakness):
    folder, mark = tmp_path / "opt/bin", tmp_path / "ran"
    plant(folder, mark)
    if weakness == "their file":
        os.chown(folder / "rocm-smi", NOBODY, NOBODY)
    if weakness == "their folder":
        os.chown(folder, NOBODY, NOBODY)
    if weakness == "their parent":
        os.chown(folder.parent, NOBODY, NOBODY)
    if weakness == "open folder":
        folder.chmod(0o777)
    if weakness == "their group's folder":
        os.chown(folder, 0, NOBODY)
        folder.chmod(0o775)
    if "link" in weakness:
        (folder / "rocm-smi").symlink_to((folder / "rocm-smi").rename(tmp_path / "elsewhere"))
        os.chown(folder / "rocm-smi", NOBODY, NOBODY, follow_symlinks=weakness == "link to their file")
    gpuward("--source=rocm-smi", env={"PATH": ".::" if weakness == "relative" else str(folder)}, cwd=folder, code=1)
    assert mark.exists() == (weakness == "none")


def test_no_library_is_looked_for_in_the_working_folder_or_a_built_in_one(gpuward, tmp_path):
    for path in BINARY, BINARY.parent / "libgpuward.so.1":
        assert not re.search("RPATH|RUNPATH", subprocess.check_output(["readelf", "-d", path], text=True))
    gpuward(
        "--source=auto",
        prefix=["strace", "-f", "-e", "trace=openat", "-o", tmp_path / "calls"],
        cwd=tmp_path,
        code=None,
        env={"LD_LIBRARY_PATH": ""},
    )
    libraries = re.findall(r'"([^"]*\.so[.\d]*)"', (tmp_path / "calls").read_text())
    assert libraries and all(path.startswith("/") for path in libraries)


@pytest.mark.parametrize(
    "words",
    [
        ["status"],
        ["ps", "-o", "name,command,slurm_job,container_id"],
        ["visible", "--pid=500"],
        ["check", "--idle"],
        ["check", "--idle", "--format=nagios"],
        ["monitor", "--once"],
        ["reap", "--gpus=0", "--all-processes", "--dry-run"],
    ],
    ids=" ".join,
)
def test_names_cgroups_and_environments_never_act_on_roots_terminal(gpuward, simulated, words):
    node = Node(gpuward, simulated("--node", "idle"))
    node.task(
        500,
        name=HOSTILE,
        fds=node.runtime(1),
        command=HOSTILE,
        cgroup="/system.slice/slurmstepd.scope/job_7/step_CGROUP\x1b[2J/docker-CGROUP\x1b[2J.scope",
        environment={"HIP_VISIBLE_DEVICES": HOSTILE, "SLURM_JOB_ID": HOSTILE},
    )
    node.record(500, memory={0: GIB})
    done = gpuward("--root", node.root, *words, code=None)
    shown = done.stdout + done.stderr
    assert "FORGED" in shown and not re.search("[\x00-\x08\x0b-\x1f\u202e]|\n *FORGED", shown)
    assert "CGROUP" not in shown


def test_the_monitor_gives_away_no_command_line_or_environment(gpuward, simulated):
    node = Node(gpuward, simulated("--node", "idle"))
    node.task(500, name="trainer", fds=node.runtime(1), command="train\0--key=SECRET", environment={"TOKEN": "SECRET"})
    node.record(500, memory={0: GIB})
    with running(gpuward, "--root", node.root, "monitor", "--per-pid", "--listen", "0") as monitor:
        answers = [fetch(monitor.url + route) for route in ("metrics", "api/status")]
    assert all("trainer" in answer and "SECRET" not in answer for answer in answers)


def test_a_log_is_not_written_through_another_users_link(gpuward, simulated, tmp_path):
    root = simulated()
    (tmp_path / "health_checks").symlink_to(BINARY)
    (tmp_path / "precious").mkdir()
    (tmp_path / "healthchecks").symlink_to("precious")
    os.lchown(tmp_path / "healthchecks", NOBODY, NOBODY)
    gpuward.path = tmp_path / "health_checks"
    done = gpuward("check-amd-smi", "c1", "nagios", "-c", "gpu_num", env={"GPUWARD_ROOT": str(root)}, cwd=tmp_path)
    assert "another user's link" in done.stderr and not list((tmp_path / "precious").iterdir())
