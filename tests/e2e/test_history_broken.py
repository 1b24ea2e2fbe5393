"""A store that is out of order, or that another user meddles with, takes nothing else down with it."""
import contextlib
import ctypes
import json
import os
import select
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from conftest import Gpuward
from monitor_rig import GIB, Node, put, read_records, slurm_cgroup
from store_rig import Breakage, damage, is_whole, mounting, query, uses
from support import AS_NOBODY, need_programs, need_root, wait_for

NOBODY = 65534
LASTING = ["full", "read-only", "newer", "hung", "locked", "long read"]
DAMAGES = ["garbage", "truncated", "empty", "foreign"]
HOOKS = ["prolog", "epilog", "health"]
JOB = {"SLURMD_NODENAME": "n1", "SLURM_JOB_ID": "7", "SLURM_JOB_GPUS": "0-7"}
# Slurm gives its health check 60 s.
HOOK_DEADLINE = 30


class Site:
    """A node and its state folder, where other users can reach them."""

    def __init__(self, folder):
        self.folder, self.state = folder, folder / "state"
        self.gpuward = Gpuward(self.state, folder / "gpuward")
        self.gpuward("demo", "--node", "idle", "--write", folder / "node")
        self.node = Node(self.gpuward, folder / "node")

    def __call__(self, *words, **options):
        return self.gpuward("--root", self.node.root, *words, **options)

    def hook(self, name, *words, **options):
        return self("slurm", name, "--settle", 0, *words, env=JOB, timeout=HOOK_DEADLINE, **options)

    def set_errors(self, gpu, count):
        put(self.node.file(gpu, "ras/umc_err_count"), f"ue: {count}\nce: 0\nde: 0")

    def recurrence(self, **options):
        return json.loads(self("--json", "check", "recurrence", code=None, **options).stdout)

    def holders(self, **options):
        return [holder["slurm_job"] for holder in json.loads(self("--json", "history", **options).stdout)["holders"]]

    def run_job(self, job, monitor):
        self.node.start(500 + int(job), {0: GIB}, slurm_cgroup(job))
        monitor.pass_samples()
        self.node.end(500 + int(job))
        monitor.pass_samples()

    def use_the_store(self, **options):
        """Each kind of writer has a turn, and may fail."""
        return [self("check", "--ack", **options), *(self.hook(name, **options) for name in HOOKS),
                self("monitor", "--count", 2, "--interval", 0.01, **options)]


@pytest.fixture
def site(public_folder):
    return Site(public_folder)


def together(*calls):
    """A hung store makes each command wait, so they wait side by side."""
    with ThreadPoolExecutor(len(calls)) as pool:
        return list(pool.map(lambda call: call(), calls))


def prepare(site, acknowledged):
    site("check")
    if acknowledged:
        site.set_errors(5, 2)
        site.hook("health", code=1)
        site("check", "--ack")


@pytest.mark.parametrize("acknowledged", [False, True], ids=["healthy", "acknowledged"])
@pytest.mark.parametrize("how", LASTING)
def test_a_store_out_of_order_drains_no_node_and_hides_no_new_fault(site, how, acknowledged):
    prepare(site, acknowledged)
    with Breakage(site.state, how) as broken:
        inside = {"prefix": broken.prefix}
        run, *hooks = together(lambda: site("run", "-n", 1, "--", "env", **inside),
                               *(lambda name=name: site.hook(name, **inside) for name in HOOKS))
        assert "ROCR_VISIBLE_DEVICES=GPU-" in run.stdout
        assert not any("drain" in hook.stderr for hook in hooks)
        if how != "long read":
            assert "history" in hooks[0].stderr
        if not acknowledged:
            return
        site.set_errors(2, 1)
        report, *hooks = together(lambda: site.recurrence(**inside),
                                  *(lambda name=name: site.hook(name, code=1, **inside) for name in HOOKS))
        assert all("would drain the node: gpuward: ecc: GPU 2: " in hook.stderr for hook in hooks)
        assert not any("GPU 5" in hook.stderr for hook in hooks)
        # A reader holds up only the samples.
        assert report["verdict"] == ("pass" if how == "long read" else "unknown")
    assert site.recurrence()["verdict"] == "pass"
    assert len(query(site.state, "SELECT * FROM events WHERE is_incident")) == 2
    assert is_whole(site.state) and not list(site.state.glob("*damaged*"))


@pytest.mark.parametrize("acknowledged", [False, True], ids=["healthy", "acknowledged"])
@pytest.mark.parametrize("how", DAMAGES)
def test_a_damaged_store_drains_no_node_and_hides_no_new_fault(site, how, acknowledged):
    prepare(site, acknowledged)
    for name in HOOKS:
        damage(site.state, how)
        log = site.hook(name).stderr
        assert "is damaged" in log and "was set aside" in log and "drain" not in log
    damage(site.state, how)
    assert "ROCR_VISIBLE_DEVICES=GPU-" in site("run", "-n", 1, "--", "env").stdout
    site.set_errors(2, 1)
    assert "would drain the node: gpuward: ecc: GPU 2: " in site.hook("prolog", code=1).stderr


@pytest.mark.parametrize("how", DAMAGES)
def test_a_damaged_store_is_set_aside_and_warned_of_until_acknowledged(site, how):
    site("check")
    content = damage(site.state, how)
    assert "is damaged" in site("history", code=1).stderr
    assert site.recurrence()["verdict"] == "unknown"
    (kept,) = site.state.glob("history.db.damaged-*[0-9]")
    for _ in range(2):
        report = site.recurrence()
        assert report["verdict"] == "warn" and str(kept) in str(report["results"])
    site("check", "--ack")
    assert site.recurrence()["verdict"] == "pass"
    assert kept.read_bytes() == content and is_whole(site.state)


def test_a_crowd_that_finds_a_store_damaged_sets_it_aside_once(site):
    site("check")
    content = damage(site.state, "garbage")
    together(*[lambda: site.hook("health")] * 8)
    assert [file.read_bytes() for file in site.state.glob("history.db.damaged-*[0-9]")] == [content]
    assert site.recurrence()["verdict"] == "warn"


def test_a_newer_store_is_refused_and_left_alone(site):
    site("check")
    with Breakage(site.state, "newer"):
        content = (site.state / "history.db").read_bytes()
        assert all("version 999" in done.stderr for done in [*site.use_the_store(code=None), site("history", code=1)])
        assert (site.state / "history.db").read_bytes() == content
        assert not any(file.stat().st_size for file in site.state.glob("*-wal"))


@pytest.mark.parametrize("how", LASTING)
def test_the_monitor_outlasts_a_store_out_of_order_and_catches_up(site, how):
    jobs_file = site.folder / "jobs.jsonl"
    words = ["--jsonl", jobs_file, "--records", "job"]

    def work_without_the_store(monitor, job):
        wait_for(lambda: monitor.metrics().value("gpuward_history_working") == 0, "the store to be missed")
        site.run_job(job, monitor)
        wait_for(lambda: len(read_records(jobs_file)) == job, "the job's record")
        assert monitor.metrics().value("gpuward_history_working") == 0
        assert monitor.errors.count("history: ") == 1, monitor.errors

    site("check")
    with Breakage(site.state, how) as broken:
        with site.node.monitor(*words, prefix=broken.prefix) as monitor:
            work_without_the_store(monitor, 1)
            monitor.stop()
        with site.node.monitor(*words, prefix=broken.prefix) as monitor:
            work_without_the_store(monitor, 2)
            broken.mend()
            wait_for(lambda: monitor.metrics().value("gpuward_history_working") == 1, "the store to work")
            site.run_job(3, monitor)
            monitor.stop()
            assert monitor.errors.count("history: working again") == 1, monitor.errors
        assert site.holders(prefix=broken.prefix) == ["2", "3"]
        assert site.recurrence(prefix=broken.prefix)["verdict"] == "pass"
    assert [record["slurm_job"] for record in read_records(jobs_file)] == ["1", "2", "3"]


@pytest.mark.parametrize("how", DAMAGES)
def test_the_monitor_replaces_a_damaged_store_and_says_so(site, how):
    site("check")
    content = damage(site.state, how)
    with site.node.monitor("--jsonl", site.folder / "jobs.jsonl", "--records", "job") as monitor:
        site.run_job(1, monitor)
        monitor.stop()
        assert monitor.errors.count("set aside") == 1, monitor.errors
    assert [file.read_bytes() for file in site.state.glob("history.db.damaged-*[0-9]")] == [content]
    assert site.holders() == [record["slurm_job"] for record in read_records(site.folder / "jobs.jsonl")] == ["1"]


def test_a_store_deleted_under_the_monitor_is_made_anew_with_the_running_jobs(site):
    site.node.start(500, {0: GIB}, slurm_cgroup(1))
    with site.node.monitor() as monitor:
        (before,) = wait_for(lambda: uses(site.state, are_open=True), "the first commit")
        shutil.rmtree(site.state.rename(site.folder / "deleted"))
        wait_for(lambda: uses(site.state, are_open=True), "the new store")
        monitor.stop()
    assert [(row["id"], row["start"]) for row in uses(site.state)] == [(before["id"], before["start"])]


@contextlib.contextmanager
def untouched(file):
    """Nobody reads or writes the file, or changes its owner or mode."""
    in_access, in_modify, libc = 1, 2, ctypes.CDLL(None)
    before = file.stat()
    with open(libc.inotify_init(), "rb", buffering=0) as events:
        assert libc.inotify_add_watch(events.fileno(), bytes(file), in_access | in_modify) > 0
        yield
        assert not select.select([events], [], [], 0)[0], f"{file} was read or written"
    assert (file.stat().st_mode, file.stat().st_uid) == (before.st_mode, before.st_uid)


def plant(path, target, link):
    path.unlink(missing_ok=True)
    if link == "hard":
        os.link(target, path)
    else:
        path.symlink_to(target)
        os.lchown(path, NOBODY, NOBODY)


@pytest.fixture
def precious(site):
    need_root()
    (site.folder / "private").mkdir(mode=0o700)
    file = site.folder / "private/precious"
    file.write_text("precious\n")
    file.chmod(0o600)
    return file


@pytest.mark.parametrize("link", ["symbolic", "dangling", "hard"])
def test_root_follows_no_link_in_the_state_folder(site, precious, link):
    suffixes = ["", "-wal", "-shm", "-journal", ".new", ".new-wal", ".new-journal", ".lock"]
    for name in [*(f"history.db{suffix}" for suffix in suffixes), "monitor.lock", "acknowledged.json"]:
        site.state.mkdir()
        site.state.chmod(0o1777)
        # Side files are opened where there is a store, and the draft and its lock where there is none.
        if name.startswith("history.db-"):
            site("check")
        plant(site.state / name, precious.with_name("absent") if link == "dangling" else precious, link)
        with untouched(precious):
            _, *hooks, monitor = site.use_the_store(code=None)
            site("history", code=None)
        assert [done.returncode for done in (*hooks, monitor)] == [0] * 4, name
        assert list(precious.parent.iterdir()) == [precious], name
        shutil.rmtree(site.state)


@pytest.mark.parametrize("planted", ["state", "parent"])
def test_root_follows_no_link_to_the_state_folder(site, precious, planted):
    if planted == "parent":
        site.gpuward.environment["GPUWARD_STATE_DIR"] = str(site.folder / "parent/state")
    plant(site.folder / planted, precious.parent, "symbolic")
    assert all("another user's link" in done.stderr for done in site.use_the_store(code=None))
    assert site.recurrence()["verdict"] == "unknown"
    assert list(precious.parent.iterdir()) == [precious]


@pytest.mark.parametrize("planted", ["file", "folder"])
def test_a_store_that_another_user_could_have_written_is_not_believed(site, planted):
    need_root()
    site("check")
    os.chown(site.state / "history.db" if planted == "file" else site.state, NOBODY, NOBODY)
    (site.state if planted == "file" else site.folder).chmod(0o1777)
    report = site.recurrence()
    assert report["verdict"] == "unknown" and "another user could have" in str(report["results"])


def test_another_user_cannot_take_the_writers_locks(site):
    need_root()
    site.use_the_store()
    for name, can_lock in ("history.db", True), ("history.db.lock", False), ("monitor.lock", False):
        done = subprocess.run([*AS_NOBODY, "flock", "--nonblock", site.state / name, "true"], capture_output=True)
        assert (site.state / name).exists() and (done.returncode == 0) == can_lock


@pytest.mark.parametrize("link", ["symbolic", "hard", "folder"])
def test_a_summary_is_not_written_through_another_users_link(site, precious, link):
    summaries = site.folder / "summaries"
    put(site.folder / "config.toml", f'[slurm]\nsummary_file = "{summaries}/%j"')
    if link == "folder":
        plant(summaries, precious.parent, "symbolic")
    else:
        summaries.mkdir()
        plant(summaries / "7", precious, link)
    with untouched(precious):
        log = site.hook("epilog", "--config", site.folder / "config.toml").stderr
    assert "summary was not written" in log and "link" in log
    assert list(precious.parent.iterdir()) == [precious]


@pytest.fixture
def as_the_machine(site):
    """The node stands in for /sys, and the machine's own state folder is out of sight."""
    with mounting('mount -t tmpfs -o mode=755 none /var/lib; mount --bind "$1/sys" /sys', site.node.root) as entered:
        yield entered


@pytest.mark.parametrize("name", ["slurm-n1.json", "slurm-n1.lock"])
@pytest.mark.parametrize("link", ["symbolic", "hard"])
def test_root_follows_no_link_to_the_record_of_a_drain(site, precious, as_the_machine, name, link):
    put(site.folder / "config.toml", '[slurm]\nscontrol = "/bin/false"\n[checks.kernel-log]\nenabled = false')
    site.state.mkdir()
    plant(site.state / name, precious, link)
    with untouched(precious):
        done = site.gpuward("slurm", "health", "--resume", "--config", site.folder / "config.toml", env=JOB,
                            prefix=as_the_machine[0])
    assert f"{name} is a link" in done.stderr


@pytest.mark.parametrize("umask", ["022", "077"])
def test_any_user_reads_the_history_while_a_monitor_runs_and_after_it(site, umask):
    need_root()
    state = site.folder / "var/lib/state"
    site.gpuward.environment["GPUWARD_STATE_DIR"] = str(state)

    def assert_readable(jobs):
        assert site.holders(prefix=AS_NOBODY) == jobs
        assert json.loads(site("--json", "job", jobs[-1], prefix=AS_NOBODY).stdout)["has_readings"]

    for jobs, is_killed in (["1"], True), (["1", "2"], False):
        with site.node.monitor(prefix=["sh", "-c", f'umask {umask}; exec "$@"', "sh"]) as monitor:
            site.run_job(jobs[-1], monitor)
            wait_for(lambda: uses(state, jobs[-1]), "the job to be stored")
            assert_readable(jobs)
            if not is_killed:
                monitor.stop()
        assert_readable(jobs)
    # As after a backup of the one file, or a writer that was killed between making the two others.
    for suffix in "-shm", "-wal":
        (state / f"history.db{suffix}").unlink()
        assert_readable(jobs)


def test_a_store_that_a_user_cannot_read_is_not_shown_as_empty(site):
    need_root()
    site.hook("prolog")
    (site.state / "history.db-shm").unlink()
    assert "history.db-shm" in site("history", prefix=AS_NOBODY, code=1).stderr


@pytest.mark.parametrize("first", ["root", "service"])
def test_the_services_user_and_root_write_in_turn(site, first):
    need_root()
    site.state.mkdir()
    os.chown(site.state, NOBODY, NOBODY)
    as_root = ["sh", "-c", 'umask 077; exec "$@"', "sh"]
    for turn, prefix in enumerate([as_root, AS_NOBODY] * 2 if first == "root" else [AS_NOBODY, as_root] * 2, 1):
        assert not any("history" in done.stderr for done in site.use_the_store(prefix=prefix))
        assert len(query(site.state, "SELECT * FROM recordings")) == turn
        assert len(query(site.state, "SELECT * FROM events WHERE kind = 'acknowledgement'")) == turn


def test_a_users_own_monitor_keeps_its_history_in_their_state_home(site, as_the_machine):
    prefix, root = as_the_machine
    home = site.folder / "home"
    home.mkdir()
    os.chown(home, NOBODY, NOBODY)
    del site.gpuward.environment["GPUWARD_STATE_DIR"]
    as_user = {"prefix": [*prefix, *AS_NOBODY], "env": {"XDG_STATE_HOME": str(home)}}
    site.gpuward("monitor", "--count", 3, "--interval", 0.01, **as_user)
    assert len(query(home / "gpuward" / os.uname().nodename, "SELECT * FROM samples")) == 3
    assert not list((root / "var/lib").iterdir())
    assert len(site.gpuward.json("history", **as_user)["gaps"]) > 1


def test_the_store_holds_no_command_line_or_environment(site):
    site.node.start(500, {0: GIB}, slurm_cgroup(7), environ="TOKEN=SECRET")
    put(site.node.root / "proc/500/cmdline", b"python3\0--key=SECRET\0")
    assert "SECRET" in site("ps", "-o", "command").stdout
    site.gpuward.environment["TOKEN"] = "SECRET"
    site.set_errors(0, 1)
    site("check", "--idle", code=None)
    site.use_the_store(code=None)
    stored = b"".join(file.read_bytes() for file in site.state.iterdir())
    assert b"alice" in stored and b"SECRET" not in stored and b"--key" not in stored


@pytest.mark.parametrize("words", [["status"], ["query", "index,busy_percent"], ["check"]], ids=" ".join)
def test_status_and_query_do_not_open_the_store(site, words):
    need_programs("strace")
    site("check")
    site(*words, prefix=["strace", "-f", "-e", "trace=%file", "-o", site.folder / "calls"])
    assert ("history.db" in (site.folder / "calls").read_text()) == (words == ["check"])
