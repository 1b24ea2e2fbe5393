#!/usr/bin/python3
"""What `gpuward monitor` costs on 8 simulated GPUs with 64 processes. Figures include its reader process.

The node's /sys and /proc are mounted in a private namespace (bwrap), so the monitor reads them as it would a machine's.
"""
import argparse
import contextlib
import http.client
import os
import re
import shutil
import socket
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def scrape(port: int) -> str:
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
        connection.request("GET", "/metrics")
        return connection.getresponse().read().decode()


def family(pid: int) -> list[int]:
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return [pid, *(member for child in children for member in family(int(child)))]


class Server:
    def __init__(self, wrapper: int, port: int) -> None:
        self.wrapper, self.port = wrapper, port

    @property
    def pids(self) -> list[int]:
        return family(self.wrapper)[1:]

    def cpu_seconds(self) -> float:
        return sum(time.clock_gettime(~pid << 3 | 2) for pid in self.pids)  # each process's CPU clock

    def memory_mb(self, kind: str) -> list[float]:
        texts = [Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in self.pids]
        return [sum(map(int, re.findall(rf"^{kind}: +(\d+)", text, re.M))) * 1024 / 1e6 for text in texts]

    def resident_mb(self) -> float:
        """Each process's private pages, and the shared ones once."""
        return sum(self.memory_mb("Private_(?:Clean|Dirty)")) + max(self.memory_mb("Shared_(?:Clean|Dirty)"))

    def descriptors(self) -> int:
        """The least of several looks, as a sample in progress has files open."""
        return sum(min(len(os.listdir(f"/proc/{pid}/fd")) for _ in range(200)) for pid in self.pids)

    def samples(self) -> int:
        return int(re.findall(r"^gpuward_samples_total (\d+)", scrape(self.port), re.M)[0])


@contextlib.contextmanager
def serve(node: Path, command: list[str]) -> Iterator[Server]:
    """`command` ends with the option that takes the address."""
    port = free_port()
    mounts = ["--dev-bind", "/", "/", "--ro-bind", f"{node}/sys", "/sys", "--ro-bind", f"{node}/proc", "/proc"]
    # Only one monitor records in a folder, and none may record a simulated node in the machine's.
    state = ["--setenv", "GPUWARD_STATE_DIR", str(node.with_name(f"state-{port}"))]
    with subprocess.Popen(["bwrap", "--die-with-parent", *mounts, *state, *command, f"127.0.0.1:{port}"],
                          stderr=subprocess.DEVNULL) as wrapper:
        try:
            while wrapper.poll() is None:
                with contextlib.suppress(ConnectionError):
                    scrape(port)
                    break
                time.sleep(0.05)
            yield Server(wrapper.pid, port)
        finally:
            wrapper.kill()


def cost(node: Path, monitor: list[str]) -> None:
    """Over a minute, which holds one walk of all descriptors and four scrapes."""
    with serve(node, [*monitor, "--listen"]) as usual, serve(node, [*monitor, "-i", "1", "--listen"]) as fast:
        time.sleep(1)
        servers = {"10 s": usual, "1 s": fast}
        began, before = time.monotonic(), {name: server.cpu_seconds() for name, server in servers.items()}
        for _ in range(4):
            time.sleep(15)
            for server in servers.values():
                scrape(server.port)
        for name, server in servers.items():
            share = (server.cpu_seconds() - before[name]) / (time.monotonic() - began)
            print(f"every {name}: {share:.3%} of a core, {server.resident_mb():.1f} MB resident "
                  f"(PSS {sum(server.memory_mb('Pss')):.1f} MB)")


def scrapes(node: Path, monitor: list[str]) -> None:
    peer = ["prometheus-node-exporter", "--collector.disable-defaults", "--collector.drm", "--collector.hwmon",
            "--web.disable-exporter-metrics", "--web.listen-address"]
    with serve(node, [*monitor, "--listen"]) as ours, serve(node, peer) as theirs:
        times: dict[Server, list[float]] = {ours: [], theirs: []}
        for _ in range(300):
            for server, taken in times.items():
                began = time.perf_counter()
                scrape(server.port)
                taken.append(time.perf_counter() - began)
        medians = [statistics.median(taken) * 1000 for taken in times.values()]
        series = [len(re.findall(r"^\w", scrape(server.port), re.M)) for server in times]
        print(f"scrape: {medians[0]:.2f} ms for {series[0]} series; node_exporter {medians[1]:.2f} ms for {series[1]}; "
              f"ratio {medians[0] / medians[1]:.2f}")


def replace_process(node: Path, old: int, new: int, job: int) -> None:
    """One process leaves, and another comes."""
    records, process = node / "sys/class/kfd/kfd/proc", node / f"proc/{new}"
    (records / str(old)).rename(node / "between")
    (node / f"proc/{old}").rename(process)
    for name in ("stat", "status"):
        (process / name).write_text(re.sub(rf"\b{old}\b", str(new), (process / name).read_text()))
    (process / "cgroup").write_text(f"0::/system.slice/slurmstepd.scope/job_{job}/step_0/user/task_0\n")
    (node / "between").rename(records / str(new))


def soak(node: Path, monitor: list[str], samples: int) -> None:
    pids = sorted(int(name) for name in os.listdir(node / "sys/class/kfd/kfd/proc"))
    words = ["-i", "0.1ms", "--slow-interval", "2", "--jsonl", "/dev/null", "--records", "job,check", "--listen"]
    with serve(node, [*monitor, *words]) as server:
        replaced = 0
        for mark in (samples // 10, samples // 2, samples):
            while server.samples() < mark:
                for _ in range(10):
                    pids.append(100_000 + replaced)
                    replace_process(node, pids.pop(0), pids[-1], job=pids[-1])
                    replaced += 1
                    time.sleep(0.05)
            print(f"after {mark} samples and {replaced} new processes: {server.resident_mb():.2f} MB resident, "
                  f"{sum(server.memory_mb('Anonymous')):.2f} MB anonymous, {server.descriptors()} descriptors")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--only", choices=["cost", "scrape", "soak"])
    parser.add_argument("--samples", type=int, default=15_000, help="for the soak; the full run is 100000")
    parser.add_argument("--processes", default="64")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        node = Path(folder) / "node"
        binary = shutil.copy(arguments.binary, folder)  # so that no other process shares its pages
        subprocess.run([binary, "demo", "--processes", arguments.processes, "--bystanders", "300", "--write", node],
                       check=True, stderr=subprocess.DEVNULL)
        monitor = [binary, "monitor"]
        if arguments.only in (None, "scrape"):
            scrapes(node, monitor)
        if arguments.only in (None, "cost"):
            cost(node, monitor)
        if arguments.only in (None, "soak"):
            soak(node, monitor, arguments.samples)


if __name__ == "__main__":
    main()
