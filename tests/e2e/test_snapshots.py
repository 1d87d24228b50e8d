"""Reading snapshots: every layout that is valid, and a clear refusal of all that is not."""

import gzip
import os
import pickle
import pickletools
import random

import pytest
from rig import GIB, MIB, allocrig, refusal, row, rows, snapshot
from snapshots import entry, freed, load, on_device, save, segment, started_late, tiny

pytestmark = pytest.mark.sanitized


def figures(path):
    return {**row("info", path), "trace": None}


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_every_protocol_gives_the_same(protocol, tmp_path):
    data = pickle.dumps(load("cuda_graphs"), protocol)
    expected = figures(snapshot("cuda_graphs"))
    assert figures(save(tmp_path, data)) == expected
    assert figures(save(tmp_path, pickletools.optimize(data))) == expected


def test_dicts_may_be_filled_one_key_at_a_time(tmp_path):
    class OneAtATime(pickle._Pickler):
        _BATCHSIZE = 2

    path = tmp_path / "snapshot.pickle"
    with path.open("wb") as file:
        OneAtATime(file, 2).dump(load("cuda_graphs"))
    assert figures(path) == figures(snapshot("cuda_graphs"))


def test_the_same_entry_may_stand_many_times(tmp_path):
    data = tiny()
    data["device_traces"][0] += data["device_traces"][0][2:] * 1500
    info = row("info", save(tmp_path, data))
    assert (info["allocations"], info["peak_requested_bytes"]) == (1502, 10 * MIB)


def test_each_device_is_a_trace(tmp_path):
    first, first_history = on_device(load("scoped_temp"), 1)
    second, second_history = on_device(load("inline_cuda"), 3)
    idle = [segment(0, 20 * MIB)]
    histories = [[], first_history, [], second_history]
    path = save(tmp_path, {"segments": second + idle + first, "device_traces": histories})
    assert [r["device"] for r in rows("info", path)] == [0, 1, 3]
    peaks = [(r["device"], r["peak_reserved_bytes"]) for r in rows("run", path, "-a", "torch")]
    assert peaks == [(1, 20971520), (3, 140509184)]
    assert row("run", path, "-a", "torch", "--device", 3)["device"] == 3
    assert "no device 2, only 0, 1, 3" in refusal("run", path, "--device", 2)


@pytest.mark.parametrize("bare", [False, True])
def test_state_without_a_history(bare, tmp_path):
    segments = tiny()["segments"]
    path = save(tmp_path, segments if bare else {"segments": segments, "device_traces": [[]]})
    info = row("info", path)
    assert not info["has_history"]
    assert (info["final_live_bytes"], info["final_reserved_bytes"]) == (4 * MIB, 20 * MIB)
    assert "_record_memory_history" in refusal("run", path)


def test_a_snapshot_of_nothing(tmp_path):
    path = save(tmp_path, {"segments": [], "device_traces": [[]]})
    assert row("info", path)["allocations"] == 0
    assert "_record_memory_history" in refusal("run", path)


@pytest.mark.parametrize("left_out", ["free_requested", "free_completed"])
def test_one_kind_of_free_may_be_left_out(left_out, tmp_path):
    data = load("inline_cuda")
    data["device_traces"][0] = [e for e in data["device_traces"][0] if e["action"] != left_out]
    assert figures(save(tmp_path, data)) == figures(snapshot("inline_cuda"))


def test_recording_may_stop_before_the_dump(tmp_path):
    data = load("inline_cuda")
    del data["device_traces"][0][400:]
    path = save(tmp_path, data)
    assert row("info", path)["complete"]
    assert row("verify", path)["wrong_addresses"] == 0


def test_addresses_above_63_bits(tmp_path):
    data = tiny()
    for each in data["device_traces"][0]:
        each["addr"] += 1 << 63
    for each in [data["segments"][0], *data["segments"][0]["blocks"]]:
        each["address"] += 1 << 63
    assert row("run", save(tmp_path, data), "-a", "torch")["peak_reserved_bytes"] == 20 * MIB


def test_a_pool_named_on_entries_is_private_until_released(tmp_path):
    private = {"pool_id": (0, 1)}
    flush = [{"filename": "torch/cuda/memory.py", "line": 1, "name": "empty_cache"}]
    history = [
        entry("segment_alloc", 0, 20 * MIB, **private),
        entry("alloc", 0, 20 * MIB, **private),
        *freed(0, 20 * MIB, **private),
        entry("segment_alloc", 32 * MIB, 20 * MIB, pool_id=(0, 0)),
        entry("alloc", 32 * MIB, 20 * MIB, pool_id=(0, 0)),
        entry("segment_free", 0, 20 * MIB, frames=flush, **private),
    ]
    path = save(tmp_path, {"segments": [segment(32 * MIB, 20 * MIB)], "device_traces": [history]})
    replayed = row("run", path, "-a", "torch")
    assert (replayed["peak_reserved_bytes"], replayed["final_reserved_bytes"]) == (
        40 * MIB,
        20 * MIB,
    )


@pytest.mark.parametrize(
    ("program", "flushes"), [("train_eval_empty_cache", 6), ("gnn_sampled_train.limit", 0)]
)
def test_without_stacks_the_flushes_are_guessed(program, flushes, tmp_path):
    data = load(program)
    for each in data["device_traces"][0]:
        del each["frames"]
    path = save(tmp_path, data)
    info = row("info", path)
    assert (info["flushes"], info["flushes_guessed"]) == (flushes, True)
    assert "is a guess" in allocrig("run", path).stdout


def died_on_a_full_device(recording):
    (failure,) = (e for e in recording["device_traces"][0] if e["action"] == "oom")
    failure["device_free"] = 100 * MIB
    return recording


def test_a_full_device_sets_the_capacity(tmp_path):
    path = save(tmp_path, died_on_a_full_device(load("frame_held.outofmemory")))
    replayed = row("run", path, "-a", "torch")
    assert replayed["limit_bytes"] == 6094323712 + 100 * MIB
    assert replayed["oom"]["stack"][0]["function"] == "forward"
    assert not replayed["recorded_oom"]["software_cap"]
    # It had 5.77 GiB, so the card was one of 6 GiB, and the rest is the overhead.
    larger = row("run", path, "-a", "torch", "--gpu-memory", "24GiB")
    assert larger["limit_bytes"] == replayed["limit_bytes"] + 18 * GIB
    assert larger["fits"]


def test_a_history_may_be_its_failure_alone(tmp_path):
    failure = {"action": "oom", "size": 18 * MIB, "stream": 0, "device_free": MIB}
    path = save(tmp_path, {**tiny(), "device_traces": [[failure]]})
    replayed = row("run", path, "-a", "torch")
    assert (replayed["fits"], replayed["limit_bytes"]) == (False, 21 * MIB)


def test_regions_may_lie_beside_expandable_segments(tmp_path):
    pages = 1 << 40
    history = [
        entry("alloc", 4 * MIB, 16 * MIB),
        entry("segment_map", pages, 20 * MIB),
        entry("alloc", pages, 6 * MIB),
        *freed(0, 4 * MIB),
        *freed(4 * MIB, 16 * MIB),
        entry("segment_free", 0, 20 * MIB),
    ]
    final = [segment(pages, 6 * MIB, -14 * MIB, is_expandable=True)]
    path = save(tmp_path, {"segments": final, "device_traces": [history]})
    assert row("verify", path)["wrong_addresses"] == 0
    replayed = rows("run", path)[0]
    assert (replayed["start"], replayed["final_reserved_bytes"]) == ("recorded", 20 * MIB)


def test_a_build_may_ignore_expandable_segments(tmp_path):
    data = load("inline_cuda")
    data["allocator_settings"]["PYTORCH_CUDA_ALLOC_CONF"] = "expandable_segments:True"
    assert row("verify", save(tmp_path, data))["allocator"] == "torch,expandable_segments:False"


@pytest.mark.parametrize(("request_mib", "stated"), [(18, {}), (8, {"device_free": 0})])
def test_a_failure_that_no_replay_meets_does_not_fit(request_mib, stated, tmp_path):
    failure = {"action": "oom", "size": request_mib * MIB, "stream": 0, **stated}
    path = save(tmp_path, with_history(failure))
    assert row("run", path, "-a", "torch")["fits"] is None
    assert row("tune", path)["answer"] == "unsure"
    assert row("run", path, "-a", "torch", "--limit", "1GiB")["fits"]


def test_an_empty_start_does_not_pass_for_a_fix(tmp_path):
    path = save(tmp_path, started_late(load("gnn_sampled_train.limit"), 0.97))
    recorded, other = rows("run", path, "-a", "torch", "-a", "torch,expandable_segments:True")
    assert (recorded["start"], recorded["fits"]) == ("recorded", False)
    assert (other["start"], other["oom"]) == ("empty", None)
    control = row("run", path, "-a", "torch,max_non_split_rounding_mb:21")
    assert other["fits"] is (None if control["oom"] is None else True)


def test_a_mapping_that_fails_on_a_full_device_is_not_in_the_peak(tmp_path):
    history = [
        entry("segment_map", 0, 20 * MIB),
        entry("alloc", 0, 20 * MIB),
        {"action": "oom", "size": GIB, "stream": 0, "device_free": 500 * MIB},
    ]
    data = {"segments": [segment(0, 20 * MIB, is_expandable=True)], "device_traces": [history]}
    replayed = rows("run", save(tmp_path, data))[0]
    assert (replayed["fits"], replayed["peak_reserved_bytes"]) == (False, 20 * MIB)


def test_a_survived_failure_does_not_end_the_replay(tmp_path):
    data = tiny()
    failure = {"action": "oom", "size": GIB, "stream": 0, "device_free": 0}
    data["device_traces"][0].insert(2, failure)
    path = save(tmp_path, data)
    capped = row("run", path, "-a", "torch", "--limit", "100MiB")
    assert (capped["oom"], capped["recorded_oom"], capped["allocations"]) == (None, None, 2)
    free = row("run", path, "-a", "torch")
    assert (free["peak_live_bytes"], free["peak_reserved_bytes"]) == (10 * MIB, GIB + 20 * MIB)
    assert row("verify", path)["wrong_addresses"] == 0


def test_verify_shows_the_first_difference(tmp_path):
    data = tiny()
    for each in data["device_traces"][0][2:]:
        each["addr"] += 512
    path = save(tmp_path, data)
    first = row("verify", path, status=1)["first_difference"]
    assert (first["expected_address"], first["actual_address"]) == (
        "0x7f0000400200",
        "0x7f0000400000",
    )
    assert first["stack"] == [{"file": "train.py", "line": 7, "function": "step"}]
    assert "train.py:7 step" in allocrig("verify", path, status=1).stdout


def with_history(*extra):
    data = tiny()
    data["device_traces"][0] += extra
    return data


def with_segments(*segments):
    return {**tiny(), "segments": list(segments)}


def containing_itself(container):
    data = tiny()
    if container == "list":
        data["device_traces"][0].append(data["device_traces"][0])
    else:
        data["device_traces"][0][1]["ignored"] = data
    return data


FAULTS = {
    "live again": (with_history(entry("alloc", 0, MIB)), "entry 5: a block is allocated again"),
    "double free": (with_history(*freed(4 * MIB, 6 * MIB)), "freed twice"),
    "other size": (with_history(*freed(0, MIB)), "entry 5: 1048576 bytes are freed where"),
    "negative": (with_history(entry("alloc", 8 * MIB, -1)), "entry 5: 'size' is negative"),
    "65 bits": (with_history(entry("alloc", 8 * MIB, 1 << 64)), "too large"),
    "sum overflows": (
        with_history(*(entry("alloc", n * MIB, 1 << 62) for n in range(5, 10))),
        "2^62",
    ),
    "text size": (with_history(entry("alloc", 8 * MIB, "1")), "not a whole number"),
    "no action": (with_history(7), "entry 5: it is not a dict"),
    "bad frames": (with_history(entry("alloc", 8 * MIB, 1, frames=3)), "'frames' is not a list"),
    "lost segment": (with_history(entry("segment_alloc", GIB, 2 * MIB)), "disagree"),
    "stray free": (with_history(*freed(GIB, MIB)), "never allocates"),
    "segment in a segment": (
        with_history(*(entry(a, 10 * MIB, 20 * MIB) for a in ("segment_alloc", "segment_free"))),
        "entry 5: the snapshot contradicts itself: the memory at 0x7f0000a00000 is reserved twice",
    ),
    "released first": (
        with_history(
            *(entry(a, 0, 20 * MIB) for a in ("segment_free",) * 2 + ("segment_alloc",) * 2)
        ),
        "entry 6: the snapshot contradicts itself: the memory at 0x7f0000000000 is not reserved",
    ),
    "overlap": (with_segments(segment(0, 4 * MIB, -16 * MIB), segment(MIB, MIB)), "overlap"),
    "short blocks": (with_segments(segment(0, 4 * MIB, total_size=20 * MIB)), "do not add up"),
    "resized": (with_segments(segment(0, 5 * MIB, -15 * MIB)), "another size"),
    "list cycle": (containing_itself("list"), "refers to itself"),
    "dict cycle": (containing_itself("dict"), "refers to itself"),
    "deep marks": (b"\x80\x04" + b"](" * 100000, "nested more than 64"),
    "deep tuples": (b"\x80\x04N" + b"\x85" * 100000 + b".", "nested more than 64"),
    "deep lists": (b"\x80\x04" + b"]" * 100000 + b"a" * 99999 + b".", "nested more than 64"),
    "memo bomb": (b"\x80\x02]r\xf0\xff\xff\xff.", "out of sequence"),
    "huge string": (b"\x80\x04\x8d" + b"\xff" * 8, "longer than"),
    "not a snapshot": ({"state_dict": {}}, "not a PyTorch memory snapshot"),
    "empty": (b"", "empty"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_refused_with_its_cause(fault, tmp_path):
    data, cause = FAULTS[fault]
    path = save(tmp_path, data)
    message = refusal("run", path, "--json", tmp_path / "out.json")
    assert str(path) in message
    assert cause in message
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("protocol", [2, 4])
def test_nothing_in_a_pickle_is_run(protocol, tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    path = save(tmp_path, {**tiny(), "extra": MakesAFolder()}, protocol=protocol)
    assert "imports or calls" in refusal("info", path)
    assert not (tmp_path / "ran").exists()


def test_every_truncation_is_refused(tmp_path):
    whole = pickle.dumps(tiny())
    for data in (whole, gzip.compress(whole)):
        for length in [*range(2, len(data), 23), *range(len(data) - 9, len(data))]:
            assert "truncated" in refusal("info", save(tmp_path, data[:length]))


def test_corruption_never_crashes(tmp_path):
    chance = random.Random(1)
    whole = pickle.dumps(load("cuda_graphs.expandable"))
    for _ in range(60):
        data = bytearray(whole)
        data[chance.randrange(len(data))] = chance.randrange(256)
        assert allocrig("run", save(tmp_path, bytes(data)), status=None).returncode in (0, 2)
