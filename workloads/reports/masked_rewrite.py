"""Report: rewriting the masked part of a tensor makes memory grow on a Mac, but not on CUDA.

No leak here. Each round has new shapes, and it is the Mac's backend that keeps a graph for each.
"""

import torch


def perturb(picture: torch.Tensor) -> torch.Tensor:
    moved = picture + 2 * torch.rand_like(picture)
    mask = moved < torch.rand_like(moved)
    result = moved.clone()
    result[~mask] = torch.rand_like(result)[~mask]
    return result


picture = torch.rand(5, 5, 224, 224, device="cuda")
for _ in range(100):
    with torch.profiler.record_function("allocrig.step"):
        picture = perturb(picture)
