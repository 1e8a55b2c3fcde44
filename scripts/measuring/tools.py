"""Timing calls and whole processes, and running KenLM's programs."""

import compileall
import os
import platform
import shutil
import sqlite3
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from xopen import xopen

import ngramdb

NGRAMDB = [sys.executable, "-m", "ngramdb"]


class Run(NamedTuple):
    seconds: float
    peak_bytes: int


def prepare() -> str:
    """Compile bytecode as an install would, and describe the machine."""
    compileall.compile_dir(Path(ngramdb.__file__).parent, quiet=1)
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    return (
        f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}, "
        f"SQLite {sqlite3.sqlite_version}"
    )


# A child inherits its parent's peak memory, so a small process in between starts and times it.
_LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def process(*command: object) -> Run:
    os.sync()  # So that no run pays for the one before it.
    launcher = [sys.executable, "-S", "-c", _LAUNCHER, *map(str, command)]
    result = subprocess.run(launcher, capture_output=True, text=True)
    if result.returncode:
        sys.exit(f"{command} failed:\n{result.stderr}")
    seconds, peak = result.stdout.split()
    return Run(float(seconds), int(peak) * (1 if sys.platform == "darwin" else 1024))


def seconds(call: Callable[[], object], repeats: int = 1) -> float:
    """The best of several."""
    return min(each(lambda _: call(), range(repeats)))


def each(call: Callable, arguments: Iterable) -> list[float]:
    times = []
    for argument in arguments:
        start = time.perf_counter()
        call(argument)
        times.append(time.perf_counter() - start)
    return times


def unpacked(paths: Sequence[Path], target: Path) -> Path:
    """Both sides read the same plain file."""
    with open(target, "wb") as joined:
        for path in paths:
            with xopen(path, "rb") as part:
                shutil.copyfileobj(part, joined)
    return target


def kenlm_program(name: str) -> Path:
    if not (path := Path(os.environ.get("KENLM_BIN", "."), name).resolve()).is_file():
        sys.exit(f"set KENLM_BIN to the folder that holds KenLM's {name}")
    return path


def kenlm_rebuild(text: Path, order: int, memory: str) -> tuple[Run, Run]:
    """`lmplz` and `build_binary`, which leave their files beside the text."""
    arpa, binary = text.with_suffix(".arpa"), text.with_suffix(".bin")
    options = ["-o", order, "-S", memory, "-T", text.parent, "--discount_fallback"]
    estimating = process(kenlm_program("lmplz"), *options, "--text", text, "--arpa", arpa)
    return estimating, process(kenlm_program("build_binary"), arpa, binary)


def duration(time: float) -> str:
    scale, unit = (1, "s") if time >= 1 else (1e3, "ms") if time >= 1e-3 else (1e6, "µs")
    if time < 1e-6:
        scale, unit = 1e9, "ns"
    return f"{time * scale:.3g} {unit}" if time < 999 else f"{time:.0f} s"


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_faster(row: object, work: str, order: int, ours: float, peer: float) -> None:
    ratio = f"{peer / ours:,.0f}" if peer > 100 * ours else f"{peer / ours:.3g}"
    print_row(row, work, order, duration(ours), duration(peer), f"{ratio}x as fast")


def print_slower(row: object, work: str, order: int, ours: float, peer: float) -> None:
    print_row(row, work, order, duration(ours), duration(peer), f"{ours / peer:.2f}x the time")


def print_header(*titles: str) -> None:
    print()
    print_row(*titles)
    print_row(*["---"] * len(titles))
