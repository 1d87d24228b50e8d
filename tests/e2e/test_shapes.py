"""Long traces of awkward shapes. Each takes about a second, and minutes in quadratic time."""

import resource
import subprocess
import sys

import pytest
from devices import each, write_trace
from rig import MIB, ROOT, allocrig, row, rows

EXPANDABLE = "torch,expandable_segments:True"
POLICIES = ["torch", EXPANDABLE, "tight", "bfc", "rmm-pool", "rmm-arena", "mps"]
POLICIES += ["mps,design:placement", "tlsf", "buddy"]


def shape(folder, name, n):
    path = folder / "shape.csv"
    script = ROOT / "scripts" / "benchmarks" / "shapes.py"
    path.write_bytes(subprocess.check_output([sys.executable, script, name, str(n)]))
    return path


def test_flushes_pass_over_stranded_holes(tmp_path):
    for result in rows("run", shape(tmp_path, "flush-over-holes", 40_000), *each(*POLICIES)):
        assert result["fits"]
        assert result["final_reserved_bytes"] > 1.9 * 40_000 * 5000


def test_flushes_unmap_large_holes_once(tmp_path):
    trace = shape(tmp_path, "flush-over-large-holes", 4000)
    for result in rows("run", trace, *each(EXPANDABLE, "tight")):
        assert result["final_reserved_bytes"] < 0.9 * result["peak_reserved_bytes"]


def test_refusals_pass_over_live_blocks(tmp_path):
    trace = shape(tmp_path, "failures", 40_000)
    results = rows("run", trace, "--gpu-memory", "80GiB", *each(*POLICIES))
    assert all(result["fits"] for result in results)
    assert results[POLICIES.index("rmm-arena")]["driver"]["retries"] == 40_000


def test_a_completion_passes_over_the_frees_that_still_wait(tmp_path):
    for result in rows("run", shape(tmp_path, "late-frees", 100_000), *each("torch", "tlsf")):
        assert result["peak_requested_bytes"] == 200_000 * 4096
        assert result["peak_reserved_bytes"] < 1.2 * result["peak_requested_bytes"]


def test_spent_pools_cost_neither_time_nor_memory(tmp_path):
    def cap_memory():
        resource.setrlimit(resource.RLIMIT_DATA, (400 * MIB, 400 * MIB))

    trace = shape(tmp_path, "pools", 40_001)
    for result in rows("run", trace, *each("torch", EXPANDABLE), preexec_fn=cap_memory):
        assert result["final_reserved_bytes"] == 0
        assert result["peak_reserved_bytes"] <= 10 * 4 * MIB


@pytest.mark.parametrize("allocator", ["torch", EXPANDABLE])
def test_verify_follows_the_releases_of_many_pools(tmp_path, allocator):
    export = tmp_path / "export.pickle"
    allocrig("run", shape(tmp_path, "pools", 2000), "-a", allocator, "--export", export)
    assert row("verify", export)["wrong_addresses"] == 0


@pytest.mark.sanitized
@pytest.mark.parametrize("allocator", ["torch", EXPANDABLE, "tight"])
def test_a_pool_stays_retired_once_it_is_spent(tmp_path, allocator):
    use = ["alloc,a,512,1/0", "free,a,,"]
    lines = [*use, "retire_pool,,,1/0", "flush,,,", *use, "flush,,,"]
    result = row("run", write_trace(tmp_path, lines, "op,id,bytes,pool"), "-a", allocator)
    assert (result["peak_reserved_bytes"], result["final_reserved_bytes"]) == (2 * MIB, 0)
