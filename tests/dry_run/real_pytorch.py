"""Runs programs of real PyTorch for CUDA under `allocrig dry-run`."""

import json
import os
from dataclasses import dataclass
from pathlib import Path

from rig import BUILD, VALIDATOR, allocrig

# scripts/test makes one environment for each list in scripts/packages/pytorch.
ENVIRONMENTS = Path(os.environ.get("ALLOCRIG_PYTORCH", BUILD / "pytorch"))
RECORDED, NEWEST, CUDA_12 = "2.11", "newest", "cuda12"
PROGRAMS = Path(__file__).parent / "programs"
PRINTED = "case result: "


def python(release):
    return ENVIRONMENTS / release / "bin" / "python"


@dataclass
class Case:
    rows: list  # One for each GPU that it used.
    value: object  # What its function returned, if JSON can hold that.
    error: str | None  # The traceback, if it raised.

    @property
    def row(self):
        (only,) = self.rows
        return only


def run_cases(release, file, *options, names=(), **keywords):
    """Runs functions of a file, each in a process of its own, and returns a Case for each name.

    Importing PyTorch takes longer than most cases do, so the processes are forks of one. With no
    names, it takes the functions whose names start with `case_`, and leaves that out of the names.
    """
    command = [python(release), PROGRAMS / "each_in_a_fork.py", PROGRAMS / file, *names]
    steps = () if "--steps" in options else ("--steps", "all")
    done = allocrig(
        "dry-run", *steps, *options, "--json", "-", "--", *command, timeout=600, **keywords
    )
    document = json.loads(done.stdout)
    VALIDATOR.validate(document)
    results = [
        json.loads(line.removeprefix(PRINTED))
        for line in done.stderr.splitlines()
        if line.startswith(PRINTED)
    ]
    cases = {}
    for result in results:
        rows = [row for row in document["results"] if row["pid"] == result["pid"]]
        cases[result["name"]] = Case(rows, result.get("value"), result.get("error"))
    return cases
