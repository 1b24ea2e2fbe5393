"""Runs each fuzz target of tests/fuzz for a while, and says which ones found a fault."""
import argparse
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

TOP = Path(__file__).resolve().parent.parent
TARGETS = sorted(path.stem for path in (TOP / "tests/fuzz").glob("*.cpp"))
CODE = {".cpp", ".hpp"}


def files_for(target: str) -> list[Path]:
    lines = (line.split() for line in (TOP / "tests/fuzz/sources.txt").read_text().splitlines())
    return [path for words in lines if words[0] == target for path in sorted(TOP.glob(words[1])) if path.is_file()]


def seed(target: str, corpus: Path) -> None:
    corpus.mkdir(parents=True, exist_ok=True)
    for path in files_for(target):
        if path.suffix not in CODE:
            shutil.copyfile(path, corpus / path.name)
    own = TOP / "tests/fuzz/seeds" / f"{target}.txt"
    for number, text in enumerate(own.read_bytes().rstrip().split(b"\n%%\n") if own.exists() else []):
        (corpus / f"seed-{number}").write_bytes(text.decode("unicode_escape").encode("latin-1"))


def dictionary(target: str) -> str:
    """The words that the target's parsers look for, and numbers at the edges of their types."""
    code = "".join(path.read_text() for path in files_for(target) if path.suffix in CODE)
    words = set(re.findall(r'"((?:[^"\\\n]|\\.)*)"', re.sub(r"#include.*", "", code)))
    words = {word for word in words if 0 < len(word) < 64 and word.isascii() and not set(word) & set("\\{")}
    words |= {f'\\"{word}\\":' for word in words if word.isidentifier() and len(word) < 60}
    words |= {"-1", "1e308", "1e-308", r"\\u001b", *(str(2**bits - 1) for bits in (31, 32, 63, 64))}
    return "".join(f'"{word}"\n' for word in sorted(words))


def cpu_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def survives(program: Path, target: str, seconds: int, timeout: int) -> bool:
    corpus = program.parent / "corpus" / target
    seed(target, corpus)
    words = program.parent / f"{target}.dict"
    words.write_text(dictionary(target))
    log = program.parent / f"{target}.log"
    command = [str(program), str(corpus), f"-timeout={timeout}", "-max_len=8192", "-print_final_stats=1",
               f"-dict={words}", f"-artifact_prefix={program.parent}/{target}-"]
    with log.open("w") as output, subprocess.Popen(command, env={**os.environ, "GPUWARD_FUZZ_TARGET": target},
                                                   stdout=output, stderr=output) as fuzzer:
        # By CPU time, so that a busy machine does not shorten the run.
        while fuzzer.poll() is None and cpu_seconds(fuzzer.pid) < seconds:
            time.sleep(1)
        fuzzer.send_signal(signal.SIGUSR1)  # libFuzzer's request to end after the current input
    inputs = re.findall(r"number_of_executed_units: *(\d+)", log.read_text(errors="replace")) or ["unknown"]
    print(f"{target:20}{inputs[-1]:>12} inputs  {f'FAULT, see {log}' if fuzzer.returncode else 'no fault'}", flush=True)
    return fuzzer.returncode == 0


def main() -> int:
    cli = argparse.ArgumentParser(description=__doc__)
    cli.add_argument("program", type=Path)
    cli.add_argument("targets", nargs="*", help=f"of {', '.join(TARGETS)}; all by default")
    cli.add_argument("--seconds", type=int, default=300, help="of CPU time for each target (300)")
    cli.add_argument("--timeout", type=int, default=20, help="seconds after which one input counts as a hang (20)")
    cli.add_argument("--jobs", type=int, default=os.cpu_count())
    options = cli.parse_intermixed_args()
    with ThreadPoolExecutor(options.jobs) as pool:
        results = pool.map(lambda target: survives(options.program, target, options.seconds, options.timeout),
                           options.targets or TARGETS)
        return 0 if all(list(results)) else 1


if __name__ == "__main__":
    sys.exit(main())
