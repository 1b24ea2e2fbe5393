"""Accounts across crashes, outages, a second monitor and a clock that jumps."""
import collections
import contextlib
import random
import signal
import time

import pytest
from monitor_rig import GIB, Node, put, read_records, running, slurm_cgroup
from otlp_rig import Collector, attributes, decode
from store_rig import WallClock, change, is_whole, query, uses
from support import wait_for

DAY = 24 * 3600


@pytest.fixture
def node(gpuward, simulated):
    return Node(gpuward, simulated("--node", "idle"))


@pytest.fixture
def state(tmp_path):
    return tmp_path / "state"


@pytest.fixture
def jobs_file(tmp_path):
    return tmp_path / "jobs.jsonl"


def begin(node, job):
    node.start(1000 + job, {job % 8: GIB}, slurm_cgroup(job))


def run_job(node, job, *monitors):
    for step in lambda: begin(node, job), lambda: node.end(1000 + job):
        step()
        for monitor in monitors:
            monitor.pass_samples()


def stored_until(state, job):
    return max((row["end"] / 1000 for row in uses(state, job, are_open=True)), default=0)


def assert_agrees(records, stretches):
    assert sorted(int(record["id"].rpartition("-")[2], 16) for record in records) == [row["id"] for row in stretches]
    for record, row in zip(sorted(records, key=lambda record: record["id"]), stretches):
        assert (record["slurm_job"], record["finished"]) == (row["name"], row["finished"])
        assert record["gpu_seconds"] == pytest.approx(row["gpu_ms"] / 1000, abs=0.001)


def assert_no_overlap(stretches):
    ends = collections.defaultdict(int)
    for row in sorted(stretches, key=lambda row: (row["start"], row["end"])):
        assert ends[row["name"]] <= row["start"] <= row["end"], dict(row)
        ends[row["name"]] = row["end"]


def test_200_kills_leave_a_whole_store_and_each_record_once(gpuward, node, state, jobs_file, record_property):
    chance, present, most_lost, billed = random.Random(1), [], 0, 0
    words = ["--root", node.root, "monitor", "--interval", "0.005", "--jsonl", jobs_file, "--records", "job"]
    began = time.time()
    begin(node, 0)
    for life in range(1, 201):
        started = time.time()
        with running(gpuward, *words) as monitor:
            # The other lives end while the monitor starts, makes the store or takes over.
            lives_to_record = life > 10 and chance.random() < 0.6
            if lives_to_record:
                wait_for(lambda: stored_until(state, 0) >= started, "the first commit")
            if present and chance.random() < 0.6:
                node.end(1000 + present.pop(chance.randrange(len(present))))
            if len(present) < 5:
                begin(node, life)
                present.append(life)
            time.sleep(chance.uniform(0, 0.06))
            assert monitor.process.poll() is None, monitor.errors
            killed = time.time()
        if not (state / "history.db").exists():
            continue
        assert is_whole(state), life
        if lives_to_record:
            most_lost = max(most_lost, killed - stored_until(state, 0))
        total = sum(row["gpu_ms"] for row in [*uses(state, 0), *uses(state, 0, are_open=True)]) / 1000
        assert billed - 1e-6 <= total <= time.time() - began, life
        billed = total
    gpuward(*words, "--count", 3)

    record_property("most_lost_s", most_lost)
    assert most_lost <= 10
    assert len(uses(state, 0)) > 100 and any(row["finished"] for row in uses(state))
    assert not any(query(state, f"SELECT * FROM {table}") for table in ("open_stretches", "progress", "owed"))
    assert not list(state.glob("*damaged*"))
    assert_no_overlap(uses(state))
    assert_agrees(read_records(jobs_file), uses(state))


def test_a_kill_loses_at_most_ten_seconds_of_use(node, tmp_path, record_property):
    states = {interval: tmp_path / f"every-{interval}" for interval in ("0.2", "1", "5")}
    begin(node, 1)
    with contextlib.ExitStack() as monitors:
        for interval, state in states.items():
            monitors.enter_context(node.monitor(interval=interval, env={"GPUWARD_STATE_DIR": str(state)}))
        wait_for(lambda: all(stored_until(state, 1) for state in states.values()), "the first commits")
        # What is not stored at any moment is what a kill at that moment would lose.
        lost, end = dict.fromkeys(states, 0), time.monotonic() + 10.2
        while time.monotonic() < end:
            time.sleep(0.1)
            for interval, state in states.items():
                lost[interval] = max(lost[interval], time.time() - stored_until(state, 1))
    record_property("lost_s", lost)
    assert max(lost.values()) <= 10, lost


def test_a_record_whose_arrival_was_not_noted_is_not_written_again(node, state, jobs_file):
    words = ["--jsonl", jobs_file, "--records", "job"]
    with node.monitor(*words) as monitor:
        for job in 1, 2:
            run_job(node, job, monitor)
        monitor.stop()
    change(state, f"INSERT INTO owed SELECT 'jsonl:{jobs_file}', id, 0 FROM stretches")
    jobs_file.write_text(jobs_file.read_text().rstrip("\n"))
    with node.monitor(*words) as monitor:
        wait_for(lambda: not query(state, "SELECT * FROM owed"), "the records to be settled")
        monitor.stop()
    assert len(uses(state)) == 2
    assert_agrees(read_records(jobs_file), uses(state))


def test_a_monitor_stopped_before_its_first_sample_sends_no_record_under_another_id(gpuward, node, state, jobs_file):
    words = ["--jsonl", jobs_file, "--records", "job"]
    begin(node, 1)
    with node.monitor(*words):
        wait_for(lambda: stored_until(state, 1), "the first commit")
    node.end(1001)
    with_signal_waiting = ["env", "--block-signal=TERM", "sh", "-c", 'kill -TERM $$; exec "$@"', "sh"]
    gpuward("--root", node.root, "monitor", *words, prefix=with_signal_waiting)
    gpuward("--root", node.root, "monitor", *words, "--count", 2, "--interval", 0.01)
    assert [record["id"].rpartition("-")[0] for record in read_records(jobs_file)] == ["demo-idle"]


@pytest.mark.parametrize("across", ["reload", "restart", "crash"])
def test_a_collectors_outage_delivers_each_record_once(node, state, tmp_path, across):
    config = tmp_path / "config.toml"
    with Collector() as collector, contextlib.ExitStack() as monitors:
        collector.usual = (503, {}, b"")
        settings = f'[monitor]\notlp_endpoint = "{collector.open().url}"\nlongest_retry = "0.1s"\n'
        put(config, settings)
        monitor = monitors.enter_context(node.monitor("--config", config))
        for job in 1, 2:
            run_job(node, job, monitor)
        wait_for(lambda: len(query(state, "SELECT * FROM owed")) == 2, "the records to be owed")
        if across == "reload":
            put(config, settings + 'queue_size = "64MiB"')
            monitor.process.send_signal(signal.SIGHUP)
            wait_for(lambda: "settings reloaded" in monitor.errors, "the reload")
        else:
            monitor.stop() if across == "restart" else monitors.close()
            monitor = monitors.enter_context(node.monitor("--config", config))
        run_job(node, 3, monitor)
        collector.usual = (200, {}, b"")
        wait_for(lambda: len(uses(state)) == 3 and not query(state, "SELECT * FROM owed"), "the deliveries")
        monitor.stop()
        records = [attributes(item) for _, items in decode(collector.accepted("logs")) for item in items]
    assert_agrees([record for record in records if record["type"] == "job"], uses(state))


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL], ids=lambda ending: ending.name)
def test_a_second_monitor_counts_nothing_twice_and_takes_over(node, state, jobs_file, tmp_path, ending):
    words, own_file = ["--jsonl", jobs_file, "--records", "job"], tmp_path / "own.jsonl"
    begin(node, 1)
    with node.monitor(*words) as first:
        wait_for(lambda: stored_until(state, 1), "the first commit")
        with node.monitor(*words, "--jsonl", own_file) as second:
            wait_for(lambda: "another monitor records" in second.errors, "the second to notice")
            run_job(node, 2, first, second)
            assert second.metrics().value("gpuward_history_working") is None
            wait_for(lambda: uses(state, 2), "the job to be stored")
            first.process.send_signal(ending)
            wait_for(lambda: "this one now records" in second.errors, "the second to take over")
            run_job(node, 3, second)
            assert second.metrics().value("gpuward_history_working") == 1
            second.stop()
    assert sorted(row["name"] for row in uses(state)) == ["1", "1", "2", "3"]
    assert_no_overlap(uses(state))
    assert_agrees(read_records(jobs_file), uses(state))
    own = sorted((record["slurm_job"], record["start"], record["end"]) for record in read_records(own_file))
    assert [job for job, *_ in own] == ["1", "1", "2", "3"] and own[0][2] <= own[1][1]


@pytest.mark.parametrize("jump", [3650 * DAY, -3600, -3650 * DAY])
def test_a_clock_that_jumps_corrupts_no_account_and_erases_nothing(gpuward, node, state, jobs_file, tmp_path, jump):
    clock = WallClock(tmp_path / "clock")
    # The store is then tidied at almost every commit.
    put(tmp_path / "config.toml", '[history]\nkeep_samples = "0.2s"')
    words = ["--config", tmp_path / "config.toml", "--jsonl", jobs_file, "--records", "job"]
    put(node.file(5, "ras/umc_err_count"), "ue: 1\nce: 0")
    began = time.time()
    with node.monitor(*words, env=clock.env) as monitor:
        run_job(node, 1, monitor)
        begin(node, 2)
        monitor.pass_samples()
        jumped = time.time()
        for seconds, job in (jump, 3), (0, 4):
            clock.shift(seconds)
            # A sample in progress has read the old clock. A job that it saw would rightly be cut at the jump.
            monitor.pass_samples()
            run_job(node, job, monitor)
        seen = time.time() - jumped
        monitor.pass_samples()
        monitor.stop()
    elapsed = time.time() - began
    node.end(1002)
    clock.shift(jump)
    gpuward("--root", node.root, "monitor", *words, "--interval", 0.05, "--count", 4, env=clock.env)

    assert [len(uses(state, job)) for job in (1, 2, 3, 4)] == [1, 3, 1, 1]
    assert seen <= sum(row["gpu_ms"] / 1000 for row in uses(state, 2)) <= elapsed
    assert all(abs((row["end"] - row["start"]) / 1000 - row["duration_ms"] / 1000) < 0.01 for row in uses(state))
    assert began <= uses(state, 3)[0]["start"] / 1000 - jump <= began + elapsed
    assert_agrees(read_records(jobs_file), uses(state))
    assert all(row["end"] - row["start"] <= elapsed * 1000 for row in query(state, "SELECT * FROM recordings"))
    assert query(state, "SELECT * FROM events WHERE is_incident")
    assert query(state, "SELECT time FROM (SELECT time FROM minutes UNION SELECT time FROM samples) "
                        "WHERE time BETWEEN ? AND ?", began * 1000, jumped * 1000)


@pytest.mark.parametrize("jump", [3650 * DAY, -3600])
def test_a_clock_that_jumps_between_the_hooks_keeps_the_jobs_length(gpuward, node, state, tmp_path, jump):
    clock = WallClock(tmp_path / "clock")
    env = {**clock.env, "SLURM_JOB_ID": "7", "SLURM_JOB_GPUS": "0"}
    began = time.time()
    gpuward("--root", node.root, "slurm", "prolog", env=env)
    time.sleep(0.1)
    clock.shift(jump)
    gpuward("--root", node.root, "slurm", "epilog", env=env)
    (allocation,) = query(state, "SELECT * FROM stretches")
    assert 0.09 <= allocation["duration_ms"] / 1000 <= time.time() - began
