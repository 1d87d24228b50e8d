"""What the tests of targets, native allocators and plugins share."""

import os

from rig import BUILD

SANITIZED = "ALLOCRIG_SANITIZE:STRING=\n" not in (BUILD / "CMakeCache.txt").read_text()
# About 1 MiB live, in blocks of 512 B to 64 KiB.
SMALL = "random-lifetimes,live:100,max_bytes:64KiB,steps:2"


def environment(**variables):
    return {"env": os.environ | {name: str(value) for name, value in variables.items()}}


def virtual_gpu(**settings):
    """Returns the options that run allocrig on the virtual GPU, with ALLOCRIG_VGPU_* variables."""
    usual = {"pedantic": 1, "gpus": 2, "bytes": 16 << 30, "overhead": 64 << 20}
    named = {f"ALLOCRIG_VGPU_{name.upper()}": value for name, value in (usual | settings).items()}
    return environment(LD_LIBRARY_PATH=BUILD / "lib" / "allocrig" / "vgpu", **named)


def write_trace(folder, lines, header="op,id,bytes"):
    path = folder / "trace.csv"
    path.write_text("\n".join([header, *lines]) + "\n")
    return path


def each(*allocators):
    return [word for allocator in allocators for word in ("-a", allocator)]
