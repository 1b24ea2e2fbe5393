"""`gpuward audit`, on real processes."""
import csv
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from hanging_file import hanging_file
from process_rig import GIB, MIB, Node, put
from support import HANG_TIMEOUT, need_host_pids, need_namespaces, wait_for

JOB = Path(__file__).with_name("audit_job.py")
CONTAINER = ["unshare", "--pid", "--fork", "--mount-proc"]
APART = [{"memory": {0: 4 * GIB}, "queues": {0: 2}}, {"memory": {1: 4 * GIB}, "queues": {1: 2}}]
GROWN = [{"memory": {0: 4 * GIB + 1126 * MIB}, "queues": {0: 2}}, APART[1]]
STRAY_MEMORY = [APART[0], {"memory": {0: 2 * MIB, 1: 4 * GIB}, "queues": {1: 2}}]
STRAY_QUEUE = [APART[0], {"memory": {1: 4 * GIB}, "queues": {0: 1, 1: 2}}]


class Audits:
    def __init__(self, gpuward, node, folder):
        self.gpuward, self.node = gpuward, node
        self.log, self.output = folder / "samples.csv", folder / "report.json"

    def job(self, *phases, **settings):
        return [sys.executable, "-B", JOB, json.dumps(
            dict(root=str(self.node.root), gpu_ids=self.node.gpu_ids, log=str(self.log), phases=phases, **settings))]

    def __call__(self, options, command, inside=(), code=0):
        done = self.gpuward("audit", "--interval=20ms", "--log", self.log, "--output", self.output, *options.split(),
                            "--", *command, prefix=[*self.node.as_machine(), *inside], code=code)
        return json.loads(self.output.read_text()), done


@pytest.fixture
def node(gpuward, simulated):
    return Node(gpuward, simulated("--node", "idle"))


@pytest.fixture
def audit(gpuward, node, tmp_path):
    need_namespaces()
    need_host_pids()
    return Audits(gpuward, node, tmp_path)


@pytest.fixture(params=["host", "container", "container with the host's /proc"])
def place(request):
    """The prefix that gets there, what makes a host PID of one in /proc, and the method to expect."""
    return {"host": ([], 0, "process_tree"), "container": (CONTAINER, 700000, "new_processes"),
            "container with the host's /proc": (CONTAINER[:-1], 0, "process_tree")}[request.param]


@pytest.fixture
def neighbour(node):
    """Someone else's process, on GPU 0 from before the start."""
    with subprocess.Popen(["sleep", "600"]) as child:
        node.record(child.pid, {0: 30 * GIB}, {0: 1})
        yield child.pid
        child.kill()


def test_growth_by_the_gpus_own_rank_is_no_alarm(audit, place, neighbour):
    inside, offset, method = place
    report, done = audit("--max-procs-per-gpu 1", audit.job(APART, GROWN, pid_offset=offset), inside)
    assert (report["method"], report["assertions"][0]["verdict"], done.stderr) == (method, "pass", "")
    assert [process["pid"] for process in report["processes"]] == json.loads(done.stdout)
    assert [(gpu["index"], gpu["peak_processes"], gpu["peak_memory_bytes"]) for gpu in report["gpus"]] == [
        (0, 1, 4 * GIB + 1126 * MIB), (1, 1, 4 * GIB)]


@pytest.mark.parametrize("phase, holding", [(STRAY_MEMORY, "2 MiB"), (STRAY_QUEUE, "1 queue")])
def test_a_stray_context_fails_however_small(audit, place, phase, holding):
    inside, offset, method = place
    report, done = audit("--max-procs-per-gpu 1", audit.job(phase, pid_offset=offset), inside, code=120)
    pids, (result,) = json.loads(done.stdout), report["assertions"]
    assert (result["gpus"], [process["pid"] for process in result["processes"]]) == ([0], pids)
    assert "GPU 0 had 2 processes" in done.stderr and f"with {holding}" in done.stderr
    if method == "new_processes":
        assert f"host PID {pids[1]}" in done.stderr and "not there at the start" in done.stderr
    else:
        assert f"PID {result['processes'][1]['local_pid']} (rank 1)" in done.stderr


def test_orphans_stay_in_the_tree(audit):
    report, _ = audit("--max-procs-per-gpu 1", audit.job(STRAY_MEMORY, orphans=True), code=120)
    assert [process["rank"] for process in report["processes"]] == [0, 1]


def test_a_stranger_that_arrives_meanwhile_is_not_counted(audit, node):
    with subprocess.Popen(["sleep", "600"]) as stranger:
        draft = node.record(stranger.pid, {0: GIB}).rename(node.root / "later")
        arrive = ["sh", "-c", 'mv "$0" "$1" && shift && exec "$@"', draft, node.records / str(stranger.pid)]
        try:
            report, _ = audit("--max-procs-per-gpu 1", [*arrive, *audit.job(APART)])
        finally:
            stranger.kill()
    assert len(report["processes"]) == 2


@pytest.mark.parametrize("options, code, words", [
    ("--only-gpus 0,1 --max-memory 4098M", 0, ""),
    ("--only-gpus 0", 120, "GPU 1 was used: PID {1} (rank 1)"),
    ("--max-memory 4G", 120, "GPU 0 held 4.0 GiB: PID {0} (rank 0)")])
def test_assertions_on_gpus_and_memory(audit, options, code, words):
    _, done = audit(options, audit.job(STRAY_MEMORY), code=code)
    assert words.format(*json.loads(done.stdout)) in done.stderr


def test_the_report_and_the_log_give_peaks_load_and_energy(audit, node):
    report, done = audit("", audit.job(GROWN, APART))
    gpu, true = report["gpus"][0], node.gpus[0]
    assert (gpu["memory_total_bytes"], gpu["mean_busy_percent"]) == (true["memory_total_bytes"], true["busy_percent"])
    assert gpu["energy_j"] == pytest.approx(true["power_w"] * report["elapsed_s"], rel=0.02)
    assert report["sampled"] and report["processes"][0]["peak_memory_bytes"] == 4 * GIB + 1126 * MIB
    rows = list(csv.DictReader(audit.log.read_text().splitlines()))
    assert len(rows) == 8 * report["samples"]
    assert {(row["pid"], row["gpu"], int(row["memory_bytes"])) for row in rows if row["rank"] == "1"} == {
        (str(json.loads(done.stdout)[1]), "1", 4 * GIB)}


def test_the_text_report_is_on_standard_error_and_fits_the_screen(gpuward, audit, node):
    done = gpuward("audit", "-i", "20ms", "--log", audit.log, "--", *audit.job(APART), prefix=node.as_machine())
    pids = json.loads(done.stdout)
    assert [str(pids[1]), "1", "sh", "1", "4.0", "GiB", "2"] in [line.split() for line in done.stderr.splitlines()]
    assert "sampled" in done.stderr and max(map(len, done.stderr.splitlines())) <= 80


class TestWhereItCannotTell:
    @pytest.mark.parametrize("choice, code, verdict", [("", 121, "unknown"), ("--on-unknown skip", 0, "skip")])
    def test_without_the_drivers_list(self, audit, node, choice, code, verdict):
        shutil.rmtree(node.records)
        report, done = audit(f"--max-procs-per-gpu 1 {choice}", ["true"], code=code)
        assert report["assertions"][0]["verdict"] == verdict and "cannot tell" in done.stderr

    @pytest.mark.parametrize("queues, verdicts", [(1, ["pass", "unknown"]), (0, ["unknown", "unknown"])])
    def test_with_a_wrapped_counter(self, audit, queues, verdicts):
        job = audit.job([{"memory": {0: 2**64 - 4096}, "queues": {0: queues}}])
        report, _ = audit("--max-procs-per-gpu 1 --max-memory 1G", job, code=121)
        assert [result["verdict"] for result in report["assertions"]] == verdicts

    def test_with_a_newcomer_that_ended_before_it_could_be_traced(self, audit, node):
        draft = node.record(2**22 + 1, {3: GIB}).rename(node.root / "later")
        audit("--only-gpus 0", ["mv", draft, node.records / str(2**22 + 1)], code=121)

    def test_with_no_gpu(self, gpuward, tmp_path):
        put(tmp_path / "bare/sys")
        gpuward("--root", tmp_path / "bare", "audit", "--only-gpus", "0", "true", code=121)
        gpuward("--root", tmp_path / "bare", "audit", "true")


def test_a_running_process_is_followed_until_it_ends(gpuward, audit, node):
    audit.log.touch()
    with subprocess.Popen(audit.job(STRAY_QUEUE), stdout=subprocess.PIPE) as job:
        try:
            done = gpuward("audit", "--pid", job.pid, "-i", "20ms", "--log", audit.log, "--max-procs-per-gpu", "1",
                           prefix=node.as_machine(), code=120)
        finally:
            job.kill()
        assert f"PID {json.loads(job.stdout.readline())[1]} (rank 1)" in done.stderr


def test_a_process_whose_state_cannot_be_read_is_still_followed(gpuward, node):
    folder = node.task(7)
    command = [gpuward.path, "--root", node.root, "audit", "--pid=7", "--log=-", "--interval=20ms"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, env=gpuward.environment) as auditor:
        try:
            auditor.stdout.readline()
            put(folder, stat="garbled")
            lines_of_many_samples = [auditor.stdout.readline() for _ in range(30 * len(node.gpus))]
        finally:
            shutil.rmtree(folder)
        auditor.communicate(timeout=60)
    assert all(lines_of_many_samples) and auditor.returncode == 0


def test_in_a_container_a_pasid_names_the_process(gpuward, node):
    node.enter_container()
    for pid, parent, pasid in (8, 7, 32769), (9, 7, 32770), (20, 1, 32771):
        node.record(1000 + pid, {0: GIB}, pasid=pasid)
        node.task(pid, parent=parent, fds=node.runtime(pid * 10, pasid=pasid), environment={"RANK": pid - 8})
    node.task(7, "torchrun")
    command = [gpuward.path, "--root", node.root, "--json", "audit", "--pid=7", "--log=-", "--max-procs-per-gpu=1"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, env=gpuward.environment) as auditor:
        auditor.stdout.readline()
        auditor.terminate()
        report = json.loads(auditor.communicate()[1])
    assert (auditor.returncode, report["method"]) == (120, "pasid")
    assert [(each["pid"], each["local_pid"], each["rank"]) for each in report["processes"]] == [
        (1008, 8, 0), (1009, 9, 1)]


def test_an_environment_that_hangs_costs_only_its_own_rank(gpuward, node):
    node.task(7, "torchrun")
    for pid in 8, 9:
        node.record(pid, {0: GIB})
        node.task(pid, parent=7, fds=node.runtime(pid * 10), environment={"RANK": pid - 8},
                  cgroup="/system.slice/slurmstepd.scope/job_5/step_0/user/task_0")
    words = ["--root", node.root, "--json", f"--read-timeout={HANG_TIMEOUT}", "audit", "--pid=7", "--log=-"]
    with hanging_file(node.root / "proc/8/environ") as hang:
        with subprocess.Popen([*hang.prefix, gpuward.path, *words], stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                              env=gpuward.environment) as auditor:
            auditor.stdout.readline()
            auditor.terminate()
            report = json.loads(auditor.communicate(timeout=60)[1])
    assert [(each["pid"], each["rank"]) for each in report["processes"]] == [(8, None), (9, 1)]


def test_another_process_whose_state_hangs_is_read_once_and_does_not_stop_the_audit(gpuward, node):
    node.task(7, "torchrun")
    node.record(8, {0: GIB})
    node.task(8, parent=7, fds=node.runtime(80))
    node.task(20, "stuck")
    words = ["--root", node.root, "--json", f"--read-timeout={HANG_TIMEOUT}", "audit", "--pid=7", "--log=-"]
    with hanging_file(node.root / "proc/20/stat") as hang:
        with subprocess.Popen([*hang.prefix, gpuward.path, *words], stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                              env=gpuward.environment) as auditor:
            for _ in range(10 * len(node.gpus)):
                auditor.stdout.readline()
            auditor.terminate()
            report = json.loads(auditor.communicate(timeout=60)[1])
        assert hang.reads == 1
    assert [each["pid"] for each in report["processes"]] == [8]


def test_many_environments_that_hang_share_one_deadline(gpuward, node):
    node.task(7, "torchrun")
    for pid in range(8, 48):
        node.record(pid, {0: GIB})
        node.task(pid, parent=7, fds=node.runtime(pid * 10),
                  cgroup="/system.slice/slurmstepd.scope/job_5/step_0/user/task_0")
    tree = json.loads((node.root / "gpuward-tree.json").read_text())
    tree["failures"] = [{"access": "read", "path": f"/proc/{pid}/environ", "hangs": True} for pid in range(8, 48)]
    (node.root / "gpuward-tree.json").write_text(json.dumps(tree))
    words = ["--root", node.root, "--json", "--read-timeout=3", "audit", "--pid=7", "--log=-"]
    with subprocess.Popen(["timeout", "--signal=KILL", "60", gpuward.path, *words], stdout=subprocess.PIPE,
                          stderr=subprocess.PIPE, env=gpuward.environment) as auditor:
        assert auditor.stdout.readline()
        auditor.terminate()
        assert len(json.loads(auditor.communicate()[1])["processes"]) == 40


class TestConclusions:
    """Under --root, where the command's processes are the records that appear after the start."""
    OWN_PID = 4242
    SAMPLES = 'until=$(($(wc -l <log) + 40)); while [ $(wc -l <log) -lt $until ]; do sleep 0.01; done'
    ARRIVE = f'mv own "$RECORDS/{OWN_PID}"; {SAMPLES}'

    @pytest.fixture
    def run(self, gpuward, node, tmp_path):
        def audited(script, *words, uses=None, code=0, prefix=(), **env):
            if uses:
                node.record(self.OWN_PID, uses).rename(tmp_path / "own")
                script = f"{self.ARRIVE}; {script}"
            done = gpuward("--root", node.root, "audit", "--interval=20ms", "--log=log", *words, "--", "sh", "-c",
                           f"{script}; exit {code}", env={"RECORDS": str(node.records), **env}, cwd=tmp_path,
                           code=code, prefix=prefix)
            return json.loads(done.stderr) if "--json" in words else done.stderr
        return audited

    @staticmethod
    def device_file(node, gpu, name):
        return node.root / "sys/bus/pci/devices" / node.gpus[gpu]["pci"] / name

    def change(self, node, gpu, name, text):
        path = self.device_file(node, gpu, name)
        return f"printf '{text}\\n' >{path}.new; mv {path}.new {path}"

    @staticmethod
    def log(node, *messages):
        path = node.root / "dev/kmsg"
        first = len(path.read_text().splitlines()) + 10_000
        time = int(float((node.root / "proc/uptime").read_text().split()[0])) * 10**6
        return "; ".join(f"echo '3,{first + at},{time},-;{message}' >>{path}" for at, message in enumerate(messages))

    @staticmethod
    def fill(node, gpu, **task):
        node.record(900, {gpu: 63 * GIB})
        node.task(900, "hog", **task)
        node.set_used(gpu, 63 * GIB)

    @staticmethod
    def found(report, node):
        ids = [gpu["id"] for gpu in node.gpus]
        return [(one["kind"], [*map(ids.index, one["ids"])], one["suspected"]) for one in report["conclusions"]]

    @pytest.mark.parametrize("task, name", [
        ({}, "hog (PID 900) of "),
        ({"cgroup": "/system.slice/slurmstepd.scope/job_77/step_0/user/task_0"}, "job 77 of ")])
    def test_a_neighbour_that_filled_its_gpu_is_named(self, run, node, task, name):
        self.fill(node, 3, **task)
        text = run("true", code=134, HIP_VISIBLE_DEVICES=node.gpus[3]["uuid"])
        assert "> GPU 3 was full" in text and name in text and "held 63.0 GiB" in text and "GPU 3 as hip:0" in text

    @pytest.mark.parametrize("uses, visible, code, expected", [
        (None, None, 1, [("memory_full", [5], True)]),
        (None, [4, 5], 1, [("memory_full", [5], False)]),
        ({5: MIB}, None, 1, [("memory_full", [5], False)]),
        ({0: GIB}, [0, 5], 1, [("memory_full", [5], True)]),
        ({0: GIB}, None, 1, []), (None, [0, 1], 1, []), (None, [], 1, []), ({5: MIB}, None, 0, []), (None, [5], 0, [])])
    def test_a_full_gpu_counts_only_if_a_failed_command_may_have_tried_it(self, run, node, uses, visible, code,
                                                                          expected):
        self.fill(node, 5)
        env = {} if visible is None else {"ROCR_VISIBLE_DEVICES": ",".join(node.gpus[gpu]["uuid"] for gpu in visible)}
        assert self.found(run("true", "--json", uses=uses, code=code, **env), node) == expected

    def test_its_own_memory_that_is_freed_late_is_no_neighbours(self, run, node):
        script = "; ".join([self.change(node, 0, "mem_info_vram_used", 60 * GIB), self.SAMPLES,
                            f'mv "$RECORDS/{self.OWN_PID}" gone', self.SAMPLES])
        assert "The GPUs give no cause for the failure.\n" in run(script, uses={0: 60 * GIB}, code=1)

    @pytest.mark.parametrize("granted, unused", [(None, None), ("0,1,2,3,4,5,6,7", [1, 2, 3, 4, 6, 7]), ("0", None)])
    def test_only_an_allocated_gpu_that_nobody_was_on_is_unused(self, run, node, granted, unused):
        self.fill(node, 5)
        report = run("true", "--json", uses={0: GIB}, **({"SLURM_JOB_GPUS": granted} if granted else {}))
        assert [one[:2] for one in self.found(report, node)] == ([("unused_gpus", unused)] if unused else [])

    def test_a_leased_gpu_can_be_unused(self, gpuward, run, node):
        report = run("true", "--json", uses={0: GIB},
                     prefix=[gpuward.path, "--root", node.root, "run", "--gpus", "0,1", "--"])
        assert [one[:2] for one in self.found(report, node)] == [("unused_gpus", [1])]

    @pytest.mark.parametrize("gpu, count, expected", [(0, 3, [("ecc_error", [0], False)]), (0, 2, []), (5, 3, [])])
    def test_an_ecc_error_counts_if_it_is_new_and_on_its_gpu(self, run, node, tmp_path, gpu, count, expected):
        self.device_file(node, gpu, "ras/umc_err_count").write_text("ue: 2\nce: 0\n")
        script = self.change(node, gpu, "ras/umc_err_count", f"ue: {count}\\nce: 0")
        assert self.found(run(script, "--json", uses={0: GIB}, code=1), node) == expected
        assert not list((tmp_path / "state").iterdir())

    @pytest.mark.parametrize("pid, kinds", [(OWN_PID, ["oom_kill", "page_fault"]), (900, [])])
    def test_only_its_own_processes_faults_count(self, run, node, pid, kinds):
        gpu = f"amdgpu {node.gpus[0]['pci']}: amdgpu: "
        script = self.log(node, gpu + "[gfxhub] page fault (src_id:0 ring:24)",
                          gpu + f" in process train pid {pid} thread train pid {pid}",
                          f"Out of memory: Killed process {pid} (train) total-vm:4kB")
        assert [one["kind"] for one in run(script, "--json", uses={0: GIB}, code=1)["conclusions"]] == kinds

    def test_a_reset_counts_once(self, run, node):
        script = self.log(node, f"amdgpu {node.gpus[0]['pci']}: amdgpu: GPU reset begin!")
        assert self.found(run(script, "--json", uses={0: GIB}, code=1), node) == [("gpu_reset", [0], False)]
        assert run("true", "--json", code=1)["conclusions"] == []

    def test_no_cause_is_said_only_of_a_failure_and_with_what_was_not_seen(self, run, node):
        (node.root / "dev/kmsg").unlink()
        assert "no cause for the failure, but the kernel's log was not read" in run("true", code=1)
        assert "no cause" not in run("true")

    def test_a_gpu_has_both_numbers_and_its_idle_time_apart(self, run, node):
        self.device_file(node, 3, "gpu_busy_percent").write_text("0\n")
        script = f"{self.change(node, 3, 'gpu_busy_percent', 100)}; {self.SAMPLES}"
        [gpu] = run(script, "--json", uses={3: GIB}, ROCR_VISIBLE_DEVICES=node.gpus[3]["uuid"])["gpus"]
        assert (gpu["index"], gpu["hip_index"], gpu["cuda_index"], gpu["working_busy_percent"]) == (3, 0, None, 100)
        assert 0 < gpu["idle_percent"] < 100 and 0 < gpu["mean_busy_percent"] < 100

    def test_the_table_has_the_callers_number(self, run, node):
        text = run("true", uses={3: GIB}, ROCR_VISIBLE_DEVICES=node.gpus[3]["uuid"])
        assert text.splitlines()[2].split()[:2] == ["3", "hip:0"]

    def test_a_broken_assertion_has_the_callers_number_without_the_table(self, gpuward, node, tmp_path):
        node.record(self.OWN_PID, {3: GIB}).rename(tmp_path / "own")
        done = gpuward("--root", node.root, "audit", "-i", "20ms", "--log=log", "--output=report", "--max-memory=1M",
                       "--", "sh", "-c", self.ARRIVE, cwd=tmp_path, code=120,
                       env={"RECORDS": str(node.records), "ROCR_VISIBLE_DEVICES": node.gpus[3]["uuid"]})
        assert "GPU 3 as hip:0 (PyTorch's cuda:0)" in done.stderr and "GPU 3 held 1.0 GiB" in done.stderr


class TestAsIfStartedDirectly:
    @pytest.mark.parametrize("command, code", [
        (["sh", "-c", "exit 7"], 7), (["sh", "-c", "kill -KILL $$"], 137), (["no-such-program"], 127), (["/"], 126)])
    def test_exit_status(self, gpuward, command, code):
        gpuward("demo", "audit", "--max-procs-per-gpu", "1", "--", *command, code=code)

    def test_streams_descriptors_and_signal_settings(self, gpuward):
        ignoring = ["env", "--ignore-signal=CHLD,HUP", "--block-signal=USR2"]
        for command in ["cat"], ["grep", "^Sig[BI]", "/proc/self/status"], ["ls", "/proc/self/fd"]:
            direct = subprocess.run(ignoring + command, input="typed", capture_output=True, text=True)
            assert gpuward("demo", "audit", "--", *command, input="typed", prefix=ignoring).stdout == direct.stdout

    @pytest.mark.parametrize("send", [os.kill, os.killpg])
    def test_a_signal_reaches_the_command_once(self, gpuward, tmp_path, send):
        counter = ("import signal, sys; wanted = {signal.SIGINT, signal.SIGTERM}\n"
                   "signal.pthread_sigmask(signal.SIG_BLOCK, wanted); print(flush=True); count = 0\n"
                   "while signal.sigwait(wanted) == signal.SIGINT: count += 1; print(flush=True)\n"
                   "sys.exit(40 + count)")
        with subprocess.Popen([gpuward.path, "demo", "audit", "--", sys.executable, "-c", counter],
                              stdout=subprocess.PIPE, stderr=subprocess.PIPE, start_new_session=True,
                              env=gpuward.environment) as auditor:
            auditor.stdout.readline()
            send(auditor.pid, signal.SIGINT)
            auditor.stdout.readline()
            auditor.terminate()
            wait_for(lambda: auditor.poll() is not None, "audit to end")
            assert auditor.returncode == 41 and b"gpuward audit" in auditor.stderr.read()


@pytest.mark.parametrize("options, words", [
    ("--only-gpus 9", "the GPUs are 0"), ("--max-memory lots", "max-memory"), ("--interval 0", "10ms"),
    ("--log /no/such/file", "/no/such/file"), ("--pid 1", "either"), ("--expect-gpus all", "expect-gpus")])
def test_a_bad_request_is_refused_before_the_command_runs(gpuward, options, words):
    done = gpuward("demo", "audit", *options.split(), "--", "echo", "ran", code=125)
    assert words in done.stderr and done.stdout == ""


def test_a_report_that_cannot_be_saved_is_shown(gpuward):
    done = gpuward("demo", "audit", "--output", "/dev/full", "true", code=125)
    assert "samples" in done.stderr and "No space left" in done.stderr


@pytest.mark.parametrize("options, code", [
    ("--max-procs-per-gpu 1", 121), ("--only-gpus 0", 121), ("--max-memory 1G", 121), ("", 0),
    ("--max-memory 1G --on-unknown skip", 0), ("--max-procs-per-gpu 0", 0)])
def test_nothing_is_asserted_of_a_command_that_was_never_on_a_gpu(audit, options, code):
    _, done = audit(options, ["true"], code=code)
    assert ("never seen on a GPU" in done.stderr) == ("max-memory" in options or code == 121)


class TestExpectGpus:
    TOGETHER = [APART[0], APART[0]]

    @pytest.mark.parametrize("count, phase, gpus, words", [
        (2, APART, [], ""), (2, TOGETHER, [0], "used 1 GPU: GPU 0"), (1, APART, [0, 1], "used 2 GPUs: GPUs 0,1")])
    def test_it_counts_only_the_commands_gpus(self, audit, node, count, phase, gpus, words):
        with subprocess.Popen(["sleep", "600"]) as stranger:
            node.record(stranger.pid, {5: GIB})
            try:
                report, done = audit(f"--expect-gpus {count}", audit.job(phase), code=120 if words else 0)
            finally:
                stranger.kill()
        (result,) = report["assertions"]
        assert (result["name"], result["gpus"]) == ("expect-gpus", gpus) and words in done.stderr

    @pytest.mark.parametrize("options, code", [("1", 120), ("1 --on-unknown skip", 120), ("0", 0)])
    def test_a_command_that_fell_back_to_the_cpu_fails(self, audit, options, code):
        _, done = audit(f"--expect-gpus {options}", ["true"], code=code)
        assert ("fail: --expect-gpus 1: the command was never seen on a GPU" in done.stderr) == bool(code)

    @pytest.mark.parametrize("count", [0, 1])
    def test_nothing_is_decided_without_the_drivers_list(self, audit, node, count):
        shutil.rmtree(node.records)
        assert "cannot tell" in audit(f"--expect-gpus {count}", ["true"], code=121)[1].stderr
