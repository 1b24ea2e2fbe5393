"""--gpus reads less, and shows what reading everything would have shown."""
import json
import subprocess

import pytest
from support import BINARY

PATIENT = "--read-timeout", 60
KINDS = [node["name"] for node in json.loads(subprocess.check_output([BINARY, "--json", "demo", "--list"]))["nodes"]]


@pytest.mark.parametrize("kind", KINDS)
def test_a_query_of_some_gpus_gives_their_rows_of_the_whole_query(gpuward, simulated, kind):
    root = simulated("--node", kind)
    fields = gpuward.json("query", "--list")["fields"]
    # Without the one field that needs every process, a partition's use is summed from its own files alone.
    for left_out in None, "memory_unattributed_bytes":
        query = "--root", root, *PATIENT, "query", ",".join(f["name"] for f in fields if f["name"] != left_out)
        whole = gpuward.json(*query)["gpus"]
        first, last = whole[0], whole[-1]
        choices = {"0": [first], f"{last['index']}": [last], last["id"]: [last]}
        if last["uuid"] and [gpu["uuid"] for gpu in whole].count(last["uuid"]) == 1:
            choices[last["uuid"]] = [last]
        for runtime in "hip", "cuda":
            if numbered := [gpu for gpu in whole if gpu[f"{runtime}_index"] == 0]:
                choices[f"{runtime}:0"] = numbered
        for selector, rows in choices.items():
            assert gpuward.json(*query, "--gpus", selector)["gpus"] == rows, selector


@pytest.mark.parametrize("kind", KINDS)
def test_status_and_topo_of_one_gpu_agree_with_the_whole(gpuward, simulated, kind):
    node = "--root", simulated("--node", kind, "--fault", "contexts" if kind == "mi210" else "processes"), *PATIENT
    whole, narrow = gpuward.json(*node, "status"), gpuward.json(*node, "status", "--gpus", 0)
    on_first = [{**process, "gpus": uses} for process in whole["processes"]
                if (uses := [use for use in process["gpus"] if use["index"] == 0])]
    assert (narrow["gpus"], narrow["processes"]) == (whole["gpus"][:1], on_first)

    ends = {0, len(whole["gpus"]) - 1}
    links = [link for link in gpuward.json(*node, "topo")["links"] if {link["from"], link["to"]} <= ends]
    assert gpuward.json(*node, "topo", "--gpus", ",".join(map(str, sorted(ends))))["links"] == links
