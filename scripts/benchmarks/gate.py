"""How often the regression gate is wrong, over separate runs of `allocrig bench`.

The allocator under test is a plugin, built three ways: as it is, 20% slower, and with one more
segment of 2 MiB. No run is used twice within one line of the table.
"""

import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from common import PROGRAM, ROOT, print_table, rows

TRIALS = int(sys.argv[1]) if len(sys.argv) > 1 else 20
SLOWDOWN = 0.2
TRACE = "gpt2_varlen_train"
PLUGIN = "planted.so"


def build(folder: Path, *definitions: str) -> Path:
    allocators = ROOT / "allocators"
    sources = [Path(__file__).with_name("planted.c"), folder.parent / "tlsf.o"]
    flags = ["-O2", "-fPIC", "-fvisibility=hidden", f"-I{ROOT}/harness/include", f"-I{allocators}"]
    if not sources[1].exists():
        parts = [allocators / "tlsf.c", *allocators.glob("parts/*.c")]
        subprocess.run(["cc", *flags, "-r", *parts, "-o", sources[1]], check=True)
    folder.mkdir(exist_ok=True)
    command = ["cc", *flags, *definitions, "-shared", *map(str, sources), "-o", PLUGIN]
    subprocess.run(command, cwd=folder, check=True)
    return folder


def slowdown(plain: Path, slow: Path) -> float:
    """Measures one build against the other, interleaved in one run."""
    allocators = ["-a", plain / PLUGIN, "-a", slow / PLUGIN]
    medians = []
    for row in rows("bench", TRACE, *allocators, "--benchmark_repetitions=61"):
        pairs = zip(
            row["timing"]["warm"]["samples_ns"], row["timing"]["reference_samples_ns"], strict=False
        )
        medians.append(statistics.median(sample / reference for sample, reference in pairs))
    return float(medians[1] / medians[0] - 1)


def build_slow(folder: Path, plain: Path) -> float:
    """Adjusts the delay until it costs a fifth. Returns what it does cost."""
    delay = 50
    for _ in range(8):
        measured = slowdown(plain, build(folder, f"-DDELAY={delay}"))
        if abs(measured - SLOWDOWN) < 0.015:
            break
        delay = round(delay * min(max(SLOWDOWN / max(measured, 0.01), 0.5), 2))
    return measured


def bench(folder: Path, name: str, *options: str) -> Path:
    command = [str(PROGRAM), "bench", TRACE, "-a", f"./{PLUGIN}", *options, "--json", name]
    subprocess.run(command, cwd=folder, stdout=subprocess.DEVNULL, check=True)
    return folder / name


def compare(old: Path, new: Path, metric: str) -> tuple[bool, float]:
    """Returns whether the gate failed, and the growth that it saw in a metric."""
    command = [str(PROGRAM), "compare", str(old), str(new), "--json", "-"]
    done = subprocess.run(command, capture_output=True, check=False)
    (row,) = json.loads(done.stdout)["results"]
    return done.returncode == 1, row["metrics"][metric]["growth"]


def summarise(name: str, outcomes: list[tuple[bool, float]]) -> list[str]:
    growths = [growth for _, growth in outcomes]
    failures = sum(failed for failed, _ in outcomes)
    return [name, f"{failures} of {len(outcomes)}", f"{min(growths):+.1%} to {max(growths):+.1%}"]


def main(scratch: Path) -> None:
    plain, extra = build(scratch / "plain"), build(scratch / "extra", "-DEXTRA=1")
    slow = scratch / "slow"
    planted = build_slow(slow, plain)
    # All the old runs come first, as baselines do, so that the machine has time to change.
    baselines = [bench(plain, f"old-{trial}.json") for trial in range(TRIALS)]
    same, slower, larger = [], [], []
    for old in baselines:
        same.append(compare(old, bench(plain, "new.json"), "warm_time"))
        slower.append(compare(old, bench(slow, "new.json"), "warm_time"))
        new = bench(extra, "new.json", "--memory-only")
        larger.append(compare(old, new, "peak_reserved_bytes"))
    print_table(
        ["New build", "Gate fails", "Growth seen"],
        [
            summarise("identical", same),
            summarise(f"{planted:.0%} slower", slower),
            summarise("one more 2 MiB segment", larger),
        ],
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
