"""./dev hardware, on stand-ins and beside the real rocm-smi, so that it works on the day that a GPU is at hand."""
import csv
import importlib
import json
import os
import re
import shlex
import subprocess

import pytest
from nvidia_rig import LIBRARY, idle_nvidia, nvidia_devices, nvml_flags, nvml_prefix
from support import AS_NOBODY, BINARY, REPOSITORY, build_rig, is_running, need_namespaces, need_programs

TESTS = ["fields", "check", "numbers", "run", "ps", "audit", "monitor", "selftest", "capture", "library"]


class Machine:
    def __init__(self, gpuward, folder):
        self.folder, self.output, self.prefix = folder, folder / "output", []
        (folder / "bin").mkdir()
        (folder / "records").mkdir()
        self.environment = {**gpuward.environment, "PATH": f"{folder}/bin:/usr/bin:/bin",
                            "STAND_IN_RECORDS": str(folder / "records")}

    def script(self, name, body):
        path = self.folder / "bin" / name
        path.write_text(f"#!/bin/sh\n{body}\n")
        path.chmod(0o755)

    def load(self, *libraries):
        self.environment["LD_LIBRARY_PATH"] = ":".join(str(library.parent) for library in libraries)

    def test(self, *words, code=0, program=BINARY, dev=REPOSITORY / "dev"):
        """The outcome of each test."""
        command = [*self.prefix, dev, "hardware", "--program", program, "--output", "output", "--rounds", "1", *words]
        done = subprocess.run(command, cwd=self.folder, env=self.environment, capture_output=True, text=True,
                              timeout=600)
        self.said = done.stdout + done.stderr
        assert done.returncode == code and "Traceback" not in self.said, self.said
        return {name: outcome for outcome, name in re.findall(r"^(pass|skip|FAIL)  (\w+)", done.stdout, re.MULTILINE)}

    def fields(self, outcome, sources=""):
        with (self.output / "fields.tsv").open() as table:
            return {row["field"] for row in csv.DictReader(table, delimiter="\t", quoting=csv.QUOTE_NONE)
                    if row["outcome"] == outcome and row["sources"].startswith(sources)}


@pytest.fixture
def machine(gpuward, tmp_path):
    if gpuward("query", "index", code=None).returncode == 0:
        pytest.skip("this machine has GPUs of its own: run ./dev hardware")
    return Machine(gpuward, tmp_path)


def install_nvidia(machine, idle, count=1):
    """The three GPUs of nvml_stand_in.c, which are busy or faulty, or else some that are idle and run processes."""
    machine.prefix = nvidia_devices()
    machine.nvidia_smi = f'{nvml_prefix()}/bin/python3 {REPOSITORY}/tests/rigs/nvidia_smi_stand_in.py "$@"'
    machine.script("nvidia-smi", f"exec {machine.nvidia_smi}")
    if idle:
        machine.environment.update(idle_nvidia(machine.folder, count))
    else:
        machine.environment["NVML_FABRIC"] = "3"
        machine.load(build_rig("nvml_stand_in.c", *nvml_flags(), name="libnvidia-ml.so.1"))


def install_rocm_smi(machine, shared, root):
    need_namespaces()
    need_programs("bwrap", "micromamba")
    prefix = subprocess.check_output([shared / "tools/rocm-smi-peer", "--prefix"], text=True).strip()
    machine.script("rocm-smi", f'exec {prefix}/bin/python3 {prefix}/libexec/rocm_smi/rocm_smi.py "$@"')
    machine.prefix = [shared / "tools/on-node", "--live", root]


def test_without_a_gpu_nothing_passes(machine):
    assert machine.test(code=2) == {} and "finds no GPU" in machine.said


@pytest.mark.parametrize("name, ours, theirs, agrees", [
    ("busy_percent", [40], [10, 90], True), ("busy_percent", [0], [60, 90], False),
    ("core_clock_mhz", [500, 2100, 510], [500, 505, 500, 520], True), ("energy_j", [5e6], [5e3, 5e3], False),
    ("ecc_uncorrectable", [0], [1, 1], False), ("memory_total_bytes", [80 * 10**9], [80 << 30], False),
    ("performance_level", ["P0", "P8"], ["P8", "P8"], True), ("row_remap_failed", [False], [True], False)])
def test_a_moving_reading_must_lie_between_the_programs(monkeypatch, name, ours, theirs, agrees):
    monkeypatch.syspath_prepend(REPOSITORY / "tests/hardware")
    assert importlib.import_module("fields").agree(name, ours, theirs) == agrees


def test_all_pass_on_an_idle_nvidia_gpu(machine, gpuward):
    install_nvidia(machine, idle=True)
    assert machine.test() == dict.fromkeys(TESTS, "pass")
    assert len(machine.fields("agree", "nvml")) >= 65 and len(machine.fields("agree", "--source")) >= 55
    listed = {field["name"] for field in gpuward.json("query", "--list")["fields"]}
    assert listed == set().union(*(machine.fields(outcome, "nvml") for outcome in (
        "agree", "have no counterpart", "have a value in neither")))
    assert re.search(r"^\| 1 x NVIDIA A100.*570.86.15.* \| fields \| pass \| nvml beside", machine.said, re.MULTILINE)
    assert (machine.output / "report.txt").read_text() in machine.said
    assert gpuward.json("--root", machine.output / "capture.tar.gz")["processes"] != []
    assert not any(is_running(record.name) for record in (machine.folder / "records").iterdir())


def test_busy_gpus_are_left_alone_and_faulty_ones_fail(machine):
    install_nvidia(machine, idle=False)
    assert machine.test("fields", "check", "ps", "selftest", "capture", code=1) == {
        "fields": "pass", "check": "FAIL", "ps": "skip", "selftest": "skip", "capture": "pass"}
    assert "no GPU is idle" in machine.said and machine.fields("agree", "nvml") >= {
        "mig_gpu_instance", "links_up", "recovery_action", "fabric_state", "repair_pending", "memory_unrepairable"}


def test_wrong_readings_are_caught(machine):
    install_nvidia(machine, idle=True)
    changes = "s/250.12 W/25.01 W/; s/Enabled/Disabled/; s/, 264 MiB/, 964 MiB/; s/570.86.15/570.86.16/"
    machine.script("nvidia-smi", f"{machine.nvidia_smi} | sed '{changes}'")
    assert machine.test("fields", "ps", code=1) == {"fields": "FAIL", "ps": "FAIL"}
    assert machine.fields("DIFFER") == {"power_w", "persistence_mode", "driver_version", "firmware"}


def test_a_pin_that_the_runtime_ignores_and_a_capture_that_leaks_are_caught(machine):
    install_nvidia(machine, idle=True)
    machine.environment["STAND_IN_GPUS"] = machine.environment["STAND_IN_GPUS"].replace(":1A:", ":1B:")
    machine.script("leaky", f'{BINARY} "$@" || exit\n[ "$3" != capture ] || echo 1320000000 | gzip >> "$4"')
    outcomes = machine.test("numbers", "run", "capture", program=machine.folder / "bin/leaky", code=1)
    assert outcomes == {"numbers": "FAIL", "run": "FAIL", "capture": "FAIL"} and "serial number" in machine.said
    assert not (machine.output / "capture.tar.gz").exists()


def test_the_selftest_leaves_out_a_gpu_in_use_and_reports_each_speed(machine):
    install_nvidia(machine, idle=True, count=3)
    record = machine.folder / f"records/{os.getpid()}"
    record.mkdir()
    (record / "vram_1").write_text("4096")
    assert machine.test("selftest") == {"selftest": "pass"}
    speeds = json.loads((machine.output / "selftest.json").read_text())["speeds"]
    assert {speed["gpu"] for speed in speeds} == {0, 2} and "left out 0000:5a:00.0" in machine.said
    assert all(re.search(rf"{speed['check']} {speed['rule']}: \d.* (GB|TOP)/s", machine.said) for speed in speeds)
    assert len(speeds) == 18 and re.search(r"memory at \d+.*% of its peak", machine.said)


@pytest.mark.parametrize("variable, value, complaint", [
    ("STAND_IN_FAULT", "0 flip", "fail: memory-test: 0000:1a:00.0"),
    ("STAND_IN_MEMORY_KHZ", "2000000000", "of the 4096000 GB/s")])
def test_the_selftest_fails_on_wrong_data_and_far_below_the_peak(machine, variable, value, complaint):
    install_nvidia(machine, idle=True)
    machine.environment[variable] = value
    assert machine.test("selftest", code=1) == {"selftest": "FAIL"} and complaint in machine.said


def test_a_selftest_that_leaves_a_process_is_caught(machine):
    install_nvidia(machine, idle=True)
    record = machine.folder / f"records/{os.getpid()}"
    machine.script("untidy", f'{BINARY} "$@" || exit\n'
                             f'case "$*" in *selftest*) mkdir {record} && echo 4096 > {record}/vram_0;; esac')
    assert machine.test("selftest", program=machine.folder / "bin/untidy", code=1) == {"selftest": "FAIL"}
    assert f"left PID {os.getpid()} on 0000:1a:00.0" in machine.said


def test_a_user_in_a_container_needs_only_the_tests_and_the_program(gpuward, machine, public_folder):
    machine = Machine(gpuward, public_folder)
    install_nvidia(machine, idle=True)
    (public_folder / "bin/nvidia-smi").unlink()
    subprocess.run(["cp", "-r", "--parents", "dev", "tests/hardware", public_folder], cwd=REPOSITORY, check=True)
    subprocess.run(["chown", "-R", "65534", public_folder], check=True)
    del machine.environment["GPUWARD_STATE_DIR"]
    machine.prefix += ["unshare", "--pid", "--fork", "--mount-proc", "--net", *AS_NOBODY]
    assert machine.test(program="gpuward", dev=public_folder / "dev") == {
        **dict.fromkeys(TESTS, "pass"), "fields": "skip", "library": "skip"}


def test_all_that_need_no_kernel_pass_beside_the_real_rocm_smi(machine, gpuward, shared, simulated):
    root = simulated("--node", "idle")
    install_rocm_smi(machine, shared, root)
    gpus = sorted(gpuward.json("--root", root)["gpus"], key=lambda gpu: gpu["kfd_node"])
    machine.load(build_rig("gpu_runtime_stand_in.c", *LIBRARY, name="libamdhip64.so"))
    (machine.folder / "used").mkdir()
    for gpu in gpus:
        (machine.folder / "used" / str(gpu["kfd_gpu_id"])).symlink_to(
            root / "sys/bus/pci/devices" / gpu["pci"] / "mem_info_vram_used")
    machine.environment.update(STAND_IN_GPUS=" ".join("{uuid},{pci},{kfd_gpu_id}".format(**gpu) for gpu in gpus),
                               STAND_IN_RECORDS=str(root / "sys/class/kfd/kfd/proc"),
                               STAND_IN_USED=str(machine.folder / "used"))
    # This runtime runs no kernel, and a self-test with no result must not pass.
    assert machine.test(code=1) == {**dict.fromkeys(TESTS, "pass"), "selftest": "FAIL"}
    assert "the runtime has no hip" in machine.said
    assert len(machine.fields("agree", "sysfs")) >= 35


def test_partitions_of_a_real_topology_agree_with_the_real_rocm_smi(machine, shared, stand_in):
    install_rocm_smi(machine, shared, stand_in("mi308", procs=0))
    assert machine.test("fields") == {"fields": "pass"}
    assert {"compute_partition", "device_memory_used_bytes", "kfd_node"} <= machine.fields("agree", "sysfs")


@pytest.mark.parametrize("name, answers, least", [
    ("amd-smi", {"static": "rocm7.2.1-static-r9700.json", "metric": "rocm7.2.1-metric-r9700.json"}, 40),
    ("amd-smi", {"static": "rocm6-static-rx6600.json", "metric": "rocm6-metric-rx6600.json"}, 35),
    ("hy-smi", {"json": "dtk24.04.3-json.json"}, 12),
    ("nvidia-smi", {"query-gpu=": "590.48-h100-query-gpu.csv"}, 50),
    ("nvidia-smi", {"query-gpu=": "610.57-rtx2080s-query-gpu.csv"}, 40)])
def test_published_output_reads_the_same_to_both_parsers(machine, shared, name, answers, least):
    files = {word: shlex.quote(str(shared / "samples" / name / file)) for word, file in answers.items()}
    if name == "amd-smi":
        files["list"] = files["static"]
    cases = " ".join(f"*{word}*) cat {file};;" for word, file in files.items())
    machine.script(name, f'case "$*" in {cases} esac')
    assert machine.test("fields", code=1) == {"fields": "FAIL"} and f"fell back on {name}" in machine.said
    assert machine.fields("DIFFER") == set() and len(machine.fields("agree")) >= least
