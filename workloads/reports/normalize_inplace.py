"""Report: normalising point clouds in place runs out of memory, but its minimal example does not.

This is the minimal example. With --leak it also adds each score to a total that keeps its graph,
which is one way to get the symptom.
"""

import sys

import torch


def normalize(cloud: torch.Tensor) -> torch.Tensor:
    points = cloud[:, :3] / cloud[:, 3:] + 1e-7
    points -= points.mean(dim=-1, keepdim=True)
    points /= points.square().sum(dim=1).amax(dim=1).view(-1, 1, 1).detach()
    return points


bias = torch.randn(24, 4, 122880, device="cuda", requires_grad=True)
clouds = torch.randn(24, 4, 122880)
total = 0
for _ in range(20):
    with torch.profiler.record_function("allocrig.step"):
        score = normalize(clouds.cuda() + bias).mean()
        total = total + (score if "--leak" in sys.argv else score.detach())
