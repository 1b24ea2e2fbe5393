"""The leads over AMD's SMI library on nodes built around real KFD topologies, as medians of five runs of the race.

The race and its topologies are not ours to publish, so they are looked for in ../shared. Beside them runs bound.c,
which makes only the necessary system calls. A profile of gpuward follows.
"""
import argparse
import collections
import json
import os
import re
import shlex
import statistics
import subprocess
import tempfile
from pathlib import Path

from commands import FIELDS, HERE, median_times, on_node

RACE = HERE.parent.parent / "shared/tools/race/run"
NODES = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "gpuward-race")
RUNS = 5
ANSWERS = {"query": "gpus", "status": "status"}  # and what the race calls them
# A sample counts towards the first of these that is in its stack.
PARTS = {
    "open, read, close": r"sys_(openat|read|close)\b",
    "listing": r"sys_getdents64\b",
    "links": r"sys_readlinkat\b",
    "page faults": r"exc_page_fault\b",
    "other kernel": r"kernel\.kallsyms",
    "user space": "",
}


def one_run(gpuward: Path, size: str, bound: Path) -> dict[str, dict[str, float]]:
    """Milliseconds, by answer and entrant."""
    report = json.loads(subprocess.check_output([RACE, gpuward, "--no-cli", "--json", "--node", size]))
    entrants = {answer: [str(bound), answer] for answer in ANSWERS}
    entrants |= {f"{answer} guarded": [str(bound), answer, "guarded"] for answer in ANSWERS}
    least = median_times(NODES / size, entrants, 8 if size == "usual" else 1, bound.with_name("out"))
    return {
        answer: {name: times["wall_ms"] for name, times in report[race].items()}
        | {"bound": least[answer], "guarded": least[f"{answer} guarded"]}
        for answer, race in ANSWERS.items()
    }


def profile(node: Path, command: list[str], runs: int, data: str) -> dict[str, float]:
    """The shares of gpuward's CPU time. perf stays outside the node, whose /proc and /sys would mislead it."""
    recorder = ["perf", "record", "--quiet", "-g", "-F", "5000", "-o", data]
    on_node(node, ["hyperfine", "-N", f"--runs={runs}", shlex.join(command)], recorder)
    text = subprocess.check_output(["perf", "script", "-i", data, "-F", "comm,ip,sym,dso"], text=True)
    stacks = [stack for stack in text.split("\n\n") if stack.lstrip().startswith("gpuward")]
    counts = collections.Counter(next(name for name in PARTS if re.search(PARTS[name], stack)) for stack in stacks)
    return {name: counts[name] / len(stacks) for name in PARTS}


def print_profiles(gpuward: Path, sizes: list[str], data: str) -> None:
    print(f"\n{'':14}" + "".join(f"  {name}" for name in PARTS))
    for size in sizes:
        for answer in ANSWERS:
            words = [FIELDS] if answer == "query" else []
            shares = profile(NODES / size, [str(gpuward), answer, *words], 200 if size == "usual" else 5, data)
            print(f"{size:7}{answer:7}" + "".join(f"{shares[name]:{len(name) + 2}.0%}" for name in PARTS), flush=True)


def main() -> None:
    cli = argparse.ArgumentParser(description=__doc__)
    cli.add_argument("gpuward", type=Path)
    cli.add_argument("--node", choices=["usual", "large"], action="append", help="both by default")
    options = cli.parse_args()
    if not RACE.exists():
        print(f"left out: there is no {RACE}; `./dev bench commands` times the same programs on simulated nodes")
        return
    gpuward, sizes = options.gpuward.resolve(), options.node or ["usual", "large"]
    with tempfile.TemporaryDirectory() as folder:
        bound = Path(folder, "bound")
        subprocess.check_call(["cc", "-O2", "-pthread", HERE / "bound.c", "-o", bound])
        print(f"{'':14}  gpuward ms  library ms   lead      its range  bound ms  its lead  guarded ms  its lead")
        for size in sizes:
            runs = [one_run(gpuward, size, bound) for _ in range(RUNS)]
            for answer in ANSWERS:
                times = [run[answer] for run in runs]
                ms = {name: statistics.median(each[name] for each in times) for name in times[0]}
                leads = [each["smi-library"] / each["gpuward"] for each in times]
                best, guarded = (statistics.median(each["smi-library"] / each[name] for each in times)
                                 for name in ("bound", "guarded"))
                spread = f"{min(leads):.1f} to {max(leads):.1f}"
                print(f"{size:7}{answer:7}{ms['gpuward']:12.1f}{ms['smi-library']:12.1f}"
                      f"{statistics.median(leads):7.1f}{spread:>15}{ms['bound']:10.1f}{best:10.1f}"
                      f"{ms['guarded']:12.1f}{guarded:10.1f}", flush=True)
        print_profiles(gpuward, sizes, f"{folder}/profile")


if __name__ == "__main__":
    main()
