"""Plays PyTorch's part towards a pluggable allocator, on the fake CUDA driver.

It follows torch/csrc/cuda/CUDAPluggableAllocator.cpp: hooks arrive as addresses, and whatever one
throws becomes a RuntimeError.
"""

import ctypes
import os
import sys
from ctypes import byref, c_size_t, c_void_p
from types import SimpleNamespace


class Hooks:
    """torch._C._cuda_CUDAAllocator"""

    def __init__(self, malloc, free):
        self.malloc, self.free = malloc, free

    def set_record_stream_fn(self, address):
        self.record_stream = address

    def set_reset_fn(self, address):
        self.reset = address

    def set_memory_fraction_fn(self, address):
        self.memory_fraction = address

    def set_begin_allocate_to_pool(self, address):
        self.begin_pool = address


class CUDAPluggableAllocator:
    def __init__(self, path, *names):
        library = ctypes.CDLL(path)
        self._hooks = Hooks(*(ctypes.cast(library[name], c_void_p).value for name in names))

    def allocator(self):
        return self._hooks


def bare_torch():
    """Puts the least that allocrig.use looks at in the place of torch."""
    cudnn = type("CudnnModule", (), {"benchmark": False})()
    sys.modules["torch"] = SimpleNamespace(
        __version__="2.11.0",
        _C=SimpleNamespace(),
        version=SimpleNamespace(),
        backends=SimpleNamespace(cudnn=cudnn),
        cuda=SimpleNamespace(memory=SimpleNamespace()),
    )
    return sys.modules["torch"]


class Program:
    """Gives `torch`, bare or a real CPU build, a CUDA side, and makes the calls that it would."""

    def __init__(self, build, torch):
        for name, value in {
            "PEDANTIC": 1,
            "GPUS": 2,
            "BYTES": 16 << 30,
            "OVERHEAD": 64 << 20,
        }.items():
            os.environ.setdefault(f"ALLOCRIG_VGPU_{name}", str(value))
        self.driver = ctypes.CDLL(str(build / "lib" / "allocrig" / "vgpu" / "libcuda.so.1"))
        self._call_hook = ctypes.CDLL(str(build / "fake_torch" / "libfake_torch.so")).call_hook
        self._call_hook.restype = ctypes.c_char_p
        self.torch = torch
        self.started = False
        torch.version.cuda = "13.0"
        torch.cuda.is_initialized = torch.cuda.memory.is_initialized = lambda: self.started
        torch.cuda.current_device = lambda: 0
        torch.cuda.memory.CUDAPluggableAllocator = CUDAPluggableAllocator
        torch.cuda.memory.change_current_allocator = self._change_allocator

    def _change_allocator(self, allocator):
        self.hooks = allocator.allocator()

    def _call(self, hook, first=0, second=0, third=0):
        result = c_size_t()
        if failure := self._call_hook(*map(c_size_t, (hook, first, second, third)), byref(result)):
            raise RuntimeError(failure.decode())
        return result.value

    def allocate(self, size, device=0, stream=0):
        self.started = True
        return self._call(self.hooks.malloc, size, device, stream)

    def free(self, address, size=0, device=0, stream=0):
        free = ctypes.CFUNCTYPE(None, c_void_p, c_size_t, ctypes.c_int, c_void_p)(self.hooks.free)
        free(address, size, device, stream)

    def record_stream(self, address, stream):
        self._call(self.hooks.record_stream, address, stream)

    def empty_cache(self):
        self._call(self.hooks.reset)

    def begin_graph(self):
        self._call(self.hooks.begin_pool)

    def set_memory_fraction(self, fraction, device=0):
        hook = ctypes.CFUNCTYPE(None, ctypes.c_double, ctypes.c_int)(self.hooks.memory_fraction)
        hook(fraction, device)

    def set_device(self, device):
        context = c_void_p()
        self.driver.cuInit(0)
        self.driver.cuDevicePrimaryCtxRetain(byref(context), device)
        self.driver.cuCtxSetCurrent(context)

    def new_stream(self, device=0):
        stream = c_void_p()
        self.set_device(device)
        self.driver.cuStreamCreate(byref(stream), 1)
        return stream.value

    def write(self, address, data):
        self.driver.cuMemcpyHtoD_v2(c_size_t(address), data, c_size_t(len(data)))

    def read(self, address, size):
        data = ctypes.create_string_buffer(size)
        self.driver.cuMemcpyDtoH_v2(data, c_size_t(address), c_size_t(size))
        return data.raw
