"""Commands that overlap leave few readers on a hung GPU, and cannot make a healthy one look hung."""
import contextlib
import json
import os
import subprocess
import sys

import pytest
from hanging_file import hanging_file
from support import AS_NOBODY, HANG_TIMEOUT, need_root, wait_for

MEMORY = "sys/bus/pci/devices/0000:43:00.0/mem_info_vram_used"
IN_A_PID_NAMESPACE = ["unshare", "--pid", "--fork", "--mount-proc"]
LOCK_ALL = """import fcntl, os, sys
fcntl.lockf(os.open(sys.argv[1], os.O_RDONLY), fcntl.LOCK_SH)
print(flush=True)
sys.stdin.read()"""


@pytest.fixture
def root(gpuward, public_folder):
    need_root()
    gpuward.path = public_folder / "gpuward"
    gpuward("demo", "--node", "idle", "--write", public_folder / "node")
    (public_folder / "node/dev/shm").mkdir()
    (public_folder / "node/dev/shm").chmod(0o1777)
    return public_folder / "node"


@pytest.fixture
def start(gpuward, root):
    started = []

    def status(*prefix, timeout=HANG_TIMEOUT, words=()):
        command = [*prefix, gpuward.path, "--root", root, "--read-timeout", str(timeout), "--json", "status", *words]
        started.append(subprocess.Popen(command, stdout=subprocess.PIPE, env=gpuward.environment))
        return started[-1]
    yield status
    for command in started:
        command.kill()
        command.wait()
        command.stdout.close()


def silent_gpus(command):
    """Its end is not waited for: a PID namespace lasts as long as its stuck reader."""
    return [gpu["index"] for gpu in json.loads(command.stdout.readline())["gpus"] if gpu["state"] != "active"]


@contextlib.contextmanager
def another_user_locks_the_meeting_place(root):
    with subprocess.Popen([*AS_NOBODY, sys.executable, "-Sc", LOCK_ALL, root / "sys/class"], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE) as locker:
        assert locker.stdout.readline()
        yield


@pytest.mark.parametrize("prefix", [[], IN_A_PID_NAMESPACE, AS_NOBODY], ids=["root", "namespaces", "user"])
def test_a_crowd_leaves_two_readers_and_the_gpu_is_seen_to_recover(root, start, prefix):
    with hanging_file(root / MEMORY) as hang:
        for _ in range(2):
            crowd = [start(*hang.prefix, *prefix) for _ in range(10)]
            assert [silent_gpus(command) for command in crowd] == [[2]] * 10
        assert 1 <= hang.reads <= 2
        hang.release()
        hang.wait_for_readers_to_end()
        assert silent_gpus(start(*hang.prefix, *prefix)) == []


def test_a_crowd_leaves_two_readers_in_a_hung_topology(root, start):
    with hanging_file(root / "sys/class/kfd/kfd/topology/nodes/4/properties") as hang:
        crowd = [start(*hang.prefix) for _ in range(10)]
        assert [len(silent_gpus(command)) for command in crowd] == [8] * 10
        assert 1 <= hang.reads <= 2


def test_those_who_wait_get_their_own_readings_once_a_slow_gpu_answers(root, start):
    with hanging_file(root / MEMORY) as hang:
        crowd = [start(*hang.prefix, timeout=60) for _ in range(10)]
        wait_for(lambda: hang.reads >= 2, "two readers")
        assert silent_gpus(start(*hang.prefix, timeout=600, words=["--gpus", "1"])) == []
        hang.release()
        assert [silent_gpus(command) for command in crowd] == [[]] * 10


def test_a_gpu_that_recovers_is_read_although_its_readers_process_is_still_stuck_on_another(root, start):
    with another_user_locks_the_meeting_place(root), hanging_file(root / MEMORY) as lasting:
        other = root / "sys/bus/pci/devices/0000:03:00.0/mem_info_vram_used"
        with hanging_file(other, within=lasting) as brief:
            assert silent_gpus(start(*brief.prefix, *IN_A_PID_NAMESPACE)) == [0, 2]
            brief.release()
            brief.wait_for_readers_to_end()
            assert silent_gpus(start(*brief.prefix, *IN_A_PID_NAMESPACE)) == [2]
            assert lasting.reads == 1


def test_a_command_that_is_alone_makes_no_file(root, start):
    assert silent_gpus(start()) == []
    assert not any((root / "run").iterdir())


def test_another_users_lock_and_stuck_reader_do_not_stop_root(root, start):
    with another_user_locks_the_meeting_place(root), hanging_file(root / MEMORY) as hang:
        assert silent_gpus(start(*hang.prefix, *AS_NOBODY)) == [2]
        assert silent_gpus(start()) == []  # the file hangs only in the other user's view


@pytest.mark.parametrize("owner, mode", [(4242, 0o666), (65534, 0o660)])
def test_turns_in_a_file_that_others_could_write_are_not_believed(root, start, owner, mode):
    with another_user_locks_the_meeting_place(root), hanging_file(root / MEMORY) as hang:
        holder = start(*hang.prefix, *AS_NOBODY, timeout=600)
        wait_for(lambda: hang.reads == 1, "the reader")
        assert silent_gpus(start(*AS_NOBODY)) == [2]
        (table,) = (root / "dev/shm").iterdir()
        os.chown(table, owner, owner)
        table.chmod(mode)
        assert silent_gpus(start(*AS_NOBODY)) == [] and holder.poll() is None
