"""Programs that call NVIDIA's libraries."""

import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel

torch.set_default_device("cuda")


def train(layer, *shape, dtype=torch.float32, layout=torch.contiguous_format):
    x = torch.randn(shape, dtype=dtype).to(memory_format=layout).requires_grad_()
    layer.to(dtype)(x).sum().backward()


def case_convolutions():
    train(nn.Conv1d(8, 16, 3), 4, 8, 50)
    train(nn.Conv2d(8, 16, 3, groups=4), 4, 8, 20, 20, dtype=torch.half)
    train(nn.Conv2d(8, 16, 3), 4, 8, 20, 20, layout=torch.channels_last)
    train(nn.Conv3d(8, 16, 3, dilation=2), 4, 8, 9, 9, 9, dtype=torch.double)
    train(nn.ConvTranspose2d(8, 16, 4, stride=2), 4, 8, 20, 20, dtype=torch.bfloat16)


def case_benchmarked_convolutions():
    torch.backends.cudnn.benchmark = True
    case_convolutions()


def case_batch_norm():
    train(nn.BatchNorm2d(8), 4, 8, 20, 20)
    train(nn.BatchNorm2d(8), 4, 8, 20, 20, layout=torch.channels_last)
    train(nn.BatchNorm2d(8).eval(), 4, 8, 20, 20)


def case_attention():
    q, k, v = (torch.randn(2, 8, 256, 64, dtype=torch.half, requires_grad=True) for _ in range(3))
    mask = torch.randn(2, 1, 256, 256, dtype=torch.half)
    with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
        for options in {}, {"is_causal": True, "dropout_p": 0.1}, {"attn_mask": mask}:
            F.scaled_dot_product_attention(q, k, v, **options).sum().backward()
        F.scaled_dot_product_attention(q, k[:, :2], v[:, :2], enable_gqa=True).sum().backward()
