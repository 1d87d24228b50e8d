"""Sets a PyTorch process up for a dry run, stops it after its steps, and saves what it did."""

from __future__ import annotations

import atexit
import collections
import contextlib
import importlib
import os
import signal
import sys
from types import FrameType
from typing import NoReturn

import torch

from . import device, ranks
from .history import History

STEPS_VARIABLE = "ALLOCRIG_DRY_RUN_STEPS"
OLDEST_RELEASE = "2.4"

_exit_at_once = os._exit


def start() -> None:
    """Called once PyTorch is imported. CUDA is left for the program to start."""
    if not torch.version.cuda:
        device.note("unusable", f"PyTorch {torch.__version__} is not a build for CUDA")
    elif torch.__version__ < OLDEST_RELEASE:
        device.note("error", f"it needs PyTorch {OLDEST_RELEASE} or later, not {torch.__version__}")
        _exit_at_once(1)
    else:
        history = History()
        ranks.install()
        torch.cuda._lazy_call(lambda: _Session(history).begin())


class _Session:
    def __init__(self, history: History) -> None:
        self._path = device.attach()
        self._process: int | None = os.getpid()
        self._history = history
        self._step_limit = int(os.environ.get(STEPS_VARIABLE, "0"))
        self._steps: collections.Counter[int] = collections.Counter()

    def begin(self) -> None:
        from . import operators, reads

        device.note("pytorch", torch.__version__)
        self._history.start()
        operators.install()
        reads.install()
        optimizers = importlib.import_module("torch.optim.optimizer")
        optimizers.register_optimizer_step_post_hook(self._count_step)
        atexit.register(self._save)
        os._exit = self._exit
        if signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
            with contextlib.suppress(ValueError):  # Only the main thread may.
                signal.signal(signal.SIGTERM, self._terminate)

    def _count_step(self, optimizer: object, *_arguments: object) -> None:
        """A loop may have several optimizers, so the count is that of the busiest."""
        if torch.compiler.is_compiling():
            return
        self._steps[id(optimizer)] += 1
        if self._steps[id(optimizer)] == self._step_limit:
            device.note("stopped", self._step_limit)
            for stream in (sys.stdout, sys.stderr):
                with contextlib.suppress(AttributeError, OSError, ValueError):
                    stream.flush()
            # Unwinding would run the program's handlers, which save checkpoints or try again.
            self._exit(0)

    def _save(self) -> None:
        if os.getpid() != self._process:
            return
        self._process = None
        if torch.distributed.is_available() and "RANK" in os.environ:
            device.note("rank", os.environ["RANK"])
        self._history.save(f"{self._path}.pickle")
        device.note("saved")

    def _exit(self, status: int) -> NoReturn:
        self._save()
        _exit_at_once(status)

    def _terminate(self, number: int, _frame: FrameType | None) -> None:
        if os.getpid() == self._process:
            device.note("killed")
        self._save()
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)
