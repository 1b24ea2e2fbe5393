"""What `visible` says about the usual mistakes, and whether its fixes work."""
import json
import os
import re
import shutil
import subprocess

import pytest
from pinning import CUDA, HIP, ORDINAL, ROCR, Node, after_shell, layers_of, nodes  # noqa: F401
from support import AS_NOBODY, need_namespaces, need_programs, need_root


@pytest.fixture
def look(gpuward):
    """On a simulated node, whose HIP devices 0 to 7 are GPUs 3, 2, 0, 1, 7, 6, 4, 5."""
    def report(variables, *node):
        return gpuward.json("demo", *(node or ("--node", "idle")), "visible", env=variables, code=None)
    return report


def said(report, kind="problems"):
    return " ".join(f"{remark['variable']}: {remark['message']}" for remark in report[kind])


def gpus(report, layer="hip"):
    return layers_of(report, "index")[layer]


@pytest.mark.parametrize("variables, seen, words, meant", [
    ({ROCR: "1", HIP: "1"}, [], ["same list", "counts from 0 again", "'1' is out of range"], [2]),
    ({ROCR: "1,0", HIP: "1,0"}, [3, 2], ["applied twice"], [2, 3]),
    ({ROCR: "2,3", CUDA: "2,3", ORDINAL: "2,3"}, [], ["same list", "only OpenCL"], [0, 1]),
    ({ROCR: "1", CUDA: "0,1"}, [2], ["HIP obeys this variable too", "after ROCr", "'1' is out of range"], [2]),
    ({ROCR: "4,5", HIP: "5"}, [], ["before ROCr's list"], [6]),
    ({ROCR: "8,9"}, [], ["KFD node", "'9' is ignored"], [4, 5]),
    ({HIP: "130"}, [], ["render node"], [0]),
    ({HIP: "0-3"}, [], ["range"], [3, 2, 0, 1]),
    ({ROCR: '"1,2"'}, [], ["quotes"], [2, 0]),
    ({HIP: "'1'"}, [], ["quotes"], [2]),
    ({HIP: "0, 1"}, [3], ["white space"], [3, 2]),
    ({HIP: "0,1\r"}, [3], ["line ending"], [3, 2]),
    ({ROCR: "0;1"}, [], ["commas"], [3, 2]),
    ({HIP: "[0,1]"}, [], ["brackets"], [3, 2]),
    ({ROCR: "0,,1"}, [], ["empty", "fails to start"], [3, 2]),
    ({ROCR: "1,2,1,3"}, [2, 0], ["repeats", "'3' is ignored"], [2, 0, 1]),
    ({HIP: "1,2,1,3"}, [2, 0, 1], ["skipped"], [2, 0, 1]),
    ({ROCR: "all"}, [], ["does not know"], [3, 2, 0, 1, 7, 6, 4, 5]),
    ({ROCR: "0000:26:00.0"}, [], ["PCI address"], [1]),
    ({ROCR: "/dev/dri/renderD135"}, [], ["device file"], [5]),
    ({ORDINAL: "2"}, [3, 2, 0, 1, 7, 6, 4, 5], ["only OpenCL"], [0]),
    ({"ROCM_VISIBLE_DEVICES": "2"}, [3, 2, 0, 1, 7, 6, 4, 5], ["No runtime reads"], [0]),
    ({HIP: '""'}, [3, 2, 0, 1, 7, 6, 4, 5], ["takes as unset"], [3, 2, 0, 1, 7, 6, 4, 5]),
    ({HIP: "1", CUDA: "2"}, [2], ["Ray and vLLM refuse"], [2]),
    ({ROCR: "3", HIP: "0,0"}, [1], ["PyTorch refuses"], [1]),
    ({ROCR: "0,1,"}, [3, 2], ["PyTorch counts 3"], [3, 2]),
    ({"HSA_OVERRIDE_GFX_VERSION": "gfx90a"}, [], ["9.0.10"], [3, 2, 0, 1, 7, 6, 4, 5]),
])
def test_a_mistake_is_named_and_its_fix_works(look, variables, seen, words, meant):
    report = look(variables)
    assert gpus(report) == seen
    for word in words:
        assert word in said(report)
    repaired = look(after_shell(report["problems"][0]["fix"], variables))
    assert (gpus(repaired), repaired["problems"]) == (meant, [])


@pytest.mark.parametrize("variables", [{}, {ROCR: "2"}, {HIP: "3,1"}, {ROCR: "4,5", HIP: "0,1"}, {HIP: "1", CUDA: "1"},
                                       {ROCR: "0,1", CUDA: "0,1", ORDINAL: "0,1"}])
def test_sound_settings_raise_no_problem(look, variables):
    assert look(variables)["problems"] == []


def test_an_empty_hip_variable_is_not_unset_and_not_to_be_relied_on(look):
    report = look({HIP: ""})
    assert gpus(report) == [] and len(gpus(report, "rocr")) == 8
    assert "older releases" in said(report)
    assert gpus(look(after_shell(report["problems"][0]["fix"])), "rocr") == []


def test_a_number_taken_from_rocm_smi_is_translated(look):
    note = look({HIP: "0"})["notes"][0]
    assert "rocm-smi" in note["message"]
    assert gpus(look(after_shell(note["fix"]))) == [0]


def test_ray_wants_the_hip_variable_too(look):
    assert "Ray" in said(look({ROCR: "2"}), "notes")
    assert "Ray" not in said(look({ROCR: "2", HIP: "0"}), "notes")


def test_a_kfd_node_number_in_both_variables(gpuward, shared, tmp_path):
    """An old WX4100 at KFD node 1 and an MI100 at node 2."""
    root = Node(shared, "vega", tmp_path / "node").root
    (root / "usr/share/libdrm").mkdir(parents=True, exist_ok=True)  # or the name would come from this machine's lists
    (root / "usr/share/libdrm/amdgpu.ids").write_text("738C,\t00,\tAMD Instinct MI100\n")
    for number, device, target in ((1, 0x67e3, 80003), (2, 0x738c, 90008)):
        properties = root / f"sys/class/kfd/kfd/topology/nodes/{number}/properties"
        text = re.sub(r"(?m)^device_id \d+", f"device_id {device}", properties.read_text())
        properties.write_text(f"{text}gfx_target_version {target}\n")
    text = " ".join(gpuward("--root", root, "visible", env={ROCR: "2", HIP: "2"}, code=1).stdout.split())
    for words in ("KFD node", "MI100", "same list", f"fix: export {ROCR}=1; unset {HIP}", "older than Vega"):
        assert words in text


def test_a_forbidden_gpu_drops_out_before_numbering(look):
    report = look({ROCR: "7"}, "--fault", "denied")
    assert gpus(report, "access") == [3, 2, 0, 1, 7, 6, 4] and gpus(report) == []
    assert "device cgroup" in said(report, "notes")


def test_a_container_is_told_not_to_use_the_hosts_indexes(gpuward, nodes):  # noqa: F811
    node = nodes("mi210")
    with node.without([128, 129, 130, 131, 134, 135]):
        problem = gpuward.json("--root", node.root, "visible", env={HIP: "5"}, code=1)["problems"][0]
    assert "on the host" in problem["message"] and problem["fix"] == f"export {HIP}=1"


@pytest.mark.parametrize("file", ["dev/kfd", "dev/dri/renderD131"])
def test_one_file_without_permission_costs_every_gpu(gpuward, public_folder, file):
    need_root()
    root, gpuward.path = public_folder / "node", public_folder / "gpuward"
    gpuward("demo", "--node", "idle", "--write", root)
    (root / "etc").mkdir(exist_ok=True)
    (root / "etc/group").write_text("render:x:993:\n")
    os.chown(root / file, 0, 993)
    (root / file).chmod(0o660)
    report = gpuward.json("--root", root, "visible", prefix=AS_NOBODY, code=1)
    assert gpus(report, "rocr") == [] and "usermod -aG render" in report["problems"][0]["fix"]
    gpuward("--root", root, "visible", prefix=[*AS_NOBODY[:-1], "--groups=993"])


def test_looking_opens_no_device(gpuward, shared, nodes, tmp_path):  # noqa: F811
    need_namespaces()
    need_programs("strace")
    trace = ["strace", "-f", "-e", "trace=file", "-o", tmp_path / "trace"]
    gpuward("visible", prefix=[shared / "tools/on-node", "--live", nodes("mi210").root, *trace])
    calls = [line for line in (tmp_path / "trace").read_text().splitlines() if re.search("/dev/(kfd|dri)", line)]
    assert len(calls) >= 9 and not [line for line in calls if "open" in line]


def test_a_process_can_see_more_than_it_uses(gpuward, stand_in):
    root = stand_in("mi210")
    truth = json.loads((root / "truth.json").read_text())
    minors = [gpu["render_minor"] for gpu in truth["gpus"]]
    for process in truth["processes"]:
        listed = re.search(f"{ROCR}=([0-9,]*)", (root / f"proc/{process['pid']}/environ").read_text())[1]
        report = gpuward.json("--root", root, "visible", "--pid", process["pid"], env={HIP: "ours is not its"})
        assert layers_of(report)["hip"] == [minors[int(index)] for index in listed.split(",")]
        used = {minors[use["index"]] for use in process["gpus"] if use["vram"] or use["queues"]}
        assert {use["render_minor"] for use in report["using"]} == used
        assert report["variables"] == {ROCR: listed}
    text = gpuward("--root", root, "visible", "--pid", process["pid"]).stdout
    assert text.index("can see") < text.index("is using")


def test_a_live_process_is_judged_by_its_own_dev(gpuward, shared, nodes):  # noqa: F811
    need_namespaces()
    script = """"$0" run --isolate --gpus 4,0 -- sh -c 'echo $$; exec sleep 60' | {
        read -r pid; "$0" visible --json --pid "$pid"; kill "$pid"; }"""
    done = subprocess.run([shared / "tools/on-node", "--live", nodes("mi210").root, "sh", "-c", script, gpuward.path],
                          env=gpuward.environment, capture_output=True, text=True, timeout=60)
    report = json.loads(done.stdout)
    assert (gpus(report, "access"), gpus(report), report["using"]) == ([0, 4], [4, 0], [])


@pytest.mark.parametrize("content", [b"", b"ray::IDLE\0\0\0\0\0\0", b"A=1\0\0\0\0\0"])
def test_a_wiped_environment_is_unknown_and_not_unset(gpuward, simulated, content):
    root = simulated()
    pid = gpuward.json("--root", root, "status")["processes"][0]["pid"]
    (root / f"proc/{pid}/environ").write_bytes(content)
    report = gpuward.json("--root", root, "visible", "--pid", pid, code=1)
    assert [layer["gpus"] for layer in report["layers"][1:]] == [None] * 3
    assert "unknown" in said(report) and report["using"] is not None


def test_hostile_values_stay_text(gpuward):
    value = "\x1b[2J$(reboot)\udcff" + "9" * 100_000
    text = gpuward("demo", "visible", env={ROCR: value}, code=1).stdout
    assert "\x1b" not in text and len(text) < 3000
    assert gpuward.json("demo", "visible", env={ROCR: value}, code=1)["problems"][0]["fix"] == f"unset {ROCR}"


def test_bad_requests(gpuward, simulated):
    assert "no process 999999" in gpuward("demo", "visible", "--pid", "999999", code=1).stderr
    gpuward("demo", "visible", "--pid", "x", code=2)
    root = simulated()
    shutil.rmtree(root / "sys")
    (root / "sys").mkdir()
    assert "no GPU" in said(gpuward.json("--root", root, "visible", code=1))


def test_cuda_lists(look):
    uuids = [gpu["uuid"] for gpu in look({}, "--node", "nvidia")["layers"][0]["gpus"]]
    for value, seen in {"": [], "3,1": [3, 1], "1,9,2": [1], "1,1": [], "0, 2": [0, 2], "-1": [], "0,2gpu": [0, 2],
                        f"{uuids[5]},{uuids[0][:12]}": [5, 0], f"1,{uuids[0]}": [1], "GPU-": []}.items():
        report = look({CUDA: value}, "--node", "nvidia")
        assert [layer["name"] for layer in report["layers"]] == ["access", "cuda"]
        assert gpus(report, "cuda") == seen, value
    assert "CUDA ignores" in said(look({HIP: "1"}, "--node", "nvidia"))


def test_both_vendors_read_the_cuda_variable(look):
    report = look({CUDA: "1"}, "--node", "mixed")
    assert (gpus(report), gpus(report, "cuda")) == ([0], [3])
    report = look({CUDA: "", HIP: "0"}, "--node", "mixed")
    assert (gpus(report), gpus(report, "cuda"), report["problems"]) == ([2], [], [])


def test_hygon_is_warned_of_a_missing_mkfd(gpuward, simulated):
    root = simulated("--node", "hygon")
    assert gpus(gpuward.json("--root", root, "visible", env={ROCR: "3,2", HIP: "1"})) == [2]
    (root / "dev/mkfd").unlink()
    assert "/dev/mkfd" in said(gpuward.json("--root", root, "visible"), "notes")


def test_hip_index_follows_the_callers_environment(gpuward):
    listed = gpuward.json("demo", "status", env={ROCR: "4,2", HIP: "1,0"})["gpus"]
    assert [gpu["hip_index"] for gpu in listed] == [0, None, None, None, None, None, None, 1]
