"""Times commands on 1 and on 8 GPUs whose firmware takes 1 ms to answer, and counts the reads that it answers.

Only the firmware's files are served by FUSE, so the others cost what they do in the other benchmarks. It needs root.
"""
import argparse
import contextlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from commands import HERE, Entrants, amd_tools, median_times, on_node, races, write_node

# Below a device's folder, the files whose read makes amdgpu send a message to an MI300X's power firmware.
FIRMWARE_FILES = re.compile(
    r"gpu_metrics|(gpu|mem|vcn)_busy_percent|pp_dpm_\w+|ras/(\w+_err_count|aca_\w+)"
    r"|hwmon/\w+/((temp|freq|in|fan|power)\d_input|power\d_(average|cap)|pwm\d)"
)
ANSWERS = "sys/firmware-answers"


def devices_of(node: Path) -> list[Path]:
    return sorted(link.resolve() for link in node.glob("sys/bus/pci/drivers/amdgpu/*:*"))


def properties_of(folder: Path) -> dict[str, str]:
    return dict(line.split() for line in (folder / "properties").read_text().splitlines())


def keep_one_gpu(node: Path) -> None:
    nodes = sorted(node.glob("sys/class/kfd/kfd/topology/nodes/*"), key=lambda folder: int(folder.name))
    kept, *others = [folder for folder in nodes if properties_of(folder)["simd_count"] != "0"]
    device = (node / f"sys/class/drm/renderD{properties_of(kept)['drm_render_minor']}/device").resolve()
    gone = {folder.name for folder in others}
    links = [link for folder in nodes for link in folder.glob("*_links/*") if properties_of(link)["node_to"] in gone]
    for folder in [*links, *others, *(other for other in devices_of(node) if other != device)]:
        shutil.rmtree(folder)
    for path in list((node / "sys").rglob("*")):
        if path.is_symlink() and not path.exists():
            path.unlink()


def write_slow_node(gpuward: str, node: Path, gpus: int) -> None:
    """An idle MI300X node without adapters, where each of the firmware's files is a link into ANSWERS."""
    write_node(gpuward, node, "mi300x", 0, 0)
    shutil.rmtree(node / "sys/class/infiniband", ignore_errors=True)
    if gpus == 1:
        keep_one_gpu(node)
    (node / ANSWERS).mkdir()
    for number, device in enumerate(devices_of(node)):
        files = [path for path in device.rglob("*") if FIRMWARE_FILES.fullmatch(str(path.relative_to(device)))]
        for position, path in enumerate(files):
            moved = path.rename(node / ANSWERS / f"{number}-{position}")
            path.symlink_to(os.path.relpath(moved, path.parent))


@contextlib.contextmanager
def firmware(server: Path, node: Path, delay_us: int) -> Iterator[None]:
    command = [str(server), str(node / ANSWERS), str(delay_us)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        if not process.stdout or process.stdout.readline() != "ready\n":
            raise SystemExit("cannot mount the firmware's files with FUSE")
        try:
            yield
        finally:
            subprocess.check_call(["umount", "--lazy", node / ANSWERS])


def firmware_reads(node: Path, command: list[str]) -> int:
    count = node / ANSWERS / "count"
    count.read_text()
    on_node(node, command)
    return int(count.read_text())


def entrants_of(gpuward: str, scratch: Path) -> Entrants:
    by_race = races(gpuward, scratch, amd_tools())
    known = by_race["processes"] | by_race["GPUs"] | {"gpuward check": [gpuward, "check"]}
    order = ["gpuward query", "gpuward status", "gpuward check", "SMI library", "rocm-smi"]
    return {name: known[name] for name in order if name in known}


def main() -> None:
    cli = argparse.ArgumentParser(description=__doc__)
    cli.add_argument("gpuward", type=Path)
    cli.add_argument("--in-own-namespace", action="store_true", help=argparse.SUPPRESS)
    options = cli.parse_args()
    if os.geteuid() != 0 or not os.path.exists("/dev/fuse"):
        print("left out: this benchmark needs root and /dev/fuse")
        return
    if not options.in_own_namespace:
        private = ["unshare", "--mount", "--propagation=private"]
        os.execvp(private[0], [*private, sys.executable, *sys.argv, "--in-own-namespace"])
    gpuward = str(options.gpuward.resolve())
    slow, instant, reads = {}, {}, {}
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder).resolve()
        server, out = scratch / "slow_firmware", scratch / "out"
        source = HERE / "slow_firmware.c"
        subprocess.check_call(["cc", "-O2", source, "-o", server, "-I/usr/include/fuse3", "-lfuse3"])
        entrants = entrants_of(gpuward, scratch)
        for gpus in (1, 8):
            node = scratch / f"node{gpus}"
            write_slow_node(gpuward, node, gpus)
            with firmware(server, node, 1000):
                reads[gpus] = {name: firmware_reads(node, command) for name, command in entrants.items()}
                slow[gpus] = median_times(node, entrants, 10, out)
            with firmware(server, node, 0):
                instant[gpus] = median_times(node, entrants, 10, out)
    print(f"{'':16}{'firmware reads':>18}{'ms':>18}{'8 GPUs':>10}{'ms with no delay':>20}")
    print(f"{'':16}{'1 GPU':>9}{'8 GPUs':>9}{'1 GPU':>9}{'8 GPUs':>9}{'over 1':>10}{'1 GPU':>11}{'8 GPUs':>9}")
    for name in entrants:
        print(f"{name:16}{reads[1][name]:9}{reads[8][name]:9}{slow[1][name]:9.1f}{slow[8][name]:9.1f}"
              f"{slow[8][name] / slow[1][name]:10.2f}{instant[1][name]:11.1f}{instant[8][name]:9.1f}")


if __name__ == "__main__":
    main()
