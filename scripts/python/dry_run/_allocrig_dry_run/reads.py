"""Notes where the program reads values that were never computed, and what hangs on them."""

from __future__ import annotations

import dis
import functools
import os
import sys
import threading
from collections.abc import Callable
from types import CodeType, FrameType

import torch

from . import device
from .values import Tensor

# The kinds of read. Only LOGGED leaves the figures as sure as they were.
LOGGED, SHAPE, INTEGER, COMPARED = "logged", "shape", "integer", "compared"

_TORCH = os.path.dirname(torch.__file__) + os.sep
_INTERNAL = (_TORCH, os.path.dirname(__file__) + os.sep)
# What these read is only printed or saved.
_OUTPUT_ONLY = {_TORCH + name for name in ("_tensor_str.py", "storage.py", "serialization.py")}


class _Thread(threading.local):
    read_guess = False  # Since the start of the latest call of a method that install() wraps.
    in_method = False


_thread = _Thread()


def note(kind: str) -> None:
    """Notes a read at the innermost line outside PyTorch."""
    _thread.read_guess = True
    frame: FrameType | None = sys._getframe()
    is_output = False
    while frame and frame.f_code.co_filename.startswith(_INTERNAL):
        is_output |= frame.f_code.co_filename in _OUTPUT_ONLY
        frame = frame.f_back
    if not frame:
        device.note("read", kind, "", 0, "the backward pass")
        return
    code = frame.f_code
    if kind == LOGGED and not _thread.in_method and _is_then_compared(code, frame.f_lasti):
        kind = COMPARED
    device.note(
        "read", LOGGED if is_output else kind, code.co_filename, frame.f_lineno, code.co_name
    )


@functools.cache
def _is_then_compared(code: CodeType, offset: int) -> bool:
    """`float(x)`, lists and arrays cannot be followed, but the rest of their line can be seen."""
    next_line = min(
        (start for start, _ in dis.findlinestarts(code) if start > offset), default=None
    )
    return any(
        each.opname == "COMPARE_OP" and offset < each.offset < (next_line or sys.maxsize)
        for each in dis.get_instructions(code)
    )


class GuessedFloat(float):
    """What `item()` gives in place of a computed number. It can be logged, but not steered by."""

    __slots__ = ()
    __hash__ = float.__hash__

    def __reduce__(self) -> tuple[type, tuple[float]]:
        return float, (float.__float__(self),)


def _following(name: str) -> Callable[..., object]:
    def method(*operands: object) -> object:
        result = getattr(float, name)(*operands)
        if isinstance(result, float):
            return GuessedFloat(result)
        if result is not NotImplemented:
            note(COMPARED)
        return result

    return method


def _watching(method: Callable[[Tensor], object]) -> Callable[[Tensor], object]:
    @functools.wraps(method)
    def watched(tensor: Tensor) -> object:
        _thread.read_guess, _thread.in_method = False, True
        try:
            value = method(tensor)
        finally:
            _thread.in_method = False
        if _thread.read_guess and type(value) is float:
            return GuessedFloat(value)
        if _thread.read_guess and tensor.is_floating_point():
            note(COMPARED)
        return value

    return watched


def install() -> None:
    arithmetic = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow")
    others = ("neg", "abs", "round", "floor", "ceil", "trunc", "int", "bool")
    comparisons = ("lt", "le", "gt", "ge", "eq", "ne")
    for name in (*arithmetic, *(f"r{each}" for each in arithmetic), *others, *comparisons):
        setattr(GuessedFloat, f"__{name}__", _following(f"__{name}__"))
    for name in ("item", "__bool__", "__int__"):
        setattr(torch.Tensor, name, _watching(getattr(torch.Tensor, name)))
    torch.serialization.add_safe_globals([float])  # For a checkpoint that holds a GuessedFloat.
