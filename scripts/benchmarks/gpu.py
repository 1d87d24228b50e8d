"""The torch model against PyTorch's own allocator, on a real GPU.

It needs an NVIDIA GPU and a `python3` with PyTorch for CUDA. It writes results/gpu.json, and exits
with status 1 if the two differ by more than 1% in peak reserved memory, or the model is not 5 times
as fast for each warm event. Where it cannot run, it says why and measures nothing.
"""

import argparse
import json
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from common import MIB, REAL_MODELS, ROOT, print_table, rows, snapshot

MOST_DIFFERENCE = 0.01
LEAST_SPEEDUP = 5


def obstacle() -> str | None:
    for name in ("cuda", "torch-native"):
        (item,) = rows("list", name)
        if not item["available"]:
            return f"{name}: {item['unavailable_reason']}"
    # The virtual GPU has none, so its figures can never pass for a GPU's.
    return None if shutil.which("nvidia-smi") else "nvidia-smi was not found"


def describe_gpu(gpu: int) -> str:
    query = ["--query-gpu=name,driver_version", "--format=csv,noheader", f"--id={gpu}"]
    return subprocess.check_output(["nvidia-smi", *query], text=True).strip()


def warm_ns(row: dict[str, Any]) -> float:
    return 1e9 / float(row["throughput"]["events_per_second"])


def measure(program: str, gpu: int) -> dict[str, Any]:
    model, native = rows(
        "bench", snapshot(program), "--gpu", gpu, "-a", "torch", "-a", "torch-native"
    )
    for row in (model, native):
        if row["crash"] or row["oom"]:
            sys.exit(f"{program}: {row['allocator']} {row['crash'] or 'ran out of memory'}")
    return {
        "trace": program,
        "torch_peak_reserved_bytes": model["peak_reserved_bytes"],
        "native_peak_reserved_bytes": native["peak_reserved_bytes"],
        "difference": abs(model["peak_reserved_bytes"] / native["peak_reserved_bytes"] - 1),
        "torch_ns_per_event": warm_ns(model),
        "native_ns_per_event": warm_ns(native),
        "speedup": warm_ns(native) / warm_ns(model),
    }


def cells(figures: dict[str, Any]) -> list[str]:
    return [
        figures["trace"],
        f"{figures['torch_peak_reserved_bytes'] / MIB:,.0f}",
        f"{figures['native_peak_reserved_bytes'] / MIB:,.0f}",
        f"{figures['difference']:.2%}",
        f"{figures['torch_ns_per_event']:.1f}",
        f"{figures['native_ns_per_event']:.1f}",
        f"{figures['speedup']:.1f}x",
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpu", type=int, default=0)
    parser.add_argument("--output", type=Path, default=ROOT / "results" / "gpu.json")
    arguments = parser.parse_args()
    if reason := obstacle():
        print(f"Not measured. {reason}.")
        return 0

    gpu = describe_gpu(arguments.gpu)
    measured = [measure(program, arguments.gpu) for program in REAL_MODELS]
    arguments.output.write_text(json.dumps({"gpu": gpu, "results": measured}, indent=2) + "\n")
    print(f"{gpu}\n")
    header = ["trace", "torch MiB", "native MiB", "difference", "torch ns", "native ns", "speedup"]
    print_table(header, map(cells, measured))
    return any(f["difference"] > MOST_DIFFERENCE or f["speedup"] < LEAST_SPEEDUP for f in measured)


if __name__ == "__main__":
    sys.exit(main())
