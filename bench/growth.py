"""How the time and memory of `status` grow with a node's processes, beside the bare reads, in one run."""
import argparse
import tempfile
from pathlib import Path

from commands import build_floor, median_times, peak_mb, system_calls, write_node

GPU_PROCESSES, OTHERS = 64, 3000
SCALES = (1, 2, 5, 10)


def main() -> None:
    cli = argparse.ArgumentParser(description=__doc__)
    cli.add_argument("gpuward", type=Path)
    gpuward = str(cli.parse_args().gpuward.resolve())
    print(f"{'GPU processes':>13}{'others':>9}{'ms':>9}{'x floor':>9}{'calls':>9}{'MB':>7}")
    for scale in SCALES:
        with tempfile.TemporaryDirectory() as folder:
            node, out = Path(folder, "node"), Path(folder, "out")
            processes, others = GPU_PROCESSES * scale, OTHERS * scale
            write_node(gpuward, node, "mi210", processes, others)
            times = median_times(node, {"floor": [build_floor(Path(folder)), "status"], "ours": [gpuward]}, 4, out)
            calls, memory = system_calls(node, [gpuward], out), peak_mb(node, [gpuward], out)
            print(f"{processes:13}{others:9}{times['ours']:9.1f}{times['ours'] / times['floor']:9.2f}{calls:9}"
                  f"{memory:7.1f}", flush=True)


if __name__ == "__main__":
    main()
