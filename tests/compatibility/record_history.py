"""record_history.py NEW_FOLDER: stores a node with a history that this version wrote, and the answers that it gives."""
import json
import sys
import tarfile
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "e2e"))

from conftest import Gpuward  # noqa: E402
from faulty_node import FaultyNode  # noqa: E402
from monitor_rig import GIB, slurm_cgroup  # noqa: E402
from store_rig import WallClock, uses  # noqa: E402
from support import wait_for  # noqa: E402

QUESTIONS = ["history --since 8d", "history --since 8d --by job", "history --faults", "job 41207", "job 41192", "job 7",
             "job 8", "check recurrence ecc kernel-log"]


def fill(node, state):
    """On top of the demo's week: a board that keeps failing, a fault that was accepted, one that has left the log, a
    job that ended, and one that still ran when the monitor was killed."""
    for _ in range(3):
        node.set_errors(6, 1)
        node.problems()
        node.reboot()
    node.set_errors(4, 1)
    node.run("check", "--ack", "--note", "ticket 12")
    node.hang(3)
    node.problems()
    node.wrap_log()
    with node.monitor() as monitor:
        for job in (7, 8):
            node.hook("prolog", job, str(job - 7), "alice", "--mode", "observe")
            node.start(500 + job, {job - 7: GIB}, slurm_cgroup(job))
            monitor.pass_samples()
        node.end(507)
        node.hook("epilog", 7, "0", "alice", "--mode", "observe")
        wait_for(lambda: uses(state, 7), "the record of job 7")


def record(folder):
    folder.mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch, "node")
        state = root / "var/lib/gpuward"
        gpuward = Gpuward(state)
        gpuward("demo", "--write", root, "--with-history")
        node = FaultyNode(gpuward, root)
        fill(node, state)
        with tarfile.open(folder / "node.tar.xz", "w:xz") as archive:
            archive.add(root, "node")
        clock, later = WallClock(Path(scratch, "clock")), round(time.time()) + 600
        clock.stop_at(later)
        answers = {question: node.json(*question.split(), env=clock.env, code=None) for question in QUESTIONS}
        (folder / "answers.json").write_text(json.dumps({"time": later, "answers": answers}) + "\n")


if __name__ == "__main__":
    record(Path(sys.argv[1]))
