"""`history` and `job`, on the simulated week and on what a monitor and the hooks record."""
import csv
import json
import subprocess
from datetime import datetime, timedelta, timezone

import pytest
from faulty_node import FaultyNode
from monitor_rig import GIB, pod_cgroup, put, read_records, slurm_cgroup
from support import wait_for

POD = "6f1c2a9e-52d4-4b7a-9c3e-81d0f4a7b265"


@pytest.fixture
def node(gpuward, simulated):
    return FaultyNode(gpuward, simulated("--node", "idle"))


def now():
    return datetime.now(timezone.utc).isoformat()


def kinds(report):
    return [each["kind"] for each in report["conclusions"]]


@pytest.mark.parametrize("job, expected", [
    (41090, []), (41102, ["unused_gpus"]), (41120, ["lagging_rank"]), (41128, ["ecc_error"]), (41131, ["hang"]),
    (41150, ["throttled"]), (41155, ["page_fault"]), (41161, ["oom_kill"]), (41188, []), (41192, ["memory_full"]),
    (41196, []), (41207, ["ecc_error"]), (41213, [])])
def test_each_story_of_the_week_gets_its_conclusion(gpuward, job, expected):
    report = gpuward.json("demo", "job", job)
    assert kinds(report) == expected
    assert [each["suspected"] for each in report["conclusions"]] == [job in (41120, 41131)] * len(expected)
    text = gpuward("demo", "job", job).stdout
    assert ("give no cause" in text) == (not expected)
    assert all(each["message"] in text for each in report["conclusions"])


def test_the_week_is_there_on_every_node_and_writes_nothing(gpuward, tmp_path):
    for kind in gpuward.json("demo", "--list")["nodes"]:
        assert kinds(gpuward.json("demo", "--node", kind["name"], "job", 41207)) == ["ecc_error"]
        assert "reboot" in gpuward("demo", "--node", kind["name"], "history").stdout
    assert not list((tmp_path / "state").iterdir())


@pytest.mark.parametrize("columns", [60, 80, 200])
def test_the_timeline_fits_and_draws_a_gap_apart_from_idle_time(gpuward, columns):
    lines = gpuward("demo", "history", "--since", "115h", "--until", "100h", env={"COLUMNS": str(columns)}).stdout
    (row,) = [line for line in lines.splitlines() if line.startswith("GPU 6 ")]
    assert len(row) <= columns and "".join(dict.fromkeys(row.split()[-1])) == "a.?|"


def test_totals_add_up_the_same_by_user_and_by_job_and_over_parts_of_a_period(gpuward, simulated):
    root = simulated("--with-history")
    middle, end = (datetime.now(timezone.utc) - timedelta(hours=hours) for hours in (60, 1))

    def totals(by, *period):
        return gpuward.json("--root", root, "history", "--by", by, *period)["totals"]

    def seconds(rows):
        return sum(row["gpu_seconds"] for row in rows)

    whole = totals("user", "--since", "8d", "--until", end.isoformat())
    assert seconds(totals("job", "--since", "8d", "--until", end.isoformat())) == pytest.approx(seconds(whole))
    parts = (totals("user", "--since", "8d", "--until", middle.isoformat())
             + totals("user", "--since", middle.isoformat(), "--until", end.isoformat()))
    assert seconds(parts) == pytest.approx(seconds(whole))
    (squatter,) = totals("job", "--job", 41102)
    assert squatter["allocated_gpu_seconds"] == pytest.approx(4 * squatter["gpu_seconds"], rel=0.01)
    assert squatter["idle_gpu_seconds"] == pytest.approx(3 * squatter["gpu_seconds"], rel=0.01)
    period = "--since", "8d", "--until", end.isoformat()
    text = gpuward("--root", root, "history", "--by", "user", *period, "--csv").stdout
    assert [(row["user"], float(row["gpu_seconds"])) for row in csv.DictReader(text.splitlines())] == [
        (row["user"], row["gpu_seconds"]) for row in whole]


@pytest.mark.parametrize("words, complaint", [
    (["--at", "teatime"], "yesterday 02:00"), (["--since", "01/02/2026"], "yesterday 02:00"),
    (["--until", "2026-02-30"], "2026-02-30"), (["--at", "2999-01-01"], "2999"), (["--at", ""], "empty"),
    (["--since", "1h", "--until", "2h"], "after"), (["--at", "1h", "--since", "2h"], "not both"),
    (["--by", "user", "--faults"], "--by"), (["--gpus", "12"], "12"), (["--csv", "--json"], "exclude")])
def test_a_question_that_cannot_be_read_is_refused(gpuward, words, complaint):
    assert complaint in gpuward("demo", "history", *words, code=2).stderr


def test_with_no_history_all_is_a_gap_and_no_job_is_known(node, tmp_path):
    report = node.json("history", "--at", "02:00")
    assert report["holders"] == [] and [gap["ids"] for gap in report["gaps"]] == [node.ids]
    text = node.run("history").stdout
    assert "No monitor was recording" in text and ". idle" not in text
    assert "not in the history" in node.run("job", 7, code=1).stderr
    assert "JobIDRaw" in node.run("job", "7_3", code=2).stderr
    assert not list((tmp_path / "state").iterdir())


def test_who_held_which_gpu_when(node):
    def holders(*words):
        return [(each["slurm_job"] or each["users"], each["ids"], each["end"] is None)
                for each in node.json("history", *words)["holders"]]

    with node.monitor(interval="1h") as monitor:
        node.start(500, {0: GIB, 1: GIB}, slurm_cgroup(7))
        node.start(600, {2: GIB}, uid=1002)
        monitor.sample_now()
        early = now()
        monitor.sample_now()
        node.end(500)
        node.start(601, {3: 2 * GIB}, uid=1002)
        node.end(600)
        monitor.sample_now()
        monitor.sample_now()
        wait_for(lambda: holders("--at", now()) == [(["bob"], [node.ids[3]], True)], "the store to catch up")
        assert node.json("history", "--since", early)["gaps"] == []
        monitor.stop()
    assert holders("--at", early) == [("7", node.ids[:2], False), (["bob"], [node.ids[2]], False)]
    assert holders("--at", early, "--gpus", 3) == []
    assert holders("--user", "bob") == [(["bob"], [node.ids[2]], False), (["bob"], [node.ids[3]], False)]
    assert holders("--job", 7, "--gpus", 1) == [("7", [node.ids[1]], False)]
    assert len(node.json("history")["gaps"]) == 2 and node.json("history", "--at", now())["gaps"]
    assert node.json("job", "--pid", 601)["kind"] == "user" and node.json("job", "--pid", 500)["slurm_job"] == "7"


def test_gpus_that_the_monitor_does_not_watch_or_cannot_see_are_gaps(node):
    with node.monitor("--gpus", "0-3", interval="1h") as monitor:
        monitor.sample_now()
        watched = now()
        monitor.sample_now()
        node.records.rename(node.root / "hidden")
        monitor.sample_now()
        blind = now()
        monitor.sample_now()
        monitor.stop()
    assert [[gap["ids"] for gap in node.json("history", "--at", time)["gaps"]] for time in (watched, blind)] == [
        [node.ids[4:]], [node.ids]]


def test_a_job_is_one_over_all_its_stretches_and_agrees_with_its_records(node, tmp_path):
    put(node.file(0, "gpu_busy_percent"), 80)
    for memory in (GIB, 3 * GIB):
        node.start(500, {0: memory}, slurm_cgroup(7))
        node.run("monitor", "--count", 4, "--interval", "20ms", "--jsonl", tmp_path / "jobs", "--records", "job")
        node.end(500)
    records, report = read_records(tmp_path / "jobs"), node.json("job", "7.0")
    assert len({record["id"] for record in records}) == 2
    assert report["gpu_seconds"] == pytest.approx(sum(record["gpu_seconds"] for record in records), abs=0.002)
    assert (report["start"], report["end"]) == (records[0]["start"], records[1]["end"])
    assert (report["peak_memory_bytes"], report["mean_busy_percent"], report["idle_percent"]) == (3 * GIB, 80, 0)
    assert set(records[0]) - set(report) == {"type", "time", "id"} and len(report["gaps"]) == 1


def test_a_job_too_short_for_any_sample_has_a_record_and_no_claim_about_its_use(node, tmp_path):
    with node.monitor("--jsonl", tmp_path / "jobs", "--records", "job", interval="1h") as monitor:
        wait_for(lambda: not node.json("history", "--at", now())["gaps"], "the monitor to record")
        node.hook("prolog", 7, "0-3")
        node.hook("epilog", 7, "0-3")
        monitor.stop()
    (record,) = read_records(tmp_path / "jobs")
    assert (record["ids"], record["allocated_ids"], record["idle_percent"]) == ([], node.ids[:4], None)
    assert kinds(node.json("job", 7)) == [] and "cannot be judged" in node.run("job", 7).stdout


def test_a_short_job_beside_a_neighbour_that_filled_the_gpu_is_suspected(node):
    node.start(600, {0: 62 * GIB}, slurm_cgroup(6), uid=1002)
    with node.monitor(interval="1h") as monitor:
        wait_for(lambda: node.json("history", "--at", now())["holders"], "the monitor to record")
        for hook in ("prolog", "epilog"):
            node.hook(hook, 7, "0", "alice", "--dry-run")
        monitor.sample_now()
        monitor.stop()
    (conclusion,) = node.json("job", 7)["conclusions"]
    assert conclusion["suspected"] and "job 6 of bob held 62.0 GiB" in conclusion["message"]


def test_an_oom_kill_goes_to_the_job_whose_cgroup_it_was(node):
    for job, gpu in ((7, "0"), (8, "1")):
        node.hook("prolog", job, gpu)
    for pid, cgroup in ((777, slurm_cgroup(7)), (888, "/system.slice/sshd.service")):
        node.log(f"oom-kill:constraint=CONSTRAINT_NONE,nodemask=(null),cpuset=/,mems_allowed=0,global_oom,"
                 f"task_memcg={cgroup},task=loader,pid={pid},uid=1001",
                 f"Out of memory: Killed process {pid} (loader) total-vm:9kB, anon-rss:7kB, file-rss:0kB, "
                 "shmem-rss:0kB, UID:1001 pgtables:1kB oom_score_adj:0")
    log = node.root / "dev/kmsg"
    lines = log.read_text().splitlines(True)
    log.write_text("".join("6" + line[1:] if "oom-kill:" in line else line for line in lines))
    for job, gpu in ((7, "0"), (8, "1")):
        node.hook("epilog", job, gpu)
    assert [kinds(node.json("job", job)) for job in (7, 8)] == [["oom_kill"], []]
    assert "888" not in json.dumps([each["message"] for each in node.json("history")["events"]])


def test_an_allocation_whose_epilog_never_came_ends_at_a_reboot_or_the_next_job(node):
    node.hook("prolog", 7, "0")
    node.hook("prolog", 8, "1")
    node.hook("prolog", 9, "0")
    assert [node.json("job", job)["end"] is None for job in (7, 8, 9)] == [False, True, True]
    node.reboot()
    node.problems()
    assert [(node.json("job", job)["end"] is None, node.json("job", job)["finished"]) for job in (8, 9)] == [
        (False, False)] * 2


def test_a_lease_that_is_never_used_has_a_record(node, gpuward, tmp_path):
    with node.monitor("--jsonl", tmp_path / "jobs", "--records", "job", interval="1h") as monitor:
        with subprocess.Popen([gpuward.path, "--root", node.root, "run", "--gpus", "2", "--", "cat"],
                              stdin=subprocess.PIPE, env=gpuward.environment):
            wait_for(lambda: node.json("status")["leases"], "the lease")
            monitor.sample_now()
            monitor.sample_now()
        wait_for(lambda: not node.json("status")["leases"], "the lease to end")
        monitor.sample_now()
        monitor.stop()
    (record,) = read_records(tmp_path / "jobs")
    assert (record["ids"], record["allocated_ids"], record["idle_percent"]) == ([], [node.ids[2]], 100)


def test_pods_and_containers_are_found_by_name_or_by_the_start_of_their_id(node):
    node.name_pod("research", "vllm-0", POD)
    node.start(500, {0: GIB}, pod_cgroup(POD, "1" * 64))
    for pid, container in ((501, "ab" * 32), (502, "ac" * 32)):
        node.start(pid, {1: GIB}, f"/system.slice/docker-{container}.scope")
    node.run("monitor", "--count", 2, "--interval", "20ms")
    assert {node.json("job", "--pod", name)["pod_uid"] for name in ("vllm-0", "research/vllm-0", POD[:8])} == {POD}
    report = node.json("job", "--container", "AB")
    assert (report["container_id"], report["neighbours"][0]["container_id"]) == ("ab" * 32, "ac" * 32)
    assert "fits both" in node.run("job", "--container", "a", code=2).stderr


def test_names_and_notes_stay_text(node):
    node.hook("prolog", 7, "0", "=cmd\x1b[2J")
    node.log("[gfxhub0] no-retry page fault (src_id:0 ring:24 vmid:8 pasid:32771)",
             " for process a\\x1b[2J\\xff pid 5 thread a pid 5)", gpu=0)
    node.run("check", "--ack", "--note", "x\x1b[2J\ny")
    node.hook("epilog", 7, "0")
    for words in (["history"], ["history", "--faults"], ["history", "--by", "user"], ["history", "--csv"], ["job", 7]):
        assert "\x1b" not in node.run(*words).stdout
    assert next(csv.DictReader(node.run("history", "--csv").stdout.splitlines()))["users"].startswith("'=")
    assert node.json("history", "--faults")["events"][-1]["message"].endswith("x\x1b[2J\ny")


def test_memory_that_comes_back_late_is_no_neighbours(node):
    node.hook("prolog", 7, "0")
    with node.monitor(interval="1h") as monitor:
        node.start(500, {0: 59 * GIB}, slurm_cgroup(7))
        put(node.file(0, "mem_info_vram_used"), 59 * GIB)
        monitor.sample_now()
        node.end(500)
        for _ in range(4):
            monitor.sample_now()
        monitor.stop()
    assert kinds(node.json("job", 7)) == []


def test_a_fault_in_anothers_work_or_of_an_unseen_process_is_only_suspected(node):
    node.hook("prolog", 9, "1")
    node.start(500, {0: GIB}, slurm_cgroup(7))
    node.start(600, {0: GIB}, slurm_cgroup(8), uid=1002)
    node.start(700, {1: GIB}, slurm_cgroup(9))
    with node.monitor(interval="1h") as monitor:
        monitor.sample_now()
        node.hang(0, "python3", 500)
        node.page_fault(1, 999)
        monitor.sample_now()
        monitor.sample_now()
        monitor.stop()
    own, beside, unseen = (node.json("job", job)["conclusions"][0] for job in (7, 8, 9))
    assert (own["suspected"], beside["suspected"], unseen["suspected"]) == (False, True, True)
    assert "job 7 of alice" in beside["message"]


def test_a_job_that_a_reboot_ended_is_told_so_and_its_use_stays_unknown(node):
    node.hook("prolog", 7, "0")
    node.reboot()
    node.problems()
    assert kinds(node.json("job", 7)) == ["reboot"]
    assert node.json("history", "--by", "job")["totals"][0]["gpu_seconds"] is None


def test_a_reboot_is_not_forgotten_when_the_job_is_requeued_onto_the_same_node(node):
    node.hook("prolog", 7, "0")
    node.reboot()
    for hook in "prolog", "epilog":
        node.hook(hook, 7, "0")
    job = node.json("job", 7)
    assert kinds(job) == ["reboot"] and job["down_after"] <= job["restarted"] <= job["last_run_start"]


def test_a_time_from_the_table_and_a_period_that_is_not_over_can_be_typed(gpuward):
    row = next(line for line in gpuward("demo", "history").stdout.splitlines() if "job 41196" in line)
    shown = " ".join(row.split()[4:8])
    assert "41196" in gpuward("demo", "history", "--since", shown, "--gpus", 0).stdout
    since, until = ((datetime.now() + timedelta(hours=hours)).strftime("%H:%M") for hours in (-2, 2))
    assert gpuward.json("demo", "history", "--since", since, "--until", until, "--job", "41213.0")["holders"]
    assert "No such user or job" in gpuward("demo", "history", "--user", "nobdy").stdout


def test_the_weeks_acknowledged_incidents_still_count(gpuward):
    (board,) = gpuward.json("demo", "history", "--faults", "--gpus", 2)["boards"]
    assert (board["incidents"], board["counted_incidents"]) == (2, 2)


def test_no_job_of_the_week_is_left_on_a_node_without_work(gpuward):
    assert "still there" in gpuward("demo", "job", 41207).stdout
    assert "still there" not in gpuward("demo", "--node", "idle", "job", 41207).stdout


def test_a_history_that_replaces_the_week_is_named(gpuward):
    assert "GPUWARD_STATE_DIR" not in gpuward("demo", "job", 1, code=1).stderr
    gpuward("demo", "--fault", "ecc", "check", code=2)
    assert "GPUWARD_STATE_DIR replaces the simulated week" in gpuward("demo", "job", 41207, code=1).stderr
