"""Traces of awkward shapes, on which a careless allocator or command takes quadratic time.

Usage: shapes.py SHAPE N

Each shape yields the lines of a plain CSV trace, whose length is proportional to `n`.
"""

import random
import sys
from collections.abc import Callable, Iterator

HEADER = "op,id,bytes,pool,device,stream"
MIB = 1 << 20


def line(op: str, name: object = "", size: object = "", pool: object = "", **where: int) -> str:
    return f"{op},{name},{size},{pool},{where.get('device', '')},{where.get('stream', '')}"


def holes(n: int, least: int, most: int) -> Iterator[str]:
    """Leaves `n` free chunks between live blocks."""
    sizes = random.Random(1)
    yield from (line("alloc", f"k{i}", sizes.randint(least, most)) for i in range(2 * n))
    yield from (line("free", f"k{2 * i}") for i in range(n))


def flushes(n: int, size: int) -> Iterator[str]:
    for _ in range(n):
        yield from (line("alloc", "a", size), line("free", "a"), line("flush"), line("step"))


def flush_over_holes(n: int) -> Iterator[str]:
    yield from holes(n, 1000, 9000)
    yield from flushes(n, 500_000)


def flush_over_large_holes(n: int) -> Iterator[str]:
    """The holes span pages, so a flush unmaps some and strands the rest."""
    yield from holes(n, 2 * MIB, 50 * MIB)
    yield from flushes(n, 150 * MIB)


def pools(n: int) -> Iterator[str]:
    """Private pools come and go, as those of CUDA graphs do."""
    sizes = random.Random(1)
    for i in range(n):
        pool = f"{i + 1}/0"
        yield from (line("alloc", k, sizes.randint(1, 900_000), pool) for k in range(4))
        yield from (line("free", k) for k in range(4))
        yield line("retire_pool", pool=pool)
        if i % 10 == 0:
            yield line("flush")


def failures(n: int) -> Iterator[str]:
    """The program survives one refused request after another, while its live blocks pile up."""
    sizes = random.Random(1)
    for i in range(n):
        yield line("alloc", f"k{i}", sizes.randint(100_000, 900_000))
        yield from (line("failed", size="200GiB"), line("alloc", "a", "30MiB"), line("free", "a"))


def flush_over_streams(n: int) -> Iterator[str]:
    """Each new stream keeps one block, and frees another late."""
    for i in range(n):
        yield from (line("alloc", name, 4096, stream=i) for name in (f"k{i}", "a"))
        yield from (line("free_late", "a", stream=i + 1), line("complete", "a"), line("flush"))


def late_frees(n: int) -> Iterator[str]:
    """Many frees wait at once, and they complete a little out of order."""
    for i in range(2 * n):
        yield from (line("alloc", i, 4096), line("free_late", i, stream=1))
    for i in range(n):
        yield from (
            line("complete", 2 * i + 1),
            line("complete", 2 * i),
            line("alloc", f"k{i}", 4096),
        )


def devices(n: int) -> Iterator[str]:
    sizes = random.Random(1)
    for device in range(n):
        yield from (line("alloc", i, sizes.randint(1, 30 * MIB), device=device) for i in range(20))


SHAPES: dict[str, Callable[[int], Iterator[str]]] = {
    shape.__name__.replace("_", "-"): shape
    for shape in (
        flush_over_holes,
        flush_over_large_holes,
        flush_over_streams,
        pools,
        failures,
        late_frees,
        devices,
    )
}


def trace(shape: str, n: int) -> str:
    return "\n".join([HEADER, *SHAPES[shape](n), ""])


if __name__ == "__main__":
    sys.stdout.write(trace(sys.argv[1], int(sys.argv[2])))
