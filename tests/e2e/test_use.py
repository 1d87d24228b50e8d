"""allocrig.use, against the fake CUDA driver and a stand-in for PyTorch's side of the hooks."""

import ctypes
import functools
import importlib
import multiprocessing
import os
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from rig import BUILD, GIB, MIB, ROOT

POLICIES = ["tight", "torch", "torch,expandable_segments:True", "bfc", "tlsf", "buddy", "direct"]
POLICIES += ["rmm-pool", "rmm-arena", "rmm-binning", "mps"]
SLOW_QUERIES = 6
NOT_READY = 600
UNKNOWN_ERROR = 999


def in_child(test):
    """An allocator is chosen once for a process, so each test has a process of its own."""

    @functools.wraps(test)
    def run(**arguments):
        child = multiprocessing.get_context("fork").Process(target=test, kwargs=arguments)
        child.start()
        child.join()
        assert child.exitcode == 0

    return run


def start(allocator=None, real_torch=False, **options):
    sys.path[:0] = [str(BUILD / "python"), str(ROOT / "tests" / "fake_torch")]
    import allocrig
    import fake_torch

    torch = importlib.import_module("torch") if real_torch else fake_torch.bare_torch()
    program = fake_torch.Program(BUILD, torch)
    if allocator:
        allocrig.use(allocator, **options)
    return allocrig, program


@in_child
def test_figures_follow_the_program():
    allocrig, program = start("tight,page_size:6MiB,max_page_size:6MiB")
    assert set(allocrig.stats().values()) == {0}
    first = program.allocate(60 * MIB)
    program.allocate(6 * MIB - 1)
    program.free(first)
    program.free(program.allocate(66 * MIB))
    program.free(program.allocate(0))
    program.empty_cache()
    assert allocrig.stats() == {
        "blocks": 1,
        "peak_blocks": 2,
        "live_bytes": 6 * MIB - 1,
        "peak_live_bytes": 72 * MIB - 1,
        "allocated_bytes": 6 * MIB,
        "peak_allocated_bytes": 72 * MIB,
        "reserved_bytes": 6 * MIB,
        "peak_reserved_bytes": 72 * MIB,
        "allocations": 3,
        "failures": 0,
        "retries": 0,
        "driver_calls": 1 + 12 + 22 + 21 + 11,  # Reserve, create, map, unmap, destroy.
        "page_moves": 10,
    }
    assert set(allocrig.stats(1).values()) == {0}


@pytest.mark.parametrize("allocator", POLICIES)
@in_child
def test_blocks_keep_their_bytes_among_threads_streams_and_gpus(allocator):
    allocrig, program = start(allocator)
    streams = [[0, program.new_stream(gpu), program.new_stream(gpu)] for gpu in (0, 1)]

    def work(seed):
        choices = random.Random(seed)
        gpu = seed % 2
        program.set_device(gpu)
        live = []
        for step in range(220):
            if step < 200:
                size = int(2 ** choices.uniform(4, 25))
                address = program.allocate(size, gpu, choices.choice(streams[gpu]))
                assert address % 256 == 0
                ends = {address: choices.randbytes(8), address + size - 8: choices.randbytes(8)}
                for place, stamp in ends.items():
                    program.write(place, stamp)
                if step % 5 == 0:
                    program.record_stream(address, choices.choice(streams[0] + streams[1]))
                live.append((address, size, ends))
            if step >= 20:
                address, size, ends = live.pop(choices.randrange(len(live)))
                assert {place: program.read(place, 8) for place in ends} == ends
                program.free(address, size, gpu)
            if step == 100:
                program.empty_cache()

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(work, range(4)))
    for gpu in (0, 1):
        assert (allocrig.stats(gpu)["allocations"], allocrig.stats(gpu)["blocks"]) == (400, 0)


@pytest.mark.parametrize("allocator", ["tight", "tlsf"])  # With a hook for it, and without.
@in_child
def test_record_stream_holds_a_block_back(allocator):
    os.environ["ALLOCRIG_VGPU_FAIL"] = f"cuEventQuery:1:{SLOW_QUERIES}:{NOT_READY}"
    allocrig, program = start(allocator)
    first = program.allocate(MIB)
    program.record_stream(first, 0)  # Its own stream needs no wait.
    program.record_stream(12345, 0)  # Nor does memory that is someone else's.
    program.free(first)
    assert program.allocate(MIB) == first
    program.record_stream(first, program.new_stream())
    program.free(first)
    later = [program.allocate(MIB) for _ in range(SLOW_QUERIES + 2)]
    assert later.index(first) >= SLOW_QUERIES // 2  # A request asks once or twice.
    for address in later:
        program.record_stream(address, program.new_stream())
        program.free(address)
    program.empty_cache()
    assert allocrig.stats()["reserved_bytes"] == 0


@pytest.mark.parametrize("default_stream", [False, True])
@in_child
def test_a_use_on_another_gpu_makes_the_own_stream_wait(default_stream):
    os.environ["ALLOCRIG_VGPU_FAIL"] = f"cuStreamWaitEvent:1:1:{UNKNOWN_ERROR}"
    _, program = start("tight")
    address = program.allocate(MIB)
    program.allocate(MIB, device=1)
    program.record_stream(address, 0 if default_stream else program.new_stream(1))
    program.free(address)
    with pytest.raises(RuntimeError, match="cuStreamWaitEvent"):
        program.allocate(MIB)


@in_child
def test_gpus_reach_each_others_pages():
    _, program = start("tight")
    blocks = [program.allocate(8 * MIB, gpu) for gpu in (0, 1, 0)]
    for address in blocks:
        program.set_device(0)
        program.write(address + 7 * MIB, b"shared")
        program.set_device(1)
        assert program.read(address + 7 * MIB, 6) == b"shared"


@pytest.mark.parametrize("allocator", ["tight", "tlsf"])
@in_child
def test_out_of_memory_raises_and_leaves_it_usable(allocator):
    allocrig, program = start(allocator, limit="96MiB")
    held = program.allocate(60 * MIB)
    with pytest.raises(RuntimeError, match=r"^CUDA out of memory.* 50.0 MiB .*capped at 96.0 MiB"):
        program.allocate(50 * MIB)
    with pytest.raises(RuntimeError, match="^CUDA out of memory"):
        program.allocate(2**64 - 1)
    program.record_stream(held, program.new_stream())
    program.free(held)
    program.allocate(90 * MIB)
    assert allocrig.stats()["failures"] == 2


@in_child
def test_memory_fraction_and_the_size_of_the_gpu():
    os.environ["ALLOCRIG_VGPU_BYTES"] = str(GIB)
    _, program = start("tight")
    program.set_memory_fraction(0.25)
    with pytest.raises(RuntimeError, match="capped at 256.0 MiB"):
        program.allocate(300 * MIB)
    program.allocate(300 * MIB, device=1)
    program.set_memory_fraction(1.0)
    program.allocate(300 * MIB)
    with pytest.raises(RuntimeError, match="GPU 0, which has 1.00 GiB"):
        program.allocate(700 * MIB)


@pytest.mark.parametrize(
    "call", ["cuMemAddressReserve", "cuMemCreate", "cuMemMap", "cuMemSetAccess"]
)
@in_child
def test_one_refused_driver_call_is_survived(call):
    os.environ["ALLOCRIG_VGPU_FAIL"] = f"{call}:1:1:2"
    allocrig, program = start("tight")
    program.allocate(12 * MIB)
    assert allocrig.stats()["reserved_bytes"] == 12 * MIB


@in_child
def test_graphs_are_refused():
    allocrig, program = start("tight")
    with pytest.raises(RuntimeError, match="neither CUDA graphs nor memory pools"):
        program.begin_graph()
    stream = program.new_stream()
    address = program.allocate(MIB)
    program.driver.cuStreamBeginCapture_v2(ctypes.c_void_p(stream), 0)
    with pytest.raises(RuntimeError, match="capturing a CUDA graph"):
        program.allocate(MIB, stream=stream)
    with pytest.raises(RuntimeError, match="capturing a CUDA graph"):
        program.record_stream(address, stream)
    program.driver.cuStreamEndCapture(ctypes.c_void_p(stream), ctypes.byref(ctypes.c_void_p()))
    program.allocate(MIB, stream=stream)
    assert allocrig.stats()["allocations"] == 2


@in_child
def test_mistakes_are_explained():
    allocrig, program = start()
    with pytest.raises(allocrig.Error, match="until allocrig.use"):
        allocrig.stats()
    for allocator, limit, message in [
        ("tihgt", None, "did you mean 'tight'"),
        ("tight,pagesize:2MiB", None, "did you mean 'page_size'"),
        ("tight", "plenty", "^limit: "),
        ("null", None, "not a policy for GPU memory"),
    ]:
        with pytest.raises(allocrig.Error, match=message):
            allocrig.use(allocator, limit=limit)
    program.started = True
    with pytest.raises(allocrig.Error, match="started CUDA already"):
        allocrig.use()
    program.started = False
    allocrig.use()
    program.allocate(1)
    allocrig.use()
    with pytest.raises(allocrig.Error, match="already uses tight"):
        allocrig.use("torch")
    with pytest.raises(RuntimeError, match="there is no GPU 5"):
        program.allocate(1, device=5)


@in_child
def test_a_plugin(tmp_path):
    source = tmp_path / "plugin.c"
    source.write_text('#include "direct.c"\nRIG_EXPORT_ALLOCATOR(rig_direct_allocator)\n')
    includes = [f"-I{ROOT / folder}" for folder in ("allocators", "harness/include")]
    parts = [
        ROOT / "allocators" / "parts" / f"{name}.c"
        for name in ("heap", "census", "policy", "address_tree")
    ]
    plugin = tmp_path / "plugin.so"
    subprocess.run(["cc", "-shared", "-fPIC", *includes, source, *parts, "-o", plugin], check=True)
    allocrig, program = start(plugin)
    program.allocate(1000)
    assert allocrig.stats()["reserved_bytes"] == 1024


@in_child
def test_pytorchs_own_functions():
    allocrig, program = start(real_torch=True)
    torch = program.torch
    torch.version.cuda = None
    with pytest.raises(allocrig.Error, match="built for CUDA"):
        allocrig.use()
    torch.version.cuda = "13.0"
    torch.backends.cudnn.benchmark = True
    with pytest.warns(UserWarning, match="cudnn.benchmark stays off"):
        allocrig.use()
    with pytest.warns(UserWarning, match="cudnn.benchmark stays off"):
        torch.backends.cudnn.benchmark = True
    assert not torch._C._get_cudnn_benchmark()

    program.allocate(1000)
    program.free(program.allocate(7 * MIB))
    assert torch.cuda.memory_allocated(0) == 1024
    assert torch.cuda.max_memory_allocated(0) == 7 * MIB + 1024
    assert torch.cuda.memory_reserved(0) == 8 * MIB
    assert torch.cuda.memory_stats(0)["requested_bytes.all.current"] == 1000
    program.empty_cache()
    torch.cuda.reset_peak_memory_stats(0)
    assert torch.cuda.max_memory_allocated(0) == 1024
    assert torch.cuda.max_memory_reserved(0) == 2 * MIB


@in_child
def test_the_gpu_script_sees_one_wrong_bit():
    sys.path.insert(0, str(ROOT / "scripts"))
    import measure_use
    import torch

    def program(nudge):
        torch.manual_seed(0)
        model = torch.nn.Sequential(torch.nn.Identity(), torch.nn.Linear(8, 8))
        for _ in range(3):
            batch = torch.randn(4, 8)
            batch.view(torch.int32)[0, 0] ^= nudge
            model(batch)

    runs = [measure_use.checksum_outputs(lambda n=n: program(n), "cpu") for n in (0, 0, 1)]
    assert runs[0] == runs[1] != runs[2]
    assert runs[0]["module_calls"] == 9
    assert measure_use.time_steps(lambda: program(0), "cpu", 3)["seconds"] > 0
