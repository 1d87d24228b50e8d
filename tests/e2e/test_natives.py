"""The system's real allocators, and any library with malloc's interface."""

import subprocess

import pytest
from devices import SANITIZED, SMALL, each, virtual_gpu, write_trace
from rig import BUILD, MIB, allocrig, refusal, row, rows

NATIVES = ["glibc", "jemalloc", "mimalloc", "tcmalloc", "tbb"]
BUMP = f"malloc,lib:{BUILD}/tests/bump_malloc.so"


def blocks(count, size, first=0):
    return [f"alloc,{first + i},{size}" for i in range(count)]


@pytest.mark.parametrize("allocator", NATIVES)
def test_a_native_is_charged_for_the_trace_alone(tmp_path, allocator):
    lines = blocks(8000, 4000) + [f"free,{i}," for i in range(8000)] + ["flush,,"]
    result = row("run", write_trace(tmp_path, lines), "-t", "cpu", "-a", allocator)
    assert result["kind"] == "native"
    assert result["peak_requested_bytes"] == 32_000_000
    assert 32_000_000 < result["peak_allocated_bytes"] <= 8000 * 4096
    assert 32_000_000 <= result["peak_reserved_bytes"] < 44_000_000
    assert result["fragmentation"]["external"] is None
    assert result["driver"]["calls"] is None


@pytest.mark.sanitized
def test_threads_and_alignments_replay_on_every_native(tmp_path):
    lines = []
    for i in range(600):
        lines.append(f"alloc,{i},{i * 41 % 5000},{i % 3},{64 if i % 7 == 0 else 0}")
        if i >= 50:
            lines.append(f"free,{i - 50},,{i % 4},")
    trace = write_trace(tmp_path, lines, "op,id,bytes,thread,alignment")
    expected = row("run", trace, "-a", "direct")["peak_live_bytes"]
    for result in rows("run", trace, "-t", "cpu", *each(*NATIVES, BUMP)):
        assert result["crash"] is None
        assert result["peak_live_bytes"] == expected
        assert result["throughput"]["events_per_second"] > 0


def test_a_library_of_known_footprint(tmp_path):
    lines = [line for i in range(24) for line in (f"alloc,{i},{MIB}", f"free,{i},")]
    result = row("run", write_trace(tmp_path, lines), "-t", "cpu", "-a", BUMP)
    assert result["peak_requested_bytes"] == MIB
    assert result["peak_reserved_bytes"] == pytest.approx(24 * MIB, abs=2 * MIB)


def test_a_limit_applies_to_what_a_native_holds(tmp_path):
    trace = write_trace(tmp_path, blocks(4, 8 * MIB))
    result = row("run", trace, "-t", "cpu", "-a", "glibc", "--limit", "20MiB")
    assert result["oom"]["event"] == 2
    assert result["peak_live_bytes"] == 16 * MIB


@pytest.mark.skipif(SANITIZED, reason="the sanitizer's shadow memory is resident too")
def test_glibc_behaves_as_in_a_new_program(tmp_path):
    """The first large block is mapped and goes back; that raises the threshold for the second."""
    once = [f"alloc,0,{8 * MIB}", "free,0,"]
    # A long file makes the harness itself free large blocks first.
    padding = ["alloc,9,8", "free,9,"] * 100_000
    kept = []
    for lines in (once, once * 2):
        result = row("run", write_trace(tmp_path, padding + lines), "-t", "cpu", "-a", "glibc")
        kept.append(round(result["final_reserved_bytes"] / MIB))
    assert kept == [0, 8]


@pytest.mark.sanitized
def test_a_crash_is_a_result(tmp_path):
    command = ("run", write_trace(tmp_path, ["alloc,0,666"]), "-t", "cpu", *each(BUMP, "glibc"))
    crashed, survived = rows(*command)
    assert "SIGABRT" in crashed["crash"]
    assert crashed["peak_reserved_bytes"] is crashed["fits"] is None
    assert survived["crash"] is None
    assert "crashed: it was killed by SIGABRT" in allocrig(*command).stdout


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("-a", "jemalloc"), "add -t cpu"),
        (("-t", "cpu", "-a", "cuda-async"), "add -t cuda"),
        (("-t", "cpu", "-a", "malloc"), "malloc,lib:"),
        (("-t", "cpu", "-a", "malloc,lib:./absent.so"), "absent.so"),
        # dlsym would find glibc's malloc through this library.
        (("-t", "cpu", "-a", "malloc,lib:libz.so.1"), "does not itself define malloc"),
    ],
)
def test_a_native_that_cannot_run_says_why(arguments, words):
    assert words in refusal("run", SMALL, *arguments)


@pytest.mark.skipif(SANITIZED, reason="the sanitizer forbids RTLD_DEEPBIND")
def test_a_librarys_calls_reach_its_own_malloc(tmp_path):
    source = tmp_path / "mine.c"
    source.write_text(
        "static _Alignas(64) char heap[64];\n"
        "void *malloc(unsigned long n) { return heap; }\n"
        "void free(void *p) { if (p != heap) __builtin_trap(); }\n"
        "int posix_memalign(void **p, unsigned long a, unsigned long n) {\n"
        "    return !(*p = malloc(n));\n"
        "}\n"
    )
    command = ["cc", "-shared", "-fPIC", "-fno-builtin", source, "-o", "libmine.so"]
    subprocess.run(command, cwd=tmp_path, check=True)
    trace = write_trace(tmp_path, ["alloc,0,8,64", "free,0,,"], "op,id,bytes,alignment")
    assert row("run", trace, "-t", "cpu", "-a", "malloc,lib:libmine.so", cwd=tmp_path)["fits"]


@pytest.mark.sanitized
def test_the_drivers_own_allocators(tmp_path):
    lines = [f"alloc,0,{40 * MIB},1,0", f"alloc,1,{MIB},2,1", "free,0,,1,1", "flush,,,,"]
    trace = write_trace(tmp_path, lines, "op,id,bytes,stream,thread")
    direct, pooled = rows(
        "run", trace, "--gpu", 1, *each("cuda-malloc", "cuda-async"), **virtual_gpu()
    )
    assert (direct["peak_reserved_bytes"], direct["final_reserved_bytes"]) == (41 * MIB, MIB)
    # The fake's pool grows in steps of 32 MiB.
    assert (pooled["peak_reserved_bytes"], pooled["final_reserved_bytes"]) == (64 * MIB, 32 * MIB)


@pytest.mark.parametrize("allocator", NATIVES)
def test_untouched_blocks_never_hide_what_is_reserved(allocator):
    result = row("run", "sqlite_orders", "-t", "cpu,touch:false", "-a", allocator)
    assert result["peak_reserved_bytes"] >= result["peak_resident_bytes"]
    assert result["peak_reserved_bytes"] >= result["peak_allocated_bytes"]
    assert result["fragmentation"]["waste"] > 0


def test_the_heap_that_a_library_maps_for_its_first_request_counts(tmp_path):
    trace = write_trace(tmp_path, blocks(1, MIB))
    result = row("run", trace, "-t", "cpu,touch:false", "-a", "mimalloc")
    assert result["peak_reserved_bytes"] >= 4 * MIB


@pytest.mark.parametrize("target", ["cpu", "cpu,touch:false"])
def test_a_request_that_failed_is_held_to_the_bounds_too(tmp_path, target):
    command = ["-t", target, "-a", "glibc", "--limit", "64MiB"]
    died = ["alloc,a,1MiB", "failed,,100MiB"]
    assert row("run", write_trace(tmp_path, died), *command)["oom"]
    survived = row("run", write_trace(tmp_path, [*died, "alloc,b,1MiB"]), *command)
    assert survived["fits"]
    assert survived["peak_reserved_bytes"] < 4 * MIB
