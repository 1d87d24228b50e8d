"""The speed of replay with every check on, against PyTorch's allocator with none."""

import resource
import tempfile
from pathlib import Path

from common import (
    REAL_MODELS,
    TORCH_NATIVE,
    load_snapshot,
    print_table,
    requests_csv,
    rows,
    snapshot,
)

EVENTS = 4_000_000
ALLOCATORS = ("torch", "torch,expandable_segments:True", "tight", "tlsf")
# `run --check` plays a trace twice under the checker.
CHECKED_PASSES = 2


def cpu_seconds(*arguments: object, repeats: int = 2) -> float:
    """Returns the least processor time of a few runs of allocrig, its children included."""

    def used() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    def once() -> float:
        before = used()
        rows(*arguments)
        return used() - before

    return min(once() for _ in range(repeats))


def repeated(requests: str) -> list[str]:
    """Returns the requests, with all that they leave live freed, as often as fits in 1M events."""
    lines = requests.splitlines()[1:]
    freed = {line.split(",")[1] for line in lines if line.startswith("free")}
    blocks = [line.split(",")[1] for line in lines if line.startswith("alloc")]
    lines += [f"free,{block}," for block in blocks if block not in freed]
    return lines * (1_000_000 // len(lines) + 1)


def checked_rate(requests: str, allocator: str, folder: Path) -> float:
    lines = repeated(requests)
    trace = folder / "trace.csv"
    trace.write_text("\n".join(["op,id,bytes", *lines, ""]))
    run = ("run", trace, "-a", allocator)
    return CHECKED_PASSES * len(lines) / (cpu_seconds(*run, "--check") - cpu_seconds(*run))


def real_rate(program: str) -> float:
    (row,) = rows("bench", snapshot(program), "-a", TORCH_NATIVE, "--benchmark_repetitions=3")
    return float(row["throughput"]["events_per_second"])


def millions(rate: float) -> str:
    return f"{rate / 1e6:.1f} M/s"


def main(folder: Path) -> None:
    baselines, body = [], []
    for program in REAL_MODELS:
        requests = requests_csv(load_snapshot(program))
        baseline = real_rate(program)
        rates = [checked_rate(requests, allocator, folder) for allocator in ("torch", "tight")]
        baselines.append(baseline)
        cells = [f"{millions(rate)} ({rate / baseline:.2f}x)" for rate in rates]
        body.append([program, millions(baseline), *cells])
    print_table(["Trace", "PyTorch, unchecked", "`torch`, checked", "`tight`, checked"], body)

    median = sorted(baselines)[len(baselines) // 2]
    body = []
    for allocator in ALLOCATORS:
        stress = ("stress", "-a", allocator, "--events", EVENTS, "-o", folder)
        rate = EVENTS / cpu_seconds(*stress)
        body.append([f"`{allocator}`", millions(rate), f"{rate / median:.2f}"])
    print_table(["`stress`, end to end", "Speed", "Ratio to PyTorch's median"], body)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
