"""GCM's running_procs_and_kill. Every process that could be signalled here is the test's own child."""
import json

import pytest
from reap_rig import in_job, is_running
from support import BINARY, need_programs
from test_reap import POD, rig  # noqa: F401

PATIENT = 'read_timeout = 60\n[reap]\nterm_wait = 60\nkill_wait = 60\nmemory_wait = 60\n'
FORCE = ["--running_procs_force_kill", "true"]
EPILOG = {"SLURM_JOB_ID": "7", "SLURM_JOB_GPUS": "0,1,2"}


@pytest.fixture
def check(rig, tmp_path):  # noqa: F811
    """check("epilog", ...) returns the message of its last record. It looks twice, with no pause."""
    (tmp_path / "health_checks").symlink_to(BINARY)

    def run(kind, *words, code, settings=PATIENT, before=(), through=(), **variables):
        (tmp_path / "own.toml").write_text(settings)
        rig.gpuward.path = tmp_path / "health_checks"
        done = rig.run(*before, "check-amd-smi", "c1", kind, "-c", "running_procs_and_kill", "--sink=stdout",
                       "--running_procs_retry_count=2", "--running_procs_interval=0", *words, code=code, cwd=tmp_path,
                       through=through, env={"GPUWARD_CONFIG": str(tmp_path / "own.toml"), **variables})
        (record,) = json.loads([line for line in done.stdout.splitlines() if line.startswith("[{")][-1])
        assert (record["health_check"], record["result"]) == ("amd smi running_procs_and_kill", code)
        return record["_msg"]
    return run


def test_force_kill_clears_every_gpu_of_the_job_and_no_other(rig, check):  # noqa: F811
    leftovers = [rig.start(0, in_job(7)), rig.start(1), rig.start(2, in_job(7))]
    elsewhere = [rig.start(3, in_job(8)), rig.start(4)]
    message = check("epilog", *FORCE, code=0, **EPILOG)
    assert not any(map(is_running, leftovers)) and all(map(is_running, elsewhere))
    assert all(f"PID {pid}" in message for pid in leftovers)


def test_sigkill_follows_sigterm(rig, check):  # noqa: F811
    pid = rig.start(5, manner="stubborn")
    assert "killed" in check("app", *FORCE, code=0, settings=PATIENT.replace("term_wait = 60", "term_wait = 0.1"))
    assert not is_running(pid)


@pytest.mark.parametrize("words", [[], ["--running_procs_force_kill=no"]])
def test_killing_is_opt_in(rig, check, words):  # noqa: F811
    pid = rig.start(0, in_job(7))
    assert f"PID {pid}" in check("epilog", *words, code=2, **EPILOG)
    assert is_running(pid)


def test_a_job_without_gpus_kills_nothing(rig, check):  # noqa: F811
    pid = rig.start(0)
    check("epilog", *FORCE, code=0, SLURM_JOB_ID="7")
    assert is_running(pid)


def test_other_jobs_pods_and_the_uncertain_are_spared_and_leave_it_critical(rig, check):  # noqa: F811
    ours, others = rig.start(0, in_job(7)), [rig.start(0, in_job(8)), rig.start(1, POD), rig.start(2, cgroup=None)]
    assert check("epilog", *FORCE, code=2, **EPILOG).count("spared") == 3
    assert not is_running(ours) and all(map(is_running, others))


def test_a_reused_pid_is_not_signalled(rig, check):  # noqa: F811
    stranger = rig.start()
    rig.record(stranger, 0, kept_by=[stranger])
    check("epilog", *FORCE, code=2, settings=PATIENT.replace("memory_wait = 60", "memory_wait = 0"), **EPILOG)
    assert is_running(stranger)


@pytest.mark.parametrize("mistake, words", [("", "reap.spare_users"), ("wiat = 1\n", "nothing is killed")])
def test_the_allow_list_holds_even_when_its_file_has_a_mistake(rig, check, mistake, words):  # noqa: F811
    pid = rig.start(0)
    assert words in check("epilog", *FORCE, code=2, settings=f'{PATIENT}spare_users = ["root"]\n{mistake}', **EPILOG)
    assert is_running(pid)


def test_the_kill_switch_stops_the_kill(rig, check, tmp_path):  # noqa: F811
    pid = rig.start(0)
    (tmp_path / "off.toml").write_text("[HealthChecksFeatures]\ndisable_amd_smi_running_procs_and_kill = true\n")
    message = check("epilog", *FORCE, code=0, before=["--features-config=off.toml"], **EPILOG)
    assert message == "amd smi running_procs is disabled by killswitch." and is_running(pid)


def test_clear_at_a_later_look_is_a_warning(rig, check):  # noqa: F811
    need_programs("strace")
    pid = rig.start(0)
    # It ends once the check has begun its first pause.
    ender = ["strace", "-qo", f"|grep -q nanosleep && kill {pid}; cat >/dev/null", "-e", "trace=clock_nanosleep"]
    message = check("epilog", *FORCE, "--running_procs_retry_count=1000", "--running_procs_interval=0.1", code=1,
                    through=ender, **EPILOG)
    assert "clear only at look" in message
