"""Changes what the profiler's Python tracer sees, which is where stacks on the CPU come from."""

import contextlib
import ctypes
import importlib
import sys
from collections.abc import Callable, Iterator

CAN_HIDE_IMPORTS = sys.version_info >= (3, 11)

# The operators that make a tensor and are written in C. Indexing is left out: a __getitem__ in
# Python would make tensors pass for sequences.
ARITHMETIC = ("add", "radd", "sub", "mul", "rmul", "truediv", "mod", "matmul", "neg")
LOGIC = ("eq", "ne", "lt", "le", "gt", "ge", "and", "or", "xor", "invert")


@contextlib.contextmanager
def _replaced(owner: object, name: str, value: object) -> Iterator[None]:
    own = vars(owner).get(name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        if own is None:
            delattr(owner, name)
        else:
            setattr(owner, name, own)


def _as_python_call(method: Callable[..., object]) -> Callable[..., object]:
    return lambda *operands: method(*operands)


@contextlib.contextmanager
def operators_as_calls(tensor_type: type) -> Iterator[None]:
    """The tracer learns a line only when it makes a call, which `a * b` otherwise does not."""
    with contextlib.ExitStack() as replacements:
        for name in (f"__{operator}__" for operator in ARITHMETIC + LOGIC):
            method = _as_python_call(getattr(tensor_type, name))
            replacements.enter_context(_replaced(tensor_type, name, method))
        yield


def imports_hidden() -> contextlib.AbstractContextManager[None]:
    """Importing a large library makes millions of calls, and the tracer would keep them all."""
    if not CAN_HIDE_IMPORTS:
        return contextlib.nullcontext()
    python = ctypes.PyDLL(None)
    python.PyThreadState_Get.restype = ctypes.c_void_p
    machinery = importlib.import_module("importlib._bootstrap")
    load = machinery._find_and_load

    def load_unseen(*arguments: object) -> object:
        thread = ctypes.c_void_p(python.PyThreadState_Get())
        python.PyThreadState_EnterTracing(thread)
        try:
            return load(*arguments)
        finally:
            python.PyThreadState_LeaveTracing(thread)

    return _replaced(machinery, "_find_and_load", load_unseen)
