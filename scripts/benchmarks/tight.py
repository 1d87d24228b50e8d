"""Prints what `tight` wastes beside PyTorch's best settings, and what it moves.

Traces named on the command line get a table of their own.
"""

import csv
import sys
from collections.abc import Sequence

from common import (
    MIB,
    REAL_MODELS,
    RECORDINGS,
    print_table,
    rows,
    snapshot,
)


def best_measured_bytes(program: str) -> int:
    """The least that any uncapped setting reserved on a real GPU, cudaMallocAsync included."""
    runs = csv.DictReader((RECORDINGS / "measured.csv").read_text().splitlines())
    return min(
        int(run["peak_reserved_bytes"])
        for run in runs
        if run["program"] == program and not run["limit_bytes"]
    )


def print_waste(title: str, traces: Sequence[object], measured: bool = False) -> None:
    """Waste is peak reserved less peak requested."""
    names = []
    body = []
    for trace in traces:
        default, tight = rows("run", trace, "-a", "torch", "-a", "tight")
        if measured:
            best_bytes = best_measured_bytes(tight["trace"])
        else:
            (tuned,) = rows("tune", trace)
            best_bytes = tuned["best"]["peak_reserved_bytes"]
        requested_bytes = tight["peak_requested_bytes"]
        reserved = (default["peak_reserved_bytes"], best_bytes, tight["peak_reserved_bytes"])
        sizes = [requested_bytes, *(each - requested_bytes for each in reserved)]
        names.append(f"`{tight['trace']}`")
        body.append(
            [*(size / MIB for size in sizes), tight["allocations"], tight["driver"]["page_moves"]]
        )
    totals = [sum(column) for column in zip(*body, strict=True)]
    best = "Best measured" if measured else "`tune`'s best"
    print_table(
        [
            title,
            "Peak requested, MiB",
            "Default's waste",
            best,
            "`tight`",
            "Allocations",
            "Page moves",
        ],
        (
            [name, *(f"{figure:,.0f}" for figure in figures)]
            for name, figures in zip([*names, "**Total**"], [*body, totals], strict=True)
        ),
    )


def main() -> None:
    default_runs = sorted(
        path.name.split(".")[0]
        for path in RECORDINGS.glob("snapshots/*")
        if len(path.suffixes) == 2
    )
    print_waste("Real models", [snapshot(name) for name in REAL_MODELS], measured=True)
    print_waste(
        "Other recordings", [snapshot(name) for name in default_runs if name not in REAL_MODELS]
    )
    patterns = [row for row in rows("list") if row["category"] == "pattern"]
    print_waste("Reported", [row["name"] for row in patterns if row["kind"] != "synthetic"])
    print_waste("Synthetic", [row["name"] for row in patterns if row["kind"] == "synthetic"])
    if sys.argv[1:]:
        print_waste("Your traces", sys.argv[1:])


if __name__ == "__main__":
    main()
