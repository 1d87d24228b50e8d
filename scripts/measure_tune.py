"""Reruns recorded programs under the setting and cap that `tune` advises. It needs a GPU.

Install what the recordings' programs import: torch, torchvision, transformers and peft. The
figures go to results/tune.json. The exit status is 1 if a program runs out of memory.
"""

import json
import os
import random
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.common import MIB, RECORDINGS, ROOT, print_table, rows

PROGRAMS = ("bert_serving", "gnn_sampled_train", "gpt2_varlen_train")


def run_here(program: str, limit_bytes: int, snapshot_path: str) -> dict[str, Any]:
    import torch

    gpu = torch.cuda.get_device_properties(0)
    if limit_bytes:
        torch.cuda.set_per_process_memory_fraction(limit_bytes / gpu.total_memory)
    body = runpy.run_path(str(RECORDINGS / "source" / "programs.py"))[program]
    random.seed(0)
    torch.manual_seed(0)
    if snapshot_path:
        torch.cuda.memory._record_memory_history(stacks="python")
    completed = True
    try:
        body()
    except torch.OutOfMemoryError:
        completed = False
    if snapshot_path:
        torch.cuda.memory._dump_snapshot(snapshot_path)
    return {
        "machine": {"gpu": gpu.name, "torch": torch.__version__},
        "completed": completed,
        "peak_reserved_bytes": torch.cuda.max_memory_reserved(),
    }


def run(program: str, conf: str, limit_bytes: int = 0, snapshot_path: str = "") -> dict[str, Any]:
    """Does run_here in a new process, as the settings are read only once."""
    environment = {name: value for name, value in os.environ.items() if "ALLOC_CONF" not in name}
    environment["PYTORCH_CUDA_ALLOC_CONF"] = conf
    job = json.dumps([program, limit_bytes, snapshot_path])
    output = subprocess.check_output([sys.executable, __file__, job], env=environment)
    figures: dict[str, Any] = json.loads(output.splitlines()[-1])
    return figures


def measure(program: str, snapshot: Path) -> dict[str, Any]:
    version = run(program, "", snapshot_path=str(snapshot))["machine"]["torch"]
    best = rows("tune", snapshot, "--torch", version)[0]["best"]
    conf, limit_bytes = best["conf"], best["smallest_limit_bytes"]
    (predicted,) = rows("run", snapshot, "-a", f"torch,{conf}", "--limit", limit_bytes)
    return {
        "program": program,
        "conf": conf,
        "limit_bytes": limit_bytes,
        "predicted_peak_reserved_bytes": predicted["peak_reserved_bytes"],
        **run(program, conf, limit_bytes),
    }


def main() -> int:
    with tempfile.TemporaryDirectory() as scratch:
        results = [measure(program, Path(scratch) / "snapshot.pickle") for program in PROGRAMS]
    (ROOT / "results" / "tune.json").write_text(json.dumps(results, indent=2) + "\n")
    sizes = ("limit_bytes", "predicted_peak_reserved_bytes", "peak_reserved_bytes")
    print_table(
        ["Program", "Setting", "Cap, MiB", "Predicted, MiB", "Real, MiB", "Completed"],
        ([r["program"], r["conf"], *(r[s] // MIB for s in sizes), r["completed"]] for r in results),
    )
    return 0 if all(result["completed"] for result in results) else 1


if __name__ == "__main__":
    if len(sys.argv) > 1:
        print(json.dumps(run_here(*json.loads(sys.argv[1]))))
    else:
        sys.exit(main())
