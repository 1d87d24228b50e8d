"""Notes where the program reads values that were never computed, and what hangs on them."""

from __future__ import annotations

import functools
import math
import sys
import threading
from collections.abc import Callable
from types import FrameType

import torch

from . import bytecode, device, values
from .values import Tensor, Value

# The kinds of read. Only LOGGED leaves the figures as sure as they were.
LOGGED, SHAPE, INTEGER, COMPARED = "logged", "shape", "integer", "compared"

# A read in these packages counts as their caller's.
_INTERNAL = {"torch", "numpy", __package__}
# What these modules read is only printed or saved.
_OUTPUT_ONLY = {
    "torch._tensor_str",
    "torch.serialization",
    "safetensors.torch",
    "numpy.core.arrayprint",
    "numpy._core.arrayprint",
}
# It reads back rank 0's order of buckets, which each rank has worked out too.
_RANKS_AGREE = "torch.nn.parallel.distributed"


class _Thread(threading.local):
    in_method = False  # One of those that install() wraps.
    read_guess = False  # Since the latest call of such a method began.


_thread = _Thread()


def note(kind: str, *, handed: object = None) -> None:
    """Notes a read at the innermost line outside PyTorch and NumPy.

    What is handed to that line cannot be followed everywhere, so its code is looked at too.
    """
    _thread.read_guess = True
    frame: FrameType | None = sys._getframe(1)
    while frame and frame.f_globals.get("__package__") == __package__:
        frame = frame.f_back
    if frame and frame.f_globals.get("__name__") == _RANKS_AGREE:
        return
    is_output = False
    while frame:
        module = frame.f_globals.get("__name__") or ""
        if module in _OUTPUT_ONLY:
            is_output = True
        elif module.partition(".")[0] not in _INTERNAL:
            break
        frame = frame.f_back
    if not frame:
        device.note("read", LOGGED if is_output else kind, "", 0, "the backward pass")
        return
    code = frame.f_code
    if is_output:
        kind = LOGGED
    elif handed is not None and bytecode.is_then_compared(
        frame,
        is_plain=not isinstance(handed, GuessedFloat),
        is_number=isinstance(handed, float),
    ):
        kind = COMPARED
    device.note("read", kind, code.co_filename, frame.f_lineno, code.co_name)


def note_number(tensor: Tensor) -> None:
    """A float that no method of the tensor asked for goes into an operator, perhaps as a size."""
    if not values.is_float(tensor):
        note(INTEGER)
    else:
        note(LOGGED if _thread.in_method else COMPARED)


class GuessedFloat(float):
    """What `item()` gives in place of a computed number. It can be logged, but not steered by."""

    __slots__ = ()
    __hash__ = float.__hash__

    def __float__(self) -> float:
        return float(_handed(float.__float__(self)))

    def __reduce__(self) -> tuple[type, tuple[float]]:
        return float, (float.__float__(self),)


def _following(name: str) -> Callable[..., object]:
    def method(number: float, *others: object) -> object:
        result = getattr(float, name)(number, *others)
        if isinstance(result, float):
            return GuessedFloat(result)
        # That it is finite is taken for granted.
        is_check = any(
            each is number or (isinstance(each, float) and math.isinf(each)) for each in others
        )
        if result is not NotImplemented and not is_check:
            note(COMPARED)
        return result

    return method


def _guessed(value: Value) -> Value:
    if isinstance(value, list):
        return [_guessed(each) for each in value]
    return GuessedFloat(value) if isinstance(value, float) else value


def _as_guess(value: Value) -> Value:
    guess = first = _guessed(value)
    while isinstance(first, list) and first:
        first = first[0]
    note(LOGGED, handed=first)
    return guess


def _handed(value: Value) -> Value:
    note(LOGGED, handed=value)
    return value


def _as_array(array: Value) -> Value:
    from .arrays import GuessedArray

    return _handed(array).view(GuessedArray)


def _is_plain(tensor: Tensor) -> bool:
    return bool(type(tensor) is torch.Tensor and tensor.is_cpu and torch._C._has_storage(tensor))


def _watching(method: Callable[..., Value], hand_over: Callable[[Value], Value]) -> Value:
    @functools.wraps(method)
    def watched(tensor: Tensor, *arguments: Value, **keywords: Value) -> Value:
        _thread.read_guess, _thread.in_method = False, True
        try:
            value = method(tensor, *arguments, **keywords)
        finally:
            _thread.in_method = False
        if _thread.read_guess:
            return hand_over(value) if values.is_float(tensor) else value
        # A list or an array is made of a tensor on the host without any operator.
        if values.host_holds_guesses and _is_plain(tensor) and not values.is_known(tensor):
            note(LOGGED)
            return hand_over(value)
        return value

    return watched


def _estimating(function: Callable[..., Value]) -> Callable[..., Value]:
    def ask(*arguments: Value) -> Value:
        device.note("estimate", "the program asks how much memory is free, and may size by that")
        return function(*arguments)

    return ask


def install() -> None:
    arithmetic = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "divmod")
    others = ("neg", "pos", "abs", "round", "floor", "ceil", "trunc", "int", "bool")
    comparisons = ("lt", "le", "gt", "ge", "eq", "ne")
    for name in (*arithmetic, *(f"r{each}" for each in arithmetic), *others, *comparisons):
        setattr(GuessedFloat, f"__{name}__", _following(f"__{name}__"))
    for name, hand_over in (
        ("item", _as_guess),
        ("tolist", _as_guess),
        ("numpy", _as_array),
        ("__float__", _handed),
        ("__complex__", _handed),
    ):
        setattr(torch.Tensor, name, _watching(getattr(torch.Tensor, name), hand_over))
    torch.serialization.add_safe_globals([float])  # For a checkpoint that holds a GuessedFloat.
    for owner, name in (
        (torch._C._cudart, "cudaMemGetInfo"),
        (torch._C, "_accelerator_getMemoryInfo"),
    ):
        if hasattr(owner, name):
            setattr(owner, name, _estimating(getattr(owner, name)))
