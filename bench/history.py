#!/usr/bin/python3
"""What the history costs on 8 simulated GPUs with 64 processes and 2,000 jobs a day, once it holds 30 days.

It needs the target fill_history, built beside the program. Rows that compare need a program from before the history.
Files are in the page cache. MB are millions of bytes.
"""
import argparse
import contextlib
import os
import re
import shutil
import signal
import sqlite3
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from monitor import Server, family, free_port, replace_process, scrape

ALL_GPUS = "0,1,2,3,4,5,6,7"
DAY_S = 86_400
DAYS = 30
INTERVAL_S = 10
JOBS_PER_DAY = 2000
SHAPES = {"8 jobs of 8": 8, "64 jobs of 1": 64}
# A full store writes more to begin with, while it catches up on what has expired since it was filled.
WARM_UP_SAMPLES = 61
QUIET = [(os.POSIX_SPAWN_OPEN, descriptor, os.devnull, os.O_WRONLY, 0) for descriptor in (1, 2)]


class Took(NamedTuple):
    wall_ms: float
    cpu_ms: float


class Table:
    def __init__(self) -> None:
        self.rows: dict[tuple[str, float | None], list[float]] = {}

    def add(self, figure: str, value: float, limit: float | None = None) -> None:
        """Once for each shape, in their order."""
        self.rows.setdefault((figure, limit), []).append(value)

    def show(self) -> None:
        print(f"{'':62}{''.join(f'{name:>14}' for name in [*SHAPES, 'worse'])}{'limit':>8}")
        for (figure, limit), values in self.rows.items():
            numbers = "".join(f"{value:14.2f}" for value in [*values, max(values)])
            verdict = "" if limit is None else f"{limit:8g}{'  MISSED' if max(values) > limit else ''}"
            print(f"{figure:62}{numbers}{verdict}")


class Monitor(Server):
    @property
    def pids(self) -> list[int]:
        return family(self.wrapper)

    def sample_now(self) -> None:
        wanted = self.samples() + 1
        os.kill(self.wrapper, signal.SIGHUP)
        while self.samples() < wanted:
            time.sleep(0.003)


class Program(NamedTuple):
    """One program, with the node that it reads and the state folder that it keeps."""
    path: str
    node: Path
    state: Path

    def command(self, *words: str) -> list[str]:
        return [self.path, "--root", str(self.node), *words]

    def environment(self) -> dict[str, str]:
        return {"PATH": os.environ["PATH"], "GPUWARD_STATE_DIR": str(self.state)}

    def run(self, *words: str, **variables: str) -> Took:
        began = time.perf_counter()
        pid = os.posix_spawn(self.path, self.command(*words), self.environment() | variables, file_actions=QUIET)
        _, status, usage = os.wait4(pid, 0)
        if status != 0:
            raise SystemExit(f"{' '.join(self.command(*words))} failed")
        return Took(1000 * (time.perf_counter() - began), 1000 * (usage.ru_utime + usage.ru_stime))

    def hook(self, name: str, job: int, gpus: str) -> Took:
        """Other jobs share the GPUs. No Slurm can say that they may, so the hook only observes."""
        return self.run("slurm", name, "--mode", "observe", "--settle", "0", SLURM_JOB_ID=str(job),
                        SLURM_JOB_USER="alice", SLURM_JOB_GPUS=gpus)

    @contextlib.contextmanager
    def monitor(self, *words: str) -> Iterator[Monitor]:
        port = free_port()
        command = self.command("monitor", "--listen", str(port), "--jsonl", os.devnull, "--records", "job", *words)
        with subprocess.Popen(command, env=self.environment(), stderr=subprocess.DEVNULL) as process:
            try:
                monitor = Monitor(process.pid, port)
                while process.poll() is None:
                    with contextlib.suppress(ConnectionError, IndexError):
                        if monitor.samples() > 0:
                            break
                    time.sleep(0.05)
                yield monitor
            finally:
                process.terminate()

    @contextlib.contextmanager
    def store(self) -> Iterator[sqlite3.Connection]:
        with contextlib.closing(sqlite3.connect(self.state / "history.db")) as connection, connection:
            yield connection

    def size_mb(self) -> float:
        return sum(path.stat().st_size for path in self.state.iterdir()) / 1e6


class Jobs:
    """Ends the node's oldest job and starts another, with their hooks."""

    def __init__(self, program: Program, count: int) -> None:
        self.program = program
        self.next_number = self.next_pid = 2_000_000
        self.hook_bytes = (0, 0)
        pids = sorted(int(name) for name in os.listdir(program.node / "sys/class/kfd/kfd/proc"))
        # The demo deals its processes out over the GPUs in turn.
        self.running = [self._start(pids[first:first + 64 // count], ALL_GPUS if count == 8 else str(first % 8))
                        for first in range(0, 64, 64 // count)]

    def _hook(self, name: str, number: int, gpus: str) -> None:
        before = bytes_written([os.getpid()])  # a process inherits the counts of each child that it waits for
        self.program.hook(name, number, gpus)
        after = bytes_written([os.getpid()])
        self.hook_bytes = (self.hook_bytes[0] + after[0] - before[0], self.hook_bytes[1] + after[1] - before[1])

    def _start(self, old_pids: list[int], gpus: str) -> tuple[int, list[int], str]:
        self.next_number += 1
        pids = list(range(self.next_pid, self.next_pid + len(old_pids)))
        self.next_pid += len(pids)
        for old, new in zip(old_pids, pids):
            replace_process(self.program.node, old, new, self.next_number)
        self._hook("prolog", self.next_number, gpus)
        return self.next_number, pids, gpus

    def before_sample(self, sample: int) -> None:
        """As many samples have a job's end as 2,000 a day make."""
        per_sample = JOBS_PER_DAY * INTERVAL_S / DAY_S
        if int(sample * per_sample + 0.5) != int((sample + 1) * per_sample + 0.5):
            number, pids, gpus = self.running.pop(0)
            self._hook("epilog", number, gpus)
            self.running.append(self._start(pids, gpus))


def bytes_written(pids: list[int]) -> tuple[int, int]:
    """Those passed to write calls, and those of the pages made dirty."""
    text = "".join(Path(f"/proc/{pid}/io").read_text() for pid in pids)
    wchar, dirtied = (sum(map(int, re.findall(rf"^{key}: (\d+)", text, re.M))) for key in ("wchar", "write_bytes"))
    return wchar, dirtied


def medians(commands: dict[str, Callable[[int], Took]], rounds: int) -> dict[str, Took]:
    """The commands take turns, so that a busy moment costs them all alike."""
    times: dict[str, list[Took]] = {name: [] for name in commands}
    for turn in range(rounds):
        for name, command in commands.items():
            times[name].append(command(turn))
    return {name: Took(statistics.median(one.wall_ms for one in taken), statistics.median(one.cpu_ms for one in taken))
            for name, taken in times.items()}


def tenfold(program: Program) -> Program:
    """A copy with nine more months before the first. Their samples name the first month's stretches."""
    large = program._replace(state=program.state.with_name("tenfold"))
    large.state.mkdir()
    shutil.copy(program.state / "history.db", large.state)
    with large.store() as store:
        store.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -100000;"
                            f"ATTACH '{program.state}/history.db' AS month;"
                            "DELETE FROM samples; DELETE FROM minutes; DELETE FROM stretches")
        columns = [row[1] for row in store.execute("PRAGMA table_info(stretches)")]
        [span] = store.execute("SELECT max(id) - min(id) + 1 FROM month.stretches").fetchone()
        # Oldest first, as they would have been written.
        for back in range(9, -1, -1):
            shift = back * (DAYS * DAY_S + 60) * 1000
            moved = {"id": f"id - {back * span}", "name": f"CAST(name + {back * 10_000_000} AS TEXT)",
                     **{name: f'"{name}" - {shift}' for name in ("start", "end", "gone_by")}}
            store.execute(f"INSERT INTO stretches SELECT {', '.join(moved.get(name, name) for name in columns)} "
                          "FROM month.stretches")
            for table in ("samples", "minutes"):
                store.execute(f"INSERT INTO {table} SELECT time - {shift}, frame FROM month.{table}")
        store.execute("UPDATE recordings SET start = (SELECT min(time) FROM minutes)")
        store.commit()
        store.executescript("DETACH month; PRAGMA journal_mode = WAL")
    return large


def questions(program: Program) -> dict[str, Callable[[int], Took]]:
    """Each turn asks about another moment or job, near the store's start or its end."""
    with program.store() as store:
        first, last = store.execute("SELECT start / 1000, end / 1000 FROM recordings").fetchone()
        old, recent = ([name for [name] in store.execute(
            f"SELECT name FROM stretches WHERE NOT is_allocation ORDER BY id {order} LIMIT 100 OFFSET 100")]
            for order in ("ASC", "DESC"))

    def at(second: int) -> Took:
        return program.run("history", "--at", time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(second)))
    return {"history --at, old": lambda turn: at(first + 7200 + 600 * turn),
            "history --at, recent": lambda turn: at(last - 600 - 600 * turn),
            "job, old": lambda turn: program.run("job", old[turn]),
            "job, recent": lambda turn: program.run("job", recent[turn])}


def measure_answers(table: Table, program: Program, large: Program) -> None:
    table.add("30 days: MB", program.size_mb(), 150)
    table.add("300 days: MB", large.size_mb())
    usual = questions(program)
    took = medians(usual | {f"large {name}": ask for name, ask in questions(large).items()}, 21)
    for name in usual:
        table.add(f"{name}: ms", took[name].wall_ms, 50)
        table.add(f"{name}: ms of CPU", took[name].cpu_ms)
        table.add(f"{name}: ms at 300 days", took[f"large {name}"].wall_ms, 100)
        table.add(f"{name}: times as long at 300 days", took[f"large {name}"].wall_ms / took[name].wall_ms, 2)
    shutil.rmtree(large.state)


def add_memory(table: Table, name: str, monitor: Monitor, limit: float | None) -> None:
    """RSS counts a page again for each of the monitor's processes that shares it, so the limit is not on that sum."""
    table.add(f"{name}: MB of PSS", sum(monitor.memory_mb("Pss")), limit)
    table.add(f"{name}: MB of RSS, shared pages once", monitor.resident_mb(), limit)
    table.add(f"{name}: MB of RSS, summed", sum(monitor.memory_mb("Rss")))


def cache_in_single_pages(path: Path) -> None:
    """Newer kernels cache a file in large pieces, and write_bytes counts a whole piece for any change in it."""
    with open(path, "rb", buffering=0) as file:
        os.fdatasync(file)
        for advice in (os.POSIX_FADV_DONTNEED, os.POSIX_FADV_RANDOM):
            os.posix_fadvise(file.fileno(), 0, 0, advice)
        while file.read(1 << 16):
            pass


def measure_writes(table: Table, program: Program, jobs: Jobs, samples: int) -> None:
    """Each reload takes one sample and makes one commit, as 10 s do, and shortens what is kept by 10 s."""
    settings = program.state.with_name("config.toml")
    settings.touch()
    cache_in_single_pages(program.state / "history.db")
    with program.monitor("--config", str(settings)) as monitor:
        for sample in range(WARM_UP_SAMPLES + samples):
            if sample == WARM_UP_SAMPLES:
                before, jobs.hook_bytes = bytes_written(monitor.pids), (0, 0)
            settings.write_text(f"[history]\nkeep_samples = {2 * DAY_S - sample * INTERVAL_S}\n"
                                f"keep_minutes = {DAYS * DAY_S - sample * INTERVAL_S}\n")
            jobs.before_sample(sample)
            if sample % 60 == 0:  # the store goes by the uptime to tidy every ten minutes
                with program.store() as store:
                    store.execute("DELETE FROM documents WHERE name = 'tidied'")
            if sample % 3 == 0:  # the kernel writes a page back after 30 s, and then counts it anew
                for path in program.state.glob("history.db*"):
                    with open(path) as file:
                        os.fdatasync(file)
            monitor.sample_now()
        own = [now - then for now, then in zip(bytes_written(monitor.pids), before)]
        if "\ngpuward_history_working 1" not in scrape(monitor.port):
            raise SystemExit("the monitor is not recording")
        per_day = DAY_S / INTERVAL_S / samples / 1e6
        for name, by_monitor, by_hooks in zip(("wchar", "write_bytes"), own, jobs.hook_bytes):
            table.add(f"written in a day, {name}: MB", (by_monitor + by_hooks) * per_day, 200)
            table.add(f"written in a day, {name}: MB of that by the hooks", by_hooks * per_day)
        add_memory(table, "monitor after those writes", monitor, 12)


def measure_pace(table: Table, programs: list[Program], previous: list[Program], jobs: list[Jobs]) -> None:
    """All monitors run side by side for a minute, which holds one walk of all descriptors and four scrapes."""
    with contextlib.ExitStack() as stack:
        monitors = [stack.enter_context(program.monitor()) for program in [*programs, *previous]]
        time.sleep(2)
        began, before = time.monotonic(), [monitor.cpu_seconds() for monitor in monitors]
        for step in range(12):
            time.sleep(max(0.0, began + 5 * (step + 1) - time.monotonic()))
            for each in jobs if step % 2 == 0 else []:
                each.before_sample(2 + step // 2)
            for monitor in monitors if step % 3 == 0 else []:
                scrape(monitor.port)
        for at, monitor in enumerate(monitors):
            is_ours = at < len(programs)
            name = "monitor" if is_ours else "previous monitor"
            share = (monitor.cpu_seconds() - before[at]) / (time.monotonic() - began)
            table.add(f"{name} every 10 s: % of a core", 100 * share, 0.3 if is_ours else None)
            add_memory(table, f"{name} every 10 s", monitor, 12 if is_ours else None)


def measure_gains(table: Table, program: Program, previous: Program, setting: str) -> None:
    def commands(one: Program) -> dict[str, Callable[[int], Took]]:
        return {"prolog": lambda turn: one.hook("prolog", 3_000_000 + turn, "0"),
                "epilog": lambda turn: one.hook("epilog", 3_000_000 + turn, "0"),
                "status": lambda _: one.run("status"),
                "query": lambda _: one.run("query", "name,memory_used_bytes,busy_percent,power_w")}
    # How a program came to lie in the page cache changes a query's time by a tenth, so both are copied afresh.
    both = {which: commands(one._replace(path=shutil.copy(one.path, f"{one.path}, {setting}")))
            for which, one in (("now", program), ("before", previous))}
    took: dict[str, Took] = {}
    # A short command is slower after a long one, so each follows its like.
    for names in (("prolog", "epilog"), ("status",), ("query",)):
        took |= medians({f"{which} {name}": both[which][name] for which in both for name in names}, 51)
    for name in both["now"]:
        now, before = took[f"now {name}"], took[f"before {name}"]
        if name in ("prolog", "epilog"):
            table.add(f"{name}, {setting}: ms gained", now.wall_ms - before.wall_ms, 5 if name == "prolog" else None)
            table.add(f"{name}, {setting}: ms of CPU gained", now.cpu_ms - before.cpu_ms)
        else:
            table.add(f"{name}, {setting}: times as long as before", now.wall_ms / before.wall_ms)
            table.add(f"{name}, {setting}: times the CPU", now.cpu_ms / before.cpu_ms)


def calls_on_store(program: Program, *words: str) -> int:
    trace = subprocess.run(["strace", "-f", "-e", "trace=file", *program.command(*words)], check=True,
                           env=program.environment(), capture_output=True, text=True).stderr
    return trace.count("history.db")


def prepare(binary: Path, folder: Path, jobs: int) -> tuple[Program, Program]:
    folder.mkdir()
    # Each has a copy of the program, so that no other process shares its pages.
    program = Program(str(shutil.copy(binary, folder)), folder / "node", folder / "state")
    subprocess.run([program.path, "demo", "--processes", "64", "--bystanders", "300", "--write", program.node],
                   check=True, stderr=subprocess.DEVNULL)
    subprocess.run([binary.with_name("fill_history"), program.state, str(DAYS), str(jobs)], check=True)
    return program, tenfold(program)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--previous", type=Path, default=os.environ.get("PREVIOUS_GPUWARD"),
                        help="a program from before the history (default: $PREVIOUS_GPUWARD)")
    parser.add_argument("--samples", type=int, default=360, help="from which a day's writes are extrapolated")
    arguments = parser.parse_args()
    table = Table()
    # /tmp may be in memory, where nothing counts as written to a disk.
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        with ThreadPoolExecutor() as pool:
            pairs = list(pool.map(lambda jobs: prepare(arguments.binary.resolve(), Path(folder, str(jobs)), jobs),
                                  SHAPES.values()))
        for program, large in pairs:
            measure_answers(table, program, large)
        programs = [program for program, _ in pairs]
        previous = [Program(str(shutil.copy(arguments.previous, one.state.with_name("previous"))), one.node,
                            one.state.with_name("previous-state")) for one in programs if arguments.previous]
        jobs = [Jobs(program, count) for program, count in zip(programs, SHAPES.values())]
        measure_pace(table, programs, previous, jobs)
        for program, its_jobs in zip(programs, jobs):
            measure_writes(table, program, its_jobs, arguments.samples)
            table.add("status and query: system calls on the store",
                      calls_on_store(program, "status") + calls_on_store(program, "query", "name"), 0)
        for program, before in zip(programs, previous):
            measure_gains(table, program, before, "no monitor")
            with program.monitor():
                measure_gains(table, program, before, "with a monitor")
    table.show()


if __name__ == "__main__":
    main()
