"""Faults stay until they are dealt with, and `recurrence` counts them."""
import subprocess

import pytest
from faulty_node import FaultyNode
from monitor_rig import GIB, pod_cgroup, read_records, slurm_cgroup

HOUR = 3600


@pytest.fixture
def node(gpuward, simulated):
    made = FaultyNode(gpuward, simulated("--node", "idle"))
    assert made.problems() == {}
    return made


def fail_and_reboot(node, gpu, times):
    for _ in range(times):
        node.set_errors(gpu, 1)
        assert node.problems()["ecc"]["verdict"] == "fail"
        node.reboot()


def test_an_error_after_a_driver_reload_is_not_hidden_by_the_old_acknowledgement(node):
    node.set_errors(5, 1)
    node.run("check", "--ack")
    node.set_errors(5, 0)
    assert node.problems() == {}
    node.set_errors(5, 1)
    assert node.problems()["ecc"]["ids"] == [node.ids[5]]


def test_acknowledgements_made_at_once_are_all_kept(node, gpuward):
    for gpu in range(8):
        node.set_errors(gpu, 1)
    runs = [subprocess.Popen([gpuward.path, "--root", node.root, "check", "--ack", "--gpus", str(gpu)],
                             env=gpuward.environment, stdout=subprocess.DEVNULL) for gpu in range(8)]
    assert [run.wait() for run in runs] == [0] * 8
    assert node.problems() == {}
    assert [board["incidents"] for board in node.json("history", "--faults")["boards"]] == [1] * 8


@pytest.mark.parametrize("ending", ["acknowledgement", "reboot"])
def test_a_logged_fault_outlasts_the_ring_buffer(node, ending):
    node.log("GPU reset(1) failed", gpu=3)
    before = node.problems()["kernel-log"]
    node.wrap_log()
    assert node.problems() == {"kernel-log": before} and before["verdict"] == "fail"
    node.run("check", "--ack", "kernel-log") if ending == "acknowledgement" else node.reboot()
    assert node.problems() == {}


def test_a_flood_of_other_faults_does_not_push_one_out(node):
    node.log("GPU reset(1) failed", gpu=3)
    for pid in range(300):
        node.page_fault(3, 5000 + pid)
    node.problems()
    node.wrap_log()
    assert node.problems()["kernel-log"]["rule"] == "reset-failed"
    assert [event["count"] for event in node.json("history", "--faults")["events"]] == [1, 300]


def test_a_caller_who_cannot_read_the_log_still_sees_what_is_on_record(node):
    node.log("GPU reset(1) failed", gpu=3)
    node.problems()
    (node.root / "dev/kmsg").unlink()
    assert node.problems()["kernel-log"]["ids"] == [node.ids[3]]
    assert node.run("env", "-n", 8, code=None).returncode != 0


def test_a_hang_that_was_seen_before_its_cure_ends_as_a_warning(node):
    node.log("ring sdma0 timeout, signaled seq=1, emitted seq=3", "GPU reset begin!", gpu=3, ago_s=40)
    assert node.problems()["kernel-log"]["verdict"] == "fail"
    node.log("GPU reset(1) succeeded!", gpu=3)
    node.problems()
    node.wrap_log()
    assert node.problems()["kernel-log"]["verdict"] == "warn"


def test_a_saved_log_is_not_remembered(node, tmp_path):
    (tmp_path / "log").write_text(f"[ 12.0] amdgpu {node.ids[3]}: amdgpu: GPU reset(1) failed\n")
    assert "kernel-log" in node.problems("--kernel-log", tmp_path / "log")
    assert node.problems() == {} and node.json("history", "--faults")["events"] == []


def test_a_gpu_that_vanishes_under_the_monitor_fails_by_name(node, tmp_path):
    with node.monitor("--jsonl", tmp_path / "log", "--records", "check", interval="1h") as monitor:
        monitor.sample_now()
        node.unplug(4)
        monitor.sample_now()
        monitor.stop()
    lost = [record for record in read_records(tmp_path / "log") if record["rule"] == "lost"]
    assert [(record["verdict"], record["ids"]) for record in lost] == [("fail", [node.ids[4]])]
    assert [event["kind"] for event in node.json("history", "--faults", "--gpus", node.ids[4])["events"]] == ["loss"]


def test_a_monitor_without_a_store_misses_a_gpu_too(node):
    with node.monitor(interval="1h", env={"GPUWARD_STATE_DIR": ""}) as monitor:
        monitor.sample_now()
        node.unplug(4)
        monitor.sample_now()
        assert monitor.metrics().value("gpuward_check_problem", check="gpu-count", gpu=node.ids[4], verdict="fail")


def test_a_lost_gpu_is_missed_after_a_reboot_until_that_is_acknowledged_by_name(node):
    node.unplug(7)
    node.reboot()
    assert node.problems("gpu-count")["gpu-count"]["ids"] == [node.ids[7]]
    assert node.problems("gpu-count", "--expect-gpus", 7) == {}
    node.run("check", "--ack")
    assert "gpu-count" in node.problems()
    node.run("check", "--ack", "gpu-count")
    assert node.problems("gpu-count") == {}


def test_a_driver_reload_loses_no_board(gpuward, node, simulated):
    gpuward("--root", simulated("--node", "idle", "--fault", "gpu-count"), "check", code=2)
    assert node.problems() == {}
    assert [board["incidents"] for board in node.json("history", "--faults")["boards"]] == [0] * 8


def test_three_incidents_fail_across_reboots_until_named(node):
    fail_and_reboot(node, 5, 2)
    assert node.problems() == {}
    fail_and_reboot(node, 5, 1)
    (found,) = node.problems().values()
    assert (found["check"], found["verdict"], found["ids"], found["value"]) == ("recurrence", "fail", [node.ids[5]], 3)
    assert node.board(5)[1] in found["message"] and node.run("env", "-n", 8, code=None).returncode != 0
    node.run("check", "--ack")
    node.run("check", "--ack", "--gpus", 5)
    node.run("check", "--ack", "recurrence", "--gpus", 4)
    assert list(node.problems()) == ["recurrence"]
    node.run(*found["action"].split("run gpuward ")[-1].rstrip(".").split())
    assert node.problems() == {}
    fail_and_reboot(node, 5, 1)
    assert node.problems() == {}


def test_incidents_count_across_acknowledgements_and_losses_count_too(node):
    for count in (1, 2):
        node.set_errors(5, count)
        node.run("check", "--ack")
    plug_in = node.unplug(5)
    node.problems()
    plug_in()
    assert node.problems()["recurrence"]["value"] == 3


def test_a_burst_with_its_lines_in_the_log_is_one_incident(node):
    for count in range(1, 6):
        node.log(f"{count} uncorrectable hardware errors detected in umc block", gpu=5)
        node.problems("kernel-log")
        node.set_errors(5, count)
        assert "recurrence" not in node.problems()
    assert node.json("history", "--faults", "--gpus", 5)["boards"][0]["incidents"] == 1


def test_a_boards_record_follows_it_and_a_replacement_starts_clean(node):
    fail_and_reboot(node, 5, 3)
    bad, good = node.board(5), node.board(1)
    node.fit_board(5, good)
    node.fit_board(1, bad)
    assert node.problems()["recurrence"]["ids"] == [node.ids[1]]
    incidents = [[event["incident"] for event in node.json("history", "--faults", "--gpus", gpu)["events"]].count(True)
                 for gpu in (1, 5)]
    assert incidents == [3, 0]
    node.fit_board(1, ("00000000000abcde", "692200000001"))
    assert node.problems() == {}
    (removed,) = node.json("history", "--faults", "--gpus", bad[1])["boards"]
    assert (removed["present"], removed["incidents"]) == (False, 3)


@pytest.mark.parametrize("users, fails", [((1001, 1001, 1001), False), ((1001, 1002, 1001), True)])
def test_three_hangs_fail_unless_all_were_one_users(node, users, fails):
    for number, uid in enumerate(users):
        node.start(500 + number, {2: GIB}, slurm_cgroup(number + 1), uid=uid, name=b"prog%d" % number)
        node.hang(2, f"prog{number}", 500 + number)
        node.problems()
        node.end(500 + number)
    assert ("recurrence" in node.problems()) == fails


def test_the_hooks_know_whose_hang_it_was_after_its_process_has_gone(node):
    for job in range(1, 5):
        node.hook("prolog", job, "2")
        node.hang(2, f"prog{job}", 500 + job)
        node.hook("epilog", job, "2")
    node.hook("prolog", 5, "2", "bob")
    node.hang(2)
    assert "would drain the node: gpuward: recurrence: GPU 2" in node.hook("epilog", 5, "2", "bob", code=1).stderr


@pytest.mark.parametrize("apart_s, fails", [(HOUR, True), (13 * HOUR, False)])
def test_hangs_of_nobody_fail_where_three_fall_within_a_day(gpuward, simulated, apart_s, fails):
    node = FaultyNode(gpuward, simulated("--node", "idle"))
    for number in reversed(range(5)):
        node.hang(2, ago_s=100 + number * apart_s)
    assert ("recurrence" in node.problems()) == fails


def test_neither_resets_alone_nor_one_hang_in_many_words_recur(node):
    for _ in range(5):
        node.log("GPU reset begin!", "GPU reset(1) succeeded!", gpu=1)
        node.log("ring sdma0 timeout, signaled seq=1, emitted seq=3", "qcm fence wait loop timeout expired", gpu=2)
    node.log("GPU reset begin!", "GPU reset(1) succeeded!", gpu=2)
    assert list(node.problems()) == ["kernel-log"]


def test_the_limits_can_be_set_and_the_history_switched_off(node, tmp_path):
    config = tmp_path / "config.toml"
    config.write_text("[history]\nenabled = false\n")
    node.set_errors(5, 1)
    assert list(node.problems("--config", config)) == ["ecc"]
    assert node.json("history", "--faults")["events"] == []
    config.write_text("[checks.recurrence]\nmax_failures = 0\n")
    assert set(node.problems("--config", config)) == {"ecc", "recurrence"}


def test_a_page_fault_is_told_only_under_its_own_job(node):
    node.hook("prolog", 1, "2")
    node.page_fault(2, 500)
    node.problems()
    assert "page fault" in node.hook("epilog", 1, "2").stderr
    assert "page fault" not in node.hook("prolog", 2, "2").stderr + node.hook("epilog", 2, "2").stderr
    assert [[each["kind"] for each in node.json("job", job)["conclusions"]] for job in (1, 2)] == [["page_fault"], []]


def test_a_finding_is_recorded_when_it_begins(gpuward, simulated):
    healthy, hot = simulated("--node", "idle"), simulated("--node", "idle", "--fault", "temperature")
    for root in (hot, hot, healthy, hot):
        gpuward("--root", root, "check", "temperature", code=None)
    events = gpuward.json("--root", hot, "history")["events"]
    assert [(each["verdict"], each["count"]) for each in events if each["rule"] == "junction"] == [("fail", 2)]


def test_a_board_is_missed_when_another_has_taken_its_address(node):
    serial, last = node.board(6)[1], node.board(7)
    node.unplug(7)
    node.fit_board(6, last)
    node.reboot()
    assert serial in node.problems("gpu-count")["gpu-count"]["message"]


def test_a_loss_that_outlasts_a_reboot_is_one_incident(node):
    for expected in (1, 2):
        node.log("device lost from bus!", gpu=5)
        node.problems()
        plug_in = node.unplug(5)
        for step in (node.reboot, plug_in):
            step()
            node.problems()
        assert node.json("history", "--faults", "--gpus", 5)["boards"][0]["counted_incidents"] == expected


def test_clearing_one_boards_incidents_leaves_the_others(node):
    fail_and_reboot(node, 1, 2)
    fail_and_reboot(node, 5, 3)
    node.run("check", "--ack", "recurrence")
    fail_and_reboot(node, 1, 1)
    assert node.problems()["recurrence"]["ids"] == [node.ids[1]]
    (cleared,) = node.json("history", "--faults", "--gpus", 5)["boards"]
    assert (cleared["incidents"], cleared["counted_incidents"]) == (3, 0)


@pytest.mark.parametrize("users, code", [(("alice",) * 3, 0), (("alice", "bob", "carol"), 1)])
def test_an_epilog_without_a_prolog_knows_whose_hang_it_was(node, users, code):
    for job, user in enumerate(users, 1):
        node.hang(2, *(("python3", 500 + job) if code else ()))
        node.hook("epilog", job, "2", user, code=code if job == 3 else 0)
    report = node.json("job", 2)
    assert [each["kind"] for each in report["conclusions"]] == ["gpu_reset"] and len(report["events"]) == 3
    assert report["duration_s"] is report["gpu_seconds"] is None and "GPU 2 " in report["conclusions"][0]["message"]


def test_one_hang_of_nobody_does_not_make_a_users_hangs_the_boards(node):
    for job in (1, 2):
        node.hook("prolog", job, "2")
        node.hang(2)
        node.hook("epilog", job, "2")
    node.hang(2)
    assert "recurrence" not in node.problems()


def test_pods_that_run_as_root_count_by_their_namespace(node):
    for number in range(3):
        pod = f"6f1c2a9e-52d4-4b7a-9c3e-81d0f4a7b26{number}"
        node.name_pod(f"team{number}", "train", pod)
        node.start(500 + number, {2: GIB}, pod_cgroup(pod, "1" * 64), uid=0)
        node.hang(2, "python3", 500 + number)
        found = node.problems()
        node.end(500 + number)
    assert found["recurrence"]["verdict"] == "fail"


def test_an_error_after_a_job_has_left_is_not_put_to_it(node):
    with node.monitor(interval="1h") as monitor:
        node.start(500, {5: GIB}, slurm_cgroup(7))
        monitor.sample_now()
        node.end(500)
        monitor.sample_now()
        monitor.sample_now()
        monitor.stop()
    node.set_errors(5, 1)
    node.problems()
    assert node.json("history", "--faults")["events"][0]["slurm_job"] is None
    assert node.json("job", 7)["conclusions"] == []
