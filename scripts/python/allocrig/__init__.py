"""Records the memory that a PyTorch program asks for, and replays it against allocators."""

from ._program import Error

__all__ = ["Error"]
