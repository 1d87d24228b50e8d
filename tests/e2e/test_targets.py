"""The cpu, cuda and metal targets. cuda runs on the virtual GPU."""

import ctypes.util
import mmap

import pytest
from devices import SANITIZED, SMALL, each, virtual_gpu, write_trace
from rig import GIB, MIB, allocrig, refusal, row, rows

EXPANDABLE = "torch,expandable_segments:True"
EXACT = ("peak_allocated_bytes", "peak_reserved_bytes", "final_reserved_bytes", "fragmentation")
LATE_FREES = ["alloc,0,3000000,0", "free_late,0,,1", "alloc,1,512,0", "complete,0,,1"]
LATE_FREES += ["alloc,2,30000000,1", "free,2,,1", "flush,,,"]


def exact(result):
    return [result["allocator"], result["driver"]["calls"], *(result[key] for key in EXACT)]


@pytest.mark.sanitized
@pytest.mark.parametrize("target", ["sim", "cpu", "cuda", "metal"])
def test_all_runs_everything_that_the_target_can(target):
    options = virtual_gpu(bytes=80 * GIB)
    results = rows("run", SMALL, "-t", target, "-a", "all", **options)
    usable = {
        item["name"]
        for item in rows("list", **options)
        if item["category"] == "allocator"
        and item["available"]
        and item["only_target"] in (None, target)
    }
    assert {result["allocator"] for result in results} == usable - {"null", "malloc"}
    for result in results:
        assert result["crash"] is None
        assert result["oom"] is None, result["allocator"]
        assert result["simulated"] == (target in ("sim", "metal"))
        assert result["peak_live_bytes"] == results[0]["peak_live_bytes"]
        assert result["peak_reserved_bytes"] >= result["peak_requested_bytes"]


@pytest.mark.skipif(SANITIZED, reason="the sanitizer's own mappings may hold sim's addresses")
def test_a_policy_reserves_the_same_on_sim_and_cpu():
    trace = "random-lifetimes,live:200,steps:3,streams:2"
    simulated = rows("run", trace, *each("all", EXPANDABLE))
    names = [result["allocator"] for result in simulated]
    real = rows("run", trace, "-t", "cpu,touch:false", *each(*names))
    assert list(map(exact, real)) == list(map(exact, simulated))


@pytest.mark.parametrize("allocator", ["torch", EXPANDABLE, "direct"])
def test_touched_pages_are_resident(tmp_path, allocator):
    trace = write_trace(tmp_path, [f"alloc,0,{40 * MIB}", "free,0,", "flush,,"])
    touched = row("run", trace, "-t", "cpu", "-a", allocator)
    assert touched["peak_resident_bytes"] == pytest.approx(40 * MIB, abs=2 * MIB)
    assert touched["final_resident_bytes"] < 2 * MIB
    assert touched["page_faults"] >= 20
    untouched = row("run", trace, "-t", "cpu,touch:false", "-a", allocator)
    assert untouched["peak_resident_bytes"] < 2 * MIB
    assert untouched["peak_reserved_bytes"] == touched["peak_reserved_bytes"] == 40 * MIB


@pytest.mark.skipif(SANITIZED, reason="the sanitizer's shadow memory is resident too")
@pytest.mark.parametrize("allocator", ["direct", "glibc", "torch"])
def test_skipping_churn_changes_no_figure(tmp_path, allocator):
    """Much goes back. Then the peak is a live block and, in torch, a cached one."""
    lines = [f"alloc,0,{40 * MIB},0", "free,0,,0", "flush,,,"] * 8
    lines += [f"alloc,0,{50 * MIB},0", "free,0,,0", f"alloc,1,{60 * MIB + 5},1"]
    trace = write_trace(tmp_path, lines, "op,id,bytes,stream")
    result = row("run", trace, "-t", "cpu", "-a", allocator)
    if result["page_faults"] < 10_000:
        pytest.skip("this machine hands out huge pages, so there is nothing to skip")
    held = (110 if allocator == "torch" else 60) * MIB
    assert result["peak_resident_bytes"] == pytest.approx(held, abs=MIB / 2)
    assert result["final_resident_bytes"] == pytest.approx(held, abs=MIB / 2)
    assert result["page_faults"] == pytest.approx(430 * MIB / mmap.PAGESIZE, abs=300)


def test_an_allocator_named_twice_gets_one_row():
    names = [result["allocator"] for result in rows("run", SMALL, *each("tlsf", "all", "torch"))]
    assert names[0] == "tlsf"
    assert len(names) == len(set(names))


def test_a_trace_too_large_for_the_machine_is_refused(tmp_path):
    trace = write_trace(tmp_path, [f"alloc,0,{1 << 50}"])
    assert "-t sim" in refusal("run", trace, "-t", "cpu", status=3)


@pytest.mark.sanitized
def test_cuda_agrees_with_sim_and_gives_the_drivers_view(tmp_path):
    trace = write_trace(tmp_path, LATE_FREES, "op,id,bytes,stream")
    allocators = each("torch", EXPANDABLE, "direct")
    real = rows("run", trace, "--gpu", 1, *allocators, **virtual_gpu())
    assert list(map(exact, real)) == list(map(exact, rows("run", trace, *allocators)))
    for result in real:
        assert result["peak_driver_used_bytes"] == result["peak_reserved_bytes"]
        assert result["peak_resident_bytes"] is None


def test_a_full_gpu_is_a_result(tmp_path):
    trace = write_trace(tmp_path, [f"alloc,0,{GIB // 2}", f"alloc,1,{GIB // 2}"])
    allocators = each("torch", EXPANDABLE, "cuda-malloc", "cuda-async")
    for result in rows("run", trace, "-t", "cuda", *allocators, **virtual_gpu(bytes=GIB)):
        assert result["oom"]["event"] == 1


@pytest.mark.parametrize(
    ("options", "gpu", "words"),
    [(virtual_gpu(gpus=0), 0, "no CUDA-capable device"), (virtual_gpu(), 2, "no GPU 2")],
)
def test_no_gpu_is_one_line(options, gpu, words):
    message = refusal("run", SMALL, "--gpu", gpu, status=3, **options)
    assert words in message
    assert message.count("\n") == 1


@pytest.mark.skipif(bool(ctypes.util.find_library("cuda")), reason="this machine has a driver")
def test_no_driver_is_one_line_and_list_says_so():
    message = refusal("run", SMALL, "-t", "cuda", "-a", "all", status=3)
    assert "no NVIDIA driver" in message
    assert message.count("\n") == 1
    for name in ("cuda", "cuda-async"):
        assert "no NVIDIA driver" in row("list", name)["unavailable_reason"]


@pytest.mark.parametrize("allocator", ["torch", EXPANDABLE, "cuda-async"])
def test_each_driver_call_may_fail(tmp_path, allocator):
    """From the first call on to the last, a lasting fault is an error and never a crash."""
    trace = write_trace(tmp_path, LATE_FREES, "op,id,bytes,stream")
    command = ("run", trace, "-t", "cuda", "-a", allocator)
    for first in range(1, 100):
        done = allocrig(*command, status=None, **virtual_gpu(fail=f"*:{first}:{1 << 60}:999"))
        assert "crashed" not in done.stdout, done.stderr
        assert done.returncode == 0 or (done.returncode == 3 and "CUDA error 999" in done.stderr)
        assert done.returncode == 3 or first > 20


@pytest.mark.sanitized
@pytest.mark.parametrize("call", ["cuMemCreate", "cuMemMap", "cuMemSetAccess", "cuEventRecord"])
def test_a_passing_refusal_leaks_nothing(tmp_path, call):
    trace = write_trace(tmp_path, LATE_FREES, "op,id,bytes,stream")
    for number in (1, 2):
        options = virtual_gpu(fail=f"{call}:{number}:{number}:2")
        assert row("run", trace, "-t", "cuda", "-a", EXPANDABLE, **options)["crash"] is None


def test_metal_says_that_it_is_simulated_and_caps_a_buffer(tmp_path):
    trace = write_trace(tmp_path, [f"alloc,0,{5 * GIB}"])
    assert "(simulated)" in allocrig("run", trace, "-t", "metal").stdout
    assert row("run", trace, "-t", "metal,ram:8GiB", "-a", "direct")["oom"]["event"] == 0
    assert row("run", trace, "-t", "metal,ram:16GiB", "-a", "direct")["oom"] is None


@pytest.mark.parametrize("target", ["sim", "cpu", "cuda", "metal"])
def test_pages_that_cannot_all_fit_the_card_are_not_counted(tmp_path, target):
    trace = write_trace(tmp_path, ["alloc,a,100MiB", "failed,,150MiB", "alloc,b,512"])
    card = ["--gpu-memory", "200MiB", "--overhead", "0"]
    result = row("run", trace, "-t", target, "-a", EXPANDABLE, *card, **virtual_gpu())
    assert result["peak_reserved_bytes"] == 102 * MIB
