"""The record that a job, pod or container gets when it leaves the GPUs."""
import contextlib
import os
import signal
from pathlib import Path

import pytest
from monitor_rig import GIB, Node, pod_cgroup, put, read_records, slurm_cgroup
from support import HANG_TIMEOUT, wait_for

POD = "6f1c2a9e-52d4-4b7a-9c3e-81d0f4a7b265"
CONTAINER = "ab" * 32


@pytest.fixture
def node(gpuward, simulated):
    return Node(gpuward, simulated("--node", "idle"))


@pytest.fixture
def accounts(tmp_path):
    """Runs a monitor that samples when told to, and leaves its job records in the list."""
    @contextlib.contextmanager
    def watch(node, *words):
        records = []
        with node.monitor("--jsonl", tmp_path / "jobs.jsonl", "--records", "job", *words, interval="1h") as monitor:
            monitor.sample_now()
            yield monitor, records
            monitor.sample_now()
            monitor.stop()
        records += read_records(tmp_path / "jobs.jsonl")
    return watch


def test_a_job_alone_gets_its_time_load_memory_and_energy(node, accounts):
    for gpu, busy in ((0, 80), (1, 40)):
        put(node.file(gpu, "gpu_busy_percent"), busy)
        put(node.file(gpu, "hwmon/*/power1_average"), 200_000_000)
    with accounts(node) as (monitor, records):
        node.start(500, {0: 2 * GIB, 1: GIB}, slurm_cgroup(7))
        monitor.sample_now()
        node.start(501, {0: 4 * GIB}, slurm_cgroup(7))
        monitor.sample_now()
        node.end(501)
        monitor.sample_now()
        node.end(500)
    (job,) = records
    assert (job["kind"], job["slurm_job"], job["users"], job["ids"]) == ("slurm_job", "7", ["alice"], node.ids[:2])
    assert (job["mean_busy_percent"], job["peak_busy_percent"], job["peak_memory_bytes"]) == (60, 80, 7 * GIB)
    assert (job["shared"], job["seen_from_start"], job["finished"]) == (False, True, True)
    assert job["duration_s"] > 0 and job["gpu_seconds"] == pytest.approx(2 * job["duration_s"], abs=0.002)
    assert job["energy_j"] == pytest.approx(200 * job["gpu_seconds"], abs=0.2)


def test_a_job_that_shows_after_a_failed_sample_was_not_seen_from_its_start(node, accounts):
    with accounts(node, "--read-timeout", HANG_TIMEOUT) as (monitor, records):
        pid = monitor.process.pid
        os.kill(int(Path(f"/proc/{pid}/task/{pid}/children").read_text().split()[0]), signal.SIGSTOP)
        monitor.process.send_signal(signal.SIGHUP)
        wait_for(lambda: monitor.metrics().value("gpuward_samples_failed_total"), "a failed sample")
        node.start(500, {0: GIB}, slurm_cgroup(7))
        monitor.sample_now()
        node.end(500)
    assert [job["seen_from_start"] for job in records] == [False]


def test_on_a_shared_gpu_load_and_energy_are_null(node, accounts):
    node.start(500, {0: GIB}, slurm_cgroup(7))
    with accounts(node) as (monitor, records):
        node.start(501, {0: GIB}, uid=1002)
        monitor.sample_now()
        node.end(501)
        monitor.sample_now()
        node.end(500)
    login, job = records
    assert (login["kind"], login["users"], login["shared"]) == ("user", ["bob"], True)
    assert job["shared"] is True and job["seen_from_start"] is False and job["peak_memory_bytes"] == GIB
    assert job["mean_busy_percent"] is job["peak_busy_percent"] is job["energy_j"] is None and job["gpu_seconds"] > 0


def test_partitions_of_one_device_share_its_sensors(gpuward, simulated, accounts):
    node = Node(gpuward, simulated("--node", "mi300x-cpx", "--processes", 0))
    put(node.file(8, "hwmon/*/power1_input"), 500_000_000)
    for job, memory in ((1, {0: GIB}), (2, {1: GIB}), (3, {8: GIB, 9: GIB})):
        node.start(500 + job, memory, slurm_cgroup(job))
    with accounts(node) as (monitor, records):
        monitor.sample_now()
    assert [(job["shared"], job["energy_j"]) for job in records[:2]] == [(True, None)] * 2
    assert records[2]["energy_j"] == pytest.approx(500 * records[2]["duration_s"], abs=0.3)


def test_pods_and_containers_get_one_record_each(node, accounts):
    node.name_pod("research", "vllm-0", POD)
    node.start(500, {0: GIB}, pod_cgroup(POD, "1" * 64))
    node.start(501, {0: GIB}, pod_cgroup(POD, "2" * 64))
    node.start(502, {1: GIB}, f"/system.slice/docker-{CONTAINER}.scope")
    with accounts(node) as (monitor, records):
        for pid in (500, 501, 502):
            node.end(pid)
            monitor.sample_now()
    pod, container = records
    assert (pod["kind"], pod["pod_namespace"], pod["pod_name"], pod["pod_uid"]) == ("pod", "research", "vllm-0", POD)
    assert (pod["peak_memory_bytes"], pod["shared"]) == (2 * GIB, False)
    assert (container["kind"], container["container_id"]) == ("container", CONTAINER)


def test_a_user_cannot_bill_another_users_job(node, accounts):
    delegated = "/user.slice/user-1002.slice/user@1002.service"
    node.start(500, {0: GIB}, slurm_cgroup(7))
    node.start(501, {1: 9 * GIB}, uid=1002, environ="SLURM_JOB_ID=7")
    node.start(502, {2: 9 * GIB}, delegated + slurm_cgroup(7), uid=1002)
    node.start(503, {3: 9 * GIB}, delegated + pod_cgroup(POD, "x"), uid=1002)
    with accounts(node) as (monitor, records):
        metrics = monitor.metrics()
        assert [value for _, value in metrics.find("gpuward_job_memory_bytes")] == [GIB]
        assert not metrics.find("gpuward_pod_memory_bytes")
        node.end(500)
    job, forger = records
    assert [forger[key] for key in ("kind", "users", "slurm_job", "ids")] == ["user", ["bob"], None, node.ids[1:4]]
    assert (job["ids"], job["users"], job["peak_memory_bytes"], job["finished"]) == (node.ids[:1], ["alice"], GIB, True)


def test_a_user_cannot_take_over_a_containers_account(node, accounts):
    node.start(500, {0: GIB}, f"/system.slice/docker-{CONTAINER}.scope", uid=0)
    node.start(501, {1: 9 * GIB}, f"/user.slice/user-1002.slice/user@1002.service/libpod-{CONTAINER}.scope", uid=1002)
    with accounts(node) as (_, records):
        node.end(500)
    assert [(record["kind"], record["users"], record["finished"]) for record in records] == [
        ("container", ["root"], True), ("user", ["bob"], True), ("container", ["bob"], False)]


def test_a_job_known_by_its_sluid_is_not_billed_to_the_number_it_claims(node, accounts):
    node.start(500, {0: GIB}, "/system.slice/slurmstepd.scope/s5K1KKYAYG5D00/step_0/user", environ="SLURM_JOB_ID=7")
    with accounts(node) as (monitor, records):
        assert monitor.metrics().value("gpuward_job_memory_bytes", slurm_job="s5K1KKYAYG5D00") == GIB
    assert [(job["slurm_job"], job["slurm_sluid"]) for job in records] == [(None, "s5K1KKYAYG5D00")]


def test_samples_that_cannot_read_a_job_do_not_end_it(node, accounts):
    node.start(500, {0: GIB}, slurm_cgroup(7))
    with accounts(node) as (monitor, records):
        put(node.memory_file(500, 0), "garbage")
        monitor.sample_now()
        assert not monitor.metrics().find("gpuward_job_memory_bytes")
        put(node.memory_file(500, 0), GIB)

        saved = {path: path.read_bytes() for path in (node.root / "proc/500/cgroup", node.root / "proc/500/stat")}
        for path in saved:
            put(path, "garbage")
        monitor.sample_now()
        assert monitor.json("api/status")["processes"][0]["slurm_job"] is None
        for path, content in saved.items():
            put(path, content)

        node.records.rename(node.root / "hidden")
        monitor.sample_now()
        assert not monitor.metrics().find("gpuward_gpu_processes")
        (node.root / "hidden").rename(node.records)
        monitor.sample_now()
        node.end(500)
    assert [(job["slurm_job"], job["peak_memory_bytes"], job["finished"]) for job in records] == [("7", GIB, True)]


def test_a_job_still_running_at_sigterm_is_marked_unfinished(node, accounts):
    node.start(500, {0: GIB}, slurm_cgroup(7))
    with accounts(node) as (_, records):
        pass
    assert [(job["slurm_job"], job["finished"]) for job in records] == [("7", False)]
