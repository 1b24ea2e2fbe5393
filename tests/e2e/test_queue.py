"""`gpuward queue`, and who goes first."""
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from pinning import ROCR, as_user, finish, public_runs, runs  # noqa: F401
from process_rig import GIB, Node
from support import need_namespaces, wait_for
from terminal_rig import terminal


def later(seconds, clock="boottime"):
    """A prefix under which this much more time has passed since the boot."""
    need_namespaces()
    prefix = ["unshare", "--time", f"--{clock}={seconds}"]
    if subprocess.run([*prefix, "true"], capture_output=True).returncode != 0:
        pytest.skip("the kernel forbids time namespaces here")
    return prefix


def stop(process):
    process.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WNOWAIT)


def test_the_queue_shows_who_waits_for_what(runs):  # noqa: F811
    assert runs.gpuward("--root", runs.root, "queue").stdout == "No GPU is leased.\nNobody is waiting.\n"
    holder = runs.hold("--gpus", "0")
    waiters = [runs.queue("-n", "8"), runs.queue("--min-free", "20G", "--share"), runs.queue("--gpus", "3,0")]
    assert waiters[1].first_line == ("gpuward: waiting for 1 GPU with 20.0 GiB free, shared, at place 2 in the queue: "
                                     "GPUs 0-7 kept for place 1\n")
    stop(waiters[2])
    report = runs.gpuward.json("--root", runs.root, "queue")
    user = report["leases"][0]["user"]
    assert [{**lease, "age_s": 0} for lease in report["leases"]] == [{**lease, "age_s": 0} for lease in runs.leases()]
    assert [(each["position"], each["pid"], each["user"], each["request"], each["reason"])
            for each in report["waiters"]] == [
        (1, waiters[0].pid, user, "8 idle GPUs", f"GPU 0 leased by {user}; free ones are kept for it"),
        (2, waiters[1].pid, user, "1 GPU with 20.0 GiB free, shared", "GPUs 0-7 kept for place 1"),
        (3, waiters[2].pid, user, "GPUs 0,3", "it is suspended, and holds nobody up")]
    text = runs.gpuward("--root", runs.root, "queue").stdout
    assert re.search(rf"\n +0 +{user} +{holder.pid} ", text) and re.search(rf"\n +1 +{user} +{waiters[0].pid} ", text)

    assert "queue: 3 runs are waiting" in runs.gpuward("--root", runs.root).stdout
    assert runs.gpuward.json("--root", runs.root)["queue_length"] == 3
    with terminal([runs.gpuward.path, "--root", runs.root, "top"], runs.gpuward.environment) as shown:
        shown.shows("3 runs are waiting")


def test_a_run_says_in_one_line_where_it_runs_after_a_wait_or_on_a_terminal(runs):  # noqa: F811
    assert runs.attempt("-n", "1", code=0).stderr == ""
    with terminal([runs.gpuward.path, "--root", runs.root, "run", "--gpus", "5,2", "cat"],
                  runs.gpuward.environment) as shown:
        shown.shows("gpuward: running on GPUs 5,2")
    holder = runs.hold("--gpus", "0")
    waiter = runs.queue("--gpus", "0")
    finish(holder)
    assert re.fullmatch(r"gpuward: running on GPU 0, after waiting \S+\n", waiter.communicate("", timeout=60)[1])


def test_a_long_lived_lease_lets_others_pass_the_request_that_needs_its_gpu(runs):  # noqa: F811
    notebook = runs.hold("--gpus", "0")
    large = runs.queue("-n", "8", prefix=later(3600))
    small = runs.hold("-n", "1", prefix=later(3600))
    assert "others may go first" in runs.gpuward("--root", runs.root, "queue", prefix=later(3600)).stdout
    finish(notebook)
    assert f"promised to PID {large.pid}" in runs.attempt("-n", "1", code=125, prefix=later(3600)).stderr
    finish(small)
    assert large.stdout.readline() == "up\n"


def test_so_does_an_old_process_without_a_lease(runs):  # noqa: F811
    node = Node(runs.gpuward, runs.root)
    node.record(777, memory={0: 20 * GIB})
    node.task(777, name="jupyter")
    runs.queue("-n", "8")
    runs.attempt("-n", "7", code=0)


def test_and_leaked_memory_once_the_waiter_has_seen_it_stay(runs):  # noqa: F811
    Node(runs.gpuward, runs.root).set_used(0, 20 * GIB)
    runs.queue("-n", "8")
    runs.attempt("-n", "1", code=125)
    wait_for(lambda: runs.attempt("-n", "1", code=None, prefix=later(120)).returncode == 0, "a small run's turn")


def sightings_of(process):
    offsets = (int(words[-1]) for words in map(str.split, Path("/proc/locks").read_text().splitlines())
               if words[4] == str(process.pid))
    return [offset for offset in offsets if offset < 2**60]


def test_a_leaks_age_outlasts_a_short_lease_and_a_change_of_lookout(runs):  # noqa: F811
    Node(runs.gpuward, runs.root).set_used(0, 20 * GIB)
    first = runs.queue("-n", "8")
    since = wait_for(lambda: sightings_of(first))
    short = runs.hold("--gpus", "0")
    time.sleep(1.3)  # The marks tell time to 1.28 s, so one that is set from now on differs.
    second = runs.queue("-n", "8")
    finish(short)
    first.kill()
    assert wait_for(lambda: sightings_of(second)) == since


def test_memory_that_an_idle_gpu_keeps_is_not_waited_for_at_others_cost(runs):  # noqa: F811
    node = Node(runs.gpuward, runs.root)
    node.record(777, memory={0: GIB // 2})
    node.task(777, name="Xorg")
    node.set_used(0, GIB // 2)
    runs.queue("-n", "8", "--min-free", "63.9G")
    runs.attempt("-n", "1", code=0)


def test_a_waiter_that_has_fallen_silent_is_passed_over(runs):  # noqa: F811
    need_namespaces()
    holder = runs.hold()
    stop(runs.queue("-n", "8"))
    finish(holder)
    container = ["unshare", "--pid", "--fork", "--mount-proc"]
    assert "ahead in the queue" in runs.attempt("-n", "1", code=125, prefix=container).stderr
    runs.attempt("-n", "1", code=0, prefix=[*later(60, "monotonic"), *container])


def test_a_waiter_for_other_gpus_is_served_from_the_back_of_the_queue(runs):  # noqa: F811
    runs.hold("--gpus", "0")
    holder = runs.hold("--gpus", "1")
    ahead = [runs.queue("--gpus", "0") for _ in range(4)]
    last = runs.queue("--gpus", "1")
    ahead[0].kill()
    stop(ahead[1])
    finish(holder)
    wait_for(lambda: last.pid in [lease["pid"] for lease in runs.leases()], "the last waiter's lease")


def test_waiters_in_different_network_namespaces_keep_their_order(runs):  # noqa: F811
    need_namespaces()
    current = runs.hold("--gpus", "0")
    for waiter in [runs.queue("--gpus", "0", prefix=prefix) for prefix in ([], ["unshare", "--net"], [])]:
        finish(current)
        assert wait_for(runs.leases, "the next lease")[0]["pid"] == waiter.pid
        current = waiter


def test_a_waiter_holds_no_gpu_back_that_has_long_looked_unfit_to_it_alone(runs, tmp_path):  # noqa: F811
    (tmp_path / "strict.toml").write_text("[checks.temperature]\nmax_c = 1\n")
    runs.queue("-n", "1", "--gpus", "0", "--config", tmp_path / "strict.toml")
    runs.attempt("-n", "1", "--gpus", "0", code=125)
    wait_for(lambda: runs.attempt("-n", "1", "--gpus", "0", code=None, prefix=later(120)).returncode == 0, "our turn")


def unplug(root, address):
    device = (root / "sys/bus/pci/devices" / address).resolve()
    for card in (device / "drm").iterdir():
        (root / "sys/class/drm" / card.name).unlink()
        for node in (root / "sys/class/kfd/kfd/topology/nodes").iterdir():
            if f"drm_render_minor {card.name.removeprefix('renderD')}\n" in (node / "properties").read_text():
                node.rename(root / f"node-of-{address}")
    for folder in "devices", "drivers/amdgpu":
        (root / "sys/bus/pci" / folder / address).unlink(missing_ok=True)
    shutil.rmtree(device)


def test_waiters_outlast_a_gpu_that_leaves_unless_they_need_it(runs):  # noqa: F811
    gpus = runs.gpuward.json("--root", runs.root)["gpus"]
    holder = runs.hold("--gpus", "0,5")
    for_lost = runs.queue("--gpus", "0")
    for_other = runs.start("--wait", "--gpus", "5", "--", "printenv", ROCR)
    assert "waiting for" in for_other.stderr.readline()
    unplug(runs.root, gpus[0]["pci"])
    finish(holder)
    output, errors = for_other.communicate(timeout=60)
    assert output == f"{gpus[5]['uuid']}\n" and "running on GPU 4" in errors
    assert for_lost.wait(60) == 125 and f"{gpus[0]['id']} left the node" in for_lost.stderr.read()


@pytest.mark.parametrize("options, named", [
    (["-n", "9"], "GPUs 0-7: 8 x AMD Instinct MI210 with 64.0 GiB"),
    (["--min-free", "65G", "--share"], "GPUs 0-7: 8 x AMD Instinct MI210 with 64.0 GiB"),
    (["--gpus", "2", "--min-free", "65G"], "GPU 2 has 64.0 GiB in all"),
    (["--min-free", "63.98G"], "8 x AMD Instinct MI210 with 655"),
    (["-n", "3", "--gpus", "0,1"], "GPUs 0,1: 2 x")])
def test_what_can_never_be_met_is_refused_at_once(runs, options, named):  # noqa: F811
    assert named in runs.attempt("--wait", *options, code=125).stderr
    assert "can never have" in runs.gpuward("--root", runs.root, "free", "--wait", *options, code=1).stderr


def test_cancel_ends_ones_own_waiter_and_nothing_else(public_runs):  # noqa: F811
    def cancel(pid, uid, code):
        return public_runs.gpuward("--root", public_runs.root, "queue", "--cancel", pid, prefix=as_user(uid), code=code)

    holder = public_runs.hold("--gpus", "0", prefix=as_user(4242))
    ours, suspended, theirs = (public_runs.queue("--gpus", "0", prefix=as_user(uid)) for uid in (4242, 4242, 4243))
    assert "is not waiting: it has started" in cancel(holder.pid, 4242, 1).stderr
    assert "is not waiting for a GPU" in cancel(os.getpid(), 0, 1).stderr
    assert "only they or root" in cancel(theirs.pid, 4242, 1).stderr
    assert "--cancel" in cancel("0", 4242, 2).stderr
    stop(suspended)
    for waiter, uid in (ours, 4242), (suspended, 4242), (theirs, 0):
        assert cancel(waiter.pid, uid, 0).stdout == f"PID {waiter.pid} has left the queue.\n"
        assert waiter.wait(60) == -signal.SIGTERM
    assert holder.poll() is None and public_runs.waiters() == []


def test_cancel_says_so_where_the_waiter_ignores_it(runs):  # noqa: F811
    runs.hold("--gpus", "0")
    waiter = runs.queue("--gpus", "0", preexec_fn=lambda: signal.signal(signal.SIGTERM, signal.SIG_IGN))
    assert "ignores SIGTERM" in runs.gpuward("--root", runs.root, "queue", "--cancel", waiter.pid, code=1).stderr


def test_a_name_in_the_queue_stays_text(runs, tmp_path):  # noqa: F811
    name = tmp_path / "\x1b[2J\nx"
    name.symlink_to(shutil.which("cat"))
    holder = runs.start("--gpus", "0", "--", name)
    wait_for(lambda: Path(f"/proc/{holder.pid}/comm").read_text().startswith("\x1b"), "the command")
    for command in "queue", "free":
        assert "\x1b" not in runs.gpuward("--root", runs.root, command).stdout
        json.loads(runs.gpuward("--root", runs.root, command, "--json").stdout)


def test_a_waiters_descriptors_do_not_reach_its_command(runs):  # noqa: F811
    holder = runs.hold("--gpus", "0")
    script = "import os; print(*(os.path.realpath(f'/proc/self/fd/{fd}') for fd in os.listdir('/proc/self/fd')))"
    waiter = runs.start("--wait", "--gpus", "0", "--", sys.executable, "-Sc", script)
    assert "waiting for" in waiter.stderr.readline()
    finish(holder)
    output = waiter.communicate(timeout=60)[0]
    assert "pipe:" in output and "socket:" not in output


@pytest.mark.parametrize("words, code", [(["queue"], 0), (["run", "-n", "2", "--wait", "0.1s", "true"], 125)])
def test_a_simulated_node_says_when_it_keeps_no_queue(gpuward, words, code):
    assert "GPUWARD_STATE_DIR" in gpuward("demo", *words, env={"GPUWARD_STATE_DIR": ""}, code=code).stderr
    assert "GPUWARD_STATE_DIR" not in gpuward("demo", *words, code=code).stderr
