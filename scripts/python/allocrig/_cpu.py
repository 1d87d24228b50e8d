"""Records CPU tensors through PyTorch's profiler.

It walks the profiler's tree of events rather than exporting a Chrome trace: builds without Kineto,
such as Debian's, export no memory events at all.
"""

import contextlib
import csv
import functools
import importlib
import io
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from ._program import PREFIX
from ._tracing import operators_as_calls

STEP_NAME = "allocrig.step"
# As in snapshots, the first of these that the recording has marks its steps.
STEP_PREFIXES = (STEP_NAME, "ProfilerStep#", "Optimizer.step#")
REFUSED_BYTES = re.compile(r"you tried to allocate (\d+) bytes")


class Event(NamedTuple):
    time_ns: int
    op: str  # An op of the plain CSV format, or one of STEP_PREFIXES.
    thread: int
    stack: str = ""
    address: int = 0
    size: int = 0


class CpuRecorder:
    def __init__(self, stacks: bool) -> None:
        import torch

        if stacks:
            # An optimizer imports this when it is made, and tracing that would take gigabytes.
            with contextlib.suppress(ImportError):
                importlib.import_module("torch._dynamo")
        self._profile = torch.autograd.profiler.profile(profile_memory=True, with_stack=stacks)
        self._operators = operators_as_calls(torch.Tensor) if stacks else contextlib.nullcontext()
        self._running = contextlib.ExitStack()

    def start(self) -> None:
        with contextlib.ExitStack() as starting:
            starting.enter_context(self._operators)
            starting.enter_context(self._profile)
            self._running = starting.pop_all()

    def stop(self, failure: BaseException | None) -> bytes:
        self._running.close()
        roots = self._profile.kineto_results.experimental_event_tree()
        events = sorted(_walk(roots), key=lambda event: event.time_ns)
        _size_last_refusal(events, failure)
        text = io.StringIO()
        csv.writer(text).writerows(_rows(events))
        return text.getvalue().encode()


@functools.cache
def _frame(file: str, line: int, function: str) -> str:
    """The profiler cuts sys.path off file names, but that is what tells libraries from the user."""
    found = (path for root in sys.path if os.path.isfile(path := Path(root, file).absolute()))
    whole = next(found, Path(file))
    if whole.parent == PREFIX:
        return ""
    return f"{quote(str(whole), errors='replace')}:{line}:{quote(function)}|"


def _walk(roots: list[Any]) -> Iterator[Event]:
    # Each node comes with the frames that have called onwards, and with the Python function that it
    # is directly in. Indexing, as in `a[mask]`, is no call, so the line there is not known.
    pending = [(node, "", "") for node in reversed(roots)]
    while pending:
        node, callers, innermost = pending.pop()
        kind, fields, name = node.tag.name, node.extra_fields, node.name
        if kind in ("PyCall", "PyCCall"):
            caller = fields.caller
            callers = _frame(caller.file_name, caller.line_number, caller.function_name) + callers
            called = re.fullmatch(r"(.*)\(\d+\): (.*)", name) if kind == "PyCall" else None
            innermost = _frame(called[1], 0, called[2]) if called else ""
        elif name == "[OutOfMemory]":
            yield Event(node.start_time_ns, "failed", node.start_tid, innermost + callers)
        elif kind == "Allocation" and fields.device.type == "cpu":
            size = fields.alloc_size
            op, stack = ("alloc", sys.intern(innermost + callers)) if size > 0 else ("free", "")
            yield Event(node.start_time_ns, op, node.start_tid, stack, fields.ptr, abs(size))
        elif name.startswith(STEP_PREFIXES):
            prefix = next(filter(name.startswith, STEP_PREFIXES))
            yield Event(node.end_time_ns, prefix, node.start_tid)
        pending.extend((child, callers, innermost) for child in reversed(node.children))


def _size_last_refusal(events: list[Event], failure: BaseException | None) -> None:
    """The profiler does not give the size of a refused request. Only the exception does."""
    refusals = [index for index, event in enumerate(events) if event.op == "failed"]
    if refusals and (size := REFUSED_BYTES.search(str(failure))):
        events[refusals[-1]] = events[refusals[-1]]._replace(size=int(size[1]))


def _rows(events: list[Event]) -> Iterator[tuple[object, ...]]:
    ops = {event.op for event in events}
    step = next((prefix for prefix in STEP_PREFIXES if prefix in ops), None)
    stacks: dict[str, int | str] = {"": ""}
    live: set[int] = set()
    yield "op", "id", "bytes", "device", "thread", "time_ns", "stack", "value"
    yield "set", "device_type", "", "cpu", "", "", "", "cpu"
    for time_ns, op, thread, stack, address, size in events:
        if stack not in stacks:
            stacks[stack] = len(stacks)
            yield "stack", stacks[stack], "", "", "", "", stack.removesuffix("|"), ""
        # The profiler misses frees on other threads, and sees frees from earlier recordings.
        if address in live:
            live.remove(address)
            yield "free", address, "", "cpu", thread, time_ns, "", ""
        if op == "alloc":
            live.add(address)
        if op == "alloc" or (op == "failed" and size):
            yield op, address, size, "cpu", thread, time_ns, stacks[stack], ""
        elif op == step:
            yield "step", "", "", "cpu", thread, time_ns, "", ""
