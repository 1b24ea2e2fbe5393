"""What the tests of the link named nvidia-smi share."""
import subprocess

BARE = "--format=csv,noheader,nounits"


def link_runner(gpuward, tmp_path):
    """Each test file makes its fixture `link` of this."""
    path = tmp_path / "nvidia-smi"
    path.symlink_to(gpuward.path)

    def run(root, *words, code=0, prefix=(), env=None):
        """`code` is the exit code expected, or None for any."""
        done = subprocess.run([*prefix, path, *words], capture_output=True, text=True, timeout=120,
                              env={**gpuward.environment, "GPUWARD_ROOT": str(root), "TZ": "UTC", **(env or {})})
        assert code is None or done.returncode == code, done.stdout + done.stderr
        return done
    return run


def cells_of(done):
    return [line.split(", ") for line in done.stdout.splitlines()]


def matrix_of(done):
    """The cells of each GPU's line in `topo -m`, less its name."""
    return [line.split()[1:] for line in done.stdout.splitlines() if line.startswith("GPU")]
