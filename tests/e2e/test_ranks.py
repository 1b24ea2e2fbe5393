"""The `rank` of a process."""
import errno
import json

import pytest
from hanging_file import hanging_file
from process_rig import GIB, Node, put
from support import HANG_TIMEOUT, need_programs


@pytest.fixture
def node(gpuward, simulated):
    return Node(gpuward, simulated("--node", "idle"))


def start(node, pid, **environment):
    node.record(pid, {0: GIB})
    return node.task(pid, environment=environment)


def ranks(listed):
    return [each["missing"].get("rank", each["rank"]) for each in listed["processes"]]


def test_it_is_the_innermost_launchers_rank_in_the_whole_job(node):
    cases = [
        (9, dict(RANK=9, LOCAL_RANK=1, SLURM_PROCID=1, SLURM_LOCALID=0)),
        (10, dict(PADDLE_TRAINER_ID=10, PADDLE_LOCAL_RANK=2, OMPI_COMM_WORLD_RANK=1)),
        (11, dict(OMPI_COMM_WORLD_RANK=11, OMPI_COMM_WORLD_LOCAL_RANK=3, SLURM_PROCID=0)),
        (12, dict(PMI_RANK=12, MPI_LOCALRANKID=4)),
        (13, dict(SLURM_PROCID=13, SLURM_LOCALID=5)),
        (6, dict(LOCAL_RANK=6, SLURM_PROCID=0)),
        (0, dict(RANK=0)),
        (7, dict(RANK="captain", SLURM_PROCID=7)),
        (None, dict(RANK="", FRANK=1, **{"": 4})),
        (None, {}),
        *(("invalid", dict(RANK=text)) for text in ("\x1b[2J", -1, "1.5", 2**31)),
    ]
    for pid, (_, environment) in enumerate(cases, 100):
        start(node, pid, **environment)
    assert ranks(node.ps()) == [rank for rank, _ in cases]


def test_an_environment_that_cannot_be_read_gives_a_reason(node):
    start(node, 100, RANK=0)
    put(start(node, 101, RANK=1), environ=b"\0" * 64)  # as a program that sets its own title leaves it
    tree = json.loads((node.root / "gpuward-tree.json").read_text())
    tree["failures"] = [{"access": "read", "path": "/proc/100/environ", "errno": errno.EACCES}]
    (node.root / "gpuward-tree.json").write_text(json.dumps(tree))
    assert ranks(node.ps()) == ["denied", "invalid"]


def test_an_environment_that_hangs_costs_only_its_own_rank(node):
    folder = start(node, 100, RANK=0)
    start(node, 101, RANK=1)
    with hanging_file(folder / "environ") as hang:
        listed = node.ps("--read-timeout", HANG_TIMEOUT, prefix=hang.prefix, code=None)
    assert ranks(listed) == ["timeout", 1] and listed["processes"][0]["name"] == "python3"


def test_the_table_has_the_column_only_where_a_process_has_a_rank(gpuward, node):
    start(node, 100)
    assert "RANK" not in gpuward("--root", node.root, "ps").stdout
    start(node, 101, RANK=10)
    start(node, 102, RANK=9)
    assert gpuward("--root", node.root, "ps", "-o", "+rank").stdout.count("RANK") == 1
    assert "RANK" in gpuward("--root", node.root, "ps").stdout
    listed = gpuward("--root", node.root, "ps", "-o", "pid,rank", "--sort", "rank", "--no-header").stdout
    assert listed.split() == ["102", "9", "101", "10", "100", "-"]


@pytest.mark.parametrize("words, reads", [(["status"], False), (["query", "name"], False),
                                          (["ps", "-o", "pid"], False), (["ps"], True)])
def test_only_ps_reads_an_environment_for_it(gpuward, node, tmp_path, words, reads):
    need_programs("strace")
    node.record(100, {0: GIB})
    node.task(100, cgroup="/system.slice/slurmstepd.scope/job_77/step_0/user/task_0", environment={"RANK": 3})
    gpuward("--root", node.root, *words, prefix=["strace", "-f", "-e", "trace=file", "-o", tmp_path / "calls"])
    assert ('environ"' in (tmp_path / "calls").read_text()) == reads


def test_a_capture_keeps_the_number(gpuward, node, tmp_path):
    start(node, 100, PMI_RANK=5)
    gpuward("--root", node.root, "capture", tmp_path / "node.tar.gz")
    assert ranks(gpuward.json("--root", tmp_path / "node.tar.gz", "ps")) == [5]
