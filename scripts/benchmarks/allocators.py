"""Times every policy against PyTorch's allocator, and prints what each one wastes."""

from collections.abc import Callable
from dataclasses import dataclass
from statistics import geometric_mean, mean

from common import REAL_MODELS, TORCH_NATIVE, print_table, rows, snapshot

POLICIES = (
    "torch",
    "torch,expandable_segments:True",
    "tight",
    "bfc",
    "bfc,preallocate:false",
    "rmm-pool",
    "rmm-arena",
    "rmm-binning",
    "mps",
    "mps,design:classic",
    "tlsf",
    "buddy",
    "direct",
)
ROUNDS = 7


@dataclass(frozen=True)
class Figures:
    events_per_second: float
    speedup: float
    waste: float


def measure(program: str) -> dict[str, Figures]:
    """Takes the best of a few rounds for the policies and PyTorch alike, turn by turn."""
    choices = [word for policy in (TORCH_NATIVE, *POLICIES) for word in ("-a", policy)]
    baseline = 0.0
    rounds = []
    for _ in range(ROUNDS):
        real, *ours = rows("run", snapshot(program), *choices)
        baseline = max(baseline, real["throughput"]["events_per_second"])
        rounds.append(ours)
    figures = {}
    for policy, results in zip(POLICIES, zip(*rounds, strict=True), strict=True):
        rate = max(result["throughput"]["events_per_second"] for result in results)
        figures[policy] = Figures(rate, rate / baseline, results[0]["fragmentation"]["waste"])
    return figures


def main() -> None:
    measured = [measure(program) for program in REAL_MODELS]

    def table(last_columns: list[str], cells: Callable[[list[Figures]], list[str]]) -> None:
        print_table(
            ["Allocator", *(f"`{program}`" for program in REAL_MODELS), *last_columns],
            ([f"`{policy}`", *cells([each[policy] for each in measured])] for policy in POLICIES),
        )

    print("Events per second, as a multiple of PyTorch's:\n")
    table(
        ["Geometric mean", "ns per event"],
        lambda row: [
            *(f"{each.speedup:.1f}" for each in row),
            f"{geometric_mean(each.speedup for each in row):.1f}",
            f"{1e9 / geometric_mean(each.events_per_second for each in row):.1f}",
        ],
    )
    print("Waste:\n")
    table(
        ["Mean"],
        lambda row: [
            *(f"{each.waste:.1%}" for each in row),
            f"{mean(each.waste for each in row):.1%}",
        ],
    )


if __name__ == "__main__":
    main()
