"""The virtual GPU's own calls, which harness/vgpu/operators.c defines."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Callable
from typing import Any, cast

# What a stretch of memory holds. It is wholly known only if its state equals KNOWN.
KNOWN, GUESS, NOTHING = 1, 2, 4
# What happened inside an operator, outside those that it called.
LAUNCHED, READ_GUESS, CAPTURED, NESTED = 1, 2, 4, 8
NO_COUNT = -1

_library = ctypes.PyDLL("libcuda.so.1")
_STRETCH = (ctypes.c_uint64, ctypes.c_uint64)


def _function(
    name: str, *parameters: type, result: type | None = ctypes.c_int
) -> Callable[..., Any]:
    function = getattr(_library, f"rig_vgpu_{name}")
    function.argtypes, function.restype = parameters, result
    return cast(Callable[..., Any], function)


begin_operator = _function("begin_operator", ctypes.c_int64, result=None)
end_operator = _function("end_operator")
state = _function("state", *_STRETCH)
fill_byte = _function("fill_byte", *_STRETCH)
load = _function("load", *_STRETCH, ctypes.c_void_p)
store = _function("store", *_STRETCH, ctypes.c_void_p)
fill = _function("fill", *_STRETCH, ctypes.c_ubyte)
doubt = _function("doubt", *_STRETCH)
forget = _function("forget", *_STRETCH)
_attach = _function("attach", result=ctypes.c_char_p)
_note = _function("note", ctypes.c_char_p, ctypes.c_char_p)


def attach() -> str:
    """Returns the path, less its ending, of the files that this process reports in."""
    return os.fsdecode(_attach())


def note(key: str, *fields: object) -> None:
    """Adds a fact to the report. harness/dry_run/reports.c has the keys."""
    line = "\t".join(str(field).replace("\t", " ").replace("\n", " ") for field in fields)
    _note(key.encode(), line.encode(errors="replace"))
