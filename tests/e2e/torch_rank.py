"""One rank of a real PyTorch job. It writes what it saw to RANK.json in the working folder.

    torch_rank.py GPUWARD
"""
import json
import os
import subprocess
import sys
from pathlib import Path

import torch
import torch.distributed as distributed


def ask(*words):
    return json.loads(subprocess.run([sys.argv[1], "--json", *words], stdout=subprocess.PIPE).stdout)


distributed.init_process_group("gloo")
rank = distributed.get_rank()
total = torch.tensor([10 ** rank])
distributed.all_reduce(total)
# Between the all-reduce and the barrier, every rank is sure to be running.
seen = {"sum": total.item(), "pid": os.getpid(), "launcher": os.getppid(), "variables": dict(os.environ),
        "visible": ask("visible"), "leases": ask("status")["leases"]}
distributed.barrier()
distributed.destroy_process_group()
Path(f"{rank}.json").write_text(json.dumps(seen))
sys.exit(3 if os.environ.get("FAILING_RANK") == str(rank) else 0)
