"""NVIDIA through NVML: against NVIDIA's header, bindings and stub, and on simulated nodes."""
import json
import re
import shutil
import subprocess

import pytest
from support import HANG_TIMEOUT, REPOSITORY, build_rig, conda_prefix, need_host_pids, need_namespaces, need_programs
from terminal_rig import terminal

MIB = 1 << 20
ADDRESSES = ["0000:1a:00.0", "0000:5a:00.0", "0000:9a:00.0"]
OURS = REPOSITORY / "src/sources/nvml"


@pytest.fixture(scope="module")
def nvidia():
    return conda_prefix("nvml", "cuda-nvml-dev=13.2", "nvidia-ml-py", "python=3.12")


@pytest.fixture(scope="module")
def toolkit(nvidia):
    return next(nvidia.glob("targets/*-linux"))


def library(toolkit, *flags):
    built = build_rig("nvml_stand_in.c", "-shared", "-fPIC", "-w", f"-I{toolkit}/include", *flags,
                      name="libnvidia-ml.so.1")
    return {"LD_LIBRARY_PATH": str(built.parent)}


@pytest.fixture
def host(tmp_path):
    """The files of a machine that has NVIDIA's driver."""
    root = tmp_path / "host"
    for folder in "proc/driver/nvidia", "sys/class", "dev":
        (root / folder).mkdir(parents=True)
    for address in ADDRESSES:
        (root / "sys/bus/pci/drivers/nvidia" / address).mkdir(parents=True)
        (root / "sys/bus/pci/devices" / address / "power").mkdir(parents=True)
    return root


@pytest.fixture
def status(gpuward, toolkit, host):
    def read(*words, flags=(), code=0, **settings):
        return gpuward.json("--root", host, *words, env={**library(toolkit, *flags), **settings}, code=code)
    return read


def on_gpu(snapshot, index):
    return {p["pid"]: use["memory_bytes"] for p in snapshot["processes"] for use in p["gpus"] if use["index"] == index}


def comparisons():
    """One assertion for each constant, struct and member of our header, found by reading it."""
    header = re.sub(r"//.*", "", (OURS / "abi.hpp").read_text())
    statuses, rest = header.split("namespace abi {")
    for name in re.findall(r"constexpr int (\w+) =", statuses):
        yield f"status::{name} == " + ("NVML_SUCCESS" if name == "success" else f"NVML_ERROR_{name.upper()}")
    for name in re.findall(r"constexpr unsigned (?:long long )?(\w+) =", rest):
        theirs = f"NVML_{name.upper()}"
        if name.startswith("reason_"):
            theirs = "nvmlClocksThrottle" + name.title().replace("_", "")
        yield f"abi::{name} == decltype(abi::{name})({theirs})"
    types = {"MemoryV2": "Memory_v2", "Bar1Memory": "BAR1Memory", "ProcessInfoV1": "ProcessInfo_v1",
             "GpuFabricInfoV2": "GpuFabricInfo_v2", "GpuFabricInfoV3": "GpuFabricInfo_v3",
             "UnrepairableMemoryStatusV1": "UnrepairableMemoryStatus_v1"}
    for ours, body in re.findall(r"struct (\w+) \{(.*?)\};", rest, re.DOTALL):
        theirs = f"nvml{types.get(ours, ours)}_t"
        yield f"sizeof(abi::{ours}) == sizeof({theirs}) && alignof(abi::{ours}) == alignof({theirs})"
        for member in re.findall(r"(\w+)(?:\[\d+\])?[,;]", body):
            other = re.sub(r"_(.)", lambda m: m[1].upper(), member).replace("SizeMb", "SizeMB")
            yield f"offsetof(abi::{ours}, {member}) == offsetof({theirs}, {other})"
            yield f"sizeof(abi::{ours}::{member}) == sizeof({theirs}::{other})"
    yield "abi::struct_version<abi::MemoryV2>(2) == nvmlMemory_v2"
    for name in "Temperature", "MarginTemperature", "RepairStatus", "EccSramErrorStatus":
        yield f"abi::struct_version<abi::{name}>(1) == nvml{name}_v1"
    for version in 2, 3:
        yield f"abi::struct_version<abi::GpuFabricInfoV{version}>({version}) == nvmlGpuFabricInfo_v{version}"
    yield "sizeof(abi::ProcessInfo) == sizeof(nvmlProcessInfo_v2_t) && sizeof(Handle) == sizeof(nvmlDevice_t)"


def test_our_declarations_match_nvidias_header(toolkit):
    need_programs("g++")
    asserts = [f"static_assert({each});" for each in comparisons()]
    assert len(asserts) > 150
    source = ['#include <cstddef>\n#include <nvml.h>\n#include "abi.hpp"\nusing namespace gpuward::sources::nvml;']
    subprocess.run(["g++", "-std=c++20", "-fsyntax-only", f"-I{toolkit}/include", f"-I{OURS}", "-xc++", "-"],
                   input="\n".join(source + asserts), text=True, check=True)


def test_nvidias_library_exports_every_function_that_we_call(toolkit):
    need_programs("nm")
    exported = subprocess.check_output(["nm", "-D", toolkit / "lib/stubs/libnvidia-ml.so"], text=True).split()
    called = set(re.findall(r'"(nvml\w+)"', (OURS / "calls.cpp").read_text()))
    assert len(called) > 70 and not called - set(exported)


def test_nvidias_bindings_read_the_same_values(status, nvidia, toolkit):
    theirs = json.loads(subprocess.check_output([nvidia / "bin/python3", REPOSITORY / "tests/rigs/nvml_bindings.py"],
                                                env=library(toolkit)))
    ours = status()
    for index, gpu in enumerate(theirs):
        assert {name: ours["gpus"][index][name] for name in gpu["readings"]} == gpu["readings"]
        assert on_gpu(ours, index) == {int(pid): size for pid, size in gpu["processes"].items()}
    assert len(on_gpu(ours, 0)) == 4 and ours["errors"] == []


def test_top_shows_each_processs_newest_load_and_no_zero_that_it_cannot_know(gpuward, toolkit, host):
    environment = {**gpuward.environment, **library(toolkit), "NVML_CROWD": "1"}
    with terminal([gpuward.path, "--root", host, "top"], environment, size=(160, 60)) as shown:
        screen = shown.shows("checks ", "LOAD", "q quit")
    loads = dict(re.findall(r"^ +\d +(\d{7}) .* MiB +(\d+%|n/a) ", screen, re.M))
    assert (loads["5000000"], loads["5000001"], loads["5100000"]) == ("71%", "0%", "n/a"), screen


def test_pcies_rates_are_measured_only_where_they_are_named(gpuward, status, toolkit, host):
    assert status()["gpus"][1]["missing"]["pcie_sent_bytes_per_s"] == "unread"
    rates = gpuward("--root", host, "query", "pcie_sent_bytes_per_s,pcie_received_bytes_per_s", "--gpus", 1, "--json",
                    env=library(toolkit))
    [gpu] = json.loads(rates.stdout)["gpus"]
    assert (gpu["pcie_sent_bytes_per_s"], gpu["pcie_received_bytes_per_s"]) == (7001 * 1024, 9000 * 1024)


def test_nvidias_stub_says_that_the_driver_is_not_loaded(gpuward, toolkit, host, tmp_path):
    (tmp_path / "libnvidia-ml.so.1").symlink_to(toolkit / "lib/stubs/libnvidia-ml.so")
    done = gpuward("--root", host, "query", "index", env={"LD_LIBRARY_PATH": str(tmp_path)}, code=1)
    assert "driver not loaded" in done.stderr and done.stdout == ""


def test_an_old_library_is_read_through_its_first_functions(status):
    snapshot = status(flags=["-DOLD"])
    first = snapshot["gpus"][0]
    assert [gpu["id"] for gpu in snapshot["gpus"]] == ADDRESSES
    assert (first["memory_used_bytes"], first["temperature_c"], first["fan_percent"]) == (1500 * MIB, 55, 30)
    assert (first["power_cap_w"], first["throttle_reasons"]) == (400, "power")
    assert first["missing"]["memory_reserved_bytes"] == first["missing"]["row_remap_failed"] == "unsupported"
    assert on_gpu(snapshot, 0) == {5000000: MIB, 5000001: 2 * MIB, 5000002: None, 5000003: 4 * MIB}


def test_being_idle_is_not_throttling(status):
    assert [gpu["throttle_reasons"] for gpu in status()["gpus"][:2]] == ["none", "thermal,hardware-slowdown"]


def test_mig_devices_are_partitions_with_their_own_memory_and_processes(status):
    snapshot = status()
    first, second = snapshot["gpus"][2:]
    assert (first["id"], second["id"]) == ("0000:9a:00.0/0", "0000:9a:00.0/2")
    assert (second["vendor_index"], second["mig_gpu_instance"], second["compute_units"]) == (2, 3, 42)
    assert second["uuid"].startswith("MIG-") and second["device_uuid"].startswith("GPU-")
    assert (second["memory_total_bytes"], second["memory_used_bytes"]) == (40192 * MIB, 822 * MIB)
    assert second["device_memory_total_bytes"] == 81920 * MIB and second["missing"]["busy_percent"] == "unsupported"
    assert (on_gpu(snapshot, 2), on_gpu(snapshot, 3)) == ({}, {5200000: MIB})


def test_processes_that_arrive_between_the_size_query_and_the_list_are_listed(status):
    assert len(on_gpu(status(NVML_CROWD="70"), 1)) == 70 * 16


def test_links_lead_to_their_peers_and_an_unbridged_card_has_none_down(status, gpuward, toolkit, host):
    assert [(gpu["links_up"], gpu["links_down"]) for gpu in status()["gpus"][:3]] == [(3, 1), (3, 1), (0, None)]
    rows = gpuward("--root", host, "topo", env=library(toolkit)).stdout.splitlines()
    assert [row.split()[0] for row in rows if "NV3" in row] == ["0", "1"]


@pytest.mark.parametrize("version, health", [(1, [None, None]), (2, [None, "bad-route"]),
                                             (3, ["healthy", "bad-route"])])
def test_the_fabric_is_read_through_the_newest_struct_that_the_library_takes(status, version, health):
    gpus = status(NVML_FABRIC="3", NVML_FABRIC_VERSION=str(version))["gpus"][:2]
    assert [(gpu["fabric_state"], gpu["fabric_health"]) for gpu in gpus] == [("completed", each) for each in health]


def test_the_newer_flags_are_read(status):
    names = "memory_unrepairable", "memory_numa_node", "links_switched", "fabric_state"
    assert [[gpu[name] for name in names] for gpu in status()["gpus"][:2]] == [[False, None, False, None],
                                                                               [True, 4, False, None]]


def test_without_the_old_limits_and_link_counters_the_new_ones_are_read(status):
    gpus = status(NVML_BLACKWELL="1")["gpus"][:2]
    assert [(gpu["temperature_c"], gpu["temperature_edge_limit_c"]) for gpu in gpus] == [(65, 87), (66, 65)]
    assert [gpu["link_errors"] for gpu in gpus] == [0, 3000]
    assert (gpus[1]["link_sent_bytes"], gpus[1]["link_received_bytes"]) == (808_000_000_001, 816_000_000_001)


def test_errors_are_told_by_the_memories_that_the_gpu_has(status):
    volta, turing = status()["gpus"][:2]
    assert len(volta["ecc_correctable_by_block"]) == 7 and "sram" not in volta["ecc_correctable_by_block"]
    assert (turing["ecc_correctable_by_block"], turing["ecc_uncorrectable_by_block"]) == (
        {"dram": 0, "sram": 1}, {"dram": 1, "sram": 1})


def test_a_start_that_takes_longer_than_a_read_may_is_waited_for(status):
    """Each of the two steps outlasts the limit on reads, and together they outlast the worker's allowance too."""
    snapshot = status("--read-timeout", HANG_TIMEOUT, NVML_SLOW=str(1000 * HANG_TIMEOUT + 500))
    assert [gpu["state"] for gpu in snapshot["gpus"]] == ["active"] * 4 and snapshot["errors"] == []


@pytest.mark.parametrize("code, words", [(9, "driver not loaded"), (18, "version mismatch"), (4, "no permission"),
                                         (15, "lost"), (999, "error 999"), (-1, "did not answer")])
def test_each_failure_to_start_has_its_own_message(gpuward, toolkit, host, code, words):
    timeout = ["--read-timeout", "1"] if code < 0 else []
    done = gpuward("--root", host, *timeout, env={**library(toolkit), "NVML_INIT": str(code)}, code=1)
    assert words in done.stderr


@pytest.mark.parametrize("fault, state, reason, words", [("NVML_LOST", "unresponsive", "gone", "is lost"),
                                                         ("NVML_DENIED", "denied", "denied", "no permission"),
                                                         ("NVML_HUNG", "unresponsive", "timeout", "did not answer")])
def test_one_bad_gpu_costs_only_its_own_readings(status, fault, state, reason, words):
    snapshot = status("--read-timeout", "3", **{fault: "1"})
    bad = snapshot["gpus"][1]
    assert [gpu["state"] for gpu in snapshot["gpus"]] == ["active", state, "active", "active"]
    assert (bad["id"], bad["power_w"], bad["missing"]["power_w"]) == (ADDRESSES[1], None, reason)
    assert [words in error and ADDRESSES[1] in error for error in snapshot["errors"]] == [True]
    assert len(on_gpu(snapshot, 0)) == 4 and not snapshot["processes_complete"]


def test_a_gpu_that_does_not_tell_its_address_keeps_its_index(status, host):
    shutil.rmtree(host / "sys/bus")
    assert [gpu["id"] for gpu in status(NVML_DENIED="1")["gpus"][:3]] == [ADDRESSES[0], "nvidia:1", f"{ADDRESSES[2]}/0"]


def test_the_check_of_a_lost_gpu_says_that_it_is_gone(gpuward, toolkit, host):
    done = gpuward("--root", host, "check", env={**library(toolkit), "NVML_LOST": "1"}, code=2)
    assert f"({ADDRESSES[1]}): the device is gone" in done.stdout


def test_sleeping_gpus_are_listed_without_starting_nvml(status, host):
    for address in ADDRESSES:
        (host / "sys/bus/pci/devices" / address / "power/runtime_status").write_text("suspended\n")
    gpus = status(NVML_INIT="999")["gpus"]
    assert [(gpu["id"], gpu["state"], gpu["missing"]["power_w"]) for gpu in gpus] == [
        (address, "asleep", "asleep") for address in ADDRESSES]


def test_the_library_is_loaded_beside_amd_gpus_only_where_the_driver_is(gpuward, toolkit, stand_in, shared, tmp_path):
    need_programs("bwrap")
    root = tmp_path / "node"
    subprocess.run(["cp", "-al", stand_in("vega"), root], check=True)

    def vendors():
        return gpuward("query", "vendor", "--no-header", env=library(toolkit),
                       prefix=[shared / "tools/on-node", root]).stdout.split()
    assert vendors() == ["amd", "amd"]
    (root / "proc/driver/nvidia").mkdir(parents=True)
    assert sorted(vendors()) == ["amd"] * 2 + ["nvidia"] * 4


def test_a_simulated_node_never_shows_this_machines_gpus(gpuward, toolkit):
    names = gpuward("demo", "--node", "nvidia", "query", "name", "--no-header", env=library(toolkit)).stdout
    assert set(names.splitlines()) == {"NVIDIA H100 80GB HBM3"}


@pytest.mark.parametrize("kind, vendors", [("nvidia", ["nvidia"] * 8), ("nvidia-mig", ["nvidia"] * 7),
                                           ("mixed", ["amd", "nvidia"] * 4)])
def test_simulated_nodes_account_for_their_memory(gpuward, simulated, kind, vendors):
    snapshot = gpuward.json("--root", simulated("--node", kind))
    assert [gpu["vendor"] for gpu in snapshot["gpus"]] == vendors and snapshot["errors"] == []
    assert all(0 < gpu["memory_unattributed_bytes"] < 20 * MIB for gpu in snapshot["gpus"])
    assert snapshot["processes"][0]["slurm_job"] == "41207"


def test_a_gpu_that_needs_a_reset_says_so_and_keeps_its_other_readings(gpuward, simulated):
    root = simulated("--node", "nvidia")
    with open(root / "gpuward/nvml", "a") as transcript:
        transcript.write("3 utilization 16\r\n")
    snapshot = gpuward.json("--root", root)
    gpu = snapshot["gpus"][3]
    assert (gpu["state"], gpu["missing"]["busy_percent"], gpu["power_cap_w"]) == ("unresponsive", "resetting", 700)
    assert "needs a reset" in snapshot["errors"][0]


@pytest.mark.parametrize("answer, complete", [("2/1 open 999", False), ("2 mig_mode 999", False),
                                              ("2 mig_limit 10", False), ("2/1 open 6", True), ("2/1 open 4", True)])
def test_a_mig_device_that_an_error_hides_makes_the_list_incomplete(gpuward, simulated, answer, complete):
    root = simulated("--node", "nvidia-mig")
    with open(root / "gpuward/nvml", "a") as transcript:
        transcript.write(answer + "\n")
    snapshot = gpuward.json("--root", root)
    assert len(snapshot["gpus"]) < 7 and snapshot["gpus_complete"] == complete
    assert ["MIG devices of GPU 0000:ca:00.0" in error for error in snapshot["errors"]] == ([] if complete else [True])


@pytest.mark.parametrize("fault", [{}, {"NVML_LOST": "1"}], ids=["healthy", "lost"])
def test_a_capture_replays_the_librarys_answers_without_its_serials(gpuward, status, toolkit, host, tmp_path, fault):
    live = status(**fault)
    gpuward("--root", host, "capture", tmp_path / "node.tar.gz", env={**library(toolkit), **fault})
    replayed = gpuward.json("--root", tmp_path / "node.tar.gz")
    assert [gpu["serial"] for gpu in replayed["gpus"]] == ["scrubbed"] * 4
    assert [{**gpu, "serial": "scrubbed"} for gpu in live["gpus"]] == replayed["gpus"]
    assert (on_gpu(live, 0), live["errors"]) == (on_gpu(replayed, 0), replayed["errors"])


@pytest.mark.parametrize("text, words", [("gpuward-nvml 2\n", "newer gpuward"),
                                         ("gpuward-nvml 1\n- start zero\n", "line 2")])
def test_a_damaged_transcript_is_an_error(gpuward, simulated, text, words):
    root = simulated("--node", "mixed")
    (root / "gpuward/nvml").write_text(text)
    snapshot = gpuward.json("--root", root)
    assert len(snapshot["gpus"]) == 4 and not snapshot["gpus_complete"] and words in snapshot["errors"][0]


def test_in_a_real_pid_namespace_its_pids_are_taken_as_ours(gpuward, toolkit):
    need_namespaces()
    container = ["unshare", "--pid", "--fork", "--mount-proc", "sh", "-c"]

    def inside(script, *words):
        return gpuward(*words, "--json", env=library(toolkit), prefix=[*container, script], code=None)
    listed = json.loads(inside('sleep 600 & NVML_FIRST_PID=$! "$0" "$@"', "ps").stdout)
    ours = next(each for each in listed["processes"] if each["local_pid"] == 2)
    assert (ours["pid"], ours["alive"], ours["uid"], listed["processes_complete"]) == (None, True, 0, False)
    # The audited process ends once the heading and the first sample have been logged.
    script = ('sleep 600 & job=$!; NVML_FIRST_PID=$job "$0" "$@" --log - --pid $job'
              ' | { read -r _; read -r _; kill $job; cat; }')
    report = json.loads(inside(script, "audit").stderr)
    assert (report["method"], [each["local_pid"] for each in report["processes"]]) == ("process_tree", [2])


@pytest.mark.parametrize("is_host, verdict", [(True, "fail"), (False, "unknown")])
def test_an_absent_device_file_hides_a_gpu_only_in_a_container(gpuward, toolkit, host, is_host, verdict):
    need_namespaces()
    need_programs("bwrap")
    if is_host:
        need_host_pids()
    (host / "sys/bus/pci/drivers/nvidia/0000:da:00.0").mkdir()
    files = ["nvidia0", "nvidia1", "nvidia2", *["kmsg"] * is_host]
    sandbox = ["bwrap", "--dev-bind", "/", "/", "--bind", host / "sys", "/sys", "--dev", "/dev",
               *(word for name in files for word in ("--dev-bind", "/dev/null", f"/dev/{name}"))]
    assert gpuward.json("check", "gpu-count", env=library(toolkit), prefix=sandbox, code=None)["verdict"] == verdict
