"""Stands in front of each of PyTorch's operators that has a CUDA kernel.

The operator runs as it always does, and so asks for the same memory. Afterwards its results are
worked out on the CPU, or marked as never computed. The hooks sit at the dispatcher's last stop
before the kernel: unlike a dispatch mode, which makes PyTorch avoid in-place operations, they
change no request.
"""

from __future__ import annotations

import functools

import torch

from . import special, values
from .calls import Operator, Route, thread
from .values import Value

_KEYS = torch._C.DispatchKey
_AFTER_HOOK = torch._C._dispatch_keyset_full_after(_KEYS.BackendSelect).remove(
    _KEYS.PythonDispatcher
)
# These only make views or take memory.
_NOT_HOOKED = {
    "as_strided",
    "view",
    "_reshape_alias",
    "unfold",
    "view_as_real",
    "view_as_complex",
    "resize_",
    "set_",
    "record_stream",
    "is_set_to",
}

_library: Value = None
_routes: dict[object, Route] = {}
# A set of keys cannot be hashed, and in PyTorch 2.4 its text is all that it gives.
_identify = getattr(torch._C.DispatchKeySet, "raw_repr", repr)


def _new_route(given: Value) -> Route:
    keys = given & _AFTER_HOOK
    backend = keys.highestPriorityTypeId()
    in_python = given.has(_KEYS.PythonDispatcher)
    return Route(keys, backend, backend == _KEYS.CUDA, backend == _KEYS.CPU, in_python)


@functools.cache
def _operator(name: str) -> Operator:
    return special.KINDS.get(name, Operator)(name)


def _hook(name: str, keys: Value, /, *arguments: Value, **keywords: Value) -> Value:
    operator, identity = _operator(name), _identify(keys)
    route = _routes.get(identity) or _routes.setdefault(identity, _new_route(keys))
    try:
        with torch._C.DisableTorchFunction():
            if route.is_cuda and not thread.is_passing:
                return operator.run(route, arguments, keywords)
            if route.is_cpu and values.host_holds_guesses and not thread.is_passing:
                return operator.run_on_host(route, arguments, keywords)
            return operator.call(route, arguments, keywords)
    except torch.cuda.OutOfMemoryError as error:
        # These frames would keep tensors alive while the program recovers from a lack of memory.
        del arguments, keywords
        error.__traceback__ = None
        raise


def _names_at(key: str) -> set[str]:
    names = torch._C._dispatch_get_registrations_for_dispatch_key(key)
    return {name.removeprefix("aten::") for name in names if name.startswith("aten::")}


def install() -> None:
    global _library  # The hooks last as long as it does.
    _library = torch._C._dispatch_library("IMPL", "aten", "")
    shared = _names_at("CompositeExplicitAutograd") | _names_at("CompositeImplicitAutograd")
    for name in (_names_at("CUDA") | (shared & set(special.KINDS))) - _names_at("BackendSelect"):
        if name.partition(".")[0] not in _NOT_HOOKED:
            _library.impl(name, "BackendSelect", functools.partial(_hook, name), True)
