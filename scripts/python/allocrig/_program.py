"""Runs the `allocrig` program that comes with this package, where all the logic is."""

import os
import subprocess
from pathlib import Path

PREFIX = Path(__file__).parent
PROGRAM = PREFIX / "bin" / "allocrig"

AnyPath = str | os.PathLike[str]


class Error(RuntimeError):
    """allocrig refused its input, or lacks something on this machine."""


def call(*arguments: AnyPath, cwd: AnyPath | None = None) -> subprocess.CompletedProcess[str]:
    """Runs a command to its end. A failed check, with status 1, is a result and not an Error."""
    done = subprocess.run(
        [PROGRAM, *arguments], capture_output=True, encoding="utf-8", errors="replace", cwd=cwd
    )
    if done.returncode not in (0, 1):
        message = done.stderr.strip().removeprefix("allocrig: ")
        raise Error(message or f"allocrig ended with status {done.returncode}")
    return done
