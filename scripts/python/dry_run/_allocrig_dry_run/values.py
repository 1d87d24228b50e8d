"""Works small results out on the CPU, so that a program that reads them gets true values."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import torch

from . import device

Tensor = Any
Value = Any  # Whatever an operator takes or returns.
Keywords = dict[str, Any]

# In elements. Masks and indices steer programs, and floats seldom do.
MAX_INTEGERS = 1 << 20
MAX_FLOATS = 1 << 14
# What a float that was never computed reads as. Zero would break logarithms and end loops.
PLACEHOLDER = 0.5

LISTS = (list, tuple)

_generator = torch.Generator().manual_seed(0)


def on_gpu(values: Iterable[Value]) -> Iterator[Tensor]:
    """Gives the tensors on a GPU, and not empty, among values that may be nested in lists."""
    for value in values:
        if isinstance(value, torch.Tensor):
            if value.is_cuda and value.numel():
                yield value
        elif isinstance(value, LISTS):
            yield from on_gpu(value)


def is_float(tensor: Tensor) -> bool:
    return bool(tensor.dtype.is_floating_point or tensor.dtype.is_complex)


def _extent(tensor: Tensor) -> int:
    """Counts the elements from the first to the last, with any gaps between."""
    if tensor.is_contiguous():
        return int(tensor.numel())
    return int(
        1
        + sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=False))
    )


def stretch(tensor: Tensor) -> tuple[int, int]:
    return tensor.data_ptr(), _extent(tensor) * tensor.element_size()


def is_known(tensor: Tensor) -> bool:
    return bool(device.state(*stretch(tensor)) == device.KNOWN)


def _is_dense(tensor: Tensor) -> bool:
    return bool(_extent(tensor) == tensor.numel())


def _is_small(tensor: Tensor) -> bool:
    limit = MAX_FLOATS if is_float(tensor) else MAX_INTEGERS
    return tensor.numel() <= limit and _extent(tensor) <= limit


def to_host(tensor: Tensor) -> Tensor:
    """Returns a copy with the same strides, and so the same gaps."""
    address, size = stretch(tensor)
    flat = torch.empty(_extent(tensor), dtype=tensor.dtype, device="cpu")
    if tensor.numel() and is_float(tensor) and device.state(address, size) == device.NOTHING:
        flat.fill_(PLACEHOLDER)
    elif tensor.numel():
        device.load(address, size, flat.data_ptr())
    return flat.as_strided(tensor.shape, tensor.stride())


def _one_element(tensor: Tensor) -> Tensor:
    return to_host(tensor.as_strided([min(size, 1) for size in tensor.shape], tensor.stride()))


def _converted(value: Value, convert: Callable[[Tensor], Tensor]) -> Value:
    if isinstance(value, LISTS):
        return [_converted(each, convert) for each in value]
    return convert(value) if isinstance(value, torch.Tensor) and value.is_cuda else value


class Evaluation:
    """One call of an operator, with its arguments copied to the host as they are now."""

    def __init__(
        self, arguments: Sequence[Any], keywords: Keywords, *, known: bool, uniform: bool = False
    ) -> None:
        convert = _one_element if uniform else to_host
        self.arguments = _converted(arguments, convert)
        self.keywords = {name: _converted(value, convert) for name, value in keywords.items()}
        self._is_known, self._is_uniform = known, uniform

    def draw_from_own_generator(self) -> None:
        """A GPU would draw other numbers, and the CPU's own sequence must not be disturbed."""
        self.keywords["generator"] = _generator
        self._is_known = False

    def store(self, result: Tensor, output: Tensor) -> None:
        address, size = stretch(output)
        known = self._is_known and (_is_dense(output) or is_known(output))
        if self._is_uniform:
            pattern = set(result.reshape(1).view(torch.uint8).tolist())
            known = len(pattern) == 1
            if known:
                device.fill(address, size, pattern.pop())
        elif result.shape == output.shape:
            laid_out = to_host(output).copy_(result)
            device.store(address, size, laid_out.data_ptr())
        else:
            known = False
        if not known:
            device.doubt(address, size)


def plan(
    arguments: Sequence[Any],
    keywords: Keywords,
    inputs: list[Tensor],
    outputs: list[Tensor],
    *,
    is_elementwise: bool,
) -> Evaluation | None:
    """Returns how to work the outputs out, unless that is slow or would tell nothing.

    Integers are worked out even from guesses, so that the program's logic stays consistent.
    """
    if all(map(_is_small, outputs)) and all(map(_is_small, inputs)):
        known = all(map(is_known, inputs))
        if known or not any(map(is_float, outputs)):
            return Evaluation(arguments, keywords, known=known)
    elif (
        is_elementwise
        and all(device.fill_byte(*stretch(each)) >= 0 for each in inputs)
        and all(map(_is_dense, outputs))
        and all(each.numel() == 1 for each in arguments if torch.is_tensor(each) and each.is_cpu)
    ):
        return Evaluation(arguments, keywords, known=True, uniform=True)
    return None
