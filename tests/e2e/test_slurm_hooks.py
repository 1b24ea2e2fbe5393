"""The hooks in the real Slurm. Both nodes see one stand-in machine of eight MI210 in place of /sys."""
import shutil
import subprocess
import sys

import pytest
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

    def configure(self, **settings):
        lines = [f"{key} = {value}" for key, value in {"settle": 1, **settings}.items()]
        (self.slurm.folder / "gpuward.toml").write_text("\n".join(
            ["read_timeout = 60", "[checks.kernel-log]", "enabled = false", "[reap]", "wait = 0", "memory_wait = 0",
             "[slurm]", f'log_file = "{self.slurm.folder}/hooks.log"', *lines]))

    def set_ecc_errors(self, gpu, count):
        device = self.node.root / "sys/bus/pci/devices" / self.node.gpus[gpu]["pci"]
        put(device / "ras", umc_err_count=f"ue: {count}\nce: 0")

    def clear_ecc_errors(self):
        for gpu in range(8):
            self.set_ecc_errors(gpu, 0)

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
        self.slurm.wait_for_jobs()
        self.run("scontrol", "update", "nodename=n1", "state=resume", code=None)
        shutil.rmtree(self.slurm.folder / "var-lib/gpuward", ignore_errors=True)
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
    return site


@pytest.fixture(scope="module")
def cluster():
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


@pytest.fixture
def site(cluster):
    yield cluster
    cluster.reset()


def test_the_epilog_reaps_a_leftover_and_spares_the_neighbours(site):
    site.configure(kill="true", settle=60)
    job = site.start_job("--gres=gpu:1")
    neighbour = site.hold(GPU_OF_SLURM[1], "srun", "-w", "n1", "--gres=gpu:1")
    on_first_by_pci = site.hold(0)
    leftover = site.hold(GPU_OF_SLURM[0])
    site.finish_job(job)
    assert [is_running(pid) for pid in (leftover, neighbour, on_first_by_pci)] == [False, True, True], site.log()
    assert f"(PID {leftover}" in site.log() and site.reason() is None


@pytest.mark.parametrize("settings, drains", [({}, True), ({"kill": "true", "mode": '"observe"'}, False)])
def test_killing_is_opt_in_and_observing_never_acts(site, settings, drains):
    site.configure(**settings)
    job = site.start_job("--gres=gpu:1")
    leftover = site.hold(GPU_OF_SLURM[0])
    site.finish_job(job)
    assert is_running(leftover) and "gpuward: processes: GPU 3: " in site.log()
    assert (site.reason() or "").startswith("gpuward: processes: GPU 3: ") == drains


def test_a_gpu_shared_with_a_running_job_need_not_be_idle(site):
    site.configure(kill="true")
    job = site.start_job("--gres=gpu:1")
    sharer = site.hold(GPU_OF_SLURM[0], "srun", "-w", "n1")
    site.finish_job(job)
    assert is_running(sharer) and site.reason() is None, site.log()


def test_an_ecc_fault_drains_the_node_with_our_reason(site):
    job = site.start_job("--gres=gpu:2")
    site.set_ecc_errors(GPU_OF_SLURM[1], 2)
    site.finish_job(job)
    assert site.reason().startswith("gpuward: ecc: GPU 2: 2 uncorrectable")
    assert site.reason().endswith(f"(job {job[1]})")


def test_the_prolog_keeps_a_job_off_a_faulty_gpu_and_lets_a_cpu_job_run(site):
    site.set_ecc_errors(GPU_OF_SLURM[0], 1)
    site.run("srun", "-w", "n1", "true")
    site.slurm.wait_for_jobs()
    assert site.reason() is None
    assert site.run("srun", "-w", "n1", "--gres=gpu:1", "true", code=None).returncode != 0
    assert site.reason().startswith("gpuward: ecc: GPU 3")


def test_somebody_elses_reason_is_neither_overwritten_nor_resumed(site):
    site.configure(resume="true")
    job = site.start_job("--gres=gpu:1")
    site.run("scontrol", "update", "nodename=n1", "state=drain", "reason=new PSU [ticket 7]")
    site.set_ecc_errors(GPU_OF_SLURM[0], 1)
    site.finish_job(job)
    site.set_ecc_errors(GPU_OF_SLURM[0], 0)
    site.health()
    assert site.reason() == "new PSU [ticket 7]"


def test_resuming_is_opt_in_and_is_counted_across_drains(site):
    def fail_then_mend():
        site.set_ecc_errors(5, 1)
        assert site.health().returncode == 1 and site.health().returncode == 1
        assert site.reason().startswith("gpuward: ecc: GPU 5")
        site.set_ecc_errors(5, 0)
        return site.health().stderr

    fail_then_mend()
    assert site.reason()
    site.configure(resume="true", max_resumes_per_day=1)
    assert "resumed the node" in site.health().stderr and site.reason() is None
    assert "resumed 1 time" in fail_then_mend() and site.reason()


def test_a_node_drained_for_a_leftover_stays_so_while_it_is_there(site):
    site.configure(resume="true")
    job = site.start_job("--gres=gpu:1")
    site.hold(GPU_OF_SLURM[0])
    site.finish_job(job)
    assert "processes does not pass" in site.health().stderr and site.reason()


def test_the_program_itself_goes_into_slurm_conf():
    sites = []

    def prepare(slurm):
        sites.append(simulate(slurm))
        (slurm.folder / "gpuward-prolog").symlink_to("gpuward")
        (slurm.folder / "extra.conf").write_text(f"Prolog={slurm.folder}/gpuward-prolog\nEpilog={slurm.gpuward}\n")

    with running_slurm(prepare, gpus=8):
        job = sites[0].start_job("--gres=gpu:1")
        sites[0].set_ecc_errors(GPU_OF_SLURM[0], 1)
        sites[0].finish_job(job)
        assert sites[0].reason().startswith("gpuward: ecc: GPU 3")


def test_the_program_itself_is_a_health_check_too():
    def prepare(slurm):
        simulate(slurm).set_ecc_errors(6, 1)
        (slurm.folder / "extra.conf").write_text(f"HealthCheckProgram={slurm.gpuward}\nHealthCheckInterval=2\n")

    with running_slurm(prepare, gpus=8) as slurm:
        wait_for(lambda: all(slurm.node(name)[1].startswith("gpuward: ecc: GPU 6") for name in ("n1", "n2")))
