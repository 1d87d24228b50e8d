"""Sees from a function's code whether it steers by a plain number, which cannot be followed."""

from __future__ import annotations

import dis
import enum
import functools
import itertools
from collections.abc import Iterator
from types import CodeType, FrameType

Line = list[dis.Instruction]

_STEERING_BUILTINS = {"int", "min", "max", "sorted"}
_TRUTH_TESTS = ("IF_TRUE", "IF_FALSE", "OR_POP", "TO_BOOL", "UNARY_NOT")
_CLOSENESS_TESTS = {"isclose", "allclose"}
# Compiled functions of math and torch, which take the plain value out of any kind of float.
_CONVERTERS = {"exp", "log", "log2", "log10", "sqrt", "pow", "fabs", "fsum", "tensor", "as_tensor"}


class _Fate(enum.Enum):
    DROPPED, RETURNED, COMPARED = range(3)


def _names(instructions: Line, action: str) -> set[object]:
    found: set[object] = set()
    for each in instructions:
        if action in each.opname and each.opname != "LOAD_CONST":
            found.update(each.argval if isinstance(each.argval, tuple) else [each.argval])
    return found


def _lines(code: CodeType) -> list[Line]:
    starts = dict(dis.findlinestarts(code))
    lines: dict[int | None, Line] = {}
    number = None
    for each in dis.get_instructions(code):
        number = starts.get(each.offset, number)
        lines.setdefault(number, []).append(each)
    return list(lines.values())


def _steers(line: Line, rest: Line) -> bool:
    return bool(
        any(each.opname == "COMPARE_OP" for each in rest)
        or any(each.opname.endswith(_TRUTH_TESTS) for each in rest[1:2])
        or (_names(line, "LOAD_GLOBAL") | _names(line, "LOAD_NAME")) & _STEERING_BUILTINS
        or _names(line, "LOAD") & _CLOSENESS_TESTS
    )


def _converts(line: Line) -> bool:
    attributes = _names(line, "LOAD_ATTR") | _names(line, "LOAD_METHOD")
    return bool(
        attributes & (_CONVERTERS | _CLOSENESS_TESTS) and _names(line, "LOAD") & {"math", "torch"}
    )


def _returns(rest: Line) -> bool:
    """A function's last line also holds the `return None` that follows it."""
    return any(
        each.opname == "RETURN_VALUE" and before.opname != "LOAD_CONST"
        for before, each in itertools.pairwise(rest)
    )


def _uses(lines: list[Line], call: int, variables: set[object]) -> Iterator[tuple[Line, Line]]:
    """Gives each line that has the call or loads one of the variables, and its part from there."""
    for line in lines:
        for at, each in enumerate(line):
            if each.offset == call or _names([each], "LOAD") & variables:
                yield line, line[at:]
                break


@functools.cache
def _fate(code: CodeType, offset: int, is_plain: bool) -> _Fate:
    """Follows the result of the call at `offset` along its line, and through variables."""
    lines = _lines(code)
    call = max(each.offset for line in lines for each in line if each.offset <= offset)
    followed: set[object] = set()
    plain: set[object] = set()  # Those of them that cannot note a comparison themselves.
    while True:
        fate, known = _Fate.DROPPED, (len(followed), len(plain))
        for line, rest in _uses(lines, call, set(followed)):
            followed |= _names(rest, "STORE")
            if is_plain or _names(line, "LOAD") & plain or _converts(line):
                if _steers(line, rest):
                    return _Fate.COMPARED
                plain |= _names(rest, "STORE")
                fate = _Fate.RETURNED if _returns(rest) else fate
        if known == (len(followed), len(plain)):
            return fate


def is_then_compared(frame: FrameType, *, is_plain: bool, is_number: bool) -> bool:
    """Looks at what the frame does with the result of its present call, once that is plain.

    A number that is returned is followed into the caller.
    """
    fate = _fate(frame.f_code, frame.f_lasti, is_plain)
    if fate is _Fate.RETURNED and is_number and frame.f_back:
        return is_then_compared(frame.f_back, is_plain=True, is_number=True)
    return fate is _Fate.COMPARED
