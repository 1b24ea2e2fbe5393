"""record.py BUILD_FOLDER NEW_FOLDER: stores what this version writes, for every later one to be tested against."""
import json
import os
import re
import subprocess
import sys
from pathlib import Path

JSON_COMMANDS = [
    "status",
    "ps",
    "ids",
    "topo",
    "visible",
    "check --idle",
    "query index,name,memory_used_bytes",
    "run --dry-run --gpus 7 -- true",
    "reap --gpus 0 --all-processes --dry-run",
    "config",
]
NODES = {"amd": ["--node=mi210", "--fault=ecc"], "nvidia": ["--node=nvidia-mig"]}


def run(build, *words, state=""):
    environment = {"PATH": os.environ["PATH"], "GPUWARD_STATE_DIR": str(state)}
    return subprocess.run([build / "gpuward", *map(str, words)], env=environment, capture_output=True, text=True)


def answers(build, capture):
    done = {command: run(build, "--json", "--root", capture, *command.split()) for command in JSON_COMMANDS}
    return {
        command: {"exit": each.returncode, "output": json.loads(each.stdout or "null")}
        for command, each in done.items()
    }


def interface(build, capture, scratch):
    """Every name that a program can be written against."""
    commands = re.findall(r"^  (\w+)  ", run(build, "--help").stdout.split("Options")[0], re.MULTILINE)
    flags = [
        f"{name} {flag}"
        for name in commands
        for flag in re.findall(r"^ {2}(?:-\w, | {4})(--[\w-]+)", run(build, "help", name).stdout, re.MULTILINE)
    ]
    symbols = subprocess.check_output(["nm", "--dynamic", "--defined-only", build / "libgpuward.so.1"], text=True)
    run(build, "--root", capture, "monitor", "--once", "--textfile", scratch / "metrics.prom")
    metrics = re.findall(r"^# TYPE (\S+ \S+)", (scratch / "metrics.prom").read_text(), re.MULTILINE)
    (scratch / "metrics.prom").unlink()
    return sorted({*flags, *re.findall(r" T (\S+)", symbols), *metrics})


def record(build, folder):
    folder.mkdir()
    for name, options in NODES.items():
        run(build, "demo", *options, "capture", folder / f"{name}.tar.gz").check_returncode()
        (folder / f"{name}.json").write_text(json.dumps(answers(build, folder / f"{name}.tar.gz")) + "\n")
    (folder / "interface.txt").write_text("\n".join(interface(build, folder / "amd.tar.gz", folder)) + "\n")
    (folder / "config.toml").write_text(run(build, "config").stdout)
    run(build, "--root", folder / "amd.tar.gz", "check", "--ack", state=folder / "state").check_returncode()
    for without_data in [*folder.glob("state/*-shm"), *folder.glob("state/*.lock")]:
        without_data.unlink()


if __name__ == "__main__":
    record(*map(Path, sys.argv[1:]))
