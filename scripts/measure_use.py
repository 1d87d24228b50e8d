"""Measures allocrig.use("tight") against PyTorch's own allocator. It needs a GPU.

Install allocrig, and what the recordings' programs import: torch, torchvision, transformers and
peft. The figures go to results/use.json. The exit status is 1 if `tight` misses a goal.
"""

import argparse
import csv
import itertools
import json
import os
import random
import runpy
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks.common import MIB, REAL_MODELS, RECORDINGS, ROOT, print_table

MOST_SLOWDOWN = 1.02
CAPPED_PROGRAM = "bert_serving"
ALLOCATORS = ("default", "tight")

Figures = dict[str, Any]


def checksum_outputs(program: Callable[[], object], device: str) -> Figures:
    """Sums the bits of what each module returns. That stays on the device, since waiting for it
    would hide the very races that an allocator could cause."""
    import torch

    torch.use_deterministic_algorithms(True, warn_only=True)
    total = torch.zeros((), dtype=torch.int64, device=device)
    calls = itertools.count()

    def add(_module: object, _inputs: object, output: object) -> None:
        next(calls)
        if isinstance(output, torch.Tensor):
            bits = output.detach().contiguous().view(-1).view(torch.uint8)
            total.mul_(31).add_(bits.sum())

    hook = torch.nn.modules.module.register_module_forward_hook(add)
    program()
    hook.remove()
    return {"checksum": str(total.item()), "module_calls": next(calls)}


def time_steps(program: Callable[[], object], device: str, warm_up_calls: int) -> Figures:
    """Times the program from that module call to its end, which leaves out its start-up."""
    import torch

    calls = itertools.count()
    marks = []

    def mark() -> None:
        torch.zeros((), device=device).item()  # Waits for the device.
        marks.append(time.perf_counter())

    def count(_module: object, _inputs: object) -> None:
        if next(calls) == warm_up_calls:
            hook.remove()
            mark()

    hook = torch.nn.modules.module.register_module_forward_pre_hook(count)
    program()
    mark()
    return {"seconds": marks[1] - marks[0]}


def run_here(program: str, allocator: str, warm_up_calls: int | None, limit_bytes: int) -> Figures:
    """Times the program, or without `warm_up_calls` takes its checksum."""
    import allocrig
    import torch

    if allocator != "default":
        allocrig.use(allocator)
    gpu = torch.cuda.get_device_properties(0)
    if limit_bytes:
        torch.cuda.set_per_process_memory_fraction(limit_bytes / gpu.total_memory)
    body = runpy.run_path(str(RECORDINGS / "source" / "programs.py"))[program]
    random.seed(0)
    torch.manual_seed(0)
    try:
        if warm_up_calls is None:
            figures = checksum_outputs(body, "cuda")
        else:
            figures = time_steps(body, "cuda", warm_up_calls)
    except RuntimeError as failure:
        if not limit_bytes or "CUDA out of memory" not in str(failure):
            raise
        figures = {"out_of_memory": True}
    return figures | {
        "machine": {"gpu": gpu.name, "torch": torch.__version__, "cuda": torch.version.cuda},
        "peak_reserved_bytes": torch.cuda.max_memory_reserved(),
        "page_moves": allocrig.stats()["page_moves"] if allocator != "default" else 0,
    }


def run(program: str, allocator: str, warm_up_calls: int | None, limit_bytes: int = 0) -> Figures:
    """Does run_here in a new process, as an allocator can be chosen only once."""
    environment = {name: value for name, value in os.environ.items() if "ALLOC_CONF" not in name}
    if warm_up_calls is None:
        environment["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
    job = json.dumps([program, allocator, warm_up_calls, limit_bytes])
    output = subprocess.check_output([sys.executable, __file__, "--job", job], env=environment)
    figures: Figures = json.loads(output.splitlines()[-1])
    return figures


def compare(program: str, repeats: int) -> Figures:
    default, again, tight = (run(program, name, None) for name in ("default", *ALLOCATORS))
    warm_up_calls = default["module_calls"] // 3
    # In turns, so that drift does not look like a difference.
    rounds = [
        {name: run(program, name, warm_up_calls) for name in ALLOCATORS} for _ in range(repeats)
    ]
    seconds = {name: [turn[name]["seconds"] for turn in rounds] for name in ALLOCATORS}
    return {
        "program": program,
        "machine": default["machine"],
        "default_repeats_itself": default["checksum"] == again["checksum"],
        "outputs_equal": default["checksum"] == tight["checksum"],
        "seconds": seconds,
        "time_ratio": statistics.median(seconds["tight"]) / statistics.median(seconds["default"]),
        "peak_reserved_bytes": {
            name: rounds[0][name]["peak_reserved_bytes"] for name in ALLOCATORS
        },
        "page_moves": rounds[0]["tight"]["page_moves"],
    }


def try_the_cap() -> Figures:
    """Runs under the cap at which the default ran out of memory when it was recorded."""
    measured = csv.DictReader((RECORDINGS / "measured.csv").read_text().splitlines())
    (limit_bytes,) = (
        int(row["limit_bytes"])
        for row in measured
        if (row["program"], row["setting"]) == (CAPPED_PROGRAM, "limit")
    )
    completes = {
        name: "out_of_memory" not in run(CAPPED_PROGRAM, name, 0, limit_bytes)
        for name in ALLOCATORS
    }
    return {"program": CAPPED_PROGRAM, "limit_bytes": limit_bytes, "completes": completes}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="*", default=REAL_MODELS, help="names in programs.py")
    parser.add_argument("--repeats", type=int, default=5, help="timed runs of each allocator")
    parser.add_argument("-o", "--output", type=Path, default=ROOT / "results" / "use.json")
    parser.add_argument("--job", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.job:
        print(json.dumps(run_here(*json.loads(options.job))))
        return 0

    results = [compare(program, options.repeats) for program in options.programs]
    cap = try_the_cap()
    options.output.write_text(json.dumps({"programs": results, "cap": cap}, indent=2) + "\n")
    print_table(
        ["Program", "Outputs equal", "Time", "Default, MiB", "`tight`, MiB", "Page moves"],
        (
            [
                row["program"],
                row["outputs_equal"] if row["default_repeats_itself"] else "not repeatable",
                f"{row['time_ratio'] - 1:+.1%}",
                *(row["peak_reserved_bytes"][name] // MIB for name in ALLOCATORS),
                row["page_moves"],
            ]
            for row in results
        ),
    )
    print(f"{CAPPED_PROGRAM} completes under {cap['limit_bytes'] // MIB} MiB: {cap['completes']}")
    met = all(row["outputs_equal"] and row["time_ratio"] <= MOST_SLOWDOWN for row in results)
    return 0 if met and cap["completes"]["tight"] else 1


if __name__ == "__main__":
    sys.exit(main())
