"""Fixtures for tests of the built program."""
import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from ssh_rig import SSH
from support import BINARY, SANITIZED_BINARY, SHARED, clean_environment

# The features that fork, signal and keep threads. Packaging is left out: it tests the release's own system calls.
SANITIZED_FILES = re.compile(r"test_(leases|queue|audit|reap|monitor(?!_packaging))")


class Gpuward:
    """Runs the program with none of the caller's GPU, Slurm or gpuward variables."""

    def __init__(self, state, path=BINARY):
        self.path = path
        self.environment = {**clean_environment(), "GPUWARD_STATE_DIR": str(state)}

    def __call__(self, *words, env=None, prefix=(), code=0, timeout=120, **options):
        """`code` is the exit code expected, or None for any."""
        done = subprocess.run([*map(str, prefix), self.path, *map(str, words)], capture_output=True, text=True,
                              env={**self.environment, **(env or {})}, timeout=timeout, **options)
        assert code is None or done.returncode == code, f"exit {done.returncode}\n{done.stdout}\n{done.stderr}"
        return done

    def json(self, *words, **options):
        return json.loads(self("--json", *words, **options).stdout)


def fail_on_reports(folder):
    reports = ""
    for log in sorted(folder.iterdir()):
        reports += log.read_text(errors="replace")
        log.unlink()
    if reports:
        pytest.fail(f"a sanitizer reported:\n{reports}", pytrace=False)


@pytest.fixture(scope="session")
def sanitizer_logs():
    """Reports go to files, because nobody sees the output or exit status of the worker or the lease keeper."""
    with tempfile.TemporaryDirectory(prefix="gpuward-sanitizer-") as folder, pytest.MonkeyPatch.context() as patch:
        os.chmod(folder, 0o1777)
        for name in "ASAN_OPTIONS", "UBSAN_OPTIONS", "TSAN_OPTIONS":
            patch.setenv(name, f"log_path={folder}/report:handle_abort=1:print_stacktrace=1")
        yield Path(folder)
        fail_on_reports(Path(folder))


@pytest.fixture(autouse=True)
def no_sanitizer_report(sanitizer_logs):
    """A process that outlives its test fails the next one, or the session."""
    yield
    fail_on_reports(sanitizer_logs)


@pytest.fixture
def tmp_path(tmp_path, request):
    """Only a test that fails keeps its files, because the simulated nodes of all tests together can fill a disk."""
    failures = request.session.testsfailed
    yield tmp_path
    if request.session.testsfailed == failures:
        shutil.rmtree(tmp_path, ignore_errors=True)
        tmp_path.mkdir(exist_ok=True)  # Otherwise pytest would give the same path to another test.


@pytest.fixture
def binary(request):
    return SANITIZED_BINARY if SANITIZED_FILES.match(request.path.name) else BINARY


@pytest.fixture
def gpuward(tmp_path, binary):
    (tmp_path / "state").mkdir()
    return Gpuward(tmp_path / "state", binary)


@pytest.fixture
def config(tmp_path):
    def write(content):
        (tmp_path / "config.toml").write_bytes(content if isinstance(content, bytes) else content.encode())
        return "--config", tmp_path / "config.toml"
    return write


@pytest.fixture(scope="session")
def shared():
    if not (SHARED / "tools").is_dir():
        pytest.skip("../shared is not here")
    return SHARED


@pytest.fixture(scope="session")
def stand_in(shared, tmp_path_factory):
    """stand_in("mi210") is a node around a real KFD topology. Tests share it, so they must not change it."""
    made = {}

    def node(capture, procs=16, bystanders=4):
        key = (capture, procs, bystanders)
        if key not in made:
            made[key] = tmp_path_factory.mktemp(capture) / "node"
            subprocess.run([shared / "tools/make-node", capture, made[key], f"--procs={procs}",
                            f"--bystanders={bystanders}"], check=True)
        return made[key]
    return node


@pytest.fixture
def simulated(gpuward, tmp_path):
    """simulated("--node", "mi300x") writes a simulated node that the test may change."""
    def node(*options):
        root = tmp_path / f"node{len(list(tmp_path.glob('node*')))}"
        gpuward("demo", *options, "--write", root)
        return root
    return node


@pytest.fixture
def ssh(gpuward, simulated, tmp_path):
    """The stand-in for ssh, first on PATH."""
    (tmp_path / "ssh").write_text(SSH)
    (tmp_path / "ssh").chmod(0o755)
    gpuward.environment.update(PATH=f"{tmp_path}:{gpuward.environment['PATH']}",
                               GPUWARD_ROOT=str(simulated("--with-history")), NEW_NODE=str(simulated()))
    return tmp_path / "ssh"


@pytest.fixture
def public_folder(binary):
    """A folder that other users can enter, with a copy of the program in it."""
    folder = Path(subprocess.check_output(["mktemp", "-d"], text=True).strip())
    os.chmod(folder, 0o755)
    shutil.copy(binary, folder / "gpuward")
    yield folder
    shutil.rmtree(folder, ignore_errors=True)
