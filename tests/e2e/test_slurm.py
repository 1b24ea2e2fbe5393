"""What the Slurm hooks decide, on saved nodes, where nothing is drained or signalled."""
import json
import subprocess

import pytest
from process_rig import GIB, Node, put

EPILOG = {"SLURMD_NODENAME": "n1", "SLURM_JOB_ID": "7", "SLURM_JOB_UID": "1001"}


@pytest.fixture
def faulty(simulated):
    """GPU 5, renderD135, has ECC errors. It is HIP's GPU 7."""
    return simulated("--node", "idle", "--fault", "ecc")


@pytest.fixture
def hook(gpuward):
    def run(root, name, *words, code=0, **variables):
        return gpuward("--root", root, "slurm", name, "--settle", 0, *words, env={**EPILOG, **variables}, code=code)
    return run


def checked_ids(done):
    return next(result["ids"] for result in json.loads(done.stdout)["results"] if result["check"] == "processes")


@pytest.mark.parametrize("name", ["prolog", "epilog"])
def test_only_the_jobs_own_gpus_count(hook, faulty, name):
    hook(faulty, name, SLURM_JOB_GPUS="0-4,6,7")
    log = hook(faulty, name, SLURM_JOB_GPUS="4,5", code=1).stderr
    assert f"{name} n1 job 7: would drain the node: gpuward: ecc: GPU 5: " in log


def test_a_job_without_gpus_passes_on_a_faulty_node(hook, faulty):
    assert "no GPUs" in hook(faulty, "epilog", CUDA_VISIBLE_DEVICES="NoDevFiles").stderr


def test_health_checks_every_gpu_and_lets_them_be_busy(hook, faulty, simulated):
    hook(faulty, "health", code=1)
    hook(simulated(), "health")


def test_the_variables_are_tried_in_order(gpuward, hook, faulty):
    uuid = gpuward.json("--root", faulty, "status")["gpus"][5]["uuid"]
    hook(faulty, "prolog", SLURM_JOB_GPUS="0", CUDA_VISIBLE_DEVICES="5")
    hook(faulty, "prolog", CUDA_VISIBLE_DEVICES="0", ROCR_VISIBLE_DEVICES="5")
    hook(faulty, "prolog", ROCR_VISIBLE_DEVICES="7")
    hook(faulty, "prolog", ROCR_VISIBLE_DEVICES="5", code=1)
    hook(faulty, "prolog", CUDA_VISIBLE_DEVICES=f"0,{uuid}", code=1)


@pytest.mark.parametrize("gres, render_minor", [
    ("", 130),
    ("AutoDetect=rsmi", 130),
    ("Name=gpu File=/dev/dri/renderD[128-135]", 128),
    ("AutoDetect=rsmi\nName=gpu File=/dev/dri/renderD[128,129]", 129),
    ("NodeName=n2 Name=gpu File=/dev/dri/renderD128\nNodeName=n1 Name=gpu File=/dev/dri/renderD[133,128]", 133),
    ("Name=gpu File=/dev/dri/by-path/pci-0000:e3:00.0-render", 132)])
def test_slurms_first_gpu_on_a_real_mi210_topology(gpuward, hook, stand_in, tmp_path, gres, render_minor):
    root = stand_in("mi210")
    (tmp_path / "gres.conf").write_text(gres + "\n")
    ids = {gpu["render_minor"]: gpu["pci"] for gpu in json.loads((root / "truth.json").read_text())["gpus"]}
    done = hook(root, "epilog", "--json", "--gres-conf", tmp_path / "gres.conf", SLURM_JOB_GPUS="0", code=None)
    assert checked_ids(done) == [ids[render_minor]]


def test_autodetection_counts_only_its_own_vendor(gpuward, hook, simulated, tmp_path):
    root = simulated("--node", "mixed")
    (tmp_path / "gres.conf").write_text("AutoDetect=nvml\n")
    nvidia = [gpu["id"] for gpu in gpuward.json("--root", root, "status")["gpus"] if gpu["vendor"] == "nvidia"]
    done = hook(root, "prolog", "--json", "--gres-conf", tmp_path / "gres.conf", SLURM_JOB_GPUS="1", code=None)
    assert checked_ids(done) == [nvidia[1]]


@pytest.mark.parametrize("value", ["8", "GPU-ffff", "zero", "0,,\x1b[2J"])
def test_gpus_that_cannot_be_found_blame_no_neighbour(hook, simulated, value):
    log = hook(simulated(), "epilog", "--kill", SLURM_JOB_GPUS=value).stderr
    assert "cannot tell the job's GPUs" in log and "\x1b" not in log


@pytest.mark.parametrize("counting, code", [("true", 1), ("false", 0)])
def test_nothing_is_reaped_by_number_once_a_gpu_is_missing(hook, simulated, tmp_path, counting, code):
    (tmp_path / "config.toml").write_text(f"[checks.gpu-count]\nenabled = {counting}\n")
    log = hook(simulated("--fault", "gpu-count"), "epilog", "--kill", "--config", tmp_path / "config.toml",
               SLURM_JOB_GPUS="0", code=code).stderr
    assert "shifts the numbers" in log and "PID" not in log


def test_a_warning_is_only_logged(hook, simulated):
    log = hook(simulated("--node", "idle", "--fault", "pcie"), "health").stderr
    assert "warn: pcie: GPU 4" in log and "drain the node" not in log


def test_observing_only_logs(hook, faulty, tmp_path):
    (tmp_path / "config.toml").write_text(f'[slurm]\nmode = "observe"\nlog_file = "{tmp_path}/log"\n')
    hook(faulty, "health", "--config", tmp_path / "config.toml")
    assert "health n1: would drain the node" in (tmp_path / "log").read_text()
    hook(faulty, "health", "--config", tmp_path / "config.toml", "--mode", "enforce", code=1)


def test_our_own_mistakes_exit_0(gpuward, hook, faulty, tmp_path):
    (tmp_path / "config.toml").write_text('[slurm]\nmdoe = "observe"\n')
    assert "config.toml:2" in hook(faulty, "health", "--config", tmp_path / "config.toml").stderr
    for words in (["epilogue"], [], ["health", "--bogus"], ["health", "--settle", "soon"], ["health", "--root", "/no"]):
        assert gpuward("--root", faulty, "slurm", *words).stderr


def test_memory_that_comes_back_while_settling_is_no_fault(gpuward, simulated):
    node = Node(gpuward, simulated("--node", "idle"))
    idle = node.gpus[2]["memory_used_bytes"]
    node.set_used(2, 20 * GIB)
    words = [gpuward.path, "--root", node.root, "slurm", "epilog", "--settle"]
    options = {"env": {**gpuward.environment, "SLURM_JOB_GPUS": "2"}, "stderr": subprocess.PIPE, "text": True}
    assert "memory: GPU 2" in subprocess.run([*words, "0.3"], **options).stderr
    with subprocess.Popen([*words, "100"], **options) as epilog:
        assert "is GPU 2" in epilog.stderr.readline()
        node.set_used(2, idle)
        assert "pass on 1 GPU" in epilog.stderr.read()


@pytest.mark.parametrize("name", ["prolog", "epilog"])
def test_a_reset_that_does_not_end_fails_its_own_gpu(hook, simulated, name):
    root = simulated("--node", "idle", "--fault", "resetting")
    assert "responsive: GPU 6: is still being reset" in hook(root, name, SLURM_JOB_GPUS="6", code=1).stderr
    assert "being reset" not in hook(root, name, SLURM_JOB_GPUS="5").stderr


def test_a_reset_that_ends_while_settling_is_no_fault(gpuward, simulated):
    node = Node(gpuward, simulated("--node", "idle"))
    counters = node.root / "sys/bus/pci/devices" / node.gpus[2]["pci"] / "ras"
    clean = (counters / "umc_err_count").read_bytes()
    put(counters, umc_err_count="Query currently inaccessible")
    with subprocess.Popen([gpuward.path, "--root", node.root, "slurm", "prolog", "--settle", "100"], text=True,
                          env={**gpuward.environment, "SLURM_JOB_GPUS": "2"}, stderr=subprocess.PIPE) as prolog:
        assert "being reset" in prolog.stderr.readline()
        put(counters, umc_err_count=clean)
        assert "pass on 1 GPU" in prolog.stderr.read()


def test_a_reason_is_short_and_inert(gpuward, hook, simulated):
    node = Node(gpuward, simulated("--node", "idle"))
    for pid in range(100, 105):
        node.record(pid, {0: GIB})
        node.task(pid, '"\n$(a)|\x1b`b`', fds=node.runtime(pid * 10))
    reason = hook(node.root, "prolog", SLURM_JOB_GPUS="0", code=1).stderr.split("would drain the node: ")[1]
    assert reason.startswith("gpuward: processes: GPU 0: 5 processes") and reason.endswith("(job 7)\n")
    assert len(reason) < 160 and not set(reason[:-1]) & set('"\n$|\x1b`\\')


def test_links_and_the_script_context_choose_the_hook(gpuward, faulty, tmp_path):
    def started(name, **variables):
        (tmp_path / name).symlink_to(gpuward.path)
        done = subprocess.run([tmp_path / name], capture_output=True, text=True,
                              env={"GPUWARD_ROOT": faulty, "SLURM_JOB_GPUS": "5", **variables})
        (tmp_path / name).unlink()
        return done.returncode, "".join(done.stderr.split()[1:2])

    for name in ("prolog", "epilog", "health"):
        assert started(f"gpuward-{name}") == (1, name)
    assert started("gpuward", SLURM_SCRIPT_CONTEXT="epilog_slurmd") == (1, "epilog")
    assert started("gpuward", SLURM_SCRIPT_CONTEXT="epilog_slurmd", PWD="/")[0] == 0  # from a site's own script
