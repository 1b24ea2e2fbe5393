"""`gpuward run` around and inside the real torchrun, whose ranks all-reduce over gloo. `./dev torchrun` runs these."""
import json
import os
from pathlib import Path

import pytest
from support import conda_prefix, need_namespaces, need_programs, wait_for

pytestmark = pytest.mark.skipif(not os.environ.get("GPUWARD_TEST_TORCHRUN"),
                                reason="PyTorch is a large download; ./dev torchrun runs this")

RANK = Path(__file__).with_name("torch_rank.py")
OWN_NETWORK = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


class Job:
    """Two ranks on a simulated node."""

    def __init__(self, gpuward, root, folder):
        self.gpuward, self.root, self.folder = gpuward, root, folder
        programs = conda_prefix("pytorch", "pytorch-cpu") / "bin"
        self.torchrun = [programs / "torchrun", "--nproc-per-node=2", "--master-addr=127.0.0.1", "--master-port=29500"]
        self.script = [RANK, gpuward.path]
        self.python = programs / "python"
        self.uuids = [gpu["uuid"] for gpu in self.status()["gpus"]]

    def status(self):
        return self.gpuward.json("--root", self.root, "status")

    def per_rank(self, option):
        return [*self.torchrun, "--no-python", self.gpuward.path, "run", option, "--", self.python, *self.script]

    def run(self, *words, code=0, **variables):
        """What each rank saw."""
        self.gpuward("run", *words, prefix=OWN_NETWORK, cwd=self.folder, code=code, timeout=300,
                     env={"GPUWARD_ROOT": str(self.root), "GLOO_SOCKET_IFNAME": "lo", **variables})
        wait_for(lambda: not self.status()["leases"], "the leases to end")
        return [json.loads(path.read_text()) for path in sorted(self.folder.glob("[01].json"))]

    def gpus_of(self, rank):
        """In HIP's order. The variables must name the same ones."""
        (hip,) = [layer for layer in rank["visible"]["layers"] if layer["name"] == "hip"]
        gpus = [gpu["index"] for gpu in hip["gpus"]]
        assert {name: value for name, value in rank["variables"].items() if name.endswith("_VISIBLE_DEVICES")} == {
            "ROCR_VISIBLE_DEVICES": ",".join(self.uuids[gpu] for gpu in gpus)}
        return gpus


def leases_seen_by(rank):
    return {lease["pid"]: sorted(lease["gpus"]) for lease in rank["leases"]}


@pytest.fixture
def job(gpuward, simulated, tmp_path):
    need_namespaces()
    need_programs("ip")
    return Job(gpuward, simulated("--node", "idle"), tmp_path)


def test_around_torchrun_every_rank_sees_the_jobs_gpus(job):
    ranks = job.run("-n", "2", "--gpus", "3-7", "--", *job.torchrun, *job.script, HIP_VISIBLE_DEVICES="0,1,2,3,4,5,6,7")
    gpus = job.gpus_of(ranks[0])
    assert len(set(gpus)) == 2 and min(gpus) >= 3
    assert [(rank["sum"], rank["variables"]["LOCAL_RANK"]) for rank in ranks] == [(11, "0"), (11, "1")]
    for rank in ranks:
        assert job.gpus_of(rank) == gpus
        assert leases_seen_by(rank) == {rank["launcher"]: sorted(gpus)}


@pytest.mark.parametrize("option", ["--per-rank", "--per-rank=first"])
def test_inside_torchrun_each_rank_gets_its_own_gpu_of_the_jobs_lease(job, option):
    ranks = job.run("-n", "2", "--", *job.per_rank(option))
    assert [rank["sum"] for rank in ranks] == [11, 11]
    own = [job.gpus_of(rank)[0] for rank in ranks]
    assert own[0] != own[1]
    assert [job.gpus_of(rank) for rank in ranks] == ([own, own[::-1]] if "first" in option else [own[:1], own[1:]])
    for rank in ranks:
        assert leases_seen_by(rank) == {rank["launcher"]: sorted(own), ranks[0]["pid"]: own[:1],
                                        ranks[1]["pid"]: own[1:]}


def test_a_rank_that_fails_gives_torchruns_exit_code_and_frees_the_gpus(job):
    ranks = job.run("--gpus", "6,2", "--", *job.per_rank("--per-rank"), code=1, FAILING_RANK="1")
    assert job.gpus_of(ranks[-1]) == [2]
