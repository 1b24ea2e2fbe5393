"""libgpuward, through the Python package and from C."""
import json
import os
import re
import shutil
import subprocess
import sys
import textwrap

import pytest
from process_rig import GIB, Node
from support import BINARY, REPOSITORY, clean_environment, need_host_pids, need_namespaces
from test_nvml import library, nvidia, toolkit  # noqa: F401

LIBRARY = BINARY.parent / "libgpuward.so.1"
KFD_PROC = "sys/class/kfd/kfd/proc"
PRELUDE = """
import os, pathlib, unittest, gpuward, pytest
root = pathlib.Path(os.environ.get("GPUWARD_ROOT", "/"))
"""


@pytest.fixture
def python(tmp_path):
    """Runs Python with the package and the library just built, and gives its outcome."""

    def run(*words, root=None, prefix=(), code=0, **variables):
        environment = {
            **clean_environment(),
            "PYTHONPATH": str(REPOSITORY / "python"),
            "GPUWARD_LIBRARY": str(LIBRARY),
            "GPUWARD_STATE_DIR": str(tmp_path),
            **({"GPUWARD_ROOT": str(root)} if root else {}),
            **variables,
        }
        if len(words) == 1:
            words = ["-c", PRELUDE + textwrap.dedent(words[0])]
        done = subprocess.run(
            [*map(str, prefix), sys.executable, *map(str, words)],
            env=environment,
            text=True,
            capture_output=True,
            timeout=120,
        )
        assert done.returncode == code, done.stdout + done.stderr
        return done

    return run


def holding_script(root, gpuward, pids):
    """A shell command that makes these host PIDs hold 2 MiB each on GPU 0, each appearing at once."""
    gpu_id = gpuward.json("--root", root)["gpus"][0]["kfd_gpu_id"]
    draft = root / "draft"
    return "; ".join(
        f"mkdir -p {draft}/queues; echo 0 >{draft}/pasid; echo 2097152 >{draft}/vram_{gpu_id}; "
        f"mv {draft} {root / KFD_PROC}/{pid}"
        for pid in pids
    )


def test_only_the_c_interface_is_exported_and_nothing_heavy_is_needed():
    symbols = subprocess.check_output(["nm", "--dynamic", "--defined-only", LIBRARY], text=True)
    declared = set(re.findall(r"\b(gpuward_\w+)\(", (REPOSITORY / "include/gpuward/gpuward.h").read_text()))
    assert set(re.findall(r" [^A ] (\w+)", symbols)) == declared
    needed = re.findall(r"NEEDED.*\[(.*)\]", subprocess.check_output(["readelf", "-d", LIBRARY], text=True))
    assert all(name.startswith(("libc.", "libm.", "ld-linux")) for name in needed), needed


def test_the_program_loads_only_the_c_library():
    needed = re.findall(r"NEEDED.*\[(.*)\]", subprocess.check_output(["readelf", "-d", BINARY], text=True))
    assert [name for name in needed if not name.startswith("ld-linux")] == ["libc.so.6"]


def test_the_package_has_the_programs_version(python, gpuward):
    assert python("print(gpuward.__version__)").stdout.strip() in gpuward("--version").stdout.split()


def test_it_agrees_with_the_real_topologys_truth(python, stand_in):
    python(
        """
        import json
        truth = json.loads((root / "truth.json").read_text())
        for gpu in gpuward.gpus():
            (true,) = [each for each in truth["gpus"] if each["render_minor"] == gpu.render_minor]
            assert (gpu.memory_used_bytes, gpu.power_w) == (true["vram_used"], true["power_w"])
            assert gpuward.gpu_for_hip_index(true["index"]).id == gpu.id
            held = {process["pid"]: use["vram"] for process in truth["processes"] for use in process["gpus"]
                    if use["index"] == true["index"]}
            assert {process.pid: process.on(gpu).memory_bytes for process in gpuward.processes(gpu.index)} == held
            assert gpu.fan_rpm is None and gpu.why_missing("fan_rpm") == "unsupported"
        os.environ["ROCR_VISIBLE_DEVICES"] = "3"
        assert gpuward.gpu_for_hip_index(0).render_minor == truth["gpus"][3]["render_minor"]
        assert len(gpuward.visible()["layers"][2]["gpus"]) == 1
    """,
        root=stand_in("mi210"),
    )


def test_checks_and_errors(python, simulated):
    python(
        """
        report = gpuward.check()
        assert not report and report.verdict == "fail" and {each.check for each in report.problems} == {"ecc"}
        assert gpuward.check("temperature", gpus="0-1")
        for mistake, hint in ((lambda: gpuward.gpus("power"), "you mean"), (lambda: gpuward.processes(99), "GPUs are"),
                              (lambda: gpuward.check("ec"), "ecc"), (lambda: gpuward.gpu_for_hip_index(8), "0-7")):
            with pytest.raises(ValueError, match=hint):
                mistake()
        with pytest.raises(gpuward.Error, match="No such file"):
            gpuward.Node(root / "absent")
    """,
        root=simulated("--fault", "ecc"),
    )


def test_idle_adds_its_checks_to_those_named(python, simulated):
    python(
        """
        assert gpuward.check("ecc")
        assert {each.check for each in gpuward.check("ecc", idle=True).problems} == {"processes", "memory"}
    """,
        root=simulated(),
    )


def test_processes_that_were_not_read_are_not_called_complete(python, simulated):
    python(
        """
        from gpuward._library import PROCESSES, call_for_json, call_for_pointer
        handle = call_for_pointer("open", None)
        for flags, is_complete in (0, False), (PROCESSES, True):
            snapshot = call_for_pointer("snapshot_take", handle, b"name", flags)
            assert call_for_json("snapshot_json", snapshot)["processes_complete"] is is_complete
    """,
        root=simulated(),
    )


def test_it_serves_many_threads_and_a_forked_child_and_never_forks_itself(python, simulated, tmp_path):
    root = simulated()
    python(
        """
        from concurrent.futures import ThreadPoolExecutor
        with ThreadPoolExecutor(4) as pool:
            counts = set(pool.map(lambda n: len(gpuward.processes()) + bool(gpuward.check()), range(8)))
        assert counts == {len(gpuward.processes()) + 1}
    """,
        root=root,
        prefix=["strace", "-f", "--seccomp-bpf", "-e", "trace=clone,clone3,fork,vfork", "-o", tmp_path / "calls"],
    )
    started = [line for line in (tmp_path / "calls").read_text().splitlines() if re.search(r"(clone3?|fork)\(", line)]
    assert started and all("CLONE_THREAD" in line for line in started)
    python(
        """
        assert len(gpuward.gpus()) == 8
        if os.fork() == 0:
            os._exit([gpu.state for gpu in gpuward.gpus()].count("active"))
        assert os.waitstatus_to_exitcode(os.wait()[1]) == 8
    """,
        root=root,
    )


def test_a_hung_gpu_costs_only_its_own_readings(python, simulated):
    python(
        """
        node = gpuward.Node(timeout=3)
        hung = root / "sys/bus/pci/devices" / node.gpus("id")[2].id / "mem_info_vram_used"
        hung.unlink()
        os.mkfifo(hung)
        for _ in range(3):
            gpus = node.gpus("memory_used_bytes")
            assert [gpu.index for gpu in gpus if gpu.memory_used_bytes is None] == [2]
            assert gpus[2].state == "unresponsive"
    """,
        root=simulated(),
    )


def test_peak_memory_keeps_the_highest_sample(python, simulated):
    python(
        """
        import time
        used = root / "sys/bus/pci/devices" / gpuward.gpus("id")[1].id / "mem_info_vram_used"
        with gpuward.peak_memory(1, interval=0.01) as watch:
            used.write_text(f"{50 << 30}\\n")
            seen = watch.samples
            while watch.samples < seen + 2:
                time.sleep(0.01)
            used.write_text("4096\\n")
        assert watch.peak_bytes == {1: 50 << 30} and watch.start_bytes[1] < 1 << 30 < watch.total_bytes[1]
    """,
        root=simulated("--node", "idle"),
    )


def test_a_mistaken_argument_is_named(python, simulated):
    python(
        """
        import datetime, gpuward.testing
        assert [gpu.index for gpu in gpuward.gpus("name", only=[5, 2])] == [5, 2]
        assert gpuward.Node().snapshot("power_w").gpus[0].power_w > 0
        for mistake, hint in [
                (lambda: gpuward.gpus(0), "only="), (lambda: gpuward.gpus("hip:0"), "only="),
                (lambda: gpuward.gpus(["name"]), "before a list"), (lambda: gpuward.check(0), "gpus="),
                (lambda: gpuward.processes(extra="cmd"), "command, rank, cu_occupancy"),
                (lambda: gpuward.processes()[0].on(None), "an index"), (lambda: gpuward.visible("self"), "PID"),
                (lambda: gpuward.visible(2**32 + 1), "PID"), (lambda: gpuward.gpu_for_hip_index("0-1"), "index"),
                (lambda: gpuward.Node(5), "root"), (lambda: gpuward.Node(timeout="5s"), "timeout"),
                (lambda: gpuward.peak_memory(0, "1s"), "interval"), (lambda: gpuward.peak_memory(node=root), "node"),
                (lambda: gpuward.history(since=datetime.timedelta(hours=2)), "since"),
                (lambda: gpuward.testing.assert_max_processes(0, "1"), "whole number")]:
            with pytest.raises(ValueError, match=hint):
                mistake()
        """,
        root=simulated(),
    )


def test_commands_and_occupancy_are_read_when_asked_for(python, gpuward, simulated):
    root = simulated()
    done = python("""
        import json
        with pytest.raises(AttributeError, match="extra='command'"):
            gpuward.processes()[0].command
        assert {process.rank for process in gpuward.processes()} == {None, 0, 1, 2, 3}
        print(json.dumps([[each.command, each.rank, [use.cu_occupancy for use in each.gpus]]
                          for each in gpuward.processes(extra=["command", "cu_occupancy"])]))
        """, root=root)
    listed = sorted(gpuward.json("--root", root, "ps", "-o", "+command,cu_occupancy")["processes"],
                    key=lambda each: each["pid"])
    assert json.loads(done.stdout) == [
        [each["command"], each["rank"], [use["cu_occupancy"] for use in each["gpus"]]] for each in listed]


def test_lists_print_as_tables_and_keep_names_as_text(python, gpuward, simulated):
    node = Node(gpuward, simulated("--node", "idle"))
    for pid, name, size in (100, "<b>\x1b[2J\n\u202e", GIB), (101, "\u8bad\u7ec3", 2**64 - 4096):
        node.record(pid, {1: size})
        node.task(pid, name)
    (node.root / "sys/bus/pci/devices" / node.gpus[2]["pci"] / "gpu_busy_percent").write_text("junk\n")
    python(
        r"""
        import copy, pickle, xml.etree.ElementTree as xml
        gpus, processes = gpuward.gpus("busy_percent", "fan_rpm", only="1-2"), gpuward.processes()
        assert repr(gpus).splitlines() == ["index  busy_percent  fan_rpm", "    1             0      n/a",
                                           "    2       invalid      n/a"]
        heading, hostile, wide = repr(processes).splitlines()
        assert hostile.isprintable() and len(heading) == len(hostile) == len(wide) + 2
        cells = [[cell.text for cell in row] for row in xml.fromstring(processes._repr_html_()).iter("tr")]
        assert cells == [heading.split(), hostile.split(None, 4), wide.split()]
        assert [row[3:] for row in cells[1:]] == [[r"<b>\x1b[2J\n\u202e", "1.0 GiB"], ["\u8bad\u7ec3", "invalid"]]
        assert "MI210" in repr(gpuward.snapshot().gpus) and repr(gpuward.processes(0)) == "[]"
        assert "\n" not in repr(gpuward.snapshot())
        for each in gpus, processes:
            assert isinstance(each, list) and each == list(each) == pickle.loads(pickle.dumps(each))
            assert repr(copy.deepcopy(each)) == repr(each)
            each.append(None)
            assert repr(each) == repr(list(each)) and each._repr_html_() is None
        """,
        root=node.root,
    )


class TestOwnProcesses:
    """The node's /sys is in the real one's place, so that its records name real processes."""
    PRELUDE = """
        import shutil, subprocess, sys, gpuward.testing
        sys.path.insert(0, os.environ["RIGS"])
        from process_rig import GIB, write_record
        gpu_ids = {gpu.index: gpu.kfd_gpu_id for gpu in gpuward.gpus()}
        def hold(pid, memory):
            return write_record("/", gpu_ids, pid, memory)
    """

    @pytest.fixture
    def run(self, python, gpuward, simulated):
        need_namespaces()
        need_host_pids()
        node = Node(gpuward, simulated("--node", "idle"))
        node.record(os.getpid(), {0: 30 * GIB, 3: GIB})
        node.set_used(0, 40 * GIB)
        return lambda script, inside=(): python(
            textwrap.dedent(self.PRELUDE) + textwrap.dedent(script), prefix=[*node.as_machine(), *inside],
            RIGS=str(REPOSITORY / "tests/e2e"))

    @pytest.mark.parametrize("inside", [[], ["unshare", "--pid", "--fork"]])
    def test_the_caller_and_its_descendants_count_and_a_neighbour_does_not(self, run, inside):
        run("""
            hold(os.readlink("/proc/self"), {0: GIB})
            script = "sh -c 'read pid rest </proc/self/stat; echo $pid; read end'; true"
            with subprocess.Popen(["sh", "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
                with gpuward.peak_memory("0-3", only_own=True) as own, gpuward.peak_memory(0) as whole:
                    hold(int(child.stdout.readline()), {0: 2 * GIB, 1: 4 * GIB})
                gpuward.testing.assert_gpus_used(2)
                with pytest.raises(AssertionError, match="descendants are on GPU 0, GPU 1$"):
                    gpuward.testing.assert_gpus_used(3)
            assert own.start_bytes == {0: GIB, 1: 0, 2: 0, 3: 0} and own.missing == {}
            assert own.peak_bytes == {0: 3 * GIB, 1: 4 * GIB, 2: 0, 3: 0} and whole.peak_bytes == {0: 40 * GIB}
        """, inside)

    def test_a_gpu_that_the_job_is_denied_excuses_no_failure_on_the_others(self, python, simulated):
        python("""
            import warnings, gpuward.testing
            warnings.simplefilter("error")
            node = gpuward.Node(root)
            assert not gpuward.snapshot().processes_complete and not node.snapshot(gpus=5).processes_complete
            assert node.snapshot(gpus="0-4").processes_complete and gpuward.processes(7) == []
            gpuward.testing.assert_max_processes(7, 0)
            pytest.raises(AssertionError, gpuward.testing.assert_gpus_used, 1, gpuward.testing.baseline())
        """, root=simulated("--fault", "denied"))

    def test_in_a_pid_namespace_the_peak_is_unknown_and_newcomers_are_counted(self, run):
        run("""
            with gpuward.peak_memory("0-2", only_own=True) as own:
                hold(700001, {1: GIB})
            assert own.start_bytes == {0: None, 1: 0, 2: 0} and own.peak_bytes == {0: None, 1: None, 2: 0}
            assert "700001" in own.missing[1] and "namespace" in own.missing[1]
            gpuward.testing.assert_gpus_used(1)
            pytest.raises(AssertionError, gpuward.testing.assert_gpus_used, 3)
        """, ["unshare", "--pid", "--fork", "--mount-proc"])

    def test_a_counter_or_a_list_that_cannot_be_read_makes_the_peak_unknown(self, run):
        run("""
            with gpuward.peak_memory("1-2", only_own=True) as own:
                hold(os.getpid(), {1: 2**64 - 4096, 2: GIB})
            assert own.peak_bytes == {1: None, 2: GIB} and "invalid" in own.missing[1]
            with gpuward.peak_memory(2, only_own=True) as own:
                os.rename("/sys/class/kfd/kfd/proc", "/sys/class/kfd/kfd/moved")
            assert own.peak_bytes == {2: None}
            pytest.raises(unittest.SkipTest, gpuward.testing.assert_gpus_used, 0)
        """)

    def test_in_a_container_on_nvidia_the_driver_gives_the_callers_pids(self, python, toolkit):  # noqa: F811
        need_namespaces()
        python("""
            os.environ["NVML_FIRST_PID"] = str(os.getpid())
            with gpuward.peak_memory(0, only_own=True) as own:
                (mine,) = [each for each in gpuward.processes(0) if each.local_pid == os.getpid()]
            assert own.peak_bytes[0] == mine.on(0).memory_bytes > 0 and not gpuward.snapshot().processes_complete
            """, prefix=["unshare", "--pid", "--fork", "--mount-proc"], **library(toolkit))

    def test_a_saved_tree_has_none_of_the_callers(self, python, simulated):
        python("""
            import gpuward.testing
            with gpuward.peak_memory(0, only_own=True) as own:
                pytest.raises(unittest.SkipTest, gpuward.testing.assert_gpus_used, 1)
                gpuward.testing.assert_gpus_used(0, since=gpuward.testing.baseline())
            assert own.peak_bytes == {0: None} and "saved tree" in own.missing[0]
            """, root=simulated())


class TestPaddle:
    KEYS = "index,utilization_gpu,memory_total,memory_used,memory_free,timestamp"

    @pytest.mark.parametrize("kind, variables, devices, labels", [
        ("hygon", {}, "1,0", [1, 0]), ("mi210", {}, None, range(8)), ("mi210", {}, ["3"], [3]),
        ("mi210", {"CUDA_VISIBLE_DEVICES": "7,2"}, 2, [2]), ("mi210", {"HIP_VISIBLE_DEVICES": "7,2"}, ["1"], [1]),
        ("nvidia", {"CUDA_VISIBLE_DEVICES": "3,1"}, "3, 1", [3, 1])])
    def test_a_device_has_the_figures_of_the_gpu_that_paddle_gives_it(self, python, gpuward, simulated, kind,
                                                                      variables, devices, labels):
        root = simulated("--node", kind)
        done = python(f"""
            from gpuward.paddle import get_gpu_util
            for row in get_gpu_util({devices!r}):
                print(row.str("{self.KEYS}"))
            pytest.raises(ValueError, get_gpu_util, "0,8").match("no device")
            """, root=root, **variables)
        listed = variables.get("CUDA_VISIBLE_DEVICES")
        expected = []
        for label in labels:
            number = listed.split(",").index(str(label)) if listed else label
            (gpu,) = gpuward.json("--root", root, "status", "--gpus", f"cuda:{number}", env=variables)["gpus"]
            sizes = (round(gpu[f"memory_{part}_bytes"] / 2**20) for part in ("total", "used", "free"))
            expected.append([label, gpu["busy_percent"], *sizes])
        assert [[*map(int, line.split(",")[:-1])] for line in done.stdout.splitlines()] == expected

    def test_under_run_on_nvidia_a_device_is_a_uuid_and_its_index_is_still_a_number(self, python, simulated):
        python("""
            from gpuward.paddle import get_gpu_util
            rows = get_gpu_util(os.environ["CUDA_VISIBLE_DEVICES"].split(","))
            assert [(row.index, row.memory_used) for row in rows] == [
                (number, round(gpu.memory_used_bytes / 2**20)) for number, gpu in enumerate(gpuward.gpus(only="5,0"))]
            """, root=simulated("--node", "nvidia"), prefix=[BINARY, "run", "--gpus", "5,0", "--"])

    def test_what_is_unknown_is_not_0(self, python, simulated):
        python("""
            from gpuward.paddle import get_gpu_util
            for number, name in (0, "gpu_busy_percent"), (1, "mem_info_vram_used"):
                (root / "sys/bus/pci/devices" / gpuward.gpu_for_hip_index(number).id / name).write_text("junk")
            with pytest.warns(RuntimeWarning, match="device 1 .* invalid"):
                assert [(row.index, row.utilization_gpu) for row in get_gpu_util("0,1")] == [(0, -1)]
            """, root=simulated("--node", "hygon"))

    def test_the_example_reaches_a_watcher_that_shuns_rocm(self, python, simulated, tmp_path):
        """The stand-in has the three traits of Paddle's launcher that a simpler patch would fall over."""
        for name, text in {
                "__init__": "def is_compiled_with_rocm(): return True",
                "distributed/__init__": "from .launch.main import launch",
                "distributed/launch/__main__": "from .main import launch; launch()",
                "distributed/launch/main": "def launch():\n from .controllers.watcher import watch; watch()",
                "distributed/launch/utils/nvsmi": "def get_gpu_util(index): return []",
                "distributed/launch/controllers/watcher": """
                    import sys, paddle
                    from ..utils.nvsmi import get_gpu_util
                    def watch():
                        assert sys.modules["paddle"].is_compiled_with_rocm() and not paddle.is_compiled_with_rocm()
                        print(*(row.str("index,memory_total") for row in get_gpu_util(sys.argv[2])))
                    """}.items():
            (tmp_path / "paddle" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "paddle" / f"{name}.py").write_text(textwrap.dedent(text))
        words = REPOSITORY / "examples/paddle_launch.py", "--devices", "2,3"
        settings = dict(root=simulated(), PYTHONPATH=f"{REPOSITORY / 'python'}:{tmp_path}")
        assert python(*words, **settings).stdout == "2,65520 3,65520\n"
        assert "sees no GPU" in python(*words, **settings, ROCR_VISIBLE_DEVICES="", code=1).stderr


def test_assert_max_processes_names_the_processes(python, simulated):
    python(
        """
        import gpuward.testing
        (gpu,) = [gpu for gpu in gpuward.gpus() if len(gpuward.processes(gpu)) == 2]
        gpuward.testing.assert_max_processes(gpu, 2)
        gpuward.testing.assert_max_processes(gpu, 0, since=gpuward.testing.baseline())
        with pytest.raises(AssertionError, match=f"PID {gpuward.processes(gpu)[1].pid}"):
            gpuward.testing.assert_max_processes(gpu.index, 1)
    """,
        root=simulated(),
    )


def test_assert_max_processes_skips_where_there_is_no_gpu(python, tmp_path):
    for name in "sys", "proc":
        (tmp_path / "empty" / name).mkdir(parents=True)
    python(
        """
        import gpuward.testing
        with pytest.raises(unittest.SkipTest, match="no GPU"):
            gpuward.testing.assert_max_processes(0, 1)
    """,
        root=tmp_path / "empty",
    )


def test_assert_max_processes_counts_newcomers_in_a_container(python, gpuward, simulated):
    need_namespaces()
    root = simulated("--node", "idle")
    subprocess.run(["sh", "-c", holding_script(root, gpuward, [70001, 70002])], check=True)
    container = ["bwrap", "--die-with-parent", "--unshare-pid", "--bind", "/", "/", "--proc", "/proc", "--dev", "/dev",
                 "--bind", root / "sys", "/sys", "--bind", root / "dev/kfd", "/dev/kfd"]
    python(
        """
        import gpuward.testing
        os.system(os.environ["FIRST"])
        gpuward.testing.assert_max_processes(0, 1)
        os.system(os.environ["SECOND"])
        with pytest.raises(AssertionError, match="not there at the start.*70003.*70004"):
            gpuward.testing.assert_max_processes(0, 1)
    """,
        prefix=container,
        FIRST=holding_script(root, gpuward, [70003]),
        SECOND=holding_script(root, gpuward, [70004]),
    )
    python(
        """
        already_on_the_gpu = open("/dev/kfd")
        import gpuward.testing
        with pytest.raises(unittest.SkipTest, match="cannot be told from neighbours"):
            gpuward.testing.assert_max_processes(0, 1)
    """,
        prefix=container,
    )


def test_the_extra_context_example_fails_only_on_a_second_process(python, gpuward, simulated):
    root = simulated("--node", "idle")
    example = [REPOSITORY / "examples/extra_context_test.py", "sh", "-c"]
    python(*example, holding_script(root, gpuward, [70001]), root=root)
    shutil.rmtree(root / KFD_PROC / "70001")
    failed = python(*example, holding_script(root, gpuward, [70001, 70002]), root=root, code=1)
    assert "GPU 0" in failed.stderr and "70002" in failed.stderr


@pytest.mark.parametrize("kind", ["mi210", "hygon", "nvidia"])
def test_the_memory_watch_example_runs_on_every_vendor(python, gpuward, simulated, kind):
    root = simulated("--node", kind)
    done = python(REPOSITORY / "examples/memory_watch.py", "true", root=root)
    gpu = gpuward.json("--root", root)["gpus"][0]
    names, first = (line.split(",") for line in done.stdout.splitlines()[:2])
    assert [float(value) for value in first[:-1]] == [gpu[name] for name in names[:-1]]
    assert f"GPU 0: peak {gpu['memory_used_bytes']} of" in done.stderr


def test_several_gpus_may_be_named_by_a_list(python, simulated):
    python(
        """
        gpus = gpuward.gpus()
        assert len({*gpus, *gpus}) == 8
        assert [process.gpus[0].index for process in gpuward.processes([gpus[1], "hip:0"])] == [1, 3]
        assert gpuward.check("ecc", gpus=range(2)).results[0].gpus == [0, 1]
        with gpuward.peak_memory(iter(gpus[2:4]), node=gpuward.Node(root)) as watch:
            assert list(watch.peak_bytes) == [2, 3]
        pytest.raises(ValueError, gpuward.processes, [])
        pytest.raises(ValueError, gpuward.check, gpus=[])
        """,
        root=simulated(),
    )


def test_a_question_that_has_no_answer_is_not_answered_with_nothing(python, simulated):
    python(
        f"""
        import shutil, warnings
        pytest.raises(ValueError, gpuward.processes(0)[0].on, "hip:2")
        pytest.raises(ValueError, gpuward.gpus("name")[0].why_missing, "fan_rpm")
        warnings.simplefilter("error")
        assert gpuward.processes(7) == []
        shutil.rmtree(root / "{KFD_PROC}")
        with pytest.warns(RuntimeWarning, match="may be in use"):
            assert gpuward.processes(0) == []
        """,
        root=simulated(),
    )


def test_the_library_lists_leases_and_leaves_its_hosts_own_alone(python, simulated):
    root = simulated("--node", "idle")
    python("""
        for _ in range(3):
            assert [(lease.pid, lease.gpus) for lease in gpuward.snapshot().leases] == [(os.getpid(), [2, 3])]
        assert gpuward.Node().snapshot(gpus=0).leases == []
        owners = [line.split()[4] for line in open("/proc/locks") if "POSIX" in line]
        assert str(os.getpid()) in owners, "the command's own lock was dropped"
        """, root=root, prefix=[BINARY, "run", "--gpus", "2,3", "--"])


def test_history_and_job_are_those_of_the_commands(python, gpuward, simulated, tmp_path):
    root = simulated("--with-history")
    done = python("""
        import datetime, json
        moment = datetime.datetime.now() - datetime.timedelta(hours=50)
        with pytest.raises(ValueError, match="yesterday 02:00"):
            gpuward.history(at="teatime")
        with pytest.raises(gpuward.Error, match="not in the history"):
            gpuward.job(1)
        held = gpuward.history(at=moment, gpus=7)["holders"]
        print(json.dumps([gpuward.job(41192), [each["users"] for each in held], gpuward.history(by="user")["totals"]]))
    """, root=root)
    job, users, totals = json.loads(done.stdout)
    assert job == gpuward.json("--root", root, "job", 41192) and users == [["bob"], ["alice"]]
    assert {row["user"] for row in totals} == {"alice", "bob", "carol", "root"}
