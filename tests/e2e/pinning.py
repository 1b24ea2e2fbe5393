"""What the tests of `visible`, `run` and `env` share: nodes that a test may change, and AMD's real runtimes."""
import contextlib
import copy
import json
import re
import subprocess
from pathlib import Path

import pytest
from support import need_root, rocm_oracle, wait_for

ROCR, HIP, CUDA, ORDINAL = "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"
VARIABLES = (ROCR, HIP, CUDA, ORDINAL, "CUDA_DEVICE_ORDER")
TOPOLOGIES = ("mi210", "vega", "mi308", "mi300-cpx")


class Node:
    """A stand-in node around a real KFD topology, with no process on it."""

    def __init__(self, shared, topology, root):
        self.root = root
        self.capture = topology.removesuffix("-nouuid")
        self.lacks_uuid = [128] if topology != self.capture else []
        subprocess.run([shared / "tools/make-node", self.capture, root, "--procs=0", "--bystanders=0"], check=True)
        self.gpus = json.loads((root / "truth.json").read_text())["gpus"]
        self.minors = [gpu["render_minor"] for gpu in self.gpus]
        if self.lacks_uuid:
            properties = root / "sys/class/kfd/kfd/topology/nodes/1/properties"
            properties.write_text(re.sub(r"unique_id \d+\n", "", properties.read_text()))

    @contextlib.contextmanager
    def without(self, minors):
        files = [self.root / f"dev/dri/renderD{minor}" for minor in minors]
        for file in files:
            file.unlink()
        yield
        for file in files:
            file.touch()


@pytest.fixture(scope="module")
def nodes(shared, tmp_path_factory):
    made = {}

    def node(topology):
        if topology not in made:
            made[topology] = Node(shared, topology, tmp_path_factory.mktemp(topology) / "node")
        return made[topology]
    return node


@pytest.fixture(scope="module")
def real_runtime(shared, tmp_path_factory):
    """real_runtime(node, "hip", variables, missing_minors) gives the render minors that the real library shows."""
    tool = rocm_oracle(shared)
    oracles = {}

    def ask(node, layer, variables, missing=(), probe=None):
        if node not in oracles:
            oracles[node] = tool.Oracle(shared / f"captures/kfd/{node.capture}.tar.gz",
                                        tmp_path_factory.mktemp("oracle"), tool.install("6.3.3"), node.lacks_uuid)
        oracle = copy.copy(oracles[node])
        if probe:
            (probe.parent / "shim.so").symlink_to(oracle.tools / "shim.so")
            oracle.tools = probe.parent
        return oracle.ask(layer, variables, missing, "ENOENT")["visible_render_minors"]
    return ask


def layers_of(report, key="render_minor"):
    return {layer["name"]: [gpu[key] for gpu in layer["gpus"]] for layer in report["layers"]}


def gpu_variables(output):
    """Those about GPUs, from what `env` printed."""
    pairs = (line.split("=", 1) for line in output.splitlines() if "=" in line)
    return {name: value for name, value in pairs if name in VARIABLES}


def after_shell(commands, variables=None, shell="sh"):
    """The variables about GPUs once a real shell has run `commands`."""
    done = subprocess.run([shell, "-c", f"{commands}\nenv"], env={"PATH": "/usr/bin:/bin", **(variables or {})},
                          capture_output=True, text=True, check=True)
    return gpu_variables(done.stdout)


class Runs:
    """Starts commands in the background, and ends those that are left."""

    def __init__(self, gpuward, root):
        self.gpuward, self.root = gpuward, root
        self.started = []

    def start(self, *words, prefix=(), env=None, **options):
        streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
        self.started.append(subprocess.Popen([*prefix, self.gpuward.path, "--root", self.root, "run", *map(str, words)],
                                             env={**self.gpuward.environment, **(env or {})}, text=True, **streams))
        return self.started[-1]

    def hold(self, *options, script="echo up; exec cat", through=(), **more):
        """A run that has its GPUs, and keeps them until its input closes."""
        process = self.start(*options, "--", *through, "sh", "-c", script, **more)
        assert process.stdout.readline() == "up\n", process.stderr.read()
        return process

    def queue(self, *options, **more):
        """As `hold`, for a run that has begun to wait."""
        process = self.start("--wait", *options, "--", "sh", "-c", "echo up; exec cat", **more)
        process.first_line = process.stderr.readline()
        assert "waiting for" in process.first_line
        return process

    def leases(self):
        return self.gpuward.json("--root", self.root, "status")["leases"]

    def waiters(self):
        return self.gpuward.json("--root", self.root, "queue")["waiters"]

    def attempt(self, *options, code, **more):
        return self.gpuward("--root", self.root, "run", *options, "--", "true", code=code, **more)

    def end(self):
        for process in self.started:
            with process:
                process.kill()


@pytest.fixture
def runs(gpuward, simulated):
    """On eight idle MI210."""
    made = Runs(gpuward, simulated("--node", "idle"))
    yield made
    made.end()


@pytest.fixture
def public_runs(gpuward, public_folder):
    """As `runs`, where other users can take part."""
    need_root()
    gpuward.path = public_folder / "gpuward"
    gpuward.environment["GPUWARD_STATE_DIR"] = str(public_folder)
    gpuward("demo", "--node", "idle", "--write", public_folder / "node")
    made = Runs(gpuward, public_folder / "node")
    yield made
    made.end()


def as_user(uid):
    return ["setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups"]


def finish(process):
    process.stdin.close()
    assert process.wait(60) == 0


def keeper_of(pid):
    """The keeper is no child of the command, but has a pidfd on it."""
    def find():
        for folder in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if (folder / "comm").read_text() == "gpuward-lease\n" and any(
                        f"\nPid:\t{pid}\n" in info.read_text() for info in (folder / "fdinfo").iterdir()):
                    return int(folder.name)
    return wait_for(find, "the keeper")
