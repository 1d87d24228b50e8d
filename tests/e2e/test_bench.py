"""`bench`, its suites, shards and exports. Nothing here asserts a speed."""

import json
import os
import re
import signal
import statistics
import subprocess
import sys
import time

import pytest
from devices import virtual_gpu
from rig import MIB, PROGRAM, ROOT, VALIDATOR, allocrig, document, refusal, row, rows

sanitized = pytest.mark.sanitized

SHORT = "masked-rewrite,steps:5"
BRIEF = ["--benchmark_min_time=0.0001s", "--benchmark_repetitions=3"]
TIMINGS = {"throughput", "timing", "latency", "scaling", "name"}
CRASHING_PLUGIN = """
#include <allocrig/allocator.h>
#include <stdlib.h>
static rig_status create(const rig_allocator_setup *s, rig_allocator **a, rig_message *m) {
    return RIG_OK;
}
static void destroy(rig_allocator *a) {}
static rig_status take(rig_allocator *a, uint64_t bytes, const rig_origin *o, rig_block *block) {
    static uint64_t calls;
    if (++calls == FATAL_CALL)
        abort();
    *block = (rig_block){.bytes = bytes};
    return RIG_OK;
}
static void give(rig_allocator *a, const rig_block *block, const rig_origin *o) {}
static const rig_allocator_table table = {
    RIG_ALLOCATOR_HEADER, .name = "fragile", .summary = "", .flags = RIG_NO_MEMORY,
    .alignment_bytes = 1, .create = create, .destroy = destroy, .allocate = take, .free = give};
RIG_EXPORT_ALLOCATOR(table)
"""


def memory(result):
    return {key: value for key, value in result.items() if key not in TIMINGS}


def names(results):
    return [(result["trace"], result["target"], result["allocator"]) for result in results]


def load(path):
    def refuse(constant):
        raise ValueError(f"{constant} is not JSON")

    return json.loads(path.read_text(), parse_constant=refuse)


@sanitized
def test_rows_have_the_memory_of_run_and_ordered_timings():
    arguments = [SHORT, "-a", "torch", "-a", "tlsf"]
    results = rows("bench", *arguments, *BRIEF)
    assert list(map(memory, results)) == list(map(memory, rows("run", *arguments)))
    for result in results:
        timing = result["timing"]
        assert timing["events"] > result["allocations"]
        assert timing["harness_ns"] > 0
        assert len(timing["cold"]["samples_ns"]) == len(timing["reference_samples_ns"]) == 3
        assert timing["warm"]["low_ns"] is None
        rate = result["throughput"]["events_per_second"]
        assert rate == pytest.approx(1e9 / timing["warm"]["median_ns"], rel=1e-3)
        for call in (result["latency"]["allocate"], result["latency"]["free"]):
            assert call["p50_ns"] <= call["p99_ns"] <= call["p999_ns"] <= call["max_ns"]
        assert result["latency"]["allocate"]["calls"] % result["allocations"] == 0


@pytest.mark.parametrize("count", [6, 9, 21, 40])
def test_the_confidence_interval_agrees_with_scipy(count):
    from scipy.stats import binom

    result = row("bench", SHORT, "-a", "torch", *BRIEF, f"--benchmark_repetitions={count}")
    rank = int(binom.ppf(0.025, count, 0.5))
    for estimate in (result["timing"]["warm"], result["timing"]["cold"]):
        ordered = sorted(estimate["samples_ns"])
        assert len(ordered) == count
        assert (estimate["low_ns"], estimate["high_ns"]) == (ordered[rank - 1], ordered[-rank])
        assert estimate["median_ns"] == pytest.approx(statistics.median(ordered), rel=1e-3)


@sanitized
def test_only_thread_safe_allocators_scale():
    safe, unsafe = rows("bench", SHORT, "-a", "tight", "-a", "tlsf", "--threads", "3", *BRIEF)
    assert [point["threads"] for point in safe["scaling"]] == [1, 2, 3]
    assert all(len(point["warm"]["samples_ns"]) == 3 for point in safe["scaling"])
    assert unsafe["scaling"] == []


@sanitized
def test_running_out_of_memory_is_a_result():
    partly = row("bench", SHORT, "-a", "torch", "--limit", "40MiB", *BRIEF)
    assert 0 < partly["timing"]["events"] <= partly["oom"]["event"]
    at_once = row("bench", SHORT, "-a", "tight", "--limit", "1", "--threads", "1", *BRIEF)
    assert (at_once["timing"], at_once["latency"], at_once["scaling"][0]["warm"]) == (None,) * 3


def test_threaded_traces_and_native_allocators():
    trace = "producer-consumer,steps:1"
    result = row("bench", trace, "-t", "cpu", "-a", "glibc", "--threads", "2", *BRIEF)
    assert result["timing"]["events"] > result["allocations"]
    assert all(point["warm"] for point in result["scaling"])


def test_policies_and_native_allocators_take_turns_on_a_gpu():
    """CUDA does not survive a fork, so no repetition may start it in the parent."""
    allocators = ["-a", "torch", "-a", "cuda-async"]
    for result in rows("bench", SHORT, "-t", "cuda", *allocators, *BRIEF, **virtual_gpu()):
        assert result["crash"] is None
        assert len(result["timing"]["warm"]["samples_ns"]) == 3


@pytest.mark.parametrize("fatal_call", [1, 150])
def test_a_crash_is_a_result_and_fails_the_gate(tmp_path, fatal_call):
    """The later call comes only in a warm pass, after the memory has been measured."""
    source = tmp_path / "plugin.c"
    source.write_text(CRASHING_PLUGIN)
    for name, call in (("old", 0), ("new", fatal_call)):
        flags = ["-shared", "-fPIC", f"-I{ROOT}/harness/include", f"-DFATAL_CALL={call}"]
        subprocess.run(["cc", *flags, source, "-o", tmp_path / f"{name}.so"], check=True)
        arguments = [SHORT, "-a", f"./{name}.so", "-a", "torch", *BRIEF, "--json", name]
        allocrig("bench", *arguments, cwd=tmp_path)
    crashed, unharmed = load(tmp_path / "new")["results"]
    assert crashed["crash"]
    assert crashed["timing"] is None
    assert len(unharmed["timing"]["warm"]["samples_ns"]) == 3
    assert "now crashes" in allocrig("compare", "old", "new", cwd=tmp_path, status=1).stdout


@sanitized
def test_tables_say_what_is_simulated():
    text = allocrig("bench", SHORT, "-t", "metal", "-a", "mps", "--threads", "1", *BRIEF).stdout
    for words in ("on metal (simulated)", "unverified-model", "p99.9", "not thread-safe"):
        assert words in text


@sanitized
def test_exports_hold_the_same_figures(tmp_path):
    options = ["--json", "ours", "--github-action", "action", "--bencher", "bencher"]
    arguments = [SHORT, "inline-cuda", "-a", "torch", "-t", "metal", "--benchmark_out=google"]
    allocrig("bench", *arguments, *options, *BRIEF, "--benchmark_repetitions=6", cwd=tmp_path)
    action = {entry["name"]: entry for entry in load(tmp_path / "action")}
    google = {run["name"]: run for run in load(tmp_path / "google")["benchmarks"]}
    for result in load(tmp_path / "ours")["results"]:
        name, warm = result["name"], result["timing"]["warm"]
        assert name == f"{result['trace']}/torch/metal-simulated"
        measures = load(tmp_path / "bencher")[name]
        assert measures["peak-reserved-bytes"] == {"value": result["peak_reserved_bytes"]}
        assert measures["latency"] == {
            "value": warm["median_ns"],
            "lower_value": warm["low_ns"],
            "upper_value": warm["high_ns"],
        }
        assert action[f"{name} peak-reserved-bytes"]["value"] == result["peak_reserved_bytes"]
        assert action[f"{name} latency"]["value"] == warm["median_ns"]
        median = google[f"{name}/manual_time_median"]
        pass_ns = warm["median_ns"] * result["timing"]["events"]
        assert median["real_time"] == pytest.approx(pass_ns, rel=1e-3)
        assert median["peak_reserved_bytes"] == result["peak_reserved_bytes"]


def test_google_benchmarks_compare_script_reads_our_file(tmp_path):
    for name in ("old.json", "new.json"):
        allocrig("bench", SHORT, "-a", "torch", *BRIEF, f"--benchmark_out={name}", cwd=tmp_path)
    script = "/usr/share/benchmark/compare.py"
    command = [sys.executable, script, "--no-color", "benchmarks", "old.json", "new.json"]
    assert f"{SHORT}/torch/sim/manual_time_pvalue" in subprocess.check_output(
        command, cwd=tmp_path, text=True
    )


def test_flags_pass_through():
    arguments = ["bench", SHORT, "inline-cuda", "-a", "torch", "-a", "tlsf", *BRIEF]
    assert names(rows(*arguments, "--benchmark_filter=inline.*tlsf")) == [
        ("inline-cuda", "sim", "tlsf")
    ]
    assert "inline-cuda/tlsf/sim" in allocrig(*arguments, "--benchmark_list_tests").stdout
    flags = ["--benchmark_report_aggregates_only", "--benchmark_context=commit=abc"]
    report = json.loads(allocrig(*arguments, "--benchmark_format=json", *flags).stdout)
    assert report["context"]["commit"] == "abc"
    assert {run["run_type"] for run in report["benchmarks"]} == {"aggregate"}


@sanitized
@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--benchmark_nonsense=1", "does not take --benchmark_nonsense"),
        ("--benchmark_time_unit=days", "does not take"),
        ("--benchmark_repetitions=0", "from 1"),
        ("--benchmark_min_time=0", "above 0"),
        ("--benchmark_format=xml", "json, csv or console"),
        ("--benchmark_filter=(", "regular expression"),
        ("--benchmark_out=no/folder", "cannot write"),
        ("--threads=0", "from 1 to"),
        ("--threads=4,2", "rising"),
        ("--shard=0/2", "from 1 to N"),
        ("--shard=3", "I/N"),
        ("--suite=quik", "quick, full and native"),
    ],
)
def test_bad_options_are_refused(option, message):
    assert message in refusal("bench", SHORT, option)


def test_the_quick_suite_covers_its_matrix():
    found = names(rows("bench", "--suite", "quick", "--memory-only"))
    assert {(trace, target) for trace, target, _ in found if target != "cuda"} == {
        (trace, target)
        for trace in ("inline-cuda", "masked-rewrite", "normalize-inplace")
        for target in ("cpu", "metal")
    }


@pytest.mark.parametrize("suite", ["quick", "full", "native"])
def test_committed_results_follow_the_schema(suite):
    committed = load(ROOT / "results" / f"{suite}.json")
    assert committed["context"]["finished"]
    VALIDATOR.validate(committed | {"results": committed["results"][::20]})


@sanitized
def test_a_suite_is_read_relative_to_its_file(tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.csv").write_text("op,id,bytes\nalloc,1,4096\nfree,1,4096\n")
    suite = tmp_path / "suite.json"
    content = {
        "traces": ["*.csv", {"trace": "a.csv", "label": "capped", "limit": "4MiB"}],
        "allocators": ["torch", "torch"],
        "targets": ["sim", {"target": "metal", "allocators": ["mps"]}],
        "thresholds": {"warm_time": "15%"},
        "repetitions": 2,
        "min_time": 0.00001,
    }
    suite.write_text(json.dumps(content))
    made = document("bench", "--suite", suite)
    assert names(made["results"]) == [
        (trace, *pair)
        for trace in ("a", "b", "capped")
        for pair in (("sim", "torch"), ("metal", "mps"))
    ]
    assert made["context"]["thresholds"] == content["thresholds"]
    assert made["results"][4]["limit_bytes"] == 4 * MIB
    assert len(made["results"][0]["timing"]["warm"]["samples_ns"]) == 2
    replaced = rows("bench", "--suite", suite, "inline-cuda", "-a", "tlsf", "-t", "sim")
    assert names(replaced) == [("inline-cuda", "sim", "tlsf")]


@sanitized
@pytest.mark.parametrize(
    ("content", "message"),
    [
        ([], "one JSON object"),
        ({}, "nothing to time"),
        ({"trace": []}, "did you mean 'traces'"),
        ({"traces": "x"}, '"traces" must be a list'),
        ({"traces": ["inline-cuda", 3]}, "traces, item 2"),
        ({"traces": ["*.rig"]}, "no file matches"),
        ({"traces": [{"trace": "inline-cuda", "limit": "lots"}]}, "lots"),
        ({"traces": ["inline-cuda"], "targets": [{"target": "cudda", "optional": True}]}, "'cuda'"),
        ({"traces": ["inline-cuda"], "thresholds": {"warm_time": True}}, "warm_time"),
    ],
)
def test_bad_suites_are_refused(tmp_path, content, message):
    (tmp_path / "suite.json").write_text(json.dumps(content))
    assert message in refusal("bench", "--suite", tmp_path / "suite.json")


def test_an_interrupted_run_keeps_what_it_has_finished(tmp_path):
    os.mkfifo(tmp_path / "never.csv")
    saved = tmp_path / "out.json"
    command = [PROGRAM, "bench", SHORT, "never.csv", "-a", "torch", *BRIEF, "--json", saved]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.DEVNULL) as process:
        while not saved.exists() and process.poll() is None:
            time.sleep(0.01)
        process.terminate()
    assert process.returncode == -signal.SIGTERM
    VALIDATOR.validate(load(saved))
    assert not load(saved)["context"]["finished"]
    assert names(load(saved)["results"]) == [(SHORT, "sim", "torch")]
    assert "unfinished run" in allocrig("compare", saved, saved).stdout


@sanitized
@pytest.mark.parametrize(
    "command", [["run"], ["bench", "--memory-only", "-t", "sim", "-t", "metal"]]
)
def test_shards_under_gnu_parallel_make_the_whole(tmp_path, command):
    command = [*command, SHORT, "inline-cuda", "normalize-inplace,steps:2"]
    whole, folder = tmp_path / "whole.json", tmp_path / "shards"
    folder.mkdir()
    allocrig(*command, "--json", whole)
    shard_options = ["--shard", "{}/4", "--json", folder / "{}.json"]
    parallel = ["parallel", "--quote", PROGRAM, *command, *shard_options, ":::", *"1234"]
    subprocess.run(parallel, check=True, capture_output=True, env=os.environ | {"HOME": tmp_path})
    shards = sorted(folder.iterdir())
    expected = load(whole)["results"]
    assert [memory(r) for shard in shards for r in load(shard)["results"]] == list(
        map(memory, expected)
    )

    joined = tmp_path / "joined.json"
    joined.write_text("".join(shard.read_text() for shard in shards))
    for sides in ([whole, folder], [joined, whole], [*reversed(shards), *shards]):
        paired = rows("compare", *sides)
        assert names(paired) == names(expected)
        assert {result["verdict"] for result in paired} == {"unchanged"}
    assert "lack 1 of their shards" in allocrig("compare", whole, *shards[1:], status=1).stdout
    assert "each shard once" in refusal("compare", whole, *shards, shards[0])


def test_the_ci_guide_catches_what_it_plants(tmp_path):
    guide = (ROOT / "docs" / "ci.md").read_text()
    script = "".join(re.findall(r"^```sh\n(.*?)^```", guide, re.DOTALL | re.MULTILINE))
    environment = os.environ | {"PATH": f"{PROGRAM.parent}:{os.environ['PATH']}", "ALLOCRIG": ROOT}
    done = subprocess.run(
        ["bash", "-e", "-c", script], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("caught, with status 1") == 2
    assert "Passed: " in done.stdout
    assert "peak_live_bytes grew" in done.stdout
    assert "peak_reserved_bytes grew" in done.stdout
