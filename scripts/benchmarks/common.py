"""What the benchmarks share: running the program, the real allocators, and printing a table."""

import gzip
import json
import os
import pickle
import resource
import subprocess
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("ALLOCRIG_BUILD", ROOT / "build"))
PROGRAM = BUILD / "allocrig"
RECORDINGS = ROOT / "workloads" / "recordings"
PYTORCH = Path(os.environ.get("ALLOCRIG_PYTORCH", ROOT / "build/pytorch"))
RMM_PYTHON = Path(os.environ.get("ALLOCRIG_RMM", ROOT / "build/rmm")) / "bin/python"
TORCH_NATIVE = f"torch-native,python:{PYTORCH}/newest/bin/python"
MIB = 1 << 20

REAL_MODELS = (
    "resnet50_train",
    "gpt2_varlen_train",
    "llama_lora_checkpointed",
    "llama_decode",
    "bert_serving",
    "moe_train",
    "gnn_sampled_train",
)


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_bytes: int
    cpu_seconds: float


def snapshot(program: str) -> Path:
    return RECORDINGS / "snapshots" / f"{program}.pickle.gz"


def load_snapshot(program: str) -> dict[str, Any]:
    """Unpickles one of the project's own recordings."""
    loaded: dict[str, Any] = pickle.loads(gzip.decompress(snapshot(program).read_bytes()))
    return loaded


def rows(*arguments: object) -> list[dict[str, Any]]:
    """Runs allocrig and returns the rows of its JSON."""
    command = [str(PROGRAM), *map(str, arguments), "--json", "-"]
    results: list[dict[str, Any]] = json.loads(subprocess.check_output(command))["results"]
    return results


def children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def cost(*command: object, repeats: int = 3, check: bool = True) -> Cost:
    """Returns the least wall time, peak resident memory and CPU time of a few runs of a command."""
    costs = []
    for _ in range(repeats):
        # GNU time, because a child of Python would start with Python's own resident memory.
        timed = ["time", "--format=%M", *map(str, command)]
        start, cpu_start = time.perf_counter(), children_cpu_seconds()
        done = subprocess.run(timed, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=check)
        seconds, cpu_seconds = time.perf_counter() - start, children_cpu_seconds() - cpu_start
        costs.append(Cost(seconds, 1024 * int(done.stderr.split()[-1]), cpu_seconds))
    return Cost(
        min(c.seconds for c in costs),
        min(c.peak_bytes for c in costs),
        min(c.cpu_seconds for c in costs),
    )


def requests_csv(recording: dict[str, Any]) -> str:
    """Returns the first device's allocations and frees as `op,id,bytes` lines."""
    lines = ["op,id,bytes"]
    ids: dict[int, int] = {}
    allocations = 0
    for entry in recording["device_traces"][0]:
        if entry["action"] == "alloc":
            ids[entry["addr"]] = allocations
            lines.append(f"alloc,{allocations},{entry['size']}")
            allocations += 1
        elif entry["action"] == "free_completed" and entry["addr"] in ids:
            lines.append(f"free,{ids.pop(entry['addr'])},{entry['size']}")
    return "\n".join(lines) + "\n"


def print_table(header: Sequence[str], body: Iterable[Sequence[object]]) -> None:
    """Prints Markdown, with every column but the first aligned right."""
    print("| " + " | ".join(header) + " |")
    print("|---|" + "--:|" * (len(header) - 1))
    for cells in body:
        print("| " + " | ".join(map(str, cells)) + " |", flush=True)
    print()
