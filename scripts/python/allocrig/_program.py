"""Runs the `allocrig` program that comes with this package, where all the logic is."""

import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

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


def become_program(arguments: Sequence[str] | None = None) -> NoReturn:
    """The `allocrig` command."""
    # Python ignores these two, and that would pass on to the program and to all that it records.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    os.execv(PROGRAM, [str(PROGRAM), *(sys.argv[1:] if arguments is None else arguments)])
