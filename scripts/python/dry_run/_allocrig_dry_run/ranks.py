"""Lets one rank of a distributed job run without the others."""

from __future__ import annotations

import importlib
import inspect
import os
from collections.abc import Iterator

import torch.distributed as dist

WORLD_SIZE_VARIABLE = "ALLOCRIG_DRY_RUN_WORLD_SIZE"


def install() -> None:
    if not dist.is_available():
        return
    world_size = int(os.environ.get(WORLD_SIZE_VARIABLE, "0"))
    create_group = dist.distributed_c10d._new_process_group_helper

    def create_group_alone(*arguments: object, **keywords: object) -> object:
        call = inspect.signature(create_group).bind(*arguments, **keywords)
        # With a device, PyTorch splits communicators, which takes every rank to work out.
        call.arguments.pop("device_id", None)
        if world_size:
            call.arguments["backend"] = _without_gloo(call.arguments["backend"])
        return create_group(*call.args, **call.kwargs)

    def meet_nobody(_url: str, **_options: object) -> Iterator[tuple[object, int, int]]:
        yield dist.HashStore(), 0, world_size

    dist.distributed_c10d._new_process_group_helper = create_group_alone
    if world_size:
        handlers = importlib.import_module("torch.distributed.rendezvous")._rendezvous_handlers
        handlers.update(dict.fromkeys(handlers, meet_nobody))


def _without_gloo(backend: str) -> str:
    """Gloo would wait for the other ranks. PyTorch's own stand-in for it does not."""
    if backend == dist.Backend.UNDEFINED:
        backend = "cpu:gloo,cuda:nccl"
    if "gloo" not in backend:
        return backend
    importlib.import_module("torch.testing._internal.distributed.fake_pg")
    return str(backend).replace("gloo", "fake")
