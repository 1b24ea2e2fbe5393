"""Who is really on a GPU: agents that only opened it, daemons excused by name, and PIDs that were reused."""
import subprocess

import pytest
from process_rig import GIB, MIB, Node
from support import need_namespaces

OPENED = {"vram": 12 << 10, "gtt": 2 * MIB}  # what a DRM client holds merely for being open
JOB = "/system.slice/slurmstepd.scope/job_41213/step_0/user/task_0"
POD = "/kubepods.slice/kubepods-pod11111111_2222_4333_8444_555555555555.slice/cri-containerd-" + "9a" * 32 + ".scope"
SERVICE = "/system.slice/agent.service"


@pytest.fixture
def node(gpuward, simulated):
    return Node(gpuward, simulated("--node", "mi300x", "--processes", 0))


def check(node, *words):
    return node.gpuward.json("--root", node.root, "check", *words, code=None)["verdict"]


def would_end(node, *words):
    report = node.gpuward.json("--root", node.root, "reap", *words, code=None)
    return [each["pid"] for each in report["processes"] if each["fate"] == "planned"]


def opened(node, first_id):
    return [node.client(gpu, first_id + gpu, pasid=first_id + gpu, **OPENED) for gpu in range(8)]


class TestClientsThatWereOnlyOpened:
    def test_an_agent_is_on_no_gpu(self, gpuward, node):
        node.task(700, name="exporter", uid=0, cgroup=SERVICE, fds=opened(node, 50))
        assert (node.memory(), node.status()["processes"]) == ({700: {}}, [])
        assert (check(node, "--idle"), would_end(node, "--gpus", "all", "--all-processes")) == ("pass", [])
        gpuward("--root", node.root, "slurm", "prolog", env={"SLURM_JOB_ID": "1", "SLURM_JOB_GPUS": "0-7"})

    @pytest.mark.parametrize("more", [{"vram": MIB}, {"gtt": 64 * MIB}, {"engine_ns": 1}])
    def test_memory_or_work_puts_it_there(self, node, more):
        node.task(700, fds=[node.client(3, 50, **{**OPENED, **more})])
        assert (list(node.memory()[700]), check(node, "processes")) == ([3], "fail")

    @pytest.mark.parametrize("pasid", [0, 32770])
    @pytest.mark.parametrize("library_first", [False, True])
    def test_a_program_that_also_starts_the_smi_library_is_on_its_own_gpu_alone(self, node, pasid, library_first):
        node.record(800, {6: 17 * GIB}, {6: 2}, pasid=pasid)
        runtime = node.runtime(100, vram=dict.fromkeys(range(8), 17 * GIB), pasid=pasid)
        node.task(800, fds=opened(node, 50) + runtime if library_first else runtime + opened(node, 150))
        assert node.memory() == {800: {6: 17 * GIB}}
        assert (check(node, "processes", "contexts", "--gpus", 7), would_end(node, "--gpus", 7, "--all-processes")) == (
            "pass", [])


class TestNothingIsInferredFromACount:
    def test_contexts_are_read_where_the_folders_add_up_as_if_there_were_none(self, gpuward, node):
        need_namespaces()
        with subprocess.Popen(["sleep", "600"]) as child:
            try:
                record = node.record(child.pid, reaches=range(7))
                for context in "context_1", "context_2":
                    node.record(child.pid, {1: 4 * GIB}, reaches=range(7), context=context)
                assert sum(path.is_dir() for path in record.iterdir()) == 1 + 2 * 8
                report = gpuward.json("check", "processes", "--gpus", 1, prefix=node.as_machine(), code=2)
            finally:
                child.kill()
        assert f"PID {child.pid}" in report["results"][0]["message"]

    @pytest.mark.parametrize("stranger", [0, 2, 5])
    def test_every_descriptor_of_a_run_is_read(self, node, stranger):
        node.record(800, {0: GIB}, {0: 1})
        descriptors = node.runtime(100, vram={0: GIB})
        descriptors[1 + 2] = node.client(stranger, 300, vram=2 * GIB, engine_ns=5, node=f"card{1 + 8 * stranger}")
        node.task(800, fds=descriptors)
        assert sum(node.memory()[800].values()) == 3 * GIB


class TestNames:
    @pytest.mark.parametrize("name, cgroup, size, environment, excused", [
        ("gpuagent", SERVICE, 300 * MIB, {}, True),
        ("gpuagent", POD, 300 * MIB, {}, True),
        ("nvidia-cuda-mps", SERVICE, 30 * MIB, {"SLURM_JOB_ID": 41213}, True),
        ("gpuagent", POD, 57 * GIB, {}, False),
        ("Xorg", SERVICE, 57 * GIB, {}, False),
        ("Xorg", JOB, 30 * MIB, {}, False)])
    def test_the_checks_and_the_reaper_excuse_the_same_processes(self, node, name, cgroup, size, environment, excused):
        node.record(800, {4: size}, {4: 1})
        node.task(800, name=name, cgroup=cgroup, environment=environment, fds=node.runtime(100, vram={4: size}))
        node.set_used(4, 284 * MIB + size)
        aim = ["--job", 41213] if cgroup == JOB else ["--all-processes"]
        assert check(node, "--idle") == ("pass" if excused else "fail")
        assert would_end(node, "--gpus", 4, *aim) == ([] if excused else [800])

    def test_a_site_can_excuse_more(self, node, tmp_path):
        node.record(800, {4: 57 * GIB})
        node.task(800, name="gpuagent")
        (tmp_path / "config.toml").write_text('checks.processes.ignore_up_to = "64GiB"\nreap.spare_up_to = "64GiB"')
        config = "--config", tmp_path / "config.toml"
        assert check(node, "processes", *config) == "pass"
        assert would_end(node, "--gpus", 4, "--all-processes", *config) == []


class TestAReusedPid:
    @pytest.fixture
    def reused(self, node):
        node.record(800, {7: 17 * GIB})
        node.task(801, fds=node.runtime(100, vram={7: 17 * GIB}))
        return node.task(800, name="vim", cgroup=JOB, fds=[])

    def test_a_process_with_no_gpu_descriptor_is_not_the_holder(self, gpuward, node, reused):
        process = node.processes()[800]
        assert (process["alive"], process["name"], process["slurm_job"]) == (False, None, None)
        assert "PID 801" in node.ps()["notes"][0]
        assert would_end(node, "--gpus", 7, "--all-processes") == []
        assert "41213" not in gpuward("--root", node.root, "monitor", "--count", 2, "--interval", 0.1).stdout

    def test_a_process_whose_descriptors_do_not_show_is_not_called_dead(self, node, reused):
        (reused / "fd/0").unlink()
        assert node.processes()[800]["alive"] is True
