"""A simulated node to which a test does what time does to a real one: errors, hangs, reboots and repairs."""
import os
import shutil

from monitor_rig import Node, put

UPTIME_S = 12 * 24 * 3600


class FaultyNode(Node):
    def __init__(self, gpuward, root):
        super().__init__(gpuward, root)
        self.boots, self.sequence = 0, 1000
        self.boot_log = (root / "dev/kmsg").read_text()

    def run(self, *words, **options):
        return self.gpuward("--root", self.root, *words, **options)

    def json(self, *words, **options):
        return self.gpuward.json("--root", self.root, *words, **options)

    def problems(self, *words):
        """By check, the first result that neither passes nor is skipped."""
        results = reversed(self.json("check", *words, code=None)["results"])
        return {each["check"]: each for each in results if each["verdict"] not in ("pass", "skip")}

    def hook(self, name, job, gpus, user="alice", *words, code=0):
        variables = {"SLURMD_NODENAME": "n1", "SLURM_JOB_ID": str(job), "SLURM_JOB_USER": user, "SLURM_JOB_GPUS": gpus}
        return self.run("slurm", name, "--settle", 0, *words, env=variables, code=code)

    def set_errors(self, gpu, count):
        put(self.file(gpu, "ras/umc_err_count"), f"ue: {count}\nce: 0\nde: 0")

    def log(self, *lines, gpu=None, ago_s=0):
        prefix = "" if gpu is None else f"amdgpu {self.ids[gpu]}: amdgpu: "
        with open(self.root / "dev/kmsg", "a") as log:
            for line in lines:
                self.sequence += 1
                log.write(f"3,{self.sequence},{round((UPTIME_S - ago_s) * 1e6)},-;{prefix}{line}\n")

    def hang(self, gpu, name=None, pid=None, **options):
        """One that a reset cures."""
        culprit = [f"Process information: process {name} pid {pid} thread {name} pid {pid}"] if name else []
        self.log("ring sdma0 timeout, signaled seq=1, emitted seq=3", *culprit, "GPU reset begin!",
                 "GPU reset(1) succeeded!", gpu=gpu, **options)

    def page_fault(self, gpu, pid):
        self.log("[gfxhub0] no-retry page fault (src_id:0 ring:24 vmid:8 pasid:32771)",
                 f" for process python3 pid {pid} thread python3 pid {pid})", gpu=gpu)

    def wrap_log(self):
        (self.root / "dev/kmsg").write_text("")
        self.log("nfs: server fs1 not responding, still trying")

    def reboot(self):
        self.boots += 1
        put(self.root / "proc/sys/kernel/random/boot_id", f"boot-{self.boots}")
        put(self.root / "dev/kmsg", self.boot_log.encode())
        self.sequence = 1000
        for counter in self.root.glob("sys/bus/pci/devices/*/ras/umc_err_count"):
            put(counter, "ue: 0\nce: 0\nde: 0")

    def kfd_node(self, gpu):
        return self.root / f"sys/class/kfd/kfd/topology/nodes/{self.gpus[gpu]['kfd_node']}"

    def board(self, gpu):
        return tuple(self.file(gpu, name).read_text().strip() for name in ("unique_id", "serial_number"))

    def fit_board(self, gpu, board):
        properties, old = self.kfd_node(gpu) / "properties", int(self.board(gpu)[0], 16)
        put(properties, properties.read_text().replace(f"unique_id {old}", f"unique_id {int(board[0], 16)}").encode())
        put(self.file(gpu, "unique_id"), board[0])
        put(self.file(gpu, "serial_number"), board[1])

    def unplug(self, gpu):
        """Takes it from the driver and the bus, and returns a function that puts it back."""
        sys, device = self.root / "sys", (self.root / "sys/bus/pci/devices" / self.ids[gpu]).resolve()
        parts = [self.kfd_node(gpu), *(sys / "class/drm" / name for name in os.listdir(device / "drm")),
                 sys / "bus/pci/drivers/amdgpu" / self.ids[gpu], sys / "bus/pci/devices" / self.ids[gpu], device]
        away = self.root / "away"
        away.mkdir()
        for number, part in enumerate(parts):
            part.rename(away / str(number))

        def plug_in():
            for number, part in reversed(list(enumerate(parts))):
                (away / str(number)).rename(part)
            shutil.rmtree(away)
        return plug_in
