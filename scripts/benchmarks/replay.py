"""The speed of `torch` with a million blocks live, and of a whole run against pickle.load."""

import pickle
import random
import sys
import tempfile
from pathlib import Path
from typing import Any

from common import (
    MIB,
    PROGRAM,
    TORCH_NATIVE,
    cost,
    load_snapshot,
    print_table,
    rows,
)

# Leaving at once spares Python the time of freeing it all.
PICKLE_LOAD = "import os, pickle, sys; kept = pickle.load(open(sys.argv[1], 'rb')); os._exit(0)"


def million_live_blocks() -> str:
    """A million blocks of mixed sizes, of which a random one is then replaced, again and again."""
    chance = random.Random(0)
    live = list(range(1_000_000))
    lines = ["op,id,bytes", *(f"alloc,{n},{chance.randint(1, 65536)}" for n in live)]
    for number in range(1_000_000, 1_300_000):
        place = chance.randrange(len(live))
        lines += [f"free,{live[place]},", f"alloc,{number},{chance.randint(1, 65536)}"]
        live[place] = number
    return "\n".join(lines) + "\n"


def replay_speed(folder: Path) -> None:
    crowded = folder / "crowded.csv"
    crowded.write_text(million_live_blocks())
    results = rows("run", crowded, "-a", "torch", "-a", TORCH_NATIVE)
    ours, theirs = (1e9 / row["throughput"]["events_per_second"] for row in results)
    print_table(
        ["Trace", "`torch`, ns per event", "PyTorch, ns per event", "Ratio"],
        [["a million blocks live", f"{ours:.0f}", f"{theirs:.0f}", f"{theirs / ours:.1f}x"]],
    )


def long_snapshot(program: str, entries: int, own_frames: bool) -> dict[str, Any]:
    """Repeats a recording's requests, freeing all that is live between rounds. PyTorch gives most
    entries a list of frames of their own; sharing the lists is the best case for Python."""
    recording = load_snapshot(program)
    history = recording["device_traces"][0]
    live: dict[int, dict[str, Any]] = {}
    for entry in history:
        if entry["action"] == "alloc":
            live[entry["addr"]] = entry
        elif entry["action"] == "free_completed":
            del live[entry["addr"]]
    frees = ("free_requested", "free_completed")
    again = [{**entry, "action": action} for entry in live.values() for action in frees]
    again += [entry for entry in history if entry["action"] != "segment_alloc"]
    while len(history) < entries:
        lists = {id(e["frames"]): list(e["frames"]) if own_frames else e["frames"] for e in again}
        history += [{**entry, "frames": lists[id(entry["frames"])]} for entry in again]
    return recording


def write_long_snapshot(path: Path, own_frames: bool = True, entries: int = 3_000_000) -> Path:
    with path.open("wb") as file:
        pickle.dump(long_snapshot("gpt2_varlen_train", entries, own_frames), file)
    return path


def whole_run(folder: Path) -> None:
    body = []
    for name, own_frames in (("as PyTorch writes them", True), ("shared between entries", False)):
        path = write_long_snapshot(folder / "long.pickle", own_frames)
        ours = cost(PROGRAM, "run", path, "-a", "torch")
        python = cost(sys.executable, "-c", PICKLE_LOAD, path)
        body.append(
            [
                name,
                f"{path.stat().st_size // MIB} MiB",
                f"{ours.seconds:.2f} s, {ours.peak_bytes // MIB} MiB",
                f"{python.seconds:.2f} s, {python.peak_bytes // MIB} MiB",
                f"{python.seconds / ours.seconds:.1f}x",
                f"{python.peak_bytes / ours.peak_bytes:.1f}x",
            ]
        )
    print_table(["Stacks", "File", "`run -a torch`", "`pickle.load`", "Time", "Memory"], body)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        replay_speed(Path(scratch))
        whole_run(Path(scratch))
