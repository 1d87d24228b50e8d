"""Programs that call NVIDIA's libraries."""

import ctypes
import itertools
import os
import warnings
from importlib import metadata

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
        for options in {}, {"is_causal": True, "dropout_p": 0.125}, {"attn_mask": mask}:
            F.scaled_dot_product_attention(q, k, v, **options).sum().backward()
        F.scaled_dot_product_attention(q, k[:, :2], v[:, :2], enable_gqa=True).sum().backward()


def workspace(function, *arguments, **keywords):
    """What a call holds at its peak beyond what it leaves."""
    torch.cuda.reset_peak_memory_stats()
    result = function(*arguments, **keywords)  # noqa: F841  (It is part of what is left.)
    statistics = torch.cuda.memory_stats()
    return statistics["requested_bytes.all.peak"] - statistics["requested_bytes.all.current"]


def case_convolution_workspaces():
    def forward(x, w, layout=torch.contiguous_format, **options):
        x, w = (torch.empty(each, dtype=torch.bfloat16, memory_format=layout) for each in (x, w))
        return workspace(F.conv2d, x, w, **options)

    def filter_gradient(x, w, y):
        x, w, y = (torch.empty(each, dtype=torch.bfloat16) for each in (x, w, y))
        options = None, [1, 1], [0, 0], [1, 1], False, [0, 0], 1, [False, True, False]
        return workspace(torch.ops.aten.convolution_backward, y, x, w, *options)

    return {
        "padded": forward((48, 3, 224, 224), (64, 3, 7, 7), stride=2, padding=3),
        "copied": forward((48, 256, 14, 14), (256, 256, 3, 3), padding=1),
        "product": forward((48, 64, 56, 56), (64, 64, 1, 1)),
        "per image": filter_gradient((48, 512, 28, 28), (256, 512, 1, 1), (48, 256, 28, 28)),
        "channels last": forward((48, 256, 14, 14), (256, 256, 3, 3), torch.channels_last),
    }


def case_attention_workspaces():
    def backward(key_heads):
        q = torch.empty(4, 12, 256, 64, dtype=torch.half, requires_grad=True)
        k, v = (q.new_empty(4, key_heads, 256, 64, requires_grad=True) for _ in range(2))
        result = F.scaled_dot_product_attention(q, k, v, enable_gqa=key_heads != 12)
        gradient = torch.empty_like(result)
        return workspace(torch.autograd.grad, result, (q, k, v), gradient, retain_graph=True)

    with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
        return [backward(12), backward(2)]


def case_recurrent_reserves():
    def reserve(kind):
        network, x = kind(123, 320, 4), torch.empty(500, 50, 123)
        before = torch.cuda.memory_stats()["requested_bytes.all.current"]
        output, state = network(x)
        states = state if kind is nn.LSTM else [state]
        held = torch.cuda.memory_stats()["requested_bytes.all.current"] - before
        return held - output.nbytes - 2 * sum(each.nbytes for each in states)  # First and last.

    return [reserve(nn.LSTM), reserve(nn.GRU)]


def case_versions():
    (package,) = (
        each for each in metadata.distributions() if each.name.startswith("nvidia-cudnn-cu")
    )
    return torch.backends.cudnn.version(), package.version


def case_cublas_alone():
    """Returns the status of a dot product with its result on the host, and what the handle took."""
    cublas, handle, x = ctypes.CDLL(None), ctypes.c_void_p(), torch.randn(8)
    free, _ = torch.cuda.mem_get_info()
    cublas.cublasCreate_v2(ctypes.byref(handle))
    address, result = ctypes.c_void_p(x.data_ptr()), ctypes.c_float()
    status = cublas.cublasSdot_v2(handle, 8, address, 1, address, 1, ctypes.byref(result))
    taken = free - torch.cuda.mem_get_info()[0]
    cublas.cublasDestroy_v2(handle)
    return status, taken, free - torch.cuda.mem_get_info()[0]


def case_older_convolutions():
    os.environ["TORCH_CUDNN_V8_API_DISABLED"] = "1"
    train(nn.Conv2d(8, 16, 3), 4, 8, 20, 20)
    torch.backends.cudnn.benchmark = True
    train(nn.Conv2d(8, 16, 5), 4, 8, 20, 20)


def case_fused_convolution():
    x, w = torch.randn(4, 8, 20, 20), torch.randn(16, 8, 3, 3)
    torch.cudnn_convolution_relu(x, w, torch.randn(16), (1, 1), (0, 0), (1, 1), 1)


def case_recurrent_networks():
    """Returns the bytes that the flattened weights of each have, span and cover."""
    sizes = []
    for network in (
        nn.LSTM(10, 24, 3, bidirectional=True, dropout=0.5),
        nn.LSTM(10, 24, 2, bidirectional=True, proj_size=7),
        nn.GRU(10, 24, 2, batch_first=True).half(),
        nn.RNN(10, 24, nonlinearity="relu").double(),
    ):
        weights = list(network.parameters())
        x = torch.randn(6, 6, 10, dtype=weights[0].dtype)
        packed = nn.utils.rnn.pack_padded_sequence(x, [6, 5, 5, 3, 2, 1], network.batch_first)
        with warnings.catch_warnings(action="error"):  # It warns if the weights are not flat.
            network(x)[0].sum().backward()
            network(packed)[0].data.sum().backward()
            network.eval()(x)
        covered = {each.data_ptr() + i for each in weights for i in range(each.nbytes)}
        span = weights[0].untyped_storage().nbytes()
        sizes.append([sum(each.nbytes for each in weights), span, len(covered)])
    return sizes


def case_ctc_loss():
    scores = torch.randn(50, 4, 20, requires_grad=True)
    for device in "cpu", "cuda":
        labels = torch.ones(40, dtype=torch.int32, device=device)
        lengths = [torch.full((4,), n, dtype=torch.int32, device=device) for n in (50, 10)]
        torch._cudnn_ctc_loss(scores, labels, *lengths, 0, True, False)[0].sum().backward()


def case_spatial_transformer():
    theta = torch.randn(4, 2, 3, requires_grad=True)
    grid = torch.cudnn_affine_grid_generator(theta, 4, 3, 16, 16)
    F.grid_sample(torch.randn(4, 3, 16, 16), grid, align_corners=True).sum().backward()


def case_products():
    for dtype in torch.half, torch.float, torch.double, torch.cfloat:
        a = torch.randn(4, 32, 32, dtype=dtype)
        a @ a, a[0] @ a[0], a[0] @ a[0, 0], a[0, 0] @ a[0, 0], torch.vdot(a[0, 0], a[0, 0])
    integers = torch.ones(32, 32, dtype=torch.int8)
    torch._int_mm(integers, integers.t())
    small, scale = integers.to(torch.float8_e4m3fn), torch.ones(())
    torch._scaled_mm(small, small.t(), scale, scale, out_dtype=torch.bfloat16)


def case_fourier_transforms():
    x = torch.randn(4, 64, 131, requires_grad=True)
    torch.fft.irfft2(torch.fft.rfft2(x)).sum().backward()
    torch.fft.fftn(x.double())
    torch.stft(x[0], 32, window=torch.hann_window(32), return_complex=True)


def case_linear_algebra():
    alone = "inv det cholesky qr svd svdvals eigh eig pinv lu_factor ldl_factor"
    for dtype, shape in itertools.product((torch.float, torch.cdouble), ((80, 80), (20, 8, 8))):
        a = torch.randn(shape, dtype=dtype)
        for name in alone.split():
            getattr(torch.linalg, name)(a)
        torch.linalg.solve(a, a)
        torch.linalg.lstsq(a, a)
        torch.linalg.solve_triangular(a, a, upper=True)
        torch.cholesky_solve(a, a)
        torch.ormqr(*torch.geqrf(a), a)


def case_sparse_matrices():
    """Returns the entries of a product and of a sum."""
    dense = torch.randn(64, 64)
    identity = torch.eye(64, device="cpu")
    coo, csr = identity.to_sparse().cuda(), identity.to_sparse_csr().cuda()
    bsr = identity.to_sparse_bsr(4).cuda()
    coo @ dense, csr @ dense, bsr @ dense, csr @ dense[0]
    torch.sparse.sampled_addmm(csr, dense, dense)
    for each in csr, bsr:
        torch.triangular_solve(dense, each)
    return (csr @ csr)._nnz(), (csr + csr.clone())._nnz()


def case_profiler():
    with torch.profiler.profile(profile_memory=True) as profile:
        train(nn.Linear(8, 8), 4, 8)
    return [event.key for event in profile.key_averages()].count("aten::addmm")
