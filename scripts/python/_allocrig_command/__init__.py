"""The `allocrig` command. It is outside the package, whose imports take longer than a replay."""

import os
import signal
import sys


def become_program() -> None:
    """Replaces this process with the program, and so never returns."""
    packages = os.path.dirname(os.path.dirname(__file__))
    program = os.path.join(packages, "allocrig", "bin", "allocrig")
    # Python ignores these two, and that would pass on to the program and to all that it records.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    os.execv(program, [program, *sys.argv[1:]])
