"""Times one-shot commands beside the bare reads, AMD's SMI library and rocm-smi, on simulated nodes, in one run."""
import argparse
import json
import os
import shlex
import shutil
import statistics
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

HERE = Path(__file__).resolve().parent
NODES = {"usual": ("mi210", 64, 300), "large": ("mi300x-cpx", 512, 3000)}
FIELDS = "index,name,memory_total_bytes,memory_used_bytes,busy_percent,temperature_c,power_w,power_cap_w"
ROUNDS = 5
Entrants = dict[str, list[str]]


def on_node(node: Path, command: list[str], outside: Sequence[str] = ()) -> None:
    """Runs it with the node's /sys, /proc and devices in place of the machine's. `outside` starts it all."""
    binds = [
        word for name in ("sys", "proc", "dev/dri", "dev/kfd") for word in ("--bind", f"{node}/{name}", f"/{name}")
    ]
    subprocess.run(
        [
            *outside,
            "bwrap",
            "--die-with-parent",
            "--bind",
            "/",
            "/",
            "--dev",
            "/dev",
            "--bind",
            "/proc",
            "/dev/.proc",
            *binds,
            # `check` would otherwise record the simulated boards in the machine's history.
            "--setenv",
            "GPUWARD_STATE_DIR",
            f"{node}-state",
            *command,
        ],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )


def amd_tools() -> Path | None:
    prefix = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "gpuward-tests/rocm-smi")
    if not (prefix / "complete").exists():
        if not shutil.which("micromamba"):
            print("rocm-smi and AMD's library are left out: installing them needs micromamba")
            return None
        subprocess.check_call(
            ["micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", "rocm-smi=7.0.2", "python"]
        )
        (prefix / "complete").touch()
    return prefix


def races(gpuward: str, scratch: Path, amd: Path | None) -> dict[str, Entrants]:
    floor, library = build_floor(scratch), str(scratch / "smi_library")
    query = {
        "floor": [floor, "query"],
        "gpuward query": [gpuward, "query", FIELDS],
        "gpuward run": [gpuward, "run", "--gpus", "0", "--", "true"],
    }
    status = {"floor": [floor, "status"], "gpuward status": [gpuward], "gpuward check": [gpuward, "check", "--idle"]}
    if amd:
        subprocess.check_call(
            [
                "cc",
                "-O2",
                HERE / "smi_library.c",
                "-o",
                library,
                f"-I{amd}/include",
                f"-L{amd}/lib",
                f"-Wl,-rpath,{amd}/lib",
                "-lrocm_smi64",
            ]
        )
        rocm_smi = [f"{amd}/bin/python3", f"{amd}/libexec/rocm_smi/rocm_smi.py"]
        query |= {"SMI library": [library, "query"], "rocm-smi": rocm_smi}
        status |= {"SMI library": [library, "status"], "rocm-smi": [*rocm_smi, "--showpids"]}
    return {"GPUs": query, "processes": status}


def median_times(node: Path, entrants: Entrants, runs: int, out: Path) -> dict[str, float]:
    """Milliseconds. The entrants take turns, so that a busy moment falls on all of them."""
    times: dict[str, list[float]] = {name: [] for name in entrants}
    for _ in range(ROUNDS):
        for name, command in entrants.items():
            count = 1 if name == "rocm-smi" else runs
            on_node(
                node,
                [
                    "hyperfine",
                    "-N",
                    "--ignore-failure",
                    f"--warmup={int(count > 1)}",
                    f"--runs={count}",
                    "--export-json",
                    str(out),
                    shlex.join(command),
                ],
            )
            result = json.loads(out.read_text())["results"][0]
            # `check --idle` rightly fails on a busy node.
            assert set(result["exit_codes"]) == {2 if "--idle" in command else 0}, f"{name} failed"
            times[name] += result["times"]
    return {name: statistics.median(each) * 1000 for name, each in times.items()}


def system_calls(node: Path, command: list[str], out: Path) -> int:
    """Of all its processes."""
    # Under strace a large node takes longer than the default deadline, which would cut the count short.
    patient = [command[0], "--read-timeout=600", *command[1:]] if Path(command[0]).name == "gpuward" else command
    on_node(node, ["strace", "-f", "-c", "-U", "calls,name", "-o", str(out), *patient])
    return int(next(line for line in out.read_text().splitlines() if line.endswith("total")).split()[0])


def peak_mb(node: Path, command: list[str], out: Path) -> float:
    """Of the largest of its processes."""
    on_node(node, ["time", "-f", "%M", "-o", str(out), *command])
    return int(out.read_text().split()[-1]) * 1024 / 1e6


def write_node(gpuward: str, node: Path, kind: str, processes: int, others: int) -> None:
    options = [f"--node={kind}", f"--processes={processes}", f"--bystanders={others}", f"--write={node}"]
    subprocess.run([gpuward, "demo", *options], check=True, capture_output=True)


def build_floor(scratch: Path) -> str:
    subprocess.check_call(["cc", "-O2", HERE / "floor.c", "-o", scratch / "floor"])
    return str(scratch / "floor")


def main() -> None:
    cli = argparse.ArgumentParser(description=__doc__)
    cli.add_argument("gpuward", type=Path)
    cli.add_argument("--node", choices=NODES, action="append", help="all by default; AMD's tools run on `usual` only")
    options = cli.parse_args()
    gpuward = str(options.gpuward.resolve())
    for size in options.node or NODES:
        with tempfile.TemporaryDirectory() as folder:
            node, out = Path(folder, "node"), Path(folder, "out")
            kind, processes, others = NODES[size]
            write_node(gpuward, node, kind, processes, others)
            print(f"\n{size}: {kind}, {processes} GPU processes, {others} others")
            print(f"{'':27}{'ms':>9}{'x floor':>9}{'calls':>9}{'MB':>7}")
            by_race = races(gpuward, Path(folder), amd_tools() if size == "usual" else None)
            if size == "large":
                by_race["GPUs"] |= {
                    "query --gpus 0": [gpuward, "query", FIELDS, "--gpus", "0"],
                    "query of devices": [gpuward, "query", FIELDS.replace("memory_used", "device_memory_used")],
                }
            for race, entrants in by_race.items():
                times = median_times(node, entrants, 20 if size == "usual" else 2, out)
                for name, time in times.items():
                    calls, memory = system_calls(node, entrants[name], out), peak_mb(node, entrants[name], out)
                    print(
                        f"{race:11}{name:16}{time:9.1f}{time / times['floor']:9.2f}{calls:9}{memory:7.1f}", flush=True
                    )


if __name__ == "__main__":
    main()
