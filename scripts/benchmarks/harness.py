"""The harness's own cost: `null` against PyTorch's allocator, on the same requests."""

import statistics

from common import REAL_MODELS, TORCH_NATIVE, print_table, rows, snapshot


def rates(program: str) -> list[float]:
    """Returns the events per second of each, from one run in which they take turns."""
    results = rows(
        "bench", snapshot(program), "-a", "null", "-a", TORCH_NATIVE, "--benchmark_repetitions=7"
    )
    return [row["throughput"]["events_per_second"] for row in results]


def main() -> None:
    measured = {program: rates(program) for program in REAL_MODELS}
    body = [
        [program, f"{ours / 1e6:.0f}", f"{theirs / 1e6:.1f}", f"{ours / theirs:.0f}x"]
        for program, (ours, theirs) in measured.items()
    ]
    mean = statistics.geometric_mean(ours / theirs for ours, theirs in measured.values())
    print_table(
        ["Recording", "null, M events/s", "PyTorch, M events/s", "Ratio"],
        [*body, ["geometric mean", "", "", f"{mean:.0f}x"]],
    )


if __name__ == "__main__":
    main()
