"""Real processes on a simulated node's GPUs.

The program runs with the node's /sys and device files and the real /proc. The device files belong to one test, and
the driver's records name only its children, so the reaper has no way to reach anything else.
"""
import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

from process_rig import GIB, MIB, Node, write_record
from support import is_running, wait_for

IDLE_USE = 10 * MIB
QUICK = ["--wait=0", "--term-wait=60", "--kill-wait=60", "--memory-wait=60"]
OUTSIDE_JOBS = "/user.slice/user-0.slice/session-1.scope"

# Opens the files, forks if asked to, and prints the PIDs. Each process ends when its standard input does.
HOLDER = """
import os, signal, sys
if "stubborn" in sys.argv[1]: signal.signal(signal.SIGTERM, signal.SIG_IGN)
for path in sys.argv[2:]: os.open(path, os.O_RDONLY)
if "nobody" in sys.argv[1]: os.setuid(65534)
child = os.fork() if "fork" in sys.argv[1] else -1
if child: print(os.getpid(), child, flush=True)
os.read(0, 1)
"""


def in_job(number):
    return f"/system.slice/slurmstepd.scope/job_{number}/step_0/user/task_0"


class Rig:
    def __init__(self, gpuward, root):
        self.gpuward, self.root, self.node = gpuward, root, Node(gpuward, root)
        self.children, self.cgroups, self.records = [], {}, {}
        self.frees_memory = True

    def render_node(self, gpu):
        return self.root / f"dev/dri/renderD{self.node.gpus[gpu]['render_minor']}"

    def start(self, gpu=None, cgroup=OUTSIDE_JOBS, manner="", files=None, **options):
        """Returns its PID and its forked child's. With no GPU, it holds only `files` and the driver has no record."""
        if files is None:
            files = [] if gpu is None else [self.root / "dev/kfd", self.render_node(gpu)]
        child = subprocess.Popen([sys.executable, "-ISc", HOLDER, manner, *files], stdin=subprocess.PIPE,
                                 stdout=subprocess.PIPE, **options)
        self.children.append(child)
        pids = [pid for pid in map(int, child.stdout.readline().split()) if pid > 0]
        self.cgroups.update(dict.fromkeys(pids, cgroup))
        if gpu is not None:
            self.record(pids[0], gpu, kept_by=pids)
        return pids if "fork" in manner else pids[0]

    def record(self, pid, gpu, kept_by, size=4 * GIB):
        write_record(self.root, self.node.gpu_ids, pid, memory={gpu: size})
        self.records[pid] = gpu, size, kept_by
        self._update_use(gpu)

    def end(self, pid):
        (child,) = [child for child in self.children if child.pid == pid]
        child.send_signal(signal.SIGKILL)
        child.wait()

    def _update_use(self, gpu):
        used = IDLE_USE + sum(size for where, size, _ in self.records.values() if where == gpu)
        device = self.root / "sys/bus/pci/devices" / self.node.gpus[gpu]["pci"]
        (device / "draft").write_text(f"{used}\n")
        (device / "draft").replace(device / "mem_info_vram_used")

    def _act_as_driver(self, stop):
        """A record goes once nothing keeps it, and its memory after that."""
        while not stop.wait(0.02):
            for pid, (gpu, _, kept_by) in list(self.records.items()):
                if not any(map(is_running, kept_by)):
                    del self.records[pid]
                    shutil.rmtree((self.node.records / str(pid)).rename(self.root / f"gone{pid}"))
                    if self.frees_memory:
                        self._update_use(gpu)

    def sandbox(self):
        """A private mount namespace, in which each child's cgroup file says what the test chose."""
        words = ["bwrap", "--die-with-parent", "--bind", "/", "/", "--dev", "/dev", "--ro-bind", self.root / "sys",
                 "/sys", "--bind", self.root / "dev/dri", "/dev/dri", "--bind", self.root / "dev/kfd", "/dev/kfd"]
        for pid, cgroup in self.cgroups.items():
            if is_running(pid):
                (self.root / f"cgroup{pid}").write_text(f"0::{cgroup}\n" if cgroup else "garbled")
                words += ["--ro-bind", self.root / f"cgroup{pid}", f"/proc/{pid}/cgroup"]
        return [*words, "--"]

    def run(self, *words, through=(), **options):
        """Runs the program on the node, while the driver clears up after processes that end."""
        stop = threading.Event()
        driver = threading.Thread(target=self._act_as_driver, args=[stop])
        prefix = [*self.sandbox(), *through]
        driver.start()
        try:
            return self.gpuward(*words, prefix=prefix, **options)
        finally:
            stop.set()
            driver.join()

    def reap(self, *words, through=(), code=0):
        """The report, with `fates` by PID."""
        done = self.run("--json", "--read-timeout=60", "reap", *QUICK, *words, through=through, code=None)
        report = json.loads(done.stdout)
        assert done.returncode == code, done.stdout + done.stderr
        return {**report, "fates": {each["pid"]: each["fate"] for each in report["processes"]}}

    def close(self):
        for child in self.children:
            child.stdin.close()
        for child in self.children:
            child.wait()
            child.stdout.close()


@contextlib.contextmanager
def frozen(pid):
    """In state D, where not even SIGKILL ends it. Yields False where the kernel has no version 1 freezer for us."""
    top = Path("/sys/fs/cgroup/freezer")
    if not os.access(top / "cgroup.procs", os.W_OK):
        yield False
        return
    group = top / f"gpuward-test-{pid}"
    group.mkdir()
    try:
        (group / "cgroup.procs").write_text(str(pid))
        (group / "freezer.state").write_text("FROZEN")
        wait_for(lambda: (group / "freezer.state").read_text() == "FROZEN\n", "the freezer")
        yield True
    finally:
        (group / "freezer.state").write_text("THAWED")
        os.kill(pid, signal.SIGKILL)
        wait_for(lambda: not (group / "cgroup.procs").read_text(), "the cgroup to empty")
        group.rmdir()
