"""`run --export`, and the timeline in the terminal."""

import json
import pickle

import pytest
from rig import allocrig, refusal, row, rows, snapshot

pytestmark = pytest.mark.sanitized
EXPANDABLE = "torch,expandable_segments:True"


@pytest.mark.parametrize(
    ("program", "options"),
    [
        ("cuda_graphs", ["-a", EXPANDABLE]),
        ("train_eval_empty_cache", ["-a", "torch,max_split_size_mb:64"]),
        ("side_stream_prefetch", ["-a", "torch", "--limit", "1GiB"]),
        ("side_stream_prefetch", ["-a", EXPANDABLE]),
        ("gpt2_started_late", ["-a", "torch"]),
        ("eval_loss_sum", ["-a", "torch", "--limit", "1GiB"]),
        ("growing_cat", ["-a", "direct"]),
        ("side_stream_prefetch", ["-a", "bfc,preallocate:false"]),
    ],
)
def test_a_what_if_becomes_a_snapshot_of_itself(program, options, tmp_path):
    path = tmp_path / "what-if.pickle"
    replayed = row("run", snapshot(program), *options, "--export", path)
    info = row("info", path)
    for key in ("peak_reserved_bytes", "peak_live_bytes", "final_reserved_bytes"):
        assert info[key] == replayed[key]
    assert (info["recorded_oom"] is None) == (replayed["oom"] is None)
    if options[1].startswith("torch"):
        assert row("verify", path)["wrong_addresses"] == 0

    loaded = pickle.loads(path.read_bytes())
    assert sum(s["total_size"] for s in loaded["segments"]) == replayed["final_reserved_bytes"]
    assert any(e["frames"] for e in loaded["device_traces"][0])


def test_an_exported_failure_keeps_the_room_that_it_had(tmp_path):
    path = tmp_path / "died.pickle"
    died = row("run", "gnn_sampled_train", "-a", "torch", "--limit", "2402MiB", "--export", path)
    again = row("run", path, "-a", "torch")
    assert (again["limit_bytes"], again["oom"]["bytes"]) == (2402 << 20, died["oom"]["bytes"])


@pytest.mark.parametrize("allocator", ["torch", EXPANDABLE, "direct"])
@pytest.mark.parametrize("afterwards", ["", "alloc,b,1000\n"], ids=["fatal", "survived"])
def test_a_failed_request_that_the_replay_serves_is_exported(allocator, afterwards, tmp_path):
    trace, path = tmp_path / "trace.csv", tmp_path / "what-if.pickle"
    trace.write_text("op,id,bytes\nalloc,a,100MiB\nfailed,,500MiB\n" + afterwards)
    replayed = row("run", trace, "-a", allocator, "--export", path)
    again = row("run", path, "-a", allocator)
    assert again["peak_requested_bytes"] == replayed["peak_requested_bytes"] == 600 << 20
    assert again["peak_reserved_bytes"] == replayed["peak_reserved_bytes"]


@pytest.mark.parametrize("allocator", ["torch", EXPANDABLE])
def test_a_segment_with_no_live_block_keeps_its_stream(allocator, tmp_path):
    trace, path = tmp_path / "trace.csv", tmp_path / "what-if.pickle"
    side = "alloc,a,1MiB,7\nalloc,b,1MiB,7\nalloc,c,1MiB,7\nfree,a,,\nfree,b,,\nfree,c,,\n"
    trace.write_text(f"op,id,bytes,stream\n{side}flush,,,0\n{side}")
    allocrig("run", trace, "-a", allocator, "--export", path)
    loaded = pickle.loads(path.read_bytes())
    assert {(s["stream"], s["segment_type"]) for s in loaded["segments"]} == {(7, "small")}
    assert {entry["stream"] for entry in loaded["device_traces"][0]} == {7}


@pytest.mark.parametrize("allocator", ["torch", EXPANDABLE])
def test_a_flush_with_no_stack_stays_a_flush(allocator, tmp_path):
    trace, path = tmp_path / "trace.csv", tmp_path / "what-if.pickle"
    trace.write_text("op,id,bytes\nalloc,a,24MiB\nfree,a,\nflush,,\nalloc,b,24MiB\n")
    replayed = row("run", trace, "-a", allocator, "--export", path)
    assert row("run", path, "-a", allocator)["driver"] == replayed["driver"]


def test_several_replays_are_several_devices(tmp_path):
    path = tmp_path / "both.pkl"
    replayed = rows("run", "growing_cat", "inline_cuda", "--export", path)
    assert [(r["device"], r["peak_reserved_bytes"]) for r in rows("info", path)] == [
        (number, r["peak_reserved_bytes"]) for number, r in enumerate(replayed)
    ]


def test_perfetto_gets_counters_and_a_slice_for_each_block(tmp_path):
    path = tmp_path / "trace.json"
    replayed = rows("run", "inline_cuda", "--export", path)
    events = json.loads(path.read_text())["traceEvents"]
    for process, each in enumerate(replayed, 1):
        own = [e for e in events if e["pid"] == process]
        assert each["allocator"] in own[0]["args"]["name"]
        reserved = [e["args"]["reserved"] for e in own if e["ph"] == "C"]
        assert max(reserved) == each["peak_reserved_bytes"]
        begun, ended = ({(e["id2"]["local"], e["name"]) for e in own if e["ph"] == p} for p in "be")
        assert len(begun) == each["allocations"]
        assert ended < begun


def test_what_cannot_be_exported_leaves_no_file(tmp_path):
    assert ".json for Perfetto" in refusal("run", "scoped_temp", "--export", tmp_path / "x.txt")
    assert "cannot be" in refusal(
        "run", "scoped_temp", "-a", "null", "--export", tmp_path / "x.json"
    )
    both = ["--export", tmp_path / "x.json", "--json", f"{tmp_path}/./x.json"]
    assert "cannot both go there" in refusal("run", "scoped_temp", *both)
    assert list(tmp_path.iterdir()) == []


def test_the_terminal_gets_a_timeline():
    lines = allocrig("run", "scoped_temp", "-a", "torch").stdout.splitlines()
    assert lines[-2].split() == ["torch", "█" * 10]
    assert lines[-1].split()[2:] == ["▂"] * 5
