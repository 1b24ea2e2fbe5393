"""`selftest` through a stand-in for CUDA's driver, which insists on right calls and runs the host's kernels."""
import itertools
import json

import pytest
from kernel_answers import SOLVERS
from nvidia_rig import ADDRESSES, idle_nvidia, nvidia_devices
from support import SELFTEST_CHECKS, is_running

KERNELS = {"fill_memory", "verify_memory", *SOLVERS}


class Run:
    def __init__(self, report, log):
        self.report = report
        self.launches = {(int(gpu), name) for gpu, what, name in log if what == "launch"}
        self.copies = {(int(gpu), int(peer)) for gpu, what, peer in log if what == "copy"}

    def results(self, *verdicts):
        return [each for each in self.report["results"] if each["verdict"] in verdicts]

    def cells(self, *verdicts):
        return {(ADDRESSES.index(gpu), each["check"]) for each in self.results(*verdicts) for gpu in each["ids"]}


@pytest.fixture
def selftest(gpuward, tmp_path):
    if gpuward("query", "index", code=None).returncode == 0:
        pytest.skip("this machine has GPUs of its own: run ./dev hardware")

    def run(*words, count=3, code=0, **variables):
        log = tmp_path / "log"
        log.write_text("")
        done = gpuward("--json", "selftest", "--duration", 0.1, *words, prefix=nvidia_devices(), code=None,
                       env={**idle_nvidia(tmp_path, count), "STAND_IN_LOG": str(log), **variables})
        assert "misuse" not in log.read_text()
        assert done.returncode == code, done.stdout + done.stderr
        assert not any(is_running(record.name) for record in (tmp_path / "records").iterdir())
        return Run(json.loads(done.stdout), [line.split() for line in log.read_text().splitlines()])
    return run


def test_every_kernel_runs_on_every_gpu_and_every_pair_copies_both_ways(selftest):
    run = selftest()
    assert run.cells("pass") == set(itertools.product(range(3), SELFTEST_CHECKS)) and not run.cells("skip")
    assert run.launches == set(itertools.product(range(3), KERNELS))
    assert run.copies == set(itertools.permutations(range(3), 2))
    assert {(each["gpu"], each["peer"]) for each in run.report["speeds"] if each["peer"] is not None} == run.copies


def test_only_the_chosen_gpus_get_work(selftest):
    run = selftest("--gpus", "0,1")
    assert {gpu for gpu, _ in run.launches} == {0, 1} and run.copies == {(0, 1), (1, 0)}


def test_a_flipped_bit_is_put_on_its_gpu_whatever_cudas_order(selftest):
    run = selftest(code=2, STAND_IN_FAULT="0 flip")
    assert run.cells("fail") == {(0, "memory-test")} and not run.cells("unknown")
    message = run.results("fail")[0]["message"]
    assert f"address {8 * 1234:#x} " in message and "(bit 37)" in message


def test_corrupt_copies_from_all_peers_are_put_on_their_receiver(selftest):
    run = selftest(code=2, STAND_IN_FAULT="2 peer")
    assert run.cells("fail") == {(2, "peer-copy")} and not run.cells("unknown")


def test_an_uncorrectable_error_in_a_kernel_fails_its_gpu(selftest):
    run = selftest(count=2, code=2, STAND_IN_FAULT="1 ecc")
    assert run.cells("fail") == {(1, "compute-test")} and not run.cells("unknown")
    assert "CUDA_ERROR_ECC_UNCORRECTABLE" in run.results("fail")[0]["message"]


@pytest.mark.parametrize("capability, kernels", [("70", KERNELS - {"solve_matrix"}), ("75", KERNELS), ("120", KERNELS)])
def test_matrix_units_are_tested_from_turing_on(selftest, capability, kernels):
    run = selftest(count=1, STAND_IN_CAPABILITY=capability)
    assert run.launches == {(0, name) for name in kernels} and {(0, "compute-test"), (0, "stress")} <= run.cells("pass")
    assert ((0, "compute-test") in run.cells("skip")) == (kernels != KERNELS)


def test_linked_gpus_that_the_driver_keeps_apart_are_not_passed(selftest):
    run = selftest(count=2, code=3, STAND_IN_NO_PEERS="1")
    assert run.cells("unknown") == {(0, "peer-copy"), (1, "peer-copy")} and not run.copies


@pytest.mark.parametrize("gpus, words", [("", "CUDA_ERROR_NO_DEVICE"),
                                         ("GPU-12345670-aaaa-bbbb-cccc-000000000000,0000:1B:00.0,0", "0000:1B:00.0")])
def test_a_driver_that_shows_no_gpu_or_another_gets_no_work(selftest, gpus, words):
    run = selftest(count=1, code=3, STAND_IN_GPUS=gpus)
    assert not run.launches and not run.cells("fail", "pass")
    assert any(words in each["message"] for each in run.results("unknown"))
