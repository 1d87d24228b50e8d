"""Sees from a function's code whether it steers by a plain number, which cannot be followed."""

from __future__ import annotations

import dis
import functools
from types import CodeType

Line = list[dis.Instruction]

_STEERING_FUNCTIONS = {"int", "min", "max", "sorted"}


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


@functools.cache
def is_then_compared(code: CodeType, offset: int) -> bool:
    """Follows the result of the call at `offset` along its line, and through variables."""
    lines = _lines(code)
    call = max(each.offset for line in lines for each in line if each.offset <= offset)
    followed: set[object] = set()
    while True:
        stored = set(followed)
        for line in lines:
            uses = (
                at
                for at, each in enumerate(line)
                if each.offset == call or _names([each], "LOAD") & followed
            )
            rest = line[next(uses, len(line)) :]
            if any(each.opname == "COMPARE_OP" for each in rest):
                return True
            if rest and _names(line, "LOAD") & _STEERING_FUNCTIONS:
                return True
            stored |= _names(rest, "STORE")
        if stored == followed:
            return False
        followed = stored
