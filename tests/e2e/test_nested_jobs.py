"""Slurm and Kubernetes inside containers: always shown, and billed and killed by only where they are trusted."""
import pytest
from monitor_rig import Metrics
from process_rig import GIB, Node, put
from reap_rig import is_running
from test_reap import rig  # noqa: F401

BOX, INNER_BOX, POD = "c4" * 32, "5e" * 32, "0a1b2c3d-0000-4000-8000-00000000beef"
DOCKER = f"/system.slice/docker-{BOX}.scope"
IN_POD = f"/kubepods.slice/kubepods-pod{POD.replace('-', '_')}.slice/cri-containerd-{INNER_BOX}.scope"
JOB = "/system.slice/slurmstepd.scope/job_7/step_2/user/task_0"


@pytest.fixture
def node(gpuward, simulated):
    return Node(gpuward, simulated("--node", "idle"))


@pytest.fixture
def trusting(tmp_path):
    (tmp_path / "trust.toml").write_text("trust_containers = true\n")
    return "--config", tmp_path / "trust.toml"


def start(node, cgroup, **more):
    node.record(500, {0: GIB})
    node.task(500, cgroup=cgroup, fds=node.runtime(10), **more)


def run_in(node, cgroup):
    if (node.root / "proc/self").is_symlink():
        (node.root / "proc/self").unlink()
    put(node.root / "proc/self", cgroup=f"0::{cgroup}")


def billed(node, *words):
    """The job, the pod and the container that have a series."""
    path = node.root.parent / "out.prom"
    node.gpuward("--root", node.root, "monitor", "--once", "--textfile", path, *words)
    series = Metrics(path.read_text()).series
    return tuple(next((labels[key] for _, labels, _ in series if labels.get(key)), None)
                 for key in ("slurm_job", "pod_uid", "container_id"))


def would_reap(node, *words):
    report = node.gpuward.json("--root", node.root, "reap", "--gpus", 0, "--job", 7, "--dry-run", *words)
    return [process["fate"] != "spared" for process in report["processes"]] == [True]


@pytest.mark.parametrize("cgroup, expected", [
    (IN_POD + JOB, ("7", "2", "cgroup", POD, INNER_BOX)),
    (DOCKER + JOB, ("7", "2", "cgroup", None, BOX)),
    (DOCKER + IN_POD, (None, None, None, POD, INNER_BOX)),
    (DOCKER + IN_POD + JOB, ("7", "2", "cgroup", POD, INNER_BOX)),
    (f"/docker/{BOX}/slurm/uid_1001/job_7/step_batch", ("7", "batch", "cgroup", None, BOX)),
    ("/lxc.payload.guest" + JOB, ("7", "2", "cgroup", None, None)),
    ("/user.slice/user-1001.slice/user@1001.service" + DOCKER + JOB, (None, None, None, None, BOX)),
    (JOB + DOCKER + JOB.replace("job_7", "job_8"), ("7", "2", "cgroup", None, BOX)),
    (JOB.replace("step_2", "step_0+1"), ("7", "0+1", "cgroup", None, None))])
def test_the_inner_job_or_pod_is_shown(node, cgroup, expected):
    start(node, cgroup)
    process = node.processes()[500]
    keys = ("slurm_job", "slurm_step", "slurm_job_source", "pod_uid", "container_id")
    assert tuple(process[key] for key in keys) == expected
    if expected[0]:
        assert f"job 7.{expected[1]}" in node.gpuward("--root", node.root, "status").stdout
        assert list(node.processes("--job", f"7.{expected[1].split('+')[0]}")) == [500]


@pytest.mark.parametrize("outer, owners", [(DOCKER, (None, BOX)), (IN_POD, (POD, INNER_BOX))])
def test_an_inner_job_counts_only_where_it_is_trusted(node, trusting, outer, owners):
    start(node, outer + JOB)
    assert billed(node) == (None, *owners) and not would_reap(node)
    assert billed(node, *trusting) == ("7", *owners) and would_reap(node, *trusting)
    run_in(node, f"/system.slice/docker-{'0' * 64}.scope")
    assert billed(node) == (None, *owners) and not would_reap(node)
    run_in(node, outer + "/system.slice/slurmd.service")
    assert billed(node) == ("7", *owners) and would_reap(node)


def test_an_inner_pod_is_billed_to_the_outer_container_unless_it_is_trusted(node, trusting):
    start(node, DOCKER + IN_POD + JOB)
    assert billed(node) == (None, None, BOX)
    assert billed(node, *trusting) == ("7", POD, INNER_BOX)
    run_in(node, DOCKER + "/init.scope")
    assert billed(node) == (None, POD, INNER_BOX)


def test_an_inner_sluid_gets_its_number_from_the_step_daemon(node, trusting):
    scope = DOCKER + "/system.slice/slurmstepd.scope/s5K1KKYAYG5D00/step_2"
    node.task(499, "slurmstepd", uid=0, cgroup=scope + "/slurm", command="slurmstepd: [7.2]\0")
    start(node, scope + "/user/task_0", parent=499)
    assert node.processes()[500]["slurm_job"] == "7"
    assert not would_reap(node) and would_reap(node, *trusting)


def test_a_real_process_of_an_inner_job_is_ended_only_with_trust(rig, trusting):  # noqa: F811
    pid = rig.start(0, DOCKER + JOB)
    assert "trust_containers" in str(rig.reap("--gpus", 0, "--job", 7, code=1)) and is_running(pid)
    rig.reap("--gpus", 0, "--job", 7, *trusting)
    assert not is_running(pid)


@pytest.mark.parametrize("name, expected", [
    ("slurm-in-pod", ("41213", "0", "11111111", "9a9a9a9a")), ("slurm-in-docker", ("41213", "0", "", "b7b7b7b7")),
    ("pod-in-docker", ("", "", "11111111", "9a9a9a9a")), ("heterogeneous-step", ("41213", "0+1", "", ""))])
def test_cgroups_from_the_field(node, shared, name, expected):
    start(node, (shared / f"cases/field/cgroup/{name}.txt").read_text().strip().removeprefix("0::"))
    process = node.processes()[500]
    assert tuple((process[key] or "")[:8] for key in ("slurm_job", "slurm_step", "pod_uid", "container_id")) == expected
