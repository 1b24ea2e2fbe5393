"""A real Slurm cluster of two nodes or more, for tests. Import the `slurm` fixture, or use `running_slurm`.

    from slurm_rig import slurm  # noqa: F401

    def test_job(slurm):
        assert slurm.run("srun", "-w", "n2", "hostname").stdout == "n2\\n"
"""
import contextlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from support import BINARY, REPOSITORY, clean_environment, need_host_pids, need_namespaces, need_programs, wait_for

MPI_ENVIRONMENT = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_btl": "self,tcp",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl_tcp_if_include": "lo",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_mpi_yield_when_idle": "1",
}


class Slurm:
    """`folder` is the rig's, mounted on /etc/slurm too. `gpuward` is a copy of the program that any user can run."""

    def __init__(self, folder):
        self.folder = folder
        self.gpuward = folder / "gpuward"
        self.environment = {**clean_environment(), **MPI_ENVIRONMENT}
        self.init_pid = None

    def enter(self):
        """The words that put a command inside the rig."""
        return ["nsenter", f"--target={self.init_pid}", "--mount", "--net", "--uts", "--ipc", "--pid", "--cgroup",
                f"--wdns={self.folder}", "--"]

    def run(self, *words, env=None, code=0, timeout=120, **options):
        """`code` is the exit code expected, or None for any."""
        done = subprocess.run([*self.enter(), *map(str, words)], capture_output=True, text=True, timeout=timeout,
                              env={**self.environment, **(env or {})}, **options)
        assert code is None or done.returncode == code, f"exit {done.returncode}\n{done.stdout}\n{done.stderr}"
        return done

    def start(self, *words, env=None, **options):
        """A Popen. Whatever still runs ends with the rig."""
        return subprocess.Popen([*self.enter(), *map(str, words)], text=True, env={**self.environment, **(env or {})},
                                **options)

    def node(self, name):
        """Its state and reason, such as ("drained", "Epilog error")."""
        line = self.run("sinfo", "--noheader", f"--nodes={name}", "--format=%T|%E").stdout
        return tuple(line.rstrip("\n").split("|", 1))

    def wait_for_jobs(self):
        """Until the queue is empty, which is after the last epilog."""
        wait_for(lambda: not self.run("squeue", "--noheader").stdout, "the jobs to end")

    def log(self, name):
        return (self.folder / f"{name}.log").read_text()

    def write_script(self, name, text):
        (self.folder / name).unlink(missing_ok=True)
        (self.folder / name).write_text(f"#!/bin/sh\n{text}\n")
        (self.folder / name).chmod(0o755)
        return self.folder / name


def _only_child(pid):
    return int(subprocess.check_output(["pgrep", "-P", str(pid)]))


@contextlib.contextmanager
def running_slurm(prepare=None, gpus=4, constrain_devices=True, host_pids=False, gres=None, nodes=2):
    """`prepare(slurm)` runs first, to put hooks, gres.conf, extra.conf or sys/ in place: see tests/rigs/slurm."""
    need_namespaces()
    need_programs("slurmctld", "slurmd", "srun", "munged", "ip", "nsenter")
    if not Path("/sys/fs/cgroup/freezer/cgroup.procs").exists():
        pytest.skip("the rig needs the freezer and devices controllers of cgroup v1")
    if host_pids:
        need_host_pids()
    rig = Slurm(Path(tempfile.mkdtemp(prefix="rig")))
    try:
        rig.folder.chmod(0o755)
        shutil.copy(BINARY, rig.gpuward)
        if prepare:
            prepare(rig)
        settings = {"RIG_GPUS": str(gpus), "RIG_CONSTRAIN_DEVICES": "yes" if constrain_devices else "no",
                    "RIG_HOST_PIDS": "1" if host_pids else "", "RIG_GRES": gres or "", "RIG_NODES": str(nodes)}
        # The cluster lives until our end of the pipe closes, so it cannot outlive a killed test run.
        with subprocess.Popen([REPOSITORY / "tests/rigs/slurm", rig.folder, "sh", "-c", "echo up; read -r _ || :"],
                              stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, start_new_session=True,
                              env={"PATH": os.environ["PATH"], **settings}) as script:
            assert script.stdout.readline() == "up\n", "the Slurm rig did not start"
            rig.init_pid = _only_child(_only_child(script.pid))
            yield rig
    finally:
        shutil.rmtree(rig.folder, ignore_errors=True)


@pytest.fixture(scope="module")
def slurm():
    """Four AMD GPUs a node, constrained devices, no hooks. A module's tests share it."""
    with running_slurm() as rig:
        yield rig
