"""The operators that need more than the usual treatment."""

from __future__ import annotations

import math

import torch

from . import device, evaluation, reads, values
from .calls import Operator, Route
from .evaluation import Arguments, Keywords
from .values import Tensor, Value

_KEYS = torch._C.DispatchKey
_MAX_GAP_BYTES = 1 << 28


class Read(Operator):
    """`item()`."""

    def run(self, route: Route, arguments: Arguments, keywords: Keywords) -> Value:
        result, outcome = self._observe_whole(route, arguments, keywords)
        if not outcome & device.READ_GUESS:
            return result
        reads.note_number(arguments[0])
        with values.plain_cpu():
            return self._op(values.to_host(arguments[0], one_element=True))

    def run_on_host(self, route: Route, arguments: Arguments, keywords: Keywords) -> Value:
        if not values.is_known(arguments[0]):
            reads.note_number(arguments[0])
        return self.call(route, arguments, keywords)


def _is_thin_slice(tensor: Tensor) -> bool:
    """Its gaps would be copied with it, as for one position of a large cache."""
    return bool(tensor.is_cuda and values.stretch(tensor)[1] > tensor.nbytes + _MAX_GAP_BYTES)


class Copy(Operator):
    """A copy between devices keeps its data at any size, even where a kernel converts it."""

    def run(self, route: Route, arguments: Arguments, keywords: Keywords) -> Value:
        to, source = arguments[:2]
        if not isinstance(source, torch.Tensor) or to.device == source.device or not to.numel():
            return super().run(route, arguments, keywords)
        known = values.is_known(source) and not any(map(_is_thin_slice, (to, source)))
        if to.is_cuda and source.is_cuda and not known:
            return super().run(route, arguments, keywords)
        result, outcome = self._observe_whole(route, arguments, keywords)
        if not to.is_cuda:
            self._download(to, source, known and not outcome & device.CAPTURED, outcome)
        elif outcome & device.LAUNCHED or not known:
            plan = evaluation.prepare(arguments, keywords, known=True) if known else None
            self._settle(plan, [to], outcome)
        return result

    def _download(self, to: Tensor, source: Tensor, known: bool, outcome: int) -> None:
        is_float = values.is_float(source)
        if outcome & device.LAUNCHED or (is_float and not known):
            with values.plain_cpu():
                is_blank = device.state(*values.stretch(source)) == device.NOTHING
                to.copy_(values.to_host(source, one_element=is_blank or _is_thin_slice(source)))
        if known:
            return
        if not is_float:
            reads.note(reads.INTEGER)
        elif outcome & device.NESTED or not values.is_float(to):
            reads.note(reads.COMPARED)
        else:
            reads.note(reads.LOGGED)
            values.mark_unknown(to)


class DataDependentShape(Operator):
    """It reads a count from the device, and is told the true one, or else the largest."""

    def run(self, route: Route, arguments: Arguments, keywords: Keywords) -> Value:
        source, dimension = arguments[0], self._argument(arguments, "dim")
        known = values.is_known(source)

        def length(result: Value) -> int:
            found = result[0] if isinstance(result, tuple) else result
            return int(found.size(dimension or 0) if found.dim() else 1)

        count = source.size(dimension) if dimension is not None and source.dim() else source.numel()
        if known:
            try:
                with values.plain_cpu():
                    functional = getattr(torch.ops.aten, self.name)
                    count = length(functional(values.to_host(source), *arguments[1:]))
            except evaluation.FAILURES:
                known = False
        result, outcome = self._observe_whole(route, arguments, keywords, count)
        if outcome & device.READ_GUESS and (not known or length(result) != count):
            reads.note(reads.SHAPE if length(result) == count else reads.INTEGER)
        produced = self._produced(result, self._written(arguments, keywords))
        plan = self._plan(arguments, keywords, values.tensors_in(produced)) if known else None
        self._settle(plan, produced, outcome)
        return result


class Equality(Operator):
    """A float that was never computed is finite, and as a guess equals no other.

    `isnan`, `isinf` and `isfinite` are made of these.
    """

    def _is_check(self, arguments: Arguments) -> bool:
        left, right = arguments[0], arguments[-1]
        return right is left or (isinstance(right, float) and right == math.inf)

    def run(self, route: Route, arguments: Arguments, keywords: Keywords) -> Value:
        left, right = arguments
        if not values.is_float(left) or values.is_known(left):
            return super().run(route, arguments, keywords)
        result, outcome = self._observe_whole(route, arguments, keywords)
        device.fill(*values.stretch(result), (right is left) == (self.name == "eq"))
        if outcome & device.CAPTURED or not self._is_check(arguments):
            values.mark_unknown(result)
        return result

    def run_on_host(self, route: Route, arguments: Arguments, keywords: Keywords) -> Value:
        if self._is_check(arguments):
            return self._call_on_host(route, arguments, keywords)[0]
        return super().run_on_host(route, arguments, keywords)


class IsNan(Operator):
    def run_on_host(self, route: Route, arguments: Arguments, keywords: Keywords) -> Value:
        return self.call(route, arguments, keywords)


class FailureSearch(Operator):
    """It looks for numerical failures, and is taken to find none."""

    def run(self, route: Route, arguments: Arguments, keywords: Keywords) -> Value:
        result, _ = self._observe_whole(route, arguments, keywords)
        for scaled in values.tensors_in(self._written(arguments, keywords)[:1]):
            values.mark_unknown(scaled)
        return result


class Validation(Operator):
    """Its result decides only whether PyTorch raises an error. Guesses pass."""

    def run(self, route: Route, arguments: Arguments, keywords: Keywords) -> Value:
        result = super().run(route, arguments, keywords)
        if not values.is_known(result):
            device.fill(*values.stretch(result), self.name == "_is_all_true")
        return result


class Choice(Operator):
    """Among floats that were never computed, it picks those at the golden section.

    That is far from the special tokens at the ends of a vocabulary, even where a beam search has
    laid several end to end, so generation does not stop early.
    """

    _PLACE = (3 - math.sqrt(5)) / 2

    def run(self, route: Route, arguments: Arguments, keywords: Keywords) -> Value:
        source = arguments[0]
        if not source.dim() or not values.is_float(source) or values.is_known(source):
            return super().run(route, arguments, keywords)
        result, outcome = self._observe_whole(route, arguments, keywords)
        self._settle(None, [result], outcome)
        indices = result[1] if isinstance(result, tuple) else result
        if indices.numel() and evaluation.is_small(indices):
            count = self._argument(arguments, "k", 1)
            dimension = self._argument(arguments, "dim", -1 if self.name == "topk" else None)
            choices = source.numel() if dimension is None else source.size(dimension)
            shape = [1] * indices.dim()
            if count > 1:
                shape[dimension] = count
            with values.plain_cpu():
                chosen = torch.arange(count, device="cpu") + int((choices - count) * self._PLACE)
                values.store(indices, chosen.view(shape).expand(indices.shape), known=False)
        return result


class Seed(Operator):
    """One integer of the whole range seeds a library, as for an LSTM's dropout. Any will do."""

    def run(self, route: Route, arguments: Arguments, keywords: Keywords) -> Value:
        result = super().run(route, arguments, keywords)
        if not result.dim() and result.dtype == torch.int64 and keywords.get("generator"):
            device.fill(*values.stretch(result), 1)
        return result


class Scatter(Operator):
    """PyTorch inverts a permutation by filling an empty vector, as for packed sequences."""

    def _inputs(self, arguments: Arguments, keywords: Keywords) -> list[Tensor]:
        inputs = super()._inputs(arguments, keywords)
        target, _, index = arguments[:3]
        if target.dim() != 1 or index.shape != target.shape or not evaluation.is_small(index):
            return inputs
        with values.plain_cpu():
            is_filled = len(set(values.to_host(index).tolist())) == target.numel()
        return inputs[1:] if is_filled else inputs


class BatchNorm(Operator):
    """In training it updates its running statistics, which its schema does not say."""

    def _written(self, arguments: Arguments, keywords: Keywords) -> list[Value]:
        written = super()._written(arguments, keywords)
        if self._argument(arguments, "training", True):
            written += [self._argument(arguments, name) for name in ("running_mean", "running_var")]
        return written


class ScalarOnDevice(Operator):
    """It hands other operators a number on the GPU, in a form that cannot be passed to Python.

    They are kept from the hooks. That also skips where factories choose their device.
    """

    def call(self, route: Route, arguments: Arguments, keywords: Keywords) -> Value:
        if not route.is_cuda:
            return super().call(route, arguments, keywords)
        # Only a forced set is restored whole: including a key leaves its backend behind.
        included = torch._C._dispatch_tls_local_include_set().remove(_KEYS.BackendSelect)
        excluded = torch._C._dispatch_tls_local_exclude_set()
        with torch._C._ForceDispatchKeyGuard(included.add(_KEYS.CUDA), excluded):
            return super().call(route, arguments, keywords)


_NAMES: dict[type[Operator], str] = {
    Read: "_local_scalar_dense",
    Copy: "copy_",
    DataDependentShape: """nonzero nonzero.out _unique _unique2 unique_consecutive unique_dim
        unique_dim_consecutive""",
    Equality: "eq.Tensor ne.Tensor eq.Scalar ne.Scalar",
    IsNan: "isnan",
    FailureSearch: "_amp_foreach_non_finite_check_and_unscale_ _linalg_check_errors",
    Validation: "_is_all_true _is_any_true",
    Choice: """argmax argmax.out argmin argmin.out max.dim max.dim_max min.dim min.dim_min topk
        topk.values""",
    Seed: "random_",
    Scatter: "scatter_.src",
    BatchNorm: """native_batch_norm native_batch_norm.out cudnn_batch_norm cudnn_batch_norm.out
        batch_norm_update_stats batch_norm_gather_stats batch_norm_gather_stats_with_counts""",
    ScalarOnDevice: """pow.Scalar pow.Scalar_out isin.Scalar_Tensor isin.Scalar_Tensor_out
        searchsorted.Scalar searchsorted.Scalar_out bucketize.Scalar""",
}
KINDS = {name: kind for kind, names in _NAMES.items() for name in names.split()}
