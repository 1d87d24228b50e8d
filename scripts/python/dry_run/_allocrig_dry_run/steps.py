"""Counts optimizer steps, and says when a program has made enough to be stopped."""

from __future__ import annotations

import collections
import functools
import importlib
import os
import weakref
from collections.abc import Callable

import torch

from . import device

STEPS_VARIABLE = "ALLOCRIG_DRY_RUN_STEPS"
# The first step makes an optimizer's state, and the second is the first to run beside it.
SETTLING_STEPS = 2
# How many times the limit a program may run while one of its optimizers has not settled.
MAX_OVERRUN = 10


class StepLimit:
    """The limit is on the busiest optimizer, as a GAN's critic steps more often than the rest."""

    def __init__(self, stop: Callable[[int], None]) -> None:
        self._limit, self._stop = int(os.environ.get(STEPS_VARIABLE, "0")), stop
        # By id, so that an optimizer that is made anew for each step is counted too.
        self._steps: collections.Counter[int] = collections.Counter()
        self._optimizers: weakref.WeakValueDictionary[int, object] = weakref.WeakValueDictionary()

    def install(self) -> None:
        if not self._limit:
            return
        module = importlib.import_module("torch.optim.optimizer")
        create = module.Optimizer.__init__

        @functools.wraps(create)
        def create_and_list(optimizer: object, *arguments: object, **keywords: object) -> None:
            create(optimizer, *arguments, **keywords)
            self._optimizers[id(optimizer)] = optimizer

        module.Optimizer.__init__ = create_and_list
        module.register_optimizer_step_post_hook(self._count)

    def _count(self, optimizer: object, *_arguments: object) -> None:
        # Steps before CUDA starts are another phase, unless the program has fallen back on the CPU.
        if torch.compiler.is_compiling() or (
            not torch.cuda.is_initialized() and torch.cuda.device_count()
        ):
            return
        self._steps[id(optimizer)] += 1
        most = max(self._steps.values())
        if most < self._limit:
            return
        fewest = min((self._steps[each] for each in self._optimizers), default=most)
        if fewest < min(self._limit, SETTLING_STEPS) and most < MAX_OVERRUN * self._limit:
            return
        if not fewest:
            device.note("estimate", "an optimizer made no step, so its state is not counted")
        self._stop(most)
