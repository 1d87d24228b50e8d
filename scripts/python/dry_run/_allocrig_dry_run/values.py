"""The values of tensors: whether they are known, and copies of them on the host."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import torch

from . import device

Tensor = Any
Value = Any  # Whatever an operator takes or returns.

# What a float that was never computed reads as. Zero would break logarithms and end loops.
PLACEHOLDER = 0.5
LISTS = (list, tuple)

_KEYS = torch._C.DispatchKey
_CPU = torch._C.DispatchKeySet(_KEYS.CPU)
_ABOVE_KERNELS = (
    torch._C.DispatchKeySet(_KEYS.AutogradCPU)
    .add(_KEYS.ADInplaceOrView)
    .add(_KEYS.AutocastCPU)
    .add(_KEYS.Python)
)

host_holds_guesses = False  # Until then, operators on the CPU need no look.


def plain_cpu() -> Value:
    """A context in which operators go straight to the CPU's kernels, past modes and the hooks."""
    return torch._C._ForceDispatchKeyGuard(_CPU, _ABOVE_KERNELS)


def tensors_in(values: Iterable[Value]) -> list[Tensor]:
    """Gives those that are strided and not empty, among values that may be nested in lists."""
    found = []
    for value in values:
        if isinstance(value, torch.Tensor):
            if value.numel() and value.layout is torch.strided and not value.is_nested:
                found.append(value)
        elif isinstance(value, LISTS):
            found += tensors_in(value)
    return found


def is_float(tensor: Tensor) -> bool:
    dtype = tensor.dtype
    return bool(dtype.is_floating_point or dtype.is_complex)


def extent(tensor: Tensor) -> int:
    """Counts the elements from the first to the last, with any gaps between."""
    if tensor.is_contiguous():
        return int(tensor.numel())
    count = 1
    for size, step in zip(tensor.shape, tensor.stride(), strict=True):
        count += (size - 1) * step
    return count


def is_dense(tensor: Tensor) -> bool:
    return bool(extent(tensor) == tensor.numel())


def stretch(tensor: Tensor) -> tuple[int, int]:
    size = tensor.nbytes if tensor.is_contiguous() else extent(tensor) * tensor.itemsize
    return tensor.data_ptr(), size


def is_known(tensor: Tensor) -> bool:
    if tensor.is_cuda:
        return bool(device.state(*stretch(tensor)) == device.KNOWN)
    return not (host_holds_guesses and hasattr(tensor.untyped_storage(), "_holds_guesses"))


def mark_unknown(tensor: Tensor) -> None:
    """Old integers stay as the best guess, and so does what lies in a tensor's gaps."""
    global host_holds_guesses
    if not tensor.is_cuda:
        host_holds_guesses = tensor.untyped_storage()._holds_guesses = True
        return
    address, size = stretch(tensor)
    (device.forget if size == tensor.nbytes and is_float(tensor) else device.doubt)(address, size)


def to_host(tensor: Tensor, *, one_element: bool = False) -> Tensor:
    """Returns a copy with the same strides, and so the same gaps. It needs plain_cpu()."""
    shape = [min(size, 1) for size in tensor.shape] if one_element else tensor.shape
    count = min(tensor.numel(), 1) if one_element else extent(tensor)
    address, size = tensor.data_ptr(), count * tensor.itemsize
    copy = torch.empty_strided(shape, tensor.stride(), dtype=tensor.dtype, device="cpu")
    if device.state(address, size) & device.NOTHING:
        copy.as_strided([count], [1]).fill_(PLACEHOLDER if is_float(tensor) else 0)
    device.load(address, size, copy.data_ptr())
    if tensor.is_conj() or tensor.is_neg():
        torch._C._set_conj(copy, tensor.is_conj())
        torch._C._set_neg(copy, tensor.is_neg())
    return copy


def store(output: Tensor, result: Tensor, *, known: bool) -> None:
    """Puts values from the host into a tensor on the GPU. It needs plain_cpu()."""
    has_gaps = not is_dense(output)
    known = known and (not has_gaps or is_known(output))
    if has_gaps or _layout(result) != _layout(output):
        result = to_host(output).copy_(result)
    address, size = stretch(output)
    device.store(address, size, result.data_ptr())
    if not known:
        device.doubt(address, size)


def _layout(tensor: Tensor) -> tuple[Value, ...]:
    return tensor.dtype, tensor.shape, tensor.stride(), tensor.is_conj(), tensor.is_neg()
