"""Predicts each measured run from its program's default snapshot, and prints how close it gets."""

import csv
from collections import defaultdict
from dataclasses import dataclass

from common import RECORDINGS, print_table, rows, snapshot


@dataclass(frozen=True)
class Prediction:
    program: str
    setting: str
    error: float  # Of peak reserved, as a share of the measured peak.
    verdict_right: bool  # Out of memory, or not.


def predictions() -> list[Prediction]:
    """All runs but those of the driver's own pool, and the one whose history starts late."""
    results = []
    for run in csv.DictReader((RECORDINGS / "measured.csv").read_text().splitlines()):
        if run["setting"] == "async" or run["program"] == "gpt2_started_late":
            continue
        cap = ["--limit", run["limit_bytes"]] if run["limit_bytes"] else []
        (row,) = rows("run", snapshot(run["program"]), "-a", "torch," + run["conf"], *cap)
        error = abs(row["peak_reserved_bytes"] / int(run["peak_reserved_bytes"]) - 1)
        right = (row["oom"] is not None) == (run["out_of_memory"] == "1")
        results.append(Prediction(run["program"], run["setting"], error, right))
    return results


def summary(name: str, group: list[Prediction]) -> list[object]:
    return [
        name,
        len(group),
        sum(p.error == 0 for p in group),
        sum(p.error <= 0.02 for p in group),
        f"{max(p.error for p in group):.1%}",
        sum(p.verdict_right for p in group),
    ]


def main() -> None:
    everything = predictions()
    side_stream = [p for p in everything if p.program == "side_stream_prefetch"]
    one_stream = [p for p in everything if p not in side_stream]
    by_setting = defaultdict(list)
    for prediction in one_stream:
        by_setting[prediction.setting].append(prediction)
    print_table(
        ["Setting", "Runs", "Exact", "Within 2%", "Worst error", "Verdicts right"],
        [
            *(summary(f"`{name}`", group) for name, group in by_setting.items()),
            summary("**All with one stream**", one_stream),
            summary("`side_stream_prefetch`", side_stream),
        ],
    )


if __name__ == "__main__":
    main()
