"""Two ranks that depend on each other, of which the first is the store and the parent."""

import os
import socket
import time
from pathlib import Path

import torch
import torch._dynamo  # Optimizers import it. Here, that is done once for both ranks.
import torch.distributed as dist

with socket.create_server(("127.0.0.1", 0)) as probe:
    port = probe.getsockname()[1]
rank = 0 if os.fork() else 1
torch.cuda.set_device(rank)
dist.init_process_group("nccl", f"tcp://127.0.0.1:{port}", rank=rank, world_size=2)

names = [None if rank else "run 1"]
dist.broadcast_object_list(names)
assert names == ["run 1"]

if rank == 0:
    time.sleep(0.2)
    Path("prepared").write_text("data")
dist.barrier()
assert Path("prepared").read_text() == "data"

model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 8).cuda())
optimizer = torch.optim.AdamW(model.parameters())
while True:
    time.sleep(0.2 * rank)
    model(torch.randn(8, device="cuda")).sum().backward()
    optimizer.step()
