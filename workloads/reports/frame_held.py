"""Report: memory stays in use after a call has failed, and gc.collect() does not help.

A leak. Each stored traceback holds the failed call's frame, and so its tensors. With --fixed, only
the message is kept.
"""

import sys

import torch


def attribute(tokens: torch.Tensor) -> None:
    attributions = tokens.unsqueeze(2).expand(10, 197, 198, 768).contiguous()
    residual = attributions * 0.5
    raise ValueError(f"cannot use a residual of shape {tuple(residual.shape)}")


tokens = torch.randn(10, 197, 768, device="cuda")
failures: list[object] = []
for _ in range(6):
    with torch.profiler.record_function("allocrig.step"):
        try:
            attribute(tokens)
        except ValueError as error:
            failures.append(str(error) if "--fixed" in sys.argv else error.__traceback__)
