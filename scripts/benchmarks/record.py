"""How much `allocrig record` and heaptrack slow allocation-heavy programs down.

Times are for the whole command, until the trace is on disk. heaptrack takes a stack for each
allocation, and allocrig takes none.
"""

import os
import sys
import tempfile
from pathlib import Path

from common import PROGRAM, ROOT, cost, print_table, rows

SQL = """
PRAGMA temp_store = memory;
CREATE TABLE t (name TEXT);
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 200000)
INSERT INTO t SELECT printf('%d and %x', i * 7919 % 100003, i) FROM n;
SELECT count(DISTINCT upper(name) || hex(name)) FROM t;
"""
PYTHON = "for _ in range(10): d = {str(i): [i] for i in range(40000)}"
THREADED_SOURCE = ROOT / "tests" / "programs" / "recorded_program.c"


def compare(name: str, command: list[object], folder: Path) -> list[str]:
    trace = folder / "out.rig"
    alone = cost(*command).seconds
    ours = cost(PROGRAM, "record", "-o", trace, "--", *command).seconds
    theirs = cost("heaptrack", "-o", folder / "heaptrack", *command, repeats=2).seconds
    return [
        name,
        f"{rows('info', trace)[0]['allocations']:,}",
        f"{alone:.2f} s",
        f"{ours / alone:.2f}x",
        f"{theirs / alone:.2f}x",
        f"{(ours - alone) / (theirs - alone):.0%}",
    ]


def main() -> None:
    os.environ["PYTHONMALLOC"] = "malloc"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        threaded = folder / "threaded"
        cost("cc", "-O2", "-fno-builtin", THREADED_SOURCE, "-o", threaded, repeats=1)
        programs: dict[str, list[object]] = {
            "sqlite3": ["sqlite3", ":memory:", SQL],
            "CPython on malloc": [sys.executable, "-c", PYTHON],
            "4 threads that only allocate": [threaded, "threads", 250_000],
        }
        print_table(
            [
                "program",
                "allocations",
                "alone",
                "allocrig (no stacks)",
                "heaptrack (stacks)",
                "allocrig's added time / heaptrack's",
            ],
            (compare(title, command, folder) for title, command in programs.items()),
        )


if __name__ == "__main__":
    main()
