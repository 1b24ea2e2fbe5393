"""The limits on a node's queue, adapters, records and history, at the limit and far past it, under a cap."""
import contextlib
import fcntl
import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hanging_file import hanging_file
from monitor_rig import CHECKPOINT, GIB, Metrics, Node, answer, checkpoint_entry, running
from store_rig import change
from support import REPOSITORY
from test_limits import MIB, QUICK

POD = "6f1c2a9e-52d4-4b7a-9c3e-81d0f4a70001"
QUEUED, NOTED = 5 << 60, 6 << 60


def result_of(gpuward, *words, **options):
    return gpuward.json(*words, prefix=QUICK, code=None, **options)["results"][0]


@contextlib.contextmanager
def marks(gpuward, offsets):
    """Locks on the leases' folder, as other runs would set them."""
    folder = os.open(gpuward.environment["GPUWARD_STATE_DIR"], os.O_RDONLY)
    try:
        for offset in sorted(offsets, reverse=True):
            fcntl.lockf(folder, fcntl.LOCK_SH, 1, offset)
        yield
    finally:
        os.close(folder)


@pytest.mark.parametrize("waiters, is_full", [(3999, False), (4000, True), (8000, True)])
def test_the_queue_takes_4000_waiters(gpuward, simulated, waiters, is_full):
    with marks(gpuward, (QUEUED | since << 24 for since in range(waiters))):
        done = gpuward("--root", simulated(), "run", "-n", 8, "--wait", "1s", "--", "true", prefix=QUICK, code=None)
    assert done.returncode > 0 and ("the queue is full" in done.stderr) == is_full, done.stderr


def test_a_run_is_refused_when_all_8192_places_are_taken(gpuward, simulated):
    run = "--root", simulated("--node", "idle"), "run", "-n", 1, "--", "echo", "started"
    with marks(gpuward, (NOTED | slot << 47 for slot in range(8192))):
        done = gpuward(*run, prefix=QUICK, code=None)
    assert "there is room for 8192" in done.stderr and done.stdout == ""
    assert gpuward(*run).stdout == "started\n"


def test_4096_adapters_are_read_and_one_more_makes_the_check_unknown(gpuward, simulated):
    root = simulated("--node", "mi300x")
    folder = root / "sys/class/infiniband"
    for number in range(8, 4096):
        (folder / f"mlx5_{number}").symlink_to(os.readlink(folder / "mlx5_0"))
    words = "--root", root, "--read-timeout=100", "check", "rdma"
    assert len(gpuward.json(*words, prefix=QUICK, code=None)["adapters"]) == 4096
    (folder / "one_more").symlink_to(os.readlink(folder / "mlx5_0"))
    assert "the limit is 4096" in gpuward(*words, prefix=QUICK, code=3).stderr


@pytest.mark.parametrize("size, verdicts", [(128 * MIB, []), (100 * GIB, ["unknown"])])
def test_the_kernels_symbols_are_read_up_to_128_mib(gpuward, simulated, size, verdicts):
    root = simulated("--node", "mi300x")
    shutil.rmtree(root / "sys/kernel/mm/memory_peers")
    (root / "proc/kallsyms").write_text("0 T _stext\n0 T ib_register_peer_memory_client\n")
    os.truncate(root / "proc/kallsyms", size)
    results = gpuward.json("--root", root, "--read-timeout=100", "check", "host", prefix=QUICK, code=None)["results"]
    assert [each["verdict"] for each in results if each["rule"] == "peer-memory"] == verdicts


def test_a_checkpoint_of_16_mib_is_read_and_a_larger_one_is_named(gpuward, simulated, tmp_path):
    node = Node(gpuward, simulated("--node", "idle"))
    node.give_to_pods(checkpoint_entry(POD, [node.ids[0]] * 900_000))
    sample = "--root", node.root, "--read-timeout=100", "monitor", "--once", "--textfile", tmp_path / "out.prom"
    with open(node.root / CHECKPOINT, "a") as checkpoint:
        checkpoint.write(" " * (16 * MIB - checkpoint.tell()))
    gpuward(*sample, prefix=QUICK)
    assert len(Metrics((tmp_path / "out.prom").read_text()).find("gpuward_gpu_allocated")) == 1
    os.truncate(node.root / CHECKPOINT, 100 * GIB)
    assert "larger than the limit of 16 MiB" in gpuward(*sample, prefix=QUICK).stderr


def test_a_flood_in_the_kernels_log_hides_no_fault(gpuward, tmp_path):
    lines = ["amdgpu 0000:03:00.0: amdgpu: GPU reset(1) failed"]
    for pid in range(100, 40_000):
        lines += [f"amdgpu 0000:03:00.0: amdgpu: [gfxhub] page fault (src_id:0 ring:24 vmid:3 pasid:{pid})",
                  f"Out of memory: Killed process {pid} (a) total-vm:1kB, anon-rss:1kB, file-rss:0kB, shmem-rss:0kB"]
    (tmp_path / "log").write_text("".join(f"[{second}.000000] {line}\n" for second, line in enumerate(lines)))
    check = "demo", "check", "kernel-log", "--kernel-log"
    assert result_of(gpuward, *check, tmp_path / "log")["verdict"] == "fail"
    endless = result_of(gpuward, *check, "/dev/zero")
    assert endless["verdict"] == "unknown" and "256 MiB" in endless["message"]


def test_a_period_with_too_many_holders_is_refused_and_still_has_totals(gpuward, simulated):
    root = simulated("--with-history")
    change(root / "var/lib/gpuward", """
        CREATE TEMP TABLE copies AS WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i <= 250000)
            SELECT one.* FROM n, (SELECT * FROM stretches WHERE NOT is_allocation ORDER BY end DESC LIMIT 1) one;
        UPDATE copies SET id = rowid, name = rowid;
        INSERT INTO stretches SELECT * FROM copies;""")
    words = "--root", root, "--read-timeout=100", "history", "--since", "7d"
    assert "over 250000 holders" in gpuward(*words, prefix=QUICK, code=2).stderr
    assert json.loads(gpuward(*words, "--by", "user", "--json", prefix=QUICK).stdout)["totals"]


def test_the_monitor_refuses_huge_requests_and_answers_and_goes_on(gpuward, simulated):
    root = simulated("--with-history")
    change(root / "var/lib/gpuward",
           "UPDATE events SET message = hex(zeroblob(1 << 23)) WHERE id = (SELECT min(id) FROM events)")
    with running(gpuward, "--root", root, "monitor", "--listen", 0, env={"GPUWARD_STATE_DIR": ""},
                 prefix=QUICK) as monitor:
        for route, status, words in [
                ("job?job=" + "1" * 512, 404, "not in the history"), ("job?job=" + "1" * 15_000, 400, "over 512 bytes"),
                ("past?since=52w", 400, "over 4 MiB"), ("series?since=1980-01-01", 200, "busy_percent")]:
            got, text = answer(f"{monitor.url}api/{route}")
            assert got == status and words in text, text[:300]


@pytest.mark.parametrize("words, cause", [
    (["selftest", "--duration", "8d"], "up to 7d"), (["history", "--since", "1" * 100_000], "too long for a time"),
    (["job", "1" * 100_000], "512 bytes"), (["check", "--ack", "--note", "x" * 100_000], "1000 bytes")],
    ids=["duration", "time", "job", "note"])
def test_a_typed_value_past_its_limit(gpuward, words, cause):
    done = gpuward("demo", *words, prefix=QUICK, code=None)
    assert done.returncode > 0 and cause in done.stderr and len(done.stderr) < 300


def test_requests_for_the_past_beyond_16_are_refused_while_the_store_hangs(gpuward, simulated):
    root = simulated("--with-history")
    with hanging_file(root / "var/lib/gpuward/history.db") as hang, ThreadPoolExecutor(60) as pool, \
            running(gpuward, "--root", root, "monitor", "--listen", 0, env={"GPUWARD_STATE_DIR": ""},
                    prefix=[*hang.prefix, *QUICK]) as monitor:
        statuses = [status for status, _ in pool.map(answer, [monitor.url + "api/past"] * 60)]
        assert set(statuses) == {429, 503} and answer(monitor.url + "metrics")[0] == 200


@pytest.mark.parametrize("size, is_read", [(4 * MIB, True), (2 * GIB, False)])
def test_acknowledgements_in_a_file_of_4_mib_are_read_and_a_larger_one_is_named(gpuward, size, is_read):
    release = REPOSITORY / "tests/compatibility/0.1.0"
    stored = Path(gpuward.environment["GPUWARD_STATE_DIR"], "acknowledged.json")
    stored.write_bytes((release / "state/acknowledged.json").read_bytes().ljust(4 * MIB))
    stored.chmod(0o644)
    os.truncate(stored, size)
    text = gpuward("--root", release / "amd.tar.gz", "check", "gpu-count", "ecc", prefix=QUICK, code=None).stdout
    assert ("FAIL" not in text, "acknowledged.json: File too large" not in text) == (is_read, is_read)
    assert is_read or stored.stat().st_size == size
