"""The monitor's routes for the past."""
import json
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from pathlib import Path

import pytest
from hanging_file import hanging_file
from monitor_rig import GIB, Node, answer, put, running, slurm_cgroup
from store_rig import change
from support import is_running, need_namespaces, wait_for

NO_STATE = {"GPUWARD_STATE_DIR": ""}


@pytest.fixture
def week(gpuward, simulated):
    """A node with a week of history, to which its monitor adds nothing."""
    return Node(gpuward, simulated("--with-history"))


def past_readers(monitor):
    """A monitor without state has no writer, so these are all its workers but the first, which reads the GPUs."""
    tasks = Path(f"/proc/{monitor.process.pid}/task").iterdir()
    return [int(pid) for task in tasks for pid in (task / "children").read_text().split()][1:]


def test_the_answers_are_those_of_history_and_job(gpuward, week):
    def said(*words):
        return gpuward.json("--root", week.root, *words, env=NO_STATE)

    with week.monitor(interval="10", env=NO_STATE) as monitor:
        assert monitor.url
        (reader,) = past_readers(monitor)
        past = monitor.json("api/past?since=1w&until=1d+ago")
        assert past == said("history", "--since", past["since"], "--until", past["until"])
        assert len(past["holders"]) > 10 and past["events"] and past["gaps"]
        assert monitor.json("api/job?job=41192.0") == said("job", "41192")
        assert monitor.json("api/job?pod=serving%2Fchat-7d9f6c5b8-x2x4q")["kind"] == "pod"

        series = monitor.json(f"api/series?since={past['since']}&until={past['until']}")
        assert [(gpu["index"], gpu["id"]) for gpu in series["gpus"]] == list(enumerate(week.ids))
        since, until = (datetime.fromisoformat(past[end]) for end in ("since", "until"))

        def at_the_middle_of(span, gpu, key):
            start, end = (datetime.fromisoformat(span[end]) for end in ("start", "end"))
            return series["gpus"][gpu][key][int(240 * (start + (end - start) / 2 - since) / (until - since))]

        (gap,) = past["gaps"]
        assert [at_the_middle_of(gap, 0, key) for key in ("busy_percent", "memory_used_bytes", "power_w")] == [None] * 3
        job = next(holder for holder in past["holders"] if holder["slurm_job"] == "41150")
        assert at_the_middle_of(job, 0, "busy_percent") > 60
        assert at_the_middle_of(job, 0, "memory_used_bytes") == pytest.approx(job["peak_memory_bytes"] / 4, rel=0.05)

        assert past_readers(monitor) == [reader]
        monitor.stop()
        wait_for(lambda: not is_running(reader), "the reader to end")


def test_a_bad_request_is_told_what_is_wrong(gpuward):
    with running(gpuward, "demo", "monitor", "--listen", "0", env=NO_STATE) as monitor:
        for route, status, reason in [
            ("past?since=soon", 400, "'soon'"),
            ("series?since=1h&until=2h", 400, "is after"),
            ("past?since=2200-01-01", 400, "in the future"),
            ("past?gpus=3", 400, "no parameter 'gpus' here; there are since, until"),
            ("past?%1b[2J=1", 400, "no parameter '\\x1b[2J'"),
            ("past?since=", 400, "since is empty"),
            ("past?since=1h&since=2h", 400, "since is given twice"),
            ("job?job=" + "1" * 513, 400, "job is over 512 bytes"),
            ("job?job=" + "1" * 512, 404, "is not in the history"),
            ("job", 400, "name one job"),
            ("job?job=1&pod=a", 400, "name one job"),
            ("job?job=41207_3", 400, "sacct"),
        ]:
            got, text = answer(f"{monitor.url}api/{route}")
            assert got == status and reason in text, (route, got, text)
        assert len(monitor.json("api/series?since=1971-01-01")["gpus"][0]["power_w"]) == 240


def test_an_answer_over_4_mib_is_refused(week):
    change(week.root / "var/lib/gpuward", "UPDATE events SET message = hex(zeroblob(1 << 19))")
    with week.monitor(interval="10", env=NO_STATE) as monitor:
        status, text = answer(monitor.url + "api/past?since=1w")
        assert status == 400 and "over 4 MiB; ask for a shorter period" in text
        assert monitor.json("api/past?since=1h")["holders"]


def test_nothing_is_told_of_gpus_that_the_monitor_does_not_watch(week):
    with week.monitor("--gpus", "4,7", interval="10", env=NO_STATE) as monitor:
        texts = [answer(f"{monitor.url}api/{route}") for route in
                 ("past?since=1w", "series?since=1w", "job?job=41192", "job?job=41155", "live")]
        for status, text in texts:
            assert status == 200 and [gpu for gpu, name in enumerate(week.ids) if name in text] in ([4, 7], [4], [7])
        past = json.loads(texts[0][1])
        assert {"41155", "41192"} < {holder["slurm_job"] for holder in past["holders"]}
        assert "41207" not in texts[0][1] and "ECC" not in texts[0][1]

        # One that ran on other GPUs cannot be told from one that never ran.
        elsewhere, unknown = (answer(f"{monitor.url}api/job?job={job}") for job in (41207, 99999))
        assert unknown[0] == 404 and elsewhere == (404, unknown[1].replace("99999", "41207"))
        status, text = answer(monitor.url + "api/job?job=41120")
        assert status == 403 and "also had GPUs that this monitor does not watch" in text


def test_with_the_history_off_an_old_store_is_not_served(gpuward, week, config):
    with running(gpuward, "--root", week.root, *config("[history]\nenabled = false\n"), "monitor", "--listen", "0",
                 env=NO_STATE) as monitor:
        for route in ("past", "series", "job?job=41207"):
            status, text = answer(f"{monitor.url}api/{route}")
            assert status == 404 and "the history is off" in text
        assert past_readers(monitor) == []


def test_a_running_monitors_own_records_are_served_without_secrets(gpuward, simulated):
    node = Node(gpuward, simulated("--node", "idle"))
    node.start(500, {1: GIB}, slurm_cgroup(7), environ="TOKEN=hunter2\0RANK=3")
    put(node.root / "proc/500/cmdline", b"python3\0hunter2.py\0")
    with node.monitor() as monitor:
        wait_for(lambda: answer(monitor.url + "api/job?job=7")[0] == 200, "the job's record")
        assert [(gpu["index"], gpu["rank"]) for gpu in monitor.json("api/job?job=7")["gpus"]] == [(1, 3)]
        assert [(one["slurm_job"], one["end"]) for one in monitor.json("api/past")["holders"]] == [("7", None)]
        assert not any("hunter2" in answer(f"{monitor.url}api/{route}")[1] for route in ("live", "past", "job?job=7"))


def test_a_store_that_hangs_costs_only_the_past(week):
    with hanging_file(week.root / "var/lib/gpuward/history.db") as hang, \
            week.monitor(interval="0.2", env=NO_STATE, prefix=hang.prefix) as monitor, ThreadPoolExecutor(20) as pool:
        asked = [pool.submit(answer, monitor.url + "api/past") for _ in range(20)]
        wait_for(lambda: hang.reads, "the read to hang")
        monitor.pass_samples()
        assert len(monitor.json("api/live")["gpus"]) == 8
        answers = [one.result() for one in asked]
        assert {status for status, _ in answers} == {429, 503}
        assert any("did not answer within 8 s" in text for _, text in answers)

        status, text = answer(monitor.url + "api/job?job=41207")
        assert status == 503 and "an earlier read of it still hangs" in text
        assert len(past_readers(monitor)) == 1
        hang.release()
        wait_for(lambda: answer(monitor.url + "api/job?job=41207")[0] == 200, "the history to answer again")


def test_a_request_that_waits_does_no_harm_when_the_address_changes(gpuward, config):
    words = config('[monitor]\nlisten = "0"\n')
    with running(gpuward, *words, "demo", "monitor", env=NO_STATE) as monitor, ThreadPoolExecutor() as pool:
        first = monitor.url
        monitor.json("api/past")
        (reader,) = past_readers(monitor)
        os.kill(reader, signal.SIGSTOP)
        waiting = pool.submit(answer, first + "api/past")
        time.sleep(0.2)
        config('[monitor]\nlisten = "127.0.0.1:0"\n')
        monitor.process.send_signal(signal.SIGHUP)
        wait_for(lambda: monitor.errors.count("listening on") == 2, "the new address")
        assert isinstance(waiting.exception(), OSError)
        os.kill(reader, signal.SIGCONT)
        assert monitor.json("api/past")["holders"]
        monitor.stop()


@pytest.mark.parametrize("listen", ["0.0.0.0:0", "[::]:0"])
@pytest.mark.parametrize("is_shared", [False, True])
def test_another_host_is_told_the_past_only_if_the_site_says_so(gpuward, week, tmp_path, listen, is_shared):
    need_namespaces()
    (tmp_path / "config.toml").write_text("monitor.share_history = true" * is_shared)
    set_up = 'ip link set lo up && ip address add 192.0.2.1 dev lo && exec "$@"'
    network = ["unshare", "--net", "sh", "-c", set_up, "sh"]
    with running(gpuward, "--root", week.root, "--config", tmp_path / "config.toml", "monitor", "--listen", listen,
                 env=NO_STATE, prefix=network) as monitor:
        port = int(monitor.url.rstrip("/").rpartition(":")[2])

        def status_for(address, path):
            client = (f"import http.client as h; c = h.HTTPConnection('{address}', {port}); c.request('GET', '{path}');"
                      "print(c.getresponse().status)")
            inside = ["nsenter", "--net", f"--target={monitor.process.pid}"]
            return int(subprocess.check_output([*inside, sys.executable, "-c", client]))
        assert status_for("192.0.2.1", "/metrics") == 200
        for path in "/api/past", "/api/series", "/api/job?job=41192":
            assert (status_for("127.0.0.1", path), status_for("192.0.2.1", path)) == (200, 200 if is_shared else 403)
