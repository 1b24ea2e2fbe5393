"""The live view, driven in tmux."""
import contextlib
import os
import re
import signal
import sqlite3
import subprocess
import sys
import time
from pathlib import Path
from xml.etree import ElementTree

import pytest
from hanging_file import hanging_file
from pinning import finish, runs  # noqa: F401
from process_rig import GIB, Node
from support import HANG_TIMEOUT, REPOSITORY, need_host_pids, need_namespaces, need_programs, wait_for
from terminal_rig import terminal

HOUR_MS = 3_600_000


@pytest.fixture
def top(gpuward):
    def start(*words, prefix=(), **options):
        return terminal([*prefix, gpuward.path, *words], gpuward.environment, **options)
    return start


def pids_on(screen):
    return [int(pid) for pid in re.findall(r"^ +\d+ +(\d+)  [a-z?]", screen, re.M)]


def test_80_by_24_holds_the_gpus_findings_processes_and_keys(top):
    with top("demo", "--fault", "ecc", "--fault", "contexts", "top") as shown:
        screen = shown.shows("(simulated)", "checks fail", "ecc: GPU 5", "job 41207.0", "stray", "q quit", "k signal")
        assert len(re.findall(r"MI210 .*% .*GiB .*°C .* W +\d+%$", screen, re.M)) == 8
        shown.press("f")
        shown.shows("Findings", "is wasted by")
        shown.press("?")
        shown.shows("Keys and marks")
        shown.press("q")
        assert shown.exit_code == 0 and shown.is_restored()


def test_a_lease_is_shown_while_it_is_held(top, runs):  # noqa: F811
    holder = runs.hold("--gpus", "2,3")
    with top("--root", runs.root, "top", "--interval", "0.1") as shown:
        shown.shows("2-3  leased by", f"PID {holder.pid}", "free: 0-1,4-7; held: 2-3")
        runs.queue("--gpus", "2")
        shown.shows("1 run has waited")
        finish(holder)
        shown.shows("2  leased by", "free: 0-1,3-7; held: 2", "q quit", without=["has waited"])


@pytest.mark.parametrize("words, texts", [
    (["--fault", "dead-process"], ["kept by PID", "free: none"]),
    (["--node", "idle", "--fault", "memory"], ["GPU 6: no visible process accounts for", "held: 6"]),
    (["--fault", "denied"], ["denied: you may not use this GPU"]),
    (["--node", "idle", "--fault", "resetting"], ["unknown  resetting", "unknown: 6"]),
    (["--node", "idle", "--fault", "ecc"], ["GPU 5: free, but fails ecc", "MI210  unfit"]),
    (["--node", "apu"], ["shared", "GTT"]),
])
def test_80_by_24_says_why_a_gpu_is_not_to_be_had(top, words, texts):
    with top("demo", *words, "top") as shown:
        shown.shows("checks ", *texts)


def test_a_hung_devices_partitions_do_not_look_empty(top):
    with top("demo", "--node", "mi300x-cpx", "--fault", "responsive", "top", "--read-timeout", HANG_TIMEOUT) as shown:
        [row] = re.findall(r"^.*  unresponsive: .*", shown.shows("  unresponsive: ", "q quit"), re.M)
        assert re.search(r"(unknown|held) +[?#▁-█]{8} ", row), row


def test_a_large_screen_is_filled_and_has_the_host_the_links_and_each_processs_load(top):
    with top("demo", "--node", "mi300x", "top", size=(200, 50)) as shown:
        shown.shows("MEMBUSY", "LINK IN", "RANK", "100% ┤", "192G ┤", "/512 GiB", "swap 0.0/8 GiB")
        wait_for(lambda: re.search(r"Host CPU \S+ +\d+%.*GiB/s +\S+ GiB/s$.*~\d+% ", shown.screen(), re.M | re.S))
        assert sum(not line.strip() for line in shown.shows("q quit").splitlines()) <= 1


def test_a_graphics_clients_load_comes_from_its_engines_times(top):
    with top("demo", "--node", "radeon", "top", "--sort", "load") as shown:
        wait_for(lambda: re.search(r"iB +[1-9]\d*% ", shown.shows("by load").partition("Processes")[2]))


def busy_columns(screen):
    """The lowest line of the one chart's load, with a # for each column that is drawn."""
    return re.sub(r"\S", "#", re.search(r"^   0 ┤(.*)", screen, re.M)[1].ljust(74))


def test_the_charts_begin_with_the_history_and_its_gaps(top, simulated):
    root = simulated("--with-history")
    with top("--root", root, "top", "--gpus", "4", "--span", "1h") as shown:
        # A job came to this GPU 45 minutes ago, and raised its load from nothing.
        wait_for(lambda: busy_columns(shown.shows("-1h", "   0 ┤")).startswith("#" * 60))
        idle = len(re.search(r"^   0 ┤(▁*)[▂-█]", shown.shows("q quit"), re.M)[1])
        assert 12 <= idle <= 26
    now = time.time() * 1000
    with contextlib.closing(sqlite3.connect(root / "var/lib/gpuward/history.db")) as store, store:
        for table in "samples", "minutes":
            store.execute(f"DELETE FROM {table} WHERE time BETWEEN ? AND ?", (now - 4 * HOUR_MS, now - 2 * HOUR_MS))
    with top("--root", root, "top", "--gpus", "4") as shown:
        shown.shows("-15m")
        shown.press("t", "t")
        wait_for(lambda: re.match(r"#{22,27} {22,27}#{20}", busy_columns(shown.shows("-6h", "   0 ┤"))))


def test_a_hung_store_delays_neither_the_first_frame_nor_the_exit(gpuward, top, simulated):
    root = simulated("--with-history")
    gpuward.environment["GPUWARD_STATE_DIR"] = str(root / "var/lib/gpuward")
    with hanging_file(root / "var/lib/gpuward/history.db") as hang:
        with top("--root", root, "top", "--read-timeout", "1h", prefix=hang.prefix) as shown:
            wait_for(lambda: hang.reads, "the read that hangs")
            shown.shows("free: 7", "job 41207.0")
            shown.shows("no new sample", "s ago: free: 7")
            shown.press("q")
            assert shown.exit_code == 0 and shown.is_restored()


def test_the_demo_moves_unless_paused(top):
    with top("demo", "top", "--interval", "0.1") as shown:
        loads = set()
        wait_for(lambda: loads.add(tuple(re.findall(r"\d+/300 W", shown.shows("MI210")))) or len(loads) > 2)
        shown.press("Space")
        paused = shown.shows("paused, ", "s ago: free: 7", "/300 W", "q quit")
        received = set()  # the count of bytes read grows with each sample that the worker sends
        wait_for(lambda: received.add(Path(f"/proc/{shown.pid}/io").read_text().split()[1]) or len(received) > 10)
        assert re.findall(r"\d+/300 W", shown.screen()) == re.findall(r"\d+/300 W", paused)


def test_resizing_adds_charts_and_no_size_is_too_small(top):
    with top("demo", "top") as shown:
        shown.shows("MI210", without=["COMMAND", "GPU 7 ─"])
        shown.resize(200, 50)
        shown.shows("COMMAND", "GPU 7 ─", "busy │", "0000:e3:00.0")
        shown.resize(10, 2)
        shown.shows("q quit", without=["MI210"])
        shown.resize(80, 24)
        shown.shows("MI210", "k signal", without=["COMMAND"])


def test_partitions_are_folded_until_their_device_is_chosen_and_ascii_locales_get_ascii(top):
    with top("demo", "--node", "mi300x-cpx", "top", locale="C") as shown:
        assert shown.shows("64 GPUs on 8 devices", "56-63", "Processes 1 of").isascii()
        shown.press("Right", "Right")
        screen = shown.shows("8-15", "/7", "1 of 8", without=["56-63"])
        assert screen.isascii() and len(re.findall(r"^ +\d+  /\d .*/24 GiB", screen, re.M)) == 8


def test_sorting_filtering_and_grouping(gpuward, top, simulated):
    root = simulated()
    by_memory = [process["pid"] for process in gpuward.json("--root", root, "ps", "--sort", "memory")["processes"]]
    with top("--root", root, "top") as shown:
        shown.shows("by gpu")
        shown.press("s")
        wait_for(lambda: pids_on(shown.shows("by memory")) == by_memory, "the order of ps")
        shown.press("/", "B", "o", "q", "BSpace", "b", "Enter")
        shown.shows("matching Bob", "gmx", "q quit", without=["alice"])
        shown.press("Escape")
        shown.shows("alice")
        shown.press("g")
        shown.shows("job 41207: 4 processes", "on GPUs 0-3")
        shown.press("g")
        shown.shows("user root: 2 processes")


def test_details_say_what_visible_says(gpuward, top, simulated):
    root = simulated()
    pid = gpuward.json("--root", root, "ps")["processes"][1]["pid"]
    said = gpuward("--root", root, "visible", "--pid", pid, env={"COLUMNS": "120"}).stdout
    with top("--root", root, "top", size=(120, 60), locale="C") as shown:
        shown.shows("Processes 1 of")
        shown.press("Down", "Enter")
        shown.shows(f"Process {pid}", "41207", *filter(None, said.splitlines()))


@contextlib.contextmanager
def child_on(node, gpu):
    """A real process of ours that the node's driver lists, with its stand-in device files open."""
    minor = node.gpus[gpu]["render_minor"]
    with open(node.root / "dev/kfd") as kfd, open(node.root / f"dev/dri/renderD{minor}") as render:
        child = subprocess.Popen(["sleep", "600"], pass_fds=[kfd.fileno(), render.fileno()])
    try:
        node.record(child.pid, {gpu: GIB})
        yield child
    finally:
        child.kill()
        child.wait()


def test_a_signal_needs_a_yes_and_reaches_only_the_chosen_process(gpuward, top, simulated):
    need_namespaces()
    need_programs("bwrap")
    need_host_pids()
    node = Node(gpuward, simulated("--node", "idle"))
    as_machine = ["bwrap", "--die-with-parent", "--bind", "/", "/", "--dev", "/dev", "--cap-add", "ALL"]
    for path in ("sys", "dev/kfd", "dev/dri"):
        as_machine += ["--bind", node.root / path, f"/{path}"]
    with child_on(node, 0) as first, child_on(node, 1) as second:
        with top("top", "--source", "sysfs", "--filter", "sleep", prefix=as_machine) as shown:
            shown.shows("Processes 1 of 2")
            shown.press("k")
            shown.shows(f"Send SIGTERM to {first.pid}")
            shown.press("Enter")
            shown.shows("Nothing was sent")
            shown.press("Down", "k", "Tab")
            shown.shows(f"Send SIGKILL to {second.pid}")
            shown.press("y")
            shown.shows(f"Sent SIGKILL to {second.pid}")
        assert second.wait(60) == -signal.SIGKILL and first.poll() is None


def test_a_saved_trees_pid_is_never_signalled(gpuward, top, simulated):
    node = Node(gpuward, simulated("--node", "idle"))
    with child_on(node, 0) as namesake:
        node.task(namesake.pid, name=b"\x1b[2J\n\xff")
        with top("--root", node.root, "top") as shown:
            shown.shows("Processes 1 of 1", "[2J", "MI210")
            shown.press("k", "y")
            shown.shows(f"Not sent to {namesake.pid}")
        assert namesake.poll() is None


def test_keys_answer_while_a_gpu_hangs(top, simulated):
    root = simulated()
    with hanging_file(root / "sys/bus/pci/devices/0000:43:00.0/mem_info_vram_used") as hang:
        with top("--root", root, "top", "--read-timeout", "1h", prefix=hang.prefix) as shown:
            wait_for(lambda: hang.reads, "the read that hangs")
            shown.press("?")
            shown.shows("Reading the GPUs", "Keys and marks")
            shown.press("q")
            assert shown.exit_code == 0 and shown.is_restored()


def test_a_hung_gpu_is_marked_and_the_others_go_on(top):
    with top("demo", "--fault", "responsive", "top", "--read-timeout", HANG_TIMEOUT) as shown:
        shown.shows("unresponsive", "responsive: GPU 2", "/300 W")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGABRT])
def test_the_terminal_is_restored_on_every_exit(top, number):
    with top("demo", "top") as shown:
        shown.shows("MI210")
        os.kill(shown.pid, number)
        assert shown.exit_code == (0 if number == signal.SIGINT else 128 + number) and shown.is_restored()


def test_suspending_hands_the_terminal_back(top):
    with top("demo", "top") as shown:
        shown.shows("MI210")
        os.kill(shown.pid, signal.SIGTSTP)
        shown.shows(without=["MI210"])
        wait_for(lambda: ") T " in Path(f"/proc/{shown.pid}/stat").read_text(), "it to stop")
        os.kill(shown.pid, signal.SIGCONT)
        shown.shows("MI210")


def test_errors_outlive_the_screen(gpuward, top):
    with top("demo", "top", "--gpus", "9") as shown:
        assert shown.exit_code == 2 and shown.is_restored()
        shown.shows("gpuward:", "9")
    assert "needs a terminal" in gpuward("demo", "top", code=1).stderr
    assert "from 10s to 24h" in gpuward("demo", "top", "--span", "25h", code=2).stderr
    assert "at least 0.1" in gpuward("demo", "top", "--interval", "0.05", code=2).stderr


def test_the_readmes_picture_is_drawn_from_the_program(gpuward, tmp_path):
    need_programs("tmux")
    subprocess.run([sys.executable, REPOSITORY / "scripts/picture.py", "--seconds", "0", gpuward.path,
                    tmp_path / "top.svg"], check=True)
    for picture in tmp_path / "top.svg", REPOSITORY / "docs/top.svg":
        texts = list(ElementTree.parse(picture).getroot().itertext())
        assert "41207.0" in texts and "(simulated)" in texts and picture.stat().st_size < 100_000
