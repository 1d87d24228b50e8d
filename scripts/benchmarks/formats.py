"""How fast traces open, how small .rig is, and whether replay scales to 100 million events.

Usage: formats.py [chrome|rig|scale]...
"""

import gzip
import pickle
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common import MIB, PROGRAM, REAL_MODELS, RECORDINGS, cost, print_table, rows, snapshot

PROFILE_COPIES = 60
LOADS = 40
JSON_LOAD = """import gzip, json, sys
json.load((gzip.open if sys.argv[1].endswith(".gz") else open)(sys.argv[1], "rb"))"""


def convert(*arguments: object) -> None:
    subprocess.run([PROGRAM, "convert", *map(str, arguments)], check=True)


def long_profile() -> bytes:
    """Repeats the events of a real profile, each copy later than the one before."""
    text = gzip.decompress((RECORDINGS / "profiler" / "masked_rewrite_cpu.json.gz").read_bytes())
    start = text.index(b"[", text.index(b'"traceEvents"')) + 1
    end = text.rindex(b"]")
    pieces = re.split(rb'(?<="ts": )\d{3}', text[start:end])
    copies = (str(100 + copy).encode().join(pieces) for copy in range(PROFILE_COPIES))
    return text[:start] + b",".join(copies) + text[end:]


def chrome(folder: Path) -> None:
    text = long_profile()
    body = []
    for name, data in (("trace.json", text), ("trace.json.gz", gzip.compress(text, 6))):
        path = folder / name
        path.write_bytes(data)
        ours = cost(PROGRAM, "info", path)
        theirs = cost(sys.executable, "-c", JSON_LOAD, path, repeats=2)
        body.append(
            [
                f"{name}, {len(data) / MIB:.0f} MiB",
                f"{ours.seconds:.2f} s, {ours.peak_bytes / MIB:.0f} MiB",
                f"{theirs.seconds:.2f} s, {theirs.peak_bytes / MIB:.0f} MiB",
                f"{theirs.seconds / ours.seconds:.1f}x",
                f"1/{theirs.peak_bytes / ours.peak_bytes:.0f}",
            ]
        )
    print_table(["Profiler trace", "allocrig info", "json.load", "Faster", "Memory"], body)


def load_seconds(path: Path) -> float:
    """Leaves out the start of the process, which is more than one load of a small file."""
    many = cost(PROGRAM, "info", *[path] * (LOADS + 1)).seconds
    return (many - cost(PROGRAM, "info", path).seconds) / LOADS


def unpickle_seconds(data: bytes) -> float:
    start = time.perf_counter()
    pickle.loads(data)
    return time.perf_counter() - start


def rig(folder: Path) -> None:
    plain, packed, bare = folder / "s.pickle", folder / "s.rig", folder / "bare.rig"
    body = []
    for program in REAL_MODELS:
        data = gzip.decompress(snapshot(program).read_bytes())
        recording = pickle.loads(data)
        for entry in recording["device_traces"][0]:
            entry["frames"] = []
        plain.write_bytes(pickle.dumps(recording))
        convert(plain, "-o", bare)
        plain.write_bytes(data)
        convert(plain, "-o", packed)
        events = rows("info", packed)[0]["events"]
        seconds = load_seconds(packed)
        body.append(
            [
                program,
                f"{bare.stat().st_size / events:.1f}",
                f"{packed.stat().st_size / events:.1f}",
                f"{seconds * 1e3:.2f} ms",
                f"{load_seconds(plain) / seconds:.1f}x",
                f"{min(unpickle_seconds(data) for _ in range(3)) / seconds:.0f}x",
            ]
        )
    header = ["Snapshot as .rig", "Bytes an event", "With stacks", "Load"]
    print_table([*header, "Faster than allocrig on the pickle", "Faster than pickle.loads"], body)


def scale(folder: Path) -> None:
    path = folder / "long.rig"
    events_per_step = rows("info", "masked-rewrite,steps:1000")[0]["events"] / 1000
    body = []
    for millions in (1, 10, 100):
        convert(f"masked-rewrite,steps:{round(millions * 1e6 / events_per_step)}", "-o", path)
        events = rows("info", path)[0]["events"]
        run = cost(PROGRAM, "run", path, "-a", "torch", repeats=1 if millions == 100 else 3)
        body.append(
            [
                f"{events:,}",
                f"{path.stat().st_size / events:.1f}",
                f"{run.seconds:.2f} s",
                f"{run.seconds / events * 1e9:.0f} ns",
                f"{run.peak_bytes / MIB:,.0f} MiB",
            ]
        )
    print_table(["Events", "Bytes an event", "run -a torch", "An event", "Peak memory"], body)


def main() -> None:
    parts = {"chrome": chrome, "rig": rig, "scale": scale}
    with tempfile.TemporaryDirectory() as folder:
        for name in sys.argv[1:] or parts:
            parts[name](Path(folder))


if __name__ == "__main__":
    main()
