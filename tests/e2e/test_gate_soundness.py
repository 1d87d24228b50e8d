"""What the gate must not pass, and must not fail, on recorded jobs and real allocators."""

import json
import random
import shutil
import sys

import pytest
from rig import BUILD, MIB, allocrig, document, row, rows

pytestmark = pytest.mark.sanitized

KNOWN = BUILD / "recorded_program"


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(name, results):
    with open(name, "w") as file:
        json.dump({"schema": 1, "context": {}, "results": results}, file)
    return name


def compare(old, new, *options, status):
    sides = save("old.json", old), save("new.json", new)
    return rows("compare", *sides, *options, status=status)


def job(*processes):
    """Each process is a program and its peak in MiB."""
    common = {"trace": "job", "allocator": "torch", "target": "sim", "peak_reserved_bytes": 1}
    return [
        common
        | {"device": i, "program": name, "trace_hash": f"{name}{peak}"}
        | {"peak_live_bytes": int(peak * MIB)}
        for i, (name, peak) in enumerate(processes)
    ]


def unnamed(results):
    """As version 0.1.0 wrote them."""
    return [{k: v for k, v in each.items() if k != "program"} for each in results]


def verdicts(judged):
    return [(each["program"], each["verdict"]) for each in judged]


def recorded(*programs):
    script = "; ".join(f'"$0" -S -c "{each}"' for each in programs) + "; true"
    allocrig("record", "-o", "job.rig", "--", "sh", "-c", script, sys.executable)
    return rows("run", "job.rig", "-a", "torch")


def test_a_real_job_passes_when_its_processes_swap_and_fails_with_a_new_worker():
    def churn(rounds):
        return f"any(not bytearray(999) for _ in range({rounds}))"

    worker = f"data = bytearray(100 << 20); {churn(10_000)}"
    old = recorded(worker, "pass")
    swapped = recorded(worker, f"import keyword; {churn(20_000)}")
    assert old[0]["peak_live_bytes"] > 100 * MIB > swapped[0]["peak_live_bytes"]
    for baseline in (old, unnamed(old)):
        compare(baseline, swapped, status=0)
    judged = compare(old, recorded(worker, "pass", "bytearray(50 << 20)"), status=1)
    assert (judged[-1]["device"], judged[-1]["verdict"]) == (None, "regressed")
    assert (
        "job, all processes: torch on sim\n"
        in allocrig("compare", "old.json", "new.json", status=1).stdout
    )


def test_one_program_cannot_hide_behind_another():
    judged = compare(job(("a", 100), ("b", 50)), job(("b", 100), ("a", 50)), status=1)
    assert verdicts(judged) == [("a", "improved"), ("b", "regressed"), (None, "unchanged")]


@pytest.mark.parametrize(
    ("new", "status"),
    [
        ([("py", 500), ("sh", 4)], 0),
        ([("py", 500), ("sh", 1), ("uname", 0.1)], 0),
        ([("py3", 500.1), ("sh", 1)], 0),
        ([("py", 480), ("sh", 11)], 1),
        ([("py", 504), ("sh", 5)], 1),
        ([("py", 500), ("sh", 1), ("py", 500.1)], 1),
        ([("py", 500)], 1),
    ],
)
def test_the_total_and_each_process_may_grow_by_one_percent_of_the_job(new, status):
    old = job(("py", 500), ("sh", 1))
    compare(old, job(*new), status=status)
    compare(unnamed(old), job(*new), status=status)


def test_the_order_of_processes_never_matters():
    generator = random.Random(3)
    for _ in range(10):
        processes = [(generator.choice("ab"), 2 ** generator.randrange(9)) for _ in range(12)]
        grown = [(name, peak * 1.005) for name, peak in processes] + [("a", 0.001)]
        judged = compare(job(*processes), job(*generator.sample(grown, 13)), status=0)
        growths = [each["metrics"]["peak_live_bytes"]["growth"] for each in judged[:12]]
        assert growths == pytest.approx([0.005] * 12, abs=1e-5)


def test_gpus_still_pair_by_number():
    old, new = (unnamed(job(("", a), ("", b))) for a, b in ((1, 2), (2, 1)))
    assert [each["verdict"] for each in compare(old, new, status=1)] == ["regressed", "improved"]


def test_a_crash_never_passes():
    sound = unnamed(job(("", 1)))
    crashed = [sound[0] | {"crash": "was killed by SIGSEGV", "peak_live_bytes": None}]
    (judged,) = compare(crashed, crashed, status=1)
    assert (judged["verdict"], judged["reasons"]) == (
        "broken",
        ["the allocator crashes on both sides"],
    )
    assert compare(sound, [*sound, crashed[0] | {"allocator": "b"}], status=1)[1]["reasons"]
    assert compare(crashed, sound, status=0)[0]["verdict"] == "improved"


def test_timing_that_only_one_side_has_is_called_unjudged():
    bench = "bench", "loss-sum", "-a", "torch"
    allocrig(*bench, "--benchmark_repetitions=2", "--benchmark_min_time=0.001", "--json", "a.json")
    allocrig(*bench, "--memory-only", "--json", "b.json")
    for sides in (("a.json", "b.json"), ("b.json", "a.json")):
        text = allocrig("compare", *sides).stdout
        assert text.endswith("Passed: 1 unchanged; timing was not judged\n")
        assert "not judged" in document("compare", *sides)["context"]["notes"][0]
        for form in ("--junit", "--markdown"):
            assert "Timing was not judged" in allocrig("compare", *sides, form, "-").stdout
    assert "not judged" not in allocrig("compare", "b.json", "b.json").stdout


@pytest.mark.parametrize("blocks", [256, 0], ids=["in the middle", "before its header"])
@pytest.mark.parametrize("name", ["job.rig", "job.csv"])
def test_a_recording_that_was_cut_short_never_passes(blocks, name):
    command = "record", "-o", name, "--", "sh", "-c", 'ulimit -f $1; exec "$0" churn 100000', KNOWN
    allocrig(*command, "unlimited")
    whole = rows("run", name, "-a", "torch")
    assert "File too large" in allocrig(*command, blocks, status=3).stderr
    assert [(e["ends_early"], e["complete"]) for e in rows("info", name)].count((True, False)) == 1
    assert "ends early" in allocrig("info", name).stdout
    assert "ends early" in allocrig("run", name).stdout
    cut = rows("run", name, "-a", "torch")
    for old, new in ((whole, cut), (cut, whole), (cut, cut)):
        assert "broken" in [each["verdict"] for each in compare(old, new, status=1)]


def test_two_builds_of_one_malloc_library_pair(tmp_path):
    def measure(*paths):
        for path in paths:
            (tmp_path / path).parent.mkdir(exist_ok=True)
            shutil.copy(BUILD / "tests/bump_malloc.so", path)
        allocators = [f"--allocator=malloc,lib:{path}" for path in paths]
        return rows("run", "random-lifetimes,steps:1", "-t", "cpu,touch:false", *allocators)

    options = [f"--threshold=peak_{each}_bytes=off" for each in ("reserved", "allocated")]
    old = measure("old/libmine.so")
    (judged,) = compare(old, measure(tmp_path / "new/libmine.so.2"), *options, status=0)
    assert judged["under_test"] == "allocator"
    assert compare(old, measure("old/libother.so"), status=1)[0]["verdict"] == "missing"
    both = measure("old/libmine.so", "new/libmine.so")
    judged = compare(old, both, *options, status=0)
    assert [each["verdict"] for each in judged] == ["unchanged", "added"]


def test_a_process_names_its_program():
    allocrig("record", "-o", "job.rig", "--", KNOWN, "churn", 10)
    assert row("info", "job.rig")["program"] == "recorded_program"
    allocrig("convert", "job.rig", "--anonymize", "-o", "public.csv")
    assert row("info", "public.csv")["program"] == "program0"
