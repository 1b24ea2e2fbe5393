"""Runs that share GPUs by --min-free."""
import random
import signal
import subprocess
import sys
from collections import Counter

from pinning import ROCR, as_user, finish, public_runs, runs  # noqa: F401
from process_rig import GIB, Node
from support import wait_for

SHARE = ("--share", "--min-free")


def room_on(runs, gpu):  # noqa: F811
    (host,) = runs.gpuward.json("--root", runs.root, "free", *SHARE, "0", "--gpus", gpu)["hosts"]
    return round(host["free"][0]["memory_free_bytes"] / GIB)


def test_a_sweep_puts_two_on_each_gpu_and_the_rest_wait(runs):  # noqa: F811
    sweep = [runs.start("-n", "1", *SHARE, "25G", "--wait", "--", "cat") for _ in range(40)]
    wait_for(lambda: len(runs.waiters()) == 24, "the queue")
    leases = runs.leases()
    assert Counter(gpu for lease in leases for gpu in lease["gpus"]) == {gpu: 2 for gpu in range(8)}
    assert {lease["promised_bytes"] for lease in leases} == {25 * GIB}
    assert "only 14.0 GiB free and not promised; leased by PID" in runs.attempt(*SHARE, "25G", code=125).stderr
    for run in sweep:
        run.stdin.close()
    assert [run.wait(120) for run in sweep] == [0] * 40


def test_runs_spread_over_the_emptiest_gpus(runs):  # noqa: F811
    node = Node(runs.gpuward, runs.root)
    node.record(777, memory={2: 50 * GIB})
    node.task(777)
    node.set_used(2, 50 * GIB)
    started = [runs.hold("--gpus", "0-2", *SHARE, size) for size in ("30G", "10G", "10G", "20G", "10G")]
    gpus = {lease["pid"]: lease["gpus"] for lease in runs.leases()}
    assert [gpus[run.pid] for run in started] == [[0], [1], [1], [1], [0]]


def test_runs_that_name_no_size_spread_by_their_number(runs):  # noqa: F811
    for _ in range(6):
        runs.hold("-n", "1", "--share", "--gpus", "0-2")
    assert Counter(lease["gpus"][0] for lease in runs.leases()) == {0: 2, 1: 2, 2: 2}


def test_min_free_takes_one_of_the_gpus_named(runs):  # noqa: F811
    runs.hold("--gpus", "0,1", "--min-free", "25G")
    runs.hold("--gpus", "2,3", "--min-free", "25G", "-n", "2")
    assert [lease["gpus"] for lease in runs.leases()] == [[0], [2, 3]]


def test_what_a_run_has_allocated_counts_once(runs):  # noqa: F811
    node = Node(runs.gpuward, runs.root)
    # The work is no descendant of any living command.
    launcher = runs.start("--gpus", "0", *SHARE, "25G", "--", "sh", "-c", "exec 3<&0; cat <&3 & echo $!")
    worker = int(launcher.stdout.readline())
    assert launcher.wait(60) == 0 and room_on(runs, 0) == 39
    record = node.record(worker, memory={0: 0})
    node.task(worker)
    for allocated, room in (10, 39), (25, 39), (40, 24):
        (record / f"vram_{node.gpu_ids[0]}").write_text(f"{allocated * GIB}\n")
        node.set_used(0, allocated * GIB)
        assert room_on(runs, 0) == room
    node.record(777, memory={0: 4 * GIB})
    node.task(777)
    assert room_on(runs, 0) == 20  # though the device's own figure lags


def test_nested_runs_draw_on_their_ancestors_promise(runs):  # noqa: F811
    node = Node(runs.gpuward, runs.root)
    inner = f"{runs.gpuward.path} --root {runs.root} run --share --min-free 20G -- sh -c 'echo up; exec cat' <&3 &"
    outer = runs.hold("--gpus", "0", *SHARE, "50G", script=f"exec 3<&0; {inner} {inner} wait")
    assert outer.stdout.readline() == "up\n"
    assert room_on(runs, 0) == 14
    node.record(outer.pid, memory={0: 20 * GIB})
    node.task(outer.pid)
    assert room_on(runs, 0) == 4


def test_nested_runs_get_no_more_than_their_shared_lease_was_promised(runs):  # noqa: F811
    inner = f"{runs.gpuward.path} --root {runs.root} run --share --min-free"
    outer = runs.start("--gpus", "0", *SHARE, "30G", "--", "sh", "-c", f"""exec 3<&0; {inner} 31G --wait true
        {inner} 20G sh -c 'echo; exec cat' <&3 | {{ read -r _; {inner} 20G true; {inner} 10G echo fits; }}""")
    assert outer.stdout.readline() == "fits\n"
    assert [lease["nested"] for lease in runs.leases()[:2]] == [False, True]
    errors = outer.communicate("", timeout=60)[1]
    assert "the shared lease that it runs in was promised 30.0 GiB" in errors and "only 10.0 GiB free" in errors


def test_small_shares_do_not_starve_a_large_one(runs):  # noqa: F811
    small = runs.hold("--gpus", "0", *SHARE, "10G")
    large = runs.queue("--gpus", "0", *SHARE, "60G")
    assert f"promised to PID {large.pid}" in runs.attempt("-n", "1", "--gpus", "0", *SHARE, "1G", code=125).stderr
    finish(small)
    assert large.stdout.readline() == "up\n"


# Locks a free byte of its GPU's file for each GiB that it was promised, so the kernel keeps the count, and forgets a
# job that is killed. Byte 64 makes the jobs of one GPU take turns at this.
JOB = f"""import fcntl, os, sys, time
for uuid in os.environ["{ROCR}"].split(","):
    memory, needed = os.open(sys.argv[1] + "/" + uuid, os.O_RDWR), int(sys.argv[2])
    fcntl.lockf(memory, fcntl.LOCK_EX, 1, 64)
    for byte in range(64):
        try:
            needed -= needed and not fcntl.lockf(memory, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, byte)
        except OSError:
            pass
    if needed:
        sys.exit(99)
    fcntl.lockf(memory, fcntl.LOCK_UN, 1, 64)
time.sleep(0.15)
"""


def test_200_runs_of_two_users_are_never_promised_more_than_a_gpu_has(public_runs, public_folder):  # noqa: F811
    crowd, rng = public_runs, random.Random(1)
    for gpu in crowd.gpuward.json("--root", crowd.root, "status")["gpus"]:
        (public_folder / gpu["uuid"]).touch()
        (public_folder / gpu["uuid"]).chmod(0o666)
    gate = crowd.hold("--min-free", "63G", "--share", "-n", "8")
    for number in range(200):
        size = rng.choice([rng.randint(1, 16), rng.randint(1, 63)])
        options = ["-n", rng.choice([1, 1, 1, 1, 2, 3]), "--min-free", f"{size}G", *["--share"] * (rng.random() < 0.9)]
        crowd.start(*options, "--wait", "--", sys.executable, "-Sc", JOB, public_folder, size,
                    stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL,
                    prefix=as_user(4242 + number % 2))
        if number == 100:
            finish(gate)  # the first half has queued, and the second arrives amid the work
    killed = set()
    for victim in rng.sample(crowd.started[1:], 15):
        leases = crowd.leases()
        holders = [run for run in crowd.started if leases and run.pid == leases[0]["pid"]]
        for run in victim, *holders:
            run.kill()
            killed.add(run)
    codes = {run: run.wait(240) for run in crowd.started}
    assert {code for run, code in codes.items() if run not in killed} == {0}
    assert set(codes.values()) == {0, -signal.SIGKILL}
    assert crowd.leases() == [] and crowd.waiters() == []
