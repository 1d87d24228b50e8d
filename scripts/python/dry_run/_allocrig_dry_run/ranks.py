"""Lets one rank of a distributed job run without the others."""

from __future__ import annotations

import importlib
import inspect
import os
from collections.abc import Iterator, Sequence

import torch.distributed as dist

from . import peers

WORLD_SIZE_VARIABLE = "ALLOCRIG_DRY_RUN_WORLD_SIZE"


def install() -> None:
    if not dist.is_available():
        return
    _create_groups_without_splitting()
    if world_size := int(os.environ.get(WORLD_SIZE_VARIABLE, "0")):
        _meet_no_other_rank(world_size)
    else:
        peers.install()


def _create_groups_without_splitting() -> None:
    """What part of a communicator a rank ends up in depends on what all the others ask for."""

    def split_group(
        parent_pg: object = None,
        split_ranks: Sequence[Sequence[int]] = (),
        *_more: object,
        **_options: object,
    ) -> object:
        members = dist.get_process_group_ranks(parent_pg or dist.group.WORLD)
        parts = [[members[place] for place in places] for places in split_ranks]
        own = next((part for part in parts if dist.get_rank() in part), None)
        return own and dist.new_group(own, use_local_synchronization=True)

    dist.distributed_c10d._get_split_source = lambda *_arguments: None
    for module in (dist, dist.distributed_c10d, dist.device_mesh):
        if hasattr(module, "split_group"):
            module.split_group = split_group


def _meet_no_other_rank(world_size: int) -> None:
    create_group = dist.distributed_c10d._new_process_group_helper

    def create_group_alone(*arguments: object, **keywords: object) -> object:
        call = inspect.signature(create_group).bind(*arguments, **keywords)
        call.arguments["backend"] = _without_gloo(call.arguments["backend"])
        return create_group(*call.args, **call.kwargs)

    def rendezvous(_url: str, **_options: object) -> Iterator[tuple[object, int, int]]:
        yield dist.HashStore(), 0, world_size

    dist.distributed_c10d._new_process_group_helper = create_group_alone
    handlers = importlib.import_module("torch.distributed.rendezvous")._rendezvous_handlers
    handlers.update(dict.fromkeys(handlers, rendezvous))


def _without_gloo(backend: str) -> str:
    """Gloo would wait for the other ranks. PyTorch's own stand-in for it does not."""
    if backend == dist.Backend.UNDEFINED:
        backend = "cpu:gloo,cuda:nccl"
    if "gloo" not in backend:
        return backend
    importlib.import_module("torch.testing._internal.distributed.fake_pg")
    return str(backend).replace("gloo", "fake")
