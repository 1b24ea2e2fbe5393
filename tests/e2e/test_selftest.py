"""`selftest` on simulated nodes, whose GPUs run the real kernels on the CPU."""
import contextlib
import json
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest
from faulty_node import FaultyNode
from pinning import Runs
from support import SELFTEST_CHECKS, is_running, need_namespaces, wait_for
from terminal_rig import terminal

PATIENT = ("--read-timeout", 60)


def problems(report):
    return [(each["check"], each["verdict"], each["gpus"]) for each in report["results"]
            if each["verdict"] not in ("pass", "skip")]


def messages(report):
    return " | ".join(each["message"] for each in report["results"])


@pytest.fixture
def node(gpuward, simulated):
    return FaultyNode(gpuward, simulated("--node", "idle"))


class Stressing:
    """A self-test of GPUs 0 to 2 that has reached its stress."""

    def __init__(self, node, *words, duration):
        command = [node.gpuward.path, "--root", node.root, *PATIENT, "--json", "selftest", "--gpus", "0-2",
                   "--duration", duration, *words]
        self.process = subprocess.Popen(list(map(str, command)), env=node.gpuward.environment, text=True,
                                        stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        assert any("stress" in line for line in self.process.stderr)
        pid = self.process.pid
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        # They were started in the order of their GPUs, and the kernel lists them so.
        self.children = [int(each) for each in children if Path(f"/proc/{each}/comm").read_text() == "gpuward-test\n"]
        assert len(self.children) == 3

    def report(self, code):
        output = self.process.communicate(timeout=120)[0]
        assert self.process.returncode == code, output
        assert not any(map(is_running, self.children))
        return json.loads(output)


@pytest.fixture
def stressing(node):
    with contextlib.ExitStack() as ending:
        def start(*words, duration=3):
            run = Stressing(node, *words, duration=duration)
            ending.enter_context(run.process)
            ending.callback(run.process.kill)
            return run
        yield start


@pytest.mark.parametrize("kind", ["mi210", "mi300x", "mi300a", "radeon", "apu", "sriov", "hygon", "nvidia", "mixed"])
def test_a_healthy_node_passes(gpuward, kind):
    report = gpuward.json(*PATIENT, "demo", "--node", kind, "selftest")
    of_the_host = () if kind in ("radeon", "apu") else ("host",)
    assert tuple(dict.fromkeys(each["check"] for each in report["results"])) == SELFTEST_CHECKS + of_the_host
    passed = {each["check"] for each in report["results"] if len(each["gpus"]) == len(report["inventory"])
              and each["verdict"] == "pass"}
    assert passed >= set(SELFTEST_CHECKS) - {"peer-copy"}
    assert (report["level"], report["simulated"], report["verdict"]) == ("quick", True, "pass")


@pytest.mark.parametrize("kind", ["mi210", "nvidia"])
@pytest.mark.parametrize("fault", SELFTEST_CHECKS)
def test_each_fault_fails_its_own_check_on_its_own_gpu(gpuward, kind, fault):
    struck, = (each["gpu"] for each in gpuward.json("demo", "--node", kind, "--list")["faults"]
               if each["name"] == fault)
    report = gpuward.json(*PATIENT, "demo", "--node", kind, "--fault", fault, "selftest", code=2)
    assert {(check, verdict, *gpus) for check, verdict, gpus in problems(report)} == {(fault, "fail", struck)}


def test_a_wrong_word_comes_with_its_address_and_bit(gpuward):
    text = gpuward("demo", "--fault", "memory-test", "selftest", "--gpus", 3, code=2).stdout
    address, found, expected = (int(each, 16) for each in re.search(
        r"address (\w+) had (\w+) in place of (\w+) \(bit 17\)", text).groups())
    assert found ^ expected == 1 << 17 and expected == address ^ (2**64 - 1)


def test_every_linked_pair_is_copied_both_ways(gpuward):
    speeds = gpuward.json("demo", "selftest")["speeds"]
    hives = [range(4), range(4, 8)]
    assert sorted((each["gpu"], each["peer"]) for each in speeds if each["check"] == "peer-copy") == [
        (one, other) for hive in hives for one in hive for other in hive if one != other]
    assert all(each.get("gb_per_s", 0) + each.get("top_per_s", 0) > 0 for each in speeds)


def test_one_bad_link_names_both_of_its_ends(gpuward):
    report = gpuward.json("demo", "--fault", "peer-copy", "selftest", "--gpus", "0,1,4", code=2)
    assert problems(report) == [("peer-copy", "fail", [0, 1])]
    assert [each["gpus"] for each in report["results"] if each["verdict"] == "skip"] == [[4]]


def test_partitions_are_each_tested_and_share_their_devices_links(gpuward):
    report = gpuward.json(*PATIENT, "demo", "--node", "mi300x-cpx", "--fault", "peer-copy", "selftest",
                          "--gpus", "0,1,8,9,16", code=2)
    assert problems(report) == [("peer-copy", "fail", [8, 9])]
    assert [each["gpu"] for each in report["speeds"] if each["check"] == "memory-test"] == [0, 1, 8, 9, 16]


def test_the_full_level_walks_a_bit_through_every_place(gpuward):
    assert "held 204 patterns" in messages(gpuward.json("demo", "selftest", "--gpus", 0, "--level", "full"))


def test_a_slow_gpu_warns_beside_a_twin_and_fails_only_below_a_floor(gpuward, config):
    slow = "demo", "--fault", "slow", "selftest"
    assert problems(gpuward.json(*slow, "--gpus", "0-2", code=1)) == [
        (check, "warn", [0]) for check in SELFTEST_CHECKS
        for _ in range({"compute-test": 4, "host-copy": 2}.get(check, 1))]
    gpuward(*slow, "--gpus", 0)

    floor = config('[models."MI210".host-copy]\nmin_gb_per_s = 20\n')
    report = gpuward.json(*floor, *slow, "--gpus", "0,4", code=2)
    assert {(check, *gpus) for check, verdict, gpus in problems(report) if verdict == "fail"} == {("host-copy", 0)}
    gpuward("demo", "check")


def test_a_board_that_has_become_slow_warns_until_that_is_accepted(node):
    node.run("selftest", "--gpus", 0)
    (node.root / "simulated-flaws").write_text(f"{node.ids[0]} slow\n")
    for _ in range(4):
        assert "of this board's earlier" in messages(node.json("selftest", "--gpus", 0, code=1))
    node.run("check", "--ack", "memory-test", "--gpus", 0)
    assert {check for check, *_ in problems(node.json("selftest", "--gpus", 0, code=1))} == {
        "compute-test", "host-copy", "stress"}
    node.fit_board(0, ("1234567890abcdef", "new"))
    node.run("selftest", "--gpus", 0)


def test_a_gpu_in_use_is_refused_and_the_rest_are_tested(gpuward, node):
    report = gpuward.json("demo", "--fault", "processes", "selftest", "--gpus", "6,7", code=3)
    assert problems(report) == [(check, "unknown", [7]) for check in SELFTEST_CHECKS] and "in use" in messages(report)
    assert {each["gpu"] for each in report["speeds"]} == {6}
    with Runs(gpuward, node.root).hold("--gpus", 2):
        assert "under a lease" in messages(node.json("selftest", "--gpus", 2, code=3))


def test_a_gpu_that_is_being_reset_is_refused(gpuward):
    report = gpuward.json("demo", "--fault", "resetting", "selftest", "--gpus", 6, code=3)
    assert "it is being reset" in messages(report) and report["speeds"] == []


def test_only_the_callers_own_gpus_are_tested(node):
    variables = {"ROCR_VISIBLE_DEVICES": "3,0"}
    own = sorted(gpu["index"] for gpu in node.gpus if gpu["hip_index"] in (0, 3))
    assert sorted({each["gpu"] for each in node.json("selftest", env=variables)["speeds"]}) == own
    assert "outside this process's own set" in node.run("selftest", "--gpus", 7, env=variables, code=3).stderr


def test_a_saved_real_node_is_not_tested(gpuward, stand_in):
    report = gpuward.json("--root", stand_in("mi210", procs=0), "selftest", code=3)
    assert "not this machine's GPUs" in messages(report) and report["speeds"] == []


def test_root_loads_no_runtime_that_another_user_could_have_changed(gpuward, shared, stand_in, tmp_path, config):
    need_namespaces()
    library = tmp_path / "rocm/lib/libamdhip64.so.7"

    def complaint(*words):
        report = gpuward.json(*words, "selftest", "--gpus", "0,1", env={"ROCM_PATH": str(tmp_path / "rocm")}, code=3,
                              prefix=[shared / "tools/on-node", "--live", stand_in("mi210", procs=0)])
        assert [each["verdict"] for each in report["results"][:1]] == ["unknown"] and report["speeds"] == []
        return report["results"][0]["message"]
    assert complaint() == "the test itself is in doubt, since there is no runtime: libamdhip64.so is not installed"
    library.parent.mkdir(parents=True)
    library.write_text("no library")
    assert f"{library}: file too short" in complaint()
    os.chown(library.parent, 65534, 65534)
    assert f"another user could have changed {library}" in complaint()
    assert "file too short" in complaint(*config(f'[selftest]\nruntime_folder = "{library.parent}"\n'))
    assert "must start with a slash" in complaint(*config('[selftest]\nruntime_folder = "."\n'))


def test_the_gpus_are_leased_meanwhile_and_an_interruption_keeps_the_results(node, stressing):
    run = stressing(duration=600)
    assert [lease["gpus"] for lease in node.json("status")["leases"]] == [[0, 1, 2]]
    node.run("run", "--gpus", 1, "--", "true", code=125)
    run.process.send_signal(signal.SIGINT)
    report = run.report(3)
    assert [(each["check"], each["verdict"]) for each in report["results"]] == list(
        zip(SELFTEST_CHECKS, ["pass"] * 3 + ["unknown"] * 2)) + [("host", "pass")]
    assert "interrupted" in messages(report) and node.json("status")["leases"] == []


def test_a_gpu_whose_only_peer_failed_is_not_said_to_have_no_link(gpuward):
    report = gpuward.json("demo", "--fault", "memory-test", "selftest", "--gpus", "2,3", code=2)
    assert "the GPUs that it is linked to took no part" in messages(report) and "no XGMI" not in messages(report)


def test_an_interruption_leaves_the_links_of_a_gpu_without_stress_unknown(node, stressing, config):
    (node.root / "sys/bus/pci/devices" / node.ids[0] / "product_name").write_text("Spared\n")
    run = stressing(*config("models.Spared.stress.enabled = false"), duration=600)
    run.process.send_signal(signal.SIGINT)
    assert ("peer-copy", "unknown", [0, 1, 2]) in problems(run.report(3))


def test_it_ends_when_nobody_is_left_to_read_its_report(node, stressing):
    run = stressing(duration=600)
    run.process.stdout.close()
    run.process.wait(timeout=120)
    assert not any(map(is_running, run.children)) and node.json("status")["leases"] == []


def test_nothing_outlives_a_self_test_that_is_killed(node, stressing):
    run = stressing(duration=600)
    run.process.kill()
    wait_for(lambda: not any(map(is_running, run.children)), "its processes to end")
    assert node.json("status")["leases"] == []


@pytest.mark.parametrize("sent, verdict, words", [
    (signal.SIGSEGV, "fail", "ended by signal 11"), (signal.SIGSTOP, "fail", "it hung"),
    (signal.SIGKILL, "unknown", "ended by signal 9")])
def test_a_crash_or_hang_costs_one_gpus_result(stressing, config, sent, verdict, words):
    run = stressing(*config('[selftest]\nhang_after = "5s"\n'))
    os.kill(run.children[1], sent)
    report = run.report(2 if verdict == "fail" else 3)
    assert {tuple(gpus) for *_, gpus in problems(report)} == {(1,)} and ("stress", verdict, [1]) in problems(report)
    assert words in messages(report)
    assert [each["gpu"] for each in report["speeds"] if each["check"] in ("stress", "peer-copy")] == [0, 2, 0, 2]


def test_a_crash_of_every_gpu_puts_the_test_in_doubt(node, stressing):
    run = stressing()
    for child in run.children:
        os.kill(child, signal.SIGSEGV)
    assert "the test itself is in doubt" in messages(run.report(3))
    node.run("check")


def test_only_faults_that_come_during_the_test_count(node, stressing):
    node.set_errors(0, 2)
    node.hang(0)
    run = stressing()
    node.set_errors(1, 1)
    node.hang(2)
    report = run.report(2)
    assert [(each["rule"], each["verdict"], each["gpus"]) for each in report["results"]
            if each["verdict"] not in ("pass", "skip")] == [("ecc", "fail", [1]), ("kernel-log", "warn", [2])]
    assert "tested despite its earlier failure of ecc" in messages(report)


def test_heat_under_load_fails_the_stress(gpuward):
    report = gpuward.json("demo", "--fault", "temperature", "selftest", "--gpus", "2,3", code=2)
    assert ("stress", "fail", [3]) in problems(report) and "earlier failure" not in messages(report)


def test_wrong_data_stands_until_it_is_acknowledged(node):
    flaws = node.root / "simulated-flaws"
    flaws.write_text(f"{node.ids[3]} compute-test\n")
    node.run("selftest", "--gpus", "2,3", code=2)
    assert any(event["check"] == "compute-test" for event in node.json("history", "--faults")["events"])
    assert "failed compute-test" in node.run("history", "--faults").stdout
    flaws.unlink()
    node.run("selftest", "--gpus", 3)
    node.reboot()
    assert "To accept it as it is: gpuward check --ack compute-test" in node.run("check", "--ack").stdout
    assert {name: each["gpus"] for name, each in node.problems().items()} == {"compute-test": [3]}
    assert "can never have 8 healthy" in node.run("run", "-n", 8, "--", "true", code=125).stderr
    node.run("check", "--ack", "compute-test", "--gpus", 3)
    assert node.problems() == {}
    assert problems(node.json("check", "compute-test", code=3)) == [("compute-test", "unknown", [0, 1, 4, 5, 6, 7])]


def test_a_new_board_has_no_record(node):
    (node.root / "simulated-flaws").write_text(f"{node.ids[3]} memory-test\n")
    node.run("selftest", "--gpus", 3, code=2)
    node.fit_board(3, ("1234567890abcdef", "new"))
    assert node.problems() == {}


def test_return_to_service_acknowledges_only_what_passes(node):
    flaws = node.root / "simulated-flaws"
    flaws.write_text(f"{node.ids[5]} memory-test\n")
    node.set_errors(5, 2)
    words = "check", "--ack", "--after-selftest", "--gpus", 5
    assert "nothing was acknowledged" in node.run(*words, code=2).stderr
    assert set(node.problems()) == {"ecc", "memory-test"}
    flaws.unlink()
    answer = node.json(*words, "--note", "new riser")
    assert {each["check"] for each in answer["accepted"]} == {"ecc", "memory-test"}
    assert (answer["selftest"]["level"], answer["selftest"]["verdict"]) == ("full", "pass")
    assert node.problems() == {}


def test_return_to_service_clears_no_failure_that_it_did_not_test_again(node, config):
    flaws = node.root / "simulated-flaws"
    flaws.write_text(f"{node.ids[1]} peer-copy\n{node.ids[5]} stress\n")
    node.run("selftest", code=2)
    flaws.unlink()
    after = "check", "--ack", "--after-selftest", "quick"
    for gpus in "1", "0,1":
        assert "--after-selftest for the whole node." in node.run(*after, "--gpus", gpus, code=2).stdout
        node.run(*after, "peer-copy", "--gpus", gpus, code=2)
    node.run(*config("checks.stress.enabled = false"), *after, "--gpus", 5)
    node.run(*config("selftest.quick_stress = 0"), *after, "stress", "--gpus", 5, code=2)
    node.run(*after, "ecc", code=2)
    assert set(node.problems()) == {"peer-copy", "stress"}
    node.run(*after, "--gpus", "0-3")
    assert set(node.problems()) == {"stress"}
    node.run(*after, "stress", "--gpus", 5)
    assert node.problems() == {}


def test_return_to_service_acknowledges_nothing_after_a_test_that_did_no_work(node, config):
    node.set_errors(5, 2)
    no_checks = config("".join(f"checks.{check}.enabled = false\n" for check in SELFTEST_CHECKS))
    assert "was not tested" in node.run(*no_checks, "check", "--ack", "--after-selftest", code=3).stderr
    assert set(node.problems()) == {"ecc"}


def test_return_to_service_fails_while_a_fault_is_left(gpuward):
    assert "still fails" in gpuward("demo", "--fault", "kernel-log", "check", "--ack", "--after-selftest", "quick",
                                    code=2).stdout


def test_return_to_service_needs_every_gpu_that_it_acknowledges(gpuward):
    after = "check", "--ack", "--after-selftest", "quick"
    assert "in use" in gpuward("demo", "--fault", "processes", *after, "--gpus", 7, code=3).stdout
    refusal = gpuward(*PATIENT, "demo", "--node", "mi300x-cpx", *after, "--gpus", 1, code=3).stderr
    assert "nothing was acknowledged: GPU 0" in refusal


def test_the_prolog_tests_the_jobs_gpus_by_choice(node):
    (node.root / "simulated-flaws").write_text(f"{node.ids[3]} host-copy\n")
    node.hook("prolog", 7, "3")
    node.hook("epilog", 7, "3", "alice", "--selftest")
    node.hook("prolog", 8, "1,2", "alice", "--selftest")
    node.hook("prolog", 9, "3,4", "alice", "--selftest", "--dry-run")
    assert node.problems() == {}
    log = node.hook("prolog", 9, "3,4", "alice", "--selftest", code=1).stderr
    assert "would drain the node: gpuward: host-copy: GPU 3: " in log


def test_the_prolog_interrupts_a_self_test_that_takes_too_long(node, config):
    no_time = config("slurm.selftest_limit = 0")
    assert "interrupted" in node.hook("prolog", 7, "3", "alice", "--selftest", *no_time).stderr


def test_a_check_can_be_switched_off(gpuward, config):
    off = config("[checks.host-copy]\nenabled = false\n[models.MI210.peer-copy]\nenabled = false\n"
                 "[checks.host]\nenabled = false\n")
    report = gpuward.json(*off, "demo", "--fault", "host-copy,peer-copy", "selftest", "--duration", 0)
    assert [each["verdict"] for each in report["results"]] == ["pass", "pass", "skip", "skip", "skip"]


def test_a_terminal_shows_the_progress_and_the_time_left(gpuward):
    with terminal([gpuward.path, "demo", "selftest", "--gpus", "0", "--duration", "5m"], gpuward.environment) as shown:
        shown.shows("stress on 1 GPU, about ")


@pytest.mark.parametrize("words, message", [
    (["selftest", "--level", "long"], "quick"), (["selftest", "--duration", "8d"], "up to 7d"),
    (["selftest", "--duration", "soon"], "--duration"), (["selftest", "--gpus", "9"], "9"),
    (["selftest", "--gpus", "none"], "no GPU to test"), (["selftest", "ecc"], "ecc"),
    (["check", "--after-selftest"], "goes with --ack"), (["check", "--ack", "--after-selftest", "-n"], "--dry-run")])
def test_wrong_usage_is_explained(gpuward, words, message):
    assert message in gpuward("demo", *words, code=3).stderr
