"""Draws `gpuward top` as an SVG, from the screen of the real program in a terminal of tmux's."""
import argparse
import dataclasses
import html
import itertools
import os
import re
import subprocess
import tempfile
import time
from collections import defaultdict
from pathlib import Path

README_VIEW = ["demo", "top", "--span", "24h"]
README_SIZE = "120x40"

CELL_WIDTH, CELL_HEIGHT, MARGIN = 8, 16, 12
BACKGROUND, FOREGROUND = "#12161c", "#dde3ea"
DIM = "#828c99"
COLORS = {32: "#4aa8f0", 34: "#4cc366", 172: "#e0a030", 196: "#ff6259"}  # by their numbers in the terminal

# Fonts draw these with seams, or lack them, so each is rectangles within its cell: x, y, width and height.
SHAPES: dict[str, list[tuple[int, int, int, int]]] = {
    **{glyph: [(0, CELL_HEIGHT - 2 * eighths, CELL_WIDTH, 2 * eighths)] for eighths, glyph in enumerate("▁▂▃▄▅▆▇█", 1)},
    "■": [(0, 4, CELL_WIDTH, 9)],
    "─": [(0, 8, CELL_WIDTH, 1)],
    "│": [(4, 0, 1, CELL_HEIGHT)],
    "┤": [(4, 0, 1, CELL_HEIGHT), (0, 8, 4, 1)],
}


@dataclasses.dataclass(frozen=True)
class Style:
    color: str = FOREGROUND
    bold: bool = False
    dim: bool = False
    reverse: bool = False

    @property
    def fill(self) -> str:
        return DIM if self.dim else self.color

    def after(self, sequence: str) -> "Style":
        """Applies the numbers of one SGR sequence."""
        style = self
        codes = (int(code or 0) for code in sequence.split(";"))
        for code in codes:
            if code == 0:
                style = Style()
            elif code in (38, 39):
                style = dataclasses.replace(style, color=COLORS[list(itertools.islice(codes, 2))[1]]
                                            if code == 38 else FOREGROUND)
            else:
                style = Style(style.color, style.bold or code == 1, style.dim or code == 2, style.reverse or code == 7)
        return style


def capture(command: list[str], columns: int, rows: int, keys: list[str], seconds: float) -> str:
    """The screen with its escape sequences, `seconds` after the checks have first run."""
    with tempfile.TemporaryDirectory() as folder:
        environment = {"PATH": os.environ["PATH"], "HOME": folder, "LC_ALL": "C.UTF-8"}

        def tmux(*words: str) -> str:
            return subprocess.check_output(["tmux", "-u", "-f", "/dev/null", "-S", f"{folder}/socket", *words],
                                           env=environment, encoding="utf-8")

        tmux("set", "-g", "status", "off", ";", "set", "-g", "default-terminal", "screen-256color", ";",
             "set", "-g", "remain-on-exit", "on", ";",
             "new-session", "-d", "-x", str(columns), "-y", str(rows), *command)
        try:
            deadline = time.monotonic() + 60
            while not re.search(r"checks \w+$", tmux("capture-pane", "-p").partition("\n")[0]):
                if time.monotonic() > deadline or tmux("display-message", "-p", "#{pane_dead}") == "1\n":
                    raise SystemExit("top showed no verdict:\n" + tmux("capture-pane", "-p", "-S", "-").strip())
                time.sleep(0.2)
            tmux("send-keys", *keys)
            time.sleep(seconds)
            return tmux("capture-pane", "-p", "-e", "-N")
        finally:
            tmux("kill-server")


def cells_of(screen: str) -> list[list[tuple[str, Style]]]:
    lines: list[list[tuple[str, Style]]] = [[]]
    style = Style()
    for match in re.finditer(r"\x1b\[([\d;]*)m|(.)", screen.removesuffix("\n"), re.DOTALL):
        if match[2] is None:
            style = style.after(match[1])
        elif match[2] == "\n":
            lines.append([])
        else:
            lines[-1].append((match[2], style))
    return lines


def svg_of(screen: str, columns: int) -> str:
    lines = cells_of(screen)
    paths: dict[str, str] = defaultdict(str)
    texts = []
    for row, line in enumerate(lines):
        top, left = row * CELL_HEIGHT, 0
        if any(style.reverse for _, style in line):
            paths["#2a3645"] += f"M0 {top}h{columns * CELL_WIDTH}v{CELL_HEIGHT}H0z"
        for (shape, style), group in itertools.groupby(line, lambda cell: (cell[0] * (cell[0] in SHAPES), cell[1])):
            run = "".join(glyph for glyph, _ in group)
            for x, y, width, height in SHAPES.get(shape, []):
                whole = width + (len(run) - 1) * CELL_WIDTH
                paths[style.fill] += f"M{left + x} {top + y}h{whole}v{height}h-{whole}z"
            # Each phrase has its own place and length, so that the columns hold in any font.
            for phrase in [] if shape else re.finditer(r"\S+(?: \S+)*", run):
                look = ("" if style.fill == FOREGROUND else f' fill="{style.fill}"') + ' class="b"' * style.bold
                texts.append(f'<text x="{left + phrase.start() * CELL_WIDTH}" y="{top + 12}" '
                             f'textLength="{len(phrase[0]) * CELL_WIDTH}"{look}>{html.escape(phrase[0])}</text>')
            left += len(run) * CELL_WIDTH
    width, height = columns * CELL_WIDTH + 2 * MARGIN, len(lines) * CELL_HEIGHT + 2 * MARGIN
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}">',
        "<title>gpuward top on a simulated node</title>",
        "<style>text{font-family:ui-monospace,Menlo,Consolas,'DejaVu Sans Mono',monospace;font-size:13.3px}"
        ".b{font-weight:700}</style>",
        f'<rect width="{width}" height="{height}" rx="8" fill="{BACKGROUND}"/>',
        f'<g transform="translate({MARGIN} {MARGIN})" fill="{FOREGROUND}">',
        *(f'<path fill="{fill}" d="{path}"/>' for fill, path in paths.items()),
        *texts,
        "</g></svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", default=README_SIZE, help="of the terminal, as COLUMNSxROWS")
    parser.add_argument("--key", action="append", default=[], help="a key to press first, by tmux's name for it")
    parser.add_argument("--seconds", type=float, default=5, help="how long to let it run")
    parser.add_argument("program", type=Path)
    parser.add_argument("picture", type=Path)
    parser.add_argument("words", nargs=argparse.REMAINDER, help="gpuward's arguments; by default the README's view")
    given = parser.parse_args()
    columns, rows = map(int, given.size.split("x"))
    screen = capture([str(given.program.resolve()), *(given.words or README_VIEW)], columns, rows, given.key,
                     given.seconds)
    given.picture.write_text(svg_of(screen, columns), encoding="utf-8")


if __name__ == "__main__":
    main()
