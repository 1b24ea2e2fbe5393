"""What a node remembers of its jobs and drains, with the real prolog and epilog of the real Slurm."""
import contextlib
import json
import shutil
import subprocess
import sys

import pytest
from monitor_rig import Metrics, read_records
from process_rig import GIB, MIB
from slurm_site import GPU_OF_SLURM, running_site
from support import AS_NOBODY, wait_for

GPU, SECOND_GPU = GPU_OF_SLURM[:2]
AS_NEIGHBOUR = ["setpriv", "--reuid=daemon", "--regid=daemon", "--clear-groups"]
PROGRAM = """import os, sys
device = os.open(sys.argv[1], os.O_PATH) if sys.argv[1] else None
print(os.environ["SLURM_JOB_ID"], os.getpid(), flush=True)
sys.exit(int(sys.stdin.read() or 0))
"""


class Job:
    """An unprivileged user's job on n1, with one process that takes `memory` on the first of Slurm's GPUs."""

    def __init__(self, site, gpus=1, memory=GIB, user=AS_NOBODY):
        self.site, self.memory = site, memory
        device = f"dev/renderD{site.node.gpus[GPU]['render_minor']}" if memory else ""
        self.srun = site.slurm.start(*user, "srun", "-w", "n1", *([f"--gres=gpu:{gpus}"] if gpus else []),
                                     sys.executable, "-c", PROGRAM, device, stdin=subprocess.PIPE,
                                     stdout=subprocess.PIPE)
        site.holders.append(self.srun)
        self.id, self.pid = self.srun.stdout.readline().split()
        if memory:
            site.node.record(self.pid, {GPU: memory}, {GPU: 1})
            self._add_to_used(memory)

    def _add_to_used(self, size):
        device = self.site.node.root / "sys/bus/pci/devices" / self.site.node.gpus[GPU]["pci"]
        self.site.node.set_used(GPU, int((device / "mem_info_vram_used").read_text()) + size)

    def end(self, code=0):
        """Returns after the epilog."""
        if self.memory:
            shutil.rmtree((self.site.node.records / self.pid).rename(self.site.node.root / "leaving"))
            self._add_to_used(-self.memory)
        self.srun.stdin.write(str(code))
        self.site.holders.remove(self.srun)
        self.site.finish_job((self.srun, self.id))
        assert self.srun.returncode == code

    def show(self, *words):
        """As its owner sees it."""
        return self.site.run(*AS_NOBODY, self.site.slurm.gpuward, "job", self.id, *words).stdout

    def report(self):
        return json.loads(self.show("--json"))

    def conclusions(self):
        return {each["kind"]: each for each in self.report()["conclusions"]}

    def logged(self, hook):
        return [line for line in self.site.log().splitlines() if f"{hook} n1 job {self.id}:" in line]


class Monitor:
    def __init__(self, site):
        self.textfile, self.records = site.slurm.folder / "monitor.prom", site.slurm.folder / "jobs.jsonl"

    def metrics(self):
        return Metrics(self.textfile.read_text() if self.textfile.exists() else "")

    def pass_samples(self, count=4):
        wanted = (self.metrics().value("gpuward_samples_total") or 0) + count
        wait_for(lambda: (self.metrics().value("gpuward_samples_total") or 0) >= wanted, "more samples")

    def record_of(self, job):
        """The one record of the job, once the monitor has had time to send a second."""
        def its_records():
            return [each for each in read_records(self.records, "job") if each["slurm_job"] == job.id]
        wait_for(its_records, "the job's record")
        self.pass_samples(2)
        [record] = its_records()
        return record


@contextlib.contextmanager
def monitoring(site, interval="0.1"):
    monitor = Monitor(site)
    monitor.textfile.unlink(missing_ok=True)
    # It ends when our end of the pipe closes, so it cannot outlive a killed test run.
    script = 'hostname n1; "$@" & read -r _; kill $!; wait $!'
    with site.slurm.start("unshare", "--uts", "sh", "-c", script, "sh", site.slurm.gpuward, "monitor", "--config",
                          "/etc/slurm/gpuward.toml", "--interval", interval, "--textfile", monitor.textfile,
                          "--jsonl", monitor.records, "--records", "job", stdin=subprocess.PIPE) as process:
        wait_for(monitor.textfile.exists, "the first sample")
        yield monitor
    assert process.returncode == 0


@pytest.fixture(scope="module")
def cluster():
    with running_site() as site:
        yield site


@pytest.fixture
def site(cluster):
    for gpu in (GPU, SECOND_GPU):
        cluster.node.set_used(gpu, 11 * MIB)
    yield cluster
    cluster.reset()


@pytest.fixture
def monitor(site):
    with monitoring(site) as running:
        yield running


def id_of(site, gpu):
    return site.node.gpus[gpu]["id"]


def check(site, *words):
    return site.run(site.slurm.gpuward, "check", "--config", "/etc/slurm/gpuward.toml", *words)


def assert_next_job_is_healthy(site, monitor):
    job = Job(site)
    monitor.pass_samples()
    assert monitor.metrics().value("gpuward_gpu_allocated_unused", slurm_job=job.id) == 0
    job.end()
    record, report = monitor.record_of(job), job.report()
    assert record["ids"] == record["allocated_ids"] == [id_of(site, GPU)] and record["faults"] == []
    assert report["has_readings"] and report["finished"] and report["users"] == ["nobody"]
    assert (report["conclusions"], report["events"], report["neighbours"]) == ([], [], [])
    assert site.reason() is None
    return job


def test_a_job_that_uses_none_of_its_gpus(site, monitor):
    ids = sorted(id_of(site, gpu) for gpu in (GPU, SECOND_GPU))
    job = Job(site, gpus=2, memory=0)
    monitor.pass_samples()
    assert [value for _, value in monitor.metrics().find("gpuward_gpu_allocated_unused", slurm_job=job.id)] == [1, 1]
    job.end()
    record = monitor.record_of(job)
    assert (record["ids"], record["allocated_ids"], record["users"]) == ([], ids, ["nobody"])
    assert {kind: each["ids"] for kind, each in job.conclusions().items()} == {"unused_gpus": ids}
    assert "GPUs 2-3 were allocated and never used" in job.show()
    assert not monitor.metrics().find("gpuward_gpu_allocated_unused")
    assert_next_job_is_healthy(site, monitor)


def test_a_job_that_dies_beside_a_neighbour_that_filled_the_gpu(site, monitor):
    job = Job(site)
    neighbour = Job(site, gpus=0, memory=62 * GIB, user=AS_NEIGHBOUR)
    monitor.pass_samples()
    job.end(1)
    monitor.record_of(job)
    conclusions = job.conclusions()
    assert list(conclusions) == ["memory_full"] and conclusions["memory_full"]["ids"] == [id_of(site, GPU)]
    assert f"job {neighbour.id} of daemon held 62" in conclusions["memory_full"]["message"]
    assert not conclusions["memory_full"]["suspected"]
    assert [each["slurm_job"] for each in job.report()["neighbours"]] == [neighbour.id]
    neighbour.end()
    assert_next_job_is_healthy(site, monitor)


def test_a_job_that_is_hit_by_an_ecc_error(site, monitor):
    job = Job(site)
    monitor.pass_samples()
    site.set_ecc_errors(GPU, 2)
    job.end(1)
    assert monitor.record_of(job)["faults"] == ["uncorrectable"]
    assert {kind: (each["ids"], each["suspected"]) for kind, each in job.conclusions().items()} == {
        "ecc_error": ([id_of(site, GPU)], False)}
    assert site.reason().startswith("gpuward: ecc: GPU 3")
    check(site, "--ack", "ecc")
    site.run("scontrol", "update", "nodename=n1", "state=resume")
    assert_next_job_is_healthy(site, monitor)


def test_the_epilog_appends_a_summary_for_each_job(site, monitor):
    summaries = site.slurm.folder / "summaries"
    summaries.mkdir()
    site.configure(summary_file=f'"{summaries}/%j.txt"')
    idle = Job(site, memory=0)
    monitor.pass_samples(15)
    idle.end()
    healthy = assert_next_job_is_healthy(site, monitor)
    texts = {job: site.run(*AS_NOBODY, "cat", summaries / f"{job.id}.txt").stdout for job in (idle, healthy)}
    assert all(text.startswith(f"job {job.id} of nobody on n1") for job, text in texts.items()), texts
    assert "GPU 3 was allocated and never used" in texts[idle]
    assert "1 used" in texts[healthy] and "never used" not in texts[healthy]


def test_the_summary_does_not_wait_for_the_monitor_to_see_the_end(site):
    site.configure(summary_file=f'"{site.slurm.folder}/summary.txt"')
    job = Job(site, memory=63 * GIB)
    with monitoring(site, interval="1h"):
        wait_for(lambda: job.report()["ids"], "the first sample to be stored")
        job.end(1)
    summary = (site.slurm.folder / "summary.txt").read_text()
    assert "ran out of GPU memory by itself" in summary and "still there" not in summary, summary


@pytest.mark.parametrize("has_monitor", [False, True])
def test_a_page_fault_is_told_of_under_its_own_job_only(site, has_monitor):
    with monitoring(site) if has_monitor else contextlib.nullcontext() as monitor:
        first = Job(site)
        site.log_in_kernel(GPU, "[mmhub0] no-retry page fault (src_id:0 ring:24 vmid:8 pasid:32768, "
                                f"for process python3 pid {first.pid} thread python3 pid {first.pid})")
        if monitor:
            monitor.pass_samples()
        first.end(1)
        second = Job(site)
        if monitor:
            monitor.pass_samples()
        second.end()
    assert any("page fault" in line for line in first.logged("epilog")), site.log()
    for hook in ("prolog", "epilog"):
        assert second.logged(hook) and not any("fault" in line for line in second.logged(hook)), site.log()
    assert (list(first.conclusions()), list(second.conclusions())) == (["page_fault"], [])


def test_a_logged_fault_keeps_the_node_drained_until_it_is_acknowledged(site):
    site.configure(resume="true")
    site.log_in_kernel(5, "GPU reset(1) failed")
    assert site.health().returncode == 1 and site.reason().startswith("gpuward: kernel-log: GPU 5")
    site.wrap_kernel_log()
    assert site.health().returncode == 1 and site.reason()
    check(site, "--ack", "kernel-log")
    assert "resumed the node" in site.health().stderr and site.reason() is None


def test_losing_the_store_with_the_log_is_no_evidence_of_a_repair(site):
    site.configure(resume="true")
    site.log_in_kernel(5, "GPU reset(1) failed")
    assert site.health().returncode == 1
    site.wrap_kernel_log()
    shutil.rmtree(site.state)
    assert site.health().returncode == 0 and site.reason().startswith("gpuward: kernel-log: GPU 5")


def test_a_drain_record_of_the_first_release_is_taken_in(site):
    site.configure(resume="true")
    reason = "gpuward: ecc: GPU 5: 1 uncorrectable ECC error"
    site.run("scontrol", "update", "nodename=n1", "state=drain", f"reason={reason}")
    site.state.mkdir(exist_ok=True)
    (site.state / "slurm-n1.json").write_text(json.dumps({
        "version": 1, "reason": reason, "causes": [{"check": "ecc", "rule": "uncorrectable", "id": id_of(site, 5)}],
        "resumed_at": []}))
    assert "resumed the node" in site.health().stderr and site.reason() is None

    # The file is still there, and must not be taken in again over what the store has since learnt.
    site.run("scontrol", "update", "nodename=n1", "state=drain", f"reason={reason}")
    assert "resumed the node" not in site.health().stderr and site.reason() == reason


def test_a_broken_store_drains_nothing_and_keeps_no_job_from_running(site):
    shutil.rmtree(site.state, ignore_errors=True)
    (site.state / "history.db").mkdir(parents=True)
    job = Job(site)
    job.end()
    assert any("history.db" in line for line in job.logged("prolog")), site.log()
    assert site.health().returncode == 0 and site.reason() is None
