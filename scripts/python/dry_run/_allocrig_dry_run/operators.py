"""Stands in front of each of PyTorch's operators that has a CUDA kernel.

The operator runs as it always does, and so asks for the same memory. Afterwards its results are
worked out on the CPU, or marked as never computed. The hooks sit at the dispatcher's last stop
before the kernel: unlike a dispatch mode, which makes PyTorch avoid in-place operations, they
change no request.
"""

from __future__ import annotations

import functools
import math
import threading
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch

from . import device, reads, values
from .values import Keywords, Tensor, Value

Arguments = Sequence[Value]

_NUMBERS = (int, float, complex)
_KEYS = torch._C.DispatchKey
# These write `self` without reading it.
_OVERWRITING = {"copy_", "fill_", "zero_", "random_", "bernoulli_", "normal_", "uniform_"}
# Beside pointwise ones, these give the same for one element as for many that are equal.
_SIZE_BLIND = {"fill_", "zero_", "copy_", "any", "all"}

_library: Any = None


class _Thread(threading.local):
    is_passing = False  # Operators are called on behalf of one that is handled as a whole.


_thread = _Thread()


class Route(NamedTuple):
    """Where the dispatcher goes after the hook."""

    keys: Any
    backend: Any
    is_cuda: bool


@functools.cache
def _route(raw_keys: int) -> Route:
    keys = torch._C.DispatchKeySet.from_raw_repr(raw_keys).remove(_KEYS.BackendSelect)
    backend = keys.highestPriorityTypeId()
    return Route(keys, backend, backend == _KEYS.CUDA)


class Operator:
    """The usual kind, which computes its outputs from its inputs."""

    def __init__(self, name: str) -> None:
        self.name, _, overload = name.partition(".")
        self._op = getattr(getattr(torch.ops.aten, self.name), overload or "default")
        parameters = self._op._schema.arguments
        written = [each for each in parameters if each.alias_info and each.alias_info.is_write]
        self._written_places = [parameters.index(each) for each in written if not each.kwarg_only]
        self._out_names = [each.name for each in written if each.kwarg_only]
        self._tensor_places = [
            at for at, each in enumerate(parameters) if str(each.type) == "Tensor"
        ]
        self._first_input = int(self.name in _OVERWRITING and bool(self._written_places))
        self._is_elementwise = torch.Tag.pointwise in self._op.tags or self.name in _SIZE_BLIND
        self._is_random = torch.Tag.nondeterministic_seeded in self._op.tags
        self._takes_generator = any(each.name == "generator" for each in parameters)

    def call(self, route: Route, arguments: Arguments, keywords: Keywords) -> Value:
        """Passes the call on. A number that stood for a tensor has arrived as a number."""
        for place in self._tensor_places:
            if place < len(arguments) and isinstance(arguments[place], _NUMBERS):
                if torch._C._should_allow_numbers_as_tensors(self.name) and self.name != "copy_":
                    return self._op._op_dk(route.backend, *arguments, **keywords)
                arguments = self._with_tensor_at(place, arguments)
        return self._op._handle.redispatch_boxed(route.keys, *arguments, **keywords)

    def _with_tensor_at(self, place: int, arguments: Arguments) -> Arguments:
        number = arguments[place]
        partner = [each for each in arguments if isinstance(each, torch.Tensor)][-1:] or [number]
        widest = {float: torch.float64, complex: torch.complex128}.get(type(number))
        tensor = torch.tensor(number, dtype=widest, device="cpu").to(
            torch.result_type(*partner, number)
        )
        return (*arguments[:place], tensor, *arguments[place + 1 :])

    def _observe(
        self, route: Route, arguments: Arguments, keywords: Keywords, count: int = device.NO_COUNT
    ) -> tuple[Value, int]:
        device.begin_operator(count)
        try:
            result = self.call(route, arguments, keywords)
        finally:
            outcome = device.end_operator()
        return result, outcome

    def _observe_whole(
        self, route: Route, arguments: Arguments, keywords: Keywords, count: int = device.NO_COUNT
    ) -> tuple[Value, int]:
        _thread.is_passing = True
        try:
            return self._observe(route, arguments, keywords, count)
        finally:
            _thread.is_passing = False

    def run(self, route: Route, arguments: Arguments, keywords: Keywords) -> Value:
        # An operator that works in place may change its inputs through those that it calls.
        written = [arguments[place] for place in self._written_places if place < len(arguments)]
        evaluation = self._plan(arguments, keywords, written) if written else None
        result, outcome = self._observe(route, arguments, keywords)
        if outcome & device.READ_GUESS:
            reads.note(reads.INTEGER)
        if outcome & device.LAUNCHED:
            outputs = self._outputs(arguments, keywords, result)
            if not written:
                evaluation = self._plan(arguments, keywords, outputs)
            self._settle(None if outcome & device.CAPTURED else evaluation, outputs)
        return result

    def _outputs(self, arguments: Arguments, keywords: Keywords, result: Value) -> list[Value]:
        written = [arguments[place] for place in self._written_places if place < len(arguments)]
        return [result, *written, *(keywords[name] for name in self._out_names)]

    def _inputs(self, arguments: Arguments, keywords: Keywords) -> list[Tensor]:
        named = [value for name, value in keywords.items() if name not in self._out_names]
        return list(values.on_gpu((arguments[self._first_input :], named)))

    def _plan(
        self, arguments: Arguments, keywords: Keywords, outputs: list[Value]
    ) -> values.Evaluation | None:
        outputs = list(values.on_gpu(outputs))
        if not outputs or (
            self._is_random and (not self._takes_generator or any(map(values.is_float, outputs)))
        ):
            return None
        evaluation = values.plan(
            arguments,
            keywords,
            self._inputs(arguments, keywords),
            outputs,
            is_elementwise=self._is_elementwise and not self._is_random,
        )
        if evaluation and self._is_random:
            evaluation.draw_from_own_generator()
        return evaluation

    def _settle(self, evaluation: values.Evaluation | None, outputs: list[Value]) -> None:
        if evaluation:
            try:
                result = self._op(*evaluation.arguments, **evaluation.keywords)
                results = self._outputs(evaluation.arguments, evaluation.keywords, result)
                for on_host, output in dict(_paired(results, outputs)).values():
                    evaluation.store(on_host, output)
                return
            except (RuntimeError, IndexError, ValueError, TypeError):
                pass  # The CPU has no such kernel, or a guess was out of range.
        for output in values.on_gpu(outputs):
            device.doubt(*values.stretch(output))


def _paired(results: Arguments, outputs: Arguments) -> Iterator[tuple[int, tuple[Tensor, Tensor]]]:
    for result, output in zip(results, outputs, strict=False):
        if isinstance(output, values.LISTS):
            yield from _paired(result, output)
        elif any(True for _ in values.on_gpu([output])):
            if result is None:
                raise ValueError("the CPU's kernel has no such output")
            yield id(output), (result, output)


class Read(Operator):
    """`item()`."""

    def run(self, route: Route, arguments: Arguments, keywords: Keywords) -> Value:
        result, outcome = self._observe_whole(route, arguments, keywords)
        if not outcome & device.READ_GUESS:
            return result
        reads.note(reads.LOGGED if values.is_float(arguments[0]) else reads.INTEGER)
        return values.to_host(arguments[0]).item()


class Copy(Operator):
    """A copy to or from the host keeps its data at any size, even where a kernel converts it."""

    def run(self, route: Route, arguments: Arguments, keywords: Keywords) -> Value:
        to, source = arguments[:2]
        if not isinstance(source, torch.Tensor) or to.is_cpu == source.is_cpu or not to.numel():
            return super().run(route, arguments, keywords)
        known = source.is_cpu or values.is_known(source)
        result, outcome = self._observe_whole(route, arguments, keywords)
        if source.is_cpu:
            if outcome & device.LAUNCHED:
                evaluation = values.Evaluation(arguments, keywords, known=True)
                self._settle(None if outcome & device.CAPTURED else evaluation, [to, to])
            return result
        if not known or outcome & device.CAPTURED:
            reads.note(reads.LOGGED if values.is_float(source) else reads.INTEGER)
        if outcome & device.LAUNCHED or (not known and values.is_float(source)):
            to.copy_(values.to_host(source))
        return result


class DataDependentShape(Operator):
    """It reads a count from the device, and is told the true one, or else the largest."""

    def _dimension(self, arguments: Arguments) -> int | None:
        if self.name.startswith("unique_dim"):
            return int(arguments[1])
        return arguments[3] if self.name == "unique_consecutive" and len(arguments) > 3 else None

    def run(self, route: Route, arguments: Arguments, keywords: Keywords) -> Value:
        source, dimension = arguments[0], self._dimension(arguments)
        known = values.is_known(source)

        def length(result: Value) -> int:
            return int((result[0] if isinstance(result, tuple) else result).size(dimension or 0))

        if known:
            count = length(
                getattr(torch.ops.aten, self.name)(values.to_host(source), *arguments[1:])
            )
        else:
            count = source.numel() if dimension is None else source.size(dimension)
        result, outcome = self._observe_whole(route, arguments, keywords, count)
        if outcome & device.READ_GUESS and (not known or length(result) != count):
            reads.note(reads.SHAPE if length(result) == count else reads.INTEGER)
        outputs = self._outputs(arguments, keywords, result)
        self._settle(self._plan(arguments, keywords, outputs) if known else None, outputs)
        return result


class Equality(Operator):
    """`isnan`, `isinf` and `isfinite` are made of these. Computed numbers count as finite."""

    def run(self, route: Route, arguments: Arguments, keywords: Keywords) -> Value:
        result = super().run(route, arguments, keywords)
        left, right = arguments[:2]
        is_check = right is left or (isinstance(right, float) and right == math.inf)
        if is_check and values.is_float(left) and not values.is_known(left):
            device.fill(*values.stretch(result), (right is left) == (self.name == "eq"))
        return result


class Check(Operator):
    """It looks for numerical failures, and is taken to find none."""

    def run(self, route: Route, arguments: Arguments, keywords: Keywords) -> Value:
        result, _ = self._observe_whole(route, arguments, keywords)
        for scaled in values.on_gpu(arguments[:1] if self._written_places else ()):
            device.doubt(*values.stretch(scaled))
        return result


class ScalarOnDevice(Operator):
    """It hands other operators a number on the GPU, in a form that cannot be passed to Python.

    They are kept from the hooks. That also skips where factories choose their device.
    """

    def call(self, route: Route, arguments: Arguments, keywords: Keywords) -> Value:
        if not route.is_cuda:
            return super().call(route, arguments, keywords)
        with (
            torch._C._ExcludeDispatchKeyGuard(torch._C.DispatchKeySet(_KEYS.BackendSelect)),
            torch._C._IncludeDispatchKeyGuard(_KEYS.CUDA),
        ):
            return super().call(route, arguments, keywords)


_KINDS = {
    **dict.fromkeys(
        (
            "pow.Scalar",
            "pow.Scalar_out",
            "isin.Scalar_Tensor",
            "isin.Scalar_Tensor_out",
            "searchsorted.Scalar",
            "searchsorted.Scalar_out",
            "bucketize.Scalar",
        ),
        ScalarOnDevice,
    ),
    "_local_scalar_dense": Read,
    "copy_": Copy,
    **dict.fromkeys(("eq.Tensor", "ne.Tensor", "eq.Scalar", "ne.Scalar"), Equality),
    **dict.fromkeys(("_amp_foreach_non_finite_check_and_unscale_", "_linalg_check_errors"), Check),
    **dict.fromkeys(
        (
            "nonzero",
            "nonzero.out",
            "_unique",
            "_unique2",
            "unique_consecutive",
            "unique_dim",
            "unique_dim_consecutive",
        ),
        DataDependentShape,
    ),
}


@functools.cache
def _operator(name: str) -> Operator:
    return _KINDS.get(name, Operator)(name)


def _hook(name: str, keys: Value, /, *arguments: Value, **keywords: Value) -> Value:
    route = _route(keys.raw_repr())
    with torch._C.DisableTorchFunction():
        if route.is_cuda and not _thread.is_passing:
            return _operator(name).run(route, arguments, keywords)
        return _operator(name).call(route, arguments, keywords)


def _names_at(key: str) -> set[str]:
    names = torch._C._dispatch_get_registrations_for_dispatch_key(key)
    return {name.removeprefix("aten::") for name in names if name.startswith("aten::")}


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


def install() -> None:
    global _library  # The hooks last as long as it does.
    _library = torch._C._dispatch_library("IMPL", "aten", "")
    for name in (_names_at("CUDA") | set(_KINDS)) - _names_at("BackendSelect"):
        if name.partition(".")[0] not in _NOT_HOOKED:
            _library.impl(name, "BackendSelect", functools.partial(_hook, name), True)
