"""reference.py PROGRAM FOLDER: writes the reference pages from the program's own tables."""
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

NOTICE = "<!-- Written by ./dev docs from the program's own tables. -->\n"


def listed(program: str, command: str, key: str) -> list[dict[str, Any]]:
    items: list[dict[str, Any]] = json.loads(subprocess.check_output([program, command, "--list", "--json"]))[key]
    return items


def cell(value: object) -> str:
    return "" if value is None else str(value).replace("|", "\\|")


def table(headings: list[object], rows: list[list[object]]) -> str:
    rule: list[object] = ["---"] * len(headings)
    return "".join(f"| {' | '.join(map(cell, row))} |\n" for row in [headings, rule, *rows])


def field_table(program: str, command: str) -> str:
    return table(
        ["Field", "Unit", "Of", "Meaning"],
        [
            [f"`{field['name']}`", field["unit"], field["scope"], field["help"]]
            for field in listed(program, command, "fields")
        ],
    )


def fields_page(program: str) -> str:
    return (
        "# Fields\n\n## GPUs\n\nFor `query`, JSON and the library. A device's fields repeat on its partitions.\n\n"
        f"{field_table(program, 'query')}\n## Processes\n\nFor `ps -o`, `ps --sort`, JSON and the library.\n\n"
        f"{field_table(program, 'ps')}"
    )


def checks_page(program: str) -> str:
    return "# Checks\n" + "".join(
        f"\n## {check['name']}\n\n{check['summary']}. Set: {check['set']}.\n\n" f"{check['explanation']}\n"
        for check in listed(program, "check", "checks") + listed(program, "selftest", "checks")
    )


def config_page(program: str) -> str:
    rows: list[list[object]] = [
        [f"`{key['name']}`", key["type"], None if key["default"] is None else f"`{key['default']}`", key["help"]]
        for key in listed(program, "config", "keys")
    ]
    return "# Config keys\n\nOf `/etc/gpuward/config.toml`; see [Health checks](../health.md).\n\n" + table(
        ["Key", "Type", "Default", "Meaning"], rows
    )


def main(program: str, folder: str) -> None:
    Path(folder).mkdir(exist_ok=True)
    for name, page in {"fields": fields_page, "checks": checks_page, "config": config_page}.items():
        Path(folder, f"{name}.md").write_text(NOTICE + page(program))


if __name__ == "__main__":
    main(*sys.argv[1:])
