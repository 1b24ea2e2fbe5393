"""The hooks in the real Slurm, where both nodes see one stand-in machine of eight MI210 in place of /sys."""
import contextlib
import shutil
import subprocess
import sys
import time

from conftest import Gpuward
from process_rig import GIB, Node, put
from slurm_rig import running_slurm
from support import SHARED, is_running, wait_for

# Holds a render node as a runtime would. The rig's nodes have no driver, so only O_PATH can open them.
HOLDER = """import os, sys, time
os.open(sys.argv[1], os.O_PATH)
print(os.getpid(), flush=True)
time.sleep(600)
"""
# gres.conf lists renderD128 to 135, so Slurm's GPU 0 is renderD128, which is GPU 3 in PCI order.
GPU_OF_SLURM = [3, 2, 0, 1, 7, 6, 4, 5]


class Site:
    """The cluster, with the test in the part of the driver and the operator."""

    def __init__(self, slurm, node):
        self.slurm, self.node = slurm, node
        self.run = slurm.run
        self.holders = []
        self.sequence = 0
        self.state = slurm.folder / "var-lib/gpuward"

    def configure(self, **settings):
        lines = [f"{key} = {value}" for key, value in {"settle": 1, **settings}.items()]
        (self.slurm.folder / "gpuward.toml").write_text("\n".join(
            ["read_timeout = 60", "[reap]", "wait = 0", "memory_wait = 0",
             "[slurm]", f'log_file = "{self.slurm.folder}/hooks.log"', *lines]))

    def set_ecc_errors(self, gpu, count):
        device = self.node.root / "sys/bus/pci/devices" / self.node.gpus[gpu]["pci"]
        put(device / "ras", umc_err_count=f"ue: {count}\nce: 0")

    def clear_ecc_errors(self):
        for gpu in range(8):
            self.set_ecc_errors(gpu, 0)

    def wrap_kernel_log(self):
        """Every record so far is overwritten. The file is mounted, so it is changed in place."""
        self.sequence += 1000
        with open(self.slurm.folder / "kmsg", "r+") as log:
            log.truncate(log.write(self._record("eth0: link is up")))

    def log_in_kernel(self, gpu, message):
        with open(self.slurm.folder / "kmsg", "a") as log:
            log.write(self._record(f"amdgpu {self.node.gpus[gpu]['pci']}: amdgpu: {message}"))

    def _record(self, text):
        self.sequence += 1
        return f"3,{self.sequence},{time.clock_gettime_ns(time.CLOCK_BOOTTIME) // 1000},-;{text}\n"

    def hold(self, gpu, *launcher):
        """Starts a process on a GPU, and returns its PID."""
        device = f"dev/renderD{self.node.gpus[gpu]['render_minor']}"
        self.holders.append(self.slurm.start(*launcher, sys.executable, "-c", HOLDER, device, stdout=subprocess.PIPE))
        pid = int(self.holders[-1].stdout.readline())
        self.node.record(pid, {gpu: GIB}, {gpu: 1})
        return pid

    def free_ended(self):
        for record in self.node.records.iterdir():
            if not is_running(record.name):
                shutil.rmtree(record.rename(self.node.root / "leaving"))

    def start_job(self, *options):
        """A job on n1 that runs until `finish_job`."""
        job = self.slurm.start("srun", "-w", "n1", *options, "sh", "-c", "echo $SLURM_JOB_ID; read _ || :",
                               stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        return job, job.stdout.readline().strip()

    def finish_job(self, started):
        job, number = started
        job.communicate()

        def has_left():
            self.free_ended()
            return number not in self.run("squeue", "--noheader", "--format=%i").stdout.split()
        wait_for(has_left, "the epilog", seconds=120)

    def health(self):
        """As slurmd runs it: with nothing in its environment but the node's name."""
        return self.run("env", "-i", "SLURMD_NODENAME=n1", self.slurm.folder / "health", code=None)

    def reason(self):
        state, reason = self.slurm.node("n1")
        return reason if state.startswith("drain") else None

    def log(self):
        return self.slurm.log("hooks")

    def reset(self):
        self.run("scancel", "--user=root")
        for record in list(self.node.records.iterdir()):
            if is_running(record.name):
                self.run("kill", "-KILL", record.name, code=None)
            shutil.rmtree(record)
        while self.holders:
            self.holders.pop().communicate()
        self.clear_ecc_errors()
        self.wrap_kernel_log()
        self.slurm.wait_for_jobs()
        self.run("scontrol", "update", "nodename=n1", "state=resume", code=None)
        shutil.rmtree(self.state, ignore_errors=True)
        (self.slurm.folder / "hooks.log").write_text("")
        self.configure()


def simulate(slurm):
    """Around a real machine's KFD topology where ../shared has one, and else the simulator's."""
    program, root = Gpuward(slurm.folder / "var-lib"), slurm.folder / "node"
    if (SHARED / "tools/make-node").exists():
        subprocess.run([SHARED / "tools/make-node", "mi210", root, "--procs=0"], check=True)
    else:
        program("demo", "--node", "idle", "--write", root)
    (slurm.folder / "sys").symlink_to("node/sys")
    site = Site(slurm, Node(program, root))
    site.clear_ecc_errors()  # make-node plants some
    (slurm.folder / "kmsg").touch()
    site.wrap_kernel_log()
    return site


@contextlib.contextmanager
def running_site():
    sites = []

    def prepare(slurm):
        sites.append(simulate(slurm))
        sites[0].configure()
        for hook in ("prolog", "epilog", "health"):
            slurm.write_script(hook, f"exec {slurm.gpuward} slurm {hook} --config /etc/slurm/gpuward.toml")

    with running_slurm(prepare, gpus=8, host_pids=True):
        wait_for(lambda: (sites[0].slurm.folder / "hooks.log").exists() and sites[0].log().count(" on 8 GPUs") == 2,
                 "the health checks that slurmd starts with")
        yield sites[0]
