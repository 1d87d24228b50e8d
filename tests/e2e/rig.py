"""Runs the built program as a user would, and checks all its JSON against the schema."""

import csv
import json
import os
import subprocess
from pathlib import Path

import jsonschema
import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("ALLOCRIG_BUILD", ROOT / "build"))
PROGRAM = BUILD / "allocrig"
RECORDINGS = ROOT / "workloads" / "recordings"
SNAPSHOTS = RECORDINGS / "snapshots"
# Other people's traces, which cannot be part of the project.
PUBLIC = Path(os.environ.get("ALLOCRIG_PUBLIC_TRACES", ROOT / "no public traces"))
needs_public = pytest.mark.skipif(not PUBLIC.is_dir(), reason="ALLOCRIG_PUBLIC_TRACES is not set")

MIB = 1 << 20
GIB = 1 << 30

SCHEMA = json.loads((ROOT / "results" / "schema.json").read_text())
VALIDATOR = jsonschema.Draft202012Validator(SCHEMA)


def allocrig(*arguments, status=0, timeout=120, **options):
    """Returns the finished process, having checked its exit status (unless that is None)."""
    done = subprocess.run(
        [PROGRAM, *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=timeout,
        check=False,
        **options,
    )
    assert status is None or done.returncode == status, done.stderr or done.stdout
    return done


def document(*arguments, **options):
    result = json.loads(allocrig(*arguments, "--json", "-", **options).stdout)
    VALIDATOR.validate(result)
    return result


def rows(*arguments, **options):
    return document(*arguments, **options)["results"]


def row(*arguments, **options):
    (only,) = rows(*arguments, **options)
    return only


def refusal(*arguments, status=2, **options):
    """Returns the message of a command that must fail."""
    done = allocrig(*arguments, status=status, **options)
    assert done.stderr.startswith("allocrig: ")
    return done.stderr


def read_csv(path):
    """Returns the rows as dicts; none if the file is not there."""
    return list(csv.DictReader(path.read_text().splitlines())) if path.exists() else []


def snapshot(program):
    return SNAPSHOTS / f"{program}.pickle.gz"
