"""A machine on which AMD's real hiprtc, HIP and ROCr run the self-test. tests/rigs/played_gpu.h tells how."""
import collections
import functools
import json
import re
import subprocess

import pytest
from support import REPOSITORY, build_rig, rocm_oracle

Work = collections.namedtuple("Work", "pid gpu_id name peer_id")


@pytest.fixture(scope="module")
def rocm(shared):
    """The variables under which a program gets the real runtime and played GPUs."""
    oracle = rocm_oracle(shared)
    libraries, tools = oracle.install("6.3.3"), oracle.build()
    rigs = REPOSITORY / "tests/rigs"
    played = build_rig("played_driver.c", rigs / "command_processor.c", rigs / "played_work.c", "-shared", "-fPIC",
                       "-O3", "-Wall", "-Wl,-Bsymbolic", f"-I{tools}", f"-I{REPOSITORY}/src/actions/selftest/kernels",
                       "-idirafter", libraries.parent / "include", name="played_gpu.so")
    return {"LD_PRELOAD": f"{played} {tools}/shim.so", "LD_LIBRARY_PATH": str(libraries),
            "HSA_ENABLE_SDMA": "0",  # copies then arrive as kernels
            "HSA_SCRATCH_SINGLE_LIMIT": "0",  # a reserve of scratch would be taken for one of the program's buffers
            "HSA_DISABLE_IMAGE": "1"}


def set_line(file, name, value):
    file.write_text(re.sub(rf"^{name} \d+$", f"{name} {value}", file.read_text(), flags=re.M))


def kfd_nodes(root):
    return root / "sys/class/kfd/kfd/topology/nodes"


def mend_links(node):
    """The runtime does not start if a link is counted and missing, or belongs to another node."""
    set_line(node / "properties", "p2p_links_count", len(list(node.glob("p2p_links/*"))))
    for link in node.glob("io_links/*/properties"):
        set_line(link, "node_from", node.name)


def add_caches(node):
    """Most captures leave a GPU's caches out, and the runtime does not start without."""
    first = re.search(r"^simd_id_base (\d+)$", (node / "properties").read_text(), re.M)[1]
    for level in 1, 2:
        cache = node / f"caches/{level - 1}"
        cache.mkdir(exist_ok=True)
        (cache / "properties").write_text(f"processor_id_low {first}\nlevel {level}\nsize 16\ntype 9\n")
    set_line(node / "properties", "caches_count", 2)


def make_root(shared, capture, root):
    """A stand-in node around a real KFD topology, with no process on it."""
    subprocess.run([shared / "tools/make-node", capture, root, "--procs=0", "--bystanders=0"], check=True)
    for node in kfd_nodes(root).iterdir():
        mend_links(node)
        if int((node / "gpu_id").read_text()):
            add_caches(node)
    return root


@pytest.fixture(scope="module")
def roots(shared, tmp_path_factory):
    """Tests share these, since a partitioned node has thousands of files."""
    return functools.cache(lambda capture: make_root(shared, capture, tmp_path_factory.mktemp(capture) / "node"))


@pytest.fixture
def played(shared, rocm, roots, tmp_path):
    """played("mi210") is a node with no faults yet. A test that changes its files must ask for its own."""
    def node(capture, own=False):
        root = make_root(shared, capture, tmp_path / "node") if own else roots(capture)
        return PlayedNode(shared, rocm, root, tmp_path)
    return node


class PlayedNode:
    """`gpus` are in KFD's order, which is also ROCr's."""

    def __init__(self, shared, rocm, root, folder):
        self.shared, self.rocm, self.root, self.folder = shared, rocm, root, folder
        self.log = folder / "work.log"
        self.gpus = json.loads((root / "truth.json").read_text())["gpus"]
        self.faults = []
        self.memory_mib = 8

    def change_chip(self, gpu, target_version, device_id):
        """Before gfx11, the runtime goes by the PCI device if it knows it."""
        properties = kfd_nodes(self.root) / f"{gpu['node']}/properties"
        set_line(properties, "gfx_target_version", target_version)
        set_line(properties, "device_id", device_id)

    def plant(self, gpu, fault, work="any", number=0):
        """tests/rigs/played_work.c lists the faults."""
        self.faults.append(f"{gpu['gpu_id']} {fault} {work} {int(number)}")

    def prefix(self):
        """The words that run a program on this node."""
        variables = {**self.rocm, "PLAYED_LOG": self.log, "PLAYED_FAULTS": " ".join(self.faults),
                     "PLAYED_MEMORY_MIB": self.memory_mib,
                     "ORACLE_GPU_IDS": ",".join(f"{gpu['render_minor']}:{gpu['gpu_id']}" for gpu in self.gpus)}
        return [self.shared / "tools/on-node", "--live", self.root, "env",
                *(f"{name}={value}" for name, value in variables.items())]

    def work(self):
        """What the GPUs have been asked to do so far."""
        lines = self.log.read_text().split("\n")[:-1] if self.log.exists() else []
        return [Work(int(pid), int(gpu_id), name, int(peer)) for pid, gpu_id, name, peer in map(str.split, lines)]
