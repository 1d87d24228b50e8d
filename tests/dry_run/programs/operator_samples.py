"""operator_samples.py STRIDE SAMPLES [NAME...]: holds the hooks against PyTorch's own samples.

It takes every STRIDE-th operator of the OpInfo database and those named, and prints each fault.
"""

import contextlib
import gc
import itertools
import json
import mmap
import os
import random
import sys
import types
import unittest
import warnings
from unittest import mock

import torch
from _allocrig_dry_run import device, operators, reads
from torch.utils._pytree import tree_leaves, tree_map

# The database needs this package only as a base class of PyTorch's own tests.
sys.modules.setdefault("expecttest", types.SimpleNamespace(TestCase=unittest.TestCase))
with mock.patch("torch.cuda.is_available", return_value=False):  # Or no fork could use CUDA.
    from torch.testing._internal.common_methods_invocations import op_db

MARK_BYTES = 1_234_567  # A request of this size parts the samples in the allocator's history.
BATCH = 40
# Their results are whatever the memory held.
UNDEFINED = ("empty", "new_empty", "resize_", "resize_as_")
# These are random, or hand a kernel fresh memory as if it were an input.
NOT_WORKED_OUT = ("randint", "randperm", "multinomial", "bernoulli", "geometric", "cumm", "isin")

noted = []
current = mmap.mmap(-1, 256)  # The operator that a crashed process was at.


def tell(**fields):
    print("sampled:", json.dumps(fields), flush=True)


def samples_of(op, count):
    for dtype in (torch.float32, torch.int64, torch.bool):
        if op.supports_dtype(dtype, "cuda") and op.supports_dtype(dtype, "cpu"):
            torch.manual_seed(0)
            has_backward = dtype.is_floating_point and op.supports_autograd
            made = op.sample_inputs("cpu", dtype, requires_grad=has_backward)
            every = list(itertools.islice(made, 10 * count))
            for sample in random.Random(0).sample(every, min(count, len(every))):
                yield (sample.input, *sample.args), sample.kwargs


def moved(value, place, *, known=True):
    if isinstance(value, torch.Tensor):
        copy = value.detach().to(place, copy=True)
        if not known and copy.layout is torch.strided:
            device.doubt(copy.data_ptr(), copy.untyped_storage().nbytes())
        return copy.requires_grad_(value.requires_grad)
    is_device = isinstance(value, str | torch.device) and str(value).startswith(("cpu", "cuda"))
    return place if is_device else value


def call(op, sample, place, **options):
    """Returns the results, the gradients and the arguments, which it may have changed."""
    arguments, keywords = tree_map(
        lambda each: moved(each, place, **options),
        sample,
        is_leaf=lambda each: isinstance(each, torch.Size),
    )
    given = [each for each in tree_leaves((arguments, keywords)) if torch.is_tensor(each)]
    results = tree_leaves(op(*arguments, **keywords))
    roots = [each for each in results if torch.is_tensor(each) and each.requires_grad]
    roots = [each for each in roots if each.layout is torch.strided]
    if roots:
        torch.autograd.backward(roots, [torch.ones_like(each) for each in roots])
    return [*results, *given, *(each.grad for each in given if each.requires_grad)]


@contextlib.contextmanager
def marked():
    torch._C._cuda_clearCublasWorkspaces()
    torch.empty(MARK_BYTES, dtype=torch.uint8, device="cuda")
    try:
        yield
    finally:
        torch.empty(MARK_BYTES, dtype=torch.uint8, device="cuda")


def requests():
    """Returns the sizes asked for and freed, in a list for each mark."""
    parts = [[]]
    for entry in torch.cuda.memory._snapshot()["device_traces"][0]:
        if entry["size"] == MARK_BYTES and entry["action"] == "alloc":
            parts.append([])
        elif entry["action"] in ("alloc", "free_requested"):
            parts[-1].append((entry["action"], entry["size"]))
    return parts[1:]


def run_without_hooks(op, sample):
    """Says whether it ran, and whether it read from the device, which changes its course."""
    device.begin_operator(device.NO_COUNT)
    try:
        with marked():
            _results = call(op, sample, "cuda")
    except Exception:
        return False, device.end_operator()
    return True, device.end_operator() & device.READ_GUESS


def wrong_value(op, got, expected, *, known):
    """Nothing is promised after a read that steers, nor of a value whose own read is noted."""
    if {reads.INTEGER, reads.COMPARED} & set(noted) or op.name.startswith(UNDEFINED):
        return None
    is_bound = reads.SHAPE in noted
    for at, (ours, theirs) in enumerate(zip(got, expected, strict=False)):
        if torch.is_tensor(ours) and torch.is_tensor(theirs):
            if ours.shape != theirs.shape:
                if not is_bound or ours.numel() < theirs.numel():
                    return f"output {at} has the shape {ours.shape}, not {theirs.shape}"
                continue
            noted.clear()
            ours = ours.detach().cpu()
            if known and reads.INTEGER in noted and not op.name.startswith(NOT_WORKED_OUT):
                return f"output {at} was not worked out"
            try:
                if not noted:
                    torch.testing.assert_close(ours, theirs, equal_nan=True, rtol=1e-3, atol=1e-3)
            except AssertionError as error:
                return f"output {at}: {error}"
    return None


def run_with_hooks(op, sample, runs_without, *, known):
    try:
        expected = call(op, sample, "cpu")
    except Exception:
        expected = None
    bystander = torch.ones(1).cuda()
    noted.clear()
    try:
        with marked():
            got = call(op, sample, "cuda", known=known)
    except Exception as error:
        if runs_without and expected is not None and not noted:
            tell(op=op.full_name, fault="fails", known=known, detail=repr(error)[:300])
        return False
    if device.state(bystander.data_ptr(), 4) != device.KNOWN:
        tell(op=op.full_name, fault="doubts all memory")
    # A float that was never computed is taken to be finite.
    is_assumed = not known and "nan" in op.name
    if detail := expected and not is_assumed and wrong_value(op, got, expected, known=known):
        tell(op=op.full_name, fault="value", known=known, detail=detail[:300])
    return True


def check(ops, count):
    torch.cuda.init()
    torch.cuda.memory._record_memory_history(context=None)
    torch.autograd.set_multithreading_enabled(False)
    torch.set_num_threads(1)
    gc.disable()
    reads.note = lambda kind, **_: noted.append(kind)
    operators._library.reset()
    cases = []
    for op in ops:
        current[:] = op.full_name.encode().ljust(len(current))
        for sample in samples_of(op, count):
            cases.append((op, sample, *run_without_hooks(op, sample)))
    operators.install()
    comparable = []
    for op, sample, runs, reads_device in cases:
        current[:] = op.full_name.encode().ljust(len(current))
        runs_with = run_with_hooks(op, sample, runs, known=True)
        comparable.append(runs and runs_with and not reads_device)
        run_with_hooks(op, sample, runs, known=False)
    parts = requests()[::2]
    for at, (op, *_) in enumerate(cases):
        without, with_hooks = parts[at], parts[len(cases) + 2 * at]
        if comparable[at] and with_hooks != without:
            same = len(os.path.commonprefix([without, with_hooks]))
            detail = f"{without[same:][:5]} became {with_hooks[same:][:5]}"
            tell(op=op.full_name, fault="requests", detail=detail)
    tell(samples=len(cases), compared=sum(comparable))


def main(stride, count, *names):
    warnings.simplefilter("ignore")
    ops = [op for at, op in enumerate(op_db) if at % int(stride) == 0 or op.name in names]
    ops = [op for op in ops if not op.name.startswith("jiterator")]  # The CPU has none.
    torch.manual_seed = torch.default_generator.manual_seed  # It is called for every sample.
    batches = [ops[at : at + BATCH] for at in range(0, len(ops), BATCH)]
    while batches:
        batch = batches.pop(0)
        if os.fork() == 0:
            check(batch, int(count))
            os._exit(0)
        if os.wait()[1]:
            name = current[:].decode().strip()
            tell(op=name, fault="crash")
            at = [op.full_name for op in batch].index(name)
            batches[:0] = filter(None, (batch[:at], batch[at + 1 :]))


main(*sys.argv[1:])
