"""Tests for a machine that has a real GPU. They change no setting, and put processes only on idle GPUs."""
from __future__ import annotations

import argparse
import collections
import json
import os
import platform
import sys
import textwrap
import traceback
from pathlib import Path
from typing import Callable

from capture import test_capture
from fields import test_fields
from harness import Failed, Node, Skipped, run
from health import test_check
from library import test_library
from processes import test_audit, test_monitor, test_numbers, test_ps, test_run
from selftest import test_selftest

BUILD = Path(__file__).resolve().parents[2] / "build"
# The library comes last, since it keeps NVML open in this process.
TESTS: dict[str, Callable[[Node], str]] = {
    "fields": test_fields, "check": test_check, "numbers": test_numbers, "run": test_run, "ps": test_ps,
    "audit": test_audit, "monitor": test_monitor, "selftest": test_selftest, "capture": test_capture,
    "library": test_library}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev hardware", description=__doc__, allow_abbrev=False,
                                     epilog="Exit code: 0 if none failed, 1 if one did, 2 if there is nothing to test.")
    parser.add_argument("tests", nargs="*", metavar="TEST", help=f"only these, of {', '.join(TESTS)}")
    parser.add_argument("--program", type=Path, default=BUILD / "gpuward", help="default: build/gpuward")
    parser.add_argument("--library", type=Path, help="default: libgpuward.so.1 beside the program")
    parser.add_argument("--output", type=Path, default=BUILD / "hardware", help="default: build/hardware")
    parser.add_argument("--rounds", type=int, default=3, choices=range(1, 100), metavar="N",
                        help="readings of each field to compare: 3, or more where they waver")
    options = parser.parse_intermixed_args()
    for name in set(options.tests) - set(TESTS):
        parser.error(f"there is no test '{name}'")
    if not os.access(options.program, os.X_OK):
        parser.error(f"{options.program} is not a program that can be run")
    return options


def describe(node: Node) -> str:
    models = collections.Counter((gpu["name"] or gpu["vendor"], gpu["driver_version"]) for gpu in node.gpus)
    gpus = "; ".join(f"{count} x {name}, driver {driver}" for (name, driver), count in models.items())
    version = run([node.program, "--version"]).stdout.strip()
    return f"{gpus}; Linux {platform.release()}; {version} as {'root' if os.geteuid() == 0 else 'a user'}"


def attempt(test: Callable[[Node], str], node: Node) -> tuple[str, str]:
    try:
        return "pass", test(node)
    except Skipped as why:
        return "skip", str(why)
    except Failed as why:
        return "FAIL", str(why)
    except Exception:  # time on such a machine is scarce, so the other tests still run
        return "FAIL", "the test itself broke\n" + traceback.format_exc().strip()


def main() -> int:
    options = parse_options()
    os.environ.pop("GPUWARD_ROOT", None)
    program = options.program.resolve()
    library = options.library or program.with_name("libgpuward.so.1")
    node = Node(program, library.resolve(), options.output.resolve(), options.rounds)
    status = run(node.command("--json", "status"), codes=range(-64, 256))
    node.gpus = json.loads(status.stdout or "{}").get("gpus", [])
    if not node.gpus:
        print(f"Nothing was tested, since gpuward finds no GPU here.\n{status.stderr}", file=sys.stderr, end="")
        return 2

    node.output.mkdir(parents=True, exist_ok=True)
    with (node.output / "report.txt").open("w") as report:
        def say(text: str) -> None:
            for stream in sys.stdout, report:
                print(text, file=stream, flush=True)
        machine = describe(node)
        say(f"{machine}\n")
        results = {}
        for name in [name for name in TESTS if name in (options.tests or TESTS)]:
            node.remarks = []
            outcome, text = results[name] = attempt(TESTS[name], node)
            say(f"{outcome}  {name:8} " + textwrap.indent("\n".join([text, *node.remarks]), " " * 15).lstrip())

        say("\nFor docs/evidence.md:\n")
        for place, (name, (outcome, text)) in enumerate(results.items()):
            summary = text.partition("\n")[0].replace("|", "/")
            say(f"| {'' if place else machine} | {name} | {outcome.lower()} | {summary} |")
        counts = collections.Counter(outcome for outcome, _ in results.values())
        say(f"\n{counts['pass']} passed, {counts['FAIL']} failed, {counts['skip']} skipped. See {node.output}.")
    return 1 if counts["FAIL"] else 0 if counts["pass"] else 2


if __name__ == "__main__":
    sys.exit(main())
