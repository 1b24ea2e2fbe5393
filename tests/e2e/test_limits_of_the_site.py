"""The limits on a site's files and on what Slurm and other nodes answer, at the limit and far past it, under a cap."""
import json
import os

import pytest
from test_limits import GIB, MIB, QUICK, program


def ports(count):
    return "[checks.spec]\nports = [" + ",".join(f'"m{number}:1=400"' for number in range(count)) + "]"


def test_a_list_in_the_config_file_has_up_to_4096_items(gpuward, config):
    check = "demo", "--node", "mi300x", "check", "spec", "rdma"
    assert "m0" in gpuward(*config(ports(4096)), *check, prefix=QUICK, code=2).stdout
    assert "up to 4096 items" in gpuward(*config(ports(60_000)), *check, prefix=QUICK, code=3).stderr


def test_the_config_files_lists_of_hosts(gpuward, config):
    def lists(count):
        return config("".join(f'[hosts."h{number}x[1-65536]".spec]\n' for number in range(count)))
    gpuward("config", *lists(4), prefix=QUICK)
    assert "more than 262144 hosts" in gpuward("config", *lists(30_000), prefix=QUICK, code=1).stderr


@pytest.mark.parametrize("line", ["unheard_of{} = 1\n", "unheard_of{} =\n"])
def test_the_monitor_starts_with_32_mistakes_and_no_more(gpuward, config, tmp_path, line):
    for count, code in (32, 0), (33, 1), (40_000, 1):
        words = config("[slurm]\n" + "".join(map(line.format, range(count))))
        done = gpuward(*words, "demo", "monitor", "--once", "--textfile", tmp_path / "out", prefix=QUICK, code=code)
        assert "config.toml:" in done.stderr


@pytest.mark.parametrize("piece, count, cause", [
    ("\n", 64 * MIB, "more than 4194304 lines"), ("a,", 32 * MIB, "longer than 4 MiB"),
    ("n[1-65536]\n", 5 * MIB, "more than 4194304 lines"), ("n[1-65536]\n", 1000, "repeats its hosts")])
def test_a_host_file_past_its_limits(gpuward, tmp_path, piece, count, cause):
    (tmp_path / "hosts").write_text(piece * count)
    assert cause in gpuward("fleet", "--hosts", tmp_path / "hosts", "--dry-run", prefix=QUICK, code=3).stderr
    (tmp_path / "hosts").unlink()


def test_a_host_file_with_all_65536_hosts_on_one_line(gpuward, tmp_path):
    (tmp_path / "hosts").write_text(",".join(f"node{number}.{'x' * 40}.example" for number in range(65_536)))
    done = gpuward("fleet", "--hosts", tmp_path / "hosts", "--dry-run", prefix=QUICK)
    assert done.stdout.count("\n") == 65_536


@pytest.mark.parametrize("shape, cause", [("huge", "16 MiB"), ("deep", "32 Include"), ("wide", "1024 Include")])
def test_slurms_files_past_their_limits(gpuward, tmp_path, shape, cause):
    gres = tmp_path / "gres.conf"
    (tmp_path / "empty.conf").touch()
    gres.write_text({"huge": "", "deep": "Include gres.conf\n", "wide": "Include empty.conf\n" * 500_000}[shape])
    if shape == "huge":
        os.truncate(gres, 100 * GIB)
    done = gpuward("demo", "slurm", "health", "--dry-run", "--gres-conf", gres, prefix=QUICK)
    assert cause in done.stdout + done.stderr


def test_an_endless_answer_of_scontrol_is_not_copied_to_the_log(gpuward, config, public_folder):
    program(public_folder, "scontrol", "exec yes")
    words = config(f'[slurm]\nscontrol = "{public_folder}/scontrol"\nsettle = 0\n'
                   '[checks.gpu-count]\nexpect_gpus = 1000')
    done = gpuward(*words, "slurm", "health", prefix=QUICK, code=None, env={"SLURMD_NODENAME": "n1"})
    assert "scontrol printed more than 64 MiB" in done.stderr and len(done.stderr) < 10_000


@pytest.mark.parametrize("script, cause", [
    ("exec yes", "longer than 64 MiB"), ("exec yes {", "longer than 64 MiB"),
    ("yes '' | head -c 60000000 >&2; echo refused >&2", "refused")])
def test_a_node_that_floods_its_answer_costs_only_that_answer(gpuward, tmp_path, script, cause):
    path = program(tmp_path, "ssh", f'case "$*" in *" bad "*) {script};; *) {gpuward.path} demo free --json;; esac')
    bad, good = gpuward.json("free", "--hosts", "bad,good", env=path, prefix=QUICK)["hosts"]
    assert cause in bad["error"] and len(good["free"]) == 1


@pytest.mark.parametrize("script, cause", [
    ("exec yes", "sacct printed more than 64 MiB"), ("yes '7|7|n[1-60000]' | head -n 100000", "over 1048576 hosts"),
    ("echo '7|7|n[1-60000]'; echo '7|7|m[1-60000]'", "over 65536 hosts")])
def test_an_answer_of_sacct_past_its_limits(gpuward, public_folder, script, cause):
    said = gpuward("job", 7, env=program(public_folder, "sacct", script), prefix=QUICK, code=1).stderr
    assert "only this node is asked" in said and cause in said


def test_a_saved_report_that_is_too_long_costs_only_its_line(gpuward, tmp_path):
    with open(tmp_path / "reports", "w") as reports:
        reports.truncate(GIB // 2)
    with open(tmp_path / "reports", "a") as reports:
        reports.write("\n" + json.dumps({"host": "n1", "verdict": "fail", "results": []}) + "\n")
    shown = gpuward("fleet", tmp_path / "reports", prefix=QUICK, code=2).stdout
    assert "longer than 64 MiB" in shown and "n1" in shown
