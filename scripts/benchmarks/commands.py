"""The time and memory of every command, on inputs of several sizes and awkward shapes."""

import os
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from common import BUILD, MIB, PROGRAM, cost, print_table, snapshot
from replay import million_live_blocks, write_long_snapshot

SLOW_SECONDS = 0.5
# TRACE stands for the input. Outputs go to the scratch folder.
COMMANDS = {
    "info": "info TRACE",
    "run": "run TRACE -a torch --json run.json",
    "run -a all": "run TRACE -a all --json all.json",
    "run --check": "run TRACE -a torch --check",
    "run --export": "run TRACE -a torch --export export.pickle",
    "verify": "verify export.pickle",
    "diagnose": "diagnose TRACE",
    "tune": "tune TRACE",
    "report": "report TRACE -o report.html",
    "convert": "convert TRACE -o trace.rig",
    "bench": "bench TRACE -a torch --json bench.json",
    "compare": "compare all.json all.json",
}
FROM_PYTHON = ("run", "diagnose", "tune")


def many_streams() -> Iterator[str]:
    """Each of 4,000 streams has a late free waiting at all times."""
    for number in range(100_000):
        yield f"alloc,{number},{4096 << number % 10},{number % 4000},"
        yield f"free_late,{number},,{(number + 1) % 4000},"
        if number >= 4000:
            yield f"complete,{number - 4000},,,"


def many_stacks() -> Iterator[str]:
    for number in range(100_000):
        yield f"alloc,{number},{4096 << number % 10},,layer{number}.py:{number}:f|train.py:1:main"
        if number >= 100:
            yield f"free,{number - 100},,,"


def growing_sizes() -> Iterator[str]:
    for number in range(100_000):
        yield f"alloc,{number},{MIB + 65536 * number},,"
        if number:
            yield f"free,{number - 1},,,"


def written(name: str, lines: Iterable[str]) -> Path:
    Path(name).write_text("\n".join(lines) + "\n")
    return Path(name)


def make_inputs() -> dict[str, Path]:
    header = "op,id,bytes,stream,stack"
    return {
        "10 events": snapshot("scoped_temp"),
        "22,000 events": snapshot("gpt2_varlen_train"),
        "220,000 events": write_long_snapshot(Path("long.pickle"), entries=330_000),
        "A million live": written("crowded.csv", [million_live_blocks()]),
        "4,000 streams": written("streams.csv", [header, *many_streams()]),
        "100,000 stacks": written("stacks.csv", [header, *many_stacks()]),
        "Sizes only grow": written("growing.csv", [header, *growing_sizes()]),
    }


def cell(*command: object) -> str:
    took = cost(*command, repeats=1)
    if took.seconds < SLOW_SECONDS:
        took = cost(*command)
    return f"{took.seconds:.3f} s, {took.peak_bytes // MIB} MiB"


def main() -> None:
    os.environ["PYTHONPATH"] = str(BUILD / "python")
    inputs = make_inputs()
    cells: dict[str, list[str]] = {}
    for trace in inputs.values():
        for name, command in COMMANDS.items():
            arguments = [trace if word == "TRACE" else word for word in command.split()]
            cells.setdefault(f"`{name}`", []).append(cell(PROGRAM, *arguments))
        for name in FROM_PYTHON:
            script = f"import allocrig, sys; allocrig.{name}(sys.argv[1])"
            cells.setdefault(f"`allocrig.{name}()`", []).append(
                cell(sys.executable, "-c", script, trace)
            )
    print_table(["Command", *inputs], ([name, *row] for name, row in cells.items()))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        main()
