"""amd-smi, rocm-smi, hy-smi and nvidia-smi as sources: published outputs, bad ones, hangs, and the real rocm-smi."""
import json
import os
import shlex
import signal
import subprocess
import time
from pathlib import Path

import pytest
from hanging_file import hanging_file
from support import AS_NOBODY, HANG_TIMEOUT, need_namespaces, need_programs, need_root, wait_for
from vendor_samples import READINGS, WITHOUT_GPUS, MiB

VENDORS = {"amd-smi": "amd", "rocm-smi": "amd", "hy-smi": "hygon", "nvidia-smi": "nvidia"}
WARNING = "WARNING: User is missing the following required groups: render, video.\n[WARN] 1 of {2} libraries, old\n"
DISTORTIONS = {
    "as published": lambda text: text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "colour": lambda text: "".join(f"\x1b[1;32m{line}\x1b[0m\n" for line in text.splitlines()),
    "warnings": lambda text: f"{WARNING}{text}\n{WARNING}",
}
CARD = {"PCI Bus": "0000:03:00.0", "VRAM Total Memory (B)": "1000", "VRAM Total Used Memory (B)": "600"}


class Programs:
    """Stand-ins on PATH, and an empty root so that no PID is matched with this machine's."""

    def __init__(self, gpuward, folder):
        self.gpuward, self.folder, self.root = gpuward, folder / "bin", folder / "root"
        self.folder.mkdir()
        self.root.mkdir()
        self.env = {"PATH": f"{self.folder}:/usr/bin:/bin"}

    def script(self, name, body):
        path = self.folder / name
        path.write_text(f'#!/bin/sh\necho "{name} $*" >> {self.folder}/calls\n{body}\n')
        path.chmod(0o755)

    def answering(self, name, text, **by_word):
        """Prints `text`, or the answer for a word that is among its arguments."""
        cases = ""
        for word, answer in {**by_word, "": text}.items():
            (self.folder / f"{name}-{word}").write_bytes(answer.encode())
            cases += f"*{word}*) exec cat {self.folder}/{name}-{word};; "
        self.script(name, f'case "$*" in {cases}esac')

    @property
    def calls(self):
        log = self.folder / "calls"
        return log.read_text().splitlines() if log.exists() else []

    def run(self, source, *words, **options):
        return self.gpuward("--root", self.root, "--source", source, *words, env=self.env, **options)

    def json(self, source, *words):
        return json.loads(self.run(source, "--json", "--read-timeout", 60, *words).stdout)


@pytest.fixture
def programs(gpuward, tmp_path):
    return Programs(gpuward, tmp_path)


@pytest.fixture
def no_gpus_here(gpuward):
    if gpuward("--source", "sysfs", "query", "index", code=None).returncode == 0:
        pytest.skip("this machine has GPUs, so nothing falls back")


def sample(shared, name):
    return (shared / "samples" / name).read_text()


def uses_by_pid(status, processes):
    number = [gpu["vendor_index"] for gpu in status["gpus"]]
    return {each["pid"]: {number[use["index"]]: use["memory_bytes"] for use in each["gpus"]} for each in processes}


def test_every_published_sample_has_its_readings(shared):
    published = {f"{source}/{path.name}" for source in VENDORS for path in (shared / "samples" / source).iterdir()}
    assert published == {f"{source}/{name}" for source in READINGS for name in READINGS[source]} | set(WITHOUT_GPUS)


@pytest.mark.parametrize("source, name", [(source, name) for source in READINGS for name in READINGS[source]])
def test_published_output_gives_the_right_readings(programs, shared, source, name):
    expected = READINGS[source][name]
    for distortion, distort in DISTORTIONS.items():
        programs.answering(source, distort(sample(shared, f"{source}/{name}")))
        status = programs.json(source)
        gpus = {gpu["vendor_index"]: gpu for gpu in status["gpus"]}
        assert {(gpu["vendor"], gpu["source"]) for gpu in gpus.values()} == {(VENDORS[source], source)}
        assert len(gpus) == expected.get("count", len(gpus)), distortion
        for number, readings in expected.get("gpus", {}).items():
            assert {key: gpus[number][key] for key in readings} == readings, distortion
        if not expected.keys() & {"uses", "totals"}:
            # The sample is also the answer to the question about processes.
            assert [error for error in status["errors"] if "asked for its processes" not in error] == [], distortion
            assert not status["processes_complete"]
            continue
        processes = programs.json(source, "ps", "--all")["processes"]
        if "uses" in expected:
            assert uses_by_pid(status, processes) == expected["uses"], distortion
        if "totals" in expected:
            assert {each["pid"]: each["total_memory_bytes"] for each in processes} == expected["totals"], distortion
        assert expected.get("names", {}).items() <= {each["pid"]: each["name"] for each in processes}.items()


@pytest.mark.parametrize("name", WITHOUT_GPUS)
def test_output_that_names_no_gpu_is_quoted_alone_and_changes_nothing_beside_another(programs, shared, name):
    source, text = name.split("/")[0], sample(shared, name)
    other = sample(shared, f"{source}/{WITHOUT_GPUS[name]}")
    programs.answering(source, other)
    alone = programs.json(source)["gpus"]
    for distort in DISTORTIONS.values():
        programs.answering(source, distort(text))
        failure = programs.run(source, code=1)
        assert next(word for word in text.split() if "=" not in word) in failure.stderr
        if source in ("amd-smi", "rocm-smi"):
            programs.answering(source, distort(text) + other)
            assert programs.json(source)["gpus"] == alone
        else:
            programs.answering(source, other, showpids=distort(text), apps=distort(text))
            status = programs.json(source)
            assert (status["processes"], status["processes_complete"], status["errors"]) == ([], True, [])


def test_memory_that_no_listed_process_holds_is_unattributed(programs, shared):
    programs.answering("nvidia-smi", sample(shared, "nvidia-smi/610.57-rtx2080s-query-gpu.csv"),
                       apps=sample(shared, "nvidia-smi/610.57-rtx2080s-compute-apps.csv"))
    assert programs.json("nvidia-smi")["gpus"][0]["memory_unattributed_bytes"] == 215 * MiB


def test_memory_is_not_called_unowned_when_processes_could_not_be_listed(programs):
    programs.answering("rocm-smi", json.dumps({"card0": CARD}), showpid="Traceback (most recent call last):")
    status = programs.json("rocm-smi")
    assert (status["gpus"][0]["memory_unattributed_bytes"], status["processes_complete"]) == (None, False)
    assert "Traceback" in status["errors"][0]


TWO_GPUS = {
    "amd-smi": json.dumps([{"gpu": 0, "bdf": "0000:03:00.0"}, {"gpu": 1, "bdf": "0000:04:00.0"}]),
    "rocm-smi": json.dumps({"card0": CARD, "card1": {**CARD, "PCI Bus": "0000:04:00.0"}}),
    "nvidia-smi": "index, pci.bus_id\n0, 00000000:03:00.0\n1, 00000000:04:00.0\n",
}
TWO_GPUS["hy-smi"] = TWO_GPUS["rocm-smi"]
PROCESS_QUERY = {"amd-smi": "process", "rocm-smi": "showpids", "hy-smi": "showpids", "nvidia-smi": "apps"}
PID_TABLE = "PID PROCESS NAME GPU(s) VRAM USED SDMA USED CU OCCUPANCY\n"
APPS_TABLE = "gpu_bus_id, pid, used_gpu_memory [MiB]\n"


def amd_lists(*lists):
    return json.dumps([{"gpu": number, "process_list": items} for number, items in enumerate(lists)])


EMPTY_LISTS = {"amd-smi": amd_lists([], [{"process_info": "No running processes detected"}]),
               "rocm-smi": "No KFD PIDs currently running", "hy-smi": "PIDs for KFD processes:\n\n====\n",
               "nvidia-smi": APPS_TABLE}


def audit(programs, source, trusts_list):
    """A command that uses no GPU leaves the assertion open, but only a whole list shows that it used none."""
    for words in [], ["--graphics"]:
        done = programs.run(source, "--read-timeout", 60, "audit", *words, "--max-procs-per-gpu", 1, "--", "true",
                            code=121)
        assert ("cannot tell: the command was never seen" in done.stderr) == trusts_list


@pytest.mark.parametrize("source, answer", [
    *((source, answer) for source in VENDORS for answer in ('{"weather": "fine"}', TWO_GPUS[source])),
    ("amd-smi", amd_lists([])), ("amd-smi", amd_lists([], "N/A")),
    ("amd-smi", amd_lists([], [{"process_info": "N/A"}])), ("amd-smi", amd_lists([], [{"task": {"id": 7}}])),
    ("rocm-smi", "WARNING: No JSON data to report"), ("rocm-smi", PID_TABLE + "7 python3 1"),
    ("rocm-smi", json.dumps({"system": {"PID7": "python3, 0, 0, 0, 0", "PID8": "python3"}})),
    ("hy-smi", "PIDs for KFD processes:\nProcess 7\n===="), ("hy-smi", "PIDs for KFD processes:\nPID: seven\n"),
    ("nvidia-smi", APPS_TABLE + "00000000:03:00.0, [N/A], [N/A]"), ("nvidia-smi", APPS_TABLE + "00000000:03:00.0, 7")])
def test_an_answer_that_is_no_whole_list_leaves_the_processes_unknown(programs, source, answer):
    programs.answering(source, TWO_GPUS[source], showpidgpus=EMPTY_LISTS["rocm-smi"], **{PROCESS_QUERY[source]: answer})
    status = programs.json(source)
    assert (len(status["gpus"]), status["processes_complete"], len(status["errors"])) == (2, False, 1)
    audit(programs, source, trusts_list=False)


@pytest.mark.parametrize("source", VENDORS)
def test_an_empty_list_counts_only_from_a_program_that_succeeded(programs, source):
    if source == "amd-smi":
        need_root()
    programs.answering(source, TWO_GPUS[source], **{PROCESS_QUERY[source]: EMPTY_LISTS[source]})
    assert programs.json(source)["processes_complete"]
    audit(programs, source, trusts_list=True)
    script = programs.folder / source
    script.write_text(script.read_text().replace("exec cat", "cat") + "exit 1\n")
    status = programs.json(source)
    assert not status["processes_complete"] and "exited with 1" in status["errors"][0]


def test_a_process_is_not_placed_on_fewer_gpus_than_it_uses(programs):
    cards = {f"card{number}": {**CARD, "PCI Bus": f"0000:0{number + 3}:00.0"} for number in range(3)}
    programs.answering("rocm-smi", json.dumps(cards), showpids=PID_TABLE + "7 python3 2 512 0 0",
                       showpidgpus="PID 7 is using 2 DRM device(s):\n1")
    status = programs.json("rocm-smi")
    assert not status["processes_complete"] and "ps --all lists them" in status["notes"][0]
    assert [each["pid"] for each in programs.json("rocm-smi", "ps", "--all")["processes"]] == [7]
    audit(programs, "rocm-smi", trusts_list=False)


def test_a_wrapped_list_of_a_processs_gpus_is_read_whole(programs):
    cards = {f"card{number}": {**CARD, "PCI Bus": f"0000:0{number + 3}:00.0"} for number in range(4)}
    programs.answering("rocm-smi", json.dumps(cards), showpids=PID_TABLE + "7 python3 3 512 0 0",
                       showpidgpus="PID 7 is using 3 DRM device(s):\n0 1 \n3 \n=====")
    (process,) = programs.json("rocm-smi")["processes"]
    assert [use["index"] for use in process["gpus"]] == [0, 1, 3]


def test_rows_repeated_on_every_gpu_leave_the_split_unknown(programs, shared):
    programs.answering("amd-smi", sample(shared, "amd-smi/rocm7.2.0-process-repeated-on-2gpu.json"))
    status = programs.json("amd-smi")
    assert all(each["total_memory_bytes"] is None for each in status["processes"])
    assert "split among GPUs is unknown" in status["notes"][0]


def test_rows_that_exceed_the_card_leave_the_split_unknown(programs):
    rows = [{"process_info": {"pid": pid, "mem_usage": {"value": 600 + pid, "unit": "MB"}}} for pid in (7, 8)]
    programs.answering("amd-smi", json.dumps([{"gpu": 0, "mem_usage": {"total_vram": 1000}, "process_list": rows}]))
    status = programs.json("amd-smi")
    assert uses_by_pid(status, status["processes"]) == {7: {0: None}, 8: {0: None}}


def test_hygons_rocm_smi_gives_hygon_gpus(programs, shared):
    for name in "dtk23.10-table-8col-fan.txt", "dtk24.04.3-json.json":
        programs.answering("rocm-smi", sample(shared, f"hy-smi/{name}"))
        assert programs.json("rocm-smi")["gpus"][0]["vendor"] == "hygon"


@pytest.mark.parametrize("source", VENDORS)
@pytest.mark.parametrize("text, quoted", [
    ('{"accelerators": [{"gpu": 0, "heat": 40}]}', "accelerators"), ("[]", "[]"),
    ("Segmentation fault", "Segmentation"),
    ('[\n  {"gpu": 0, "bdf": "0000:03:00.0"},\n  {"gpu": 1, "bd', "0000:03"), ("", "nothing"),
    ("\x1b]0;title\x07odd\x00bytes", "odd"), ('{"a":' * 65 + "1" + "}" * 65, '{"a"')])
def test_an_unknown_shape_is_an_error_that_quotes_it(programs, source, text, quoted):
    programs.answering(source, text)
    failure = programs.run(source, "query", "index", code=1)
    assert failure.stdout == "" and "\x1b" not in failure.stderr
    assert source in failure.stderr and quoted in failure.stderr


def test_a_programs_own_complaint_is_passed_on(programs):
    programs.script("amd-smi", "echo 'ERROR:root:Drivers not loaded' >&2; exit 255")
    assert 'exited with 255 and said "ERROR:root:Drivers not loaded"' in programs.run("amd-smi", code=1).stderr


def test_endless_output_is_cut_off(programs):
    programs.script("amd-smi", "exec cat /dev/zero")
    assert "more than 64 MiB" in programs.run("amd-smi", "--read-timeout", 60, "query", "index", code=1).stderr


def test_an_old_version_that_lacks_an_option_is_asked_for_less(programs):
    programs.answering("rocm-smi", json.dumps({"card0": CARD}), showperflevel="error: unrecognized arguments")
    assert programs.run("rocm-smi", "query", "memory_used_bytes", "--no-header").stdout == "600\n"
    assert not any("pid" in call for call in programs.calls)


def nvidia_table(*odd, **cells):
    """Two healthy, idle GPUs, but for the second's `cells`; or the first and then the `odd` lines."""
    healthy = {"name": "A100", "temperature.gpu": "30", "utilization.gpu": "0 %", "power.draw": "60.00 W",
               "fan.speed": "[N/A]", "pstate": "P0", "memory.used": "0 MiB", "memory.total": "40960 MiB"}
    rows = [{"index": str(n), "pci.bus_id": f"00000000:{n + 3}B:00.0", "uuid": f"GPU-{n}", **healthy} for n in (0, 1)]
    rows[1].update({name.replace("_", "."): value for name, value in cells.items()})
    lines = [", ".join(rows[0]), *(", ".join(row.values()) for row in rows)]
    return "\n".join([*lines[:2], *(odd or lines[2:])]) + "\n"


def verdicts(programs, source, *words):
    """What `check` says of each GPU, where that is neither a pass nor a skip."""
    report = json.loads(programs.run(source, "--json", "--read-timeout", 60, "check", *words, code=None).stdout)
    return {(each["verdict"], gpu) for each in report["results"] if each["verdict"] not in ("pass", "skip")
            for gpu in each["ids"] or [None]}


def failed(programs):
    return {gpu for verdict, gpu in verdicts(programs, "nvidia-smi") if verdict == "fail"}


def hands_out(programs, *words):
    done = programs.run("nvidia-smi", "--read-timeout", 60, "run", *words, "--dry-run", "--", "true", code=None)
    assert done.returncode in (0, 125), done.stderr
    return done.returncode == 0


@pytest.mark.parametrize("name, address", [
    ("recovery-action.csv", "0000:2a:00.0"), ("requires-reset.csv", "0000:2a:00.0"), ("one-lost.csv", "0000:2a:00.0"),
    ("lost-old-driver.txt", "0000:20:00.0")])
def test_reported_nvidia_failures_fail_that_gpu_and_keep_it_from_run(programs, shared, name, address):
    programs.answering("nvidia-smi", (shared / "cases/field/nvidia-smi" / name).read_text(), apps=APPS_TABLE)
    assert failed(programs) == {address}
    assert not hands_out(programs, "-n", 2) and not hands_out(programs, "-n", 1, "--gpus", address)
    assert hands_out(programs, "-n", 1) == name.endswith(".csv")


NO_HANDLE = "Unable to determine the device handle for "


@pytest.mark.parametrize("text, reason, complete", [
    (nvidia_table(NO_HANDLE + "GPU1: 0000:4B:00.0: Unknown Error"), "gone", True),
    (nvidia_table(NO_HANDLE + "GPU1: 0000:4B:00.0: GPU requires reset"), "resetting", True),
    (NO_HANDLE + "GPU0000:4B:00.0: Unknown Error\n" + nvidia_table(""), "gone", False),
    (NO_HANDLE + "GPU 0000:4B:00.0: GPU is lost.  Reboot the system to recover this GPU", "gone", False),
    (NO_HANDLE + "GPU0: 0000:4B:00.0: Unknown Error\nNo devices were found", "gone", False),
    (nvidia_table(temperature_gpu="[GPU is lost]", utilization_gpu="[GPU is lost]"), "gone", True),
    (nvidia_table(temperature_gpu="[GPU requires reset]", utilization_gpu="[N/A]"), "resetting", True),
    (nvidia_table(pstate="[GPU requires reset]"), "resetting", True),
    (nvidia_table(temperature_gpu="ERR!", utilization_gpu="ERR!", power_draw="ERR!"), "gone", True),
    (nvidia_table(temperature_gpu="[Unknown Error]", utilization_gpu="[N/A]", power_draw="[N/A]"), "gone", True)])
def test_a_gpu_that_nvidia_smi_cannot_read_is_unresponsive(programs, text, reason, complete):
    programs.answering("nvidia-smi", text, apps=APPS_TABLE)
    status = programs.json("nvidia-smi")
    *others, gpu = status["gpus"]
    assert (gpu["id"], gpu["state"], gpu["missing"]["busy_percent"]) == ("0000:4b:00.0", "unresponsive", reason)
    assert (status["gpus_complete"], status["processes_complete"]) == (complete, reason == "resetting")
    assert all(other["state"] == "active" for other in others) and "0000:4b:00.0" in status["errors"][0]
    assert failed(programs) == {"0000:4b:00.0"} and not hands_out(programs, "-n", 1, "--gpus", gpu["id"])


@pytest.mark.parametrize("text", [
    nvidia_table(), nvidia_table(fan_speed="ERR!", power_draw="[Unknown Error]"),
    nvidia_table(temperature_gpu="[N/A]", utilization_gpu="[N/A]", power_draw="[N/A]"),
    nvidia_table(NO_HANDLE + "GPU1: 0000:4B:00.0: Insufficient Permissions")])
def test_a_sensor_or_gpu_that_is_not_ours_to_read_is_no_failure(programs, text):
    programs.answering("nvidia-smi", text, apps=APPS_TABLE)
    assert failed(programs) == set() and hands_out(programs, "--gpus", "0000:3b:00.0")


def refusal(column):
    return f'Field "{column}" is not a valid field to query.\n'


@pytest.mark.parametrize("said, action, fails", [
    ("None", "none", False), ("Reset", "reset", True), ("GPU Reset", "reset", True), ("Reboot", "reboot", True),
    ("Node Reboot", "reboot", True), ("Drain P2P", "drain-p2p", False), ("Drain and Reset", "drain-and-reset", True),
    ("[N/A]", None, False), ("[Function Not Found]", None, False)])
def test_the_recovery_action_is_asked_for_and_judged(programs, said, action, fails):
    programs.answering("nvidia-smi", nvidia_table(), apps=APPS_TABLE,
                       reset_status=refusal("reset_status.reset_required"),
                       recovery=f"index, gpu_recovery_action\n0, None\n1, {said}\n")
    assert [gpu["recovery_action"] for gpu in programs.json("nvidia-smi")["gpus"]] == ["none", action]
    assert failed(programs) == ({"0000:4b:00.0"} if fails else set())
    assert not fails or not hands_out(programs, "-n", 2)


@pytest.mark.parametrize("said, action", [("No, No", "none"), ("Yes, No", "reset"), ("No, Yes", "drain-and-reset"),
                                          ("No, [N/A]", "none"), ("[N/A], [N/A]", None)])
def test_an_older_nvidia_smi_gives_its_reset_status_and_loses_no_other_reading(programs, said, action):
    programs.answering("nvidia-smi", nvidia_table(), apps=APPS_TABLE, recovery=refusal("gpu_recovery_action"),
                       fabric=refusal("fabric.state"), reset_status="index, reset_status.reset_required, "
                       f"reset_status.drain_and_reset_recommended\n0, No, No\n1, {said}\n")
    status = programs.json("nvidia-smi")
    assert (status["gpus"][1]["recovery_action"], status["gpus"][1]["power_w"]) == (action, 60)
    assert (status["errors"], status["notes"]) == ([], [])


@pytest.mark.parametrize("reason, verdict", [
    ("Driver/library version mismatch\nNVML library version: 570.86", "fail"), ("Unknown Error", "unknown"),
    ("GPU access blocked by the operating system", "unknown")])
def test_an_nvidia_smi_that_cannot_start_fails_the_node_only_for_the_nodes_own_fault(programs, reason, verdict):
    programs.script("nvidia-smi", f"echo 'Failed to initialize NVML: {reason}'; exit 18")
    assert verdicts(programs, "nvidia-smi", "gpu-count") == {(verdict, None)}
    assert reason.splitlines()[0] in programs.run("nvidia-smi", code=1).stderr


def test_a_gpu_that_is_bound_and_that_nvidia_smi_leaves_out_fails(programs):
    programs.answering("nvidia-smi", nvidia_table(""), apps=APPS_TABLE)
    for address in "0000:3b:00.0", "0000:4b:00.0":
        (programs.root / "sys/bus/pci/drivers/nvidia" / address).mkdir(parents=True)
    assert failed(programs) == {"0000:4b:00.0"}
    assert [each["pci"] for each in programs.json("nvidia-smi")["unclaimed_devices"]] == ["0000:4b:00.0"]


HEALTH = "index, " + ", ".join(f"fabric.health.{part}" for part in (
    "summary", "bandwidth", "route_recovery_in_progress", "route_unhealthy", "access_timeout_recovery",
    "incorrect_configuration"))
NO_HEALTH = ", ".join(["N/A"] * 6)


@pytest.mark.parametrize("state, health, readings, verdict", [
    ("N/A, N/A", NO_HEALTH, (None, None), None), ("Completed, Success", NO_HEALTH, ("completed", None), None),
    ("Not Started, N/A", NO_HEALTH, ("not-started", None), "fail"),
    ("In Progress, N/A", NO_HEALTH, ("in-progress", None), "warn"),
    ("Completed, Insufficient Resources", NO_HEALTH, ("failed", None), "fail"),
    ("Completed, Success", "Healthy, Full, False, False, False, None", ("completed", "healthy"), None),
    ("Completed, Success", "Unhealthy, Full, False, True, False, None", ("completed", "bad-route"), "fail"),
    ("Completed, Success", "Limited Capacity, Degraded, False, False, False, None", ("completed", "degraded"), "fail"),
    ("Completed, Success", "Unhealthy, Full, True, False, False, None", ("completed", "recovering"), "warn"),
    ("Completed, Success", "Unhealthy, Full, False, False, False, No Partition",
     ("completed", "misconfigured"), "fail")])
def test_the_fabric_is_asked_for_and_judged(programs, state, health, readings, verdict):
    programs.answering("nvidia-smi", nvidia_table(""), apps=APPS_TABLE, health=f"{HEALTH}\n0, {health}\n",
                       fabric=f"index, fabric.state, fabric.status\n0, {state}\n")
    gpu, = programs.json("nvidia-smi")["gpus"]
    assert (gpu["fabric_state"], gpu["fabric_health"]) == readings
    assert verdicts(programs, "nvidia-smi", "fabric") == ({(verdict, gpu["id"])} if verdict else set())


@pytest.mark.parametrize("key, field", [
    ("Channel Repair Pending", "repair_pending"), ("TPC Repair Pending", "repair_pending"),
    ("Unrepairable Memory", "memory_unrepairable"), ("SRAM Threshold Exceeded", "sram_threshold_exceeded")])
def test_repairs_are_read_from_the_report_on_ecc(programs, key, field):
    keys = ["SRAM Threshold Exceeded", "Channel Repair Pending", "TPC Repair Pending", "Unrepairable Memory"]
    report = "".join(f"GPU 00000000:{bus}:00.0\n    ECC Errors\n" + "".join(
        f"        {each:40}: {'Yes' if (bus, each) == ('4B', key) else 'No'}\n" for each in keys)
        for bus in ("3B", "4B"))
    programs.answering("nvidia-smi", nvidia_table(), apps=APPS_TABLE, ECC=report)
    assert [gpu[field] for gpu in programs.json("nvidia-smi")["gpus"]] == [False, True]


def test_a_gpu_in_mig_mode_may_lack_what_its_twin_has(programs):
    programs.answering("nvidia-smi", nvidia_table(), apps=APPS_TABLE,
                       mig="index, mig.mode.current\n0, Disabled\n1, Enabled\n",
                       remapped="index, remapped_rows.correctable, remapped_rows.uncorrectable, remapped_rows.pending, "
                                "remapped_rows.failure\n0, 0, 0, No, No\n1, [N/A], [N/A], [N/A], [N/A]\n")
    assert verdicts(programs, "nvidia-smi", "retired-pages") == set()


def test_pages_that_wait_to_be_retired_are_asked_for(programs):
    table = "index, pci.bus_id, retired_pages.single_bit_ecc.count, retired_pages.double_bit.count, " \
            "retired_pages.pending\n0, 00000000:3B:00.0, 0, 0, No\n1, 00000000:4B:00.0, 0, 1, Yes\n"
    programs.answering("nvidia-smi", nvidia_table(), apps=APPS_TABLE, **{"retired_pages.pending": table})
    assert [gpu["retired_pages_pending"] for gpu in programs.json("nvidia-smi")["gpus"]] == [0, 1]
    assert {gpu for _, gpu in verdicts(programs, "nvidia-smi", "retired-pages")} == {"0000:4b:00.0"}


@pytest.mark.parametrize("source, text", [
    ("rocm-smi", "Device IDs Temp Power SCLK Fan Perf PwrCap VRAM% GPU%\n"
                 "0 0x740f, 11 40.0c 42.0W 800Mhz 0% auto 300.0W 0% 0%\n"
                 "1 0x740f, 12 N/A N/A None 0% unknown Unsupported 0% 0%\n"),
    ("rocm-smi", json.dumps({f"card{n}": {"Temperature (Sensor edge) (C)": heat}
                             for n, heat in enumerate(["40.0", "511.0"])})),
    ("amd-smi", json.dumps([{"gpu": n, "asic": {"device_id": "0x740f"}, "temperature": {"edge": heat}}
                            for n, heat in enumerate([40, "N/A"])]))])
def test_an_amd_gpu_whose_sensors_are_silent_beside_its_twins_does_not_pass(programs, source, text):
    programs.answering(source, text)
    assert ("unknown", "amd:1") in verdicts(programs, source, "temperature", "responsive")


def test_amd_smis_list_of_processes_is_whole_only_for_root_on_the_host(gpuward, public_folder):
    need_namespaces()
    programs = Programs(gpuward, public_folder)
    gpuward.path = public_folder / "gpuward"
    gpu = {"gpu": 0, "bdf": "0000:03:00.0", "mem_usage": {"total_vram": 1000, "used_vram": 10}, "process_list": []}
    programs.answering("amd-smi", json.dumps([gpu]))
    (programs.folder / "calls").touch()
    (programs.folder / "calls").chmod(0o666)
    assert programs.json("amd-smi")["processes_complete"]
    for prefix in AS_NOBODY, ["unshare", "--pid", "--fork", "--mount-proc"]:
        def ask(*words):
            return gpuward.json("--source", "amd-smi", "--read-timeout", 60, *words, env=programs.env, prefix=prefix,
                                code=None)
        status = ask()
        assert not status["processes_complete"] and "may leave out" in status["notes"][0]
        assert status["gpus"][0]["missing"]["memory_unattributed_bytes"] == "denied"
        assert ask("check", "--idle", "processes")["verdict"] in ("skip", "unknown")


@pytest.mark.parametrize("row, total", [("7 UNKNOWN 0 UNKNOWN UNKNOWN UNKNOWN", None), ("7 agent 0 0 0 UNKNOWN", 0),
                                        ("7 work UNKNOWN UNKNOWN UNKNOWN UNKNOWN", None)])
def test_memory_that_rocm_smi_does_not_know_is_not_0(programs, row, total):
    programs.answering("rocm-smi", json.dumps({"card0": CARD}), showpid=PID_TABLE + row)
    listed = programs.json("rocm-smi", "ps", "--all")
    assert [each["total_memory_bytes"] for each in listed["processes"]] == [total]
    assert listed["processes_complete"] == (total == 0)


def test_reported_answers_of_amds_programs(programs, shared):
    cases = shared / "cases/field/other"
    unknown = (cases / "showpids-unknown-no-gpu.txt").read_text()
    programs.answering("rocm-smi", json.dumps({"card0": CARD}), showpids=unknown)
    assert [each["total_memory_bytes"] for each in programs.json("rocm-smi", "ps", "--all")["processes"]] == [None]
    programs.answering("amd-smi", (cases / "amd-smi-static-capital-keys.json").read_text())
    assert programs.json("amd-smi")["gpus"][0]["driver_version"] == "6.12.12"


def test_a_missing_program_says_where_it_was_looked_for_and_our_own_link_is_not_it(programs, gpuward):
    (programs.folder / "hy-smi").symlink_to(gpuward.path)
    assert "hy-smi is not on PATH or in" in programs.run("hy-smi", code=1).stderr


def test_auto_falls_back_on_hy_smi_and_says_so(programs, gpuward, shared, no_gpus_here):
    programs.answering("hy-smi", sample(shared, "hy-smi/table-hcu-10col-busy.txt"))
    programs.answering("rocm-smi", "unused")
    done = gpuward("--read-timeout", 60, "query", "vendor,source", "--no-header", env=programs.env)
    assert done.stdout == "hygon,hy-smi\n" * 8 and f"readings are from {programs.folder}/hy-smi" in done.stderr
    assert not any(call.startswith("rocm-smi") for call in programs.calls)


def test_auto_tries_amd_smi_first_and_adds_nvidia_smi(programs, gpuward, no_gpus_here):
    programs.script("amd-smi", "echo 'No module named amdsmi' >&2; exit 1")
    programs.answering("rocm-smi", json.dumps({"card0": CARD}))
    programs.answering("nvidia-smi", "index, pci.bus_id\n0, 00000000:3B:00.0\n")
    done = gpuward("--read-timeout", 60, "query", "source", "--no-header", env=programs.env)
    assert done.stdout == "rocm-smi\nnvidia-smi\n" and "No module named" in done.stderr
    assert programs.calls[0].startswith("amd-smi")


def test_no_program_runs_under_a_root_or_for_source_sysfs(programs, gpuward):
    programs.answering("rocm-smi", json.dumps({"card0": CARD}))
    programs.run("auto", code=1)
    gpuward("--source", "sysfs", env=programs.env, code=None)
    gpuward("demo", env=programs.env)
    assert programs.calls == []


def test_a_program_that_hangs_is_killed_and_no_other_is_tried(programs, gpuward, no_gpus_here):
    programs.script("amd-smi", "exec sleep 600")
    programs.answering("rocm-smi", json.dumps({"card0": CARD}))
    done = gpuward("--read-timeout", HANG_TIMEOUT, env=programs.env, code=1)
    assert f"did not answer within {HANG_TIMEOUT} s" in done.stderr and programs.calls == ["amd-smi list --json"]


def test_what_was_said_before_a_hang_is_kept(programs):
    programs.script("amd-smi", """[ "$1" = list ] || exec sleep 600; echo '[{"gpu": 0, "bdf": "0000:03:00.0"}]'""")
    gpu, = json.loads(programs.run("amd-smi", "--json", "--read-timeout", HANG_TIMEOUT).stdout)["gpus"]
    assert (gpu["pci"], gpu["missing"]["power_w"]) == ("0000:03:00.0", "timeout")


def test_a_hang_that_leaves_nvidia_smi_unasked_makes_the_list_of_gpus_incomplete(programs, gpuward, no_gpus_here):
    programs.script("amd-smi", f"[ $1 = list ] || exec sleep 600; echo '{TWO_GPUS['amd-smi']}'")
    programs.answering("nvidia-smi", TWO_GPUS["nvidia-smi"])
    answer = gpuward.json("--read-timeout", HANG_TIMEOUT, env=programs.env)
    assert not answer["gpus_complete"] and "nvidia-smi: no time was left to ask it" in answer["errors"]


def test_no_second_program_starts_while_one_is_in_uninterruptible_sleep(programs, tmp_path):
    stuck = tmp_path / "stuck"
    stuck.write_text(json.dumps({"card0": CARD}))
    programs.script("rocm-smi", f"exec cat {stuck}")
    with hanging_file(stuck) as hang:
        def ask(timeout):
            return programs.run("rocm-smi", "--read-timeout", timeout, "query", "pci", prefix=hang.prefix, code=None)
        assert ask(HANG_TIMEOUT).returncode == 1 and hang.reads == 1
        started = len(programs.calls)
        for _ in range(3):
            assert "is still stuck" in ask(30).stderr
        assert (len(programs.calls), hang.reads) == (started, 1)
        hang.release()
        hang.wait_for_readers_to_end()
        assert "0000:03:00.0" in ask(30).stdout


def test_a_program_left_behind_by_a_killed_command_counts_as_stuck(programs, gpuward):
    pid_file = programs.folder / "pid"
    programs.script("rocm-smi", f"echo $$ > {pid_file}.new; mv {pid_file}.new {pid_file}; exec sleep 600")
    command = [gpuward.path, "--source", "rocm-smi", "--read-timeout", str(HANG_TIMEOUT)]
    with subprocess.Popen(command, env={**gpuward.environment, **programs.env}, stderr=subprocess.DEVNULL) as first:
        wait_for(pid_file.exists, "the program's start")
        first.kill()
    overdue = time.monotonic() + HANG_TIMEOUT
    pid = int(pid_file.read_text())
    programs.script("rocm-smi", "exit 1")
    program = os.pidfd_open(pid)
    try:
        wait_for(lambda: time.monotonic() > overdue, "its deadline to pass")
        assert f"(PID {pid}) is still stuck" in programs.run("rocm-smi", code=1).stderr
    finally:
        signal.pidfd_send_signal(program, signal.SIGKILL)
        os.close(program)


AGREED = ["id", "partition", "uuid", "kfd_node", "kfd_gpu_id", "architecture", "serial", "vbios_version",
          "pci_device_id", "device_memory_total_bytes", "device_memory_used_bytes", "busy_percent", "power_w",
          "power_cap_w", "temperature_edge_c", "temperature_junction_c", "temperature_memory_c", "core_clock_mhz",
          "memory_clock_mhz", "performance_level"]


@pytest.mark.parametrize("node", ["real mi210", "real mi308", "mi210", "mi300x"])
def test_the_real_rocm_smi_agrees_with_sysfs(programs, gpuward, shared, stand_in, simulated, node):
    need_namespaces()
    need_programs("bwrap", "micromamba")
    peer = shared / "tools/rocm-smi-peer"
    prefix = Path(subprocess.check_output([peer, "--prefix"], text=True).strip())
    programs.script("rocm-smi", shlex.join(["exec", f"{prefix}/bin/python3", f"{prefix}/libexec/rocm_smi/rocm_smi.py"])
                    + ' "$@"')
    root = stand_in(node[5:]) if node.startswith("real") else simulated("--node", node)
    ours = gpuward.json("--root", root)
    theirs = gpuward.json("--source", "rocm-smi", "--read-timeout", 100, env=programs.env,
                          prefix=[shared / "tools/on-node", root])

    assert theirs["errors"] == []
    assert [{key: gpu[key] for key in AGREED} for gpu in theirs["gpus"]] == \
           [{key: gpu[key] for key in AGREED} for gpu in ours["gpus"]]
    assert {each["pid"]: each["total_memory_bytes"] for each in theirs["processes"]} == \
           {each["pid"]: each["total_memory_bytes"] for each in ours["processes"]}
    # rocm-smi puts a process on a GPU only where it has a queue.
    assert {each["pid"]: [use["index"] for use in each["gpus"]] for each in theirs["processes"]} == \
           {each["pid"]: [use["index"] for use in each["gpus"] if use["queues"]] for each in ours["processes"]}


@pytest.mark.parametrize("nodes, warns", [([{}, {}], True), ([{"Node ID": "3"}, {"Node ID": "2"}], False)])
def test_a_pin_that_guesses_the_runtimes_order_says_so(programs, nodes, warns):
    cards = {f"card{i}": {**CARD, "PCI Bus": f"0000:0{i + 3}:00.0", **node} for i, node in enumerate(nodes)}
    programs.answering("rocm-smi", json.dumps(cards))
    done = programs.run("rocm-smi", "--read-timeout", 60, "env", "--gpus", "1")
    assert f"ROCR_VISIBLE_DEVICES={int(warns)};" in done.stdout
    assert ("assumes that the runtime counts in PCI order" in done.stderr) == warns
