"""Which GPUs `run` and `env` choose, and that the command cannot tell it was not started directly."""
import ctypes
import json
import os
import pty
import select
import signal
import subprocess

import pytest
from pinning import CUDA, HIP, ORDINAL, ROCR, after_shell, gpu_variables, layers_of, runs  # noqa: F401
from support import AS_NOBODY, HANG_TIMEOUT, need_namespaces, need_programs, wait_for

IDLE = ("demo", "--node", "idle")


@pytest.fixture
def plan(gpuward):
    def indexes(*options, node=IDLE, **more):
        return [gpu["index"] for gpu in gpuward.json(*node, "run", "--dry-run", *options, **more)["gpus"]]
    return indexes


def seen_under(gpuward, node, variables):
    layers = layers_of(gpuward.json(*node, "visible", env=variables, code=None), "index")
    return layers.get("hip", []) + layers.get("cuda", [])


def test_only_the_rocr_variable_is_set_by_default(gpuward):
    inherited = {HIP: "0,1,2,3", CUDA: "0,1,2,3", ORDINAL: "0", "SLURM_JOB_GPUS": "0"}
    output = gpuward(*IDLE, "run", "--gpus", "1,3", "--", "env", env=inherited).stdout
    assert list(gpu_variables(output)) == [ROCR] and "SLURM_JOB_GPUS=0" in output
    assert seen_under(gpuward, IDLE, {**gpu_variables(output), CUDA: "1"}) == [3]


def test_the_pins_for_ray(gpuward):
    assert gpu_variables(gpuward(*IDLE, "run", "-g", "1,3", "--pin", "both", "env").stdout)[HIP] == "0,1"
    assert gpu_variables(gpuward(*IDLE, "run", "-g", "1,3", "--pin", "hip", "env").stdout) == {HIP: "3,0"}


def test_none_hides_every_gpu_in_every_release(gpuward):
    assert gpu_variables(gpuward(*IDLE, "run", "--gpus", "none", "env").stdout) == {ROCR: "", HIP: "", CUDA: ""}


def test_the_callers_own_set_is_never_left(gpuward, plan):
    job = {ROCR: "5,4"}
    assert plan(env=job) == plan("--gpus", "hip:0,hip:1", env=job) == [6, 7]
    assert plan("--gpus", "all", env=job) == plan("-n", "2", env=job) == [6, 7]
    assert "own set, which is GPUs 6,7" in gpuward(*IDLE, "run", "--gpus", "0", "true", env=job, code=125).stderr
    assert "same list" in gpuward(*IDLE, "run", "true", env={**job, HIP: "5,4"}, code=125).stderr
    assert "own set" in gpuward("demo", "--fault", "denied", "run", "--gpus", "5", "true", code=125).stderr


@pytest.mark.parametrize("options, words", [
    (["--gpus", "12"], "0000:e3:00.0"),
    (["--gpus", "bogus"], "bogus"),
    (["--gpus", ""], "GPU"),
    (["-n", "9", "--wait"], "8 x AMD Instinct MI210"),
    (["-n", "0"], "--count"),
    (["-n", "1", "--min-free", "65G", "--wait"], "64.0 GiB"),
    (["--gpus", "0", "--min-free", "1T", "--wait"], "64.0 GiB"),
    (["--wait=soon"], "soon"),
    (["--per-rank"], "no local rank"),
    (["--per-rank", "-n", "2"], "before the launcher"),
    (["--no-such-option"], "no-such-option"),
])
def test_an_impossible_request_is_refused_at_once(gpuward, options, words):
    done = gpuward(*IDLE, "run", *options, "--", "echo", "started", code=125)
    assert words in done.stderr and not done.stdout


def test_idle_gpus_come_from_one_hive(plan, runs):  # noqa: F811
    here = ("--root", runs.root)
    assert plan("-n", "4", node=here) == [0, 1, 2, 3]
    runs.hold("--gpus", "1")
    assert plan("-n", "4", node=here) == [4, 5, 6, 7]
    assert plan("-n", "2", node=here) == [0, 2], "the whole hive is left for a larger job"
    assert plan("-n", "5", node=here) == [0, 4, 5, 6, 7]


@pytest.mark.parametrize("fault, gpu, words", [
    ("ecc", 5, "uncorrectable"), ("processes", 7, "in use by PID"), ("dead-process", 7, "in use by PID"),
    ("resetting", 6, "resetting"), ("memory", 6, "no process owns it"), ("kernel-log", 3, "reset"),
    ("retired-pages", 6, "page retirement"), ("temperature", 3, " C")])
def test_what_is_not_idle(gpuward, plan, fault, gpu, words):
    node = (*IDLE, "--fault", fault)
    assert plan("-n", "7", node=node) == [other for other in range(8) if other != gpu]
    assert words in gpuward(*node, "run", "-n", "1", "--gpus", gpu, "true", code=125).stderr


def test_a_gpu_that_hangs_is_not_idle(gpuward):
    done = gpuward(*IDLE, "--fault", "responsive", "--read-timeout", HANG_TIMEOUT, "run", "-n1", "--gpus=2", "true",
                   code=125)
    assert "unresponsive" in done.stderr


def test_unreadable_processes_leave_no_gpu_idle(gpuward, public_folder):
    need_namespaces()
    root, gpuward.path = public_folder / "node", public_folder / "gpuward"
    gpuward(*IDLE, "--write", root)
    request = ("--root", root, "run", "--dry-run", "-n", "1")
    assert "cannot keep leases" in gpuward(*request, prefix=AS_NOBODY, code=125).stderr
    gpuward.environment["GPUWARD_STATE_DIR"] = str(public_folder)
    gpuward(*request, prefix=AS_NOBODY)
    (root / "sys/class/kfd/kfd/proc").chmod(0o700)
    assert "cannot all be read" in gpuward(*request, prefix=AS_NOBODY, code=125).stderr


def test_acknowledged_errors_and_the_sites_limits_count_as_they_do_in_check(gpuward, plan, simulated, tmp_path):
    node = ("--root", simulated("--node", "idle", "--fault", "ecc"))
    assert "never have 8 healthy" in gpuward(*node, "run", "-n", "8", "true", code=125).stderr
    gpuward(*node, "check", "--ack")
    gpuward(*node, "check", "--idle")
    assert plan("-n", "8", node=node) == list(range(8))
    config = tmp_path / "config.toml"
    config.write_text("[checks.temperature]\nmax_c = 5\n")
    gpuward(*node, "--config", config, "check", code=2)
    for command in ("run", "-n", "1", "true"), ("env", "-n", "1"):
        done = gpuward(*node, "--config", config, *command, code=None)
        assert done.returncode != 0 and "limit 5" in done.stderr


@pytest.mark.parametrize("fault", ["ecc", "retired-pages", "kernel-log"])
def test_nobody_waits_for_a_gpu_that_needs_repair(gpuward, fault):
    assert "can never have 8" in gpuward(*IDLE, "--fault", fault, "run", "-n", "8", "--wait", "true", code=125).stderr


def test_a_logged_fault_that_will_grow_too_old_is_waited_for(gpuward, tmp_path):
    (tmp_path / "config.toml").write_text('[checks.kernel-log]\nmax_age = "1000h"\n')
    node = *IDLE, "--fault", "kernel-log", "--config", tmp_path / "config.toml"
    refusal = gpuward(*node, "run", "-n", "8", "true", code=125).stderr
    assert "can never have" not in refusal and "GPU 3: ring timeout" in refusal


def test_a_refusal_says_why_a_broken_gpu_was_not_taken(gpuward):
    refusal = gpuward("demo", "--fault", "ecc", "run", "-n", "2", "true", code=125).stderr
    assert "GPU 5: 2 uncorrectable" in refusal


def test_a_refusal_names_a_compute_process_ahead_of_a_browser(gpuward):
    assert "(ollama" in gpuward("demo", "--node", "apu", "run", "-n", "1", "true", code=125).stderr


def test_memory_within_the_sites_baseline_does_not_spoil_the_tightest_fit(plan, simulated, tmp_path):
    root = simulated("--node", "idle")
    for file in root.glob("sys/bus/pci/devices/*/mem_info_vram_used"):
        file.write_text(f"{3 << 30}\n")
    (tmp_path / "config.toml").write_text('[checks.memory]\nbaseline = "3GiB"\n')
    assert plan("--gpus", "0-5", "-n", "2", node=("--root", root, "--config", tmp_path / "config.toml")) == [4, 5]


def test_a_refusal_names_the_browser_and_not_the_display_server(gpuward):
    refusal = gpuward("demo", "--node", "radeon", "env", "-n", "1", "--gpus", "0", code=1).stderr
    assert "in use by" in refusal and "gnome-shell" not in refusal


def test_a_broken_config_file_keeps_nobody_from_the_gpus(gpuward, tmp_path):
    (tmp_path / "config.toml").write_text("[checks\n")
    done = gpuward(*IDLE, "--config", tmp_path / "config.toml", "run", "-n", "1", "echo", "started")
    assert done.stdout == "started\n" and "config.toml" in done.stderr and "default settings" in done.stderr


def test_a_gpu_whose_memory_cannot_be_read_is_not_idle(plan, simulated):
    root = simulated("--node", "idle")
    (root / "sys/bus/pci/devices/0000:03:00.0/mem_info_vram_used").write_text("garbled\n")
    assert plan("-n", "1", "--gpus", "0,1", node=("--root", root)) == [1]


def test_min_free_takes_the_gpu_with_most_room(gpuward, plan, stand_in):
    node = ("--root", stand_in("mi210"))
    status = gpuward.json(*node, "status")
    free = {gpu["index"]: gpu["memory_total_bytes"] - gpu["memory_used_bytes"] for gpu in status["gpus"]
            if not gpu["ecc_uncorrectable"]}
    used = {use["index"] for process in status["processes"] for use in process["gpus"]} & set(free)
    among, roomiest = ("--gpus", ",".join(map(str, used)), "-n", "1"), max(used, key=free.get)
    gpuward(*node, "run", *among, "true", code=125)
    assert plan(*among, "--min-free", free[roomiest], node=node) == [roomiest]
    assert ": only " in gpuward(*node, "run", *among, "--min-free", free[roomiest] + 1, "true", code=125).stderr


def test_a_sleeping_gpu_is_idle_and_has_all_its_memory_free(plan):
    assert plan("--gpus", "1", "-n", "1", "--min-free", "7G", node=("demo", "--node", "radeon")) == [1]


def test_models_are_not_mixed(gpuward, plan):
    node = ("demo", "--node", "mixed", "--processes", "0")
    assert plan("-n", "4", node=node) in ([0, 2, 4, 6], [1, 3, 5, 7])
    assert "of one model" in gpuward(*node, "run", "-n", "5", "true", code=125).stderr


@pytest.mark.parametrize("kind, chosen", [
    ("nvidia", [5, 2]), ("nvidia-mig", [4]), ("nvidia-mig", [0]), ("hygon", [6, 1]), ("mi300x-cpx", [9, 8, 63]),
    ("mixed", [4, 0]), ("mixed", [7, 1]), ("mixed", [6, 3])])
@pytest.mark.parametrize("style", ["rocr", "both", "hip", "index"])
def test_every_vendor_is_pinned(gpuward, kind, chosen, style):
    node = ("demo", "--node", kind, "--processes", "0")
    pinned = gpu_variables(gpuward(*node, "run", "--pin", style, "--gpus", ",".join(map(str, chosen)), "env").stdout)
    assert seen_under(gpuward, node, pinned) == chosen
    if kind.startswith("nvidia"):
        assert pinned["CUDA_DEVICE_ORDER"] == "PCI_BUS_ID"
        assert pinned[CUDA].startswith("MIG-" if chosen == [4] else str(chosen[0]) if style == "index" else "GPU-")


def test_exit_status_and_input_are_the_commands(gpuward, tmp_path):
    gpuward(*IDLE, "run", "--", "sh", "-c", "exit 42", code=42)
    gpuward(*IDLE, "run", "--", "sh", "-c", "kill -TERM $$", code=-signal.SIGTERM)
    assert gpuward(*IDLE, "run", "cat", input="line\n").stdout == "line\n"
    assert gpuward(*IDLE, "run", "echo", "--json", "-n", "$x").stdout == "--json -n $x\n"
    (tmp_path / "data").touch()
    for waiting in ((), ("--wait",)):
        gpuward(*IDLE, "run", *waiting, "--", "no-such-program", code=127)
        gpuward(*IDLE, "run", *waiting, "--", tmp_path / "data", code=126)
    gpuward(*IDLE, "run", code=125)


def test_the_command_inherits_our_signal_state_and_no_children(gpuward):
    def odd_signals():
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
    command = ["grep", "-hE", "^(Sig(Blk|Ign|Pnd)|ShdPnd)|^[0-9]", "/proc/self/status", "/proc/thread-self/children"]
    for prepare in (None, odd_signals):
        direct = subprocess.run(command, preexec_fn=prepare, capture_output=True, text=True).stdout
        assert "SigIgn" in direct
        assert gpuward(*IDLE, "run", "--", *command, preexec_fn=prepare, code=None).stdout == direct


def test_closed_standard_streams_stay_closed(gpuward, tmp_path):
    script = f'exec "$@" sh -c "test -e /proc/self/fd/0 || test -e /proc/self/fd/2 || touch {tmp_path}/ok" <&- 2>&-'
    gpuward(*IDLE, "run", "--", prefix=["sh", "-c", script, "sh"])
    assert (tmp_path / "ok").exists()


def test_job_control_on_a_terminal(gpuward):
    pid, terminal = pty.fork()
    if pid == 0:
        for number in (signal.SIGINT, signal.SIGTSTP, signal.SIGHUP):  # a test run in the background ignores some
            signal.signal(number, signal.SIG_DFL)
        os.execvpe("bash", ["bash", "--norc", "--noediting", "-i"], {**gpuward.environment, "PS1": "ready>"})
    screen = bytearray()

    def expect(text):
        def shown():
            while select.select([terminal], [], [], 0)[0]:
                screen.extend(os.read(terminal, 4096))
            return text in screen
        wait_for(shown, f"{text}")
        del screen[:screen.index(text) + len(text)]

    try:
        expect(b"ready>")
        os.write(terminal, f"{gpuward.path} demo run --gpus 0 -- sed -u s/ping/pong/\nping1\n".encode())
        expect(b"pong1")
        os.write(terminal, b"\x1a")
        expect(b"Stopped")
        os.write(terminal, b"fg\nping2\n")
        expect(b"pong2")
        os.write(terminal, b"\x03")
        expect(b"ready>")
        os.write(terminal, b"echo status $?\n")
        expect(b"status 130")
    finally:
        os.close(terminal)
        os.kill(pid, signal.SIGHUP)
        os.waitpid(pid, 0)


def test_a_dry_run_starts_and_leases_nothing(gpuward, tmp_path):
    text = gpuward(*IDLE, "run", "--dry-run", "--gpus", "4", "--bind", "--isolate", "touch", tmp_path / "ran").stdout
    for words in ("GPU 4", f"{ROCR}=GPU-", "CPUs", "NUMA node 1", "/dev/dri/renderD128"):
        assert words in text
    assert "renderD134" not in text and not (tmp_path / "ran").exists()


def test_nothing_is_bound_under_a_root(gpuward):
    done = gpuward(*IDLE, "run", "--gpus", "4", "--bind", "--isolate", "--", "readlink", "/proc/self/ns/mnt")
    assert done.stdout.strip() == os.readlink("/proc/self/ns/mnt") and "nothing is bound" in done.stderr


@pytest.fixture
def bound(gpuward, shared, simulated):
    """bound(cpus, numa_node) runs a command with --bind on such a GPU, and gives its CPUs, memory policy and stderr."""
    need_namespaces()
    if not os.path.exists("/proc/self/numa_maps"):
        pytest.skip("the kernel has no NUMA support")
    root = simulated("--node", "idle")

    def run(cpus, numa_node):
        (root / "sys/bus/pci/devices/0000:03:00.0/local_cpulist").write_text(f"{cpus}\n")
        (root / "sys/bus/pci/devices/0000:03:00.0/numa_node").write_text(f"{numa_node}\n")
        report = "grep Cpus_allowed_list /proc/self/status | cut -f2; head -1 /proc/self/numa_maps | cut -d' ' -f2"
        done = gpuward("run", "--gpus", "0", "--bind", "--", "sh", "-c", report,
                       prefix=[shared / "tools/on-node", "--live", root])
        return *done.stdout.split(), done.stderr
    return run


def may_set_memory_policy():
    """A container's seccomp filter may refuse the call. Setting the default policy changes nothing."""
    set_mempolicy = {"x86_64": 238, "aarch64": 237, "ppc64le": 261}[os.uname().machine]
    return ctypes.CDLL(None).syscall(set_mempolicy, 0, None, 0) == 0


def test_bind_narrows_cpus_and_memory(bound):
    if not may_set_memory_policy():
        pytest.skip("the kernel forbids memory policies here")
    cpu = max(os.sched_getaffinity(0))
    assert bound(f"{cpu},4000", 0) == (str(cpu), "bind:0", "")


def test_bind_says_what_it_could_not_bind(bound):
    cpu = max(os.sched_getaffinity(0))
    cpus, policy, errors = bound(cpu, 1000)
    assert (cpus, policy) == (str(cpu), "default") and "leaves memory unbound" in errors
    assert "none of the GPU's CPUs" in bound(4000, 0)[2]


def test_isolate_needs_no_root_and_cures_one_forbidden_node(gpuward, public_folder):
    need_namespaces()
    if subprocess.run([*AS_NOBODY, "unshare", "--user", "--mount", "true"]).returncode != 0:
        pytest.skip("the kernel forbids unprivileged user namespaces here")
    root, gpuward.path = public_folder / "node", public_folder / "gpuward"
    gpuward(*IDLE, "--write", root)
    (root / "dev/dri/renderD128").chmod(0o600)
    (root / "dev/dri/by-path").mkdir(exist_ok=True)
    (root / "dev/null").touch()
    mounts = f'mount --bind /dev/null {root}/dev/null; mount --rbind {root}/dev /dev; mount --bind {root}/sys /sys'
    prefix = ["unshare", "--mount", "sh", "-ec", f'{mounts}; "$@"; ls /dev/dri/renderD* | wc -l', "sh", *AS_NOBODY]
    env = {"GPUWARD_STATE_DIR": str(public_folder)}
    assert "Permission" in gpuward("run", "--gpus", "0", "true", prefix=prefix, env=env, code=125).stderr
    report = f"id -u; echo /dev/dri/[rb]*; {gpuward.path} visible --json"
    lines = gpuward("run", "--gpus", "0", "--isolate", "sh", "-c", report, prefix=prefix, env=env).stdout.splitlines()
    assert lines[:2] == ["65534", "/dev/dri/by-path /dev/dri/renderD130"]
    assert layers_of(json.loads(lines[2]))["hip"] == [130]
    assert lines[3] == "8", "outside, every node is still there"


@pytest.mark.parametrize("shell, consume", [("sh", 'eval "$({})"'), ("sh", "eval $({})"), ("fish", "{} | source")])
@pytest.mark.parametrize("kind, chosen", [("idle", "3,1"), ("mixed", "0"), ("nvidia", "2")])
def test_env_gives_a_shell_the_same_pin(gpuward, tmp_path, shell, consume, kind, chosen):
    need_programs(shell)
    node, inherited = ("demo", "--node", kind), {HIP: "0,1,2,3", ORDINAL: "0", "HOME": str(tmp_path)}
    command = " ".join([str(gpuward.path), *node, "env", "--gpus", chosen, "--format", shell])
    pinned = gpu_variables(gpuward(*node, "run", "--gpus", chosen, "env", env=inherited).stdout)
    assert after_shell(consume.format(command), inherited, shell) == pinned


def test_env_refuses_as_run_does_and_prints_nothing(gpuward):
    assert not gpuward(*IDLE, "env", "--gpus", "0", env={ROCR: "0"}, code=1).stdout
    assert not gpuward(*IDLE, "env", "--gpus", "9", code=2).stdout
    gpuward(*IDLE, "env", "--format", "csh", code=2)


def test_container_flags_for_each_vendor(gpuward):
    def flags(kind, chosen, engine):
        return gpuward("demo", "--node", kind, "env", "--gpus", chosen, "--format", engine).stdout.split()

    assert flags("hygon", "1", "docker")[1:6:2] == ["/dev/kfd", "/dev/mkfd", "/dev/dri/renderD129"]
    uuids = [gpu["uuid"] for gpu in gpuward.json("demo", "--node", "nvidia", "status")["gpus"]]
    assert flags("nvidia", "1,2", "docker") == ["--gpus", f'"device={uuids[1]},{uuids[2]}"']
    assert flags("nvidia", "1", "podman") == ["--device", f"nvidia.com/gpu={uuids[1]}"]


@pytest.mark.parametrize("size", ["20", "20000"])
def test_a_size_whose_unit_was_forgotten_does_not_accept_a_full_gpu(gpuward, size):
    assert "give it a unit" in gpuward("demo", "run", "--min-free", size, "true", code=125).stderr


def test_env_does_not_claim_a_lease(gpuward):
    assert [gpu["leased"] for gpu in gpuward.json(*IDLE, "env", "-n", "2")["gpus"]] == [False, False]


def test_a_refusal_says_when_the_idle_gpus_are_of_different_models(gpuward):
    assert "2 idle GPUs of one model" in gpuward("demo", "--node", "mixed", "run", "-n", "2", "true", code=125).stderr
    assert "2 idle GPUs now" in gpuward("demo", "run", "-n", "2", "true", code=125).stderr
