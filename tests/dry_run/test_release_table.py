"""The table of releases against the real parsers, and the release that a dry run stores.

The first test takes every Python under ALLOCRIG_PYTORCH, so the folder that `scripts/differential`
fills checks all releases.
"""

import json

import pytest
from real_pytorch import ENVIRONMENTS, NEWEST, python
from rig import BUILD, MIB, allocrig, row, rows

pytestmark = pytest.mark.xdist_group("real allocators")

PYTHONS = sorted(ENVIRONMENTS.glob("*/bin/python"))
# Any other option is a flag.
VALUES = {
    "backend": "native",
    "expandable_segments_reserve": "4G",
    "expandable_segments_reserve_by_class": "[decode:0.1,prefill:2G]",
    "garbage_collection_threshold": 0.6,
    "large_segment_size_mb": 32,
    "max_non_split_rounding_mb": 64,
    "max_split_size_mb": 128,
    "per_process_memory_fraction": 0.5,
    "pinned_max_cached_size_mb": 64,
    "pinned_max_round_threshold_mb": 64,
    "pinned_num_register_threads": 2,
    "pinned_reserve_segment_size_mb": 64,
    "roundup_power2_divisions": 4,
}
# Values whose meaning, or whose acceptance, has changed.
EDGES = [
    "max_split_size_mb:20",
    "roundup_power2_divisions:1",
    "roundup_power2_divisions:[64:2,>:8]",
    "roundup_power2_divisions:[64:0,>:8]",
]
PROGRAM = """
import random, sys, torch
random.seed(1)
held = [None] * 24
def churn():
    for _ in range(300):
        size = random.choice([1 << 19, 4 << 20, 20 << 20, 50 << 20])
        held[random.randrange(len(held))] = torch.empty(size, dtype=torch.uint8, device="cuda")
churn()
torch.cuda.memory._record_memory_history()
churn()
torch.cuda.memory._dump_snapshot(sys.argv[1])
"""


@pytest.fixture(autouse=True)
def _cache_in_the_build(monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(BUILD / "cache"))


def settings_of(*options):
    (torch,) = rows("list", "torch", *options)
    names = [option["name"] for option in torch["options"] if option["name"] != "release"]
    return [f"{name}:{VALUES.get(name, False)}" for name in names]


@pytest.mark.parametrize("path", PYTHONS, ids=lambda path: path.parts[-3])
def test_the_model_takes_the_settings_that_pytorch_takes(path, tmp_path):
    trace = tmp_path / "trace.csv"
    trace.write_text("op,id,bytes\nalloc,0,5000\nalloc,1,3000000\nalloc,2,70000000\n")
    real = f"torch-native,python:{path}"
    release = row("run", trace, "-a", real)["torch_release"]

    def outcome(spec):
        done = allocrig("run", trace, "-a", spec, "--json", "-", status=None)
        return done.returncode or json.loads(done.stdout)["results"][0]["peak_allocated_bytes"]

    offered = settings_of("--torch", release)
    all_offered = ",".join(offered)
    assert outcome(f"{real},{all_offered}") > 64 * MIB
    for conf in [all_offered, *EDGES, *sorted(set(settings_of()) - set(offered))]:
        assert outcome(f"torch,release:{release},{conf}") == outcome(f"{real},{conf}"), conf


@pytest.mark.parametrize("conf", ["", "expandable_segments:True,expandable_segments_reserve:0.01"])
def test_the_newest_release_is_stored_and_its_late_start_verifies(conf, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTORCH_CUDA_ALLOC_CONF", conf)
    whole, late = tmp_path / "whole.rig", tmp_path / "late.pickle"
    command = [python(NEWEST), "-c", PROGRAM, late]
    options = ("--gpu-memory", "16GiB", "--steps", "all", "--writable", tmp_path, "-o", whole)
    done = allocrig("dry-run", *options, "--json", "-", "--", *command)
    release = json.loads(done.stdout)["results"][0]["pytorch"].rsplit(".", 1)[0]
    for path in (whole, late):
        assert row("info", path)["recorded_torch"] == release
        assert row("verify", path)["wrong_addresses"] == 0
    assert rows("run", late)[0]["start"] == "recorded"
