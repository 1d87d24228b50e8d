"""Follows floats that were never computed into NumPy, which a program need not have."""

from __future__ import annotations

import numpy as np

from . import reads
from .values import Value

_CHECKS = (np.isnan, np.isinf, np.isfinite)


class GuessedArray(np.ndarray):  # type: ignore[type-arg]
    """What `numpy()` gives for them. A mask or an index that is made of it is noted."""

    __array_priority__ = 1  # So that joining such arrays gives another.

    def __array_finalize__(self, _source: Value) -> None:
        if self.dtype.kind in "biu":
            reads.note(reads.COMPARED)

    def __array_prepare__(self, result: Value, _context: Value = None) -> Value:
        return result  # Or NumPy 1 would make even the result of a check one of these.

    def __array_wrap__(self, result: Value, context: Value = None, *_as_scalar: bool) -> Value:
        plain = np.asarray(result)
        followed = plain if context and context[0] in _CHECKS else plain.view(GuessedArray)
        return followed if plain.ndim else plain[()]

    def __repr__(self) -> str:
        return repr(np.asarray(self))

    def __reduce_ex__(self, protocol: Value) -> Value:
        return np.asarray(self).__reduce_ex__(protocol)
