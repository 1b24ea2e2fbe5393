"""A real Kubernetes cluster of one node, for tests: see tests/rigs/kubernetes."""
import contextlib
import ctypes
import hashlib
import io
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from monitor_rig import answer
from support import BINARY, PACKAGING, REPOSITORY, conda_prefix, need_host_pids, need_namespaces, need_programs

ADDRESS = "192.0.2.1"
IMAGE, PAUSE_IMAGE = "localhost/gpuward:rig", "localhost/pause:rig"
PATIENCE = 300
RIGS = REPOSITORY / "tests/rigs"


def kubernetes_programs():
    packages = [f"kubernetes-{part}=1.34.3" for part in ("server", "node", "client")]
    return conda_prefix("kubernetes-1.34", *packages, "etcd") / "bin"


def _tar(files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name.lstrip("/"))
            entry.size, entry.mode = len(content), 0o755
            archive.addfile(entry, io.BytesIO(content))
    return packed.getvalue()


def _images():
    """Ours has the Containerfile's program and entry point. Its base cannot be pulled, so the C library stands in."""
    recipe = (PACKAGING / "kubernetes/Containerfile").read_text()
    libraries = re.findall(r"(/\S+) \(", subprocess.check_output(["ldd", BINARY], text=True))
    files = {"/bin/busybox": shutil.which("busybox"), re.search(r"^COPY gpuward (\S+)", recipe, re.M)[1]: BINARY,
             **{library: library for library in libraries}}
    layer = _tar({name: Path(source).read_bytes() for name, source in files.items()})
    entry_points = {IMAGE: json.loads(re.search(r"^ENTRYPOINT (.*)", recipe, re.M)[1]),
                    PAUSE_IMAGE: ["/bin/busybox", "sleep", "1d"]}
    members, manifest = {"layer.tar": layer}, []
    for number, (name, words) in enumerate(entry_points.items()):
        members[f"{number}.json"] = json.dumps({
            "os": "linux", "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[os.uname().machine],
            "config": {"Entrypoint": words, "Env": ["PATH=/usr/bin:/bin"]},
            "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]}}).encode()
        manifest.append({"Config": f"{number}.json", "RepoTags": [name], "Layers": ["layer.tar"]})
    return _tar({**members, "manifest.json": json.dumps(manifest).encode()})


class Cluster:
    def __init__(self, folder, environment, pid):
        self.folder, self._environment, self._pid = folder, environment, pid
        self._network = ThreadPoolExecutor(1, initializer=self._enter_network)

    def _enter_network(self):
        with open(f"/proc/{self._pid}/ns/net") as namespace:
            assert ctypes.CDLL(None).setns(namespace.fileno(), 0) == 0

    def answer(self, path, port=9477):
        """The status and the body, or None while nothing listens."""
        with contextlib.suppress(OSError):
            return self._network.submit(answer, f"http://{ADDRESS}:{port}/{path}").result()

    def run(self, *words, env=None, code=0, **options):
        """A program on the node. `code` is the exit code expected, or None for any."""
        enter = ["nsenter", f"--target={self._pid}", "--mount", "--net", "--uts", f"--wdns={self.folder}", "--"]
        done = subprocess.run([*enter, *map(str, words)], env={**self._environment, **(env or {})}, text=True,
                              capture_output=True, timeout=2 * PATIENCE, **options)
        assert code is None or done.returncode == code, f"exit {done.returncode}\n{done.stdout}\n{done.stderr}"
        return done

    def kubectl(self, *words, **options):
        return self.run("kubectl", *words, **options).stdout

    def get(self, *words):
        return json.loads(self.kubectl("get", *words, "--output=json"))

    def create(self, *objects):
        self.kubectl("create", "--filename=-", input="".join(map(json.dumps, objects)))

    def wait(self, condition, *words):
        self.kubectl("wait", f"--for={condition}", f"--timeout={PATIENCE}s", *words)

    def describe(self):
        """What a failed test shows."""
        asked = ["get", "pods,daemonsets", "--all-namespaces"], ["events", "--all-namespaces"], ["logs", "ds/gpuward"]
        return "\n".join(self.kubectl(*words, code=None) for words in asked)


def _logs(folder):
    return "".join(f"\n{log.name}:\n{log.read_text(errors='replace')[-2000:]}" for log in sorted(folder.glob("*.log")))


def _machine():
    """What the kubelet would change, were it not confined."""
    names = "vm/overcommit_memory", "kernel/panic", "kernel/panic_on_oops"
    return [Path("/proc/sys", name).read_text() for name in names], list(Path("/sys/fs/cgroup").glob("*/kubepods"))


@contextlib.contextmanager
def running_cluster(resource, gpu_ids):
    """A stand-in device plugin offers these GPUs."""
    need_namespaces()
    if not Path("/sys/fs/cgroup/freezer/cgroup.procs").exists():
        pytest.skip("the rig needs the controllers of cgroup v1")
    need_host_pids()
    need_programs("containerd", "ctr", "runc", "busybox", "ip", "nsenter", "openssl")
    programs, before = kubernetes_programs(), _machine()
    with tempfile.TemporaryDirectory(prefix="rig") as name:
        folder = Path(name)
        (folder / "image.tar").write_bytes(_images())
        environment = {"PATH": f"{programs}:{os.environ['PATH']}", "HOME": name, "KUBECONFIG": f"{name}/kubeconfig"}
        # The cluster lives until our end of the pipe closes, so it cannot outlive a killed test run.
        inside = ["sh", "-c", '"$@" >plugin.log 2>&1 & echo $$; read -r _ || :', "sh",
                  sys.executable, RIGS / "device_plugin.py", resource, "/dev/null", *gpu_ids]
        with subprocess.Popen([RIGS / "kubernetes", folder, *inside], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                              text=True, start_new_session=True, env=environment) as script:
            pid = script.stdout.readline().strip()
            assert pid, f"the Kubernetes rig did not start{_logs(folder)}"
            yield Cluster(folder, environment, pid)
    # A cgroup can be removed only when it has no process, and the mounts go with the last of those.
    assert not any(f"gpuward-rig-{script.pid}" in names for _, names, _ in os.walk("/sys/fs/cgroup"))
    assert _machine() == before
