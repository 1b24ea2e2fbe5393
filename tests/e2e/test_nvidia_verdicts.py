"""What is and is not a fault on NVIDIA, on simulated nodes whose NVML transcripts are edited."""
import errno
import json
import re
import subprocess

import pytest
from support import AS_NOBODY, REPOSITORY, need_programs, need_root

EXIT = {"skip": 0, "pass": 0, "warn": 1, "fail": 2, "unknown": 3}
ALL = range(8)
LAST = "0000:db:00.0"
EIGHT_FILES = "Name=gpu File=/dev/nvidia[0-7]"
RECOVERY = "field:230"
LINK_COUNT = "field:91"
GIB = 1 << 30


class Node:
    def __init__(self, gpuward, root):
        self.gpuward, self.root = gpuward, root
        self.transcript = root / "gpuward/nvml"

    def answer(self, *lines):
        """A later line takes the place of an earlier one."""
        with open(self.transcript, "a") as transcript:
            transcript.writelines(line + "\n" for line in lines)
        return self

    def forget(self, pattern):
        lines = self.transcript.read_text().splitlines(keepends=True)
        self.transcript.write_text("".join(line for line in lines if not re.match(pattern, line)))
        return self

    def lists_only(self, count):
        return self.forget(f"[{count}-9][ /]").answer(f"- count 0 {count}")

    def links_down(self, gpus, links=range(18)):
        return self.answer(*(f"{gpu} link_state{f':{link}' if link else ''} 0 0" for gpu in gpus for link in links))

    def deny(self, *paths):
        """As a job's device cgroup does."""
        file = self.root / "gpuward-tree.json"
        manifest = json.loads(file.read_text())
        manifest["failures"] += [{"access": "status", "path": path, "errno": errno.EPERM} for path in paths]
        file.write_text(json.dumps(manifest))
        return self

    def gres(self, text):
        (self.root / "etc/slurm").mkdir(exist_ok=True)
        (self.root / "etc/slurm/gres.conf").write_text(text + "\n")
        return self

    def config(self, text):
        (self.root / "config.toml").write_text(text)
        return "--config", self.root / "config.toml"

    def __call__(self, *words, **options):
        return self.gpuward("--root", self.root, *words, **options)

    def check(self, *words):
        done = self("--json", "check", *words, code=None)
        report = json.loads(done.stdout)
        assert done.returncode == EXIT[report["verdict"]]
        return report["results"]

    def problems(self, *words):
        """(check, verdict, GPU) of each result above a pass; None stands for the node."""
        return {(each["check"], each["verdict"], gpu) for each in self.check(*words) if EXIT[each["verdict"]]
                for gpu in each["gpus"] or [None]}

    def failures(self, *words):
        return [each for each in self.check(*words) if each["verdict"] == "fail"]

    def drains(self, hook, **variables):
        done = self("slurm", hook, env={"SLURMD_NODENAME": "n1", "SLURM_JOB_ID": "7", **variables}, code=None)
        return "drain" in (done.stdout + done.stderr).lower()

    def is_handed_out(self, gpu):
        codes = {self("run", *count, "--gpus", gpu, "--dry-run", "--", "true", code=None).returncode
                 for count in ([], ["-n", 1])}
        assert codes in ({0}, {125})
        return codes == {0}


@pytest.fixture
def idle(gpuward, simulated):
    return lambda kind="nvidia", *words: Node(gpuward, simulated("--node", kind, "--processes", 0, *words))


@pytest.mark.parametrize("kind", ["nvidia", "nvidia-mig", "nvidia-bridged", "gh200", "mixed"])
def test_an_idle_node_passes_every_check_and_hook(idle, kind):
    node = idle(kind).gres("AutoDetect=nvml")
    assert node.problems("--idle") == set()
    assert not any(node.drains(hook, SLURM_JOB_GPUS="0") for hook in ("prolog", "epilog", "health"))


def test_a_released_transcript_fails_nothing_for_the_calls_that_it_lacks(gpuward):
    capture = REPOSITORY / "tests/compatibility/0.1.0/nvidia.tar.gz"
    report = gpuward.json("--root", capture, "check", "fabric", "responsive", "retired-pages", "links", "gpu-count")
    assert {each["verdict"] for each in report["results"] if each["check"] == "fabric"} == {"skip"}


def test_a_start_that_never_ends_is_not_counted_as_no_gpus(idle):
    node = idle().gres(EIGHT_FILES).answer("- start -1")
    results = node.check("--read-timeout", 1)
    assert "fail" not in {each["verdict"] for each in results}
    assert any(each["verdict"] == "unknown" and "persistence mode" in each["message"] for each in results)


def test_a_gpu_that_never_opens_fails_and_names_persistence_mode(idle):
    (found,) = idle().answer("3 open -1").failures("responsive", "--read-timeout", 1, "--gpus", 3)
    assert "within 8 s" in found["message"] and "persistence mode" in found["message"]


@pytest.mark.parametrize("code, words", [(999, "error 999"), (8, "too little power"), (11, "interrupts")])
def test_a_gpu_that_refuses_to_open_fails_with_the_error(idle, code, words):
    node = idle().answer(f"3 open {code}")
    (found,) = node.failures()
    assert (found["check"], found["gpus"], found["limit"]) == ("responsive", [3], None) and words in found["message"]


@pytest.mark.parametrize("gres", ["AutoDetect=nvml", EIGHT_FILES])
@pytest.mark.parametrize("code, words", [(18, "version mismatch"), (15, "lost"), (8, "too little power")])
def test_a_definite_refusal_to_start_fails_for_its_own_reason(idle, gres, code, words):
    node = idle().gres(gres).answer(f"- start {code}")
    (found,) = node.failures()
    assert found["check"] == "gpu-count" and words in found["message"] and node.drains("health")


@pytest.mark.parametrize("code", [4, 12, 17])
def test_a_start_that_the_callers_setup_prevents_is_unknown(idle, code):
    assert idle().gres(EIGHT_FILES).answer(f"- start {code}").problems("gpu-count") == {("gpu-count", "unknown", None)}


def test_a_bound_gpu_that_the_driver_does_not_list_fails(idle):
    need_root()
    (found,) = idle().lists_only(7).failures("gpu-count")
    assert (found["ids"], found["value"], found["limit"]) == ([LAST], 7, 8)


@pytest.mark.parametrize("answer", ["- count 0 0", "- start 28"])
def test_a_driver_that_lists_none_of_its_gpus_fails(idle, answer):
    need_root()
    assert len(idle().answer(answer).failures()) == 8


def test_a_gpu_that_is_left_out_on_purpose_can_be_acknowledged(idle):
    node = idle().lists_only(7)
    node("check", "--ack", "gpu-count")
    assert node.problems() == set()


def test_a_vgpu_hosts_virtual_function_is_no_missing_gpu(idle):
    node = idle().lists_only(7)
    (node.root / "sys/bus/pci/devices" / LAST / "physfn").symlink_to("../0000:ba:00.0")
    assert node.problems() == set()


def in_job(node):
    return node.deny(*(f"/dev/nvidia{minor}" for minor in ALL[2:]))


def in_container(node):
    for minor in ALL[2:]:
        (node.root / f"dev/nvidia{minor}").unlink()
    return node


@pytest.mark.parametrize("confine", [in_job, in_container])
def test_gpus_that_are_hidden_even_from_root_are_not_missing(idle, confine):
    node = idle().gres(EIGHT_FILES)
    node("check", "--ack")
    confine(node.lists_only(2))
    assert node.problems("--idle") == set()
    assert node.problems("gpu-count") == {("gpu-count", "unknown", None)}
    assert not any(node.drains(hook, SLURM_JOB_GPUS="0,1") for hook in ("prolog", "epilog"))
    assert "hidden" in node("check", "--ack", code=3).stderr


@pytest.mark.parametrize("confine", [in_job, in_container])
def test_a_job_whose_own_gpu_is_not_listed_fails(idle, confine):
    (found,) = confine(idle().lists_only(1)).failures()
    assert "lists 1 GPU, though this process may open 2" in found["message"]


def test_a_user_does_not_condemn_what_a_saved_tree_may_hide(gpuward, public_folder):
    need_root()
    need_programs("setpriv")
    gpuward("demo", "--node", "nvidia", "--write", public_folder / "node")
    Node(gpuward, public_folder / "node").lists_only(2).gres(EIGHT_FILES)
    subprocess.run([*AS_NOBODY, public_folder / "gpuward", "--root", public_folder / "node", "check"], check=True)


def test_mig_devices_that_a_job_hides_are_not_missing(idle):
    need_root()
    node = idle("nvidia-mig").gres("Name=gpu Count=7").answer("2/1 open 4", "2/2 open 4")
    assert node.problems() == {("gpu-count", "fail", None)}
    (node.root / "dev/nvidia-caps").mkdir()
    (node.root / "dev/nvidia-caps/nvidia-cap282").touch()
    assert node.deny("/dev/nvidia-caps/nvidia-cap282").problems() == set()


def test_a_count_of_devices_does_not_hide_a_change_of_partition_mode(idle):
    idle("mi300x")("check", "--ack")
    node = idle("mi300x-cpx")
    config = node.config("[checks.gpu-count]\nexpect_devices = 8\n")
    assert {verdict for _, verdict, _ in node.problems("gpu-count", *config)} == {"warn"}
    node.gres("Name=gpu File=/dev/dri/renderD[128-135]")
    assert [len(node.failures("gpu-count", *words)) for words in ((), config)] == [1, 1]


@pytest.mark.parametrize("kind, count", [("mi300x-cpx", 32), ("mi300x-cpx", 64), ("nvidia", 4), ("nvidia-mig", 1)])
def test_slurm_need_not_be_given_every_gpu(idle, kind, count):
    assert idle(kind).gres(f"Name=gpu Count={count}").problems("gpu-count") == set()


@pytest.mark.parametrize("action, verdict, theirs", [
    (0, None, "None"), (1, "fail", "Reset"), (2, "fail", "Reboot"), (3, "warn", "Drain P2P"),
    (4, "fail", "Drain and Reset")])
def test_the_recovery_that_the_driver_asks_for(idle, action, verdict, theirs):
    node = idle().answer(f"5 {RECOVERY} 0 {action}")
    assert node.problems() == ({("responsive", verdict, 5)} if verdict else set())
    assert node.is_handed_out(5) == (verdict != "fail") and node.is_handed_out(4)
    shown = node("nvidia-smi", "--query-gpu=gpu_recovery_action", "--format=csv,noheader").stdout.splitlines()
    assert shown[4:6] == ["None", theirs]


@pytest.mark.parametrize("code", [15, 16])
def test_run_refuses_a_gpu_that_is_lost_or_needs_a_reset(idle, code):
    node = idle().answer(*(f"7 {topic} {code}" for topic in ("temperature", "utilization", "power", "clock")))
    assert [(each["check"], each["gpus"]) for each in node.failures()] == [("responsive", [7])]
    assert not node.is_handed_out(7) and node.is_handed_out(6)
    node("run", "-n", 8, "--dry-run", "--", "true", code=125)


def test_a_gpu_with_bad_memory_is_not_picked_but_may_be_named(idle):
    node = idle().answer("2 unrepairable_memory 0 1")
    assert "cannot be repaired" in node("run", "-n", 1, "--gpus", 2, "--dry-run", "--", "true", code=125).stderr
    node("run", "--gpus", 2, "--dry-run", "--", "true")


@pytest.mark.parametrize("answer, verdict", [
    ("0 0 0 0", "skip"), ("3", "skip"), ("0 1 0 0", "fail"), ("0 2 0 0", "warn"), ("0 3 0 0", "pass"),
    ("0 3 3 0", "fail"), ("0 9 0 0", "unknown"), ("999", "unknown"), (f"0 3 0 {0x11aa} 1", "pass"),
    (f"0 3 0 {0x1a9}", "fail"), (f"0 3 0 {0x19a}", "fail"), (f"0 3 0 {0x4aa}", "fail"), (f"0 3 0 {0x1a6}", "warn"),
    (f"0 3 0 {0x16a}", "warn"), ("0 3 0 0 2", "fail"), ("0 3 0 0 3", "fail")])
def test_each_answer_about_the_fabric(idle, answer, verdict):
    node = idle().answer("2 fabric " + answer)
    assert max((each["verdict"] for each in node.check("fabric", "--gpus", 2)), key=EXIT.get) == verdict
    assert verdict == "unknown" or node.is_handed_out(2) == (verdict != "fail" and answer != "0 2 0 0")


@pytest.mark.parametrize("gpus, links", [([7], range(18)), ([6, 7], range(18)), (ALL, range(18)), (ALL, range(4))])
def test_links_to_a_switch_that_are_down_fail_on_however_many_gpus(idle, gpus, links):
    assert idle().links_down(gpus, links).problems("links") == {("links", "fail", gpu) for gpu in gpus}


def test_without_a_fabric_state_the_twins_show_that_there_is_a_switch(idle):
    node = idle().forget(r"\d fabric").links_down([6, 7])
    assert node.problems("links") == {("links", "fail", 6), ("links", "fail", 7)}


def test_a_model_that_is_sold_with_eight_links_passes(idle):
    node = idle().answer(*(f"{gpu} name 0 =NVIDIA H800" for gpu in ALL)).links_down(ALL, range(8, 18))
    assert node.problems("links") == set()


def test_mig_mode_excuses_its_own_links_and_its_neighbours(idle):
    node = idle().answer("7 mig_mode 0 1 1").links_down([7])
    assert node.problems() == set()
    assert node.links_down(ALL[:7], [0, 1]).problems() == set()


def test_a_bridged_pair_passes_with_its_unused_ports_and_fails_with_a_dead_link(idle):
    node = idle("nvidia-bridged")
    assert {each["verdict"] for each in node.check("links")} == {"pass"}
    assert node.links_down([0, 1], [7]).problems("links") == {("links", "fail", 0), ("links", "fail", 1)}
    assert node.links_down([0, 1]).problems("links") == set()


def test_links_past_the_eighteenth_are_read_as_far_as_the_board_has_them(idle):
    node = idle().answer(*(f"0 link_state:{link} 0 {int(link < 30)}" for link in range(18, 36)))
    for ports, down in (18, 0), (32, 2):
        gpu = json.loads(node.answer(f"0 {LINK_COUNT} 0 {ports}")("--json").stdout)["gpus"][0]
        assert (gpu["links_up"], gpu["links_down"]) == (30, down)


@pytest.mark.parametrize("margin, verdict", [(20, None), (0, "warn"), (-1, "warn"), (-3, "fail")])
def test_without_absolute_limits_heat_is_judged_by_the_margin(idle, margin, verdict):
    node = idle().forget(r"\d temperature_limit")
    node.answer("0 temperature 0 94", f"0 temperature_margin 0 {margin % 2**64}")
    assert node.problems("temperature") == ({("temperature", verdict, 0)} if verdict else set())


@pytest.mark.parametrize("answers, verdict", [
    (["retired_pages 0 10", "retired_pages:1 0 54"], "fail"), (["retired_pages 0 10", "retired_pages:1 0 50"], "warn"),
    (["retired_pages 0 10", "retired_pages:1 0 2"], None), (["repairs_pending 0 1 0"], "fail"),
    (["repairs_pending 0 0 1"], "fail"), (["repairs_pending 0 0 0"], None), (["unrepairable_memory 0 1"], "fail"),
    (["sram_threshold 0 1"], "fail"), (["sram_threshold 4"], None), (["sram_threshold 999"], "unknown")])
def test_worn_memory(idle, answers, verdict):
    found = idle().answer(*("0 " + each for each in answers)).problems("retired-pages", "--gpus", 0)
    assert found == ({("retired-pages", verdict, 0)} if verdict else set())


def test_a_pending_remap_is_not_said_to_leave_bad_memory_in_use(idle):
    (found,) = idle().answer("0 remapped_rows 0 0 1 1 0").failures()
    assert "stays in use" not in found["action"] and "--gpu-reset" in found["action"]


def test_without_application_clocks_an_idle_gpus_highest_clock_is_held_to_the_minimum(idle):
    node = idle().forget(r"\d clock_application").answer("4 clock_max 0 1500")
    assert node.problems("clocks", *node.config("[checks.clocks]\nmin_core_mhz = 1900\n")) == {("clocks", "fail", 4)}


def test_what_the_kernel_keeps_in_coherent_memory_is_no_leak(gpuward, idle):
    node = idle("gh200")
    (gpu,) = gpuward.json("--root", node.root)["gpus"]
    assert gpu["memory_used_bytes"] > 8 * GIB and gpu["missing"]["memory_unattributed_bytes"] == "unsupported"
    assert node.problems("memory") == set()
    assert node.forget("0 numa_node").problems("memory") == {("memory", "fail", 0)}
    assert idle("gh200", "--fault", "processes").problems("memory") == {("memory", "fail", 0)}


def test_compute_instances_that_share_memory_do_not_answer_for_each_other(gpuward, idle):
    node = idle("nvidia-mig").answer("1/1 gpu_instance 0 1", "1/1 compute_instance 0 1",
                                     *(f"1/{slot} memory 0 {39 * GIB} {8 * GIB} 0" for slot in (0, 1)))
    assert node.problems("memory") == {("memory", "fail", 1), ("memory", "fail", 2)}
    node.answer(f"1 compute_processes 0 4242 {8 * GIB} 1 0")
    assert node.problems("memory") == {("memory", "fail", 1)}
    assert gpuward.json("--root", node.root)["gpus"][2]["memory_unattributed_bytes"] == 0


@pytest.mark.parametrize("mode, absent", [
    (1, "fabric"), (2, "fabric|temperature|memory_temp|power|energy|clock_|pcie|link|field|remapped|sram|serial")])
def test_a_guest_with_one_gpu_and_no_persistence_mode_passes(idle, mode, absent):
    node = in_container(idle().lists_only(1)).links_down([0]).forget(f"0 ({absent})")
    (node.root / "dev/nvidia1").unlink()
    assert node.answer(f"0 virtualization 0 {mode}", "0 persistence_mode 0 0").problems("--idle") == set()


def test_remapped_rows_are_queried_as_nvidia_smi_has_them(idle):
    query = "--query-remapped-rows=remapped_rows.pending,remapped_rows.failure,remapped_rows.uncorrectable"
    lines = idle().answer("1 remapped_rows 0 0 2 1 0")("nvidia-smi", query, "--format=csv,noheader").stdout.splitlines()
    assert lines == ["No, No, 0", "Yes, No, 2", *["No, No, 0"] * 6]


@pytest.mark.parametrize("uptime_s, drains", [(100_000, True), (120, False)])
def test_a_fabric_that_stays_in_progress_stops_a_job_unless_the_node_has_just_started(gpuward, idle, uptime_s, drains):
    node = idle().answer("2 fabric 0 2 0 0").gres("AutoDetect=nvml")
    (node.root / "proc/uptime").write_text(f"{uptime_s} 0\n")
    for gpu, code in (2, int(drains)), (3, 0):
        node("slurm", "prolog", "--settle", 0, env={"SLURM_JOB_ID": "7", "SLURM_JOB_GPUS": str(gpu)}, code=code)
    node("slurm", "health", "--settle", 0, code=int(drains))


def test_a_gpu_that_gres_conf_names_is_missed_though_the_count_holds(idle):
    node = idle().lists_only(7).gres("Name=gpu File=/dev/nvidia[1-7]")
    for link in node.root.glob(f"sys/bus/pci/**/{LAST}"):
        link.unlink(missing_ok=True)
    (failure,) = node.failures("gpu-count")
    assert "/dev/nvidia7" in failure["message"]
    assert node.gres("Name=gpu File=/dev/nvidia[1-6]").problems() == set()


def test_a_gpu_that_is_left_out_on_purpose_does_not_fail_inside_a_job(idle):
    node = idle().lists_only(7)
    node("check", "--ack", "gpu-count")
    assert node.lists_only(2).deny(*(f"/dev/nvidia{minor}" for minor in range(2, 7))).problems() == set()


def test_a_capture_of_what_a_job_sees_replays_without_lost_gpus(gpuward, idle, tmp_path):
    in_job(idle().lists_only(2))("capture", tmp_path / "job.tar.gz")
    gpuward("--root", tmp_path / "job.tar.gz", "check")


def test_an_mps_server_may_stay_and_its_clients_may_not(gpuward, simulated):
    node = Node(gpuward, simulated("--node", "nvidia")).gres("AutoDetect=nvml")
    job = node.root / "proc/20426"
    (job / "stat").write_text((job / "stat").read_text().replace("(gmx)", "(nvidia-cuda-mps)"))
    (job / "cgroup").write_text("0::/system.slice/slurmd.service\n")
    node.answer(f"4 compute_processes 0 20426 {30 << 20} 0 0", f"4 memory 0 {80 * GIB} {31 << 20} 0")
    epilog = "slurm", "epilog", "--kill", "--settle", 0
    variables = {"SLURM_JOB_ID": "41213", "SLURM_JOB_UID": "1002", "SLURM_JOB_GPUS": "4"}
    assert "would end" not in node(*epilog, env=variables).stderr
    assert "spared" in node("reap", "--gpus", 4, "--all-processes").stdout
    node.answer(f"4 mps_processes 0 20430 {GIB} 0 0")(*epilog, env=variables, code=1)


class TestInAPidNamespace:
    @pytest.fixture
    def node(self, gpuward, simulated):
        root = simulated("--node", "nvidia")
        for link, target in ("self", "1"), ("1/ns/pid", "pid:[4026532777]"):
            (root / "proc" / link).unlink()
            (root / "proc" / link).symlink_to(target)
        return Node(gpuward, root)

    @pytest.mark.parametrize("version, pids, complete", [
        ("535.113.01", (None, 20426, "gmx"), False), ("595.45.04", (None, 20426, "gmx"), False),
        ("535.104.12", (20426, None, None), True)])
    def test_newer_drivers_give_our_own_pids_and_leave_out_the_rest(self, node, version, pids, complete):
        listed = json.loads(node.answer(f"- driver_version 0 ={version}")("ps", "--gpus", 4, "--json").stdout)
        (process,) = listed["processes"]
        assert (process["pid"], process["local_pid"], process["name"]) == pids
        assert listed["processes_complete"] == complete

    def test_another_containers_gpu_is_not_called_empty(self, node):
        node.answer("5 compute_processes 0")
        assert node.problems("processes", "--gpus", 5) == {("processes", "unknown", 5)}
        (failure,) = node.failures("memory", "--gpus", 5)
        assert "may be hidden" in failure["message"] and "reset" not in failure["action"]
