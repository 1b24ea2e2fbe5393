"""Paths, and what a test may need of the machine."""
import atexit
import functools
import os
import runpy
import shutil
import subprocess
import sys
import tempfile
import time
import types
from pathlib import Path

import pytest
from process_rig import HOST_NAMESPACE

REPOSITORY = Path(__file__).resolve().parents[2]
PACKAGING = REPOSITORY / "packaging"
SHARED = REPOSITORY.parent / "shared"
BINARY = Path(os.environ.get("GPUWARD_BINARY", REPOSITORY / "build/gpuward")).resolve()
SANITIZED_BINARY = Path(os.environ.get("GPUWARD_SANITIZED_BINARY", BINARY)).resolve()
AS_NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
IN_CI = bool(os.environ.get("GPUWARD_REQUIRE_RIGS"))
# The --read-timeout of a test that makes something hang. Everything else must answer within it on a loaded machine.
HANG_TIMEOUT = 3
SELFTEST_CHECKS = ("memory-test", "compute-test", "host-copy", "peer-copy", "stress")


def clean_environment():
    foreign = ("GPUWARD_", "SLURM", "HIP_", "ROCR_", "CUDA_", "GPU_", "OTEL_", "NO_COLOR", "COLUMNS")
    return {name: value for name, value in os.environ.items() if not name.startswith(foreign)}


def lacking(what):
    """Skip for want of something that CI installs; in CI that is a failure."""
    (pytest.fail if IN_CI else pytest.skip)(f"{what} is not installed")


def need_programs(*names):
    for name in names:
        if not shutil.which(name):
            lacking(name)


def need_root():
    if os.geteuid() != 0:
        pytest.skip("the kernel allows this only to root")


@functools.cache
def _can_unshare():
    probe = ["unshare", "--mount", "--pid", "--net", "--fork", "true"]
    return subprocess.run(probe, capture_output=True).returncode == 0


def need_namespaces():
    need_root()
    if not _can_unshare():
        pytest.skip("the kernel forbids new namespaces here")


def need_host_pids():
    if os.readlink("/proc/self/ns/pid") != HOST_NAMESPACE:
        pytest.skip("the driver's PIDs are the host's, and the kernel gives a container no way to them")


@functools.cache
def build_rig(source, *flags, name=None):
    """Compile one C file of tests/rigs, once, into a folder that any user can read."""
    need_programs("cc")
    folder = Path(tempfile.mkdtemp(prefix="gpuward-rig-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    folder.chmod(0o755)
    output = folder / (name or Path(source).stem)
    subprocess.run(["cc", REPOSITORY / "tests/rigs" / source, "-o", output, *flags], check=True)
    return output


def cached_folder(name, *command, needs=()):
    """A folder that outlasts the tests. The command fills it once, and gets it as its last word."""
    folder = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "gpuward-tests" / name
    if not (folder / "complete").exists():
        need_programs(*needs)
        folder.parent.mkdir(parents=True, exist_ok=True)
        subprocess.run(["flock", f"{folder}.lock", "sh", "-c",
                        '[ -e "$0/complete" ] || { "$@" "$0" && touch "$0/complete"; }', folder, *command], check=True)
    return folder


def conda_prefix(name, *packages):
    """A cached conda-forge environment, for peers that Debian does not package."""
    return cached_folder(name, "micromamba", "create", "-qy", "-c", "conda-forge", *packages, "-p",
                         needs=["micromamba"])


def cuda_headers():
    return next(conda_prefix("cuda", "cuda-cudart-dev=13.2").glob("targets/*-linux/include"))


def rocm_oracle(shared):
    """The tool that has AMD's real runtime, as a module. Its libraries are installed, and its own parts built."""
    need_namespaces()
    need_programs("bwrap", "cc", "flock", "micromamba")
    script = shared / "tools/rocm-oracle/run"
    tool = types.SimpleNamespace(**runpy.run_path(str(script)))
    tool.CACHE.mkdir(parents=True, exist_ok=True)
    # Its first run installs and compiles, which two workers must not do at once.
    subprocess.run(["flock", tool.CACHE / "lock", sys.executable, script, shared / "captures/kfd/vega.tar.gz",
                    "--layer=rocr"], check=True, stdout=subprocess.DEVNULL)
    return tool


def is_running(pid):
    """Also for a thread's id. A zombie is not running."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] not in "ZX"
    except (FileNotFoundError, ProcessLookupError):
        return False


def wait_for(condition, what="the condition", seconds=60):
    """Poll until `condition()` is true, and return it. The limit is generous: it is not a speed test."""
    end = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < end, f"gave up waiting for {what}"
        time.sleep(0.02)
    return result
