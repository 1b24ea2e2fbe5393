"""On hardware, a command's time is that of the firmware's answers. `./dev bench firmware` times what this counts."""
import collections
import re

import pytest
from support import REPOSITORY, need_programs

SENSORS = ["gpu_busy_percent", "power1_cap", "power1_input", "temp2_input"]
FOR_CHECKS = ["freq1_input", "freq2_input", "gpu_metrics", "pp_dpm_mclk", "pp_dpm_sclk", "temp3_input"]


@pytest.fixture
def firmware_files(monkeypatch):
    monkeypatch.syspath_prepend(REPOSITORY / "bench")
    from firmware import FIRMWARE_FILES
    return FIRMWARE_FILES


@pytest.mark.parametrize("command_line, expected, counts_errors", [
    ("query index,name,memory_used_bytes", [], False),
    ("query busy_percent,temperature_c,power_w,power_cap_w", SENSORS, False),
    ("status", SENSORS, False),
    ("check", SENSORS + FOR_CHECKS, True)])
def test_each_firmware_is_asked_only_what_the_answer_needs_and_only_once(
        gpuward, simulated, firmware_files, tmp_path, command_line, expected, counts_errors):
    need_programs("strace")
    root = simulated("--node", "mi300x")
    gpuward("--root", root, "--read-timeout=60", *command_line.split(),
            prefix=["strace", "-ff", "-z", "-y", "-e", "trace=read", "-o", tmp_path / "trace"])
    trace = "".join(path.read_text() for path in tmp_path.glob("trace.*"))
    asked = collections.defaultdict(list)
    for device, name in re.findall(r"^read\(\d+<([^>]*/0000:\w\w:00\.0)/([^>]*)>", trace, re.MULTILINE):
        if firmware_files.fullmatch(name):
            asked[device].append(name.rpartition("/")[2])
    devices = [link.resolve() for link in root.glob("sys/bus/pci/drivers/amdgpu/*:*")]
    assert len(devices) == 8
    for device in devices:
        counters = [path.name for path in device.glob("ras/aca_*")] if counts_errors else []
        assert sorted(asked[str(device)]) == sorted(expected + counters)
