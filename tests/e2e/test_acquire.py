"""`gpuward.acquire`, which leases GPUs for the very process that calls it."""
import json
import subprocess
import sys
import textwrap

import pytest
from pinning import ROCR, finish, nodes, real_runtime, runs  # noqa: F401
from process_rig import GIB
from support import REPOSITORY, need_namespaces, need_programs, wait_for
from test_library import LIBRARY, python  # noqa: F401

# As a notebook's kernel does, it runs one cell after another and survives an interrupt.
KERNEL = """import json, os, signal, subprocess, sys, gpuward
signal.signal(signal.SIGINT, signal.default_int_handler)
while line := sys.stdin.readline():
    try:
        print(json.dumps(eval(line), default=repr), flush=True)
    except (KeyboardInterrupt, gpuward.Error) as error:
        print(json.dumps(f"{type(error).__name__}: {error}"), flush=True)
"""


class Notebook:
    def __init__(self, runs, prefix=()):  # noqa: F811
        self.process = subprocess.Popen(
            [*prefix, sys.executable, "-c", KERNEL], text=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
            stderr=subprocess.PIPE, env={**runs.gpuward.environment, "PYTHONPATH": str(REPOSITORY / "python"),
                                         "GPUWARD_LIBRARY": str(LIBRARY), "GPUWARD_ROOT": str(runs.root)})
        runs.started.append(self.process)

    def begin(self, cell):
        print(cell, file=self.process.stdin, flush=True)

    def result(self):
        return json.loads(self.process.stdout.readline() or pytest.fail(self.process.stderr.read()))

    def __call__(self, cell):
        self.begin(cell)
        return self.result()


def test_it_leases_and_pins_until_it_is_released(runs):  # noqa: F811
    runs.hold("--gpus", "0-5")
    cell = Notebook(runs)
    assert cell("gpuward.acquire(2, min_free='20G')") == "<leased: GPU 6,7>"
    assert cell("[gpuward.gpu_for_hip_index(n).index for n in (0, 1)]") == [6, 7]
    assert cell(f"subprocess.getoutput('printenv {ROCR}').count('GPU-')") == 2
    # Closing any descriptor of a folder drops a process's ordinary locks on it.
    cell("os.listdir(os.environ['GPUWARD_STATE_DIR'])")
    lease = runs.leases()[1]
    assert (lease["pid"], lease["gpus"], lease["promised_bytes"]) == (cell.process.pid, [6, 7], 20 * GIB)
    assert cell("[(lease.pid, lease.gpus) for lease in gpuward.leases()]")[1] == [cell.process.pid, [6, 7]]
    assert cell("[gpu.leased and not gpu.idle for gpu in gpuward.gpus()]") == [True] * 8
    runs.attempt("-n", "1", code=125)

    assert cell("gpuward.acquire(2, min_free='20G')") == "<leased: GPU 6,7>"
    assert "call gpuward.release() first" in cell("gpuward.acquire()")
    assert cell(f"subprocess.call(['{runs.gpuward.path}', 'run', '-n', '1', 'true'])") == 0
    cell("gpuward.release()")
    assert cell(f"os.environ.get('{ROCR}')") is None and len(runs.leases()) == 1
    assert cell("gpuward.acquire(gpus=7)") == "<leased: GPU 7>"
    cell.process.kill()
    cell.process.wait()
    runs.attempt("-n", "2", code=0)


def test_it_waits_in_the_same_queue_and_can_be_cancelled(runs):  # noqa: F811
    holder = runs.hold()
    cell = Notebook(runs)
    assert f"leased by PID {holder.pid}" in cell("gpuward.acquire()")
    assert "gave up waiting" in cell("gpuward.acquire(wait=0.1)") and runs.waiters() == []
    assert "can never have 9" in cell("gpuward.acquire(9, wait=True)")

    cell.begin("gpuward.acquire(wait=True)")
    assert wait_for(runs.waiters)[0]["pid"] == cell.process.pid
    runs.gpuward("--root", runs.root, "queue", "--cancel", cell.process.pid)
    assert cell.result().startswith("KeyboardInterrupt")

    cell.begin("gpuward.acquire(7, wait='1m')")
    wait_for(runs.waiters)
    behind = runs.queue("-n", "1")
    finish(holder)
    assert cell.result().startswith("<leased") and behind.stdout.readline() == "up\n"


def test_within_a_run_it_takes_from_that_runs_gpus_and_gives_none_of_them_away(runs):  # noqa: F811
    cell = Notebook(runs, prefix=[runs.gpuward.path, "run", "--gpus", "4,5", "--"])
    assert cell("gpuward.acquire()") == "<leased: GPU 4>"
    cell("gpuward.release()")
    assert [lease["gpus"] for lease in runs.leases()] == [[4, 5]]


def test_it_forks_nothing_and_a_forked_child_cannot_release_it(python, runs, tmp_path):  # noqa: F811
    need_programs("strace")
    trace = ["strace", "-f", "-o", tmp_path / "trace", "-e", "trace=fork,vfork,clone,clone3"]
    python("gpuward.acquire(); assert gpuward.leases()", root=runs.root, prefix=trace)
    calls = [line for line in (tmp_path / "trace").read_text().splitlines() if "fork(" in line or "flags=" in line]
    assert all("CLONE_THREAD" in call for call in calls)
    python("""
        with gpuward.acquire() as lease:
            if os.fork() == 0:
                lease.release()
                os._exit(0)
            os.wait()
            assert len(gpuward.leases()) == 1
        assert gpuward.leases() == []
    """, root=runs.root)


def test_mistaken_arguments_are_named(python, runs):  # noqa: F811
    python("""
        for arguments, words in [(dict(n=0), "cannot be 0"), (dict(n="2"), "whole number"), (dict(n=5000), "limit"),
                                 (dict(min_free=20), "give it a unit"), (dict(min_free="lots"), "not a size"),
                                 (dict(wait="soon"), "wait 'soon'"), (dict(wait=-1), "wait '-1'"),
                                 (dict(gpus="9"), "does not name a GPU"), (dict(gpus="none"), "no GPU to choose")]:
            with pytest.raises(ValueError, match=words):
                gpuward.acquire(**arguments)
        assert gpuward.acquire(min_free=20e9).gpus[0].index == 0
    """, root=runs.root)


def test_leases_that_cannot_be_read_are_not_taken_for_none(python, runs):  # noqa: F811
    python("""
        with pytest.raises(gpuward.Error, match="cannot keep leases"):
            gpuward.leases()
        assert gpuward.snapshot().errors
    """, root=runs.root, GPUWARD_STATE_DIR="/dev/null/x")


def test_it_refuses_once_the_process_has_kfd_open(python, runs, tmp_path):  # noqa: F811
    need_namespaces()
    with_kfd = ["unshare", "--mount", "sh", "-c",
                'mount -t tmpfs none /dev; : >/dev/kfd; : >/dev/null; exec "$@"', "sh"]
    python(f"""
        gpuward.acquire()
        driver = open("/dev/kfd")
        gpuward.release()
        assert "{ROCR}" in os.environ
        with pytest.raises(gpuward.Error, match="ROCm has already started.*restart the kernel"):
            gpuward.acquire()
    """, root=runs.root, prefix=with_kfd)


def test_it_refuses_once_cuda_has_started_but_not_when_it_is_only_loaded(python, runs, tmp_path):  # noqa: F811
    need_programs("cc")
    source = textwrap.dedent("""
        static int started;
        int cuInit(unsigned flags) { started = 1; return 0; }
        int cuDeviceGetCount(int* count) { return started ? 0 : 3; }""")
    subprocess.run(["cc", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-xc", "-", "-o", tmp_path / "cuda.so"],
                   input=source, text=True, check=True)
    python(f"""
        import ctypes
        cuda = ctypes.CDLL("{tmp_path}/cuda.so")
        gpuward.acquire().release()
        cuda.cuInit(0)
        with pytest.raises(gpuward.Error, match="CUDA has already started"):
            gpuward.acquire()
    """, root=runs.root)


# Takes the place of the program with which the rig asks the real HIP, and answers in its form.
HIP_NOTEBOOK = """import ctypes, json, gpuward, pytest
hip = ctypes.CDLL("libamdhip64.so")
with gpuward.acquire(gpus=2) as lease:
    count, address = ctypes.c_int(), ctypes.create_string_buffer(16)
    assert hip.hipGetDeviceCount(ctypes.byref(count)) == 0 and hip.hipDeviceGetPCIBusId(address, 16, 0) == 0
    assert (count.value, address.value.decode()) == (1, lease.gpus[0].pci)
with pytest.raises(gpuward.Error, match="ROCm has already started"):
    gpuward.acquire()
print(json.dumps({"status": 0, "devices": [{"render_minor": lease.gpus[0].render_minor}]}))
"""


def test_the_real_hip_gets_the_gpu_and_then_it_is_too_late(real_runtime, nodes, tmp_path):  # noqa: F811
    node = nodes("mi210")
    variables = {"PYTHONPATH": str(REPOSITORY / "python"), "GPUWARD_LIBRARY": str(LIBRARY),
                 "GPUWARD_ROOT": str(node.root), "GPUWARD_STATE_DIR": str(tmp_path)}
    (tmp_path / "probe").write_text(f"#!{sys.executable}\n{HIP_NOTEBOOK}")
    (tmp_path / "probe").chmod(0o755)
    third = sorted(node.gpus, key=lambda gpu: gpu["pci"])[2]
    assert real_runtime(node, "hip", variables, probe=tmp_path / "probe") == [third["render_minor"]]
