"""One rank of a distributed job, written as for torchrun."""

import os

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import FullyShardedDataParallel, fully_shard
from torch.distributed.fsdp.wrap import ModuleWrapPolicy

WIDTH, LAYERS = 2048, 8


def start(**options):
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    dist.init_process_group(**options)
    return nn.Sequential(*(nn.Linear(WIDTH, WIDTH, device="meta") for _ in range(LAYERS)))


def train(model):
    optimizer = torch.optim.AdamW(model.parameters())
    for _ in range(3):
        loss = model(torch.randn(16, WIDTH, device="cuda")).square().mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        dist.all_reduce(loss.detach())
        if dist.get_rank() == 0:
            print(f"loss {loss.item():.3f}")
    dist.barrier()
    dist.destroy_process_group()


def case_ddp():
    model = start(backend="nccl").to_empty(device="cuda")
    train(nn.parallel.DistributedDataParallel(model))


def case_fsdp():
    model = start(backend="nccl").to_empty(device="cuda")
    train(FullyShardedDataParallel(model, auto_wrap_policy=ModuleWrapPolicy({nn.Linear})))


def case_fully_shard():
    model = start(device_id=torch.device("cuda", 0))
    mesh = init_device_mesh("cuda", (2, dist.get_world_size() // 2), mesh_dim_names=("a", "b"))
    for layer in (*model, model):
        fully_shard(layer, mesh=mesh)
    train(model.to_empty(device="cuda"))


def case_collectives():
    start(backend="nccl")
    names = [None] * dist.get_world_size()
    dist.all_gather_object(names, "name")
    count = torch.tensor([3], device="cuda")
    dist.all_reduce(count)
    dist.barrier(dist.new_group(backend="gloo"))
    return [dist.get_rank(), len(names), names[-1], count.item()]


if __name__ == "__main__":
    case_ddp()
