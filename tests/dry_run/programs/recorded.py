"""The programs behind the recordings, as they are and under the caps that they really ran with."""

import csv
import functools
import runpy
from pathlib import Path

import peft  # noqa: F401  (One program imports it, and forks should not each do that.)
import torch

RECORDINGS = Path(__file__).parents[3] / "workloads" / "recordings"
programs = runpy.run_path(str(RECORDINGS / "source" / "programs.py"))
programs["gpt2_started_late"] = functools.partial(programs["gpt2_started_late"], lambda: None)


def run(row):
    torch._C._accelerator_setAllocatorSettings(row["conf"])
    if row["limit_bytes"]:
        total = torch.cuda.get_device_properties(0).total_memory
        # Half a byte more keeps the product from being rounded down.
        torch.cuda.set_per_process_memory_fraction((int(row["limit_bytes"]) + 0.5) / total)
    programs[row["program"]]()


for each in csv.DictReader((RECORDINGS / "measured.csv").read_text().splitlines()):
    globals()[f"{each['program']}.{each['setting']}"] = functools.partial(run, each)
