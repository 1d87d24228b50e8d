"""Trains with activation checkpointing, and records that too if it is given a file."""

import contextlib
import sys

import torch
from torch.utils.checkpoint import checkpoint

model = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.LayerNorm(64)).cuda()
optimizer = torch.optim.SGD(model.parameters())


def closure():
    checkpoint(model, torch.randn(8, 64, device="cuda"), use_reentrant=False).sum().backward()


with contextlib.ExitStack() as stack:
    if sys.argv[1:]:
        import allocrig

        stack.enter_context(allocrig.record(sys.argv[1]))
    for _ in range(3):
        optimizer.step(closure)
    scratch = torch.empty(100 << 20, device="cuda")
    del scratch
    torch.cuda.empty_cache()
