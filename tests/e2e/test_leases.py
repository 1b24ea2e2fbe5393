"""Leases and the queue, with real processes."""
import json
import os
import random
import select
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from monitor_rig import put, running
from pinning import ROCR, Runs, as_user, finish, keeper_of, public_runs, runs  # noqa: F401
from support import AS_NOBODY, need_namespaces, need_programs, need_root, wait_for
from terminal_rig import terminal

# As Python's subprocess, sudo and many daemons do.
CLOSING = [sys.executable, "-Sc", "import os, sys; os.closerange(3, 4096); os.execvp(sys.argv[1], sys.argv[1:])"]


def test_a_lease_refuses_others_and_shows_in_status(runs):  # noqa: F811
    holder = runs.hold("--gpus", "2,3")
    assert f"leased by PID {holder.pid}" in runs.attempt("--gpus", "3,4", code=125).stderr
    runs.attempt("--gpus", "4", code=0)
    runs.attempt("--gpus", "3", "--min-free", "1G", code=125)
    sharer = runs.hold("--gpus", "3", "--share")
    assert [(lease["pid"], lease["gpus"], lease["shared"]) for lease in runs.leases()] == [
        (holder.pid, [2, 3], False), (sharer.pid, [3], True)]
    assert f"PID {holder.pid}" in runs.gpuward("--root", runs.root).stdout
    finish(holder)
    runs.attempt("--gpus", "3", code=125)
    finish(sharer)
    assert runs.leases() == []
    assert not os.listdir(runs.gpuward.environment["GPUWARD_STATE_DIR"])


def test_top_and_the_monitors_page_show_a_lease(runs):  # noqa: F811
    holder = runs.hold("--gpus", "2")
    with running(runs.gpuward, "--root", runs.root, "monitor", "--listen", ":0") as monitor:
        leases = monitor.json("api/status")["leases"]
        assert [(lease["pid"], lease["gpus"]) for lease in leases] == [(holder.pid, [2])]
    with terminal([runs.gpuward.path, "--root", runs.root, "top"], runs.gpuward.environment) as shown:
        shown.shows("leased", f"PID {holder.pid}")


def test_a_lease_is_free_the_moment_its_command_has_ended(runs):  # noqa: F811
    holder = runs.hold("--gpus", "0")
    keeper = keeper_of(holder.pid)
    os.kill(keeper, signal.SIGSTOP)
    try:
        holder.kill()
        holder.wait()
        runs.attempt("--gpus", "0", code=0)
    finally:
        os.kill(keeper, signal.SIGCONT)


def test_closing_every_descriptor_does_not_end_a_lease(runs):  # noqa: F811
    holder = runs.hold("--gpus", "0", through=CLOSING)
    assert f"PID {holder.pid}" in runs.attempt("--gpus", "0", code=125).stderr
    holder.kill()
    holder.wait()
    assert runs.leases() == []


def test_killing_the_keeper_ends_neither_lease_nor_command(runs):  # noqa: F811
    holder = runs.hold("--gpus", "0")
    keeper = os.pidfd_open(keeper_of(holder.pid))
    signal.pidfd_send_signal(keeper, signal.SIGKILL)
    select.select([keeper], [], [], 60)
    os.close(keeper)
    runs.attempt("--gpus", "0", code=125)
    finish(holder)
    runs.attempt("--gpus", "0", code=0)


# Each leaves a `cat` behind that ends with the launcher's input. The second drops its descriptors and variables too.
LAUNCHERS = {
    "shell": "exec 3<&0; cat <&3 & echo up",
    "python": f"""exec {sys.executable} -Sc 'import subprocess
subprocess.Popen(["/bin/cat"], env={{}}, start_new_session=True); print("up")'"""}


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_a_lease_covers_the_work_that_a_launcher_leaves_behind(runs, launcher):  # noqa: F811
    holder = runs.hold("--gpus", "0", "--min-free", "8G", script=LAUNCHERS[launcher])
    assert holder.wait(60) == 0
    assert "(cat, user " in runs.attempt("--gpus", "0", code=125).stderr
    assert [(lease["name"], lease["promised_bytes"]) for lease in runs.leases()] == [("cat", 8 << 30)]
    holder.stdin.close()
    wait_for(lambda: runs.leases() == [], "the lease's end")


def test_runs_that_a_launcher_leaves_behind_share_out_its_lease(runs):  # noqa: F811
    inner = f"{runs.gpuward.path} --root {runs.root} run -n 1 -- sh -c 'printenv {ROCR}; exec cat'"
    orphan = f"(while kill -0 $$; do sleep 0.02; done 2>/dev/null; {inner}) <&3 &"
    outer = runs.hold("--gpus", "4,5", script=f"exec 3<&0; {orphan} {orphan} echo up")
    assert outer.wait(60) == 0
    assert {outer.stdout.readline().strip() for _ in range(2)} == {
        gpu["uuid"] for gpu in runs.gpuward.json("--root", runs.root, "status")["gpus"][4:6]}


def test_a_kernel_without_pidfd_still_keeps_and_ends_leases(runs, tmp_path):  # noqa: F811
    need_programs("strace")
    old_kernel = ["strace", "-f", "-o", tmp_path / "trace", "-e", "trace=pidfd_open", "-e",
                  "inject=pidfd_open:error=ENOSYS"]
    holder = runs.hold("--gpus", "0", through=CLOSING, prefix=old_kernel)
    runs.attempt("--gpus", "0", code=125)
    finish(holder)  # strace ends after the keeper
    assert "INJECTED" in (tmp_path / "trace").read_text()


@pytest.mark.parametrize("through", [(), CLOSING])
def test_nested_runs_share_out_their_ancestors_lease(runs, through):  # noqa: F811
    inner = f"{runs.gpuward.path} --root {runs.root} run"
    script = f"""{inner} -n 1 -- sh -c "echo up; cat" | {{ read -r _; {inner} -n 1 -- printenv {ROCR};
        {inner} -n 2 -- true || echo refused; {inner} --gpus 0 -- true || echo outside; }}"""
    outer = runs.start("--gpus", "4,5", "--", *through, "sh", "-c", script)
    uuid = runs.gpuward.json("--root", runs.root, "status")["gpus"][5]["uuid"]
    assert [outer.stdout.readline() for _ in range(3)] == [f"{uuid}\n", "refused\n", "outside\n"]
    finish(outer)


def test_a_nested_run_does_not_queue_behind_those_waiting_for_its_ancestor(runs):  # noqa: F811
    inner = f"{runs.gpuward.path} --root {runs.root} run -n 1 --wait -- echo inner"
    outer = runs.hold("--gpus", "0", script=f"echo up; read -r _; {inner}")
    waiter = runs.queue("--gpus", "0")
    assert outer.communicate("\n", timeout=60)[0] == "inner\n"
    assert waiter.stdout.readline() == "up\n"


def test_waiters_are_served_in_order_of_arrival(runs):  # noqa: F811
    current = runs.hold("--gpus", "0")
    waiters = [runs.queue("-n", "1", "--gpus", "0") for _ in range(6)]
    waiters.pop(0).kill()
    stopped = waiters.pop(1)
    stopped.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, stopped.pid, os.WSTOPPED | os.WNOWAIT)
    for waiter in [*waiters, stopped]:
        if waiter is stopped:
            stopped.send_signal(signal.SIGCONT)
        finish(current)
        assert wait_for(runs.leases, "the next lease")[0]["pid"] == waiter.pid
        current = waiter


def test_a_large_request_is_not_starved_by_small_ones(runs):  # noqa: F811
    holder = runs.hold("--gpus", "0")
    large = runs.queue("-n", "8")
    assert f"promised to PID {large.pid}" in runs.attempt("-n", "1", code=125).stderr
    finish(holder)
    assert large.stdout.readline() == "up\n"


def test_waiting_shows_who_holds_what_and_gives_up(runs):  # noqa: F811
    holder = runs.hold("--gpus", "0-7")
    text = runs.attempt("-n", "1", "--wait", "1.5s", code=125).stderr
    assert f"GPUs 0-7: leased by PID {holder.pid} (" in text
    assert "gave up waiting for 1 idle GPU" in text and "; no load " in text


def test_a_waiter_starts_when_the_last_process_and_its_memory_have_gone(gpuward, simulated):
    busy = Runs(gpuward, simulated("--node", "idle", "--fault", "processes"))
    try:
        waiter = busy.queue("-n", "1", "--gpus", "7")
        assert "GPU 7 in use by " in waiter.first_line
        for record in (busy.root / "sys/class/kfd/kfd/proc").iterdir():
            record.rename(busy.root / record.name)
        put(busy.root / "sys/bus/pci/devices/0000:e3:00.0/mem_info_vram_used", 10 << 20)
        assert waiter.stdout.readline() == "up\n"
    finally:
        busy.end()


def test_a_root_leaves_the_machines_leases_alone(runs):  # noqa: F811
    del runs.gpuward.environment["GPUWARD_STATE_DIR"]
    holder = runs.hold("--gpus", "0")
    assert str(holder.pid) not in [line.split()[4] for line in Path("/proc/locks").read_text().splitlines()]
    runs.attempt("--gpus", "0", code=0)


def test_users_share_leases_on_a_fresh_machine(gpuward, public_folder):
    """With no state folder, and a read-only /sys."""
    need_namespaces()
    root, program = public_folder / "node", public_folder / "gpuward"
    gpuward("demo", "--node", "idle", "--write", root)
    (root / "dev/null").touch()
    script = f"""mount --bind /dev/null {root}/dev/null; mount --rbind {root}/dev /dev; mount -r --bind {root}/sys /sys
        {" ".join(AS_NOBODY)} {program} run --gpus 1 -- sh -c 'echo up; exec cat' | {{
            read -r _; setpriv --reuid=4242 --regid=4242 --clear-groups {program} run --gpus 1 true 2>&1 | grep leased
            {program} status --json; }}"""
    del gpuward.environment["GPUWARD_STATE_DIR"]
    with subprocess.Popen(["unshare", "--mount", "sh", "-ec", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          env=gpuward.environment, text=True) as machine:
        assert "user nobody" in machine.stdout.readline()
        assert json.loads(machine.stdout.readline())["leases"][0]["user"] == "nobody"


# Unlocks the whole folder, then sets a mark of its own at the given offset.
MEDDLER = """import fcntl, os, sys
folder = os.open(sys.argv[1], os.O_RDONLY)
fcntl.lockf(folder, fcntl.LOCK_UN)
fcntl.lockf(folder, fcntl.LOCK_SH, 1, int(sys.argv[2]))
print(flush=True)
sys.stdin.read()
"""


def kept_marks_of(pid):
    return [int(words[-1]) for words in map(str.split, Path("/proc/locks").read_text().splitlines())
            if words[4] == str(pid) and int(words[-1]) >> 60 == 3]


def test_another_user_can_neither_remove_a_lease_nor_put_one_in_roots_name(runs, public_folder):  # noqa: F811
    need_root()
    runs.gpuward.environment["GPUWARD_STATE_DIR"] = str(public_folder)
    ours, other = runs.hold("--gpus", "0"), runs.hold("--gpus", "1")
    (our_mark,), (others_mark,) = kept_marks_of(keeper_of(ours.pid)), kept_marks_of(keeper_of(other.pid))
    finish(other)
    in_our_name = others_mark >> 28 << 28 | our_mark % 2**28  # an offset ends in the lease's key
    with subprocess.Popen([*AS_NOBODY, sys.executable, "-Sc", MEDDLER, public_folder, str(in_our_name)],
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as meddler:
        meddler.stdout.readline()
        assert [(lease["gpus"], lease["pid"], lease["user"]) for lease in runs.leases()] == [
            ([0], ours.pid, "root"), ([1], meddler.pid, "nobody")]


def test_a_holder_in_another_pid_namespace_is_respected(runs):  # noqa: F811
    need_namespaces()
    container = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]
    runs.hold("--gpus", "0", through=CLOSING, prefix=container)
    runs.attempt("--gpus", "0", code=125)
    runs.hold("--gpus", "1")
    done = runs.gpuward("--root", runs.root, "run", "--gpus", "1", "true", prefix=container, code=125)
    assert "another PID namespace" in done.stderr


def test_a_lock_on_the_whole_folder_is_named_and_share_gets_past_it(runs):  # noqa: F811
    script = "import fcntl, os, sys; fcntl.lockf(os.open(sys.argv[1], 0), fcntl.LOCK_SH); print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-Sc", script, runs.gpuward.environment["GPUWARD_STATE_DIR"]],
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as stranger:
        stranger.stdout.readline()
        assert f"leased by PID {stranger.pid}" in runs.attempt("--gpus", "0", code=125).stderr
        runs.attempt("--gpus", "0", "--share", code=0)
        stranger.communicate(b"\n")


def test_the_state_folder_is_made_or_its_fault_named(runs, tmp_path):  # noqa: F811
    runs.gpuward.environment["GPUWARD_STATE_DIR"] = str(tmp_path / "new")
    runs.attempt(code=0)
    assert (tmp_path / "new").stat().st_mode & 0o777 == 0o755
    runs.gpuward.environment["GPUWARD_STATE_DIR"] = "/dev/null/x"
    assert "GPUWARD_STATE_DIR" in runs.attempt(code=125).stderr


def test_many_runs_of_two_users_never_overlap(public_runs, public_folder):  # noqa: F811
    """Each job takes a lock of the kernel's for its GPU, which a second job there would fail to get."""
    need_programs("flock")
    for gpu in public_runs.gpuward.json("--root", public_runs.root, "status")["gpus"]:
        (public_folder / gpu["uuid"]).touch(0o644)
    job = ["sh", "-c", f'exec flock --nonblock --no-fork -E 99 "{public_folder}/${ROCR}" sleep 0.2']
    crowd, rng = public_runs, random.Random(1)
    for number in range(64):
        crowd.start("-n", "1", "--wait", "--", *job, stderr=subprocess.DEVNULL, prefix=as_user(4242 + number % 2))
    for victim in rng.sample(crowd.started, 10):
        victim.kill()
        holding = [lease["pid"] for lease in crowd.leases()[:1]]
        for process in crowd.started:
            if process.pid in holding:
                process.kill()
    codes = [process.wait(120) for process in crowd.started]
    assert set(codes) <= {0, -signal.SIGKILL} and codes.count(0) >= 44
    assert crowd.leases() == []
