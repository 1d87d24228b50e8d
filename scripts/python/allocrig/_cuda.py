"""Records every GPU through the history that PyTorch's caching allocator can keep."""

import inspect
import pickle

from ._program import Error


class CudaRecorder:
    def __init__(self, stacks: bool, max_entries: int) -> None:
        import torch

        self._cuda = torch.cuda
        self._version = str(torch.__version__)
        self._wanted = False
        self._running = False
        if not self._cuda.device_count():
            raise Error("PyTorch sees no GPU; record with device='cpu'")
        known = inspect.signature(self._cuda.memory._record_memory_history).parameters
        if "context" not in known:
            raise Error(f"recording CUDA needs PyTorch 2.1 or later, not {torch.__version__}")
        # The stacks of frees are what tells the program's empty_cache() from the allocator's own.
        self._options: dict[str, object] = {
            "context": "all" if stacks else None,
            "stacks": "python",
            "max_entries": max_entries,
        }
        if "global_record_annotations" in known:  # Step marks from every thread.
            self._options["global_record_annotations"] = True

    def start(self) -> None:
        # Turning the history on initialises CUDA. That waits until the program does it, which may
        # first fork, or set CUDA_VISIBLE_DEVICES.
        self._wanted = True
        self._cuda._lazy_call(self._turn_on)

    def _turn_on(self) -> None:
        if self._wanted:
            self._cuda.memory._record_memory_history("all", **self._options)
            self._running = True

    def stop(self, failure: BaseException | None) -> bytes:
        self._wanted = False
        if not self._running:
            raise Error("the recorded code never used CUDA; record with device='cpu'")
        try:
            snapshot = self._cuda.memory._snapshot()
        finally:
            self._cuda.memory._record_memory_history(None)
        return pickle.dumps({**snapshot, "torch_version": self._version}, protocol=4)
