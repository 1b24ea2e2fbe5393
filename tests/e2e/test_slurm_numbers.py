"""Which GPUs Slurm's numbers stand for: by its sources on saved nodes, and by what the real Slurm gives a job."""
import json
import subprocess
import sys

import pytest
from slurm_rig import running_slurm
from slurm_site import simulate

TWO_TYPES = "Name=gpu Type=a File={0}/renderD[128-129]\nName=gpu Type=b File={0}/renderD[130-131]"
ALTERNATING = "\n".join(f"Name=gpu Type={kind} File={{0}}/renderD{128 + at}" for at, kind in enumerate("abab"))
OWN_LINE_FIRST = "NodeName=n[1-2] Name=gpu File={0}/renderD[128-129]\nName=gpu File={0}/renderD[130-131]"
# The rig's devices have no driver, so one that the job may use gives ENXIO.
PRINT_ALLOWED = """import errno, os, sys
for minor in sys.argv[1:]:
    try:
        os.open(f"dev/renderD{minor}", os.O_RDONLY)
    except OSError as error:
        if error.errno == errno.ENXIO:
            print(os.environ["SLURM_JOB_ID"], minor, flush=True)
sys.stdin.read()
"""


@pytest.fixture
def located(gpuward):
    """The ids on which the prolog ran its idle checks, or else why it could not tell."""
    def run(root, numbers, gres, node_line=None, **variables):
        (root / "etc/slurm").mkdir(parents=True, exist_ok=True)
        (root / "etc/slurm/gres.conf").write_text(gres.format("/dev/dri") + "\n")
        (root / "etc/slurm/slurm.conf").write_text(f"ClusterName=c\nNodeName=n1 {node_line or ''}\n")
        done = gpuward("--root", root, "slurm", "prolog", "--settle", 0, "--json", code=None,
                       env={"SLURMD_NODENAME": "n1", "SLURM_JOB_ID": "7", "SLURM_JOB_GPUS": numbers, **variables})
        ids = {one for result in json.loads(done.stdout)["results"] if result["check"] == "processes"
               for one in result["ids"]}
        return sorted(ids) or done.stderr.split("cannot tell the job's GPUs")[1]
    return run


def set_minors(root, *minors):
    transcript = root / "gpuward/nvml"
    text = transcript.read_text()
    for gpu, minor in enumerate(minors):
        text = text.replace(f"\n{gpu} minor 0 {gpu}\n", f"\n{gpu} minor 0 {minor}\n")
    transcript.write_text(text)


def gpus_of(gpuward, root):
    return gpuward.json("--root", root, "status")["gpus"]


@pytest.fixture
def whole_gpu_last(simulated):
    """Four MIG devices on 17:00.0, two on 65:00.0, and the whole GPU at ca:00.0."""
    root = simulated("--node", "nvidia-mig", "--processes", "0")
    transcript = root / "gpuward/nvml"
    text = transcript.read_text().replace("0000:17:", "0000:XX:").replace("0000:ca:", "0000:17:")
    transcript.write_text(text.replace("0000:XX:", "0000:ca:"))
    set_minors(root, 2, 1, 0)
    return root


def test_the_nvidia_plugin_goes_by_minor_number_and_nvml_by_address(located, simulated):
    root = simulated("--node", "nvidia", "--processes", "0")
    assert located(root, "0", "AutoDetect=full") == ["0000:18:00.0"]
    set_minors(root, 2, 1, 0)
    assert located(root, "0", "AutoDetect=nvidia") == ["0000:3a:00.0"]
    assert located(root, "0", "AutoDetect=nvml") == ["0000:18:00.0"]
    assert "orders differ" in located(root, "0", "AutoDetect=full")


def test_mig_devices_come_after_whole_gpus(located, whole_gpu_last):
    order = [located(whole_gpu_last, str(number), "AutoDetect=nvml") for number in (0, 1, 4, 5)]
    assert order == [["0000:ca:00.0"], ["0000:17:00.0/0"], ["0000:17:00.0/3"], ["0000:65:00.0/0"]]
    assert located(whole_gpu_last, "1", "AutoDetect=nvidia") == ["0000:65:00.0/0", "0000:65:00.0/1"]


def test_uuids_win_over_numbers(gpuward, located, whole_gpu_last):
    uuid = gpus_of(gpuward, whole_gpu_last)[2]["uuid"]
    assert located(whole_gpu_last, "1", "not a gres.conf", CUDA_VISIBLE_DEVICES=uuid) == ["0000:17:00.0/2"]
    both = located(whole_gpu_last, "0,3", "AutoDetect=nvml", CUDA_VISIBLE_DEVICES=f"0,{uuid}")
    assert both == ["0000:17:00.0/2", "0000:ca:00.0"]
    assert "no GPU here is" in located(whole_gpu_last, "1", "AutoDetect=nvml", CUDA_VISIBLE_DEVICES=uuid[:-1])


def test_detection_takes_the_lowest_files_where_slurm_conf_asks_for_fewer(located, simulated):
    root = simulated("--node", "nvidia", "--processes", "0")
    set_minors(root, 7, 1, 2, 3, 4, 5, 6, 0)
    assert located(root, "0", "AutoDetect=nvml", "Gres=gpu:h100:4") == ["0000:2a:00.0"]
    assert "gives the node 9 GPUs" in located(root, "0", "AutoDetect=nvml", "Gres=gpu:9")


def test_several_types_need_slurm_conf_unless_the_job_has_them_all(gpuward, located, simulated):
    root = simulated("--node", "idle")
    ids = {gpu["render_minor"]: gpu["id"] for gpu in gpus_of(gpuward, root)}
    assert "several types" in located(root, "0", TWO_TYPES)
    assert located(root, "0-3", TWO_TYPES) == sorted(ids[minor] for minor in range(128, 132))
    assert located(root, "0", TWO_TYPES, "Gres=gpu:b:2,gpu:a:2") == [ids[130]]


def test_rsmi_before_rocm_6_has_no_known_order(located, simulated):
    root = simulated("--node", "idle")
    (root / "opt/rocm/.info").mkdir(parents=True)
    (root / "opt/rocm/.info/version").write_text("6.0.2-115\n")
    assert located(root, "0", "AutoDetect=rsmi") == ["0000:03:00.0"]
    (root / "opt/rocm/.info/version").write_text("5.7.1-98\n")
    assert "before ROCm 6.0" in located(root, "0", "AutoDetect=rsmi")


def test_hygons_resource_is_counted_and_numbered(gpuward, located, simulated):
    root = simulated("--node", "hygon", "--processes", "0")
    ids = {gpu["render_minor"]: gpu["id"] for gpu in gpus_of(gpuward, root)}
    assert located(root, "1", "Name=dcu File={0}/renderD[128-136]") == [ids[129]]
    assert "8 GPUs, but gres.conf lists 9" in gpuward("--root", root, "check", "gpu-count", code=2).stdout
    both = "Name=gpu File={0}/renderD128\nName=dcu File={0}/renderD129"
    assert "could be of either" in located(root, "", both, ROCR_VISIBLE_DEVICES="0")


def real_slurm_with(gres, node_gres, sites):
    def prepare(slurm):
        sites.append(simulate(slurm))
        sites[0].configure()
        (slurm.folder / "gres.conf").write_text(gres.format(slurm.folder / "dev") + "\n")
        hiding = "" if node_gres else "--gres-conf /dev/null"
        slurm.write_script("prolog", f"exec {slurm.gpuward} slurm prolog --config /etc/slurm/gpuward.toml {hiding}")
    return running_slurm(prepare, gres=node_gres)


@pytest.mark.parametrize("gres, node_gres, minors", [
    (TWO_TYPES, "gpu:b:2,gpu:a:2", [130, 131, 128, 129]),
    (ALTERNATING, "gpu:a:2,gpu:b:2", [128, 130, 129, 131]),
    (OWN_LINE_FIRST, "gpu:4", [130, 131, 128, 129]),
    (TWO_TYPES, "gpu:a:1,gpu:b:2", [128, 130, 131]),
    (ALTERNATING, "gpu:4", [128, 129, 130, 131])],
    ids=["two-types", "alternating", "own-line-first", "fewer-than-listed", "untyped"])
def test_the_prolog_checks_the_device_that_the_real_slurm_opens_to_the_job(gres, node_gres, minors):
    sites, jobs = [], []
    with real_slurm_with(gres, node_gres, sites) as slurm:
        gpus = {gpu["render_minor"]: gpu for gpu in sites[0].node.gpus}
        for _ in minors:
            jobs.append(slurm.start("srun", "-w", "n1", "--gres=gpu:1", sys.executable, "-c", PRINT_ALLOWED,
                                    *minors, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
            job, minor = map(int, jobs[-1].stdout.readline().split())
            gpu = gpus[minor]
            expected = f"job {job}: SLURM_JOB_GPUS={minors.index(minor)} is GPU {gpu['index']} ({gpu['id']})"
            assert expected in sites[0].log()
        assert [job.communicate()[0] for job in jobs] == [""] * len(jobs)


@pytest.mark.parametrize("gres, node_gres, doubt", [
    ("AutoDetect=rsmi\nName=gpu File={0}/renderD[131,130,129,128]", "gpu:4", "may not have found the listed files"),
    ("Name=gpu File={0}/renderD[128-131]", None, "no gres.conf was found")], ids=["no-plugin", "not-found"])
def test_on_a_machine_nothing_is_assumed(gres, node_gres, doubt):
    sites = []
    with real_slurm_with(gres, node_gres, sites) as slurm:
        slurm.run("srun", "-w", "n1", "--gres=gpu:1", "true")
        assert doubt in sites[0].log() and " is GPU " not in sites[0].log()


def test_detection_that_did_not_take_place_is_noticed(located, simulated):
    root, gres = simulated("--node", "idle"), "AutoDetect=rsmi\nName=gpu File={0}/renderD[128-135]"
    assert located(root, "0", gres, ROCR_VISIBLE_DEVICES="0") == ["0000:03:00.0"]
    assert "may not have found" in located(root, "0", gres, ROCR_VISIBLE_DEVICES="0", GPU_DEVICE_ORDINAL="0")
