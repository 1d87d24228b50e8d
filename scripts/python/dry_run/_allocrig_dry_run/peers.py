"""Keeps the ranks of a job in step, where each is a process. The virtual NCCL links none of them.

Barriers and small broadcasts of integers, which steer programs, go through the job's store.
"""

from __future__ import annotations

import collections
import contextlib
import ctypes
import functools
import inspect
import time
from collections.abc import Callable
from typing import Any

import torch.distributed as dist

from . import device

MAX_BROADCAST_BYTES = 1 << 20
MAX_LINGER_SECONDS = 60  # A rank that only serves the others never ends.
POLL_SECONDS = 0.005
ANY_ENDED = "allocrig/ended"

Arguments = dict[str, Any]

_calls: collections.Counter[str] = collections.Counter()  # Of each group, by its name.
_is_installed = False


def install() -> None:
    global _is_installed
    _is_installed = True
    _wrap("broadcast", after=_deliver)
    _wrap("barrier", after=_meet)
    _wrap("destroy_process_group", before=_leave_job)


def leave() -> None:
    """Rank 0 goes last, as it may be the others' store and their parent."""
    if not _is_installed or not dist.is_initialized():
        return
    with contextlib.suppress(RuntimeError):  # The store has gone already.
        _store().set(ANY_ENDED, "")
        _store().set(f"{ANY_ENDED}/{dist.get_rank()}", "")
        if dist.get_rank() == 0:
            deadline = time.monotonic() + MAX_LINGER_SECONDS
            keys = [f"{ANY_ENDED}/{rank}" for rank in range(dist.get_world_size())]
            _wait(keys, lambda: time.monotonic() > deadline)


def _wrap(
    name: str,
    *,
    before: Callable[[Arguments], None] = lambda _: None,
    after: Callable[[Arguments], None] = lambda _: None,
) -> None:
    function = getattr(dist, name)
    signature = inspect.signature(function)

    @functools.wraps(function)
    def wrapper(*arguments: object, **keywords: object) -> object:
        given = signature.bind(*arguments, **keywords).arguments
        given["group"] = given.get("group") or dist.group.WORLD
        before(given)
        result = function(*arguments, **keywords)
        if dist.is_initialized() and isinstance(given["group"], dist.ProcessGroup):
            after(given)
        return result

    for module in (dist, dist.distributed_c10d):
        setattr(module, name, wrapper)


def _store() -> dist.Store:
    return dist.distributed_c10d._get_default_store()


def _next_key(group: dist.ProcessGroup) -> str:
    _calls[group.group_name] += 1
    return f"allocrig/{group.group_name}/{_calls[group.group_name]}"


def _any_ended() -> bool:
    return bool(_store().check([ANY_ENDED]))


def _wait(keys: list[str], gives_up: Callable[[], bool]) -> bool:
    while not _store().check(keys) and not gives_up():
        time.sleep(POLL_SECONDS)
    return bool(_store().check(keys))


def _leave_job(given: Arguments) -> None:
    if given["group"] is dist.group.WORLD:
        leave()


def _meet(given: Arguments) -> None:
    group = given["group"]
    key = _next_key(group)
    _store().set(f"{key}/{group.rank()}", "")
    if not given.get("async_op"):
        _wait([f"{key}/{rank}" for rank in range(group.size())], _any_ended)


def _deliver(given: Arguments) -> None:
    tensor, group = given["tensor"], given["group"]
    is_small = tensor.is_cuda and 0 < tensor.nbytes <= MAX_BROADCAST_BYTES
    if not is_small or tensor.is_floating_point():
        return
    key, stretch = _next_key(group), (tensor.data_ptr(), tensor.nbytes)
    if dist.get_rank() == given.get("src") or group.rank() == given.get("group_src"):
        _store().set(key, _known_bytes(*stretch))
    elif _wait([key], _any_ended) and len(data := _store().get(key)) == tensor.nbytes:
        device.store(*stretch, data)
    else:
        device.doubt(*stretch)


def _known_bytes(address: int, size: int) -> bytes:
    """Gives none if any was never computed."""
    if device.state(address, size) != device.KNOWN:
        return b""
    data = ctypes.create_string_buffer(size)
    device.load(address, size, data)
    return data.raw
