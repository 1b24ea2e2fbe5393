"""The GPUs that pods and leases have been given, and whether they use them."""
import os
import shutil
import subprocess

import pytest
from hanging_file import hanging_file
from monitor_rig import CHECKPOINT, GIB, Metrics, Node, checkpoint_entry, pod_cgroup, put, slurm_cgroup
from otlp_rig import Collector, attributes, decode
from pinning import Runs, finish
from support import AS_NOBODY, HANG_TIMEOUT, need_namespaces, need_programs, need_root

POD, OTHER_POD = "6f1c2a9e-52d4-4b7a-9c3e-81d0f4a70001", "6f1c2a9e-52d4-4b7a-9c3e-81d0f4a70002"
CONTAINER = "c" * 64


@pytest.fixture
def node(gpuward, simulated):
    return Node(gpuward, simulated("--node", "idle"))


@pytest.fixture
def runs(gpuward, node):
    made = Runs(gpuward, node.root)
    yield made
    made.end()


def sample(node, *words, options=(), **more):
    """The metrics of one sample, and what the monitor said."""
    file = node.root.parent / "out.prom"
    done = node.gpuward("--root", node.root, *options, "monitor", "--once", "--textfile", file, *words, **more)
    return Metrics(file.read_text()), done.stderr


def allocated(node, *words, **more):
    """For each series, its GPU's index, its pod, job or user, and the value of `unused`."""
    metrics, _ = sample(node, *words, **more)
    rows = []
    for labels, value in metrics.find("gpuward_gpu_allocated"):
        unused = [value for others, value in metrics.find("gpuward_gpu_allocated_unused") if others == labels]
        assert value == 1 and len(unused) <= 1
        owner = labels.get("pod_uid") or labels.get("slurm_job") or labels["user"]
        rows.append((node.ids.index(labels["gpu"]), owner, unused[0] if unused else None))
    return rows


def test_a_pod_is_allocated_its_gpus_and_uses_only_those_with_its_processes(node):
    need_programs("promtool")
    node.give_to_pods(checkpoint_entry(POD, {"0": node.ids[1:3], "1": [node.ids[5]]}),
                      checkpoint_entry(POD, {"0": [node.ids[1]]}), checkpoint_entry(OTHER_POD, [node.ids[6]]))
    node.name_pod("vision", "trainer-0", POD)
    node.start(500, {1: GIB, 6: GIB}, pod_cgroup(POD, CONTAINER))
    node.start(501, {2: GIB})
    assert allocated(node) == [(1, POD, 0), (2, POD, 1), (5, POD, 1), (6, OTHER_POD, 1)]
    assert allocated(node, "--gpus", "2") == [(2, POD, 1)]
    metrics, _ = sample(node)
    assert metrics.find("gpuward_gpu_allocated", gpu=node.ids[1]) == [
        ({"gpu": node.ids[1], "device": node.ids[1], "source": "kubelet", "namespace": "vision", "pod": "trainer-0",
          "pod_uid": POD}, 1)]
    subprocess.run(["promtool", "check", "metrics"], input=metrics.text, text=True, check=True)


@pytest.mark.parametrize("cgroup", [
    "kubepods/pod{}", "kubepods/besteffort/pod{}", "memory/kubepods/burstable/pod{}",
    "kubepods.slice/kubepods-pod{}.slice",
    "kubelet.slice/kubelet-kubepods.slice/kubelet-kubepods-burstable.slice/kubelet-kubepods-burstable-pod{}.slice"])
def test_an_allocation_ends_with_the_pods_cgroup(node, cgroup):
    node.give_to_pods(checkpoint_entry(POD, [node.ids[0]]), running=False)
    node.name_pod("vision", "trainer-0", POD)
    folder = node.root / "sys/fs/cgroup" / cgroup.format(POD.replace("-", "_") if "slice" in cgroup else POD)
    folder.mkdir(parents=True)
    assert allocated(node) == [(0, POD, 1)]
    folder.rmdir()
    assert allocated(node) == []


def test_with_no_cgroups_in_sight_only_a_pod_on_a_gpu_surely_runs(node):
    node.give_to_pods(checkpoint_entry(POD, node.ids[:2]), checkpoint_entry(OTHER_POD, [node.ids[2]]), running=False)
    node.start(500, {0: GIB}, pod_cgroup(POD, CONTAINER))
    assert allocated(node) == [(0, POD, 0), (1, POD, 1)] and "cgroups are out of sight" in sample(node)[1]


def test_a_checkpoint_counts_only_in_its_own_boot(node):
    put(node.root / "proc/sys/kernel/random/boot_id", "this")
    for boot, expected in ("this", [(0, POD, 1)]), ("earlier", []):
        node.give_to_pods(checkpoint_entry(POD, [node.ids[0]]), BootID=boot)
        assert allocated(node) == expected


def test_amds_partitions_go_by_address_and_by_platform_device(gpuward, simulated):
    node = Node(gpuward, simulated("--node", "mi300x-cpx"))
    (drm,) = node.root.glob(f"sys/devices/platform/amdgpu_xcp_*/drm/renderD{node.gpus[11]['render_minor']}")
    node.give_to_pods(checkpoint_entry(POD, [node.gpus[16]["pci"], drm.parents[1].name], "amd.com/cpx_nps1"))
    assert allocated(node) == [(11, POD, 1), (16, POD, 1)]


@pytest.mark.parametrize("kind, resource, form", [
    ("hygon", "hygon.com/dcu", "{pci}"), ("nvidia", "nvidia.com/gpu", "{uuid}"),
    ("nvidia", "nvidia.com/gpu.shared", "{uuid}::3"), ("nvidia-mig", "nvidia.com/mig-1g.10gb", "{uuid}")])
def test_each_vendors_plugin_names_its_gpus(gpuward, simulated, kind, resource, form):
    node = Node(gpuward, simulated("--node", kind))
    gpu = next(gpu for gpu in node.gpus[1:] if kind != "nvidia-mig" or gpu["uuid"].startswith("MIG-"))
    node.give_to_pods(checkpoint_entry(POD, [form.format(**gpu)] * 2, resource))
    assert allocated(node) == [(gpu["index"], POD, 1)]


def test_an_id_that_is_not_surely_a_gpu_is_left_out(node):
    node.give_to_pods(
        checkpoint_entry(POD, ["0", "0000:fe:00.0", "amdgpu_xcp_9", "amdgpu_xcp_/..", "", 3, node.ids[4]]),
        checkpoint_entry(POD, [node.ids[0]], "example.com/nic"), checkpoint_entry(POD, None),
        checkpoint_entry(POD, ["DCU-T1-fake-0", "vdev0"], "hygon.com/dcunum"),
        checkpoint_entry(POD, [node.gpus[1]["uuid"], node.ids[1]], "nvidia.com/gpu"))
    assert allocated(node) == [(4, POD, 1)]


@pytest.mark.parametrize("change, words", [
    (lambda text: text[:40], "is not a device checkpoint"), (lambda text: "[]", "is not a device checkpoint"),
    (lambda text: text + " " * (16 << 20), "larger than the limit of 16 MiB")])
def test_a_checkpoint_that_cannot_be_used_is_named(node, change, words):
    node.give_to_pods(checkpoint_entry(POD, [node.ids[0]]))
    put(node.root / CHECKPOINT, change((node.root / CHECKPOINT).read_text()))
    metrics, said = sample(node)
    assert words in said and metrics.find("gpuward_gpu_allocated") == [] and metrics.value("gpuward_gpus") == 8


def test_a_checkpoint_that_hangs_costs_only_the_allocations(node):
    node.give_to_pods(checkpoint_entry(POD, [node.ids[0]]))
    with hanging_file(node.root / CHECKPOINT) as hang:
        metrics, said = sample(node, options=["--read-timeout", HANG_TIMEOUT], prefix=hang.prefix)
    assert "kubelet's records took too long" in said and len(metrics.find("gpuward_gpu_memory_used_bytes")) == 8


def test_no_permission_to_read_the_checkpoint_is_no_error(gpuward, node, public_folder):
    need_root()
    node.give_to_pods(checkpoint_entry(POD, [node.ids[0]]))
    (node.root / CHECKPOINT).chmod(0o600)
    node.root, gpuward.path = node.root.rename(public_folder / "node"), public_folder / "gpuward"
    public_folder.chmod(0o777)
    metrics, said = sample(node, prefix=AS_NOBODY, env={"GPUWARD_STATE_DIR": str(public_folder)})
    assert "allocations" not in said and metrics.find("gpuward_gpu_allocated") == []


def test_unused_is_absent_where_a_process_could_be_the_pods(node):
    node.give_to_pods(checkpoint_entry(POD, node.ids[:2]))
    node.start(500, {0: GIB})
    put(node.root / "proc/500/cgroup", "garbled")
    assert allocated(node) == [(0, POD, None), (1, POD, 1)]
    records = node.records.resolve()
    shutil.rmtree(records)
    records.write_text("")
    assert sample(node)[0].value("gpuward_processes_complete") == 0
    assert allocated(node) == [(0, POD, None), (1, POD, None)]


def in_cgroups(node, cgroups):
    """A private mount namespace, in which each holder's cgroup file says what the test chose."""
    need_namespaces()
    need_programs("bwrap")
    words = ["bwrap", "--dev-bind", "/", "/"]
    for pid, cgroup in cgroups.items():
        put(node.root.parent / f"cgroup{pid}", f"0::{cgroup}")
        words += ["--ro-bind", node.root.parent / f"cgroup{pid}", f"/proc/{pid}/cgroup"]
    return words


def test_leases_outside_a_workload_are_their_users_and_make_one_series(node, runs):
    need_root()
    holders = [runs.hold("--gpus", gpus, "--share", env={"SLURM_JOB_ID": "9"}) for gpus in ("0,1", "1")]
    prefix = in_cgroups(node, {holder.pid: "/user.slice" for holder in holders})
    node.start(500, {0: GIB}, uid=os.getuid())
    node.start(501, {1: GIB})
    assert allocated(node, prefix=prefix) == [(0, "root", 0), (1, "root", 1)]
    assert sample(node, prefix=prefix)[0].value("gpuward_gpu_allocated", gpu=node.ids[1], source="lease") == 1
    for holder in holders:
        finish(holder)
    assert allocated(node) == []


def test_a_lease_taken_in_a_job_is_that_jobs(node, runs):
    prefix = in_cgroups(node, {runs.hold("--gpus", "0,1").pid: slurm_cgroup(7)})
    node.start(500, {0: GIB}, slurm_cgroup(7))
    node.start(501, {1: GIB}, slurm_cgroup(8), uid=os.getuid())
    assert allocated(node, prefix=prefix) == [(0, "7", 0), (1, "7", 1)]


def test_otlp_carries_both_gauges(node):
    node.give_to_pods(checkpoint_entry(POD, [node.ids[3]]))
    node.start(500, {3: GIB}, pod_cgroup(POD, CONTAINER))
    with Collector() as collector:
        sample(node, "--otlp-endpoint", collector.open().url, env={"no_proxy": "*"})
        ((_, metrics),) = decode(collector.accepted("/v1/metrics"))
    found = {metric["name"]: [(attributes(point), int(point["asInt"])) for point in metric["gauge"]["dataPoints"]]
             for metric in metrics if "allocated" in metric["name"]}
    keys = {"hw.id": node.ids[3], "source": "kubelet", "k8s.pod.uid": POD}
    assert found == {"gpuward.gpu.allocated": [(keys, 1)], "gpuward.gpu.allocated.unused": [(keys, 0)]}
