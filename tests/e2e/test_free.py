"""`gpuward free`, here and on other hosts, and the fields that go with it."""
import json
import os
import subprocess

import pytest
from pinning import finish, runs  # noqa: F401
from process_rig import GIB, Node
from support import conda_prefix, need_namespaces, need_programs, wait_for


def free_indexes(report):
    (host,) = report["hosts"]
    return [gpu["index"] for gpu in host["free"]]


@pytest.mark.parametrize("options", [(), ("--min-free", "20G")])
@pytest.mark.parametrize("fault", ["ecc", "memory", "temperature", "resetting"])
def test_a_gpu_is_free_exactly_where_run_would_take_it(gpuward, simulated, fault, options):
    root = simulated("--processes", "2", "--fault", fault)
    report = gpuward.json("--root", root, "free", *options)
    taken = [gpu for gpu in range(8) if gpuward("--root", root, "run", "-n", "1", "--gpus", gpu, *options, "true",
                                                code=None).returncode == 0]
    assert free_indexes(report) == taken and 0 < len(taken) <= 8
    explained = [gpu for group in report["hosts"][0]["taken"] if group["reason"] for gpu in group["gpus"]]
    assert sorted(explained + taken) == list(range(8))


def test_it_says_why_each_other_gpu_is_not_free(runs):  # noqa: F811
    gpus = runs.gpuward.json("--root", runs.root)["gpus"]
    own = {"ROCR_VISIBLE_DEVICES": ",".join(gpu["uuid"] for gpu in gpus[:7])}
    holder, waiter = runs.hold("--gpus", "0"), runs.queue("--gpus", "0,1")
    Node(runs.gpuward, runs.root).set_used(2, 20 * GIB)
    lines = runs.gpuward("--root", runs.root, "free", env=own).stdout.splitlines()
    expected = ["GPUs 3-6  free: AMD Instinct MI210 with 64.0 GiB", f"GPU 0     leased by PID {holder.pid} (",
                f"GPU 1     promised to PID {waiter.pid} (", "GPU 2     20.0 GiB in use", "GPU 7     outside this"]
    assert len(lines) == 5 and all(map(str.startswith, lines, expected)), lines
    (host,) = runs.gpuward.json("--root", runs.root, "free", "-n", "5", env=own, code=1)["hosts"]
    assert (host["error"], host["enough"], len(host["free"])) == (None, False, 4)
    assert host["free"][0] == {key: gpus[3][key] for key in ("index", "id", "name", "memory_free_bytes")}
    report = runs.gpuward.json("--root", runs.root, "free", "-n", "9", env=own, code=1)
    assert "can never have 9" in report["hosts"][0]["error"] and free_indexes(report) == [3, 4, 5, 6]


def test_a_node_without_gpus_gives_a_document_that_says_so(gpuward, tmp_path):
    (tmp_path / "empty/sys/class").mkdir(parents=True)
    (host,) = gpuward.json("--root", tmp_path / "empty", "free", code=1)["hosts"]
    assert "no GPU" in host["error"] and host["free"] == []


def test_wait_returns_once_there_are_enough_and_takes_no_place(runs):  # noqa: F811
    holder = runs.hold("--gpus", "1-7")
    assert free_indexes(runs.gpuward.json("--root", runs.root, "free", "-n", "2", "--wait", "0.1s", code=1)) == [0]
    with subprocess.Popen([runs.gpuward.path, "--root", runs.root, "free", "-n", "2", "--wait", "1m", "--json"],
                          env=runs.gpuward.environment, text=True, stdout=subprocess.PIPE,
                          stderr=subprocess.PIPE) as waiting:
        assert "waiting for 2 idle GPUs: GPUs 1-7 leased" in waiting.stderr.readline()
        assert runs.waiters() == []
        runs.attempt("-n", "1", code=0)
        finish(holder)
        assert free_indexes(json.load(waiting.stdout)) == list(range(8))
    assert waiting.returncode == 0


def test_idle_leased_and_process_count_are_fields(runs, tmp_path):  # noqa: F811
    node = Node(runs.gpuward, runs.root)
    for pid in 777, 778:
        node.record(pid, memory={1: GIB // 8})
        node.task(pid, name="agent")
    node.set_used(2, 20 * GIB)
    runs.hold("--gpus", "0")

    def rows(*words):
        return runs.gpuward("--root", runs.root, *words, "query", "idle,leased,process_count", "--no-header",
                            "--gpus", "0-3").stdout.split()
    assert rows() == ["false,true,0", "false,false,2", "false,false,0", "true,false,0"]
    assert [gpu["idle"] for gpu in node.status()["gpus"][:4]] == [False, False, False, True]
    (tmp_path / "config.toml").write_text('[checks.processes]\nignore = ["agent"]\n')
    assert rows("--config", tmp_path / "config.toml")[1] == "true,false,2"


def test_what_cannot_be_read_is_neither_idle_nor_zero(gpuward, simulated):
    root = simulated("--node", "idle")
    (root / "sys/class/kfd/kfd/proc").rmdir()
    (root / "sys/class/kfd/kfd/proc").touch()
    gpu = gpuward.json("--root", root, "query", "idle,leased,process_count",
                       env={"GPUWARD_STATE_DIR": "/dev/null/x"})["gpus"][0]
    assert [gpu[name] for name in gpu["missing"]] == [None] * 3
    assert free_indexes(gpuward.json("--root", root, "free", code=1)) == []


@pytest.mark.parametrize("fault", ["denied", "resetting"])
def test_a_gpu_that_cannot_be_read_is_not_idle(gpuward, fault):
    gpus = gpuward.json("demo", "--node", "idle", "--fault", fault, "query", "state,idle")["gpus"]
    assert {(gpu["state"], gpu["idle"], gpu["missing"].get("idle")) for gpu in gpus} == {
        ("active", True, None), (fault, None, fault)}


def stand_in_ssh(tmp_path, script):
    """The script has the host as $host."""
    (tmp_path / "ssh").write_text(f'#!/bin/sh\nhost=$5; shift 5\ncd {tmp_path}\n{script}\n')
    (tmp_path / "ssh").chmod(0o755)
    return "--ssh", tmp_path / "ssh"


def test_answers_of_hosts_are_checked_and_stay_text(gpuward, tmp_path):
    answer = gpuward.json("demo", "free")
    answer["hosts"][0]["free"][0]["name"] = "\x1b[2J"
    (tmp_path / "odd").write_text("Welcome!\n" + json.dumps(answer))
    answer["hosts"][0]["free"][0]["index"] = -1
    (tmp_path / "garbled").write_text(json.dumps(answer))
    (tmp_path / "small").write_text(gpuward("demo", "free", "-n", "9", "--json", code=1).stdout)
    ssh = stand_in_ssh(tmp_path, 'cat "$host"')
    text = gpuward("free", "--hosts", "odd,garbled,small", *ssh).stdout
    assert "odd      1 free: GPU 7" in text and "\x1b" not in text
    assert "garbled  gave no answer: its report was garbled" in text and "small  this process can never have 9" in text
    assert "can never" in gpuward("free", "--hosts", "small", "--wait", *ssh, code=1).stdout
    assert "goes with --hosts" in gpuward("free", *ssh, code=2).stderr


def test_wait_asks_the_hosts_again(runs, tmp_path):  # noqa: F811
    holder = runs.hold("--gpus", "0")
    ssh = stand_in_ssh(tmp_path, 'exec sh -c "$*"')
    assert "does not name a GPU" in runs.gpuward("free", "--gpus", "9", "--wait", "--hosts", "lab1", *ssh, code=1,
                                                 env={"GPUWARD_ROOT": str(runs.root)}).stdout
    assert "no GPU to choose" in runs.gpuward("--root", runs.root, "free", "--gpus", "none", code=2).stderr
    with subprocess.Popen([runs.gpuward.path, "free", "-n", "8", "--wait", "1m", "--hosts", "lab1", *ssh], text=True,
                          env={**runs.gpuward.environment, "GPUWARD_ROOT": str(runs.root)}, stdout=subprocess.PIPE,
                          stderr=subprocess.DEVNULL) as waiting:
        assert waiting.stdout.readline().startswith("lab1  7 free, which is not enough: GPUs 1-7")
        finish(holder)
        assert waiting.stdout.read().startswith("lab1  8 free: GPUs 0-7")
    assert waiting.returncode == 0


SSHD_CONFIG = """HostKey {folder}/host_key
AuthorizedKeysFile {folder}/key.pub
StrictModes no
PidFile none
PermitRootLogin yes
ListenAddress 127.0.0.2
ListenAddress 127.0.0.3
ListenAddress 127.0.0.4
Match LocalAddress 127.0.0.2
    SetEnv GPUWARD_ROOT={idle}
Match LocalAddress 127.0.0.3
    SetEnv GPUWARD_ROOT={busy}
Match LocalAddress 127.0.0.4
    ForceCommand sleep 600
"""


@pytest.fixture
def servers(simulated, tmp_path):
    """A real sshd in namespaces of its own. Gives a prefix that runs there, and the ssh command for its hosts."""
    need_namespaces()
    need_programs("ip", "nsenter")
    openssh = conda_prefix("openssh", "openssh") / "bin"
    for key in "host_key", "key":
        subprocess.run([openssh / "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / key], check=True)
    (tmp_path / "sshd_config").write_text(SSHD_CONFIG.format(
        folder=tmp_path, idle=simulated("--node", "idle"), busy=simulated("--processes", "8")))
    hosts = (f"Host {host}\nHostName 127.0.0.{last}\n" for last, host in enumerate(["idle", "busy", "hung", "down"], 2))
    (tmp_path / "ssh_config").write_text("".join(hosts) + f"Host *\nIdentityFile {tmp_path}/key\nLogLevel ERROR\n"
                                         "UserKnownHostsFile /dev/null\nStrictHostKeyChecking no\n")
    (tmp_path / "passwd").write_text(f"root::0:0::{tmp_path}:/bin/sh\nsshd:*:4242:4242::/:/bin/false\n")
    script = f"""ip link set lo up; mount --bind {tmp_path}/passwd /etc/passwd
        mount -t tmpfs -o mode=755 none /var; mkdir /var/empty
        exec {openssh}/sshd -D -e -f {tmp_path}/sshd_config"""
    command = ["unshare", "--net", "--mount", "--pid", "--fork", "--kill-child", "sh", "-ec", script]
    with (tmp_path / "log").open("w") as log, subprocess.Popen(command, stderr=log) as sshd:
        try:
            wait_for(lambda: (tmp_path / "log").read_text().count("listening") == 3 or sshd.poll() is not None, "sshd")
            assert sshd.poll() is None, (tmp_path / "log").read_text()
            yield ["nsenter", f"--target={sshd.pid}", "--net"], f"{openssh}/ssh -F {tmp_path}/ssh_config"
        finally:
            sshd.kill()


def test_hosts_through_a_real_sshd_with_one_down_and_one_hung(gpuward, servers):
    prefix, ssh = servers
    words = ["free", "-n", "2", "--ssh", ssh, "--hosts"]
    with subprocess.Popen([*prefix, gpuward.path, *words, "hung,down,busy,idle", "--timeout", "5"], text=True,
                          env=gpuward.environment, stdout=subprocess.PIPE, bufsize=1) as asking:
        first = os.read(asking.stdout.fileno(), 4096).decode()
        assert "hung" not in first  # an answer does not wait for the others
        lines = (first + asking.stdout.read()).splitlines()
    assert asking.returncode == 0
    assert sorted(lines) == ["busy  none free",
                             "down  gave no answer: ssh: connect to host 127.0.0.5 port 22: Connection refused",
                             "hung  gave no answer: no answer within 5s",
                             "idle  8 free: GPUs 0-7, AMD Instinct MI210 with 64.0 GiB"]
    hosts = gpuward.json(*words, "down,busy", prefix=prefix, code=1)["hosts"]
    assert [(host["host"], host["error"] is None, host["free"]) for host in hosts] == [
        ("down", False, []), ("busy", True, [])]


def test_a_shortage_says_how_many_are_free(gpuward):
    assert "1 GPU is free, but not 2 of one model" in gpuward("demo", "free", "-n", 2, code=1).stderr
