"""Works small results out on the CPU, so that a program that reads them gets true values."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import torch

from . import device, values
from .values import Tensor, Value

Arguments = Sequence[Value]
Keywords = dict[str, Value]

# In elements. Masks and indices steer programs, and floats seldom do.
MAX_INTEGERS = 1 << 20
MAX_FLOATS = 1 << 14
# What PyTorch raises where the CPU has no such kernel, or a guess is out of range.
FAILURES = (RuntimeError, IndexError, ValueError, TypeError)


def is_small(tensor: Tensor) -> bool:
    limit = MAX_FLOATS if values.is_float(tensor) else MAX_INTEGERS
    return bool(tensor.numel() <= limit and values.extent(tensor) <= limit)


def fill_byte(tensor: Tensor) -> int:
    """Returns the one byte that the tensor is known to be made of, or -1."""
    if tensor.is_cuda:
        return int(device.fill_byte(*values.stretch(tensor)))
    return 0 if tensor.numel() == 1 else -1  # A number, which is passed on whole.


class Evaluation(NamedTuple):
    """One call of an operator, with its arguments copied to the host."""

    arguments: Arguments
    keywords: Keywords
    is_known: bool
    is_uniform: bool  # One element of each tensor stands for all.

    def store(self, outputs: Arguments, results: Arguments) -> None:
        for output, result in zip(outputs, results, strict=True):
            if isinstance(output, values.LISTS):
                self.store(output, result)
            elif values.tensors_in([output]) and output.is_cuda:
                self._store_one(output, result)

    def _store_one(self, output: Tensor, result: Tensor | None) -> None:
        if result is not None and self.is_uniform:
            pattern = set(result.reshape(1).clone().view(torch.uint8).tolist())
            if len(pattern) == 1:
                device.fill(*values.stretch(output), pattern.pop())
                return
        elif result is not None and result.shape == output.shape:
            values.store(output, result, known=self.is_known)
            return
        values.mark_unknown(output)


def prepare(
    arguments: Arguments, keywords: Keywords, *, known: bool, uniform: bool = False
) -> Evaluation | None:
    """Copies the arguments as they are now."""

    def copied(value: Value) -> Value:
        if isinstance(value, values.LISTS):
            return [copied(each) for each in value]
        if isinstance(value, torch.Tensor) and value.is_cuda:
            return values.to_host(value, one_element=uniform)
        return value

    try:
        with values.plain_cpu():
            named = {name: copied(value) for name, value in keywords.items()}
            return Evaluation(copied(arguments), named, known, uniform)
    except FAILURES:
        return None
