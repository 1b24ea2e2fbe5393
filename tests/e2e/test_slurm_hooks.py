"""What the hooks drain, resume and kill in the real Slurm."""
import contextlib
import json
import sqlite3

import pytest
from slurm_rig import running_slurm
from slurm_site import GPU_OF_SLURM, running_site, simulate
from support import is_running, wait_for


@pytest.fixture(scope="module")
def cluster():
    with running_site() as site:
        yield site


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


def test_a_failed_self_test_keeps_the_node_drained_until_it_is_acknowledged(site):
    site.configure(resume="true")
    site.health()
    # These GPUs can run no kernel, so the record is written here as a self-test would leave it.
    failure = {"check": "memory-test", "time": 1, "verdict": "fail", "rule": "data", "message": "1 wrong word"}
    with contextlib.closing(sqlite3.connect(site.state / "history.db")) as store, store:
        store.execute("UPDATE documents SET content = json_set(content, '$.boards[5].selftests', json(?)) "
                      "WHERE name = 'faults'", [json.dumps([failure])])
    assert site.health().returncode == 1 and site.reason().startswith("gpuward: memory-test: GPU 5")
    site.run(site.slurm.gpuward, "check", "--ack", "--read-timeout", 60)
    assert site.health().returncode == 1 and site.reason()
    site.run(site.slurm.gpuward, "check", "--ack", "memory-test", "--read-timeout", 60)
    assert "resumed the node" in site.health().stderr and site.reason() is None


def test_a_prolog_whose_self_test_cannot_run_lets_the_job_run(site):
    site.configure(selftest="true")
    site.finish_job(site.start_job("--gres=gpu:1"))
    assert "unknown: selftest: no GPU is available" in site.log() and site.reason() is None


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


def test_the_prolog_tests_no_gpu_of_which_the_job_has_only_shards():
    sites = []

    def prepare(slurm):
        sites.append(simulate(slurm))
        sites[0].configure(selftest="true")
        slurm.write_script("prolog", f"exec {slurm.gpuward} slurm prolog --config /etc/slurm/gpuward.toml")
        (slurm.folder / "extra.conf").write_text("GresTypes=gpu,shard\n")
        (slurm.folder / "gres.conf").write_text(
            f"Name=gpu File={slurm.folder}/dev/renderD[128-135] Flags=amd_gpu_env\nName=shard Count=16\n")

    with running_slurm(prepare, gpus=8, gres="gpu:8,shard:16"):
        site, = sites
        site.finish_job(site.start_job("--gres=shard:1"))
        assert "the job has shards or MPS" in site.log() and "selftest" not in site.log()
        site.finish_job(site.start_job("--gres=gpu:1"))
        assert "unknown: selftest: no GPU is available" in site.log()


def test_the_program_itself_is_a_health_check_too():
    def prepare(slurm):
        simulate(slurm).set_ecc_errors(6, 1)
        (slurm.folder / "extra.conf").write_text(f"HealthCheckProgram={slurm.gpuward}\nHealthCheckInterval=2\n")

    with running_slurm(prepare, gpus=8) as slurm:
        wait_for(lambda: all(slurm.node(name)[1].startswith("gpuward: ecc: GPU 6") for name in ("n1", "n2")))
