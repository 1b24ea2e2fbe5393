"""Each limit on input gives its error, under a cap on memory and CPU time. The HTTP limits are with the monitor."""
import gzip
import json
import tarfile

import pytest
from process_rig import GIB, MIB, Node

CAPPED = ["prlimit", f"--as={3 * GIB}", "--cpu=100"]
QUICK = ["prlimit", f"--as={3 * GIB}", "--cpu=20"]  # for what takes a second or two at most


def program(folder, name, script):
    (folder / name).write_text(f"#!/bin/sh\n{script}\n")
    (folder / name).chmod(0o755)
    return {"PATH": f"{folder}:/usr/bin:/bin"}


def header(name, kind=tarfile.REGTYPE, size=0):
    entry = tarfile.TarInfo(name)
    entry.type, entry.size = kind, size
    return entry.tobuf(tarfile.USTAR_FORMAT)


def test_more_than_1024_gpus(gpuward, tmp_path):
    cards = {f"card{n}": {"GPU use (%)": "1", "PCI Bus": f"{n:04x}:03:00.0"} for n in range(1025)}
    (tmp_path / "cards").write_text(json.dumps(cards))
    path = program(tmp_path, "rocm-smi", f"cat {tmp_path}/cards")
    assert "1024" in gpuward("--source=rocm-smi", "query", "index", env=path, prefix=CAPPED, code=1).stderr.replace(
        ",", ""
    )


def test_more_than_a_million_processes(gpuward, simulated, tmp_path):
    with tarfile.open(tmp_path / "node.tar", "w") as archive:
        archive.add(simulated("--node", "idle"), ".")
        length = archive.offset
    by_digit_sum = {}  # which is all that a header's checksum depends on

    def record(pid):
        digits = b"%d" % pid
        if sum(digits) not in by_digit_sum:
            by_digit_sum[sum(digits)] = header(f"sys/devices/virtual/kfd/kfd/proc/{pid}", tarfile.DIRTYPE).split(
                digits, 1
            )
        return digits.join(by_digit_sum[sum(digits)])

    with gzip.open(tmp_path / "node.tar.gz", "wb", compresslevel=1) as packed:
        packed.write((tmp_path / "node.tar").read_bytes()[:length])
        for first in range(1_000_000, 2_001_000, 1000):
            packed.write(b"".join(map(record, range(first, first + 1000))))
        packed.write(bytes(1024))
    done = gpuward(
        "--root", tmp_path / "node.tar.gz", "--read-timeout=100", "ps", prefix=CAPPED, code=None, timeout=300
    )
    assert "1000000" in done.stderr.replace(",", "")


def test_a_huge_kernel_file_is_invalid_and_a_huge_command_line_is_cut(gpuward, simulated):
    node = Node(gpuward, simulated("--node", "idle"))
    with open(node.root / "sys/bus/pci/devices" / node.gpus[0]["pci"] / "mem_info_vram_used", "a") as endless:
        endless.truncate(100 * GIB)
    node.task(500, fds=node.runtime(1), command="x" * (3 * MIB))
    node.record(500, memory={1: GIB})
    assert node.status(prefix=CAPPED)["gpus"][0]["missing"]["memory_used_bytes"] == "invalid"
    assert node.processes("-o", "pid,command", prefix=CAPPED)[500]["command"] == "x" * MIB


@pytest.mark.parametrize("cut_off, job, seen", [(0, "41000", 2), (2, None, 8)])
def test_a_huge_environment_is_cut_between_variables(gpuward, simulated, tmp_path, cut_off, job, seen):
    node = Node(gpuward, simulated("--node", "idle"))
    for pid, (name, value) in enumerate([("SLURM_JOB_ID", "41000"), ("HIP_VISIBLE_DEVICES", "0,1")], 500):
        filler = "x" * (MIB + cut_off - len(f"BEFORE=\0{name}={value}\0"))
        node.task(pid, fds=node.runtime(1), environment={"BEFORE": filler, name: value, "AFTER": "x" * (3 * MIB)})
        node.record(pid, memory={1: GIB})
    gpuward("--root", node.root, "capture", tmp_path / "node.tar.gz", prefix=CAPPED)
    for root in node.root, tmp_path / "node.tar.gz":
        assert gpuward.json("--root", root, "ps", prefix=CAPPED)["processes"][0]["slurm_job"] == job
        layers = gpuward.json("--root", root, "visible", "--pid", 501, prefix=CAPPED)["layers"]
        assert [len(layer["gpus"]) for layer in layers if layer["name"] == "hip"] == [seen]


@pytest.mark.parametrize(
    "script, cause",
    [
        ("exec yes", "64"),
        ("printf '{\"a\":%.0s' $(seq 99)", "64 deep"),
        ("printf '{\"a\":['; yes 0, | head -n 3000000 | tr -d '\\n'; echo '0]}'", "values"),
    ],
)
def test_a_vendors_endless_or_deep_output(gpuward, tmp_path, script, cause):
    done = gpuward(
        "--source=rocm-smi",
        "--read-timeout=100",
        "query",
        "index",
        env=program(tmp_path, "rocm-smi", script),
        prefix=CAPPED,
        code=1,
    )
    assert cause in done.stderr


def test_a_collective_tests_endless_output_is_unknown(gpuward, tmp_path):
    program(tmp_path, "all_reduce_perf", "exec yes a line of a library that logs without end")
    report = gpuward.json("collectives", "--tests-dir", tmp_path, "--launcher=none", prefix=CAPPED, code=3)
    assert report["runs"][0]["outcome"] == "too_much_output"


def test_an_endless_config_file(gpuward):
    assert "1 MiB" in gpuward("config", "--config", "/dev/zero", prefix=CAPPED, code=None).stderr


@pytest.mark.parametrize(
    "piece, count, cause",
    [(header("sys/x", size=MIB) + bytes(MIB), 1100, "GiB"), (header("sys", tarfile.DIRTYPE) * 2000, 1001, "2000000")],
    ids=["bytes", "entries"],
)
def test_an_archive_that_unpacks_too_large(gpuward, tmp_path, piece, count, cause):
    (tmp_path / "bomb.tar.gz").write_bytes(gzip.compress(piece) * count)
    assert cause in gpuward("--root", tmp_path / "bomb.tar.gz", prefix=CAPPED, code=1).stderr.replace(",", "")


def test_a_host_list_is_refused_before_it_is_expanded(gpuward):
    done = gpuward("fleet", "--hosts", "r[1-60000]n[1-60000]", "--dry-run", prefix=CAPPED, code=3)
    assert "65536" in done.stderr.replace(",", "")
