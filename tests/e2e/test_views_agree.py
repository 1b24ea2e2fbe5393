"""`status`, `top` and the page tell the same story of what is free, held and unknown."""
import json
import re
import subprocess

import pytest
from browser import open_browser
from monitor_rig import running
from page_rig import occupancies, show
from pinning import finish, runs  # noqa: F401
from support import BINARY, HANG_TIMEOUT
from terminal_rig import terminal

DEMO = json.loads(subprocess.check_output([BINARY, "demo", "--list", "--json"]))
CASES = [(node["name"], None) for node in DEMO["nodes"]]
CASES += [("nvidia" if fault["name"] == "fabric" else "mi210", fault["name"]) for fault in DEMO["faults"]]
CASES += [(node, fault) for node in ("idle", "mi300x-cpx") for fault in ("denied", "resetting", "responsive")]
CASES += [("idle", "memory")]

# What each fault leaves of a node on which no GPU would otherwise be in use.
NOT_FREE_ON_THE_IDLE_NODE = {None: {}, "memory": {6: "held"}, "denied": {5: "unknown"}, "resetting": {6: "unknown"},
                             "responsive": {2: "unknown"}}


@pytest.fixture(scope="module")
def browser():
    with open_browser() as opened:
        yield opened


def told_by(text):
    """The word for each GPU, from a line such as "free: 7; held: 0-5; unknown: 6"."""
    line = re.search(r"free: .*", text)[0]
    words = {}
    for word, numbers in re.findall(r"(free|held|unknown): (\d[\d,-]*)", line):
        for first, _, last in (part.partition("-") for part in numbers.split(",")):
            words.update(dict.fromkeys(range(int(first), int(last or first) + 1), word))
    return words


def agreed_by_all_views(gpuward, browser, *node):
    """Each view reads the node itself. They start together, so that a GPU that hangs is waited for once."""
    node = (*node, "--read-timeout", HANG_TIMEOUT)
    with running(gpuward, *node, "monitor", "--listen", "0") as monitor, \
            terminal([gpuward.path, *node, "top"], gpuward.environment, size=(200, 50)) as top:
        status = gpuward.json(*node, "status")
        words = {gpu["index"]: {True: "free", False: "held", None: "unknown"}[gpu["idle"]] for gpu in status["gpus"]}
        assert told_by(gpuward(*node, "status", env={"COLUMNS": "200"}).stdout) == words
        assert told_by(top.shows("free: ", "q quit")) == words
        show(browser, monitor.url, "[data-gpu]")
        assert occupancies(browser) == words
    return words, status


@pytest.mark.parametrize("node, fault", CASES)
def test_on_every_simulated_node_and_fault(gpuward, browser, node, fault):
    faults = ["--fault", fault] if fault else []
    words, status = agreed_by_all_views(gpuward, browser, "demo", "--node", node, *faults)
    computed_on = {use["index"] for process in status["processes"] for use in process["gpus"]
                   if "compute" in use["kind"]}
    unreadable = {gpu["index"] for gpu in status["gpus"] if gpu["state"] not in ("active", "asleep")}
    assert [index for index in computed_on | unreadable if words[index] == "free"] == []
    if node == "idle":
        assert words == {**dict.fromkeys(range(8), "free"), **NOT_FREE_ON_THE_IDLE_NODE[fault]}


def test_on_a_gpu_that_is_leased_and_not_yet_used(gpuward, browser, runs):  # noqa: F811
    holder = runs.hold("--gpus", "2,3")
    words, _ = agreed_by_all_views(gpuward, browser, "--root", runs.root)
    assert {index: word for index, word in words.items() if word != "free"} == {2: "held", 3: "held"}
    finish(holder)
