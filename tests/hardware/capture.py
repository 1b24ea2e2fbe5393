"""Leaves a capture that can be sent with a report: it replays, and holds nothing private."""
from __future__ import annotations

import contextlib
import gzip

from harness import Node, Skipped, differences, require, run
from workload import SECRET, holding


def test_capture(node: Node) -> str:
    if any(gpu["source"] not in ("sysfs", "nvml") for gpu in node.gpus):
        raise Skipped("a capture does not hold what a vendor's program says")
    capture = node.output / "capture.tar.gz"
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(holding(node))
        except Skipped as why:
            node.remarks.append(f"skipped putting a process of ours in the capture: {why}")
        run(node.command("capture", capture))
        live = node.json("status")

    content = gzip.decompress(capture.read_bytes())
    # A short number, or one that is all zeros, would be found by chance. Some boards repeat their UUID there.
    private = {f"the serial number of {gpu['id']}": gpu["serial"] for gpu in live["gpus"]
               if len((gpu["serial"] or "").lstrip("0")) >= 8 and gpu["serial"].lower() not in (gpu["uuid"] or "")}
    private["a process's command line or environment"] = SECRET
    leaks = [what for what, text in private.items() if text.encode() in content]
    if leaks:
        capture.unlink()
    require(not leaks, f"the capture held {', '.join(leaks)}, and was removed")

    replayed = node.json("--root", capture, "status")
    wrong = differences(live["gpus"], replayed["gpus"])
    require(not wrong, "\n".join(["the machine and its capture differ in", *wrong]))
    require(bool(replayed["processes"]) == bool(live["processes"]), "the capture has other processes")
    node.json("--root", capture, "check", codes=range(4))
    return f"replays, and is scrubbed ({capture.stat().st_size // 1024} KiB)"
