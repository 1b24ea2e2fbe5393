"""Sampling: the beat, the slow readings, hung and changing GPUs, signals and options."""
import json
import os
import signal
import subprocess
import urllib.error
import urllib.parse
from pathlib import Path

import pytest
from hanging_file import hanging_file
from monitor_rig import GIB, Node, answer, fetch, put, read_records, running, slurm_cgroup
from support import HANG_TIMEOUT, wait_for


@pytest.fixture
def node(gpuward, simulated):
    return Node(gpuward, simulated("--node", "idle"))


def test_once_prints_one_line_that_holds_the_status_document(gpuward, simulated):
    root = simulated()
    (line,) = gpuward("--root", root, "monitor", "--once").stdout.splitlines()
    sample, status = json.loads(line), gpuward.json("--root", root, "status")
    assert (sample["type"], sample["verdict"], sample["checks"]["ecc"]) == ("sample", "pass", "pass")
    for ours, theirs in zip(sample["gpus"] + sample["processes"], status["gpus"] + status["processes"], strict=True):
        assert all(ours[key] == value for key, value in theirs.items() if key not in ("missing", "gpus", "command"))
    assert not any("command" in process for process in sample["processes"])


def test_carried_readings_equal_fresh_ones(gpuward, simulated):
    lines = gpuward("--root", simulated(), "monitor", "--count", 3, "--interval", "10ms", "--slow-interval", "1h",
                    "--records", "sample").stdout.splitlines()
    first, _, last = map(json.loads, lines)
    assert all(last[key] == first[key] for key in ("gpus", "processes", "checks"))


def test_queues_are_counted_again_when_a_process_reaches_another_gpu(gpuward, simulated):
    node = Node(gpuward, simulated())
    with node.monitor(interval="1h") as monitor:
        monitor.sample_now()
        before = monitor.json("api/status")["processes"][0]
        (node.records / f"{before['pid']}/queues/99").mkdir()
        put(node.records / f"{before['pid']}/queues/99/gpuid", node.gpus[1]["kfd_gpu_id"])
        put(node.memory_file(before["pid"], 1), GIB)
        monitor.sample_now()
        uses = monitor.json("api/status")["processes"][0]["gpus"]
    assert [(use["index"], use["queues"]) for use in uses] == [(0, before["gpus"][0]["queues"]), (1, 1)]


def test_every_simulated_node_is_sampled(gpuward):
    for kind in gpuward.json("demo", "--list")["nodes"]:
        sample = json.loads(gpuward("demo", "--node", kind["name"], "monitor", "--once").stdout.splitlines()[0])
        assert sample["gpus"] and sample["simulated"], kind


def test_a_new_fault_is_exported_and_logged_once(node, tmp_path):
    log = tmp_path / "checks.jsonl"
    with node.monitor("--slow-interval", "0.1", "--jsonl", log, "--records", "check") as monitor:
        monitor.pass_samples()
        put(node.file(2, "ras/umc_err_count"), "ue: 2\nce: 0\nde: 0")
        wait_for(lambda: monitor.metrics().value("gpuward_check_problem", check="ecc", gpu=node.ids[2], verdict="fail"))
        monitor.pass_samples(4)
        assert monitor.metrics().value("gpuward_node_verdict", verdict="fail") == 1
        put(node.file(2, "ras/umc_err_count"), "ue: 0\nce: 0\nde: 0")
        wait_for(lambda: monitor.metrics().value("gpuward_check_verdict", check="ecc", verdict="pass"))
        monitor.stop()
    records = read_records(log)
    assert [record["ids"] for record in records if record["verdict"] == "fail"] == [[node.ids[2]]]
    assert (records[-1]["check"], records[-1]["verdict"], len(records[-1]["ids"])) == ("ecc", "pass", 8)


def test_a_sleeping_gpu_has_no_readings_and_gets_fresh_counters_on_waking(node):
    with node.monitor("--slow-interval", "1h") as monitor:
        monitor.pass_samples()
        put(node.file(1, "power/runtime_status"), "suspended")
        monitor.pass_samples()
        metrics = monitor.metrics()
        assert metrics.value("gpuward_gpu_state", gpu=node.ids[1], state="asleep") == 1
        assert metrics.value("gpuward_device_temperature_celsius", device=node.ids[1]) is None
        assert metrics.value("gpuward_device_ecc_uncorrectable_total", device=node.ids[1]) is None
        put(node.file(1, "ras/umc_err_count"), "ue: 3\nce: 0\nde: 0")
        put(node.file(1, "power/runtime_status"), "active")
        monitor.pass_samples()
        assert monitor.metrics().value("gpuward_device_ecc_uncorrectable_total", device=node.ids[1]) == 3


def test_a_hung_gpu_costs_only_its_own_readings_and_one_read(node):
    node.start(500, {2: GIB}, slurm_cgroup(7))
    with hanging_file(node.file(2, "gpu_busy_percent")) as hang:
        with node.monitor("--read-timeout", HANG_TIMEOUT, "--slow-interval", "0.2", prefix=hang.prefix) as monitor:
            monitor.pass_samples(10)
            metrics = monitor.metrics()
            assert hang.reads == 1
            assert metrics.value("gpuward_gpu_state", gpu=node.ids[2], state="unresponsive") == 1
            assert metrics.value("gpuward_check_problem", check="responsive", gpu=node.ids[2], verdict="fail") == 1
            assert metrics.value("gpuward_job_memory_bytes", slurm_job="7") == GIB
            for name in ("busy_ratio", "temperature_celsius", "ecc_uncorrectable_total"):
                devices = {labels["device"] for labels, _ in metrics.find(f"gpuward_device_{name}")}
                assert devices == set(node.ids) - {node.ids[2]}
            assert fetch(monitor.url + "healthz") == fetch(monitor.url + "readyz") == "ok\n"
            hang.release()
            wait_for(lambda: len(monitor.metrics().find("gpuward_device_ecc_uncorrectable_total")) == 8)


def test_it_stops_while_a_gpu_hangs(node):
    with hanging_file(node.file(2, "gpu_busy_percent")) as hang:
        with node.monitor("--read-timeout", "1", prefix=hang.prefix) as monitor:
            monitor.pass_samples()
            monitor.stop()


def test_it_follows_gpus_that_appear_leave_and_are_partitioned(gpuward, simulated, tmp_path):
    root = tmp_path / "changing"
    root.mkdir()
    trees = {"whole": simulated("--node", "mi300x", "--processes", 0),
             "fewer": simulated("--node", "mi300x", "--processes", 0, "--fault", "gpu-count"),
             "split": simulated("--node", "mi300x-cpx", "--processes", 0)}
    for name, tree in trees.items():
        (tree / "sys").rename(root / name)
    (trees["whole"] / "proc").rename(root / "proc")
    with running(gpuward, "--root", root, "monitor", "--interval", "0.05", "--slow-interval", "1h",
                 "--listen", "0") as monitor:
        assert monitor.metrics().value("gpuward_gpus") == 0 and "no GPU found" in monitor.errors
        for name, gpus, devices, mode in [("whole", 8, 8, "SPX"), ("fewer", 7, 7, "SPX"), ("split", 64, 8, "CPX")]:
            (root / "next").symlink_to(name)
            (root / "next").replace(root / "sys")
            monitor.pass_samples(3)
            metrics = monitor.metrics()
            assert len(metrics.find("gpuward_gpu_memory_total_bytes")) == gpus
            assert len(metrics.find("gpuward_device_info", compute_partition=mode)) == devices
            assert metrics.value("gpuward_check_verdict", check="gpu-count", verdict="fail") == (name == "fewer")


def test_a_stopped_reader_gives_no_old_readings_and_is_replaced(node):
    with node.monitor("--read-timeout", HANG_TIMEOUT, interval="1h") as monitor:
        assert fetch(monitor.url + "healthz") == "ok\n"
        pid = monitor.process.pid
        reader, *_ = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        os.kill(int(reader), signal.SIGSTOP)
        monitor.process.send_signal(signal.SIGHUP)
        wait_for(lambda: monitor.metrics().value("gpuward_samples_failed_total"), "a failed sample")
        metrics = monitor.metrics()
        assert not metrics.find("gpuward_gpus") and not metrics.find("gpuward_device_busy_ratio")
        assert metrics.value("gpuward_sample_age_seconds") > HANG_TIMEOUT
        assert [answer(monitor.url + path)[0] for path in ("healthz", "readyz", "api/nagios")] == [503] * 3
        monitor.sample_now()
        assert monitor.metrics().find("gpuward_device_busy_ratio")


def test_sighup_applies_a_new_config_and_survives_a_broken_one(gpuward, node, tmp_path):
    config, log = tmp_path / "config.toml", tmp_path / "out.jsonl"
    put(config, '[monitor]\ninterval = "1h"\nlisten = "0"')
    with running(gpuward, "--root", node.root, "--config", config, "monitor") as monitor:
        assert not monitor.metrics().find("gpu_gfx_activity")
        put(config, f'[monitor]\ninterval = "50ms"\nlisten = "0"\nnames = ["amd"]\njsonl = ["{log}"]\n'
                    '[checks.temperature]\nmax_c = 20')
        monitor.process.send_signal(signal.SIGHUP)
        wait_for(lambda: read_records(log, "sample"))
        monitor.pass_samples()
        assert monitor.metrics().value("gpuward_check_verdict", check="temperature", verdict="fail") == 1

        put(config, "[monitor]\nintervall = 1")
        monitor.process.send_signal(signal.SIGHUP)
        wait_for(lambda: monitor.metrics().value("gpuward_config_loaded") == 0)
        assert "intervall" in monitor.errors and len(monitor.metrics().find("gpu_gfx_activity")) == 8

        old_url = monitor.url
        put(config, '[monitor]\nlisten = "127.0.0.2:0"')
        monitor.process.send_signal(signal.SIGHUP)
        wait_for(lambda: monitor.url != old_url)
        assert monitor.metrics().value("gpuward_config_loaded") == 1
        with pytest.raises(urllib.error.URLError):
            fetch(old_url)

        def announcements():
            return monitor.errors.count("listening on")

        url = monitor.url
        put(config, f'[monitor]\nlisten = "[127.0.0.2]:{urllib.parse.urlsplit(url).port}"')
        monitor.process.send_signal(signal.SIGHUP)
        wait_for(lambda: announcements() == 3, "the same port under another spelling")
        assert monitor.url == url and monitor.metrics().value("gpuward_config_loaded") == 1

        put(config, f'[monitor]\nlisten = "0"\ntextfile = "{tmp_path}/nowhere/out.prom"')
        monitor.process.send_signal(signal.SIGHUP)
        wait_for(lambda: announcements() == 4, "the return to the old address")
        assert monitor.url == url and monitor.metrics().value("gpuward_config_loaded") == 0


def test_gpus_limits_what_is_exported(node):
    node.start(500, {1: GIB, 2: GIB}, slurm_cgroup(7))
    with node.monitor("--gpus", "2,5") as monitor:
        assert [gpu["index"] for gpu in monitor.json("api/status")["gpus"]] == [2, 5]
        named = {labels["device"] for _, labels, _ in monitor.metrics().series if "device" in labels}
        assert named == {node.ids[2], node.ids[5]}


def test_gpus_is_resolved_when_gpus_first_appear(node):
    (node.root / "sys").rename(node.root / "later")
    with node.monitor("--gpus", "2", interval="1h") as monitor:
        assert monitor.metrics().value("gpuward_gpus") == 0
        (node.root / "later").rename(node.root / "sys")
        monitor.sample_now()
        assert [gpu["id"] for gpu in monitor.json("api/status")["gpus"]] == [node.ids[2]]


@pytest.mark.parametrize("selector, followed", [("all", range(8)), ("0", [0]), ("5", [5]), ("7", [7])])
def test_gpus_is_not_held_to_the_list_of_a_driver_that_is_loading(node, simulated, selector, followed):
    (node.root / "sys").rename(node.root / "whole")
    (simulated("--node", "idle", "--fault", "gpu-count") / "sys").rename(node.root / "short")
    with node.monitor("--gpus", selector, interval="1h") as monitor:
        def ids_with(tree):
            (node.root / "next").symlink_to(tree)
            (node.root / "next").replace(node.root / "sys")
            monitor.sample_now()
            return [gpu["id"] for gpu in monitor.json("api/status")["gpus"]]

        assert monitor.metrics().value("gpuward_gpus") == 0
        assert (ids_with("short") == []) == (selector == "7") == ("does not name a GPU" in monitor.errors)
        wanted = [node.ids[index] for index in followed]
        assert ids_with("whole") == wanted
        assert set(ids_with("short")) <= set(wanted)


def test_it_ends_when_its_only_reader_leaves(gpuward, node):
    with running(gpuward, "--root", node.root, "monitor", "--interval", "0.05", stdout=subprocess.PIPE) as monitor:
        assert json.loads(monitor.process.stdout.readline())["type"] == "sample"
        monitor.process.stdout.close()
        assert monitor.process.wait(60) == 0 and monitor.errors == ""


@pytest.mark.parametrize("words, code, message", [
    (["--interval", "0"], 2, "at least"),
    (["--interval", "soon"], 2, "--interval"),
    (["--names", "nvidia"], 2, "dcgm"),
    (["--records", "jobs"], 2, "job"),
    (["--listen", "99999"], 2, "cannot listen on '99999'"),
    (["--listen", "::1"], 2, "[::]:9477"),
    (["--amd-prefix", "a b"], 2, "amd_"),
    (["--once", "--listen", "0"], 2, "--textfile"),
    (["--gpus", "9"], 2, "9"),
    (["--jsonl", ""], 2, "--jsonl is empty"),
    (["--jsonl", "nowhere/out.jsonl"], 1, "No such file"),
    (["--textfile", "nowhere/out.prom"], 1, "No such file"),
    (["--textfile", "."], 1, "not a regular file"),
    (["--otlp-endpoint", "127.0.0.1:1"], 2, "must be a URL"),
])
def test_bad_options_are_refused_at_the_start(gpuward, tmp_path, words, code, message):
    done = gpuward("demo", "monitor", *words, code=code, cwd=tmp_path)
    assert message in done.stderr and done.stdout == ""


def test_once_fails_with_no_gpu(gpuward, tmp_path):
    (tmp_path / "empty/sys").mkdir(parents=True)
    assert "no GPU" in gpuward("--root", tmp_path / "empty", "monitor", "--once", code=1).stderr
