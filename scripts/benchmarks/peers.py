"""Each model, and `tight`, against the real allocator, side by side in one run of `bench`."""

from statistics import geometric_mean

from common import PYTORCH, REAL_MODELS, RMM_PYTHON, TORCH_NATIVE, print_table, rows, snapshot
from differential import version_in

NEWEST = version_in(PYTORCH / "newest/bin/python", "torch-native")
OLDER_TORCH = f"torch-native,python:{PYTORCH}/2.11/bin/python"
RMM = f"rmm-native,python:{RMM_PYTHON},resource:"
# Ours, the real one, and its name in the table.
PAIRS = [
    (f"torch,release:{NEWEST}", TORCH_NATIVE, f"PyTorch {NEWEST}"),
    ("torch,release:2.11", OLDER_TORCH, "PyTorch 2.11"),
    ("tight", TORCH_NATIVE, f"PyTorch {NEWEST}"),
    ("tight", OLDER_TORCH, "PyTorch 2.11"),
    *((f"rmm-{each}", RMM + each, f"RMM's {each}") for each in ("pool", "arena", "binning")),
]


def warm_ns(program: str) -> dict[str, float]:
    names = dict.fromkeys(name for pair in PAIRS for name in pair[:2])
    choices = [word for name in names for word in ("-a", name)]
    results = rows("bench", snapshot(program), *choices, "--benchmark_repetitions=7")
    return {row["allocator"]: 1e9 / row["throughput"]["events_per_second"] for row in results}


def main() -> None:
    measured = [warm_ns(program) for program in REAL_MODELS]
    body = []
    for ours, theirs, name in PAIRS:
        ratios = [times[theirs] / times[ours] for times in measured]
        means = [geometric_mean(times[side] for times in measured) for side in (ours, theirs)]
        cells = [f"**{geometric_mean(ratios):.1f}x**", *(f"{ns:.1f}" for ns in means)]
        body.append([f"`{ours}`", name, *cells, *(f"{ratio:.1f}" for ratio in ratios)])
    header = ["Ours", "Real", "Geometric mean", "Ours, ns per event", "Real, ns per event"]
    print_table([*header, *(f"`{program}`" for program in REAL_MODELS)], body)


if __name__ == "__main__":
    main()
