"""The link's forms beside the CSV queries: the bare table, -q and topo -m; and those that it refuses."""
import errno
import json
import re
import subprocess

import pytest
from node_copy import NodeCopy
from pinning import ROCR
from smi_link import BARE, cells_of, link_runner, matrix_of

link = pytest.fixture(link_runner, name="link")


def readings_of(report):
    """{"FB Memory Usage/Total": "65520 MiB", ...} of a report on one GPU."""
    readings, path = {}, []
    for line in report.split("\nGPU ")[1].splitlines()[1:-1]:
        label, _, value = line.partition(": ")
        path[(len(label) - len(label.lstrip())) // 4 - 1:] = [label.strip()]
        if value:
            assert len(label) == 42
            readings["/".join(path)] = value
    return readings


@pytest.mark.parametrize("kind", ["mi210", "hygon", "nvidia"])
def test_the_bare_table_gives_the_drivers_version_as_scripts_read_it(simulated, link, kind):
    root = simulated("--node", kind)
    version = link(root, "--query-gpu=driver_version", BARE, "-i", "0").stdout.strip()
    table = link(root).stdout
    assert version[0].isdigit() and re.search(r"Driver Version: (.*?) ", table)[1] == version == table.split()[5]


@pytest.mark.parametrize("kind, lines_after", [("mi210", "4"), ("mi210", "5"), ("nvidia", "5")])
def test_the_usual_search_for_free_memory_finds_each_gpus(simulated, link, kind, lines_after):
    root = simulated("--node", kind)
    found = subprocess.check_output(["grep", "-A", lines_after, "GPU"], input=link(root, "-q", "-d", "Memory").stdout,
                                    text=True)
    free = [line.split()[2] for line in found.splitlines() if "Free" in line]
    assert len(free) == 8 and free == link(root, "--query-gpu=memory.free", BARE).stdout.split()


def test_the_long_report_gives_the_nodes_own_figures(stand_in, link):
    root = stand_in("mi210")
    truth = json.loads((root / "truth.json").read_text())["gpus"][5]
    report = link(root, "-q", "-i", "5").stdout
    assert re.match(r"\n=+NVSMI LOG=+\n\nTimestamp {33}: \w{3} \w{3} [ \d]\d \d\d:\d\d:\d\d \d{4}\n", report)
    readings = readings_of(report)
    expected = {"GPU UUID": truth["uuid"], "PCI/Bus Id": f"0000{truth['pci'].upper()}",
                "FB Memory Usage/Used": f"{truth['vram_used'] >> 20} MiB",
                "BAR1 Memory Usage/Free": f"{(truth['vram_total'] - truth['vram_used']) >> 20} MiB",
                "Utilization/Gpu": f"{truth['busy_percent']} %", "PCI/GPU Link Info/Link Width/Max": "16x",
                "Minor Number": "N/A", "Fan Speed": "N/A", "Remapped Rows/Pending": "N/A"}
    assert {label: readings[label] for label in expected} == expected


@pytest.mark.parametrize("kind", ["mi210", "nvidia"])
def test_each_section_alone_reads_all_that_it_shows(gpuward, simulated, link, kind):
    root = simulated("--node", kind)
    whole = readings_of(link(root, "-a", "-i0").stdout)
    refusal = link(root, "-q", "-d", "MEMORY,ACCOUNTING", code=2).stdout
    assert refusal.startswith("Failed to parse --display/-d flags: ACCOUNTING is not one of ")
    sections = refusal.split(" one of ")[1].strip().split(", ")
    parts = [readings_of(link(root, "-q", "-i", "0", f"--display={name.lower()}").stdout) for name in sections]
    assert len(parts) == 12 and all(part and part.items() <= whole.items() for part in parts)
    assert sum(map(len, parts)) == len({label for part in parts for label in part})

    bus_id = whole["PCI/Bus Id"]
    gpu, = gpuward.json("--root", root, "query", "temperature_c,temperature_shutdown_c,power_w,ecc_uncorrectable",
                        "--gpus", bus_id)["gpus"]
    assert whole["Temperature/GPU Current Temp"] == f"{gpu['temperature_c']:.0f} C"
    assert whole["Temperature/GPU Shutdown Temp"] == f"{gpu['temperature_shutdown_c']:.0f} C"
    assert whole["GPU Power Readings/Power Draw"] == f"{gpu['power_w']:.2f} W"
    assert whole["ECC Errors/Volatile/Double Bit/Total"] == str(gpu["ecc_uncorrectable"])


def test_a_process_cannot_write_lines_of_the_report(simulated, link):
    root = simulated()
    pid = cells_of(link(root, "--query-compute-apps=pid", BARE, "-i", "0"))[0][0]
    before = link(root, "-q", "-d", "PIDS").stdout
    (root / f"proc/{pid}/cmdline").write_bytes(b"")
    (root / f"proc/{pid}/comm").write_bytes(b"a\x1b[2J\rGPU 0\n")
    (root / f"proc/{pid}/stat").write_bytes(re.sub(rb"\(.*\)", b"(a\x1b[2J\rGPU 0)",
                                                   (root / f"proc/{pid}/stat").read_bytes()))
    after = link(root, "-q", "-d", "PIDS").stdout
    assert r"a\x1b[2J" in after and "\x1b" not in after and after.count("\n") == before.count("\n")


def test_processes_are_none_only_where_none_can_be_hidden(gpuward, simulated, link, tmp_path):
    node = NodeCopy(gpuward, simulated("--node", "idle"), tmp_path / "copy")
    assert readings_of(link(node.root, "-q", "-d", "PIDS", "-i", "0").stdout) == {"Processes": "None"}
    node.remove(node.root / "sys/class/kfd/kfd/proc")
    node.write(node.root / "sys/class/kfd/kfd/proc", "")
    assert readings_of(link(node.root, "-q", "-d", "PIDS", "-i", "0").stdout) == {"Processes": "N/A"}


def test_a_process_on_a_mig_device_names_its_instance(gpuward, simulated, link):
    report = link(simulated("--node", "nvidia-mig"), "-q", "-d", "PIDS", "-i", "1").stdout
    assert len(set(re.findall(r"GPU instance ID +: (\d+)", report))) == 2


def test_the_matrix_has_the_real_programs_layout(simulated, link):
    lines = link(simulated("--node", "nvidia-bridged"), "topo", "-m").stdout.splitlines()
    assert lines[0] == "\t\x1b[4mGPU0\tGPU1\tCPU Affinity\tNUMA Affinity\tGPU NUMA ID\x1b[0m"
    assert re.fullmatch(r"GPU0\t X \tNV\d+\t[-\d]+\t0\t\tN/A", lines[1]) and lines[3:5] == ["", "Legend:"]


def move_below(node, address, parent):
    """Gives the GPU another place in the PCI tree."""
    entry, old, new = node.root / "sys/bus/pci/devices" / address, node.device(address), f"devices/{parent}/{address}"
    (node.root / "sys" / new).parent.mkdir(parents=True, exist_ok=True)
    (node.root / "sys" / new).symlink_to("../" * new.count("/") + str(old.relative_to(node.root / "sys")))
    entry.unlink()
    entry.symlink_to(f"../../../{new}")


def test_pcie_links_are_named_by_where_their_routes_part(gpuward, simulated, link, tmp_path):
    node = NodeCopy(gpuward, simulated("--node", "hygon"), tmp_path / "copy")
    node.remove(*node.topology.glob("*/io_links/*"), *node.topology.glob("*/p2p_links/*"))
    addresses = [bus_id[4:].lower() for bus_id in link(node.root, "--query-gpu=pci.bus_id", BARE).stdout.split()]
    switch = "pci0000:00/0000:00:01.1/0000:01:00.0"
    for address, parent in zip(addresses, [f"{switch}/0000:02:00.0", f"{switch}/0000:02:01.0",
                                           f"{switch}/0000:02:02.0/0000:05:00.0/0000:06:00.0",
                                           "pci0000:00/0000:00:02.1", "pci0000:40/0000:40:01.1", "platform"]):
        node.write(node.device(address) / "numa_node", 0)
        move_below(node, address, parent)
    node.write(node.device(addresses[6]) / "numa_node", 1)
    assert matrix_of(link(node.root, "topo", "-m"))[0][:7] == ["X", "PIX", "PXB", "PHB", "NODE", "N/A", "SYS"]


def test_links_that_could_not_be_read_are_not_called_pcie(gpuward, stand_in, link, tmp_path):
    node = NodeCopy(gpuward, stand_in("mi210"), tmp_path / "node")
    assert matrix_of(link(node.root, "topo", "-m", env={ROCR: "0,1,4"}))[0][:3] == ["X", "XGMI", "SYS"]
    node.fail(errno.EIO, *node.topology.glob("2/io_links/*/properties"))
    assert matrix_of(link(node.root, "topo", "-m", env={ROCR: "0,1,4"}))[0][:3] == ["X", "N/A", "N/A"]


def test_what_is_not_answered_is_refused_by_its_own_name(simulated, link, tmp_path, monkeypatch):
    root = simulated("--node", "idle")
    monkeypatch.chdir(tmp_path)
    for typed, blamed in {
            "-lgc 1500,1500": "Option -lgc", "-i 0 -lmc 900": "Option -lmc", "-fdm 0": "Option -fdm",
            "-den 1": "Option -den", "-mig 1": "Option -mig", "-m 1 -lgc 900": "Option -m", "-q -x": "Option -x",
            "-l 1 dmon -s u": "Command dmon", "pmon -c 1": "Command pmon", "nvlink -s": "Command nvlink",
            "mig -lgi": "Command mig", "topo -p2p r": "Option topo -p2p", "topo -mp": "Option topo -mp",
            "topo -i 0,1": "Option topo -i", "-f out --gpu-reset": "Option --gpu-reset",
            "--query-retired-pages=gpu_uuid --format=csv": "Option --query-retired-pages=gpu_uuid"}.items():
        assert link(root, *typed.split(), code=2).stdout.startswith(f"ERROR: {blamed} is not recognized."), typed
    for typed, words in {"topo": "topo and -m", "-d MEMORY": "-d needs -q", "-q -d ,": "-d needs a section",
                         "-L -q": "--list-gpus does not go with --query", "-q --format=csv": "--format needs"}.items():
        assert words in link(root, *typed.split(), code=2).stdout
    assert not (tmp_path / "dm").exists() and not (tmp_path / "out").exists()
