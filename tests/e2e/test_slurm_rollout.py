"""The rollout of docs/slurm.md in the real Slurm, with the page's own settings and scripts."""
import contextlib
import re
import textwrap

import pytest
from process_rig import put
from slurm_rig import running_slurm
from slurm_site import GPU_OF_SLURM, simulate
from support import REPOSITORY, wait_for

PAGE = (REPOSITORY / "docs/slurm.md").read_text()
NODES = "n1", "n2", "n3"
GPU_FAULT, NHC_FAULT = "gpuward: ecc: GPU 3: 2 uncorrectable ECC errors (limit 0), in umc", "NHC: /home is not mounted"

# It acts on Slurm as NHC does: it writes another's reason back word by word, and resumes only under its own.
NHC = """set -- $(/usr/bin/sinfo -h -n $SLURMD_NODENAME -o %E)
update="/usr/bin/scontrol update nodename=$SLURMD_NODENAME"
if [ -e /etc/slurm/nhc-fault ]; then
    case $1 in none | NHC:) set -- "NHC: /home is  not mounted" ;; esac
    $update state=drain reason="$*"
    exit 1
fi
[ "$1" != NHC: ] || $update state=resume"""

# The nodes share one /sys and one /var/lib, so this gives each its own error counter and history.
ON_ITS_NODE = """export GPUWARD_CONFIG=/etc/slurm/gpuward.toml GPUWARD_STATE_DIR=/var/lib/$SLURMD_NODENAME
exec /usr/bin/unshare --mount /bin/sh -c '/bin/mount --bind /etc/slurm/errors.$SLURMD_NODENAME {counter} &&
    exec "$0" "$@"' {program} "$@"
"""


def blocks(section, language):
    text = PAGE.split(f"## {section}\n")[1].split("\n## ")[0]
    return [textwrap.dedent(block) for block in re.findall(rf"```{language}\n(.*?) *```", text, re.DOTALL)]


class Rollout:
    def __init__(self, slurm):
        self.slurm, self.folder = slurm, slurm.folder
        node = simulate(slurm).node
        counter = f"/sys/bus/pci/devices/{node.gpus[GPU_OF_SLURM[0]]['pci']}/ras/umc_err_count"
        for name in "links", "installed":
            (self.folder / name).mkdir()
        for name in "gpuward", "gpuward-prolog", "gpuward-epilog":
            (self.folder / "links" / name).symlink_to(slurm.gpuward)
            slurm.write_script(f"installed/{name}",
                               ON_ITS_NODE.format(counter=counter, program=self.folder / "links" / name))
        slurm.write_script("installed/nhc", NHC)
        self.use_script_of("From nothing to enforcing")
        (settings,) = blocks("From nothing to enforcing", "ini")
        quick = "SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1,"
        (self.folder / "extra.conf").write_text(self.in_the_rig(settings).replace("SchedulerParameters=", quick))
        self.set_mode("observe")
        for name in NODES:
            (self.folder / "var-lib" / name).mkdir(parents=True)
            self.set_errors(name, 0)

    def in_the_rig(self, text):
        return re.sub(r"/usr/(libexec/gpuward|local/sbin|s?bin)/", f"{self.folder}/installed/", text)

    def use_script_of(self, section):
        (script,) = blocks(section, "sh")
        put(self.folder / "installed", **{"node-health": self.in_the_rig(script)})
        (self.folder / "installed/node-health").chmod(0o755)

    def set_mode(self, mode):
        (table,) = blocks("From nothing to enforcing", "toml")
        assert f'mode = "{mode}"' in PAGE
        (self.folder / "gpuward.toml").write_text(
            f'read_timeout = 60\n{table.replace("observe", mode)}log_file = "{self.folder}/hooks.log"\n')

    def set_errors(self, node, count):
        (self.folder / f"errors.{node}").write_text(f"ue: {count}\nce: 0\n")

    def health(self, gpu_fails, nhc_fails):
        """Runs the health program on n1 as slurmd does. Returns the node's reason, or None while it is in service."""
        self.set_errors("n1", 2 * gpu_fails)
        (self.folder / "nhc-fault").unlink(missing_ok=True)
        if nhc_fails:
            (self.folder / "nhc-fault").touch()
        self.slurm.run("env", "-i", "SLURMD_NODENAME=n1", self.folder / "installed/node-health", code=None)
        state, reason = self.slurm.node("n1")
        return reason if state.startswith("drain") else None

    def resumes(self):
        return self.slurm.log("ctl").count("node n1 state set to IDLE")

    def reset(self):
        self.slurm.run("scancel", "--user=root")
        self.slurm.wait_for_jobs()
        (self.folder / "nhc-fault").unlink(missing_ok=True)
        for name in NODES:
            self.set_errors(name, 0)
            self.slurm.run("scontrol", "update", f"nodename={name}", "state=resume", code=None)
            for file in (self.folder / "var-lib" / name).iterdir():
                file.unlink()
        self.use_script_of("From nothing to enforcing")


@pytest.fixture(scope="module")
def cluster():
    made = []
    with running_slurm(lambda slurm: made.append(Rollout(slurm)), gpus=8, host_pids=True, nodes=len(NODES)) as slurm:
        def has_started():
            with contextlib.suppress(FileNotFoundError):
                return all(f"health {name}: pass on 8 GPUs" in slurm.log("hooks") for name in NODES)
        wait_for(has_started, "slurmd to run the page's health program")
        yield made[0]


@pytest.fixture
def site(cluster):
    cluster.set_mode("enforce")
    yield cluster
    cluster.reset()


def test_the_rollout_fits_one_screen():
    assert PAGE.split("\n## ")[1].startswith("From nothing") and PAGE.split("\n## ")[1].count("\n") <= 45


def test_observing_drains_nothing_and_enforcing_drains(site):
    site.set_mode("observe")
    assert site.health(gpu_fails=True, nhc_fails=False) is None
    assert site.slurm.run("srun", "-w", "n1", "--gres=gpu:1", "hostname").stdout == "n1\n"
    site.slurm.wait_for_jobs()
    assert re.findall(r"(\w+) n1.*: would drain the node", site.slurm.log("hooks")) == ["health", "prolog", "epilog"]
    assert site.slurm.node("n1") == ("idle", "none")
    site.set_mode("enforce")
    assert site.health(gpu_fails=True, nhc_fails=False) == GPU_FAULT


def test_a_batch_job_whose_prolog_fails_on_its_second_node_runs_on_others(site):
    site.set_errors("n2", 2)
    job = site.slurm.run("sbatch", "--parsable", "--nodes=2", "--gres=gpu:1", "--output=/dev/null", "--wrap",
                         "echo $SLURM_JOB_NODELIST >>ran").stdout.strip()

    def once_requeued():
        shown = site.slurm.run("scontrol", "show", "job", job).stdout
        return "JobState=PENDING" in shown and "Restarts=1" in shown and shown
    assert "Priority=0 " not in wait_for(once_requeued, "the job to be requeued", 120)
    assert site.slurm.node("n2") == ("drained", f"{GPU_FAULT} (job {job})")
    # This skips Slurm's two minutes before a second start, and releases no held job.
    site.slurm.run("scontrol", "update", f"job={job}", "starttime=now")
    site.slurm.wait_for_jobs()
    # slurmd reports that a prolog has ended before it reports the failure, and the script can start in between.
    assert (site.folder / "ran").read_text().removeprefix("n[1-2]\n") == "n[1,3]\n"


def test_nhc_drains_and_resumes_for_its_own_fault_but_not_past_ours(site):
    assert site.health(gpu_fails=False, nhc_fails=True).split() == NHC_FAULT.split()
    before = site.resumes()
    assert site.health(gpu_fails=False, nhc_fails=False) is None and site.resumes() == before + 1
    site.health(gpu_fails=False, nhc_fails=True)
    for gpu_fails, nhc_fails in (True, True), (True, True), (True, False), (False, False):
        assert site.health(gpu_fails, nhc_fails) == f"{GPU_FAULT}; {NHC_FAULT}"
    assert site.resumes() == before + 1


@pytest.mark.parametrize("first", ["gpu", "nhc"])
@pytest.mark.parametrize("last", ["gpu", "nhc"])
def test_with_two_faults_the_node_is_resumed_only_after_both_repairs(site, first, last):
    site.use_script_of("Beside NHC")
    before = site.resumes()
    site.health(gpu_fails=first == "gpu", nhc_fails=first == "nhc")
    both = GPU_FAULT if first == "gpu" else f"{GPU_FAULT}; {NHC_FAULT}"
    assert site.health(gpu_fails=True, nhc_fails=True) == both
    assert site.health(gpu_fails=last == "gpu", nhc_fails=last == "nhc") == both
    assert site.resumes() == before
    if first == "nhc":
        assert site.health(gpu_fails=False, nhc_fails=False) == NHC_FAULT
    assert site.health(gpu_fails=False, nhc_fails=False) is None and site.resumes() == before + 1


def test_a_reason_survives_nhcs_rewriting(gpuward, simulated):
    root = simulated("--fault", "processes", "--node", "idle")
    for stat in root.glob("proc/[0-9]*/stat"):
        stat.write_text(re.sub(r"\(.*\)", "(a  * ? b)", stat.read_text()))
    log = gpuward("--root", root, "slurm", "epilog", "--settle", 0, env={"SLURM_JOB_GPUS": "7"}, code=1).stderr
    assert "a _ _ b" in log.split("would drain the node: ")[1]
