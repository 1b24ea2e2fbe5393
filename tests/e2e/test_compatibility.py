"""What each release wrote, in tests/compatibility, still holds. Those files are never changed."""
import json
import runpy
import shutil
import subprocess
import time

import pytest
from monitor_rig import read_records
from store_rig import WallClock
from support import BINARY, REPOSITORY

STORE = REPOSITORY / "tests/compatibility"
RECORDER = runpy.run_path(str(STORE / "record.py"))
PROSE = {"message", "action", "fix", "errors", "notes", "reason", "help", "time"}
each_release = pytest.mark.parametrize("release", sorted(STORE.glob("[0-9]*")), ids=lambda path: path.name)


def is_kept(old, new):
    """Keys and list items may be added, and sentences reworded."""
    if isinstance(old, dict):
        return isinstance(new, dict) and all(
            key in new and (key in PROSE or is_kept(old[key], new[key])) for key in old
        )
    if isinstance(old, list):
        remaining = iter(new if isinstance(new, list) else [])
        return all(any(is_kept(item, candidate) for candidate in remaining) for item in old)
    return old == new


@each_release
@pytest.mark.parametrize("node", RECORDER["NODES"])
def test_its_captures_give_the_same_json_and_exit_codes(release, node):
    now = RECORDER["answers"](BINARY.parent, release / f"{node}.tar.gz")
    assert [
        command
        for command, then in json.loads((release / f"{node}.json").read_text()).items()
        if not is_kept(then, now[command])
    ] == []


@each_release
def test_its_flags_symbols_and_metrics_are_all_there(release, tmp_path):
    now = RECORDER["interface"](BINARY.parent, release / "amd.tar.gz", tmp_path)
    assert set((release / "interface.txt").read_text().splitlines()) - set(now) == set()


@each_release
def test_its_config_and_acknowledgements_are_read(release, gpuward, tmp_path):
    words = ["--root", release / "amd.tar.gz", "--config", release / "config.toml", "check", "ecc"]
    gpuward(*words, code=2)
    for stored in (release / "state").iterdir():
        shutil.copyfile(stored, tmp_path / "state" / stored.name)
        (tmp_path / "state" / stored.name).chmod(0o644)
    gpuward(*words, code=0)


@pytest.mark.parametrize("stored", sorted(STORE.glob("history-*")), ids=lambda path: path.name)
def test_a_stored_history_gives_the_same_answers_and_goes_on(stored, gpuward, tmp_path):
    then = json.loads((stored / "answers.json").read_text())
    subprocess.run(["tar", "--no-same-owner", "-xf", stored / "node.tar.xz", "-C", tmp_path], check=True)
    clock = WallClock(tmp_path / "clock")
    clock.stop_at(then["time"])
    root = "--root", tmp_path / "node"
    env = {**clock.env, "GPUWARD_STATE_DIR": str(tmp_path / "node/var/lib/gpuward")}
    for question, answer in then["answers"].items():
        assert is_kept(answer, gpuward.json(*root, *question.split(), env=env, code=None)), question
    clock.shift(then["time"] - round(time.time()))
    gpuward(*root, "monitor", "--count", 2, "--interval", 0.05, "--jsonl", tmp_path / "jobs.jsonl", env=env)
    left_open = next(each for each in read_records(tmp_path / "jobs.jsonl", "job") if each["slurm_job"] == "8")
    assert (left_open["gpu_seconds"], left_open["finished"]) == (then["answers"]["job 8"]["gpu_seconds"], False)
    assert not list(tmp_path.glob("node/var/lib/gpuward/*damaged*"))
