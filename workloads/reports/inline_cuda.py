"""Report: passing x.cuda() straight to a model seems to take more GPU memory on each call.

No leak. The temporary is freed, and nvidia-smi goes on counting its cached segment.
"""

import torch
from torch import nn

model = nn.Sequential(*(layer for _ in range(3) for layer in (nn.Linear(1024, 1024), nn.GELU())))
model.cuda()
x = torch.randn(1280, 1024)
for _ in range(30):
    with torch.profiler.record_function("allocrig.step"):
        output = model(x.cuda())
print(f"{torch.cuda.memory_allocated():,} bytes allocated, {torch.cuda.memory_reserved():,} cached")
