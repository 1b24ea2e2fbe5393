"""Puts processes on the GPUs of a simulated node, in the kernel's formats."""
import os
import shutil
from pathlib import Path

MIB, GIB = 1 << 20, 1 << 30
HOST_NAMESPACE, OTHER_NAMESPACE = "pid:[4026531836]", "pid:[4026532777]"
SESSION = "/user.slice/user-1001.slice/session-3.scope"


def put(folder, **files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        # In one step, since a program that is running must never find the file empty.
        (folder / ".draft").write_bytes(content if isinstance(content, bytes) else f"{content}\n".encode())
        (folder / ".draft").replace(folder / name)


def write_record(root, gpu_ids, pid, memory=None, queues=None, pasid=0, context=""):
    """KFD's folder for a process. `memory` and `queues` are by GPU index. It appears all at once, as KFD's does."""
    memory, queues = memory or {}, queues or {}
    final = Path(root, "sys/class/kfd/kfd/proc", str(pid), context)
    draft = final.with_name(f"draft{pid}")
    put(draft, pasid=pasid, **{f"vram_{gpu_id}": memory.get(gpu, 0) for gpu, gpu_id in gpu_ids.items()})
    for folder in ["queues", *(f"{kind}_{gpu_id}" for kind in ("stats", "counters") for gpu_id in gpu_ids.values())]:
        put(draft / folder)
    for number, gpu in enumerate(gpu for gpu, count in queues.items() for _ in range(count)):
        put(draft / f"queues/{number}", gpuid=str(gpu_ids[gpu]).encode(), type=b"0")
    draft.rename(final)
    return final


def stand_in_for_kfd(folder):
    """An open file for a real process to inherit. One with a KFD record and no such descriptor is taken for dead."""
    put(folder / "dev", kfd="")
    return open(folder / "dev/kfd")


class Node:
    """A written node, emptied of GPU processes."""

    def __init__(self, gpuward, root):
        self.gpuward, self.root = gpuward, root
        self.records = root / "sys/class/kfd/kfd/proc"
        for folder in [*self.records.iterdir(), *(root / "proc").iterdir()]:
            if folder.name.isdigit() and folder.name != "1":
                shutil.rmtree(folder)
        self.gpus = self.status()["gpus"]
        nodes = root / "sys/class/kfd/kfd/topology/nodes"
        self.gpu_ids = {gpu["index"]: int((nodes / f"{gpu['kfd_node']}/gpu_id").read_text())
                        for gpu in self.gpus if gpu["kfd_node"] is not None}

    def status(self, *words, **options):
        return self.gpuward.json("--root", self.root, "status", *words, **options)

    def ps(self, *words, **options):
        return self.gpuward.json("--root", self.root, "ps", "--all", *words, **options)

    def processes(self, *words, **options):
        """By host PID; by the negated local one where that is unknown."""
        return {each["pid"] or -each["local_pid"]: each for each in self.ps(*words, **options)["processes"]}

    def memory(self, **options):
        """{pid: {gpu: bytes}}"""
        return {pid: {use["index"]: use["memory_bytes"] for use in process["gpus"]}
                for pid, process in self.processes(**options).items()}

    def set_used(self, gpu, size):
        put(self.root / "sys/bus/pci/devices" / self.gpus[gpu]["pci"], mem_info_vram_used=size)

    def record(self, pid, memory=None, queues=None, reaches=None, **more):
        gpu_ids = {gpu: self.gpu_ids[gpu] for gpu in (self.gpu_ids if reaches is None else reaches)}
        return write_record(self.root, gpu_ids, pid, memory, queues, **more)

    def client(self, gpu, client_id, vram=0, gtt=0, pasid=0, engine_ns=0, node=None):
        """A descriptor on a render node."""
        text = (f"pos:\t0\ndrm-driver:\tamdgpu\ndrm-client-id:\t{client_id}\ndrm-pdev:\t{self.gpus[gpu]['pci']}\n"
                f"pasid:\t{pasid}\ndrm-memory-vram:\t{vram // 1024} KiB\ndrm-memory-gtt: \t{gtt // 1024} KiB")
        if engine_ns:
            text += f"\ndrm-engine-gfx:\t{engine_ns} ns"
        return f"/dev/dri/{node or 'renderD' + str(self.gpus[gpu]['render_minor'])}", text

    def runtime(self, first_id, vram=None, pasid=0):
        """What ROCm opens: /dev/kfd, and a render node for each GPU."""
        in_order = sorted(self.gpu_ids, key=lambda gpu: self.gpus[gpu]["kfd_node"])
        return [("/dev/kfd", "pos:\t0")] + [self.client(gpu, first_id + gpu, (vram or {}).get(gpu, 0), pasid=pasid)
                                            for gpu in in_order]

    def task(self, pid, name="python3", uid=1001, parent=1, cgroup=SESSION, fds=None, state="S", start=5000,
             environment=None, command=None, inner_pid=None, group=None):
        """Unless `fds` says otherwise, a process that has a KFD record holds /dev/kfd."""
        if fds is None:
            fds = [("/dev/kfd", "pos:\t0")] if (self.records / str(pid)).exists() else []
        folder = self.root / "proc" / str(pid)
        comm = name if isinstance(name, bytes) else name.encode()
        numbers = f") {state} {parent} 1 1 0 -1 0 0 0 0 0 150 50 0 0 20 0 1 0 {start} 99 1024" + " 0" * 28
        status = (f"Name:\tx\nTgid:\t{group or pid}\nUid:\t{uid}\t{uid}\t{uid}\t{uid}\n"
                  f"NSpid:\t{pid}\t{inner_pid or ''}\nVmRSS:\t    4096 kB")
        entries = "".join(f"{key}={value}\0" for key, value in (environment or {}).items())
        put(folder, stat=b"%d (%s%s\n" % (pid, comm, numbers.encode()), status=status, cgroup=f"0::{cgroup}",
            environ=entries.encode(), cmdline=(command or "python3\0train.py\0").encode())
        put(folder / "fd")
        for number, (target, info) in enumerate([("/dev/null", "pos:\t0"), *fds]):
            os.symlink(target, folder / "fd" / str(number))
            put(folder / "fdinfo", **{str(number): info})
        return folder

    def enter_container(self):
        """Makes the node's /proc that of a PID namespace, in which we are PID 1."""
        (self.root / "proc/self").unlink()
        (self.root / "proc/self").symlink_to("1")
        put(self.root / "proc/1/ns")
        (self.root / "proc/1/ns/pid").unlink(missing_ok=True)
        (self.root / "proc/1/ns/pid").symlink_to(OTHER_NAMESPACE)

    def as_machine(self):
        """A prefix that puts the node's /sys in the real one's place, and keeps the real /proc."""
        return ["unshare", "--mount", "--propagation=private", "sh", "-c", 'mount --bind "$0" /sys && exec "$@"',
                self.root / "sys"]
