"""The policies against real recordings, and against naive models where there are none."""

import csv
import gzip
import random

import pytest
from naive_policies import MpsClassic, MpsPlacement, RmmArena, RmmPool
from rig import MIB, RECORDINGS, read_csv, row, rows, snapshot

LOGGED = ["gnn_sampled_train", "moe_train"]
PEERS = [peer for peer in read_csv(RECORDINGS / "peers.csv") if peer["peak_reserved_bytes"]]
GROWING_BFC = "bfc,preallocate:false"


def log(allocator, program):
    return RECORDINGS / allocator / f"{program}.csv.gz"


def log_rows(path):
    return list(csv.DictReader(gzip.decompress(path.read_bytes()).decode().splitlines()))


@pytest.mark.sanitized
@pytest.mark.parametrize("program", LOGGED)
def test_bfc_reproduces_jax(program):
    path = log("bfc", program)
    recorded = log_rows(path)
    verified = row("verify", path, "-a", GROWING_BFC)
    assert verified["allocations"] == sum(each["op"] == "alloc" for each in recorded)
    assert verified["wrong_addresses"] == 0
    result = row("run", path, "-a", GROWING_BFC)
    assert result["peak_reserved_bytes"] == max(int(each["pool_bytes"]) for each in recorded)
    assert result["peak_allocated_bytes"] == max(int(each["bytes_in_use"]) for each in recorded)


@pytest.mark.sanitized
@pytest.mark.parametrize("program", LOGGED)
def test_rmm_pool_reproduces_rmm(program):
    path = log("rmm", program)
    verified = row("verify", path, "-a", "rmm-pool")
    assert verified["allocations"] == sum(each["Action"] == "allocate" for each in log_rows(path))
    assert verified["wrong_addresses"] == 0


def test_inferred_regions_do_not_make_a_wrong_model_right():
    assert row("verify", log("bfc", "moe_train"), "-a", "rmm-pool", status=1)["wrong_addresses"]
    assert row("verify", log("rmm", "moe_train"), "-a", GROWING_BFC, status=1)["wrong_addresses"]


@pytest.mark.parametrize("peer", PEERS, ids=lambda peer: f"{peer['program']}-{peer['allocator']}")
def test_rmm_peaks_are_the_measured_ones(peer):
    model = "rmm-" + peer["allocator"].split("-")[-1]
    result = row("run", snapshot(peer["program"]), "-a", model)
    assert result["peak_reserved_bytes"] == int(peer["peak_reserved_bytes"])
    assert result["driver"]["calls"] == int(peer["driver_allocs"])


def test_a_model_that_nothing_real_checks_says_so():
    results = rows("run", snapshot("growing_cat"), "-a", "mps", "-a", "rmm-arena")
    assert [result["kind"] for result in results] == ["unverified-model", "verified-model"]


@pytest.mark.parametrize("design", ["classic", "placement"])
@pytest.mark.parametrize(
    ("outside_mib", "request_mib", "reserved_mib"),
    [(0, 20, 1024), (1399, 20, 1024), (1400, 20, 20), (1680, 20, 20), (1681, 20, 0), (0, 1536, 0)],
)
def test_mps_heeds_the_metal_device(design, outside_mib, request_mib, reserved_mib, tmp_path):
    """The watermarks are at 1,400 and 1,700 MiB. Nothing is reserved if the request fails."""
    path = tmp_path / "trace.csv"
    path.write_text(f"op,id,bytes\noutside,0,{outside_mib * MIB}\nalloc,1,{request_mib * MIB}\n")
    device = "metal,working_set:1000MiB,max_buffer:1536MiB"
    result = row("run", path, "-a", f"mps,design:{design}", "-t", device)
    assert result["peak_reserved_bytes"] == reserved_mib * MIB
    assert (result["oom"] is None) == (reserved_mib > 0)


def test_an_allocator_with_no_room_to_start_is_a_result():
    choices = ["-a", "rmm-binning", "-a", "rmm-pool,initial:1GiB", "-a", "rmm-arena,size:1GiB"]
    results = rows("run", snapshot("growing_cat"), *choices, "--limit", "900MiB")
    assert [result["oom"]["event"] for result in results] == [0, 0, 0]


def test_bfc_looks_past_any_number_of_chunks_that_alignment_makes_too_small(tmp_path):
    path = tmp_path / "aligned.csv"
    requests = [f"alloc,{key},256,4096,{(1 << 47) + 4096 * key:#x}" for key in range(500)]
    path.write_text("\n".join(["op,id,bytes,alignment,address", *requests, ""]))
    assert row("verify", path, "-a", GROWING_BFC)["wrong_addresses"] == 0


STREAMS = 3
SIM_BYTES = 85017493504
WATERMARKS = "low_watermark_ratio:0.015625,high_watermark_ratio:0.03125"
# By allocator: its naive model, and the base-2 logarithm of the largest request.
SECOND_OPINIONS = {
    "rmm-pool": (lambda: RmmPool(STREAMS), 24),
    "rmm-arena,size:40MiB": (lambda: RmmArena(40 * MIB), 22),
    f"mps,design:classic,{WATERMARKS}": (
        lambda: MpsClassic(SIM_BYTES // 64, SIM_BYTES // 32),
        29.3,
    ),
    f"mps,design:placement,{WATERMARKS}": (
        lambda: MpsPlacement(SIM_BYTES // 64, SIM_BYTES // 32),
        29.3,
    ),
}


def random_log(model, largest_log2, seed):
    """Returns CSV lines with the model's addresses. Requests that it refuses are among them."""
    chance = random.Random(seed)
    lines = ["op,id,bytes,stream,address"]
    lines += [f"failed,,0,{stream}," for stream in range(STREAMS)]  # Numbers the streams in order.
    live = {}
    for _ in range(3000):
        key = chance.randrange(80)
        stream = chance.randrange(STREAMS)
        if key in live:
            model.free(live.pop(key), stream)
            lines.append(f"free,{key},,{stream},")
            continue
        size = int(2 ** chance.uniform(largest_log2 - 14, largest_log2))
        try:
            live[key] = model.allocate(size, stream)
            lines.append(f"alloc,{key},{size},{stream},{live[key]:#x}")
        except MemoryError:
            lines.append(f"failed,,{size},{stream},")
    return [*lines, "alloc,99,0,0,"]  # The program outlives every refusal.


@pytest.mark.sanitized
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("allocator", SECOND_OPINIONS)
def test_a_naive_model_agrees_on_every_address(allocator, seed, tmp_path):
    make_model, largest_log2 = SECOND_OPINIONS[allocator]
    model = make_model()
    path = tmp_path / "log.csv"
    path.write_text("\n".join(random_log(model, largest_log2, seed)) + "\n")
    assert row("verify", path, "-a", allocator)["wrong_addresses"] == 0
    result = row("run", path, "-a", allocator)
    assert result["peak_reserved_bytes"] == model.peak
    assert result["final_reserved_bytes"] == model.reserved
