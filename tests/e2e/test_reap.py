"""`gpuward reap`. Every process that could be signalled here is the test's own child."""
from pathlib import Path

import pytest
from process_rig import GIB, write_record
from reap_rig import IDLE_USE, Rig, frozen, in_job, is_running
from support import need_host_pids, need_namespaces, need_programs

POD = "/kubepods/burstable/pod4c9f1974-5c46-44c2-b42f-3bbf0e98eef9/" + "a" * 64


@pytest.fixture
def rig(gpuward, simulated):
    need_namespaces()
    need_programs("bwrap")
    need_host_pids()
    made = Rig(gpuward, simulated("--node", "idle"))
    yield made
    made.close()


def test_a_jobs_leftovers_end_on_every_gpu_and_nothing_else_does(rig):
    ours = [rig.start(gpu, in_job(7)) for gpu in (0, 2)]
    others = [rig.start(0, in_job(8)), rig.start(0, POD), rig.start(2), rig.start(3, in_job(7))]
    report = rig.reap("--gpus", "0-2", "--job", 7)
    assert report["fates"] == {**dict.fromkeys(ours, "terminated"), **dict.fromkeys(others[:3], "spared")}
    assert not any(map(is_running, ours)) and all(map(is_running, others))
    assert [(gpu["memory_used_after_bytes"] - IDLE_USE, gpu["memory_came_back"]) for gpu in report["gpus"]] == [
        (8 * GIB, True), (0, True), (4 * GIB, True)]


def test_sigkill_follows_sigterm(rig):
    pid = rig.start(0, manner="stubborn")
    assert rig.reap("--gpus", 0, "--all-processes", "--term-wait=0.1")["fates"] == {pid: "killed"}
    assert not is_running(pid)


def test_a_process_may_end_by_itself_first(rig):
    pid = rig.start(0)
    # It ends once the reaper has begun to wait.
    ender = ["strace", "-qo", f"|grep -q nanosleep && kill {pid}; cat >/dev/null", "-e", "trace=clock_nanosleep"]
    need_programs("strace")
    assert rig.reap("--gpus", 0, "--all-processes", "--wait=100", through=ender)["fates"] == {pid: "exited"}


def test_a_dry_run_signals_nothing(rig):
    pid = rig.start(0)
    assert rig.reap("--gpus", 0, "--all-processes", "--dry-run")["fates"] == {pid: "planned"}
    assert is_running(pid)


def test_a_user_is_not_followed_into_a_pod(rig):
    theirs, in_pod, roots = rig.start(0, manner="nobody"), rig.start(0, POD, manner="nobody"), rig.start(0)
    assert rig.reap("--gpus", 0, "--user", "nobody")["fates"] == {theirs: "terminated", in_pod: "spared",
                                                                  roots: "spared"}


def test_a_neighbours_stray_context_costs_it_nothing(rig):
    pid = rig.start(files=[rig.root / "dev/kfd", rig.render_node(0), rig.render_node(1)], cgroup=in_job(8))
    write_record(rig.root, rig.node.gpu_ids, pid, memory={0: GIB // 2, 1: 40 * GIB})
    assert rig.reap("--gpus", 0, "--all-processes")["fates"] == {pid: "spared"}


def test_the_allow_list_and_processes_that_only_opened_the_driver_are_spared(rig, tmp_path):
    listed = rig.start(0)
    agent = rig.start(files=[rig.root / "dev/kfd", rig.render_node(1)])
    write_record(rig.root, rig.node.gpu_ids, agent)
    assert rig.reap("--gpus", 1, "--all-processes")["fates"] == {}
    name = Path(f"/proc/{listed}/comm").read_text().strip()
    for line in f'spare = ["{name}"]', 'spare_users = ["root"]':
        (tmp_path / "config.toml").write_text(f"[reap]\n{line}")
        report = rig.reap("--gpus", "all", "--all-processes", "--config", tmp_path / "config.toml")
        assert report["fates"] == {listed: "spared"}
    assert is_running(listed) and is_running(agent)


def test_a_process_whose_job_is_uncertain_is_spared(rig):
    unreadable = rig.start(0, cgroup=None)
    claimant = rig.start(0, env={"SLURM_JOB_ID": "7"})
    assert rig.reap("--gpus", 0, "--job", 7, code=1)["fates"] == {unreadable: "spared", claimant: "spared"}
    assert is_running(unreadable) and is_running(claimant)


@pytest.mark.parametrize("holds", ["nothing", "another GPU", "files with the same names"])
def test_a_reused_pid_is_never_signalled(rig, tmp_path, holds):
    twins = [tmp_path / "kfd", tmp_path / rig.render_node(0).name]
    for file in twins:
        file.touch()
    files = {"nothing": [], "another GPU": [rig.root / "dev/kfd", rig.render_node(1)]}
    stranger = rig.start(files=files.get(holds, twins))
    rig.record(stranger, 0, kept_by=[stranger])
    assert rig.reap("--gpus", 0, "--all-processes", "--memory-wait=0", code=1)["fates"] == {
        stranger: "spared" if holds == "nothing" else "refused"}
    assert is_running(stranger)


def test_a_pid_from_another_namespace_is_never_signalled(rig):
    """The record names the host's PID 2, and in the container PID 2 does hold the GPU."""
    write_record(rig.root, rig.node.gpu_ids, 2, memory={0: GIB})
    script = f'exec 3</dev/kfd 4</dev/dri/{rig.render_node(0).name}; sleep 600 & exec 3<&- 4<&-; "$@"; ' \
             '[ $! = 2 ] && grep -q "^State:.[SRD]" /proc/2/status && exit 42'
    report = rig.reap("--gpus", 0, "--all-processes", code=42,
                      through=["unshare", "--pid", "--fork", "--mount-proc", "sh", "-c", script, "sh"])
    assert report["fates"] == {2: "spared"} and not report["clean"]


def test_a_pid_under_a_root_is_never_signalled(rig, gpuward):
    """The tree describes a real process truly, down to its start time."""
    pid = rig.start(0)
    copy = rig.root / f"proc/{pid}"
    (copy / "fd").mkdir(parents=True)
    (copy / "fd/3").symlink_to("/dev/kfd")
    for name in "stat", "status", "cgroup":
        (copy / name).write_bytes(Path(f"/proc/{pid}/{name}").read_bytes())
    words = "reap", "--gpus", 0, "--all-processes", "--wait=0"
    report = gpuward.json("--root", rig.root, *words, code=1)
    assert report["dry_run"] and [(each["pid"], each["fate"]) for each in report["processes"]] == [(pid, "planned")]
    gpuward("--root", "/", *words, prefix=rig.sandbox(), code=1)
    mounted_over_proc = [*rig.sandbox()[:-1], "--ro-bind", rig.root / "proc", "/proc", "--"]
    assert "did not signal" in gpuward(*words, prefix=mounted_over_proc, code=1).stdout
    assert is_running(pid)


def test_the_child_that_keeps_a_dead_parents_memory_is_found(rig, tmp_path):
    parent, heir = rig.start(0, in_job(7), manner="fork")
    rig.end(parent)
    neighbours = rig.start(None, in_job(7), manner="fork", files=[rig.root / "dev/kfd", rig.render_node(0)])
    write_record(rig.root, rig.node.gpu_ids, neighbours[0], memory={1: GIB})
    (tmp_path / "kfd").touch()
    lookalike = rig.start(files=[tmp_path / "kfd"], cgroup=in_job(7))
    assert rig.reap("--gpus", 0, "--job", 8)["fates"] == {parent: "spared", heir: "spared"}
    report = rig.reap("--gpus", 0, "--job", 7)
    assert report["fates"] == {heir: "terminated"} and report["gpus"][0]["memory_came_back"]
    assert not is_running(heir) and all(map(is_running, [*neighbours, lookalike]))


def test_a_child_that_outlives_its_reaped_parent_follows_it(rig):
    pids = rig.start(0, manner="fork")
    assert rig.reap("--gpus", 0, "--all-processes")["fates"] == dict.fromkeys(pids, "terminated")


def test_a_child_that_could_be_either_dead_parents_is_spared(rig):
    every_node = [rig.root / "dev/kfd", rig.render_node(0), rig.render_node(1)]
    families = [rig.start(gpu, manner="fork", files=every_node) for gpu in (0, 1)]
    for parent, _ in families:
        rig.end(parent)
    assert rig.reap("--gpus", 0, "--all-processes", "--memory-wait=0", code=1)["fates"] == {families[0][0]: "spared"}
    assert all(is_running(child) for _, child in families)


def test_memory_that_stays_in_use_is_reported(rig):
    rig.frees_memory = False
    pid = rig.start(0)
    report = rig.reap("--gpus", 0, "--all-processes", "--memory-wait=0.2", code=1)
    assert (report["fates"], report["gpus"][0]["memory_came_back"]) == ({pid: "terminated"}, False)


def test_a_process_whose_state_cannot_be_read_is_not_taken_for_ended(rig, tmp_path):
    need_programs("strace")
    pid, log = rig.start(0), tmp_path / "trace"
    once = ["strace", "-qo", log, "-P", f"/proc/{pid}/stat", "-e", "inject=openat:error=EIO:when=1"]
    assert rig.reap("--gpus", 0, "--all-processes", "--memory-wait=5", through=once)["fates"] == {pid: "terminated"}
    assert "INJECTED" in log.read_text()


def test_a_process_in_state_d_is_reported_as_stuck(rig):
    pid = rig.start(0)
    with frozen(pid) as is_frozen:
        if not is_frozen:
            pytest.skip("the kernel offers no version 1 freezer here")
        report = rig.reap("--gpus", 0, "--all-processes", "--term-wait=0.1", "--kill-wait=0.1", code=1)
    assert report["fates"] == {pid: "stuck"} and "state D" in report["processes"][0]["reason"]


@pytest.mark.parametrize("old_kernel", [False, True])
def test_the_signal_goes_through_the_descriptor_where_the_kernel_can(rig, tmp_path, old_kernel):
    need_programs("strace")
    pid, log = rig.start(0), tmp_path / "trace"
    trace = ["strace", "-qyo", log, "-e", "trace=pidfd_send_signal,kill"]
    if old_kernel:
        trace += ["-e", "inject=pidfd_send_signal:error=ENOSYS"]
    assert rig.reap("--gpus", 0, "--all-processes", through=trace)["fates"] == {pid: "terminated"}
    assert f"</proc/{pid}>, SIGTERM" in log.read_text()
    assert (f"kill({pid}, SIGTERM)" in log.read_text()) == old_kernel


def test_it_refuses_to_go_by_index_when_a_gpu_is_missing(gpuward):
    words = "reap", "--all-processes", "--dry-run", "--gpus"
    for selector in "0", "0-1", "hip:0":
        assert "a GPU is missing" in gpuward("demo", "--fault", "gpu-count", *words, selector, code=1).stderr
    assert "a GPU is missing" in gpuward("demo", *words, 0, "--expect-gpus", 9, code=1).stderr
    assert "would end" in gpuward("demo", "--fault", "gpu-count", *words, "0000:03:00.0").stdout


def test_an_heir_is_found_by_its_pasid(gpuward):
    words = "demo", "--node", "idle", "--fault", "dead-process"
    (dead,) = gpuward.json(*words, "ps")["processes"]
    report = gpuward.json(*words, "reap", "--gpus", 7, "--job", 41188, "--dry-run")
    assert {each["pid"]: each["fate"] for each in report["processes"]} == {dead["pid"]: "spared",
                                                                           dead["pid"] + 1: "planned"}


@pytest.mark.parametrize("words", [["--all-processes"], ["--gpus", 0], ["--gpus", 0, "--job", 1, "--user", "alice"],
                                   ["--gpus", 0, "--job", "41207.0"], ["--gpus", 0, "--job", "41200_7"],
                                   ["--gpus", 0, "--job", ""], ["--gpus", "", "--all-processes"],
                                   ["--gpus", 0, "--user", "no-such-user"], ["--gpus", 9, "--all-processes"]])
def test_wrong_usage(gpuward, words):
    gpuward("demo", "reap", *words, code=2)
