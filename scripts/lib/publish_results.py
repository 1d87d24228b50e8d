"""Copies the suites' results to a folder, one row to a line, and writes their tables beside them.

Usage: publish_results.py FROM_FOLDER TO_FOLDER
"""

import json
import statistics
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

Row = dict[str, Any]
MIB = 1 << 20

PAGE = """\
# Results

`scripts/baselines renew` makes this page and the result files. `scripts/baselines check`, which
CI runs, fails if a row of the first two now takes more memory.
[docs/bench.md](../docs/bench.md) has the method.

| File | Holds |
|---|---|
| `quick.json` | `allocrig bench --suite quick` |
| `full.json` | `allocrig bench --suite full` |
| `native.json` | `allocrig bench --suite native` |
| [`differential.md`](differential.md) | The models against the real allocators |
| `schema.json` | The JSON Schema of every command's output |

Memory on `sim` and `metal` is the same on every machine. The timings are from
{host}.
They are those of the code here: a model's speed is not the original's.

## The quick suite

{quick}

## Policies on all recordings

These run on `sim`. One that takes a fixed share of the device at the start, as its original does,
shows that as waste. A recording that ran out of memory is replayed within the memory that it had.

{full}

## Native allocators on all recordings

These run on `cpu,touch:false`, so reserved bytes are mapped ones, resident or not: see
[docs/targets.md](../docs/targets.md#native-allocators). Their figures depend on the machine, and
are not part of the gate.

{native}
"""

COMPARISON = """\
The medians are over the {common} of {total} recordings that every allocator here completes.

{summary}

Peak reserved MiB; OOM is out of memory.

{peaks}"""


def table(header: Sequence[str], body: Iterable[Sequence[str]], names: int = 1) -> str:
    rule = ["---"] * names + ["--:"] * (len(header) - names)
    return "\n".join("| " + " | ".join(cells) + " |" for cells in [header, rule, *body])


def completed(row: Row) -> bool:
    return not row["oom"] and not row.get("crash")


def reserved(row: Row) -> str:
    if completed(row):
        return f"{row['peak_reserved_bytes'] / MIB:,.0f}"
    return "OOM" if row["oom"] else "crash"


def quick_table(rows: list[Row]) -> str:
    header = ["Trace", "Target", "Allocator", "Peak live MiB", "Peak reserved MiB", "Waste"]
    body = [
        [
            f"`{row['trace']}`",
            row["target"] + (" (simulated)" if row["simulated"] else ""),
            f"`{row['allocator']}`",
            f"{row['peak_live_bytes'] / MIB:,.1f}",
            reserved(row),
            f"{row['fragmentation']['waste']:.1%}",
            f"{row['throughput']['events_per_second'] / 1e6:.1f}",
        ]
        for row in rows
    ]
    return table([*header, "M events/s"], body, names=3)


def summary_line(rows: list[Row], common: set[str]) -> list[str]:
    shared = [row for row in rows if row["trace"] in common]
    waste = statistics.median(row["fragmentation"]["waste"] for row in shared)
    rate = statistics.median(row["throughput"]["events_per_second"] for row in shared)
    names = [f"`{rows[0]['allocator']}`", rows[0]["kind"]]
    done = sum(map(completed, rows))
    return [*names, str(done), f"{waste:.1%}", f"{rate / 1e6:.1f}"]


def grouped(rows: list[Row], key: str) -> dict[str, list[Row]]:
    groups: dict[str, list[Row]] = {}
    for row in rows:
        groups.setdefault(row[key], []).append(row)
    return groups


def comparison(document: Row) -> str:
    by_trace = grouped(document["results"], "trace")
    by_allocator = grouped(document["results"], "allocator")
    common = {trace for trace, rows in by_trace.items() if all(map(completed, rows))}
    summary = table(
        ["Allocator", "Kind", "Completes", "Median waste", "M events/s"],
        (summary_line(rows, common) for rows in by_allocator.values()),
        names=2,
    )
    peaks = table(
        ["Recording", "Live", *(f"`{name}`" for name in by_allocator)],
        (
            [
                trace,
                f"{max(row['peak_live_bytes'] or 0 for row in rows) / MIB:,.0f}",
                *map(reserved, rows),
            ]
            for trace, rows in by_trace.items()
        ),
    )
    return COMPARISON.format(common=len(common), total=len(by_trace), summary=summary, peaks=peaks)


def page(quick: Row, full: Row, native: Row) -> str:
    host = "{cores} cores of {processor} ({system}, {architecture})"
    return PAGE.format(
        host=host.format(**full["context"]["host"]),
        quick=quick_table(quick["results"]),
        full=comparison(full),
        native=comparison(native),
    )


def one_row_to_a_line(document: Row) -> str:
    head = json.dumps({key: value for key, value in document.items() if key != "results"})
    lines = ",\n".join(json.dumps(row, separators=(",", ":")) for row in document["results"])
    return f'{head[:-1]}, "results": [\n{lines}\n]}}\n'


def main(source: Path, destination: Path) -> None:
    documents = {}
    for suite in ("quick", "full", "native"):
        documents[suite] = json.loads((source / f"{suite}.json").read_text())
        (destination / f"{suite}.json").write_text(one_row_to_a_line(documents[suite]))
    (destination / "README.md").write_text(page(**documents))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
