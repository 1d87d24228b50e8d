"""Makes one of allocrig's allocators PyTorch's CUDA allocator. The work is in harness/pluggable."""

import ctypes
import functools
import os
import warnings
from typing import Any

from ._program import PREFIX, AnyPath, Error

LIBRARY = PREFIX / "lib" / "allocrig" / "liballocrig_pluggable.so"

# The setters of CUDAPluggableAllocator, and the function that each is given.
HOOKS = {
    "set_record_stream_fn": "allocrig_record_stream",
    "set_reset_fn": "allocrig_empty_cache",
    "set_memory_fraction_fn": "allocrig_set_memory_fraction",
    "set_begin_allocate_to_pool": "allocrig_begin_pool",
}

# The entries of torch.cuda.memory_stats() that have a current and a peak value, and our names.
GAUGES = {
    "allocation": "blocks",
    "requested_bytes": "live_bytes",
    "allocated_bytes": "allocated_bytes",
    "reserved_bytes": "reserved_bytes",
}

_choice: tuple[bytes, bytes | None] | None = None


def use(allocator: AnyPath = "tight", *, limit: int | str | None = None) -> None:
    """Serves all of PyTorch's CUDA memory with an allocator, named as for `allocrig run -a`.

    Call it before anything touches CUDA. `limit` caps the bytes reserved on each GPU.
    """
    global _choice
    import torch

    choice = (os.fsencode(allocator), None if limit is None else str(limit).encode())
    if choice == _choice:
        return
    if _choice:
        raise Error(f"PyTorch already uses {os.fsdecode(_choice[0])}, and cannot change again")
    if torch.version.cuda is None or not hasattr(torch.cuda.memory, "CUDAPluggableAllocator"):
        raise Error("allocrig.use needs PyTorch 2, built for CUDA")
    if torch.cuda.is_initialized():
        raise Error("PyTorch has started CUDA already: call allocrig.use before anything else does")
    if failure := _library().allocrig_choose(*choice):
        raise Error(failure.decode(errors="replace"))

    torch.cuda.memory.change_current_allocator(_pluggable_allocator(torch))
    _choice = choice
    # PyTorch's own versions of these raise an error under any pluggable allocator.
    torch._C._cuda_memoryStats = _stats_as_pytorch_has_them
    torch._C._cuda_resetPeakMemoryStats = _library().allocrig_reset_peaks
    _keep_cudnn_benchmark_off(torch.backends.cudnn)


def stats(device: int | None = None) -> dict[str, int]:
    """Returns the figures of the allocator in use, on the current GPU or on the one given."""
    if not _choice:
        raise Error("there are no statistics until allocrig.use has been called")
    if device is None:
        import torch

        device = torch.cuda.current_device()
    figures: dict[str, int] = {}

    def note(name: bytes, value: int) -> None:
        figures[name.decode()] = value

    visitor = ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_uint64)
    _library().allocrig_read_figures(device, visitor(note))
    return figures


@functools.cache
def _library() -> ctypes.CDLL:
    library = ctypes.CDLL(str(LIBRARY))
    library.allocrig_choose.restype = ctypes.c_char_p
    library.allocrig_read_figures.restype = library.allocrig_reset_peaks.restype = None
    return library


def _pluggable_allocator(torch: Any) -> Any:  # noqa: ANN401
    pluggable = torch.cuda.memory.CUDAPluggableAllocator(
        str(LIBRARY), "allocrig_malloc", "allocrig_free"
    )
    for setter, function in HOOKS.items():
        if not hasattr(pluggable.allocator(), setter):
            raise Error(f"PyTorch {torch.__version__} lacks {setter}, so allocrig.use is not safe")
        address = ctypes.cast(_library()[function], ctypes.c_void_p).value
        getattr(pluggable.allocator(), setter)(address)
    return pluggable


def _stats_as_pytorch_has_them(device: int) -> dict[str, object]:
    ours = stats(device)
    return {
        "num_alloc_retries": ours["retries"],
        "num_ooms": ours["failures"],
        **{
            theirs: {"all": {"current": ours[name], "peak": ours[f"peak_{name}"]}}
            for theirs, name in GAUGES.items()
        },
    }


def _keep_cudnn_benchmark_off(cudnn: Any) -> None:  # noqa: ANN401
    """With it on, every convolution would fail: it needs cacheInfo, for which there is no hook."""

    def decline(_: object, wanted: bool) -> None:
        if wanted:
            warnings.warn("cudnn.benchmark stays off: it fails under allocrig.use", stacklevel=2)

    decline(cudnn, cudnn.benchmark)
    cudnn.benchmark = False
    type(cudnn).benchmark = property(lambda _: False, decline)
