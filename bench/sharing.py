#!/usr/bin/python3
"""What 200 idle waiters cost, how soon a freed GPU is taken, and the memory of `free` on 1,000 hosts."""
import argparse
import contextlib
import json
import os
import random
import select
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

WAITERS = 200
HOSTS = 1000

Run = subprocess.Popen[bytes]


def cpu_seconds(pid: int) -> float:
    """With the processes that it has started, living or ended."""
    with contextlib.suppress(OSError):
        folder = Path(f"/proc/{pid}")
        ended = sum(map(int, (folder / "stat").read_text().rpartition(") ")[2].split()[13:15])) / 100
        own = sum(int((task / "schedstat").read_text().split()[0]) for task in (folder / "task").iterdir()) / 1e9
        return ended + own + sum(map(cpu_seconds, map(int, (folder / f"task/{pid}/children").read_text().split())))
    return 0


def share_of_core(processes: list[Run], seconds: float) -> float:
    before, began = sum(cpu_seconds(each.pid) for each in processes), time.monotonic()
    time.sleep(seconds)
    return 100 * (sum(cpu_seconds(each.pid) for each in processes) - before) / (time.monotonic() - began)


class Lab:
    def __init__(self, program: str, folder: Path, *node: str) -> None:
        self.program, self.root = program, folder / "node"
        subprocess.run([program, "demo", *node, "--write", self.root], check=True, capture_output=True)
        self.environment = {"PATH": os.environ["PATH"], "GPUWARD_ROOT": str(self.root),
                            "GPUWARD_STATE_DIR": str(folder)}
        self.started: list[Run] = []

    def ask(self, *words: str) -> str:
        return subprocess.run([self.program, *words], env=self.environment, capture_output=True, text=True).stdout

    def end_process(self, record: Path) -> None:
        """Takes away a simulated process's record and its memory."""
        report = json.loads(self.ask("status", "--json"))
        (use,) = (use for each in report["processes"] if str(each["pid"]) == record.name for use in each["gpus"])
        used = self.root / "sys/bus/pci/devices" / report["gpus"][use["index"]]["pci"] / "mem_info_vram_used"
        record.rename(self.root / record.name)
        used.with_name("draft").write_text(f"{int(used.read_text()) - use['memory_bytes']}\n")
        used.with_name("draft").replace(used)

    def run(self, *options: str) -> Run:
        """Returns once it runs or waits. The command prints a line, and ends with its input."""
        process = subprocess.Popen([self.program, "run", *options, "--", "sh", "-c", "echo; exec cat"], bufsize=0,
                                   env=self.environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                                   stderr=subprocess.STDOUT)
        self.started.append(process)
        assert process.stdout and process.stdout.readline() and process.poll() is None
        return process


@contextlib.contextmanager
def lab_of(program: str, *node: str) -> Iterator[Lab]:
    with tempfile.TemporaryDirectory() as folder:
        lab = Lab(program, Path(folder), *node)
        try:
            yield lab
        finally:
            for process in reversed(lab.started):
                with process:
                    process.kill()


def seconds_to_next_start(waiters: list[Run], began: float) -> tuple[float, Run]:
    outputs = {each.stdout: each for each in waiters if each.stdout}
    ready, _, _ = select.select(list(outputs), [], [], 30)
    assert ready, "no waiter started"
    waiters.remove(outputs[ready[0]])
    return time.monotonic() - began, outputs[ready[0]]


def measure_queue(name: str, lab: Lab, leased: bool, seconds: float) -> None:
    """Every GPU has a run of its own, or else a process without a lease. No two waiters ask for the same."""
    sizes = [int(line) for line in lab.ask("query", "memory_total_bytes", "--no-header").split()]
    holders = [lab.run("--gpus", str(gpu)) for gpu in range(len(sizes) if leased else 0)]
    rng = random.Random(1)
    waiters = [lab.run("--wait", "--min-free", str(int(sizes[0] * rng.uniform(0.96, 0.99)))) for _ in range(WAITERS)]
    time.sleep(2)
    idle = share_of_core(waiters, seconds)
    delays = []
    records = sorted((lab.root / "sys/class/kfd/kfd/proc").iterdir())
    for _ in range(20 if leased else 6):
        time.sleep(rng.uniform(0.3, 0.6) if leased else rng.uniform(3, 4))
        if leased:
            holders.pop(rng.randrange(len(holders))).kill()
        else:
            lab.end_process(records.pop(rng.randrange(len(records))))
        delay, started = seconds_to_next_start(waiters, time.monotonic())
        delays.append(delay)
        holders.append(started)
    print(f"{name:36}{idle:6.2f}% of a core; a freed GPU is taken in {statistics.median(delays):.2f} s, "
          f"at worst {max(delays):.2f} s", flush=True)


def idle_pollers(seconds: float) -> float:
    """The peer: as many shell loops that wake once a second, and look at nothing."""
    loops = [subprocess.Popen(["sh", "-c", "while sleep 1; do :; done"]) for _ in range(WAITERS)]
    try:
        time.sleep(2)
        return share_of_core(loops, seconds)
    finally:
        for loop in loops:
            with loop:
                loop.kill()


def peak_megabytes_of_hosts(lab: Lab, *options: str) -> float:
    answer = lab.root.with_name("answer")
    answer.write_text(lab.ask("free", "--json"))
    words = [lab.program, "free", "--hosts", f"n[1-{HOSTS}]", "--ssh", f"sh -c 'exec cat {answer}'", *options]
    # Python's own memory would count towards a child of its own.
    done = subprocess.run(["/usr/bin/time", "-f", "%M", *words], capture_output=True, text=True, check=True)
    assert done.stdout.count("MI300X") >= HOSTS
    return int(done.stderr.split()[-1]) / 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gpuward", type=Path)
    parser.add_argument("--seconds", type=float, default=30)
    arguments = parser.parse_args()
    program = str(arguments.gpuward.resolve())
    for name, node, busy in ("8 GPUs", "mi210", "8"), ("64 partitions", "mi300x-cpx", "64"):
        with lab_of(program, "--node", node, "--processes", "0") as lab:
            measure_queue(f"{name}, all leased", lab, True, arguments.seconds)
        with lab_of(program, "--node", node, "--processes", busy) as lab:
            measure_queue(f"{name}, in use without leases", lab, False, arguments.seconds)
    print(f"{'`while sleep 1` loops':36}{idle_pollers(arguments.seconds):6.2f}% of a core")
    with lab_of(program, "--node", "mi300x-cpx", "--processes", "0") as lab:
        print(f"free on {HOSTS} hosts of 64 partitions: {peak_megabytes_of_hosts(lab):.0f} MB, "
              f"and {peak_megabytes_of_hosts(lab, '--json'):.0f} MB with --json")


if __name__ == "__main__":
    main()
