"""The program called as `health_checks` and `gcm`."""
import json
import re
import signal
import subprocess

import pytest
from hanging_file import hanging_file
from otlp_rig import Collector, attributes, decode
from process_rig import GIB, Node
from support import BINARY, wait_for
from test_collectives import LAUNCHER

RECORD_FIELDS = [
    "node",
    "cluster",
    "derived_cluster",
    "health_check",
    "type",
    "result",
    "_msg",
    "job_id",
    "start_time",
    "end_time",
]
ONE_PUSH = ["--once", "--push-interval", "1", "--collect-interval", "1", "--interval", "0"]


@pytest.fixture
def call(gpuward, tmp_path):
    """call("health_checks", ...) runs the link of that name in a scratch folder."""
    (tmp_path / "links").mkdir()
    for name in "health_checks", "gcm":
        (tmp_path / "links" / name).symlink_to(BINARY)

    def run(name, *words, root="", code=0, prefix=(), **variables):
        gpuward.path = tmp_path / "links" / name
        try:
            return gpuward(*words, env={"GPUWARD_ROOT": str(root), **variables}, code=code, cwd=tmp_path, prefix=prefix)
        finally:
            gpuward.path = BINARY

    return run


def printed_records(done):
    return [record for line in done.stdout.splitlines() if line.startswith("[{") for record in json.loads(line)]


@pytest.mark.parametrize(
    "kind, line",
    [
        ("prolog", ""),
        ("epilog", ""),
        ("nagios", "OK - amd smi\n"),
        ("app", "OK - amd smi. gpu_num check: exit_code: ExitCode.OK, node: 8 GPUs; the expected count is 8\n\n"),
    ],
)
def test_each_type_prints_its_status_line(call, simulated, tmp_path, kind, line):
    assert call("health_checks", "check-amd-smi", "c1", kind, "-c", "gpu_num", root=simulated()).stdout == line
    (log,) = (tmp_path / f"healthchecks/{kind}_logs").iterdir()
    assert re.match(rf"\[.*\] - \[INFO\] - \[{kind}\] - gpu_num check", log.read_text())


@pytest.mark.parametrize(
    "kind, command", [("idle", "check-amd-smi"), ("mi300x", "check-amd-smi"), ("nvidia", "check-nvidia-smi")]
)
def test_idle_nodes_pass_every_sub_check_in_gcms_order(call, simulated, kind, command):
    names = ["gpu_mem_usage", "gpu_temperature", "running_procs_and_kill", "running_procs", "clock_freq", "gpu_num"]
    done = call(
        "health_checks",
        command,
        "--sink=stdout",
        "c1",
        *(word for name in names for word in ("-c", name)),
        "nagios",
        "--gpu_temperature_threshold",
        "90",
        root=simulated("--node", kind, "--processes", "0"),
    )
    records, vendor = printed_records(done), command.split("-")[1]
    assert [record["health_check"] for record in records] == [
        f"{vendor} smi {suffix}"
        for suffix in ("gpu_num", "clock_freq", "running_procs", "running_procs_and_kill", "gpu_temp", "mem_usage")
    ]
    assert all(list(record) == RECORD_FIELDS and record["result"] == 0 for record in records)
    assert done.stdout.endswith(f"]\nOK - {vendor} smi\n")


@pytest.mark.parametrize(
    "kind, fault, words, where",
    [
        ("idle", "gpu-count", ["gpu_num"], "7 GPUs"),
        ("idle", "clocks", ["clock_freq"], "GPU 1"),
        ("idle", "temperature", ["gpu_temperature", "--gpu_temperature_threshold=90"], "GPU 3"),
        ("idle", "resetting", ["gpu_temperature", "--gpu_temperature_threshold=90"], "GPU 6: cannot read"),
        ("idle", "memory", ["gpu_mem_usage"], "GPU 6"),
        ("idle", "processes", ["running_procs"], "GPU 7"),
        ("idle", "processes", ["running_procs_and_kill", "--running_procs_retry_count=0"], "GPU 7"),
        ("nvidia", "ecc", ["ecc_uncorrected_volatile_total"], "GPU 5"),
        ("nvidia", "retired-pages", ["row_remap"], "GPU 6"),
        ("nvidia", "firmware", ["vbios_mismatch"], "GPU 4"),
    ],
)
def test_a_fault_is_critical_and_names_its_gpu(call, simulated, kind, fault, words, where):
    command = "check-nvidia-smi" if kind == "nvidia" else "check-amd-smi"
    done = call(
        "health_checks", command, "c1", "app", "-c", *words, root=simulated("--node", kind, "--fault", fault), code=2
    )
    assert done.stdout.startswith("CRITICAL - ") and where in done.stdout


def test_each_vendor_is_counted_alone_and_a_missing_one_is_critical(call, simulated):
    mixed = simulated("--node", "mixed")
    for command in "check-amd-smi", "check-nvidia-smi":
        done = call("health_checks", command, "c1", "app", "-c", "gpu_num", "--gpu_num=4", root=mixed)
        assert "include 4 of another vendor" in done.stdout
    done = call(
        "health_checks", "check-nvidia-smi", "c1", "nagios", "-c", "gpu_num", "--sink=stdout", root=simulated(), code=2
    )
    assert [record["health_check"] for record in printed_records(done)] == ["nvidia smi"]


def test_a_prolog_looks_only_at_the_jobs_gpus(call, gpuward, simulated):
    root = simulated("--node", "idle", "--fault", "processes")
    words = ["health_checks", "check-amd-smi", "c1", "prolog", "-c", "running_procs", "--sink=stdout"]
    call(*words, root=root)
    (record,) = printed_records(
        call(*words, root=root, SLURM_JOB_GPUS="0,1", ROCR_VISIBLE_DEVICES="7", SLURM_JOB_ID="12")
    )
    assert record["job_id"] == 12
    call(*words, root=root, SLURM_JOB_GPUS="6,7", code=2)
    call(*words, root=root, CUDA_VISIBLE_DEVICES=gpuward.json("--root", root)["gpus"][7]["uuid"], code=2)


def test_the_command_line_wins_over_the_config_file_and_kill_switches_over_both(call, simulated, tmp_path):
    root = simulated()
    (tmp_path / "config.toml").write_bytes(
        b'\xef\xbb\xbf[health_checks.check-amd-smi]\r\ncluster = "c9"\r\ntype = "nagios"\r\nodd = 1\r\ngpu_num = 7\r\n'
        b'check = ["gpu_num", "running_procs"]\r\nsink = "file"\r\nsink_opts = ["file_path=out/records"]\r\n'
    )
    (tmp_path / "off.toml").write_text("[HealthChecksFeatures]\ndisable_amd_smi_running_procs = true\n")
    words = ["health_checks", "--config", "config.toml", "--features-config=off.toml", "check-amd-smi"]
    assert call(*words, root=root, code=2).stdout == "CRITICAL - amd smi\n"
    count, processes = map(json.loads, (tmp_path / "out/records").read_text().splitlines())
    assert (count["int"], count["normal"]["cluster"], count["tags"]) == ({"result": 2, "job_id": 0}, "c9", {})
    assert processes["normal"]["_msg"] == "amd smi running_procs is disabled by killswitch."
    assert list(processes["double"]) == ["start_time", "end_time"]
    call(*words, "--gpu_num", "8", root=root)
    (tmp_path / "off.toml").write_text("[HealthChecksFeatures]\ndisable_amd_smi = true\n")
    assert call(*words, "--sink=stdout", "--verbose-out", root=root).stdout == (
        "OK - amd smi. amd smi is disabled by killswitch.\n"
    )


@pytest.mark.parametrize(
    "words, hint",
    [
        (["c1", "Prolog", "-c", "gpu_num"], "prolog, epilog"),
        (["c1", "app"], "--check"),
        (["c1"], "type is missing"),
        (["c1", "app", "-c", "row_remap"], "not one of"),
        (["c1", "app", "-c", "gpu_temperature"], "threshold"),
        (["c1", "app", "-c", "gpu_num", "--gpu_num", "x"], "whole number"),
        (["c1", "app", "-c", "gpu_num", "--running_procs_force_kill", "t yes"], "true or false"),
    ],
)
def test_wrong_usage_is_unknown_and_not_a_verdict(call, words, hint):
    assert hint in call("health_checks", "check-amd-smi", *words, code=3).stderr


def test_a_bad_sink_does_not_replace_the_verdict(call, simulated):
    done = call("health_checks", "check-amd-smi", "c1", "nagios", "-c", "gpu_num", "--sink", "otel", root=simulated())
    assert done.stdout == "OK - amd smi\n" and "otel_endpoint" in done.stderr


def test_messages_start_as_gcms_do(call, simulated):
    prefixes = {"running_procs_and_kill": "running_procs", "gpu_mem_usage": "mem_usage",
                "gpu_retired_pages": "gpu_retired_pages",
                "ecc_uncorrected_volatile_total": "ecc_uncorrected_volatile_total",
                "ecc_corrected_volatile_total": "ecc_corrected_volatile_total", "vbios_mismatch": "vbios mismatch"}
    done = call("health_checks", "check-nvidia-smi", "c1", "app", "--sink=stdout", *(f"-c{name}" for name in prefixes),
                root=simulated("--node", "nvidia", "--processes", "0"), code=None)
    assert [record["_msg"].split(" check: ")[0] for record in printed_records(done)] == list(prefixes.values())


@pytest.mark.parametrize("words", [["-c", "gpu_num", "-c", "clock_policy", "--its-option=1"], ["--check=clock_policy"],
                                   []])
def test_a_sub_check_that_we_lack_goes_to_the_real_gcm(call, tmp_path, words):
    (tmp_path / "gcm.toml").write_text('[health_checks.check-nvidia-smi]\ncheck = ["clock_policy"]\n')
    words = ["--config=gcm.toml", "check-nvidia-smi", "c1", "app", *words]
    assert "'clock_policy' is not one of" in call("health_checks", *words, code=3, PATH=str(tmp_path)).stderr
    (tmp_path / "health_checks").write_text('#!/bin/sh\necho "$@"; exit 1\n')
    (tmp_path / "health_checks").chmod(0o755)
    assert call("health_checks", *words, code=1, PATH=str(tmp_path)).stdout.split() == words


def test_other_checks_go_to_the_real_gcm(call, tmp_path):
    links, real = tmp_path / "links", tmp_path / "real/health_checks"
    assert (
        "not one of GCM's GPU commands"
        in call("health_checks", "check-ib", "c1", "app", code=3, PATH=str(links)).stderr
    )
    real.parent.mkdir()
    real.write_text('#!/bin/sh\necho real "$@"; exit 1\n')
    real.chmod(0o755)
    assert (
        call("health_checks", "-d", "check-ib", "-x", code=1, PATH=f"{links}:{real.parent}").stdout
        == "real -d check-ib -x\n"
    )
    (tmp_path / "own.toml").write_text(f'gcm_folder = "{real.parent}"\n')
    call("health_checks", "check-ib", code=1, PATH=str(links), GPUWARD_CONFIG=str(tmp_path / "own.toml"))
    (tmp_path / "own.toml").write_text(f'gcm_foldr = "{real.parent}"\n')
    done = call("health_checks", "check-ib", code=3, PATH=str(links), GPUWARD_CONFIG=str(tmp_path / "own.toml"))
    assert "own.toml:1" in done.stderr


@pytest.mark.parametrize(
    "faults, code, lowest", [("", 0, 200), ("sluggish:n3", 1, 170), ("slow:n3", 2, 100), ("wrong:n3", 2, 200)]
)
def test_check_rccl_names_the_bad_node(call, tmp_path, faults, code, lowest):
    launcher = tmp_path / "mpirun"
    launcher.write_text(LAUNCHER)
    launcher.chmod(0o755)
    done = call(
        "health_checks",
        "check-rccl",
        "c1",
        "nagios",
        "--pairwise-quick",
        "--hostlist",
        "n[1-6]",
        "-p",
        "all_reduce",
        "--rccl-tdir",
        "/tests",
        "--critical-threshold",
        "150",
        "--warn-threshold",
        "180",
        "--mpi-binpath",
        launcher,
        "--sink",
        "stdout",
        FAULTS=faults,
        code=code,
    )
    (record,) = printed_records(done)
    assert (record["health_check"], record["result"], record["bandwidth_gbps"]) == ("rccl-tests", code, lowest)
    assert record["_msg"].startswith(f"Exit Code {code}: {'n3: ' if faults else ''}")
    assert done.stdout.index("Avg bus bandwidth") < done.stdout.index(" - rccl-tests\n")


def test_check_nccl_passes_gcms_options_as_words(call, tmp_path):
    launcher = tmp_path / "mpirun"
    launcher.write_text('#!/bin/sh\nprintf "%s\\n" "$@" >"$0.words"\n')
    launcher.chmod(0o755)
    call(
        "health_checks",
        "check-nccl",
        "c1",
        "app",
        "--hostlist=h1",
        "--op=alltoall",
        "--nccl-tdir",
        "/a b;c",
        "-x",
        "A=$B",
        "--critical-threshold=1",
        "--mpi-binpath",
        launcher,
        "--gpus-per-node=4",
        code=None,
    )
    assert "|".join((tmp_path / "mpirun.words").read_text().splitlines()) == (
        "--host|h1:4|-np|4|-x|A=$B|-x|NCCL_P2P_DISABLE=1|-x|NCCL_SHM_DISABLE=1|-mca|coll_hcoll_enable|0|--bind-to|numa|"
        "/a b;c/alltoall_perf|-g|1|-b|32M|-e|1G|-f|2"
    )


def test_gpus_per_node_counts_processes_whatever_each_takes(call, tmp_path):
    launcher = tmp_path / "mpirun"
    launcher.write_text('#!/bin/sh\necho "$@" >"$0.words"\n')
    launcher.chmod(0o755)
    call("health_checks", "check-rccl", "c1", "app", "--hostlist=h1", "--op=alltoall", "--rccl-tdir=/tests",
         "--critical-threshold=1", "--mpi-binpath", launcher, "--gpus-per-node=2", "--rccl-topts", "-g 4", code=3)
    assert (tmp_path / "mpirun.words").read_text().startswith("--host h1:2 -np 2 ")


@pytest.mark.parametrize("kind, command", [("mi210", "rocm_monitor"), ("nvidia", "nvml_monitor")])
def test_the_monitor_publishes_gcms_records(call, gpuward, simulated, kind, command):
    root = simulated("--node", kind)
    gpus = gpuward.json("--root", root)["gpus"]
    *logs, metrics = map(json.loads, call("gcm", command, *ONE_PUSH, root=root).stdout.splitlines())
    for gpu, (log,), metric in zip(gpus, logs, metrics[:-1], strict=True):
        assert log["gpu_id"] == metric["gpu_index"] == gpu["index"]
        assert log["power_draw"] == metric["power_draw"] == round(gpu["power_w"] * 1000)
        assert (log["gpu_util"], log["temperature"]) == (gpu["busy_percent"], int(gpu["temperature_c"]))
        assert ("retired_pages_count_single_bit" in log) == (gpu["retired_pages_correctable"] is not None)
    loads = [gpu["busy_percent"] for gpu in gpus]
    assert (metrics[-1]["min_gpu_util"], metrics[-1]["avg_gpu_util"]) == (min(loads), sum(loads) / len(loads))


def test_the_monitor_takes_jobs_from_cgroups_and_keeps_each_of_a_shared_gpu(call, gpuward, simulated):
    node = Node(gpuward, simulated("--node", "idle"))
    claim = {"SLURM_JOB_ID": 7, "SLURM_JOB_NAME": "train", "SLURM_JOB_GPUS": "0,1", "SLURM_CPUS_ON_NODE": 8}
    for pid, gpu, job in (501, 0, 7), (502, 0, 8), (503, 1, None):
        where = {"cgroup": f"/system.slice/slurmstepd.scope/job_{job}/step_0/user/task_0"} if job else {}
        node.task(pid, fds=node.runtime(pid * 10), environment=claim, **where)
        node.record(pid, memory={gpu: GIB})
    shared, forged, *_ = map(json.loads, call("gcm", "rocm_monitor", *ONE_PUSH, root=node.root).stdout.splitlines())
    assert [(log["job_id"], log.get("job_name"), log.get("job_cpus_per_gpu")) for log in shared + forged] == [
        (7, "train", 4.0),
        (8, None, None),
        (-1, None, None),
    ]


def test_an_environment_that_hangs_costs_only_its_own_jobs_name(call, gpuward, simulated):
    node = Node(gpuward, simulated("--node", "idle"))
    for pid, job, gpus in (501, 7, [0, 2]), (502, 8, [1]):
        node.task(pid, fds=node.runtime(pid * 10), environment={"SLURM_JOB_ID": job, "SLURM_JOB_NAME": "train"},
                  cgroup=f"/system.slice/slurmstepd.scope/job_{job}/step_0/user/task_0")
        node.record(pid, memory=dict.fromkeys(gpus, GIB))
    with hanging_file(node.root / "proc/501/environ") as hang:
        lines = call("gcm", "rocm_monitor", *ONE_PUSH, root=node.root, prefix=hang.prefix).stdout.splitlines()
        assert hang.reads == 1
    logs = [json.loads(line)[0] for line in lines[:3]]
    assert [(log["job_id"], log.get("job_name")) for log in logs] == [(7, None), (8, "train"), (7, None)]


def test_the_monitor_publishes_its_window_when_it_is_stopped(call, gpuward, simulated, tmp_path):
    environment = {**gpuward.environment, "GPUWARD_ROOT": str(simulated())}
    words = [
        "rocm_monitor",
        "--collect-interval=1",
        "--push-interval=1",
        "--interval=900",
        "--sink=file",
        "-o",
        "file_path=out",
    ]
    with subprocess.Popen([tmp_path / "links/gcm", *words], env=environment, cwd=tmp_path) as monitor:
        try:
            wait_for(lambda: (tmp_path / "out").exists() and "max_gpu_util" in (tmp_path / "out").read_text())
        finally:
            monitor.send_signal(signal.SIGTERM)
    assert monitor.returncode == 0
    assert len((tmp_path / "out").read_text().splitlines()) % (8 + 8 + 1) == 0


def test_the_otel_sink_sends_each_record_once_and_keeps_gpus_apart(call, simulated):
    root = simulated()
    with Collector().open() as collector:
        options = [
            "--sink=otel",
            "-o",
            f"otel_endpoint={collector.url}",
            "-o",
            "log_resource_attributes={'site': 'a, b'}",
        ]
        call(
            "health_checks",
            "check-amd-smi",
            "c1",
            "app",
            "-c",
            "gpu_num",
            "-c",
            "clock_freq",
            *options,
            root=root,
            OTEL_EXPORTER_OTLP_TIMEOUT="60",
        )
        pushes = decode(collector.accepted("logs"))
        assert [attributes(entry)["health_check"] for _, entries in pushes for entry in entries] == [
            "amd smi gpu_num",
            "amd smi clock_freq",
        ]
        assert pushes[0][0] == {"site": "a, b", "service.name": "gcm"}
        call("gcm", "rocm_monitor", *ONE_PUSH, *options, "-o", "otel_timeout=60", root=root)
        ((_, metrics),) = decode(collector.accepted("metrics"))
    points = {metric["name"]: metric["gauge"]["dataPoints"] for metric in metrics}
    assert [attributes(point)["gpu_index"] for point in points["gpu_util"]] == list(range(8))
    assert "gpu_index" not in points and len(points["min_gpu_util"]) == 1
