"""Report: sys.getsizeof() gives a few bytes for a tensor, yet making it takes 10 GB.

No leak. getsizeof() counts the Python object alone, and permuting adds nothing. The report's tensor
was on the host, as with --cpu; by default it goes on the GPU, where a dry run makes it for free.
"""

import sys

import torch

video = torch.empty(3, 429, 1080, 1920, device="cpu" if "--cpu" in sys.argv else "cuda")
frames = video.permute(1, 2, 3, 0)
print(f"getsizeof says {sys.getsizeof(frames)} bytes, and nbytes {frames.nbytes:,}")
