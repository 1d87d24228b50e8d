"""PyTorch profiler traces."""

import collections
import csv
import gzip
import json

import pytest
from rig import MIB, PUBLIC, RECORDINGS, allocrig, refusal, row, rows

pytestmark = pytest.mark.sanitized

PROFILES = sorted([*RECORDINGS.glob("profiler/*"), *PUBLIC.glob("profiler/*")])


def memory(time, size, address=None, thread=1, name="[memory]", **totals):
    args = {"Bytes": size, "Device Type": 1, "Device Id": 0}
    args |= {"Addr": address} if address else {}
    args |= {f"Total {key.title()}": value for key, value in totals.items()}
    return {"ph": "i", "name": name, "tid": thread, "ts": time, "args": args}


def span(name, start, end, category="user_annotation", thread=1):
    times = {"ts": start, "dur": end - start}
    return {"ph": "X", "cat": category, "name": name, "tid": thread, **times}


@pytest.fixture
def saved(tmp_path):
    def save(content):
        path = tmp_path / "trace.json"
        path.write_text(
            content if isinstance(content, str) else json.dumps({"traceEvents": content})
        )
        return path

    return save


def as_rows(path):
    text = allocrig("convert", path, "--to", "csv", "-o", "-").stdout
    return [line for line in csv.DictReader(text.splitlines()) if line["op"] != "set"]


@pytest.mark.parametrize("path", PROFILES, ids=lambda path: path.name)
def test_figures_match_the_profilers_own_totals(path):
    by_device = collections.defaultdict(list)
    for event in json.loads(gzip.decompress(path.read_bytes()))["traceEvents"]:
        if event["name"] == "[memory]":
            by_device[event["args"]["Device Id"]].append(event["args"])
    infos = rows("info", path)
    assert {info["device"] for info in infos} == set(by_device)
    for info in infos:
        said = by_device[info["device"]]
        assert info["device_type"] == {0: "cpu", 1: "cuda", 6: "hip"}[said[0]["Device Type"]]
        assert info["allocations"] == sum(each["Bytes"] > 0 for each in said)
        assert info["peak_requested_bytes"] == max(each["Total Allocated"] for each in said)
        assert info["peak_reserved_bytes"] == (max(e["Total Reserved"] for e in said) or None)


def test_the_large_cpu_tensor():
    replayed = row("run", RECORDINGS / "profiler" / "large_cpu_tensor.json.gz", "-a", "torch")
    assert (replayed["device"], replayed["peak_requested_bytes"]) == (-1, 10_674_892_800)


def test_memory_older_than_the_trace(saved):
    events = [
        memory(3, 4096, 0x100, allocated=5096),
        memory(1, 512, 0x200, allocated=2536),
        memory(2, -1024, 0x100, allocated=1512),
        memory(2, -512, 0x200, allocated=1000, thread=2),
        memory(4, -512, 0x200, allocated=5096),
    ]
    info = row("info", saved(events))
    keys = ("complete", "inherited_blocks", "unmatched_frees", "peak_requested_bytes", "threads")
    assert [info[key] for key in keys] == [False, 2, 1, 5096, 2]


def test_without_addresses_frees_pair_by_size(saved):
    sizes = [512, 512, 1024, -512, -2048, -512, -512, 1024]
    info = row("info", saved([memory(time, size) for time, size in enumerate(sizes)]))
    keys = ("allocations", "inherited_blocks", "peak_requested_bytes", "final_live_bytes")
    assert [info[key] for key in keys] == [4, 2, 4608, 2048]


def test_a_failed_request(saved):
    events = [memory(1, 512, 0x100), memory(2, 8 * MIB, name="[OutOfMemory]", reserved=2 * MIB)]
    assert row("info", saved(events))["recorded_oom"]["bytes"] == 8 * MIB


def test_enclosing_spans_on_the_thread_are_the_stack(saved):
    events = [
        span("aten::empty", 3, 5, "cpu_op"),
        span("aten::done_before", 2, 3, "cpu_op"),
        span("<built-in method ones of type object at 0x7f00>", 2, 6, "python_function"),
        span("my (copy)/tré.py(12): main", 2, 9, "python_function"),
        span("other.py(1): run", 0, 9, "python_function", thread=2),
        span("a kernel", 0, 9, "kernel"),
        memory(4.5, 512, 0x100),
        memory(7, 512, 0x200),
        memory(10, 512, 0x300),
    ]
    lines = as_rows(saved(events))
    stacks = {line["id"]: line["stack"] for line in lines if line["op"] == "stack"}
    main = "my (copy)/tré.py:12:main"
    assert [stacks.get(line["stack"]) for line in lines if line["op"] == "alloc"] == [
        f"??:0:aten::empty|??:0:<built-in method ones of type object>|{main}",
        main,
        None,
    ]


def test_an_annotation_outlives_the_call_that_starts_it(saved):
    events = [span("torch.py(1): enter", 0, 2, "python_function"), span("ProfilerStep#7", 1, 9)]
    lines = as_rows(saved([*events, memory(1.5, 512, 0x100), memory(5, 512, 0x200)]))
    stacks = [line["stack"] for line in lines if line["op"] == "stack"]
    assert stacks == ["??:0:ProfilerStep|torch.py:1:enter", "??:0:ProfilerStep"]


OPTIMIZERS = [span("Optimizer.step#A", 0, 1.5), span("Optimizer.step#B", 2, 2.5)]
PROFILER = [span("ProfilerStep#1", 0, 2.5), span("ProfilerStep#1", 1, 4, "gpu_user_annotation")]


@pytest.mark.parametrize(
    ("spans", "expected"),
    [
        (OPTIMIZERS, "asaa"),
        (OPTIMIZERS + PROFILER, "aasa"),
        ([*PROFILER, span("allocrig.step", 1.5, 1.5), span("allocrig.step", 4, 4)], "asaas"),
    ],
)
def test_step_marks(spans, expected, saved):
    lines = as_rows(saved(spans + [memory(time, 512, time << 10) for time in (1, 2, 3)]))
    assert "".join(line["op"][0] for line in lines if line["op"] != "stack") == expected


def test_any_layout_of_the_json(saved):
    events = [span('odd "name" \\ \ud800', 0, 2e6), memory(1e-7, 512, 1 << 47), {}, memory(1, 7, 8)]
    other = {"a": [[], {}, None, True, False, -0.5e-3, float("nan")], "traceEvents": "nested"}
    layouts = [
        json.dumps(events),
        json.dumps({"z": other, "traceEvents": events, "a": other}, sort_keys=True, indent="\t"),
        "\ufeff" + json.dumps({"traceEvents": events}, indent=1).replace("\n", "\r\n") + "\r\n",
    ]
    assert [row("info", saved(text))["peak_requested_bytes"] for text in layouts] == [519] * 3


def test_the_end_of_a_read_may_fall_anywhere(tmp_path):
    event = {"x": [True, -1.5e9, "é\n", {}], **memory(1, 512, 0x100)}
    tail = f'","base":123,"traceEvents": [ {json.dumps(event)} ] ,"n":12}}'
    paths = [tmp_path / f"{shift}.json" for shift in range(len(tail) + 1)]
    for shift, path in enumerate(paths):
        path.write_text('{"pad":"'.ljust(256 * 1024 - shift) + tail)
    assert allocrig("info", *paths).stdout.count("(512 bytes)") == 2 * len(paths)


GOOD = json.dumps(memory(1, 512, 0x100))
BAD_VALUES = ["01", "1.", "-", "1e", "tru", '"\\x"', '"\\u12"', '"\n"', "[1,]", "[1 2]", "[}"]
BAD_VALUES += ['{"a" 1}', '{"a":1,}', "{1:2}", "", "'a'"]


@pytest.mark.parametrize("value", BAD_VALUES)
def test_what_is_passed_over_is_still_checked(value, saved):
    text = f'{{"traceEvents": [{GOOD}, {{"name": "x", "args": {{"a": {value}}}}}]}}'
    assert "the JSON is malformed" in refusal("info", saved(text))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ([span("aten::add", 0, 1, "cpu_op")], "profile_memory=True"),
        (f'{{"traceEvents": [{GOOD}]', "the JSON is truncated"),
        (f'{{"traceEvents": [{GOOD}]}} x', "there is more after its end"),
        ('{"traceEvents": {}}', "'traceEvents' is not a list"),
        ('{"a": ' + "[" * 100_000, "nested more than 256 deep"),
        ([memory(1, "many")], "no usable 'Bytes'"),
        ([memory(1, 2**64)], "no usable 'Bytes'"),
        ([memory(1e300, 1)], "no usable 'ts'"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 40 else "",
)
def test_a_fault_is_refused_with_its_cause(content, message, saved):
    assert message in refusal("info", saved(content))
