"""What is done round one call of an operator."""

from __future__ import annotations

import threading
from typing import NamedTuple

import torch

from . import device, evaluation, reads, values
from .evaluation import Arguments, Evaluation, Keywords
from .values import Tensor, Value

_NUMBERS = (bool, int, float, complex)
# These write `self` without reading it.
_OVERWRITING = {"copy_", "fill_", "zero_", "random_", "bernoulli_", "normal_", "uniform_"}
# Beside pointwise ones, these give the same for one element as for many that are equal.
_SIZE_BLIND = {"fill_", "zero_", "copy_", "any", "all"}

# A GPU would draw other numbers, and the CPU's own sequence must not be disturbed.
_generator = torch.Generator().manual_seed(0)


class _Thread(threading.local):
    is_passing = False  # Operators are called on behalf of one that is handled as a whole.


thread = _Thread()


class Route(NamedTuple):
    """Where the dispatcher goes after the hook."""

    keys: Value
    backend: Value
    is_cuda: bool
    is_cpu: bool
    in_python: bool  # Kernels that are written in Python come first, as under torch.compile.


_CPU = torch._C.DispatchKey.CPU
_TO_CPU = Route(torch._C.DispatchKeySet(_CPU), _CPU, is_cuda=False, is_cpu=True, in_python=False)


class Operator:
    """The usual kind, which computes its outputs from its inputs."""

    def __init__(self, name: str) -> None:
        self.name, _, overload = name.partition(".")
        self._op = getattr(getattr(torch.ops.aten, self.name), overload or "default")
        self._redispatch = self._op._handle.redispatch_boxed
        parameters = self._op._schema.arguments
        self._places = {each.name: at for at, each in enumerate(parameters)}
        written = [each for each in parameters if each.alias_info and each.alias_info.is_write]
        self._written_places = [self._places[each.name] for each in written if not each.kwarg_only]
        self._out_names = [each.name for each in written if each.kwarg_only]
        self._tensor_places = [
            at
            for at, each in enumerate(parameters)
            if str(each.type) in ("Tensor", "Optional[Tensor]") and not each.kwarg_only
        ]
        self._takes_numbers = (
            torch._C._should_allow_numbers_as_tensors(self.name) and self.name != "copy_"
        )
        self._first_input = int(self.name in _OVERWRITING and bool(self._written_places))
        self._is_random = torch.Tag.nondeterministic_seeded in self._op.tags
        self._is_size_blind = not self._is_random and (
            torch.Tag.pointwise in self._op.tags or self.name in _SIZE_BLIND
        )
        # What a forward kernel saves for its backward one differs between the devices.
        self._is_evaluated = "backward" not in self.name and (
            not self._is_random or "generator" in self._places
        )

    def call(self, route: Route, arguments: Arguments, keywords: Keywords) -> Value:
        """Passes the call on. A number that stood for a tensor has arrived as a number."""
        if route.in_python:
            kernel = self._op._dispatch_cache.get(route.backend)
            if callable(kernel := kernel or self._op._get_dispatch(route.backend)):
                return kernel(*arguments, **keywords)
        for place in self._tensor_places:
            if place < len(arguments) and type(arguments[place]) in _NUMBERS:
                if self._takes_numbers:
                    return self._op._op_dk(route.backend, *arguments, **keywords)
                arguments = _with_tensor_at(place, arguments)
        return self._redispatch(route.keys, *arguments, **keywords)

    def run(self, route: Route, arguments: Arguments, keywords: Keywords) -> Value:
        """Calls it on the GPU, and then sees to the values of its outputs."""
        # An operator that works in place may change its inputs through those that it calls.
        written = self._written(arguments, keywords)
        outputs = values.tensors_in(written)
        plan = self._plan(arguments, keywords, outputs) if outputs else None
        result, outcome = self._observe(route, arguments, keywords)
        if outcome & device.READ_GUESS:
            reads.note(reads.INTEGER)
        if outcome & device.LAUNCHED:
            produced = self._produced(result, written)
            if not outputs and (outputs := values.tensors_in(produced)):
                plan = self._plan(arguments, keywords, outputs)
            self._settle(plan, produced, outcome)
        return result

    def run_on_host(self, route: Route, arguments: Arguments, keywords: Keywords) -> Value:
        """Calls it on the CPU, and follows floats that came from the GPU as placeholders."""
        result, is_known = self._call_on_host(route, arguments, keywords)
        if not is_known:
            outputs = values.tensors_in([result, self._written(arguments, keywords)])
            if isinstance(result, bool) or not all(map(values.is_float, outputs)):
                reads.note(reads.COMPARED)
            for output in filter(values.is_float, outputs):
                values.mark_unknown(output)
        return result

    def _call_on_host(
        self, route: Route, arguments: Arguments, keywords: Keywords
    ) -> tuple[Value, bool]:
        is_known = all(map(values.is_known, self._inputs(arguments, keywords)))
        thread.is_passing = True
        try:
            return self.call(route, arguments, keywords), is_known
        finally:
            thread.is_passing = False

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
        thread.is_passing = True
        try:
            return self._observe(route, arguments, keywords, count)
        finally:
            thread.is_passing = False

    def _argument(self, arguments: Arguments, name: str, default: Value = None) -> Value:
        """The dispatcher leaves out trailing arguments that have their defaults."""
        place = self._places.get(name, len(arguments))
        return arguments[place] if place < len(arguments) else default

    def _written(self, arguments: Arguments, keywords: Keywords) -> list[Value]:
        written = [arguments[place] for place in self._written_places if place < len(arguments)]
        for name in self._out_names:
            written.append(keywords[name])
        return written

    def _produced(self, result: Value, written: list[Value]) -> list[Value]:
        """Lists each output once: those that are written in place are often returned too."""
        return written if written and result is written[0] else [result, *written]

    def _inputs(self, arguments: Arguments, keywords: Keywords) -> list[Tensor]:
        inputs = values.tensors_in(arguments[self._first_input :])
        if keywords:
            inputs += values.tensors_in(
                value for name, value in keywords.items() if name not in self._out_names
            )
        return inputs

    def _plan(
        self, arguments: Arguments, keywords: Keywords, outputs: list[Tensor]
    ) -> Evaluation | None:
        """Returns how to work the outputs out, unless that is slow or would tell nothing.

        Integers are worked out even from guesses, so that the program's logic stays consistent.
        Floats are not, as they could come to zero or infinity, but `where` makes no new ones.
        """
        if not self._is_evaluated:
            return None
        inputs = self._inputs(arguments, keywords)
        known = not self._is_random and all(map(values.is_known, inputs))
        if not known and self.name != "where" and any(map(values.is_float, outputs)):
            return None
        if all(map(evaluation.is_small, outputs)) and all(map(evaluation.is_small, inputs)):
            drawn = {"generator": _generator} if self._is_random else {}
            return evaluation.prepare(arguments, keywords | drawn, known=known)
        if known and self._is_uniform(inputs) and all(map(values.is_dense, outputs)):
            return evaluation.prepare(arguments, keywords, known=True, uniform=True)
        return None

    def _is_uniform(self, inputs: list[Tensor]) -> bool:
        if self.name == "sum":
            return bool(evaluation.fill_byte(inputs[0]) == 0)
        return self._is_size_blind and all(evaluation.fill_byte(each) >= 0 for each in inputs)

    def _evaluate(self, plan: Evaluation, produced: list[Value]) -> bool:
        try:
            with values.plain_cpu():
                result = self.call(_TO_CPU, plan.arguments, plan.keywords)
                written = self._written(plan.arguments, plan.keywords)
                plan.store(produced, self._produced(result, written))
        except evaluation.FAILURES:
            return False
        return True

    def _settle(self, plan: Evaluation | None, produced: list[Value], outcome: int) -> None:
        if outcome & device.CAPTURED or not plan or not self._evaluate(plan, produced):
            for output in values.tensors_in(produced):
                if output.is_cuda:
                    values.mark_unknown(output)


def _with_tensor_at(place: int, arguments: Arguments) -> Arguments:
    number = arguments[place]
    partner = [each for each in arguments if isinstance(each, torch.Tensor)][-1:] or [number]
    widest = {float: torch.float64, complex: torch.complex128}.get(type(number))
    with values.plain_cpu():
        tensor = torch.tensor(number, dtype=widest, device="cpu")
        tensor = tensor.to(torch.result_type(*partner, number))
    return (*arguments[:place], tensor, *arguments[place + 1 :])
