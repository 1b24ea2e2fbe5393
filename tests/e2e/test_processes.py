"""Who is on each GPU, with how much memory."""
import json
import re
import shutil
import subprocess
import threading

import pytest
from hanging_file import hanging_file
from process_rig import GIB, MIB, Node, put, stand_in_for_kfd
from support import AS_NOBODY, HANG_TIMEOUT, need_host_pids, need_namespaces, need_programs

BOX, OTHER_BOX = "ab" * 32, "cd" * 32
POD = "4c9f1974-5c46-44c2-b42f-3bbf0e98eef9"
USER_TREE = "/user.slice/user-1001.slice/user@1001.service/app.slice"


@pytest.fixture
def node(gpuward, simulated):
    return Node(gpuward, simulated("--node", "idle"))


@pytest.mark.parametrize("capture", ["mi210", "mi308", "mi300-cpx", "vega"])
def test_processes_agree_with_the_stand_in_nodes_truth(gpuward, stand_in, capture):
    root = stand_in(capture, procs=32) if capture == "mi210" else stand_in(capture)
    truth = json.loads((root / "truth.json").read_text())
    gpus = gpuward.json("--root", root, "status")["gpus"]
    ours = {gpu["render_minor"]: gpu for gpu in gpus}
    index = {gpu["index"]: ours[gpu["render_minor"]]["index"] for gpu in truth["gpus"]}
    listed = gpuward.json("--root", root, "ps", "--all", "-o", "+command,cu_occupancy")
    processes = {process["pid"]: process for process in listed["processes"]}

    assert listed["processes_complete"] and sorted(processes) == [each["pid"] for each in truth["processes"]]
    for true in truth["processes"]:
        found = processes[true["pid"]]
        assert (found["name"], found["uid"], found["alive"]) == (true["comm"], true["uid"], True)
        assert found["command"] == " ".join(true["cmdline"])
        assert found["slurm_job"] == (str(true["slurm_job"]) if "slurm_job" in true else None)
        assert (found["pod_uid"], found["container_id"]) == (true.get("pod_uid"), true.get("container"))
        assert found["container_pid"] == (10 + true["rank"] if "container" in true else None)
        assert found["age_s"] == pytest.approx(864000 - true["start_ticks"] / 100, abs=1)
        assert (found["cpu_time_s"], found["resident_bytes"]) == (55.1, GIB)
        assert ([(use["index"], use["memory_bytes"], use["queues"], use["cu_occupancy"]) for use in found["gpus"]] ==
                sorted((index[use["index"]], use["vram"], use["queues"], use["cu_occupancy"]) for use in true["gpus"]))
    for true in truth["gpus"]:
        gpu = ours[true["render_minor"]]
        expected = (true["vram_used"] - 10 * MIB, None) if true["partitions"] > 1 else (true["vram_used"], 10 * MIB)
        assert (gpu["memory_used_bytes"], gpu["memory_unattributed_bytes"]) == expected


def test_the_machines_own_paths_give_the_same_answer_as_a_root(gpuward, stand_in, shared):
    need_namespaces()
    need_programs("bwrap")
    root = stand_in("mi210", procs=32)
    assert (gpuward.json("ps", "--all", prefix=[shared / "tools/on-node", root])["processes"] ==
            gpuward.json("--root", root, "ps", "--all")["processes"])


def test_a_process_confined_to_one_gpu_is_shown_there(node):
    node.record(2674551, {2: 200 * MIB}, reaches=[2])
    node.task(2674551)
    assert node.memory() == {2674551: {2: 200 * MIB}}
    assert node.ps()["errors"] == []


def test_opening_the_driver_is_not_use_but_a_queue_is(node):
    node.record(100, pasid=32769)
    node.task(100, "exporter", fds=node.runtime(10, pasid=32769))
    node.record(200, queues={3: 1})
    node.task(200, fds=node.runtime(20))
    assert node.memory() == {100: {}, 200: {3: 0}}
    assert [process["pid"] for process in node.status()["processes"]] == [200]


def test_further_contexts_add_to_their_process(node):
    node.record(100, {0: GIB}, {0: 2})
    node.record(100, {0: GIB, 1: MIB}, {0: 1}, context="context_3")
    node.task(100)
    uses = node.processes()[100]["gpus"]
    assert [(use["index"], use["memory_bytes"], use["queues"]) for use in uses] == [(0, 2 * GIB, 3), (1, MIB, 0)]


def test_memory_that_no_process_holds_is_shown_as_such(node):
    node.set_used(0, 46111 * MIB)
    node.set_used(1, 5 * GIB)
    node.record(100, {1: 4 * GIB})
    node.task(100)
    assert [gpu["memory_unattributed_bytes"] for gpu in node.status()["gpus"][:2]] == [46111 * MIB, GIB]


def test_contexts_left_on_another_ranks_gpu_are_stray_and_an_even_spread_is_not(node):
    for rank in range(8):
        node.record(100 + rank, {0: 871 * MIB, rank: 26167 * MIB})
        node.task(100 + rank)
    node.record(200, dict.fromkeys(range(8), GIB))
    node.task(200)
    strays = [(pid, use["index"], use["memory_bytes"], process["main_gpu"])
              for pid, process in node.processes().items() for use in process["gpus"] if use["stray"]]
    assert strays == [(100 + rank, 0, 871 * MIB, rank) for rank in range(1, 8)]


@pytest.mark.parametrize("content", [b"18446744073709547520\n", b"", b"12x\n", b"-1\n", b"\xff\xfe", b"1" * (2 * MIB)],
                         ids=["wrapped", "empty", "garbage", "negative", "binary", "huge"])
def test_a_bad_counter_is_unknown_and_so_is_what_follows_from_it(node, content):
    put(node.record(100, {1: GIB}), **{f"vram_{node.gpu_ids[0]}": content})
    node.task(100)
    status = node.status()
    bad, good = status["processes"][0]["gpus"]
    assert (bad["memory_bytes"], bad["missing"]["memory_bytes"], good["memory_bytes"]) == (None, "invalid", GIB)
    assert status["gpus"][0]["missing"]["memory_unattributed_bytes"] == "invalid"


@pytest.mark.parametrize("content", [b"", b"100 (python3) S 1 1", b"\0\xff(:" * 50, b"x" * (2 * MIB)],
                         ids=["empty", "truncated", "garbage", "huge"])
def test_bad_proc_files_cost_only_the_identity(node, content):
    node.record(100, {0: GIB})
    put(node.task(100), stat=content, status=content, cgroup=content, environ=content)
    process = node.processes()[100]
    assert (process["alive"], process["gpus"][0]["memory_bytes"]) == (True, GIB)
    for key in "name", "uid", "user", "age_s", "resident_bytes", "slurm_job", "container_id":
        assert (process[key], process["missing"][key]) == (None, "invalid"), key


def test_a_name_cannot_pass_for_other_fields(node):
    node.record(100, {0: GIB})
    node.task(100, b"a) Z 7 (\n\x1b[2J\xff")
    process = node.processes()[100]
    assert (process["name"], process["alive"], process["parent_pid"]) == ("a) Z 7 (\n\x1b[2J\ufffd", True, 1)


def test_processes_that_come_and_go_never_break_a_walk(node):
    node.record(50, {0: GIB})
    node.task(50)
    done = threading.Event()

    def churn():
        while not done.is_set():
            folders = [(node.task(pid, fds=[node.client(1, pid, MIB)]), node.record(pid, {1: MIB}, {1: 1}))
                       for pid in range(100, 104)]
            for task, record in folders:
                shutil.rmtree(record.rename(node.root / "leaving"))
                shutil.rmtree(task)

    thread = threading.Thread(target=churn)
    thread.start()
    try:
        for _ in range(25):
            listed = node.ps()
            assert listed["errors"] == [] and listed["processes"][0]["gpus"][0]["memory_bytes"] == GIB
            assert all(use["memory_bytes"] != 0 for process in listed["processes"] for use in process["gpus"])
    finally:
        done.set()
        thread.join()


class TestClients:
    @pytest.mark.parametrize("pasid", [0, 32769])
    def test_a_runtimes_descriptors_add_nothing_though_they_show_its_peers_memory(self, node, pasid):
        everywhere = node.runtime(10, dict.fromkeys(range(8), 4 * GIB), pasid or 77)
        node.record(100, {0: 4 * GIB}, {0: 1}, pasid=pasid)
        node.task(100, fds=everywhere + everywhere)
        node.task(101, "loader", parent=100, fds=everywhere)
        node.task(102, "given-one", fds=everywhere[3:4])
        assert node.memory() == {100: {0: 4 * GIB}}

    def test_a_client_passed_on_by_a_plain_runtime_is_not_counted_again(self, node):
        node.record(100, {0: 4 * GIB})
        node.task(100, fds=node.runtime(10, {0: 4 * GIB}, pasid=77))
        node.task(102, fds=[node.client(0, 10, 4 * GIB, pasid=77)])
        assert node.memory() == {100: {0: 4 * GIB}}

    @pytest.mark.parametrize("pasid", [0, 32769])
    def test_a_compute_process_can_also_draw(self, node, pasid):
        node.record(100, {0: 4 * GIB}, pasid=pasid)
        drawing = [node.client(0, 50, 300 * MIB, pasid=5, engine_ns=9), node.client(1, 51, MIB, pasid=6, engine_ns=9)]
        node.task(100, fds=node.runtime(10, {0: 4 * GIB}, pasid or 77) + drawing)
        assert node.memory() == {100: {0: 4 * GIB + 300 * MIB, 1: MIB}}

    def test_a_shared_client_is_listed_under_each_and_counted_once(self, node):
        node.set_used(0, GIB)
        shared = node.client(0, 7, 600 * MIB, 8 * MIB)
        node.task(100, "compositor", fds=[shared, shared, node.client(0, 8, 100 * MIB, node="card1")])
        node.task(101, "helper", fds=[shared])
        node.task(102, "only-open", fds=[node.client(0, 9), ("/dev/dri/renderD200", "drm-driver:\ti915")])
        assert node.memory() == {100: {0: 700 * MIB}, 101: {0: 600 * MIB}, 102: {}}
        assert node.status()["gpus"][0]["memory_unattributed_bytes"] == 324 * MIB

    def test_clients_older_than_client_ids_are_told_apart_by_pasid(self, node):
        def old(pasid):
            return node.client(0, 0)[0], f"pdev:\t{node.gpus[0]['pci']}\npasid:\t{pasid}\nvram mem:\t1024 kB"
        node.task(100, fds=[old(32770), old(32770), old(32771)])
        assert node.memory() == {100: {0: 2 * MIB}}

    def test_a_node_renamed_by_a_container_is_placed_by_its_address(self, node):
        node.task(100, fds=[node.client(5, 7, MIB, node=f"renderD{node.gpus[0]['render_minor']}")])
        assert node.memory() == {100: {5: MIB}}

    def test_partitions_are_told_apart_by_their_nodes(self, gpuward, simulated):
        node = Node(gpuward, simulated("--node", "mi300x-cpx", "--processes", "1"))
        node.task(100, fds=[node.client(11, 7, MIB)])
        node.record(200, {11: GIB})
        assert node.memory() == {100: {11: MIB}, 200: {11: GIB}}
        assert [gpu["memory_used_bytes"] for gpu in node.status()["gpus"][10:12]] == [0, GIB + MIB]

    def test_an_apu_keeps_vram_and_gtt_apart(self, gpuward, simulated):
        node = Node(gpuward, simulated("--node", "apu"))
        node.set_used(0, 300 * MIB)
        node.record(100, {0: 18 * GIB}, pasid=9)
        node.task(100, fds=[("/dev/kfd", ""), node.client(0, 7, MIB, 18 * GIB, pasid=9)])
        status = node.status()
        use = status["processes"][0]["gpus"][0]
        assert (use["memory_bytes"], use["gtt_bytes"]) == (18 * GIB, 18 * GIB)
        assert status["gpus"][0]["memory_unattributed_bytes"] is None


class TestEndedProcesses:
    def test_its_memory_stays_listed_with_the_child_that_keeps_it(self, node):
        node.record(100, {0: 4 * GIB}, pasid=32769)
        node.task(101, fds=node.runtime(10, {0: 4 * GIB}, 32769))
        node.task(90, parent=101, fds=node.runtime(10, {0: 4 * GIB}, 32769))
        assert node.memory() == {100: {0: 4 * GIB}}
        process = node.processes()[100]
        assert (process["alive"], process["holder_pid"], process["missing"]["name"]) == (False, 101, "gone")

    def test_with_no_pasid_the_holder_is_only_suggested(self, node):
        node.record(100, {0: 4 * GIB})
        node.task(101, fds=node.runtime(10, {0: 4 * GIB}, 5))
        node.record(200, {1: GIB})
        node.task(200, fds=node.runtime(20, {1: GIB}, 6))
        node.task(201, parent=200, fds=node.runtime(20, {1: GIB}, 6))
        assert node.memory() == {100: {0: 4 * GIB}, 200: {1: GIB}}
        assert node.processes()[100]["holder_pid"] is None
        assert "probably kept by PID 101, which" in node.ps()["notes"][0]

    def test_a_reused_pid_does_not_lend_its_name(self, node):
        node.record(100, {0: GIB}, pasid=32769)
        node.task(100, "innocent", start=9000, fds=[])
        node.task(101, fds=node.runtime(10, {0: GIB}, 32769))
        node.record(200, {0: GIB})
        node.task(200, "a-thread", group=199)
        node.record(300, {0: GIB})
        node.task(300, "zombie", state="Z")
        assert [(each["alive"], each["name"]) for each in node.processes().values()] == [
            (False, None), (False, None), (False, "zombie")]


class TestOwners:
    def owner(self, node, *keys, **task):
        node.record(100, {0: GIB})
        node.task(100, **task)
        process = node.processes()[100]
        return tuple(process[key] for key in keys)

    def test_the_cgroup_outranks_the_environment(self, node):
        assert self.owner(node, "slurm_job", "slurm_step", "slurm_job_source", environment={"SLURM_JOB_ID": 9},
                          cgroup="/system.slice/slurmstepd.scope/job_7/step_batch/user/task_0") == (
            "7", "batch", "cgroup")

    def test_a_sluid_takes_its_number_from_the_environment(self, node):
        assert self.owner(node, "slurm_sluid", "slurm_job", "slurm_step", "slurm_job_source",
                          cgroup="/system.slice/slurmstepd.scope/s5K1KKYAYG5D00/step_0/user/task_0",
                          environment={"SLURM_JOB_ID": 3385}) == ("s5K1KKYAYG5D00", "3385", "0", "environment")

    @pytest.mark.parametrize("uid, job", [(0, "3385"), (1001, None)])
    def test_a_sluid_takes_its_number_from_roots_step_daemon(self, node, uid, job):
        step = "/system.slice/slurmstepd.scope/s5K1KKYAYG5D00/step_0"
        node.task(80, "slurmstepd", uid=uid, cgroup=f"{step}/slurm", command="slurmstepd: [3385.0]\0")
        node.task(90, "bash", parent=80, cgroup=f"{step}/user/task_0")
        assert self.owner(node, "slurm_job", parent=90, cgroup=f"{step}/user/task_0") == (job,)

    def test_a_user_cannot_forge_a_job_or_a_pod(self, node):
        assert self.owner(node, "slurm_job", "pod_uid", environment={"SLURM_JOB_ID": "7; reboot"},
                          cgroup=f"{USER_TREE}/slurmstepd.scope/job_7/step_0/kubepods/pod{POD}") == (None, None)

    def test_a_rootless_container_cannot_pose_as_anothers(self, node):
        for pid, cgroup in enumerate([f"/system.slice/docker-{BOX}.scope", f"{USER_TREE}/docker-{BOX}.scope",
                                      f"{USER_TREE}/libpod-{OTHER_BOX}.scope/container"], 100):
            node.record(pid, {0: GIB})
            node.task(pid, cgroup=cgroup)
        assert [each["container_id"] for each in node.processes().values()] == [BOX, None, OTHER_BOX]

    def test_a_pod_is_named_by_the_kubelets_log_folder(self, node):
        put(node.root / f"var/log/pods/ml_trainer-0_{POD}")
        assert self.owner(node, "pod_namespace", "pod_name", "container_id", "container_pid", inner_pid=7,
                          cgroup=f"/kubepods/burstable/pod{POD}/{BOX}") == ("ml", "trainer-0", BOX, 7)

    def test_users_are_named_by_the_roots_own_list(self, node):
        put(node.root / "etc", passwd="# remark\nadmin:x:0:0::/:/bin/sh")
        assert self.owner(node, "user", uid=0) == ("admin",)


class TestInAContainer:
    def test_a_host_pid_never_borrows_a_local_identity(self, node):
        node.enter_container()
        node.record(28290, {0: 1012 * MIB})
        node.task(28290, "stranger", fds=[])
        node.task(7, "ours", fds=node.runtime(10, {0: 1012 * MIB}, pasid=0))
        processes = node.processes()
        host = processes[28290]
        assert [host[key] for key in ("local_pid", "alive", "name", "uid")] == [None] * 4
        assert node.memory() == {28290: {0: 1012 * MIB}, -7: {}}
        assert "PID namespace" in node.ps()["notes"][0] and not node.ps()["processes_complete"]

    def test_a_pasid_matches_the_process_and_not_its_forked_child(self, node):
        node.enter_container()
        node.record(28290, {0: GIB}, pasid=32769)
        node.task(9, "trainer", fds=node.runtime(10, {0: GIB}, 32769))
        node.task(8, "loader", parent=9, fds=node.runtime(10, {0: GIB}, 32769))
        assert [(pid, each["local_pid"], each["name"]) for pid, each in node.processes().items()] == [
            (28290, 9, "trainer")]

    def test_unrelated_holders_of_one_pasid_match_nothing(self, node):
        node.enter_container()
        node.record(28290, {0: GIB}, pasid=32769)
        for pid in 8, 9:
            node.task(pid, fds=node.runtime(10, {0: GIB}, 32769))
        assert node.processes()[28290]["local_pid"] is None


class TestRealProcesses:
    @pytest.fixture
    def sleeper(self, node, tmp_path):
        need_namespaces()
        need_host_pids()
        with stand_in_for_kfd(tmp_path) as kfd, subprocess.Popen(["sleep", "600"], stdin=kfd) as child:
            node.record(child.pid, {1: 1900 * MIB}, {1: 2})
            yield child.pid
            child.kill()

    def seen(self, gpuward, node, *prefix):
        return gpuward.json("ps", prefix=[*node.as_machine(), *prefix])

    def test_an_unprivileged_user_sees_memory_and_names(self, gpuward, node, sleeper, public_folder):
        gpuward.path = public_folder / "gpuward"
        listed = self.seen(gpuward, node, *AS_NOBODY)
        (process,) = listed["processes"]
        assert (process["pid"], process["name"], process["user"]) == (sleeper, "sleep", "root")
        assert process["gpus"][0]["memory_bytes"] == 1900 * MIB and not listed["processes_complete"]

    def test_a_further_context_is_found_in_the_machines_own_sys(self, gpuward, node, sleeper):
        node.record(sleeper, {1: 100 * MIB}, context="context_5")
        assert self.seen(gpuward, node)["processes"][0]["gpus"][0]["memory_bytes"] == 2000 * MIB

    def test_a_process_that_hidepid_hides_is_not_called_dead(self, gpuward, node, sleeper, public_folder):
        gpuward.path = public_folder / "gpuward"
        hide = ["sh", "-c", 'mount -t proc -o hidepid=2 proc /proc && exec "$@"', "-"]
        (process,) = self.seen(gpuward, node, *hide, *AS_NOBODY)["processes"]
        assert (process["alive"], process["missing"]["name"]) == (None, "denied")

    def test_a_pid_namespace_keeps_the_row_and_lends_no_name(self, gpuward, node, sleeper):
        node.record(1, {0: MIB})
        listed = self.seen(gpuward, node, "unshare", "--pid", "--fork", "--mount-proc")
        assert [(each["pid"], each["local_pid"], each["name"]) for each in listed["processes"]] == [
            (1, None, None), (sleeper, None, None)]

    def test_the_hosts_proc_gives_names_but_no_pid_to_signal(self, gpuward, node, sleeper):
        (process,) = self.seen(gpuward, node, "unshare", "--pid", "--fork")["processes"]
        assert (process["pid"], process["local_pid"], process["name"]) == (sleeper, None, "sleep")


@pytest.mark.parametrize("file, name", [("stat", None), ("environ", "stuck"), ("cmdline", "stuck"),
                                        ("fdinfo/1", "stuck")])
def test_a_stuck_process_costs_only_its_own_identity(node, file, name):
    for pid in 100, 200:
        node.record(pid, {0: GIB})
        node.task(pid, "stuck" if pid == 100 else "fine", fds=[node.client(1, pid)])
    with hanging_file(node.root / "proc/100" / file) as hang:
        listed = node.ps("--read-timeout", HANG_TIMEOUT, "-o", "+command", prefix=hang.prefix, code=None)
    assert [(each["name"], each["gpus"][0]["memory_bytes"]) for each in listed["processes"]] == [
        (name, GIB), ("fine", GIB)]
    assert "1 process" in listed["errors"][0]


def test_only_the_files_that_an_answer_needs_are_opened(gpuward, simulated, tmp_path):
    need_programs("strace")
    node = Node(gpuward, simulated("--node", "mi300x-cpx", "--processes", "1"))
    node.record(100, {0: GIB}, {0: 1})
    node.task(100, fds=node.runtime(10, {0: GIB}))

    def opened(*words):
        gpuward("--root", node.root, *words, prefix=["strace", "-fs400", "-e", "trace=%file", "-o", tmp_path / "t"])
        return (tmp_path / "t").read_text().split("\n", 1)[1]

    memory_only = opened("query", "memory_used_bytes")
    assert "vram_" in memory_only and not re.search(r'queues|pasid|100/(stat|fd)', memory_only)
    status = opened("status")
    assert "queues" in status and not re.search(r'sdma_|cu_occupancy|fdinfo', status)
    assert not re.search(r'open.*dev/(kfd|dri)', status)
