"""The units in packaging/, judged by systemd, and run the way they say."""
import json
import os
import re
import subprocess

import pytest
from monitor_rig import GIB, Node, fetch, running, slurm_cgroup
from process_rig import stand_in_for_kfd
from support import AS_NOBODY, BINARY, PACKAGING, need_host_pids, need_namespaces, need_programs

SERVICES = ["gpuward-monitor.service", "rocm_monitor.service", "gpuward-check.service"]


def setting(key, unit="gpuward-monitor.service"):
    return re.findall(rf"^{key}=(.*)$", (PACKAGING / "systemd" / unit).read_text(), re.MULTILINE)


def analyze(*words, **options):
    need_programs("systemd-analyze")
    done = subprocess.run(["systemd-analyze", *words], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def test_systemd_verifies_every_unit(tmp_path):
    units = []
    for unit in (PACKAGING / "systemd").iterdir():
        units.append(tmp_path / unit.name)
        units[-1].write_text(re.sub(r"(ExecStart=@?)gpuward", rf"\1{BINARY}", unit.read_text()))
    assert len(units) >= 5 and analyze("verify", "--recursive-errors=no", "--man=no", *units).stderr == ""


@pytest.mark.parametrize("unit", SERVICES)
def test_a_service_rates_under_3_and_hides_no_process_or_gpu(unit):
    rating = analyze("security", "--offline=true", PACKAGING / "systemd" / unit).stdout
    assert float(re.search(r"exposure level for \S+: ([\d.]+)", rating)[1]) < 3.0
    for key in ("ProtectProc", "ProcSubset", "PrivateUsers", "PrivateDevices", "DeviceAllow", "ProtectClock"):
        assert setting(key, unit) == []


@pytest.mark.parametrize("unit", ["gpuward-monitor.service", "gpuward-check.service"])
def test_a_service_that_keeps_history_has_a_lasting_user_and_a_dynamic_users_sandbox(unit):
    (user,) = re.findall(r"^u (\S+)", (PACKAGING / "sysusers.d/gpuward.conf").read_text(), re.MULTILINE)
    expected = {"User": user, "StateDirectory": "gpuward", "StateDirectoryMode": "0755", "UMask": "0022",
                "ProtectSystem": "strict", "ProtectHome": "yes", "PrivateTmp": "yes", "RemoveIPC": "yes",
                "NoNewPrivileges": "yes", "RestrictSUIDSGID": "yes"}
    assert {key: setting(key, unit)[-1] for key in expected} == expected and setting("DynamicUser", unit) == []
    allowed, denied = (system_calls(line.lstrip("~").split()) for line in setting("SystemCallFilter", unit))
    assert {"fsync", "fdatasync", "fcntl", "flock", "mmap", "ftruncate", "fchmod", "pwrite64", "unlink",
            "kill"} <= allowed - denied


@pytest.mark.parametrize("unit", ["gpuward-monitor.service", "gpuward-check.service"])
def test_a_service_waits_for_nvidias_device_files_and_needs_no_group_that_may_be_missing(unit):
    assert "nvidia-persistenced.service" in setting("After", unit) and setting("SupplementaryGroups", unit) == []


def test_the_unit_under_gcms_name_has_gcms_user_and_takes_over_no_folder():
    text = (PACKAGING / "systemd/rocm_monitor.service").read_text()
    assert not re.search(r"^(Logs|State|Cache|Runtime)Directory=", text, re.MULTILINE)
    assert setting("User", "rocm_monitor.service") == ["cluster_monitor"]
    assert setting("ReadWritePaths", "rocm_monitor.service") == ["/var/log"]


def test_the_services_capabilities_show_it_other_users_processes(gpuward, simulated, public_folder):
    need_namespaces()
    need_host_pids()
    capabilities = ",".join("+" + name.lower()[4:] for name in setting("AmbientCapabilities")[0].split())
    as_service = [*AS_NOBODY, f"--inh-caps={capabilities}", f"--ambient-caps={capabilities}", "--no-new-privs"]
    if subprocess.run([*as_service, "true"], capture_output=True).returncode != 0:
        pytest.skip("these capabilities cannot be had here")
    node = Node(gpuward, simulated("--node", "idle"))
    as_another = ["setpriv", "--reuid=1234", "--regid=1234", "--clear-groups"]
    with stand_in_for_kfd(public_folder) as kfd, subprocess.Popen(
            [*as_another, "sh", "-c", "echo; read line"], env={**os.environ, "SLURM_JOB_ID": "77"},
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, pass_fds=[kfd.fileno()]) as holder:
        holder.stdout.readline()
        node.start(holder.pid, {0: GIB})
        (node.root / "sys").rename(public_folder / "sys")
        with_node = ["unshare", "--mount", "sh", "-c", 'mount --bind "$0" /sys && exec "$@"', public_folder / "sys"]
        gpuward.path = public_folder / "gpuward"
        seen = {name: json.loads(gpuward("monitor", "--once", "--records", "sample",
                                         prefix=with_node + prefix).stdout)["processes"]
                for name, prefix in (("service", as_service), ("nobody", AS_NOBODY))}
    ours, theirs = ([process for process in seen[name] if process["uid"] == 1234] for name in ("service", "nobody"))
    assert ours[0]["slurm_job"] == "77" and theirs[0]["slurm_job"] != "77"


def system_calls(names):
    calls = set()
    for name in names:
        lines = analyze("syscall-filter", name).stdout.splitlines()[1:] if name.startswith("@") else None
        calls |= {name} if lines is None else system_calls(line.strip() for line in lines if "#" not in line and line)
    return calls


def test_the_services_filter_allows_every_call_that_the_monitor_makes(gpuward, simulated, tmp_path):
    need_programs("strace")
    allowed, denied = (system_calls(line.lstrip("~").split()) for line in setting("SystemCallFilter"))
    node = Node(gpuward, simulated())
    node.start(500, {0: GIB}, slurm_cgroup(7))
    words = setting("ExecStart")[0].replace("9477", "0").split()[1:]
    trace = ["strace", "-f", "-o", tmp_path / "trace"]
    with running(gpuward, "--root", node.root, *words, "--interval", "1", "--count", 3, "--jsonl", tmp_path / "out",
                 "--rotate-size", "1K", "--textfile", tmp_path / "out.prom", prefix=trace) as monitor:
        assert fetch(monitor.url) and monitor.process.wait(120) == 0
    made = set(re.findall(r"^\d+ +(\w+)\(", (tmp_path / "trace").read_text(), re.MULTILINE))
    assert "accept" in made and made - (allowed - denied) == set()


def test_the_unit_under_gcms_name_runs_gcms_monitor(gpuward, simulated, tmp_path):
    program, *words = setting("ExecStart", "rocm_monitor.service")[0].split()
    done = subprocess.run([*words, "--once", "--push-interval", "1", "--collect-interval", "1"], executable=BINARY,
                          env={**gpuward.environment, "GPUWARD_ROOT": simulated()}, cwd=tmp_path, capture_output=True,
                          check=True)
    assert program == "@gpuward" and "power_draw" in json.loads(done.stdout.splitlines()[0])[0]
