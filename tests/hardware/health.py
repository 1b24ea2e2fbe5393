"""A machine that is fit for work must not be failed."""
from __future__ import annotations

import json
import subprocess

from harness import Node, Record, require, run

EXIT_CODES = {"pass": 0, "skip": 0, "warn": 1, "fail": 2, "unknown": 3}


def judge_report(node: Node, done: subprocess.CompletedProcess[str]) -> Record:
    report: Record = json.loads(done.stdout)
    require(done.returncode == EXIT_CODES[report["verdict"]], f"{report['verdict']} exited with {done.returncode}")
    told = {verdict: [f"{verdict}: {each['check']}: {' '.join([*each['ids'], each['message']])}"
                      for each in report["results"] if each["verdict"] == verdict] for verdict in EXIT_CODES}
    node.remarks += told["warn"] + told["skip"]
    bad = told["fail"] + told["unknown"]
    require(not bad, "\n".join(["either this machine is unfit, or a verdict is wrong", *bad]))
    return report


def test_check(node: Node) -> str:
    done = run(node.command("--json", "check"), codes=range(4))
    (node.output / "check.json").write_text(done.stdout)
    report = judge_report(node, done)
    passed = {each["check"] for each in report["results"] if each["verdict"] == "pass"}
    return f"{len(passed)} checks passed, and the verdict is {report['verdict']}"
