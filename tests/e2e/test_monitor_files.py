"""The sinks that write files and standard output."""
import json
import os
import resource
import subprocess
from pathlib import Path

import pytest
from monitor_rig import GIB, Metrics, Node, read_records, slurm_cgroup
from support import need_namespaces, need_root, wait_for


@pytest.fixture
def node(gpuward, simulated):
    return Node(gpuward, simulated("--node", "idle"))


def test_several_sinks_get_the_same_samples(gpuward, node, tmp_path):
    done = gpuward("--root", node.root, "monitor", "--count", 3, "--interval", "10ms", "--jsonl", "-", "--jsonl",
                   tmp_path / "a,b.jsonl", "--textfile", tmp_path / "out.prom")
    assert done.stdout.count("\n") == 3 and done.stdout == (tmp_path / "a,b.jsonl").read_text()
    assert Metrics((tmp_path / "out.prom").read_text()).value("gpuward_samples_total") == 3


def test_rotation_keeps_the_newest_lines_whole_and_in_order(gpuward, node, tmp_path):
    log = tmp_path / "logs/out.jsonl"
    log.parent.mkdir()
    printed = gpuward("--root", node.root, "monitor", "--count", 20, "--interval", "2ms", "--jsonl", "-", "--jsonl",
                      log, "--rotate-size", "128K", "--rotate-keep", 2).stdout
    files = sorted(log.parent.iterdir(), reverse=True)
    assert [file.name for file in files] == ["out.jsonl.2", "out.jsonl.1", "out.jsonl"]
    assert all(0 < file.stat().st_size <= 128 << 10 and read_records(file) for file in files)
    assert printed.endswith("".join(file.read_text() for file in files))


@pytest.mark.parametrize("pinned, keep", [("out", 3), ("out.1", 3), ("out.3", 3), ("out", 5), ("out", 0)])
def test_a_rotation_that_cannot_rename_loses_nothing(gpuward, node, tmp_path, pinned, keep):
    need_namespaces()
    log = tmp_path / "logs/out"
    log.parent.mkdir()
    log.touch()
    older = {f"out.{number}": f"old {number}\n" for number in (1, 2, 3)}
    for name, text in older.items():
        (log.parent / name).write_text(text)
    pin = ["unshare", "--mount", "sh", "-ec", 'mount --bind "$0" "$0"; exec "$@"', log.parent / pinned]
    done = gpuward("--root", node.root, "monitor", "--count", 20, "--interval", "2ms", "--jsonl", "-", "--jsonl", log,
                   "--rotate-size", "64K", "--rotate-keep", keep, prefix=pin)
    assert {file.name: file.read_text() for file in log.parent.iterdir()} == {"out": done.stdout, **older}
    assert done.stderr.count("cannot rotate") == 1


def test_rotation_resumes_once_it_can_and_fills_a_gap_before_it_drops_a_file(node, tmp_path):
    log, first, third = (tmp_path / name for name in ("out", "out.1", "out.3"))
    first.mkdir()
    third.write_text("old\n")
    with node.monitor("--jsonl", log, "--records", "sample", "--rotate-size", "1K", interval="1h") as monitor:
        monitor.sample_now()
        wait_for(lambda: "cannot rotate" in monitor.errors and len(read_records(log)) == 2)
        first.rmdir()
        monitor.sample_now()
        monitor.stop()
    assert (len(read_records(log)), len(read_records(first)), third.read_text()) == (1, 2, "old\n")


def test_it_appends_after_a_torn_line_and_follows_a_moved_file(node, tmp_path):
    log = tmp_path / "out.jsonl"
    log.write_text('{"torn')
    with node.monitor("--jsonl", log):
        wait_for(lambda: log.read_text().count("\n") >= 2)
        log.rename(tmp_path / "moved")
        wait_for(lambda: read_records(log))
    torn, whole = (tmp_path / "moved").read_text().split("\n")[:2]
    assert torn == '{"torn' and json.loads(whole)["type"] == "sample"


def test_the_textfile_is_never_seen_in_part(node, tmp_path):
    textfile = tmp_path / "out.prom"
    with node.monitor("--textfile", textfile, interval="2ms") as monitor:
        wait_for(textfile.exists)
        seen = set()
        wait_for(lambda: seen.add(textfile.read_text()) or len(seen) > 30)
        monitor.stop()
    assert all(text.splitlines()[-1].startswith("gpuward_build_info") for text in seen)
    assert textfile.stat().st_mode & 0o777 == 0o644 and list(tmp_path.glob("out.prom*")) == [textfile]


def test_a_full_disk_delays_its_own_sinks_only_and_loses_nothing(node, tmp_path):
    need_namespaces()
    disk = tmp_path / "disk"
    disk.mkdir()
    small_disk = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs -o size=100k none "$0" && exec "$@"', disk]
    with node.monitor("--jsonl", disk / "out.jsonl", "--textfile", disk / "out.prom", "--jsonl", tmp_path / "copy",
                      "--queue-size", "200M", prefix=small_disk) as monitor:
        wait_for(lambda: monitor.metrics().value("gpuward_sink_queued", sink=f"jsonl:{disk}/out.jsonl") > 5)
        assert "No space left on device" in monitor.errors and len(read_records(tmp_path / "copy")) > 5
        with open(Path(f"/proc/{monitor.process.pid}/root{disk}/out.jsonl")) as log:
            subprocess.run(["nsenter", f"--mount=/proc/{monitor.process.pid}/ns/mnt", "mount", "-o",
                            "remount,size=200m", disk], check=True)
            monitor.stop()
            assert log.read() == (tmp_path / "copy").read_text()


def test_a_file_size_limit_is_an_error_and_leaves_whole_lines(gpuward, node, tmp_path):
    done = gpuward("--root", node.root, "monitor", "--count", 5, "--interval", "2ms", "--jsonl", tmp_path / "out",
                   code=1, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (80_000, 80_000)))
    assert "File too large" in done.stderr and "not delivered" in done.stderr
    assert (tmp_path / "out").read_text().endswith("\n") and read_records(tmp_path / "out")


def test_a_stalled_reader_loses_samples_but_no_job_record(node):
    node.start(500, {0: GIB}, slurm_cgroup(7))
    with node.monitor("--jsonl", "-", "--queue-size", "30K", interval="0.02", stdout=subprocess.PIPE) as monitor:
        wait_for(lambda: monitor.metrics().value("gpuward_sink_dropped_total", sink="stdout"), "a full queue")
        node.end(500)
        monitor.pass_samples(30)
        assert monitor.metrics().value("gpuward_sink_queued", sink="stdout") < 20
        monitor.process.terminate()
        records = [json.loads(line) for line in monitor.process.stdout]
    assert [record["finished"] for record in records if record["type"] == "job"] == [True]


def test_it_stops_although_nobody_reads(node):
    with node.monitor("--jsonl", "-", stdout=subprocess.PIPE) as monitor:
        wait_for(lambda: monitor.metrics().value("gpuward_sink_queued", sink="stdout") > 3)
        monitor.stop()
        assert "not delivered" in monitor.errors


def test_root_does_not_follow_another_users_link(gpuward, node, tmp_path):
    need_root()
    (tmp_path / "precious").write_text("")
    (tmp_path / "link").symlink_to("precious")
    os.lchown(tmp_path / "link", 65534, 65534)
    done = gpuward("--root", node.root, "monitor", "--once", "--jsonl", tmp_path / "link", code=1)
    assert "another user's link" in done.stderr and (tmp_path / "precious").read_text() == ""
    os.lchown(tmp_path / "link", 0, 0)
    gpuward("--root", node.root, "monitor", "--once", "--jsonl", tmp_path / "link")
    assert len(read_records(tmp_path / "precious")) == 1


def test_check_writes_its_results_to_the_same_sinks(gpuward, tmp_path):
    gpuward("demo", "--fault", "ecc", "check", "--jsonl", tmp_path / "out", "--textfile", tmp_path / "out.prom", code=2)
    (failed,) = [record for record in read_records(tmp_path / "out", "check") if record["verdict"] == "fail"]
    assert (failed["check"], failed["value"], failed["limit"], failed["ids"]) == ("ecc", 2, 0, ["0000:a3:00.0"])
    assert Metrics((tmp_path / "out.prom").read_text()).value("gpuward_check_verdict", check="ecc", verdict="fail") == 1


def test_a_broken_sink_does_not_change_a_verdict(gpuward, tmp_path):
    assert "No such file" in gpuward("demo", "check", "--jsonl", tmp_path / "nowhere/out", code=0).stderr
