"""Which GPUs the link named nvidia-smi lists, and by which numbers."""
import errno
import json
import os
import random
import re

import pytest
from hanging_file import hanging_file
from node_copy import NodeCopy
from pinning import CUDA, HIP, ROCR, TOPOLOGIES, nodes, real_runtime  # noqa: F401
from smi_link import BARE, cells_of, link_runner, matrix_of
from support import AS_NOBODY, need_root
from test_real_runtimes import SHARES, random_environment, random_missing

ROUNDS = int(os.environ.get("GPUWARD_ORACLE_ROUNDS", 60))

link = pytest.fixture(link_runner, name="link")


def buses_of(done):
    return [line[9:11] for line in done.stdout.splitlines()]


def listed_buses(link, root, env=None):
    return buses_of(link(root, "--query-gpu=pci.bus_id", BARE, env=env))


def mark_memory(node):
    """Gives each GPU as many MiB as its render minor, since nothing else in a row tells partitions apart."""
    for gpu in node.gpus:
        size = gpu["render_minor"] << 20
        bank = node.root / f"sys/class/kfd/kfd/topology/nodes/{gpu['node']}/mem_banks/0/properties"
        bank.write_text(re.sub(r"size_in_bytes \d+", f"size_in_bytes {size}", bank.read_text()))
        for total in node.root.glob(f"sys/bus/pci/devices/{gpu['pci']}/mem_info_vram_total"):
            total.write_text(f"{size}\n")


def environments(rng, node):
    """Each with the render nodes to take away. Most random lists end early, so long valid ones are added."""
    yield {}, []
    for _ in range(max(2, round(ROUNDS * SHARES[node.capture] / 6))):
        yield random_environment(rng, node), random_missing(rng, node)
        missing = random_missing(rng, node)
        left = len(node.minors) - len(missing)
        yield {ROCR: ",".join(map(str, rng.sample(range(left), rng.randint(1, left)))), CUDA: "0"}, missing


@pytest.mark.parametrize("topology", TOPOLOGIES)
def test_each_row_given_back_to_the_real_hip_is_that_gpu(link, nodes, real_runtime, topology):  # noqa: F811
    node, rng = nodes(topology), random.Random(f"link {topology}")
    mark_memory(node)
    for variables, missing in environments(rng, node):
        with node.without(missing):
            done = link(node.root, "--query-gpu=index,count,memory.total,uuid", BARE, env=variables, code=None)
        inherited = {name: value for name, value in variables.items() if name != HIP}

        def given_back(values):
            return real_runtime(node, "hip", {**inherited, rng.choice([HIP, CUDA]): ",".join(values)}, missing)
        if done.returncode:
            assert (done.returncode, done.stdout, given_back(["0"])) == (6, "No devices were found\n", []), variables
            continue
        rows = cells_of(done)
        assert [row[:2] for row in rows] == [[str(index), str(len(rows))] for index in range(len(rows))]
        assert len({row[3] for row in rows}) == len(rows)
        # One call tries every row. The index after the last must end the list, or a GPU was left out.
        order = rng.sample(range(len(rows)), len(rows))
        assert given_back(map(str, [*order, len(rows)])) == [int(rows[at][2]) for at in order], (variables, missing)
        _, _, minor, uuid = rng.choice(rows)
        has_suffix = uuid.count("-") == 2
        assert given_back([uuid]) == ([] if has_suffix else [int(minor)]), (variables, missing)


def test_every_form_has_the_same_gpus_and_numbers(gpuward, simulated, link):
    root, env = simulated(), {ROCR: "5,2,0", "COLUMNS": "120"}
    buses = ["C3", "03", "63"]

    def printed(*words):
        return link(root, *words, env=env).stdout
    assert listed_buses(link, root, env) == buses
    uuids = printed("--query-gpu=uuid", BARE).split()
    assert re.findall(r"^GPU (\d): .*UUID: (\S+)\)", printed("-L"), re.M) == list(zip("012", uuids))
    report = printed("-q", "-d", "COMPUTE")
    assert re.findall(r"^GPU 0+:(\w\w)", report, re.M) == buses and re.search(r"Attached GPUs +: 3\n", report)
    assert [row[4] for row in matrix_of(link(root, "topo", "-m", env=env))] == ["1", "0", "0"]
    table = printed()
    assert re.findall(r"^ +(\d) +AMD .* 0000:(\w\w):", table.upper(), re.M) == list(zip("012", buses))

    assert "not those of --gpus" in table

    everyones = cells_of(gpuward("--root", root, "query", "--query-compute-apps=gpu_bus_id,pid", BARE))
    expected = [row for bus in buses for row in everyones if row[0][9:11] == bus]
    assert cells_of(link(root, "--query-compute-apps=gpu_bus_id,pid", BARE, env=env)) == expected
    pids = [pid for _, pid in expected]
    assert re.findall(r"Process ID +: (\d+)", printed("-q", "-d", "PIDS")) == pids and len(pids) < len(everyones)
    assert sorted(re.findall(r"^ {5,}(\d{3,}) ", table, re.M)) == sorted(pids)

    for ids, wanted in ("1", buses[1:2]), ("1-2", buses[1:]), (uuids[2], buses[2:]), ("c3:00.0", buses[:1]):
        assert buses_of(link(root, "--query-gpu=pci.bus_id", BARE, "-i", ids, env=env)) == wanted
    for left_out in "3", "43:00.0":
        assert link(root, "-L", "-i", left_out, env=env, code=6).stdout == "No devices were found\n"


def test_a_stray_is_marked_only_where_its_main_gpu_has_a_number(gpuward, simulated, link):
    root = simulated("--fault", "contexts")
    stray = r"of GPU (\d) is wasted .*?\(GPU (\d)\)"
    hip_of = gpuward("--root", root, "query", "hip_index", "--no-header").stdout.split()
    wasted, main = (hip_of[int(index)] for index in re.search(stray, gpuward("--root", root).stdout, re.S).groups())
    assert re.search(stray, link(root, env={ROCR: f"{main},{wasted}"}).stdout, re.S).groups() == ("1", "0")
    assert "stray" not in link(root, env={ROCR: wasted}).stdout


def test_inside_run_gpu_0_is_the_callers_and_has_its_lease(gpuward, simulated, link):
    root = simulated("--node", "idle")
    inside = [gpuward.path, "run", "--gpus", "a3:00.0", "--"]
    assert link(root, "--query-gpu=count,pci.bus_id", BARE, "--id=0", prefix=inside).stdout == "1, 00000000:A3:00.0\n"
    assert "leased" in link(root, prefix=inside).stdout


def test_hips_own_variables_and_gpuward_query_leave_the_list_whole(gpuward, simulated, link):
    root = simulated()
    whole = listed_buses(link, root)
    for env in {HIP: "3"}, {CUDA: "2,1"}, {CUDA: ""}:
        assert listed_buses(link, root, env) == whole
    done = gpuward("--root", root, "query", "--query-gpu=pci.bus_id", BARE, env={ROCR: ""})
    assert buses_of(done) == sorted(whole) != whole


def test_partitions_that_are_listed_apart_count_as_one_device(nodes, link):  # noqa: F811
    root, env = nodes("mi300-cpx").root, {ROCR: "1,8,0"}
    assert "3 GPUs on 2 devices" in link(root, env=env).stdout
    assert [row[:3] for row in matrix_of(link(root, "topo", "-m", env=env))] == [
        ["X", "XGMI", "SAME"], ["XGMI", "X", "XGMI"], ["SAME", "XGMI", "X"]]
    for index, uuid in cells_of(link(root, "--query-gpu=index,uuid", BARE, env=env)):
        assert link(root, "--query-gpu=index", BARE, "-i", uuid, env=env).stdout == f"{index}\n"


def test_gpus_that_a_device_cgroup_forbids_are_left_out(gpuward, stand_in, link, tmp_path):
    node = NodeCopy(gpuward, stand_in("mi210"), tmp_path / "node")
    node.fail(errno.EPERM, *(node.topology / f"{at}/{name}" for at in (2, 4) for name in ("properties", "gpu_id")))
    assert listed_buses(link, node.root) == ["43", "26", "E3", "C3", "83", "A3"]


def test_hygon_is_numbered_as_its_runtime_is_taken_to_count(simulated, link):
    root = simulated("--node", "hygon")
    whole = listed_buses(link, root)
    assert listed_buses(link, root, {ROCR: "6,1"}) == [whole[6], whole[1]]


def test_nvidias_gpus_keep_their_numbers_beside_any_variable_or_vendor(gpuward, simulated, link):
    nvidia, mixed = simulated("--node", "nvidia"), simulated("--node", "mixed", "--processes", "0")
    assert listed_buses(link, nvidia, {CUDA: "3", ROCR: ""}) == ["18", "2A", "3A", "5D", "9A", "AB", "BA", "DB"]
    for env in {}, {CUDA: "1"}, {CUDA: ""}, {ROCR: "0", CUDA: "0"}:
        assert listed_buses(link, mixed, env) == ["21", "61", "A1", "E1"]
    inside = [gpuward.path, "run", "--gpus", "c3:00.0", "--"]
    assert link(mixed, "--query-gpu=index,pci.bus_id", BARE, prefix=inside).stdout == "0, 00000000:C3:00.0\n"


def test_an_order_that_is_only_assumed_is_told(gpuward, link, tmp_path):
    program = tmp_path / "rocm-smi"
    cards = {f"card{index}": {"PCI Bus": f"0000:0{index + 3}:00.0"} for index in range(2)}
    program.write_text(f"#!/bin/sh\necho '{json.dumps(cards)}'\n")
    program.chmod(0o755)
    done = gpuward("--source", "rocm-smi", "--read-timeout", 60, "nvidia-smi", "--query-gpu=pci.bus_id", BARE,
                   env={"PATH": f"{tmp_path}:/usr/bin:/bin"})
    assert buses_of(done) == ["03", "04"] and "may not be HIP's" in done.stderr


def test_where_rocr_has_no_gpu_the_link_fails_as_the_real_program_would(simulated, link):
    root = simulated("--node", "idle")
    for env in {ROCR: ""}, {ROCR: "0,,1"}, {"HSA_OVERRIDE_GFX_VERSION": "gfx90a"}:
        done = link(root, env=env, code=6)
        assert done.stdout == "No devices were found\n" and "gpuward visible" in done.stderr
    (root / "dev/kfd").unlink()
    assert link(root, "-L", code=9).stdout.startswith("NVIDIA-SMI has failed because")


def test_no_index_is_given_while_kfds_topology_hangs(simulated, link):
    root = simulated("--node", "idle")
    with hanging_file(root / "sys/class/kfd/kfd/topology/nodes/4/properties") as hang:
        done = link(root, "-L", "--read-timeout", "0.5", prefix=hang.prefix, code=9)
    assert done.stdout.startswith("NVIDIA-SMI has failed because") and "KFD's topology" in done.stderr


@pytest.mark.parametrize("file", ["dev/kfd", "dev/dri/renderD131"])
def test_a_file_without_permission_is_told_in_the_real_programs_words(gpuward, public_folder, file):
    need_root()
    root, gpuward.path = public_folder / "node", public_folder / "gpuward"
    gpuward("demo", "--node", "idle", "--write", root)
    (root / file).chmod(0o660)
    done = gpuward("--root", root, "nvidia-smi", "-L", prefix=AS_NOBODY, code=4)
    assert done.stdout == "Failed to initialize NVML: Insufficient Permissions\n"
