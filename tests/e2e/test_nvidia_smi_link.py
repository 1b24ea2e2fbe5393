"""nvidia-smi's queries, answered for any vendor."""
import json
import re
import shlex
import subprocess

import pytest
from hanging_file import hanging_file
from smi_link import BARE, cells_of, link_runner

MIB = 1 << 20

link = pytest.fixture(link_runner, name="link")


def sample(shared, name):
    """{heading: value} of what the real program printed."""
    lines = (shared / "samples/nvidia-smi" / name).read_text().splitlines()
    return dict(zip(lines[0].split(", "), lines[1].split(", ")))


def shape_of(value):
    """'631.95 W' gives 'N.NN W'."""
    return re.sub(r"\d", "N", re.sub(r"^\d+", "N", value))


def answered_fields(gpuward):
    return re.findall(r'^"([^"]+)"(?!.*always)', gpuward("nvidia-smi", "--help-query-gpu").stdout, re.M)


def test_a_tuners_query_gives_the_truth_on_amd(gpuward, stand_in, link):
    root = stand_in("mi210")
    query = ["--query-gpu=index,utilization.gpu,memory.total,memory.used,memory.free,timestamp", BARE]
    in_kfd_order = json.loads((root / "truth.json").read_text())["gpus"]
    in_pci_order = sorted(in_kfd_order, key=lambda gpu: gpu["pci"])
    for done, truth in (link(root, *query), in_kfd_order), (gpuward("--root", root, "query", *query), in_pci_order):
        assert [list(map(int, row[:5])) for row in cells_of(done)] == [
            [index, gpu["busy_percent"], gpu["vram_total"] // MIB, gpu["vram_used"] // MIB,
             (gpu["vram_total"] - gpu["vram_used"]) // MIB] for index, gpu in enumerate(truth)]
        assert re.fullmatch(r"\d{4}/\d\d/\d\d \d\d:\d\d:\d\d\.\d{3}", cells_of(done)[0][5])


def test_every_heading_and_unit_is_the_real_programs(gpuward, shared):
    real = sample(shared, "590.48-h100-query-gpu.csv")
    names = re.findall(r'^"([^"]+)"', gpuward("nvidia-smi", "--help-query-gpu").stdout, re.M)
    headings, values = cells_of(gpuward("demo", "query", "--query-gpu=" + ",".join(names), "--format=csv", "-i", 0))
    assert set(headings) <= set(real) and len(answered_fields(gpuward)) >= 60
    with_units = [(ours, real[heading]) for heading, ours in zip(headings, values)
                  if "[" in heading and "[" not in ours + real[heading]]
    assert len(with_units) >= 15
    assert [shape_of(ours) for ours, _ in with_units] == [shape_of(theirs) for _, theirs in with_units]


@pytest.mark.parametrize("name", ["590.48-h100-query-gpu.csv", "610.57-rtx2080s-query-gpu.csv"])
def test_what_the_real_program_printed_is_printed_again_to_the_letter(gpuward, shared, tmp_path, name):
    program = tmp_path / "nvidia-smi"
    program.write_text(f"#!/bin/sh\nexec cat {shlex.quote(str(shared / 'samples/nvidia-smi' / name))}\n")
    program.chmod(0o755)
    done = gpuward("--source", "nvidia-smi", "--read-timeout", 60, "query",
                   "--query-gpu=" + ",".join(answered_fields(gpuward)), env={"PATH": f"{tmp_path}:/usr/bin:/bin"})
    ours, real = dict(zip(*cells_of(done))), sample(shared, name)
    # We have one reading of power, and still answer display_mode, as drivers did before these.
    for heading in ("timestamp", "power.draw.average [W]", "power.draw.instant [W]", "display_mode"):
        del ours[heading]
    free = "memory.free [MiB]"  # worked out from three figures that were each rounded
    assert abs(int(ours.pop(free).split()[0]) - int(real[free].split()[0])) <= 1
    answered = {heading: value for heading, value in ours.items() if value != "[N/A]"}
    assert len(answered) >= 50 and answered == {heading: real[heading] for heading in answered}


def test_compute_apps_has_the_real_programs_header_even_with_no_process(gpuward, shared):
    header = (shared / "samples/nvidia-smi/590.48-h100-compute-apps-none.csv").read_text()
    query = ["query", "--query-compute-apps=timestamp,gpu_name,gpu_bus_id,gpu_serial,gpu_uuid,pid,name,used_memory",
             "--format=csv"]
    assert gpuward("demo", "--node", "idle", *query).stdout == header
    rows = cells_of(gpuward("demo", *query, "-i", 6))[1:]
    assert len(rows) == 2 and all(row[2] == "00000000:C3:00.0" and re.fullmatch(r"\d+ MiB", row[7]) for row in rows)


def test_the_query_of_gputil_works_on_hygon(simulated, link):
    fields = ("index,uuid,utilization.gpu,memory.total,memory.used,memory.free,driver_version,name,gpu_serial,"
              "display_active,display_mode,temperature.gpu")
    rows = cells_of(link(simulated("--node", "hygon"), f"--query-gpu={fields}", BARE))
    assert [row[0] for row in rows] == list("01234567") and {len(row) for row in rows} == {12}
    assert all(row[3].isdigit() and row[11].isdigit() and "K100" in row[7] for row in rows)


def test_absent_values_have_no_unit_and_are_never_zero(gpuward):
    done = gpuward("demo", "--node", "radeon", "query", "--query-gpu=power.draw,temperature.memory,fan.speed", "-i", 1)
    assert done.stdout == "power.draw [W], temperature.memory, fan.speed [%]\n[N/A], N/A, [N/A]\n"


def test_gpus_are_listed_and_chosen_as_with_the_real_program(simulated, link):
    root = simulated()
    listed = re.findall(r"^GPU (\d): AMD Instinct MI210 \(UUID: (GPU-\w+)\)$", link(root, "-L").stdout, re.M)
    assert [index for index, _ in listed] == list("01234567")
    for words in (["-i", "5"], ["--id=5"], ["-i", listed[5][1]], ["--id", "00000000:C3:00.0"]):
        assert link(root, "--query-gpu=index,count", BARE, *words).stdout == "5, 8\n"
    assert link(root, "--query-gpu=index", BARE, "-i", "3,1").stdout == "3\n1\n"
    assert "MI210" in link(root).stdout


def test_a_mig_device_is_listed_once_with_its_instances_and_their_processes(gpuward):
    def ask(*words):
        return gpuward("demo", "--node", "nvidia-mig", "nvidia-smi", *words)
    assert cells_of(ask("--query-gpu=index,name,memory.total,mig.mode.current", BARE)) == [
        [str(index), "NVIDIA A100 80GB PCIe", "81920", mode]
        for index, mode in enumerate(["Disabled", "Enabled", "Enabled"])]
    assert re.findall(r"^  MIG 3g.40gb     Device  (\d): \(UUID: MIG-", ask("-L").stdout, re.M) == ["0", "1"]
    assert len(cells_of(ask("--query-compute-apps=pid", BARE, "-i", "1"))) == 2


def test_loops_print_one_header(gpuward, simulated, tmp_path):
    (tmp_path / "nvidia-smi").symlink_to(gpuward.path)
    environment = {**gpuward.environment, "GPUWARD_ROOT": str(simulated())}
    for loop in (["-l", "0.01"], ["-lms", "10"], ["--loop-ms=10"]):
        command = [tmp_path / "nvidia-smi", "--query-gpu=index", "--format=csv", "-i", "2", *loop]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as looping:
            lines = [looping.stdout.readline() for _ in range(4)]
            looping.kill()
        assert lines == ["index\n", "2\n", "2\n", "2\n"]


def test_errors_have_the_real_programs_words_and_codes(gpuward, simulated, link, tmp_path):
    root = simulated()
    refused = link(root, "--query-gpu=index,nope", BARE, code=2)
    assert refused.stdout == 'Field "nope" is not a valid field to query.\n\n'
    assert link(root, "--query-gpu=index", BARE, "-i", "8", code=6).stdout == "No devices were found\n"
    assert "Option -pl is not recognized" in link(root, "-pl", "200", code=2).stdout
    for folder in ("sys", "proc", "dev"):
        (tmp_path / "empty" / folder).mkdir(parents=True)
    assert link(tmp_path / "empty", "-L", code=6).stdout == "No devices were found\n"
    assert gpuward("--root", tmp_path / "empty", "query", "--query-gpu=index", code=1).stdout == ""


def test_a_hung_gpu_is_given_two_seconds_and_costs_only_its_own_row(simulated, link):
    root = simulated()
    with hanging_file(root / "sys/bus/pci/devices/0000:43:00.0/mem_info_vram_used") as hang:
        done = link(root, "--query-gpu=index,memory.used", BARE, prefix=hang.prefix)
    assert "did not answer within 2 s" in done.stderr
    assert len(cells_of(done)) == 8 and cells_of(done)[1] == ["1", "[N/A]"] and cells_of(done)[3][1].isdigit()
