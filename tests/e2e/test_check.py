"""`gpuward check` on simulated nodes, stand-in nodes and real captures."""
import json
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from hanging_file import hanging_file
from process_rig import GIB, MIB, Node, put, write_record
from support import AS_NOBODY, need_root, wait_for

NODES = ("mi210 idle mi300x mi300x-cpx mi300a radeon apu sriov hygon nvidia nvidia-mig nvidia-bridged gh200 "
         "mixed").split()
CHECKS = ("gpu-count responsive temperature clocks throttle ecc retired-pages pcie links fabric firmware "
          "kernel-log recurrence rdma spec processes memory contexts host").split()
CAPTURES = "rx580 vega56 rx6900xt rx7600s rx9070 phoenix strixpoint".split()
GPU_5 = "sys/bus/pci/devices/0000:a3:00.0"


def problems(report):
    return [(each["check"], each["verdict"], each["gpus"]) for each in report["results"]
            if each["verdict"] not in ("pass", "skip")]


def results(report, verdict):
    return [each for each in report["results"] if each["verdict"] == verdict]


def settings(tmp_path, text):
    (tmp_path / "config.toml").write_text(text)
    return "--config", tmp_path / "config.toml"


@pytest.mark.parametrize("node", NODES)
def test_a_healthy_node_passes(gpuward, node):
    report = gpuward.json("demo", "--node", node, "check")
    assert (report["verdict"], problems(report)) == ("pass", [])
    assert list(dict.fromkeys(each["check"] for each in report["results"])) == CHECKS[:15]


@pytest.mark.parametrize("node", ["idle", "mi300x", "mi300x-cpx", "mi300a", "hygon", "nvidia", "nvidia-mig"])
def test_an_empty_node_passes_the_idle_checks(gpuward, node):
    report = gpuward.json("demo", "--node", node, "--processes", 0, "check", "processes", "memory")
    assert [each["verdict"] for each in report["results"]] == ["pass", "pass"]


@pytest.mark.parametrize("capture", CAPTURES)
def test_a_real_capture_raises_no_alarm(gpuward, shared, tmp_path, capture):
    subprocess.run([shared / "tools/device-node", capture, tmp_path / "node"], check=True)
    assert problems(gpuward.json("--root", tmp_path / "node", "check")) == []
    # The two APUs were captured without KFD's list of processes, so whether they are idle cannot be told.
    gpuward("--root", tmp_path / "node", "check", "--idle", code=3 if capture in ("phoenix", "strixpoint") else 0)


@pytest.mark.parametrize("capture", ["mi210", "mi308", "mi300-cpx", "vega"])
def test_on_a_real_topology_only_the_planted_ecc_errors_fail(gpuward, stand_in, capture):
    root = stand_in(capture, procs=0, bystanders=0)
    truth = json.loads((root / "truth.json").read_text())["gpus"]
    faulty = {gpu["pci"] for gpu in truth if gpu["ecc"].get("umc", {}).get("ue")}
    report = gpuward.json("--root", root, "check", "--idle", code=2 if faulty else 0)
    assert [each[:2] for each in problems(report)] == [("ecc", "fail")] * len(faulty)
    assert {name.split("/")[0] for each in results(report, "fail") for name in each["ids"]} == faulty


def test_the_list_has_every_check(gpuward):
    assert [each["name"] for each in gpuward.json("check", "--list")["checks"]] == CHECKS
    assert "max_uncorrectable = 0" in gpuward("check", "--explain", "ecc").stdout


@pytest.mark.parametrize("node, check", [(node, check) for node in ("idle", "nvidia") for check in CHECKS[2:]
                                         if (node, check) != ("idle", "fabric")])
def test_each_fault_is_caught_by_its_check_on_its_gpu(gpuward, node, check):
    struck = {each["name"]: each["gpu"] for each in gpuward.json("demo", "--node", node, "--list")["faults"]}
    empty = ["--processes", 0] if check in ("processes", "memory") else []
    report = gpuward.json("demo", "--node", node, *empty, "--fault", check, "check", check, code=None)
    of_the_node = {(check,)} if check == "host" else set()
    assert {(name, *gpus) for name, _, gpus in problems(report)} == {(check, struck[check]), *of_the_node}
    assert report["verdict"] in ("warn", "fail")
    assert all(each["action"] for each in results(report, report["verdict"]))


@pytest.mark.parametrize("node", ["mi210", "nvidia"])
def test_a_gpu_without_its_driver_is_named(gpuward, node):
    ids = [gpu["id"] for gpu in gpuward.json("demo", "--node", node, "check")["inventory"]]
    (lost,) = results(gpuward.json("demo", "--node", node, "--fault", "gpu-count", "check", code=2), "fail")
    assert (lost["check"], lost["ids"], lost["value"], lost["limit"]) == ("gpu-count", ids[7:], 7, 8)


def test_a_gpu_that_hangs_in_the_kernel_fails_and_the_program_ends(gpuward, simulated):
    root = simulated("--node", "idle")
    with hanging_file(root / GPU_5 / "gpu_busy_percent") as hang:
        report = gpuward.json("--root", root, "--read-timeout", 3, "check", prefix=hang.prefix, code=2)
    assert [(each["check"], each["gpus"]) for each in results(report, "fail")] == [("responsive", [5])]
    assert all(5 not in each["gpus"] for each in results(report, "pass") if each["check"] != "kernel-log")


@pytest.mark.parametrize("count", ["not known", "given", "acknowledged"])
def test_only_a_logged_fault_fails_when_the_driver_crashes_the_reader(gpuward, simulated, tmp_path, count):
    root = simulated("--node", "nvidia", "--fault", "responsive", "--fault", "kernel-log")
    state = {"GPUWARD_STATE_DIR": str(tmp_path / "state")}
    if count == "acknowledged":
        gpuward("demo", "--node", "nvidia", "check", "--ack", env=state)
    options = ["--expect-gpus", "8"] if count == "given" else []
    with subprocess.Popen([gpuward.path, "--root", root, "--read-timeout", "100", "--json", "check", *options],
                          env={**gpuward.environment, **state}, stdout=subprocess.PIPE) as check:
        (reader,) = wait_for(lambda: Path(f"/proc/{check.pid}/task/{check.pid}/children").read_text().split())
        wait_for(lambda: len(os.listdir(f"/proc/{reader}/task")) > 1, "the reads to begin")
        os.kill(int(reader), signal.SIGKILL)
        report = json.load(check.stdout)
    assert check.returncode == 2 and [each["check"] for each in results(report, "fail")] == ["kernel-log"]
    assert "gpu-count" in [each["check"] for each in results(report, "unknown")]
    assert not [each for each in report["results"] if "missing" in each["message"] or "not among" in each["message"]]


def test_the_report_is_one_line_with_the_contracts_keys(gpuward):
    text = gpuward("demo", "--fault", "ecc", "check", "--json", code=2).stdout
    report = json.loads(text)
    assert text.count("\n") == 1 and (report["schema"], report["verdict"]) == (1, "fail")
    (found,) = results(report, "fail")
    assert [found[key] for key in ("check", "gpus", "ids", "value", "limit")] == ["ecc", [5], ["0000:a3:00.0"], 2, 0]
    assert "amd-smi reset" in found["action"]
    assert report["inventory"][5]["firmware"]["smc"] and report["inventory"][5]["temperature_c"] > 20


def test_only_the_selected_gpus_are_judged(gpuward):
    gpuward("demo", "--fault", "ecc", "--fault", "kernel-log", "check", "--gpus", "0-2,6")
    gpuward("demo", "--fault", "ecc", "check", "--gpus", "a3:00.0", code=2)


def test_nagios_output(gpuward):
    status, *details = gpuward("demo", "--fault", "ecc", "check", "--format", "nagios", code=2).stdout.splitlines()
    text, data = status.split(" | ")
    assert text.startswith("CRITICAL - ecc: GPU 5: 2 uncorrectable") and len(details) == 1
    assert {"gpus=8", "ecc_uncorrectable=2;;0", "pcie_width=16;;16:"} <= set(data.split())
    assert all(re.fullmatch(r"\w+=[\d.]+B?(;;[\d.]+:?)?", item) for item in data.split())
    assert gpuward("demo", "check", "nope", "--format", "nagios", code=3).stdout.startswith("UNKNOWN - ")


def test_nagios_gives_the_lowest_figure_where_the_limit_is_a_minimum(gpuward, simulated, tmp_path):
    root = simulated("--node", "idle", "--fault", "pcie")
    (narrow,) = results(gpuward.json("--root", root, "check", "pcie", code=1), "warn")
    config = settings(tmp_path, "checks.pcie.min_width = 1")
    text = gpuward("--root", root, *config, "check", "pcie", "--format", "nagios").stdout
    assert f"pcie_width={narrow['value']:g};;1:" in text.split()


@pytest.mark.parametrize("words, said", [
    (["temprature"], 'did you mean "temperature"'),
    (["--gpus", "9"], "does not name a GPU"),
    (["--gpus", ""], "empty"),
    (["--expect-gpus", "many"], "--expect-gpus must be a whole number"),
    (["--config", "/absent.toml"], "/absent.toml"),
    (["--dry-run"], "go with --ack"),
    (["--unack", "ecc"], "only with --note"),
    (["--ack", "--note", "x" * 1001], "1000 bytes"),
])
def test_wrong_usage_is_unknown(gpuward, words, said):
    assert said in gpuward("demo", "check", *words, code=3).stderr


def test_a_node_with_no_gpu_never_passes_unless_that_is_expected(gpuward, tmp_path):
    for folder in "sys/class", "proc":
        (tmp_path / "bare" / folder).mkdir(parents=True)
    for words, code in ([], 3), (["ecc"], 3), (["--expect-gpus", 8], 2), (["--expect-gpus", 0], 0):
        gpuward("--root", tmp_path / "bare", "check", *words, code=code)


def test_the_count_comes_from_the_flag_or_else_gres_conf(gpuward, simulated):
    root = simulated("--node", "idle")
    put(root / "etc/slurm", **{"gres.conf": "NodeName=demo-idle Name=gpu File=/dev/dri/renderD[128-136]\n"
                                            "NodeName=other Name=gpu File=/dev/nvidia0"})
    (short,) = results(gpuward.json("--root", root, "check", "gpu-count", code=2), "fail")
    assert (short["value"], short["limit"]) == (8, 9)
    gpuward("--root", root, "check", "gpu-count", "--expect-gpus", 8)
    gpuward("--root", root, "check", "gpu-count", "--expect-gpus", 7, code=2)


def test_counts_say_whether_they_mean_partitions(gpuward, tmp_path):
    config = settings(tmp_path, "[checks.gpu-count]\nexpect_devices = 8\nexpect_gpus = 64")
    text = gpuward("demo", "--node", "mi300x-cpx", *config, "check", "gpu-count").stdout
    assert "64 GPUs (partitions of 8 devices)" in text


def test_a_narrow_link_fails_only_with_a_configured_width(gpuward, tmp_path):
    gpuward("demo", "--fault", "pcie", "check", code=1)
    gpuward("demo", "--fault", "pcie", "check", *settings(tmp_path, "checks.pcie.min_width = 16"), code=2)
    gpuward("demo", "--fault", "pcie", "check", *settings(tmp_path, "checks.pcie.min_width = 4"))


def test_an_idle_gpu_passes_a_clock_floor(gpuward, tmp_path):
    config = settings(tmp_path, "checks.clocks.min_core_mhz = 1000")
    gpuward("demo", "--node", "idle", *config, "check", "clocks")
    gpuward("demo", "--node", "idle", "--fault", "clocks", *config, "check", "clocks", code=2)


@pytest.mark.parametrize("content", ["Query currently inaccessible", "", "ue: many", None])
def test_counters_that_cannot_be_read_are_unknown(gpuward, simulated, content):
    root = simulated("--node", "idle")
    if content is None:
        shutil.rmtree(root / GPU_5 / "ras")
    else:
        put(root / GPU_5 / "ras", umc_err_count=content)
    assert set(map(str, problems(gpuward.json("--root", root, "check", "ecc", code=3)))) == {"('ecc', 'unknown', [5])"}


def test_lack_of_privilege_is_skipped_by_default_and_unknown_by_name(gpuward, public_folder):
    need_root()
    root = public_folder / "node"
    gpuward("demo", "--node", "idle", "--write", root)
    os.chmod(root / "dev/kmsg", 0o600)
    os.chmod(root / "proc/1/fd", 0o500)
    gpuward.path, gpuward.environment["GPUWARD_STATE_DIR"] = public_folder / "gpuward", str(public_folder)
    report = gpuward.json("--root", root, "check", "--idle", prefix=AS_NOBODY)
    (skipped,) = (each for each in results(report, "skip") if each["check"] not in ("fabric", "recurrence", "spec"))
    assert (skipped["check"], skipped["message"]) == ("kernel-log", "reading /dev/kmsg needs root")
    for name in ("kernel-log", "recurrence"):
        gpuward("--root", root, "check", name, prefix=AS_NOBODY, code=3)


def test_a_process_that_only_opened_the_driver_fails_no_idle_check(gpuward, simulated):
    node = Node(gpuward, simulated("--node", "idle"))
    write_record(node.root, node.gpu_ids, 1)
    assert list(node.processes()) == [1]
    gpuward("--root", node.root, "check", "--idle")


def test_memory_that_no_process_owns_fails_and_says_so(gpuward, simulated):
    node = Node(gpuward, simulated("--node", "mi300x", "--processes", 0))
    node.set_used(0, 284 * MIB)
    node.set_used(3, 46111 * MIB)
    (leak,) = results(gpuward.json("--root", node.root, "check", "--idle", code=2), "fail")
    assert (leak["check"], leak["gpus"], leak["value"]) == ("memory", [3], 46111 * MIB)
    assert "45.0 GiB" in leak["message"] and "no process owns it" in leak["message"]
    shutil.rmtree(node.records)
    (leak,) = results(gpuward.json("--root", node.root, "check", "memory", code=2), "fail")
    assert "may be hidden" in leak["message"]


def test_a_busy_partition_fails_no_neighbour(gpuward, simulated):
    node = Node(gpuward, simulated("--node", "mi300x-cpx", "--processes", 0))
    node.set_used(0, 20 * GIB)
    gpuward("--root", node.root, "check", "memory", "--gpus", 0, code=2)
    write_record(node.root, node.gpu_ids, 1, memory={1: 19 * GIB})
    report = gpuward.json("--root", node.root, "check", "--idle", "--gpus", "0-7", code=2)
    assert problems(report) == [("processes", "fail", [1]), ("memory", "fail", [1])]


def test_stray_contexts_are_named_and_a_limit_is_exact(gpuward):
    words = "demo", "--node", "idle", "--fault", "contexts", "check"
    (stray,) = results(gpuward.json(*words, "contexts", code=1), "warn")
    assert "2613 MiB wasted by 3 stray contexts" in stray["message"] and "(works on GPU 3)" in stray["message"]
    (crowd,) = results(gpuward.json(*words, "--max-procs-per-gpu", 1, code=2), "fail")
    assert (crowd["gpus"], crowd["value"], crowd["limit"]) == ([0], 4, 1)


def test_a_hostile_process_name_stays_text(gpuward, simulated):
    node = Node(gpuward, simulated("--node", "idle"))
    node.record(100, {0: MIB})
    node.task(100, name="\x1b[2J|x=1\nOK")
    for form in "text", "nagios":
        text = gpuward("--root", node.root, "check", "processes", "--format", form, code=2).stdout
        assert "\x1b" not in text and "\nOK" not in text and text.count("|") == 1


def test_an_expected_count_is_checked_beside_named_checks(gpuward):
    assert problems(gpuward.json("demo", "check", "ecc", "--expect-gpus", 9, code=2)) == [("gpu-count", "fail", [])]


def test_json_lines_on_standard_output_are_not_mixed_with_text(gpuward):
    printed = gpuward("demo", "--fault", "ecc", "check", "ecc", "--jsonl", "-", code=2).stdout
    assert [json.loads(line)["verdict"] for line in printed.splitlines()] == ["fail", "pass"]
    assert json.loads(printed.splitlines()[0])["rule"] == "uncorrectable"


@pytest.mark.parametrize("words, code", [(["--idle", "check"], 3), (["--json", "--gpus", "0", "check"], 3),
                                         (["--kill", "slurm", "epilog"], 0)])
def test_an_option_before_its_command_is_no_verdict_on_the_node(gpuward, words, code):
    assert "cannot come before the command" in gpuward(*words, code=code).stderr


@pytest.mark.parametrize("faults, code, said", [
    ([], 0, "pass on 8 GPUs"), (["ecc", "pcie"], 2, "FAIL on 1 of 8 GPUs"),
    (["ecc", "temperature"], 2, "FAIL on 2 of 8 GPUs"), (["ecc", "gpu-count"], 2, "FAIL on 7 GPUs")])
def test_the_last_line_counts_the_gpus_with_the_worst_verdict(gpuward, faults, code, said):
    assert f": {said}; " in gpuward("demo", *(f"--fault={fault}" for fault in faults), "check", code=code).stdout
