"""The part of `allocrig dry-run` that lives in a PyTorch program's process.

It runs under the program's own Python, which need not have allocrig installed, and does nothing
until the program imports PyTorch.
"""

from __future__ import annotations

import importlib.util
import sys
import warnings
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType


def _start(_torch: ModuleType) -> None:
    from . import session

    session.start()


def _hide_from_dynamo(dynamo: ModuleType) -> None:
    dynamo.trace_rules.add(__name__)
    warnings.filterwarnings("ignore", "dynamo_pgo force disabled")  # By dry-run, not by the user.


def _protect_checkpointing(checkpoint: ModuleType) -> None:
    from . import recomputation

    def set_context(context: str) -> None:
        from . import session

        session.set_history_context(context)

    recomputation.protect(checkpoint, set_context)


def _disable_uploads(hub: ModuleType) -> None:
    from . import uploads

    uploads.disable(hub)


class _ImportWatcher:
    """Calls a function as soon as a module has been imported."""

    def __init__(self, name: str, then: Callable[[ModuleType], None]) -> None:
        self._name, self._then = name, then
        self._is_searching = False

    def find_spec(self, name: str, *_where: object) -> ModuleSpec | None:
        if name != self._name or self._is_searching:
            return None
        self._is_searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._is_searching = False
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_tell(module: ModuleType) -> None:
                execute(module)
                self._then(module)

            spec.loader.exec_module = execute_and_tell  # type: ignore[method-assign]
        return spec


def watch_imports() -> None:
    watched = {
        "torch": _start,
        "torch._dynamo": _hide_from_dynamo,
        "torch.utils.checkpoint": _protect_checkpointing,
        "huggingface_hub.hf_api": _disable_uploads,
    }
    for name, then in watched.items():
        sys.meta_path.insert(0, _ImportWatcher(name, then))
