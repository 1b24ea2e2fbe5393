"""Nobody reads standard error."""
import contextlib
import os
import signal
import subprocess

import pytest
from monitor_rig import read_records
from support import wait_for


@pytest.fixture
def full_pipe():
    read_end, write_end = os.pipe2(os.O_NONBLOCK)
    with contextlib.suppress(BlockingIOError):
        while True:
            os.write(write_end, b"\n" * 4096)
    os.set_blocking(write_end, True)
    yield read_end, write_end
    os.close(read_end)
    os.close(write_end)


@contextlib.contextmanager
def started(command, environment, errors):
    with subprocess.Popen(list(map(str, command)), env=environment, stderr=errors) as process:
        try:
            yield process
        finally:
            process.kill()


def pass_lines(log, count):
    def lines():
        return log.read_text().count("\n") if log.exists() else 0
    wanted = lines() + count
    wait_for(lambda: lines() >= wanted, "more lines")


def test_sampling_sinks_and_sigterm_go_on(gpuward, full_pipe, tmp_path):
    log = tmp_path / "out.jsonl"
    (tmp_path / "out.jsonl.1").mkdir()  # the sink's own thread has this to complain of
    command = [gpuward.path, "demo", "monitor", "--interval", "0.05", "--listen", 0, "--jsonl", log, "--rotate-size",
               "1K"]
    with started(command, gpuward.environment, full_pipe[1]) as monitor:
        pass_lines(log, 3)
        monitor.send_signal(signal.SIGHUP)
        pass_lines(log, 5)
        monitor.terminate()
        assert monitor.wait(60) == 0
    assert read_records(log, "job")


def test_a_reader_that_returns_gets_what_fitted_and_a_count_of_the_rest(gpuward, full_pipe, tmp_path):
    log, settings = tmp_path / "out.jsonl", tmp_path / "settings.toml"
    settings.touch()
    command = [gpuward.path, "--config", settings, "demo", "--node", "idle", "monitor", "--interval", "1h", "--jsonl",
               log, "--records", "sample"]
    with started(command, gpuward.environment, full_pipe[1]) as monitor:
        pass_lines(log, 1)
        settings.write_text("x" * 40000 + " = 1\n")  # each reload quotes it
        for reloads in range(1, 7):
            monitor.send_signal(signal.SIGHUP)
            wait_for(lambda: len(read_records(log)) > reloads, "the reload's sample")
        told = bytearray()

        def read_on():
            with contextlib.suppress(BlockingIOError):
                told.extend(os.read(full_pipe[0], 1 << 20))
            return told.endswith(b" dropped while standard error was not read\n")
        wait_for(read_on, "the count")
    dropped = int(told.splitlines()[-1].split()[1])
    assert dropped > 0 and told.count(b"keeping the settings in force") == 6 - dropped


def test_gcms_monitor_goes_on_too(gpuward, simulated, full_pipe, tmp_path):
    log = tmp_path / "out.json"
    (tmp_path / "gcm").symlink_to(gpuward.path)
    command = [tmp_path / "gcm", "rocm_monitor", "--collect-interval=1", "--push-interval=1", "--interval=0",
               "--log-folder=/dev/null/nowhere", "--sink=file", "-o", f"file_path={log}"]
    with started(command, {**gpuward.environment, "GPUWARD_ROOT": str(simulated())}, full_pipe[1]) as monitor:
        pass_lines(log, 1)
        monitor.terminate()
        assert monitor.wait(60) == 0
