"""--gpus while the node changes under the monitor."""
from monitor_rig import read_records, running
from support import wait_for


def test_it_follows_a_device_through_partition_modes_and_never_passes_without_one(gpuward, simulated, tmp_path):
    root, log = tmp_path / "changing", tmp_path / "out.jsonl"
    root.mkdir()
    trees = {"split": simulated("--node", "mi300x-cpx", "--processes", 0),
             "whole": simulated("--node", "mi300x", "--processes", 0),
             "fewer": simulated("--node", "mi300x", "--processes", 0, "--fault", "gpu-count")}
    whole, fewer = ({gpu["id"] for gpu in gpuward.json("--root", trees[name], "status")["gpus"]}
                    for name in ("whole", "fewer"))
    (device,) = whole - fewer
    for name, tree in trees.items():
        (tree / "sys").rename(root / name)
    (trees["whole"] / "proc").rename(root / "proc")
    (root / "sys").symlink_to("split")
    chosen = [f"{device}/1", f"{device}/2"]
    with running(gpuward, "--root", root, "monitor", "--interval", "0.05", "--gpus", ",".join(chosen), "--jsonl",
                 log) as monitor:
        def sample_with(name):
            (root / "next").symlink_to(name)
            (root / "next").replace(root / "sys")
            wanted = len(read_records(log, "sample")) + 4
            wait_for(lambda: len(read_records(log, "sample")) >= wanted, "more samples")
            sample = read_records(log, "sample")[-1]
            return [gpu["id"] for gpu in sample["gpus"]], sample["checks"]["responsive"]
        assert sample_with("split") == (chosen, "pass")
        assert sample_with("whole") == ([device], "pass")
        assert sample_with("fewer") == ([], "unknown") and "chose has gone" in monitor.errors
        assert sample_with("split") == (chosen, "pass")
