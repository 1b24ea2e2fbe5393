"""A file whose readers hang in state D, as they do in a stuck driver.

    with hanging_file(root / "sys/bus/pci/devices/0000:03:00.0/gpu_busy_percent") as hang:
        gpuward("--root", root, "--read-timeout", HANG_TIMEOUT, prefix=hang.prefix)

The file hangs only in a private mount namespace, which `prefix` enters. Leaving the block frees every reader.
"""
import contextlib
import os
import subprocess
import tempfile
from pathlib import Path

import pytest
from support import build_rig, is_running, lacking, need_namespaces, need_programs, wait_for


class Hang:
    def __init__(self, server, log):
        self._server, self._log = server, log
        self.prefix = ["nsenter", f"--mount=/proc/{server.pid}/ns/mnt", "--"]

    @property
    def reads(self):
        """How many reads have been left hanging."""
        return self._log.read_text().split().count("read")

    def release(self):
        """The device recovers: held and later reads give the file's content."""
        self._server.stdin.write(b"!")
        self._server.stdin.flush()

    def wait_for_readers_to_end(self):
        threads = [line.split()[1] for line in self._log.read_text().splitlines() if line.startswith("read ")]
        wait_for(lambda: not any(map(is_running, threads)), "the readers to end")


@contextlib.contextmanager
def hanging_file(path, within=None):
    """`within` is another Hang, whose file hangs here too."""
    need_namespaces()
    need_programs("nsenter")
    if not os.access("/dev/fuse", os.R_OK | os.W_OK):
        pytest.skip("the kernel offers no FUSE here")
    if not Path("/usr/include/fuse3").is_dir():
        lacking("libfuse3-dev")
    program = build_rig("hanging_file.c", "-I/usr/include/fuse3", "-lfuse3")
    with tempfile.NamedTemporaryFile() as output:
        log = Path(output.name)
        command = [*(within.prefix if within else []), "unshare", "--mount", "--propagation=private", program,
                   Path(path).resolve()]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=output) as server:
            try:
                wait_for(lambda: "ready" in log.read_text() or server.poll() is not None, "the FUSE mount")
                if server.poll() == 1:
                    pytest.skip("the kernel forbids FUSE mounts here")
                assert server.poll() is None, f"cannot make {path} hang"
                yield Hang(server, log)
            finally:
                server.kill()
