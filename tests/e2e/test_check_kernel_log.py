"""`gpuward check kernel-log`."""
import os

import pytest

PREFIX = "amdgpu 0000:03:00.0: amdgpu: "
FAULT = PREFIX + "GPU reset(1) failed"
XID = "NVRM: Xid (PCI:0000:01:00): "

# For each sample: the address, verdict, count and words of each finding.
SAMPLES = {
    "amdgpu-ras-uncorrectable-mi300x": [("0000:68:00.0", "fail", 1, "uncorrectable")],
    "amdgpu-ras-reset-mi50": [("0000:e3:00.0", "fail", 1, "uncorrectable hardware error; GPU reset began")],
    "amdgpu-page-fault-two-line": [("0000:c6:00.0", "pass", 2, "pt_main_thread (PID 12924)")],
    "amdgpu-page-fault-one-line": [("0000:88:00.0", "pass", 1, "ipython3 (PID 846049)")],
    "amdgpu-mes-hang-strix-halo": [("0000:c5:00.0", "fail", 3, "(MES) hung 3 times; GPU reset began")],
    "amdgpu-ring-timeout-linux7.0": [("0000:28:00.0", "warn", 1, "(PID 2288), which a reset cured; ring reset "
                                                                 "failed; GPU reset began; VRAM lost")],
    "amdgpu-ring-timeout-syslog-2022": [("0000:03:00.0", "fail", 1, "ring timeout in Xorg (PID 2184)")],
    "nvidia-xid119-gsp-timeout": [("0000:9b:00.0", "fail", 5, "Xid 119")],
    "nvidia-xid13-application": [("0000:38:00.0", "pass", 5, "an application's fault")],
    "nvidia-xid145-149-nvlink": [("0019:01:00.0", "fail", 1, "Xid 149"), ("0008:01:00.0", "warn", 1, "non-fatal"),
                                 ("0018:01:00.0", "warn", 1, "non-fatal")],
    "nvidia-xid79-154-off-bus": [("0000:01:00.0", "fail", 1, "asks for a reboot")],
}

# For each case from the field: the verdict, and words of the first finding.
FIELD = {
    "ib-test-failed": ("warn", "a ring failed its test"),
    "mes-pipe-reset": ("fail", "(MES) hung"),
    "mes-pipe-tlb": ("fail", "(MES) hung 3 times"),
    "nvlink-rx-detect": ("warn", "an NVLink did not come up 3 times"),
    "off-bus-kmsg": ("fail", "0000:18:00.0 (not among this node's GPUs now): fell off the bus"),
    "off-bus-three-lines": ("fail", "0000:18:00.0 (not among this node's GPUs now): fell off the bus"),
    "one-reset": ("warn", ": GPU reset began; GPU reset succeeded"),
    "psp-ring-failed": ("fail", "failed to start"),
    "reset-end-110": ("fail", "GPU reset failed"),
    "ring-reset-compute": ("warn", "llama-server (PID 60951), which a reset cured"),
    "ring-reset-gfx": ("warn", "cosmic-comp (PID 6481), which a reset cured"),
    "smu-no-response": ("fail", "the power firmware did not answer 4 times"),
    "smu-no-response-once": ("warn", "the power firmware did not answer"),
    "sxid-fatal": ("fail", "NVSwitch 0000:05:00.0: SXid 20034 (fatal error)"),
    "xid45-caused": ("warn", "Xid 45 (work was ended by Xid 149)"),
}


def judge(gpuward, text, *words):
    return gpuward.json("demo", "--node", "idle", "check", "kernel-log", "--kernel-log", "-", *words, input=text,
                        code=None)


def findings(gpuward, text, *words):
    return [each for each in judge(gpuward, text, *words)["results"] if each["rule"] != "faults"]


def lines(*messages, prefix=PREFIX):
    return "".join(prefix + message + "\n" for message in messages)


def test_every_sample_has_an_expectation(shared):
    assert {path.stem for path in (shared / "samples/kernel-log").iterdir()} == set(SAMPLES)
    assert {path.stem for path in (shared / "cases/field/kernel-log").iterdir()} == set(FIELD)


@pytest.mark.parametrize("name", FIELD)
def test_a_case_from_the_field_gets_its_verdict(gpuward, shared, name):
    first = findings(gpuward, (shared / f"cases/field/kernel-log/{name}.log").read_text())[0]
    assert first["verdict"] == FIELD[name][0] and FIELD[name][1] in first["message"]


@pytest.mark.parametrize("name", SAMPLES)
def test_a_real_log_gets_its_verdict(gpuward, shared, name):
    report = judge(gpuward, (shared / f"samples/kernel-log/{name}.log").read_text())
    found = [each for each in report["results"] if each["rule"] != "faults"]
    assert [(*each["ids"], each["verdict"], each["value"]) for each in found] == [row[:3] for row in SAMPLES[name]]
    assert all(row[3] in each["message"] for row, each in zip(SAMPLES[name], found))
    assert all("PID" not in each["message"] for each in found if "Xid" in each["message"]), "those are victims"


@pytest.mark.parametrize("line", [
    "{}", "3,12,5000,-;{}", "3,12,5000,-,caller=T1;{}", "<3>[    5.000000] {}", "[    5.000000][ T123] {}",
    "[Sat Jan  7 14:25:56 2023] {}", "kern  :err   : [    5.000000] {}", "2025-01-21T04:41:44,283302+00:00 {}",
    "Jan 07 14:25:56 n1 kernel: {}", "2025-01-21T04:41:44+0000 n1 kernel: [    5.0] {}", "[    5.0] n1 kernel: {}",
    "\x1b[32m[    5.000000] \x1b[0m\x1b[31m{}\x1b[0m", "\ufeff[    5.000000] {}\r\n",
    "n1: [    5.000000] {}", "n1: [Sat Jan  7 14:25:56 2023] {}", "12:[    5.000000] {}",
    "[Do Dez 31 12:00:00 2026] {}", "[jeu. déc. 31 12:00:00 2026] {}", "[  +0.000012] {}", "[Dec31 12:00] {}",
    "[    5.000000 <    0.000012>] {}", "    MESSAGE={}", "Thu 2026-12-31 12:00:00 UTC n1 kernel: {}",
    "Thu 2026-12-31 12:00:00.000001 UTC [s=1f;i=2]\n    _TRANSPORT=kernel\n    MESSAGE={}",
    "1798718400.000001 n1 kernel: {}", "Dec 31 12:00:00 n1 kern.err kernel: [    5.000000] {}", "kernel: {}",
    "<3>1 2026-12-31T12:00:00.1+00:00 n1 kernel - - - [    5.000000] {}", "<3>Dec 31 12:00:00 n1 kernel: {}",
    "n1: {}", "nvidia-07: {}", "n1: kern  :err   : [    5.000000] {}", "n1: 2026-12-31T12:00:00,283302+00:00 {}",
    "n1: Dec 31 12:00:00 n1 kernel: {}", " 0: Dec 31 12:00:00 n1 kernel: {}", "n1: 3,12,5000,-;{}",
    "/var/log/kern.log:Dec 31 12:00:00 n1 kernel: {}", "kern.log.1:12:2026-12-31T12:00:00+00:00 n1 kernel: {}",
    "dmesg.txt:12:[    5.000000] {}", "12-[    5.000000] {}", "    12\t[    5.000000] {}", "> > [    5.000000] {}",
    "10.0.0.2: kern:     err: [2026-12-31T12:00:00.1Z]: {}", "2026-12-31T12:00:00.123456789Z [    5.000000] {}",
    "2026-12-31 12:00:00 [    5.000000] {}", "n1\t[    5.000000] {}", "n1 [    5.000000] {}",
    "logger-1  | [    5.000000] {}", "[pod/logger-x7/main] [    5.000000] {}",
    "            [    4.000000] usb 1-1: new device\n            [    5.000000] {}",
])
def test_each_way_of_saving_a_log_reads_alike(gpuward, line):
    worst = judge(gpuward, line.format(FAULT))["results"][0]
    assert (worst["verdict"], worst["gpus"]) == ("fail", [0])


@pytest.mark.parametrize("text, verdict", [
    (PREFIX + "0 uncorrectable hardware errors detected in total", "pass"),
    (PREFIX + "{3}0 new uncorrectable hardware errors detected in umc block", "pass"),
    (PREFIX + "10 new uncorrectable hardware errors detected in umc block", "fail"),
    (PREFIX + "4 correctable hardware errors detected in umc block", "pass"),
    (PREFIX + "1 deferred hardware errors detected in umc block", "warn"),
    (PREFIX + "GPU reset begin!\n" + PREFIX + "GPU reset(1) succeeded!", "warn"),
    (PREFIX + "SMU: I'm not done with your previous command\n", "warn"),
    ((PREFIX + "SMU: I'm not done with your previous command\n") * 3, "fail"),
    (PREFIX + "ERROR: System is going to shutdown due to GPU SW CTF!", "fail"),
    ("[drm] PCI error: detected callback, state(2)!!", "fail"),
    ((XID + "45, pid=7, name=python3, Ch 00000008\n") * 2000 + XID + "43, pid=7, name=python3, Ch 8", "pass"),
    (XID + "63, pid=7, Row Remapper: New row marked for remapping", "warn"),
    (XID + "999, news", "warn"),
    (XID + "154, GPU recovery action changed from 0x1 (GPU Reset Required) to 0x0 (None)", "pass"),
    ("NVRM: Xid (PCI:0000:01:00 GPU-I:05): 95, pid=7, Uncontained", "fail"),
], ids=lambda value: value[-40:])
def test_verdicts(gpuward, text, verdict):
    assert judge(gpuward, text)["verdict"] == verdict


@pytest.mark.parametrize("message, verdict, rule", [
    ("GPU reset end with ret = -110", "fail", "reset-failed"),
    ("GPU reset(4) failed with error -62", "fail", "reset-failed"),
    ("Uncorrectable error detected in UMC inst: 1, chan_idx: 4", "fail", "uncorrectable"),
    ("{2} Uncorrectable hardware error(ERREVENT_ATHUB_INTERRUPT) detected!", "fail", "uncorrectable"),
    ("2 uncorrectable errors detected in umc block", "fail", "uncorrectable"),
    ("VF is in an unrecoverable state. Runtime Services are halted.", "fail", "guest-halted"),
    ("socket: 0, aid: 1, fw_status: 0x4, xgmi link training failed", "fail", "boot-test-failed"),
    ("socket: 0, aid: 1, hbm: 2, fw_status: 0x4, memory training failed", "fail", "boot-test-failed"),
    ("socket: 0, aid: 1, hbm: 2, fw_status: 0x4, hbm bist test failed", "fail", "boot-test-failed"),
    ("MES(0, 1) failed to respond to msg=ADD_QUEUE", "fail", "mes-hang"),
    ("GPU recovery disabled.", "fail", "no-recovery"),
    ("RAS records:130 exceed threshold:128", "fail", "bad-pages"),
    ("PCIe Bus Error: severity=Uncorrectable (Fatal), type=Inaccessible", "fail", "pci-error"),
    ("Unable to change power state from D3cold to D0, device inaccessible", "fail", "off-bus"),
    ("Ring sdma0 reset failure", "warn", "ring-reset-failed"),
    ("RAS records:120 exceeds 90% of threshold:128", "warn", "bad-pages-near"),
    ("ring kiq_0.2.1.0 test failed (-110)", "warn", "ring-test"),
    ("Illegal opcode in command stream", "pass", "bad-command"),
    ("PCIe Bus Error: severity=Correctable, type=Data Link Layer", "pass", "pci-corrected"),
])
def test_amdgpus_wordings(gpuward, message, verdict, rule):
    for prefix in PREFIX, "amdgpu 0000:03:00.0: ", "hycu 0000:03:00.0: ":
        assert [(each["verdict"], each["rule"], each["gpus"]) for each in findings(gpuward, prefix + message)] == [
            (verdict, rule, [0])]


@pytest.mark.parametrize("message", ["SMU: No response msg_reg: 3 resp_reg: 0", "SMU: bus error for message: x",
                                     "SMU is in hanged state, failed to send smu message!"])
def test_silent_power_firmware_fails_when_it_repeats(gpuward, message):
    failed_read = lines(message, "Failed to export SMU metrics table!")
    assert [judge(gpuward, failed_read * count)["verdict"] for count in (1, 2, 3)] == ["warn", "warn", "fail"]


@pytest.mark.parametrize("verdict, xids", [
    ("pass", [32, *range(37, 42), 44, 60, 66, 67, 70, 71, 72, 75, 76, 77, 80, *range(82, 87), 88, 89, 93,
              *range(96, 108), 121, *range(126, 136), 139, 141, 157, 160, 161]),
    ("warn", [63, 92, 94, 109, 144, 175]),
    ("fail", [48, 54, 79, 167, 169, 171, 172, 173]),
])
def test_xids_follow_the_catalogue(gpuward, verdict, xids):
    found = findings(gpuward, "".join(f"NVRM: Xid (PCI:0001:{xid:02x}:00): {xid}, pid=7, name=a, x\n" for xid in xids))
    assert [(each["rule"], each["verdict"]) for each in found] == [(f"xid-{xid}", verdict) for xid in xids]


@pytest.mark.parametrize("cause, verdict", [(31, "pass"), (44, "warn"), (149, "warn"), (95, "fail")])
def test_a_cleanup_is_judged_by_its_cause(gpuward, cause, verdict):
    [found] = findings(gpuward, XID + f"45, pid=7, name=train, Ch 00000001 caused by previous Xid {cause}")
    assert (found["verdict"], "train" in found["message"]) == (verdict, verdict == "pass")


@pytest.mark.parametrize("words, verdict", [("Fatal, Link 30 down", "fail"), ("Non-fatal, Link 30 PRIV error", "warn"),
                                            ("Correctable, Link 30 ECC", "pass"), ("SOE HALTED", "fail")])
def test_a_switchs_error_counts_whichever_gpus_are_checked(gpuward, words, verdict):
    text = lines(words, "Severity 0 Engine instance 30", "Data {0x1, 0x2}",
                 prefix="nvidia-nvswitch3: SXid (PCI:0000:c1:00.0): 20034, ")
    [found] = findings(gpuward, text, "--gpus", "1")
    assert (found["verdict"], found["rule"], found["value"]) == (verdict, "sxid-20034", 1)
    assert found["message"].startswith("NVSwitch 0000:c1:00.0: SXid 20034") and ";" not in found["message"]


@pytest.mark.parametrize("start, between", [
    ("4,7,5000,-;", "\\x0a"), ("[    5.000000] ", "\n" + " " * 15), ("n1: [    5.000000] ", "\nn1: " + " " * 15),
    ("", "\n"), ("Jan 07 14:25:56 n1 kernel: ", "\nJan 07 14:25:56 n1 kernel: "),
    ("Jan 07 14:25:56 n1 kernel: ", "#012"),
])
def test_a_message_of_several_lines_is_one_fault(gpuward, start, between):
    [found] = findings(gpuward, start + between.join([
        "NVRM: The NVIDIA GPU 0000:19:00.0", "NVRM: (PCI ID: 10de:2330) installed in this system has",
        "NVRM: fallen off the bus and is not responding to commands."]))
    assert (found["verdict"], found["rule"], found["ids"], found["value"]) == ("fail", "off-bus", ["0000:19:00.0"], 1)


TIMEOUT = "ring comp_1.0.0 timeout, signaled seq=1, emitted seq=3"
HANG = [TIMEOUT, " Process train pid 77 thread train pid 78"]
OLD_HANG = [TIMEOUT, "Process information: process train pid 77 thread train pid 78"]
QUEUE_HANG = [f"XCC {xcc}: Queue preemption failed for queue with doorbell_id: 80" for xcc in (0, 1)]
RING = "Starting comp_1.0.0 ring reset"
RING_CURE = "Ring comp_1.0.0 reset succeeded"
RESET = ["GPU reset begin!. Source:  1", "GPU reset succeeded, trying to resume"]
VRAM_LOST = "VRAM is lost due to GPU reset!"
CURE = "GPU reset(2) succeeded!"


@pytest.mark.parametrize("story", [
    [*HANG, RING, RING_CURE],
    [*HANG, RING, "MES failed to respond to msg=RESET", RING_CURE],
    [*HANG, RING, "Ring comp_1.0.0 reset failed", *RESET, CURE],
    [*HANG, *RESET, VRAM_LOST],
    [*HANG, *["[gfxhub0] retry page fault (src_id:0 ring:0 vmid:3 pasid:9)"] * 500, *RESET, CURE],
    [*OLD_HANG, RING],  # these drivers say nothing when it works
    [*QUEUE_HANG, "queue id 0x2 at pasid 77 is reset", "Queues reset on process train tid 77 thread train pid 78"],
])
def test_a_hang_that_a_reset_cured_warns_and_names_the_process(gpuward, story):
    found = findings(gpuward, lines(*story))[0]
    assert found["verdict"] == "warn" and "in train (PID 77), which a reset cured" in found["message"]
    assert "Drain" not in found["action"]


@pytest.mark.parametrize("text", [
    lines(*HANG), lines(*HANG, RING), lines(*HANG, *RESET), lines(*QUEUE_HANG),
    lines(*OLD_HANG, RING, "Ring comp_1.0.0 reset failure"),
    lines(*HANG, "Ring sdma0 reset succeeded"),
    lines(*HANG, "queue id 0x2 at pasid 77 is reset"),
    lines(*HANG, *RESET, VRAM_LOST, "GPU reset end with ret = -110"),
    lines(*RESET, CURE, *HANG),
    lines(*HANG) + lines(CURE, prefix="amdgpu 0000:23:00.0: "),
    lines(*HANG, prefix="n1: " + PREFIX) + lines(CURE, prefix="n2: " + PREFIX),
    lines("1 uncorrectable hardware errors detected in umc block", *RESET, CURE),
], ids=range(12))
def test_a_fault_with_no_cure_of_its_own_fails(gpuward, text):
    found = findings(gpuward, text)[0]
    assert found["verdict"] == "fail" and "cured" not in found["message"]


def test_a_hang_with_no_address_belongs_to_the_gpu_that_is_reset(gpuward):
    hang = lines(*OLD_HANG, prefix="[drm:amdgpu_job_timedout [amdgpu]] *ERROR* ") + lines(
        "qcm fence wait loop timeout expired", prefix="amdgpu: ")
    cured = hang + lines(*RESET, CURE)
    assert [(each["verdict"], each["gpus"]) for each in findings(gpuward, cured)] == [("warn", [0])]
    assert [(each["verdict"], each["gpus"]) for each in findings(gpuward, hang, "--gpus", "1")] == [("fail", [])]


def test_one_reset_is_told_once(gpuward):
    assert findings(gpuward, lines(*RESET, CURE))[0]["message"] == "GPU reset began; GPU reset succeeded"
    assert "succeeded" not in findings(gpuward, lines(*RESET, "GPU reset end with ret = -110"))[0]["message"]


def test_a_request_for_a_reset_ends_when_the_driver_takes_it_back(gpuward):
    asks = XID + "154, GPU recovery action changed from 0x0 (None) to 0x1 (GPU Reset Required)\n"
    assert judge(gpuward, asks)["verdict"] == "fail"
    done = XID + "154, GPU recovery action changed from 0x1 (GPU Reset Required) to 0x0 (None)"
    assert judge(gpuward, asks + done)["verdict"] == "warn"


@pytest.mark.parametrize("age_s, code", [(5, 3), (60, 2)])
def test_the_driver_is_given_time_to_cure_a_hang(gpuward, simulated, age_s, code):
    root = simulated("--node", "idle")
    uptime_s = float((root / "proc/uptime").read_text().split()[0])
    with open(root / "dev/kmsg", "a") as log:
        log.write(f"3,900,{(uptime_s - age_s) * 1e6:.0f},-;{PREFIX}{TIMEOUT}\n")
    gpuward("--root", root, "check", "kernel-log", code=code)


@pytest.mark.parametrize("line", [
    "3,7,5000,-;" + PREFIX + "the frobnicator is askew", "[5.0] " + PREFIX + "failed to wind the frobnicator",
    "[5.0] [drm:amdgpu_wind [amdgpu]] *ERROR* the frobnicator is askew", "<3>[5.0] amdgpu: the frobnicator is askew",
    "4,7,5000,-;NVRM: kfrobWind_IMPL: frobnicator timed out", "3,7,5000,-;nvidia-nvswitch0: the frobnicator is askew",
    "[5.0] NVRM kfrobWind_IMPL: frobnicator timed out",
])
def test_an_error_that_is_not_known_is_counted_and_quoted_and_never_fails(gpuward, line):
    [found] = findings(gpuward, (line + "\n") * 50)
    assert (found["verdict"], found["rule"], found["value"]) == ("warn", "unclassified", 50)
    assert found["message"].count("frobnicator") == 1


HEALTHY = [(level, PREFIX + text) for level, text in [
    (4, "Direct firmware load for amdgpu/psp_13_0_6_cap.bin failed with error -2"),
    (3, "firmware: failed to load amdgpu/gc_11_0_0_mes_2.bin (-2)"),
    (6, "RAS: optional ras ta ucode is not available"),
    (4, "psp gfx command LOAD_TA(0x1) failed and response status is (0x7)"),
    (3, "Secure display: Generic Failure."),
    (3, "[drm] *ERROR* dc_dmub_srv_log_diagnostic_data: DMCUB error - collecting diagnostic data"),
    (3, "[drm] *ERROR* No EDID read."),
    (6, "[drm] Cannot find any crtc or sizes"),
    (6, "[drm] REG_WAIT timeout 1us * 10 tries - optc1_wait_for_state line:839"),
    (6, "BAR 0: failed to assign [mem size 0x1000000000 64bit pref]"),
    (4, "RAS records:0 exceeds 90% of threshold:0"),
    (4, "Saved bad pages 1 reaches threshold value 0"),
    (6, "RAS INFO: ras initialized successfully, hardware ability[7fff] ras_mask[7fff]"),
]] + [
    (6, "amdgpu: debug: soft reset for GPU recovery disabled"),
    (3, "amdgpu: init_user_pages: Failed to get user pages: -14"),
    (3, "[drm:amdgpu_cs_ioctl [amdgpu]] *ERROR* Failed to initialize parser -125!"),
    (3, "[drm:ast_load [ast]] *ERROR* failed"),
    (4, "NVRM: loading NVIDIA UNIX Open Kernel Module for x86_64  595.45.04"),
    (4, "NVRM: nvAssertFailedNoLog: Assertion failed: status == NV_OK @ client.c:42"),
    (4, "NVRM: nvCheckOkFailedNoLog: Check failed: Out of memory [NV_ERR_NO_MEMORY] (0x00000051)"),
    (4, "NVRM: objClInitPcieChipset: *** Chipset Setup Function Error!"),
    (5, "nvidia: module verification failed: signature and/or required key missing - tainting kernel"),
]


@pytest.mark.parametrize("form", ["{0},7,5000,-;{1}\n", "[    5.000000] {1}\n"])
def test_a_healthy_nodes_complaints_pass(gpuward, form):
    assert findings(gpuward, "".join(form.format(*line) for line in HEALTHY)) == []


@pytest.mark.parametrize("text", [
    PREFIX + "[gfxhub] page fault (src_id:0 ring:24)\n" + PREFIX + " in process HW CTF pid 7 thread SW CTF pid 7)",
    "[5.0] amdgpu: HW CTF[77]: segfault at 0 ip 1 sp 2 error 4 in GPU Recovery Failed[400000+1000]",
    "[5.0] amdgpu: HW CTF invoked oom-killer: gfp_mask=0xcc0",
    "Jan 07 14:25:56 n1 alice[77]: kernel: " + FAULT,
    "Jan 07 14:25:56 n1 alice[77]: " + FAULT,
    "11,12,5000,-;" + FAULT,
    "[5.0] python3: [5.0] " + FAULT,
    "Jan 07 14:25:56 n1 alice: [5.0] " + FAULT,
    "2025-01-21T04:41:44+0000 n1 alice: [5.0] " + FAULT,
    "[5.0] audit: type=1400 name=\"" + FAULT,
    XID + "13, pid=7, name=x Fatal y, Graphics Exception",
    "[5.0] " + PREFIX + " in process\n" + " " * 15 + "HW CTF pid 7 thread a pid 7",
    "user  :err   : [    5.000000] " + FAULT,
    "10.0.0.2: user:     err: [2026-12-31T12:00:00.1Z]: " + FAULT,
    "n1: Jan 07 14:25:56 n1 alice: " + FAULT,
    "Jan 07 14:25:56 n1 alice kernel: " + FAULT,
    "Jan 07 14:25:56 n1 kernel[77]: " + FAULT,
    "<11>1 2026-12-31T12:00:00Z n1 kernel - - - " + FAULT,
    "Thu 2026-12-31 12:00:00.000001 UTC [s=1f;i=2]\n    _TRANSPORT=syslog\n    MESSAGE=" + FAULT,
    "[5.0] process '/a kernel: " + FAULT + "' started with executable stack",
    "Jan 07 14:25:56 n1 alice[77]: x\n" + " " * 30 + "Jan 07 14:25:56 n1 kernel: " + FAULT,
    "[5.0] NVRM: failed[77]: segfault at 0 ip 1 sp 2 error 4 in fallen off the bus[400000+1000]",
])
def test_text_that_a_user_chose_condemns_no_gpu(gpuward, text):
    assert judge(gpuward, text)["verdict"] == "pass"


def test_the_operator_can_adjust_the_codes(gpuward, tmp_path):
    config = tmp_path / "config.toml"
    config.write_text('[checks.kernel-log]\nfail_xids = [13]\napplication_xids = [119]\nignore = ["reset(1)"]')
    for text, verdict in (XID + "13, x", "fail"), (XID + "119, x", "pass"), (FAULT, "pass"):
        assert judge(gpuward, text, "--config", config)["verdict"] == verdict


def test_a_process_named_after_ignored_words_hides_no_fault(gpuward, tmp_path):
    config = tmp_path / "config.toml"
    config.write_text('checks.kernel-log.ignore = ["known"]')
    assert judge(gpuward, XID + "48, pid=7, name=known, DBE", "--config", config)["verdict"] == "fail"


def test_an_old_fault_can_be_left_out(gpuward, tmp_path):
    for age, code in ("1m", 0), ("2m", 2):
        (tmp_path / "config.toml").write_text(f'checks.kernel-log.max_age = "{age}"')
        gpuward("demo", "--fault", "kernel-log", "--config", tmp_path / "config.toml", "check", code=code)


def test_a_file_that_is_no_log_is_unknown(gpuward):
    for text in ('{"MESSAGE": "x"}', "\x1f\x08\0\0binary", "dmesg: read kernel buffer failed: Operation not permitted",
                 "No journal files were found.\n-- No entries --\n", "", "\n", "sudo: a password is required",
                 "-- Journal begins at Mon 2026-12-28 08:00:00 UTC. --\n-- No entries --\n",
                 "ssh: connect to host n1 port 22: No route to host", "root:x:0:0:root:/root:/bin/bash\n"):
        assert judge(gpuward, text)["verdict"] == "unknown"
    gpuward("demo", "check", "--kernel-log", "/absent.log", code=3)


def test_without_kmsg_the_default_set_skips_it_and_says_so(gpuward, simulated):
    root = simulated("--node", "idle")
    (root / "dev/kmsg").unlink()
    assert "no /dev/kmsg" in gpuward("--root", root, "check").stdout
    gpuward("--root", root, "check", "kernel-log", code=3)


def test_this_machines_log_is_read_without_blocking(gpuward):
    try:
        os.close(os.open("/dev/kmsg", os.O_RDONLY | os.O_NONBLOCK))
    except OSError:
        pytest.skip("this machine's log is not ours to read")
    found = gpuward.json("check", "kernel-log", code=None)["results"]
    assert found and all(each["verdict"] != "unknown" or os.path.islink("/dev/kmsg") for each in found)


@pytest.mark.parametrize("message", [
    "NVRM: API mismatch: the client 'a.out' (pid 4242)\\x0aNVRM: has the version fallen off the bus, but this kernel",
    "NVRM: API mismatch: the client has the version RmInitAdapter failed, but",
    "NVRM: has the version fallen off the bus, but this kernel module has"])
def test_a_version_that_a_program_chose_condemns_nothing(gpuward, message):
    assert judge(gpuward, f"4,1,5000000,-;{message}\n")["verdict"] == "pass"


def test_firmware_that_was_only_busy_is_not_silent(gpuward):
    refusal = lines("SMU: I'm very busy for your command: index:8", "Failed to export SMU metrics table!")
    assert judge(gpuward, refusal * 5)["verdict"] == "pass"
    assert judge(gpuward, lines("Failed to export SMU metrics table!") * 5)["verdict"] == "warn"


@pytest.mark.parametrize("apart_s, verdict", [(600, "fail"), (86400, "warn")])
def test_silences_that_are_days_apart_do_not_add_up(gpuward, apart_s, verdict):
    log = "".join(f"[{100 + n * apart_s}.000000] {PREFIX}SMU: No response msg_reg: 3 resp_reg: 0\n" for n in range(4))
    assert judge(gpuward, log)["verdict"] == verdict


@pytest.mark.parametrize("log, verdict", [
    (lines("[drm] PCI error: detected callback, state(1)!!", prefix=""), "warn"),
    (lines("PCI error: detected callback, state(1)!!", "No support for XGMI hive yet...", prefix="[drm] "), "fail"),
    (lines("PCI error: detected callback!!", "pci_channel_io_normal: state(1)!!"), "warn"),
    (lines("PCI error: detected callback!!", "pci_channel_io_frozen: state(2)!!"), "fail"),
    (lines("PCI error: detected callback!!", "pci_channel_io_perm_failure: state(3)!!"), "fail")])
def test_a_pcie_error_fails_only_where_the_driver_cannot_carry_on(gpuward, log, verdict):
    assert judge(gpuward, log)["verdict"] == verdict


@pytest.mark.parametrize("message", ["FATAL: Failed to re-allocate BAR1.", "f: the PMU has halted",
                                     "f: NV_PGSP_FALCON_ECC_STATUS_UNCORRECTED_ERR_IMEM PENDING"])
def test_nvidias_grave_words_are_quoted(gpuward, message):
    assert [each["rule"] for each in findings(gpuward, f"4,1,5000000,-;NVRM: {message}\n")] == ["unclassified"]


def test_a_log_with_cr_line_ends_hides_no_fault(gpuward):
    assert judge(gpuward, f"[1.000000] usb 1-1: new device\r[2.000000] {FAULT}\r")["verdict"] == "fail"
