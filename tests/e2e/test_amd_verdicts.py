"""Verdicts on AMD GPUs whose files hold what the driver's source says that it writes."""
import errno
import json
import struct

import pytest
from hanging_file import hanging_file
from node_copy import NodeCopy, value_or_reason

FIRST = "0000:05:00.0"  # of the MI300X nodes and of the guest
DRIVERS = ["linux-6.12", "packaged", "newest"]


class Tree(NodeCopy):
    def check(self, *words):
        """The verdict, and the results that are not a plain pass."""
        report = self.status("check", *words, code=None)
        return report["verdict"], [each for each in report["results"] if each["verdict"] != "pass"]

    def column(self, field):
        return [value_or_reason(gpu, field)[0] for gpu in self.status("query", field)["gpus"]]

    def patch_table(self, address, offset, form, *values):
        path = self.device(address) / "gpu_metrics"
        table = bytearray(path.read_bytes())
        struct.pack_into("<" + form, table, offset, *values)
        self.write(path, bytes(table))

    def set_clock(self, address, mhz, load):
        self.write(self.hwmon(address) / "freq1_input", mhz * 10**6)
        self.write(self.device(address) / "gpu_busy_percent", load)

    def set_hops(self, one, other, hops):
        for start, end in (one, other), (other, one):
            (link,) = (path for path in (self.topology / str(start)).glob("io_links/*/properties")
                       if f"node_to {end}\n" in path.read_text())
            values = dict(line.split() for line in link.read_text().splitlines())
            values.update(weight=15 * hops, max_bandwidth=50000 if hops == 1 else 0)
            self.write(link, "\n".join(f"{key} {value}" for key, value in values.items()))

    def configure(self, text):
        self.write(self.root / "config.toml", text)
        return "--config", self.root / "config.toml"


@pytest.fixture
def tree(gpuward, simulated, tmp_path):
    def make(kind, *options):
        original = simulated("--node", kind, "--processes", 0, *options)
        return Tree(gpuward, original, tmp_path / f"copy-of-{original.name}")
    return make


class TestLinks:
    @pytest.mark.parametrize("state", [0, 2])
    def test_a_guest_cannot_see_its_links(self, tree, state):
        node = tree("sriov")
        node.patch_table(FIRST, 264, "8H", *[state] * 8)
        assert node.column("links_down") == ["unsupported"] * 2
        verdict, results = node.check("links", *node.configure("checks.links.min_links = 7"))
        assert (verdict, {each["verdict"] for each in results}) == ("pass", {"skip"})

    def test_a_board_with_no_peer_has_no_links_to_be_down(self, tree):
        node = tree("sriov")
        node.set_properties(1, device_id=0x74a1)
        node.patch_table(FIRST, 264, "8H", *[0] * 8)
        assert (node.column("virtual_function")[0], node.check("links")[0]) == (False, "pass")

    def test_on_bare_metal_all_ports_down_fails_and_an_unknown_port_does_not(self, tree):
        node = tree("mi300x")
        node.patch_table(FIRST, 264, "8H", 2, *[1] * 7)
        assert (node.column("links_up")[0], node.check("links")[0]) == (7, "pass")
        node.patch_table(FIRST, 264, "8H", *[0] * 8)
        assert node.check("links")[0] == "fail"

    def test_a_detour_through_a_third_gpu_is_no_link(self, tree):
        node = tree("idle")
        node.set_hops(2, 3, 2)
        verdict, results = node.check("links")
        assert (verdict, [(each["gpus"], each["value"], each["limit"]) for each in results]) == (
            "warn", [([2], 2, 3), ([3], 2, 3)])

    def test_mi250x_dies_are_held_to_what_was_acknowledged_and_not_to_each_other(self, gpuward, tree):
        node = tree("mi250x")
        assert node.column("linked_devices") == [3] * 8
        node.set_hops(4, 7, 1)
        assert node.check("links")[0] == "pass"
        assert node.check("links", *node.configure("checks.links.min_links = 4"))[0] == "fail"
        gpuward("--root", node.root, "check", "--ack")
        node.set_hops(4, 5, 2)
        verdict, results = node.check("links")
        assert (verdict, [each["gpus"] for each in results]) == ("fail", [[0], [1]])

    def test_peers_that_a_job_may_not_read_are_not_lost_links(self, gpuward, tree):
        node = tree("idle")
        gpuward("--root", node.root, "check", "--ack")
        node.fail(errno.EPERM, *(node.topology / str(n) / name for n in (3, 4) for name in ("gpu_id", "properties")))
        assert node.check()[0] == "pass"

    @pytest.mark.parametrize("kind, fault, check", [
        ("mi300x", "memory", "memory"), ("mi300x", "ecc", "ecc"), ("idle", "hung-firmware", "responsive")])
    def test_advice_to_reset_says_that_the_whole_hive_is_reset(self, tree, kind, fault, check):
        _, results = tree(kind, "--fault", fault).check(check)
        resets = [each["action"] for each in results if "--gpureset" in each["action"]]
        assert all("every GPU of its XGMI hive" in action for action in resets) and resets

    def test_so_does_the_advice_on_a_logged_hang(self, tree):
        node = tree("idle")
        node.write(node.root / "dev/kmsg",
                   "3,1,5000000,-;amdgpu 0000:03:00.0: amdgpu: ring sdma0 timeout, signaled seq=5, emitted seq=7")
        assert "every GPU of its XGMI hive" in node.check("kernel-log")[1][0]["action"]

    def test_a_lone_card_is_reset_alone(self, tree):
        _, (failure,) = tree("radeon", "--fault", "hung-firmware").check("responsive")
        assert "--gpureset" in failure["action"] and "hive" not in failure["action"]


class TestMemory:
    @pytest.mark.parametrize("kind, threshold, revision, limit", [
        ("mi300x", -1, None, 128), ("idle", -1, None, 128), ("mi355x", -1, 12, 128), ("mi300x", -1, 14, 256),
        ("mi300x", -2, None, 1965), ("mi300x", 500, None, 500), ("hygon", -1, None, 655)])
    def test_the_limit_on_bad_pages_is_the_drivers(self, tree, kind, threshold, revision, limit):
        node = tree(kind)
        device = node.device(node.column("pci")[0])
        node.write(next(node.root.glob("sys/module/*/parameters/bad_page_threshold")), threshold)
        if revision:
            node.write(device / "ip_discovery/die/0/MP0/0/revision", revision)
        pages = "\n".join(f"{page:#010x} : 0x00001000 : R" for page in range(144))
        node.write(device / "ras/gpu_vram_bad_pages", pages)
        assert node.column("retired_pages_limit")[0] == limit
        assert node.check("retired-pages")[0] == ("fail" if limit < 144 else "pass")

    @pytest.mark.parametrize("kind", ["mi300a", "mi250x"])
    def test_ecc_does_not_pass_memory_that_the_driver_does_not_watch(self, tree, kind):
        node = tree(kind, "--driver", "linux-6.12")
        (result,) = node.status("check", "ecc")["results"]
        assert result["verdict"] == "skip" and "memory" in result["message"]
        node.write(node.device(node.column("pci")[0]) / "ras/gfx_err_count", "ue: 1\nce: 0")
        assert node.check("ecc")[0] == "fail"

    @pytest.mark.parametrize("driver", DRIVERS)
    def test_an_mi300a_has_its_memory_with_or_without_vram_files(self, tree, driver):
        node = tree("mi300a", "--driver", driver)
        assert (node.device("0000:04:00.0") / "mem_info_vram_total").exists() == (driver != "newest")
        assert (node.column("memory_total_bytes"), node.column("memory_used_bytes")) == ([96 << 30] * 4, [14 << 20] * 4)


class TestFirmware:
    @staticmethod
    def sensors(node):
        device = node.device(FIRST)
        return [*node.hwmon(FIRST).glob("*_input"), *device.glob("*_busy_percent"), device / "gpu_metrics"]

    @pytest.mark.parametrize("error", [errno.EREMOTEIO, errno.EACCES])
    def test_firmware_that_refuses_everything_fails(self, gpuward, tree, error):
        node = tree("mi300x")
        node.fail(error, *self.sensors(node))
        verdict, (failure,) = node.check("responsive")
        assert (verdict, failure["ids"]) == ("fail", [FIRST]) and "firmware" in failure["message"]
        gpuward("--root", node.root, "run", "--gpus", 0, "--dry-run", "--", "true", code=125)
        gpuward("--root", node.root, "run", "-n", 8, "--dry-run", "--", "true", code=125)

    @pytest.mark.parametrize("driver", DRIVERS)
    def test_sensors_that_call_a_hang_unsupported_do_not_hide_it(self, tree, driver):
        node = tree("mi300x", "--driver", driver, "--fault", "hung-firmware")
        errors = {each["path"].rsplit("/")[-1]: each["errno"]
                  for each in json.loads((node.root / "gpuward-tree.json").read_text())["failures"]}
        assert (errors["temp2_input"], errors["gpu_metrics"]) == (errno.EOPNOTSUPP, errno.EREMOTEIO)
        assert [each["gpus"] for each in node.check("responsive")[1]] == [[4]]

    def test_a_caller_who_may_read_none_of_its_files_learns_nothing_of_the_firmware(self, tree):
        node = tree("mi300x")
        node.fail(errno.EACCES, *self.sensors(node), *node.device(FIRST).glob("mem_info_*"))
        assert node.check("responsive")[0] == "unknown"

    @pytest.mark.parametrize("error", [errno.EBUSY, errno.EREMOTEIO])
    def test_one_refused_request_is_neither_a_reset_nor_a_hang(self, tree, error):
        node = tree("mi300x")
        node.fail(error, node.device(FIRST) / "gpu_busy_percent")
        assert node.gpu(FIRST)["state"] == "active"
        assert node.check(*(["responsive", "ecc"] if error == errno.EREMOTEIO else []))[0] == "pass"

    def test_used_memory_does_not_vouch_for_sensors_that_all_fail(self, tree):
        node = tree("mi300x")
        node.fail(errno.EIO, *self.sensors(node))
        assert node.check("responsive")[0] == "unknown"

    def test_a_hung_topology_fails_every_gpu_on_the_bus(self, gpuward, tree):
        node = tree("mixed")
        with hanging_file(node.topology / "3/properties") as hang:
            def run(*words, code, **variables):
                return gpuward("--root", node.root, "--read-timeout", 3, *words, prefix=hang.prefix, code=code,
                               env=variables)
            report = json.loads(run("check", "--json", code=2).stdout)
            run("slurm", "health", code=1)
            run("slurm", "prolog", "--settle", 0, code=1, SLURM_JOB_ID="1", SLURM_JOB_GPUS="0")
        failed = {gpu for each in report["results"] if each["verdict"] == "fail" for gpu in each["gpus"]}
        assert [(gpu["vendor"], gpu["index"] in failed) for gpu in report["inventory"]] == [
            ("amd", True), ("nvidia", False)] * 4


class TestHeat:
    def test_two_hot_parts_count_once(self, tree):
        node = tree("mi300x")
        node.patch_table(FIRST, 40, "6I", 1_000_000, 0, 0, 600_000, 0, 600_000)
        verdict, results = node.check("throttle")
        assert (verdict, [(each["gpus"], each["value"]) for each in results]) == ("warn", [([0], 60)])

    def test_old_heat_is_not_judged_against_a_total_that_has_wrapped(self, tree):
        node = tree("mi300x")
        node.patch_table(FIRST, 40, "6I", 1_000_000, 0, 0, 600_000, 0, 0)
        node.patch_table(FIRST, 288, "Q", (2**32 + 1_000_000) * 100_000)
        assert (node.column("throttle_total_ticks")[0], node.check("throttle")[0]) == (2**32 + 1_000_000, "pass")

    def test_a_guest_has_no_limit_until_it_is_given_one(self, tree):
        node = tree("sriov")
        node.write(node.hwmon(FIRST) / "temp2_input", 108_000)
        assert "108 C, but the GPU gives no limit" in node.check("temperature")[1][0]["message"]
        assert node.check("temperature", *node.configure('models."MI300X".temperature.max_c = 100'))[0] == "fail"


class TestClocks:
    def test_a_cap_that_a_job_left_does_not_lower_the_floor(self, tree):
        node = tree("mi300x")
        node.set_clock(FIRST, 600, 100)
        node.write(node.device(FIRST) / "pp_dpm_sclk", "0: 500Mhz \n1: 600Mhz *")
        node.write(node.device(FIRST) / "power_dpm_force_performance_level", "manual")
        verdict, (warning,) = node.check("clocks")
        assert (verdict, warning["value"], warning["limit"]) == ("warn", 600, 1050)

    def test_each_partition_has_the_clock_of_its_own_dies(self, tree):
        node = tree("mi300x-cpx")
        node.set_clock(FIRST, 132, 87)
        node.patch_table(FIRST, 296, "8H", 132, *[2100] * 7)
        assert node.column("core_clock_mhz")[:8] == [132] + [2100] * 7
        assert node.column("device_core_clock_mhz")[:9] == [2100] * 8 + [132]
        assert node.check("clocks", *node.configure("checks.clocks.min_core_mhz = 1500"))[0] == "pass"
        node.patch_table(FIRST, 296, "8H", *[132] * 8)
        assert node.check("clocks")[0] == "warn"

    def test_the_newest_table_gives_each_partitions_load(self, gpuward):
        def loads(driver):
            return gpuward("demo", "--node", "mi300x-cpx", "--driver", driver, "query", "partition_busy_percent").stdout
        assert loads("newest") == loads("packaged") != loads("linux-6.12")

    @pytest.fixture
    def busy(self, tree):
        node = tree("mi300x")
        for address in node.column("pci"):
            node.set_clock(address, 2060, 99)
        return node

    def test_the_slowest_gpu_is_the_one_shown(self, busy):
        busy.set_clock("0000:46:00.0", 1900, 99)
        (result,) = busy.status("check", "clocks")["results"]
        assert result["value"] == 1900 and "on GPU 2, the lowest" in result["message"]

    def test_a_gpu_far_below_its_twins_warns_and_its_cap_is_named(self, busy):
        busy.set_clock(FIRST, 1250, 99)
        for name in "power1_cap", "power1_input":
            busy.write(busy.hwmon(FIRST) / name, 400 * 10**6)
        verdict, (warning,) = busy.check("clocks")
        assert (verdict, warning["gpus"]) == ("warn", [0])
        assert all(figure in warning["message"] for figure in ("1250 MHz", "2060 MHz", "400 W", "750 W"))

    def test_heavier_work_at_the_same_cap_may_run_slower(self, busy):
        busy.set_clock(FIRST, 1250, 99)
        busy.write(busy.hwmon(FIRST) / "power1_input", 750 * 10**6)
        assert busy.check("clocks")[0] == "pass"


class TestPcie:
    @pytest.mark.parametrize("level, verdict", [(1, "warn"), (2, "warn"), (3, "pass")])
    def test_errors_count_on_the_boards_own_switch_and_not_beyond(self, tree, level, verdict):
        node = tree("mi355x")
        node.write(node.device(FIRST).parents[level - 1] / "aer_dev_correctable", "BadTLP 500000\nTOTAL_ERR_COR 500000")
        assert node.check("pcie")[0] == verdict
        assert node.column("pcie_errors_correctable") == [500000 if verdict == "warn" else 0] + [0] * 7

    def test_twin_radeons_may_narrow_their_links_while_idle(self, tree):
        node = tree("radeon")
        for number, address in enumerate(node.column("pci"), 1):
            node.write(node.device(address) / "power/runtime_status", "active")
            node.write(node.device(address) / "subsystem_device", "0x744c")
            node.set_properties(number, device_id=0x744c)
            node.patch_table(address, 74, "H", 1)
        node.fail(0)
        assert (node.column("pcie_width"), node.check("pcie")[0]) == ([1, 1], "pass")
        node.write(node.device("0000:03:00.0") / "gpu_busy_percent", 100)
        assert node.check("pcie")[0] == "warn"

    @pytest.mark.parametrize("code, speed", [(153, 16), (80, 8)])
    def test_a_code_for_extended_speed_is_no_speed(self, tree, code, speed):
        node = tree("idle")
        node.patch_table("0000:03:00.0", 76, "H", code)
        assert node.column("pcie_speed_gt_per_s")[0] == speed


class TestAHangThatHasJustHappened:
    JOB = {"SLURM_JOB_ID": "1", "SLURM_JOB_GPUS": "0"}

    @staticmethod
    def log(node, message):
        seconds = int(float((node.root / "proc/uptime").read_text().split()[0])) - 5
        path = node.root / "dev/kmsg"
        records = path.read_text().splitlines()
        node.write(path, "\n".join([*records, f"3,{len(records)},{seconds}000000,-;amdgpu 0000:03:00.0: {message}"]))

    @pytest.fixture
    def node(self, tree):
        node = tree("idle")
        self.log(node, "ring comp_1.0.0 timeout, signaled seq=1, emitted seq=3")
        return node

    def test_no_job_starts_on_it_until_a_reset_has_cured_it(self, gpuward, node):
        prolog = "--root", node.root, "slurm", "prolog", "--settle", 0.2
        assert node.check("kernel-log")[0] == "unknown"
        gpuward("--root", node.root, "slurm", "health")
        assert "no reset has cured it" in gpuward(*prolog, env=self.JOB, code=1).stderr
        self.log(node, "GPU reset(1) succeeded!")
        gpuward(*prolog, env=self.JOB)

    def test_it_fails_at_once_where_no_reset_will_come(self, node):
        self.log(node, "GPU recovery disabled.")
        assert node.check("kernel-log")[0] == "fail"


def test_slurm_may_be_given_all_partitions_of_a_board_as_one_gpu(tree):
    node = tree("mi300x-cpx")
    node.write(node.root / "etc/slurm/gres.conf", "\n".join(
        f"Name=gpu MultipleFiles=/dev/dri/renderD[{first}-{first + 7}]" for first in range(128, 192, 8)))
    assert node.check("gpu-count")[0] == "pass"
