"""Holds each model against its real allocator, on random traces under random settings.

It takes every Python under the folder that it is given, one for each minor release of PyTorch, and
writes results/differential.md. `scripts/differential` fetches those and runs this.
"""

import argparse
import json
import os
import random
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from common import BUILD, PROGRAM, RMM_PYTHON, ROOT, children_cpu_seconds

RESOURCES = ("pool", "arena", "binning")
TRACES_PER_SETTING = 2000

Choice = Callable[[random.Random], object]


def one_of(*values: object) -> Choice:
    return lambda chance: chance.choice(values)


# The option, the first release that has it, how often it is set, and its values.
TORCH_OPTIONS: list[tuple[str, tuple[int, int], float, Choice]] = [
    ("large_segment_size_mb", (2, 11), 0.25, one_of(12, 16, 20, 24)),
    ("expandable_segments", (2, 1), 0.4, one_of("True")),
    ("max_split_size_mb", (2, 1), 0.35, one_of(25, 28, 32, 48, 128)),
    ("max_non_split_rounding_mb", (2, 6), 0.25, one_of(25, 32, 64)),
    ("roundup_power2_divisions", (2, 1), 0.3, one_of(1, 2, 4, 16, "[2:4,8:1,>:2]", "[4:2,16:8]")),
    ("garbage_collection_threshold", (2, 1), 0.35, one_of(0.1, 0.5, 0.8)),
    ("per_process_memory_fraction", (2, 10), 0.15, one_of(0.01, 0.03, 0.5)),
    ("expandable_segments_reserve", (2, 15), 0.25, one_of("0.06G", "0.2G", "4G", 0.5)),
    ("throw_on_cudamalloc_oom", (2, 12), 0.15, one_of("True")),
]
POOL_OPTIONS: dict[str, Choice] = {
    "initial": one_of("256", "1MiB", "20MiB"),
    "maximum": one_of("64MiB", "200MiB", "3GiB"),
}
RMM_OPTIONS: dict[str, dict[str, Choice]] = {
    "pool": POOL_OPTIONS,
    "arena": {"size": one_of("3MiB", "20MiB", "100000000", "1GiB")},
    "binning": POOL_OPTIONS
    | {"smallest_bin": one_of("256", "4KiB"), "largest_bin": one_of("256KiB", "1MiB")},
}


@dataclass
class Tally:
    settings: int = 0
    traces: int = 0
    events: int = 0
    refusals: int = 0
    differences: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Pair:
    name: str
    model: str
    original: str
    draw_settings: Callable[[random.Random], list[str]]


def version_in(python: Path, shim: str) -> str:
    command = [str(python), str(BUILD / "share/allocrig/shims/build.py"), "find", shim]
    return subprocess.check_output(command, text=True).strip().split("+")[0]


def torch_pair(python: Path) -> Pair:
    version = version_in(python, "torch-native")
    release = tuple(map(int, version.split(".")[:2]))

    def draw(chance: random.Random) -> list[str]:
        drawn = {
            name: value(chance)
            for name, since, odds, value in TORCH_OPTIONS
            if chance.random() < odds and release >= since
        }
        if release < (2, 5) and "expandable_segments" in drawn:
            drawn.pop("max_split_size_mb", None)  # Together they fail an assertion in PyTorch.
        return [f"{name}:{value}" for name, value in drawn.items()]

    model = f"torch,release:{version}"
    return Pair(f"PyTorch {version}", model, f"torch-native,python:{python}", draw)


def rmm_pair(python: Path, resource: str) -> Pair:
    def draw(chance: random.Random) -> list[str]:
        options = RMM_OPTIONS[resource].items()
        return [f"{name}:{value(chance)}" for name, value in options if chance.random() < 0.6]

    name = f"RMM {version_in(python, 'rmm-native')}, {resource}"
    return Pair(name, f"rmm-{resource}", f"rmm-native,python:{python},resource:{resource}", draw)


def hold(pair: Pair, settings: int, traces: int, folder: Path, seed: int = 1) -> Tally:
    """Plays `traces` under each of `settings`, of which the first is the default."""
    chance = random.Random(seed)
    environment = {name: text for name, text in os.environ.items() if "ALLOC_CONF" not in name}
    tally = Tally()
    for number in range(settings):
        drawn = pair.draw_settings(chance) if number else []
        command = [str(PROGRAM), "stress", "-a", ",".join([pair.model, *drawn])]
        command += ["--against", ",".join([pair.original, *drawn]), "--cases", str(traces)]
        command += ["--seed", str(chance.getrandbits(32)), "-o", str(folder), "--json", "-"]
        done = subprocess.run(command, capture_output=True, text=True, env=environment, check=False)
        if not done.stdout:
            raise RuntimeError(f"{pair.name}, {drawn}: {done.stderr}")
        row = json.loads(done.stdout)["results"][0]
        tally.settings += 1
        tally.traces += row["cases"]
        tally.events += row["events"]
        tally.refusals += row["refused_requests"]
        if row["finding"]:
            tally.differences.append("{message}: {command}".format(**row["finding"]))
    return tally


def report(pairs: list[Pair], tallies: list[Tally], seed: int) -> str:
    lines = [
        "# Models against the real allocators",
        "",
        f"Written by `scripts/differential`, with seed {seed}, on `sim`. Each trace must give the",
        "same address or refusal for every request, and the same reserved bytes after every event.",
        "A difference ends the traces of its settings. [The method](../docs/differential.md).",
        "",
        "| Real allocator | Settings | Traces | Events | Refusals | Differences |",
        "|---|--:|--:|--:|--:|--:|",
    ]
    for pair, tally in zip(pairs, tallies, strict=True):
        counts = [tally.settings, tally.traces, tally.events, tally.refusals]
        cells = [pair.name, *(f"{count:,}" for count in counts), str(len(tally.differences))]
        lines.append("| " + " | ".join(cells) + " |")
    return "\n".join(lines) + "\n"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("releases", type=Path, help="holds 2.1/bin/python, and so on")
    parser.add_argument("--traces", type=int, default=100_000, help="for each real allocator")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--output", type=Path, default=ROOT / "results/differential.md")
    arguments = parser.parse_args()
    pythons = arguments.releases.absolute().glob("2.*/bin/python")
    pairs = [torch_pair(each) for each in sorted(pythons, key=lambda p: int(p.parts[-3][2:]))]
    pairs += [rmm_pair(RMM_PYTHON, resource) for resource in RESOURCES]
    settings = -(-arguments.traces // TRACES_PER_SETTING)
    findings = BUILD / "differences"
    findings.mkdir(exist_ok=True)

    def run(pair: Pair) -> Tally:
        tally = hold(pair, settings, TRACES_PER_SETTING, findings, arguments.seed)
        print(f"{pair.name}: {tally.traces:,} traces", *tally.differences, sep="\n  ", flush=True)
        return tally

    with ThreadPoolExecutor(os.cpu_count()) as workers:
        tallies = list(workers.map(run, pairs))
    arguments.output.write_text(report(pairs, tallies, arguments.seed))
    print(f"{arguments.output}, in {children_cpu_seconds():.0f} s of CPU")
    return any(tally.differences for tally in tallies)


if __name__ == "__main__":
    sys.exit(main())
