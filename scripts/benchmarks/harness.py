"""The harness's own cost: `null` against the std::set best-fit baseline, on the same requests."""

import statistics
import tempfile
from pathlib import Path

from common import REAL_MODELS, baseline_rate, load_snapshot, print_table, requests_csv, rows

ROUNDS = 5


def rates(program: str, folder: Path) -> tuple[float, float]:
    """Returns the median events per second of each, from runs that take turns."""
    requests = requests_csv(load_snapshot(program))
    path = folder / f"{program}.csv"
    path.write_text(requests)
    ours, theirs = [], []
    for _ in range(ROUNDS):
        (row,) = rows("bench", path, "-a", "null", "--benchmark_repetitions=7")
        ours.append(row["throughput"]["events_per_second"])
        theirs.append(baseline_rate(requests))
    return statistics.median(ours), statistics.median(theirs)


def main(folder: Path) -> None:
    measured = {program: rates(program, folder) for program in REAL_MODELS}
    body = [
        [program, f"{ours / 1e6:.0f}", f"{theirs / 1e6:.1f}", f"{ours / theirs:.1f}x"]
        for program, (ours, theirs) in measured.items()
    ]
    mean = statistics.geometric_mean(ours / theirs for ours, theirs in measured.values())
    print_table(
        ["Recording", "null, M events/s", "Baseline, M events/s", "Ratio"],
        [*body, ["geometric mean", "", "", f"{mean:.1f}x"]],
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
