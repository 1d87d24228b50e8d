"""`dry-run` and `fit` on programs that call CUDA themselves. tests/dry_run has those of PyTorch."""

import json
import math
import os
import shutil
import subprocess
import sys
import textwrap

import pytest
from rig import GIB, MIB, ROOT, VALIDATOR, allocrig, refusal, row

OVERHEAD = 530 * MIB
PRELUDE = """
import ctypes, os, sys
from ctypes import byref, c_int, c_size_t, c_uint64 as word
cuda = ctypes.CDLL("libcuda.so.1")
PAGE = 2 << 20

def call(name, *arguments):
    words = (word(each) if isinstance(each, int) else each for each in arguments)
    return getattr(cuda, name)(*words)

def make(name, *arguments):
    made = word()
    assert call(name, byref(made), *arguments) == 0, name
    return made.value

def page(gpu=0):
    return make("cuMemCreate", PAGE, (c_int * 8)(1, 0, 1, gpu), 0)

def mapped(handle, gpu=0):
    address = make("cuMemAddressReserve", PAGE, 0, 0, 0)
    call("cuMemMap", address, PAGE, 0, handle, 0)
    assert call("cuMemSetAccess", address, PAGE, (c_int * 3)(1, gpu, 3), 1) == 0
    return address

call("cudaFree", 0)
"""


def program(body):
    return ["--", sys.executable, "-c", PRELUDE + textwrap.dedent(body)]


def results(command, *arguments, **options):
    document = json.loads(allocrig(command, "--json", "-", *arguments, **options).stdout)
    VALIDATOR.validate(document)
    return document["results"]


@pytest.mark.sanitized
def test_the_trace_is_of_the_calls_and_the_addresses_are_sims(tmp_path):
    sizes = [20 * MIB, 512, 100 * MIB, 2 * MIB]
    body = f"""
        blocks = [make("cudaMalloc", size) for size in {sizes}]
        call("cudaFree", blocks[2])
        print(*blocks, make("cudaMalloc", 40 << 20))
    """
    trace = tmp_path / "run.rig"
    printed = allocrig("dry-run", "-o", trace, *program(body)).stdout.splitlines()
    assert printed[1].endswith("on a virtual h100 of 79.18 GiB (simulated)")
    assert row("info", trace)["peak_live_bytes"] == sum(sizes)
    assert row("info", trace)["dry_run"]
    allocrig("run", trace, "-a", "direct", "--export", tmp_path / "sim.pickle")
    table = allocrig("convert", tmp_path / "sim.pickle", "--to", "csv", "-o", "-").stdout
    header, *lines = (line.split(",") for line in table.splitlines())
    addresses = [int(line[header.index("address")], 0) for line in lines if line[0] == "alloc"]
    assert addresses == list(map(int, printed[0].split()))


@pytest.mark.sanitized
@pytest.mark.parametrize(("extra", "fits"), [(0, True), (1, False)])
def test_the_card_holds_its_size_less_the_overhead(extra, fits):
    body = f'sys.exit(call("cudaMalloc", byref(word()), {GIB - OVERHEAD + extra}))'
    (result,) = results("dry-run", "--gpu-memory", "1GiB", *program(body))
    assert (result["fits"], result["certainty"]) == (fits, "exact")


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ('call("cudaFree", make("cudaMalloc", 1024) + 512)', "cudaFree: this was not allocated"),
        ('call("cudaMemset", make("cudaMalloc", 512), 0, 513)', "past the end of the allocation"),
        ('call("cudaMemset", 4096, 0, 1)', "nothing is allocated or mapped"),
        ('call("cudaStreamSynchronize", make("cudaEventCreate"))', "the stream is not valid"),
        ('call("cuMemMap", mapped(page()), PAGE, 0, page(), 0)', "mapped there already"),
        ('call("cuMemMap", 1 << 30, PAGE, 0, page(), 0)', "this was not reserved"),
        ('call("cuMemAddressFree", mapped(page()), PAGE)', "still has pages mapped"),
        ('call("cuMemUnmap", mapped(page()), PAGE // 2)', "must cover whole mappings"),
        ('call("cudaMemset", mapped(page(1), 1), 0, 1)', "has no access to the address"),
        (
            'call("cuGetProcAddress_v2", b"cuArrayCreate", byref(found := word()), 13000, 0, 0)\n'
            "ctypes.CFUNCTYPE(c_int)(found.value)()",
            "the program calls cuArrayCreate, which the virtual GPU does not have",
        ),
    ],
)
def test_a_broken_rule_ends_the_run_and_is_named(body, words, tmp_path):
    done = allocrig("dry-run", "--gpus", 2, "-o", tmp_path / "x.rig", *program(body), status=2)
    assert words in done.stderr.splitlines()[-1]
    assert not list(tmp_path.iterdir())


def test_a_page_keeps_its_data_and_its_cost_until_its_last_mapping_goes():
    body = """
        def free_bytes():
            return make("cudaMemGetInfo", byref(word()))
        before, handle, text = free_bytes(), page(), ctypes.create_string_buffer(4)
        first, second = mapped(handle), mapped(handle)
        call("cuMemRelease", handle)
        call("cudaMemcpy", first, b"page", 4, 1)
        call("cuMemUnmap", first, PAGE)
        call("cudaMemcpy", text, second, 4, 2)
        assert (text.raw, before - free_bytes()) == (b"page", PAGE)
        call("cuMemUnmap", second, PAGE)
        assert free_bytes() == before
    """
    (result,) = results("dry-run", *program(body))
    assert (result["reads"], result["certainty"]) == ([], "estimate")  # It asked what is free.


@pytest.mark.parametrize("seed", range(3))
def test_random_copies_and_fills_come_back_as_in_host_memory(seed):
    body = f"""
        import random
        draw, size = random.Random({seed}), 2 * PAGE
        pages = make("cuMemAddressReserve", size, 0, 0, 0)
        for offset in (0, PAGE):
            call("cuMemMap", pages + offset, PAGE, 0, page(), 0)
        call("cuMemSetAccess", pages, size, (c_int * 3)(1, 0, 3), 1)
        buffers = [(start, bytearray(size)) for start in (pages, make("cudaMalloc", size))]
        for start, _ in buffers:
            call("cudaMemset", start, 0, size)
        for _ in range(300):
            (start, model), (other_start, other) = draw.sample(buffers, 2)
            length = draw.randrange(1, 2 ** draw.randrange(1, 22))
            to, source = (draw.randrange(size - length) for _ in range(2))
            if (kind := draw.randrange(3)) == 0:
                model[to : to + length] = data = draw.randbytes(length)
                call("cudaMemcpy", start + to, data, length, 4)
            elif kind == 1:
                model[to : to + length] = bytes([byte := draw.randrange(256)]) * length
                call("cudaMemset", start + to, byte, length)
            else:
                model[to : to + length] = other[source : source + length]
                call("cudaMemcpy", start + to, other_start + source, length, 4)
            back = ctypes.create_string_buffer(length)
            call("cudaMemcpy", back, start + source, length, 4)
            assert back.raw == model[source : source + length]
    """
    assert results("dry-run", *program(body))[0]["certainty"] == "exact"


@pytest.mark.parametrize(("choice", "can"), [("yes", 1), ("no", 0)])
def test_peer_access(choice, can):
    body = f"""
        assert make("cudaDeviceCanAccessPeer", 0, 1) == {can}
        assert call("cudaDeviceEnablePeerAccess", 1, 0) == {0 if can else 217}
        assert call("cudaSetDevice", 2) == 101 == call("cudaGetLastError")
        assert call("cudaMemcpyPeer", mapped(page()), 0, mapped(page(1), 1), 1, 8) == 0
    """
    rows = results("dry-run", "--gpus", 2, "--peer-access", choice, *program(body))
    assert [each["gpu"] for each in rows] == [0, 1]


@pytest.mark.sanitized
@pytest.mark.parametrize(("together", "fits"), [(True, None), (False, True)])
def test_processes_that_share_a_card(together, fits):
    body = """
        import time
        make("cudaMalloc", 1 << 30)
        os.chdir(os.environ["ALLOCRIG_VGPU_FOLDER"])
        open(f"ready{sys.argv[1]}", "w")
        while sys.argv[2] == "True" and not os.path.exists(f"ready{1 - int(sys.argv[1])}"):
            time.sleep(0.01)
        time.sleep(0.05)
        make("cudaMalloc", 512)
    """
    script = f'"$@" 0 {together} {"&" if together else ";"} "$@" 1 {together}; wait'
    command = ["--", "sh", "-c", script, "sh", *program(body)[1:]]
    rows = results("dry-run", "--gpu-memory", "2GiB", *command)
    assert [(each["device"], each["gpu"], each["fits"]) for each in rows] == [
        (0, 0, fits),
        (1, 0, fits),
    ]


TAKES_MIB = 'sys.exit(call("cudaMalloc", byref(word()), {} << 20))'


@pytest.mark.sanitized
@pytest.mark.parametrize(
    ("low", "high", "largest"), [(1, 512, 494), (1, 100, 100), (494, 495, 494), (495, 600, None)]
)
def test_fit_halves_the_range(low, high, largest, tmp_path):
    trace = tmp_path / "largest.rig"
    options = ["--gpu-memory", "1GiB", "--range", f"{low}:{high}", "-o", trace]
    (result,) = results("fit", *options, *program(TAKES_MIB))
    assert (result["largest"], result["certainty"]) == (largest, "exact")
    assert len(result["tries"]) <= math.log2(high - low + 1) + 1
    assert all(each["fits"] == (each["value"] <= 494) for each in result["tries"])
    assert row("info", trace)["peak_live_bytes"] == (largest or 0) * MIB


def test_fit_quotes_a_try_that_fails_for_another_reason():
    message = refusal("fit", "--range", "1:3", *program('make("cudaMalloc", {}); 1 / 0'))
    assert "with 2: the command failed with status 1" in message
    assert "ZeroDivisionError" in message


@pytest.mark.sanitized
@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("dry-run --card h1000 -- true", "unknown card 'h1000'; there are h100"),
        ("dry-run --gpus 0 -- true", "--gpus: it must be from 1 to 16"),
        ("dry-run --steps many -- true", "--steps: 'many' is not a whole number"),
        ("dry-run --gpu-memory 100MiB -- true", "the context alone takes 530.0 MiB"),
        ("dry-run -- true", "true: it took no GPU memory"),
        ("dry-run -- false", "false: it ended with status 1 before it took any GPU memory"),
        ("fit --range 9:1 -- echo {}", "two whole numbers in order"),
        ("fit --range 1:9 -- echo", "put {} where the number goes"),
    ],
)
def test_bad_usage(arguments, words):
    assert words in refusal(*arguments.split())


def test_a_python_of_its_own_keeps_its_sitecustomize(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import builtins; builtins.greeting = 'hello'")
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    done = allocrig("dry-run", *program('make("cudaMalloc", 1); print(greeting)'), env=environment)
    assert done.stdout.startswith("hello\n")


@pytest.mark.skipif(not shutil.which("nvcc"), reason="the CUDA Toolkit is not installed")
def test_a_program_built_by_nvcc(tmp_path):
    source = ROOT / "tests" / "programs" / "saxpy.cu"
    for step in (
        ["-c", "--default-stream=per-thread", source],
        ["saxpy.o", "-cudart=shared", "-o=shared"],
        ["saxpy.o", "-o=static"],
    ):
        subprocess.run(["nvcc", *step], cwd=tmp_path, check=True)
    shared = tmp_path / "shared"

    done = allocrig("dry-run", "--card", "t4", "--", shared, 100, "plain")
    assert done.stdout.startswith("Tesla T4 has 40 multiprocessors and returns 3\n")
    assert "200.0 MiB" in done.stdout
    assert "exact" in done.stdout

    trace = tmp_path / "read.rig"
    (result,) = results("dry-run", "-o", trace, "--", shared, 100, "read")
    assert (result["fits"], result["certainty"]) == (None, "unknown")
    assert [(read["file"], read["kind"]) for read in result["reads"]] == [("shared", "bytes")]
    assert row("run", trace, "-a", "torch", "--gpu-memory", "8GiB")["fits"] is None

    unknown = allocrig("dry-run", "--", shared, 1, "unknown", status=2).stderr
    assert "calls cudaDestroyTextureObject, which the virtual GPU does not have" in unknown
    static = allocrig("dry-run", "--", tmp_path / "static", 1, "plain", status=2).stderr
    assert static.endswith("build it with nvcc -cudart shared\n")
