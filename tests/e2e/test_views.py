"""status, ps, ids, topo and query, as people and scripts read them."""
import csv
import io
import json
import os
import re
import subprocess

import pytest
from hanging_file import hanging_file
from process_rig import GIB, MIB, Node
from support import wait_for
from terminal_rig import terminal

GPU_KEYS = """index id vendor vendor_index source name state pci partition uuid kfd_node render_minor hip_index
    memory_total_bytes memory_used_bytes memory_unattributed_bytes device_memory_total_bytes device_memory_used_bytes
    busy_percent temperature_c temperature_edge_c temperature_junction_c temperature_memory_c power_w power_cap_w
    core_clock_mhz memory_clock_mhz ecc_correctable ecc_uncorrectable retired_pages fan_rpm missing""".split()
PROCESS_KEYS = "pid local_pid alive name uid user slurm_job slurm_step pod_uid container_id gpus missing".split()
WITHOUT_PRIVILEGE = ["setpriv", "--bounding-set=-all"] * (os.geteuid() == 0)
MANY_FAULTS = [word for fault in ("contexts", "memory", "dead-process", "denied", "resetting")
               for word in ("--fault", fault)]


@pytest.fixture
def node(gpuward, simulated):
    return Node(gpuward, simulated("--node", "idle"))


def rows_of(done):
    return list(csv.DictReader(io.StringIO(done.stdout)))


def line_with(text, fragment):
    return next(line for line in text.splitlines() if fragment in line)


def truth_of(root):
    return json.loads((root / "truth.json").read_text())


def test_status_json_has_the_promised_keys_and_a_reason_for_each_null(gpuward):
    status = gpuward.json("demo", "status")
    assert status["schema"] == 1 and status["simulated"] and status["errors"] == [] and status["processes_complete"]
    for gpu in status["gpus"]:
        assert set(GPU_KEYS) <= set(gpu)
        assert {key for key, value in gpu.items() if value is None} - {"partition"} == set(gpu["missing"])
    assert status["processes"]
    for process in status["processes"]:
        assert set(PROCESS_KEYS) <= set(process) and "command" not in process
        assert process["missing"] == {}
        assert {"index", "memory_bytes", "queues", "stray"} <= set(process["gpus"][0])


@pytest.mark.parametrize("options", [["--node", "mi300x-cpx"], ["--node", "apu"], ["--node", "radeon"], MANY_FAULTS],
                         ids=["partitions", "apu", "radeon", "faults"])
def test_tables_fit_80_columns(gpuward, options):
    for command in ("status", "ps", "ids", "topo"):
        text = re.sub("\x1b\\[[0-9;]*m", "", gpuward("demo", *options, command, "--color", "always").stdout)
        assert 0 < max(map(len, text.splitlines())) <= 80, text


def test_wider_terminals_show_more(gpuward):
    assert "0000:03:00.0" not in gpuward("demo").stdout and "COMMAND" not in gpuward("demo", "ps").stdout
    assert "0000:03:00.0" in gpuward("demo", env={"COLUMNS": "140"}).stdout
    assert "COMMAND" in gpuward("demo", "ps", env={"COLUMNS": "140"}).stdout


def test_bars_and_colour_are_for_terminals(gpuward):
    piped = gpuward("demo", env={"LC_ALL": "C.UTF-8"}).stdout
    assert piped.isascii() and "\x1b" not in piped and "#" not in piped and "(simulated)" in piped
    with terminal([gpuward.path, "demo"], gpuward.environment) as shown:
        shown.shows("■■■", "└", "°C")
        assert "\x1b[32m" in shown.screen("-e")
    with terminal([gpuward.path, "demo"], {**gpuward.environment, "NO_COLOR": "1"}, locale="C") as shown:
        assert shown.shows("###").isascii() and "\x1b" not in shown.screen("-e")


def test_status_names_each_holders_job_pod_or_container(gpuward):
    text = gpuward("demo").stdout
    for process in gpuward.json("demo", "status")["processes"]:
        line = line_with(text, f" {process['pid']} ")
        owner = process["slurm_job"] or (process["pod_uid"] or "")[:8] or (process["container_id"] or "")[:12]
        assert process["user"] in line and owner in line
        assert process["name"] in line or process["name"] == "python3"


def test_status_names_pythons_script_and_none_of_its_arguments(node):
    for pid, name, command in [(100, "python3", "python3\0-u\0/home/al/sweep_3.py\0--token=SECRET\0"),
                               (101, "python3", "python3\0-c\0SECRET\0"), (102, "gmx", "gmx\0SECRET\0")]:
        node.record(pid, {0: GIB})
        node.task(pid, name, command=command)
    text = node.gpuward("--root", node.root).stdout
    assert [line_with(text, f" {pid} ").split()[2] for pid in (100, 101, 102)] == ["sweep_3.py", "python3", "gmx"]
    assert node.gpuward("--root", node.root, "ps", "-o", "script", "--format", "csv").stdout.split()[1] == "sweep_3.py"
    exported = node.gpuward("--root", node.root, "status", "--json").stdout
    assert "SECRET" not in text + exported and "sweep_3" not in exported


def test_status_names_a_stuck_process_by_its_interpreter_and_the_others_by_their_scripts(node):
    for pid in 100, 200:
        node.record(pid, {0: GIB})
        node.task(pid)
    with hanging_file(node.root / "proc/100/cmdline") as hang:
        done = node.gpuward("--root", node.root, "--read-timeout", 10, prefix=hang.prefix)
    assert "python3" in line_with(done.stdout, " 100 ") and "train.py" in line_with(done.stdout, " 200 ")
    assert "gave up" not in done.stderr


def test_a_denied_gpu_does_not_look_empty(gpuward, tmp_path):
    denied = "demo", "--fault", "denied"
    assert "57.6 GiB in use: by no process that you can see" in gpuward(*denied).stdout
    for command in "status", "ps":
        assert gpuward.json(*denied, command)["processes_complete"] is False
        assert gpuward.json(*denied, command, "--gpus", "0-4")["processes_complete"] is True
    gpuward(*denied, "monitor", "--once", "--textfile", tmp_path / "gpu.prom")
    metrics = (tmp_path / "gpu.prom").read_text()
    assert "gpuward_processes_complete 0" in metrics and metrics.count("gpuward_gpu_processes{") == 7


def test_hidden_processes_are_mentioned_only_where_they_could_hold_memory(gpuward, simulated):
    def status_without_root(*options):
        node = Node(gpuward, simulated("--node", "idle", *options))
        node.task(100, uid=0)
        (node.root / "proc/100/fd").chmod(0)
        return gpuward("--root", node.root, prefix=WITHOUT_PRIVILEGE).stdout
    assert "hidden" not in status_without_root()
    assert "Some processes may be hidden" in status_without_root("--fault", "memory")


def test_a_gpu_that_is_being_reset_is_one_finding_for_people(gpuward):
    resetting = "demo", "--fault", "resetting", "check"
    (line,) = re.findall(r"^UNKNOWN .*", gpuward(*resetting, code=3).stdout, re.M)
    assert "is being reset, which leaves temperature, clocks, throttle, ecc, pcie, links unknown" in line
    unknown = [each for each in gpuward.json(*resetting, code=3)["results"] if each["verdict"] == "unknown"]
    assert [each["check"] for each in unknown if each.get("explained_by") != "responsive"] == ["responsive"]
    assert "cannot read its ECC counters" in gpuward(*resetting, "ecc", code=3).stdout


def test_help_groups_the_commands_by_question_and_leads_with_a_commands_own_options(gpuward):
    groups = re.findall(r"^(\S.*\?)\n((?:  .*\n)+)", gpuward("--help").stdout, re.M)
    commands = {question: re.findall(r"^  (\w+)  ", lines, re.M) for question, lines in groups}
    assert commands["Who is on each GPU?"][:3] == ["status", "top", "ps"] and max(map(len, commands.values())) <= 7
    text = gpuward("check", "--help").stdout
    assert text.index("--idle") < text.index("Examples:") < text.index("--read-timeout")


def test_stray_contexts_are_named_with_their_main_gpu_and_the_memory_wasted(node):
    for rank in range(8):
        node.record(100 + rank, {0: 871 * MIB, rank: 26167 * MIB})
        node.task(100 + rank)
    text = node.gpuward("--root", node.root).stdout
    assert "6097 MiB of GPU 0 is wasted by 7 processes" in text
    for rank in range(1, 8):
        assert f"stray, main GPU {rank}" in line_with(text, f" {100 + rank} ")
    assert "stray" not in line_with(text, " 100 ")


def test_faults_are_shown_for_what_they_are(gpuward):
    text = gpuward("demo", *MANY_FAULTS, "--fault", "responsive", "--read-timeout", 3).stdout
    for index, state in [(2, "unresponsive"), (5, "denied"), (6, "resetting")]:
        assert re.search(rf"^  {index} .* {state}[^%]*$", text, re.M)
    assert "45.0 GiB unattributed" in text and re.search(r"GiB +dead$", text, re.M) and "kept by PID" in text
    assert "asleep" in gpuward("demo", "--node", "radeon").stdout


def test_a_missing_reading_is_not_a_zero(node):
    (node.root / "sys/bus/pci/devices" / node.gpus[1]["pci"] / "mem_info_vram_used").write_text("garbage")
    assert "invalid/64 GiB" in node.gpuward("--root", node.root, "status", "-g", 1).stdout
    query = ["--root", node.root, "query", "index,memory_used_bytes", "-g", 1]
    assert node.gpuward(*query, "--no-header").stdout == "1,\n"
    assert node.gpuward.json(*query)["gpus"] == [
        {"index": 1, "memory_used_bytes": None, "missing": {"memory_used_bytes": "invalid"}}]


def test_a_host_pid_in_a_container_is_marked_and_borrows_no_name(node):
    node.record(28290, {0: 1012 * MIB})
    node.task(28290, name="innocent")
    node.enter_container()
    for command in ("status", "ps"):
        line = line_with(node.gpuward("--root", node.root, command).stdout, "28290")
        assert "host PID" in line and "1012 MiB" in line and "innocent" not in line


def test_partitions_fold_under_their_device_which_counts_once(gpuward, stand_in):
    root = stand_in("mi300-cpx")
    devices = {gpu["pci"]: gpu for gpu in truth_of(root)["gpus"]}.values()
    text = gpuward("--root", root).stdout
    watts = sum(each["power_w"] for each in devices)
    gibibytes = sum(each["device_vram_total"] for each in devices) / GIB
    assert f"63 GPUs on {len(devices)} devices" in text and f" {watts:.0f} W" in text.splitlines()[0]
    assert float(re.search(r"/([\d.]+) GiB", text)[1]) == pytest.approx(gibibytes, abs=0.1)
    assert len(re.findall(r" W$", text, re.M)) == len(devices) + 1 and len(text.splitlines()) < 63


def test_an_apu_shows_vram_and_gtt_apart(gpuward):
    text = gpuward("demo", "--node", "apu").stdout
    assert re.search(r"VRAM \d+/2048 MiB", text) and re.search(r"shares system memory +GTT [\d.]+/30 GiB", text)
    assert "32 GiB" not in text


def test_a_crowded_gpu_lists_its_largest_processes_and_sums_the_rest(node):
    for pid in range(100, 140):
        node.record(pid, {0: pid * MIB})
        node.task(pid)
    text = node.gpuward("--root", node.root).stdout
    assert " 139 " in text and "and 16 more with 1.7 GiB: see gpuward ps --gpus 0000:03:00.0\n" in text


def test_hostile_names_stay_text(node):
    names = [b"\x1b[2J\x1b]0;x\x07", b'a"b,c\nd\re', b"\xff\xfe\xc3", b"=cmd|'/c x'!A1", b" @SUM(1)",
             "\u202e模型".encode()]
    for pid, name in enumerate(names, 100):
        node.record(pid, {0: GIB})
        node.task(pid, name=name, command="\x1b[31m\0two\nlines\0")
    for words in (["status"], ["ps"], ["ps", "-o", "pid,name,command"], ["ps", "--format=csv"],
                  ["query", "--query-compute-apps=pid,name,used_memory"]):
        text = node.gpuward("--root", node.root, *words).stdout
        assert not re.search("[\0-\t\x0b-\x1f\x7f-\x9f\u202e]", text)
        assert len(re.findall(r"^[ 0,]*10\d\b", text, re.M)) == len(names), text
    rows = rows_of(node.gpuward("--root", node.root, "ps", "--format=csv", "-o", "pid,name,memory"))
    assert [row["memory_bytes"] for row in rows] == [str(GIB)] * len(names)
    assert not any(row["name"].lstrip().startswith(tuple("=+-@")) for row in rows)
    assert node.processes()[101]["name"] == 'a"b,c\nd\re'


@pytest.mark.parametrize("command", [["status"], ["ps"], ["ids"], ["topo"], ["query", "index"]], ids=lambda c: c[0])
def test_no_gpu_is_one_line_and_still_a_document(gpuward, tmp_path, command):
    for folder in ("sys", "proc", "dev"):
        (tmp_path / folder).mkdir()
    done = gpuward("--root", tmp_path, *command, code=1)
    assert done.stdout == "" and len(done.stderr.splitlines()) == 1 and "looked for" in done.stderr
    assert "looked for" in gpuward.json("--root", tmp_path, *command, code=1)["errors"][0]


def test_ps_has_a_row_for_each_process_on_each_gpu_and_filters_them(gpuward, stand_in):
    root = stand_in("mi210")
    truth = truth_of(root)
    index_of = {gpu["index"]: place for place, gpu in enumerate(sorted(truth["gpus"], key=lambda gpu: gpu["pci"]))}
    uses = [(process, index_of[use["index"]], use["vram"]) for process in truth["processes"] for use in process["gpus"]
            if use["vram"] or use["queues"]]

    def agrees(words, keep):
        rows = rows_of(gpuward("--root", root, "ps", "--format=csv", *words))
        wanted = sorted((gpu, process["pid"], size) for process, gpu, size in uses if keep(process, gpu))
        return wanted and [(int(row["index"]), int(row["pid"]), int(row["memory_bytes"])) for row in rows] == wanted

    one, its_gpu, _ = next(use for use in uses if use[0]["kind"] == "slurm")
    assert agrees([], lambda process, gpu: True)
    assert agrees(["--gpus", its_gpu], lambda process, gpu: gpu == its_gpu)
    assert agrees(["--job", one["slurm_job"]], lambda process, gpu: process.get("slurm_job") == one["slurm_job"])
    assert agrees(["--user", one["uid"]], lambda process, gpu: process["uid"] == one["uid"])
    assert agrees(["--pid", f"{one['pid']},1"], lambda process, gpu: process is one)
    everyone = gpuward.json("--root", root, "ps", "--all")["processes"]
    assert {process["pid"] for process in everyone} == {process["pid"] for process in truth["processes"]}


def test_ps_sorts_amounts_largest_first_and_prints_only_what_is_named(gpuward):
    def column(order, field):
        return [row[field] for row in rows_of(gpuward("demo", "ps", "--format=csv", "--sort", order))]
    sizes = sorted(map(int, column("pid", "memory_bytes")))
    assert list(map(int, column("+memory", "memory_bytes"))) == sizes
    assert list(map(int, column("memory", "memory_bytes"))) == sizes[::-1]
    jobs = column("-job", "slurm_job")
    assert jobs == sorted(jobs, reverse=True) and jobs[-1] == ""
    on_two_gpus = gpuward("demo", "--fault", "contexts", "ps", "-o", "pid", "--no-header", "-u", "alice").stdout.split()
    assert len(on_two_gpus) == len(set(map(int, on_two_gpus))) == 4
    assert "train" in gpuward.json("demo", "ps", "-o", "+command")["processes"][0]["command"]


def test_ids_shows_that_hip_numbers_differ_and_follow_the_environment(gpuward, stand_in):
    root = stand_in("mi210")
    lines = gpuward("--root", root, "ids").stdout.splitlines()
    rows = {row["ID"]: row for row in (dict(zip(lines[0].split(), line.split())) for line in lines[1:])}
    for gpu in truth_of(root)["gpus"]:
        row = rows[gpu["pci"]]
        assert (row["HIP"], row["NODE"], row["CARD"], row["FILE"]) == (
            str(gpu["index"]), str(gpu["node"]), f"card{gpu['card']}", f"renderD{gpu['render_minor']}")
    hidden = gpuward.json("--root", root, "ids", env={"HIP_VISIBLE_DEVICES": "3"})["gpus"]
    assert [gpu["hip_index"] for gpu in hidden if gpu["hip_index"] is not None] == [0]


def test_topo_links_gpus_of_one_hive_by_xgmi(gpuward, stand_in):
    root = stand_in("mi210")
    hive = {gpu["pci"]: gpu["hive_id"] for gpu in truth_of(root)["gpus"]}
    topology = gpuward.json("--root", root, "topo")
    fabric = {(link["from_id"], link["to_id"]) for link in topology["links"] if link["kind"] == "xgmi"}
    assert fabric == {(a, b) for a in hive for b in hive if a != b and hive[a] == hive[b]}
    matrix = gpuward("--root", root, "topo").stdout.split("\n\n")[0]
    assert matrix.count("XGMI") == len(fabric)


def test_topo_tells_unread_links_from_none(gpuward):
    assert gpuward.json("demo", "topo")["links_complete"]
    denied = gpuward.json("demo", "--fault", "denied", "topo")
    assert not denied["links_complete"] and 5 not in {link["from"] for link in denied["links"]}


def test_query_knows_every_listed_field_and_agrees_with_status(gpuward, simulated):
    root = simulated()
    names = [field["name"] for field in gpuward.json("query", "--list")["fields"]]
    assert [line.split()[0] for line in gpuward("query", "--list").stdout.splitlines()] == names
    status = gpuward.json("--root", root, "status", "--gpus", 5)["gpus"][0]
    for name in names:  # each alone, so that none leans on what another reads
        assert gpuward.json("--root", root, "query", name, "--gpus", 5)["gpus"][0][name] == status[name], name


def test_query_loops_with_one_header_and_ends_when_nobody_reads(gpuward):
    rows = rows_of(gpuward("demo", "query", "time, Index", "busy_percent", "-g", "1,0", "--loop", 0.01, "--count", 3))
    assert [row["index"] for row in rows] == ["1", "0"] * 3 and rows[0]["time"] < rows[-1]["time"]
    with subprocess.Popen([gpuward.path, "demo", "query", "index", "--loop", "0.01", "--json"], stdout=subprocess.PIPE,
                          env=gpuward.environment, restore_signals=False) as loop:
        assert len(json.loads(loop.stdout.readline())["gpus"]) == 8
        loop.stdout.close()
        wait_for(lambda: loop.poll() is not None, "the loop to end")


@pytest.mark.parametrize("words, message", [
    (["query"], "name the fields"), (["query", "power_ww"], "power_w"),
    (["query", "index", "--loop", "0"], "more than 0"),
    (["query", "index", "--format", "xml"], "xml"), (["ps", "-o", "nmae"], "name"), (["ps", "--pid", "x"], "'x'"),
    (["ps", "--job", ""], "empty"), (["ps", "--sort", "size"], "size"), (["status", "--gpus", "9"], "9")])
def test_wrong_usage_names_its_cause(gpuward, words, message):
    done = gpuward("demo", *words, code=2)
    assert message in done.stderr and done.stdout == ""


@pytest.mark.parametrize("kind", ["nvidia", "nvidia-mig", "mixed"])
def test_ids_never_cuts_a_uuid(gpuward, kind):
    words = ["demo", "--node", kind, "ids"]
    uuids = [gpu["uuid"] for gpu in gpuward.json(*words)["gpus"]]
    assert [line.split()[-1] for line in gpuward(*words).stdout.splitlines()[1:]] == uuids


def test_demo_takes_gpus_as_the_bare_program_does(gpuward):
    for command in [], ["ids"]:
        assert [gpu["index"] for gpu in gpuward.json("demo", "-g", "1,3", *command)["gpus"]] == [1, 3]


def test_a_field_of_nvidia_smi_points_to_its_option(gpuward):
    assert "--query-gpu=" in gpuward("demo", "query", "index,memory.used", code=2).stderr


def test_a_root_may_hold_a_file_named_as_the_program(gpuward, simulated):
    root = simulated()
    (root / "gpuward").write_text("")
    assert gpuward.json("--root", root)["errors"] == []


def test_the_links_help_has_no_empty_summary(gpuward):
    assert "\n\n\n" not in gpuward("nvidia-smi", "--help").stdout


@pytest.mark.parametrize("device", [2, 7], ids=["beside work", "otherwise empty"])
def test_no_partition_is_free_while_its_device_is_full_of_memory_without_an_owner(gpuward, simulated, device):
    root = simulated("--node", "mi300x-cpx")
    on_it = "--root", root, "--gpus", gpuward.json("--root", root, "status")["gpus"][8 * device]["pci"]
    assert "free: none" not in gpuward("status", *on_it).stdout
    (root / "sys/bus/pci/devices" / on_it[-1] / "mem_info_vram_used").write_text(f"{186 * GIB}\n")
    (root / "proc/100/fd").mkdir(mode=0, parents=True)
    text = gpuward("status", *on_it, prefix=WITHOUT_PRIVILEGE).stdout
    assert "free: none" in text and "of the device has no owner" in text
    assert "No GPU is free" in gpuward("free", *on_it, prefix=WITHOUT_PRIVILEGE, code=1).stdout


@pytest.mark.parametrize("setting", ['policy.warn = ["memory"]', "checks.memory.enabled = false"])
def test_a_site_that_drains_for_no_unowned_memory_does_not_make_it_free(gpuward, tmp_path, setting):
    (tmp_path / "config.toml").write_text(setting)
    node = "demo", "--node", "idle", "--fault", "memory", "--config", tmp_path / "config.toml"
    assert "free: 0-5,7; held: 6" in gpuward(*node).stdout
    gpuward(*node, "free", "--gpus", 6, code=1)
