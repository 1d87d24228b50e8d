"""How often `diagnose` is right on programs from the CPU profiler, and its time beside `run`."""

import json
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from common import PROGRAM, cost, load_snapshot, print_table, rows

MODES = ("stacks-marks", "stacks", "marks", "bare")
GROWTH = {"leak", "delayed-free"}
ENTRIES = 3_000_000


def is_right(row: dict[str, Any], kind: str | None) -> bool:
    found = {finding["kind"] for finding in row["findings"]}
    return (kind is None or kind in found) and found & GROWTH <= {kind}


def score(folder: Path) -> None:
    recorder = Path(__file__).with_name("diagnose_programs.py")
    subprocess.run([sys.executable, recorder, folder, *MODES], check=True, capture_output=True)
    labels = json.loads((folder / "labels.json").read_text())
    body = []
    for mode in MODES:
        results = rows("diagnose", *(folder / f"{name}.{mode}.json" for name in labels))
        wrong = [name for name, row in zip(labels, results) if not is_right(row, labels[name])]
        body.append((mode, f"{len(labels) - len(wrong)} of {len(labels)}", ", ".join(wrong)))
    print_table(("profiler trace with", "right", "wrong"), body)


def write_long_snapshot(path: Path) -> None:
    """Repeats the last steps of a real recording, which balance and ask the driver for nothing."""
    recording = load_snapshot("resnet50_train")
    history = recording["device_traces"][0]
    starts = [
        index
        for index, entry in enumerate(history)
        if entry["action"] == "alloc" and entry["size"] == 48 * 3 * 224 * 224 * 4
    ]
    begin, end = starts[-3], starts[-1]
    lap = [entry for entry in history[begin:end] if not entry["action"].startswith("segment")]
    laps = [dict(entry) for _ in range(ENTRIES // len(lap)) for entry in lap]
    history[end:end] = laps
    recording["external_annotations"] = []
    path.write_bytes(pickle.dumps(recording))


def time_beside_run(folder: Path) -> None:
    write_long_snapshot(folder / "long.pickle")
    traces = {
        "snapshot, steps not marked": str(folder / "long.pickle"),
        "masked-rewrite": "masked-rewrite,steps:81000",
        "growing-kv-cache (fragmentation)": "growing-kv-cache,steps:20700,token_bytes:512",
        "normalize-inplace (leak)": "normalize-inplace,leak:true,steps:100000,points:1024",
        "random-lifetimes": "random-lifetimes,steps:1500",
    }
    body = []
    for name, trace in traces.items():
        run, diagnose = (cost(PROGRAM, command, trace).seconds for command in ("run", "diagnose"))
        body.append((name, f"{run:.2f} s", f"{diagnose:.2f} s", f"{diagnose / run:.2f}"))
    print_table(("3 million entries", "run", "diagnose", "ratio"), body)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        time_beside_run(Path(folder))
        score(Path(folder))


if __name__ == "__main__":
    main()
