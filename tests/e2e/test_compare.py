"""The regression gate, on real results with changes planted in them."""

import copy
import functools
import gzip
import json
import random
import statistics
from xml.etree import ElementTree

import pytest
from rig import MIB, allocrig, document, refusal, snapshot

pytestmark = pytest.mark.sanitized


@functools.cache
def measured():
    return document("run", "masked-rewrite,steps:3", "--label", "job", "-a", "torch")


def results(*changes):
    """Returns a document with one row for each dict of changes to the measured row."""
    made = copy.deepcopy(measured())
    made["results"] = [made["results"][0] | change for change in changes]
    return made


def grown(key, amount):
    return {key: measured()["results"][0][key] + amount}


def timed(samples, references=None, trace="job"):
    references = references or [1] * len(samples)
    timing = {"warm": {"samples_ns": samples}, "reference_samples_ns": references}
    return {"trace": trace, "timing": timing}


def steady(level, count=15):
    return [level * (1 + i / 1000) for i in range(count)]


@pytest.fixture
def files(tmp_path):
    def write(*documents):
        paths = [tmp_path / f"{i}.json" for i in range(len(documents))]
        for path, content in zip(paths, documents, strict=False):
            path.write_text(content if isinstance(content, str) else json.dumps(content))
        return paths

    return write


@pytest.fixture
def judge(files):
    def run(old, new, *options, status):
        sides = [side if "results" in side else results(side) for side in (old, new)]
        return document("compare", *files(*sides), *options, status=status)["results"]

    return run


@pytest.mark.parametrize("target", ["sim", "metal"])
@pytest.mark.parametrize(
    "key", ["peak_reserved_bytes", "peak_allocated_bytes", "final_reserved_bytes"]
)
def test_one_more_byte_of_simulated_memory_fails(judge, key, target):
    (row,) = judge({"target": target}, {"target": target} | grown(key, 1), status=1)
    assert (row["verdict"], row["under_test"]) == ("regressed", "allocator")
    assert row["metrics"][key]["new"] - row["metrics"][key]["old"] == 1
    assert row["reasons"][0].startswith(f"{key} grew by 1 B")


def test_equal_or_less_memory_passes(judge):
    assert judge({}, {}, status=0)[0]["verdict"] == "unchanged"
    assert judge(grown("peak_reserved_bytes", 1), {}, status=0)[0]["verdict"] == "improved"


@pytest.mark.parametrize(
    ("key", "share", "status"),
    [("peak_reserved_bytes", 0.5, 0), ("peak_live_bytes", 0.009, 0), ("peak_live_bytes", 0.011, 1)],
)
def test_a_fresh_trace_is_judged_by_live_bytes(judge, key, share, status):
    change = grown(key, int(share * measured()["results"][0][key]))
    assert judge({}, change | {"trace_hash": "0x1"}, status=status)[0]["under_test"] == "program"


def test_two_real_recordings_of_one_program_pass(judge):
    old, new = (
        document("run", snapshot(name), "--label", "gpt2", "-a", "torch")
        for name in ("gpt2_varlen_train", "gpt2_varlen_train.expandable")
    )
    assert judge(old, new, status=0)[0]["verdict"] == "unchanged"


@pytest.mark.parametrize(
    ("both", "change", "status"),
    [
        ({}, {}, 0),
        ({}, {"peak_reserved_bytes": 1001}, 1),
        ({}, {"oom": {}}, 1),
        ({}, {"trace_hash": "b", "peak_reserved_bytes": 1060}, 0),
        ({}, {"trace_hash": "b", "peak_live_bytes": 600}, 1),
        ({"target": "cpu"}, {"peak_reserved_bytes": 1001}, 0),
        ({"oom": {}}, {"peak_reserved_bytes": 1001}, 1),
    ],
)
def test_files_written_by_hand(judge, both, change, status):
    row = {"trace": "job", "trace_hash": "a", "device": 0, "allocator": "torch", "target": "sim"}
    row |= {"peak_live_bytes": 500, "peak_reserved_bytes": 1000} | both
    old, new = ({"schema": 1, "context": {}, "results": [one]} for one in (row, row | change))
    judge(old, new, status=status)


def test_real_targets_have_a_tolerance(judge):
    real = {"target": "cpu,touch:false"}
    judge(real, real | grown("peak_reserved_bytes", MIB), status=0)
    judge(real, real | grown("peak_reserved_bytes", 8 * MIB), status=1)


@pytest.mark.parametrize(
    ("limit", "status"), [("2MiB", 0), ("2097151", 1), ("3%", 0), ("1%", 1), ("off", 0), ("0", 1)]
)
def test_thresholds(judge, limit, status):
    new = grown("peak_reserved_bytes", 2 * MIB)
    judge({}, new, "--threshold", f"peak_reserved_bytes={limit}", status=status)


def test_a_suites_thresholds_apply_unless_overridden(judge):
    new = results({"driver": {"calls": 1000}})
    judge({}, new, status=0)
    new["context"]["thresholds"] = {"driver_calls": 0}
    judge({}, new, status=1)
    judge({}, new, "--threshold", "driver_calls=1000", status=0)


@pytest.mark.parametrize("key", ["oom", "recorded_oom", "crash"])
def test_a_new_failure_fails_though_the_peak_is_lower(judge, key):
    failed = {key: {"event": 5}} | grown("peak_reserved_bytes", -MIB)
    assert "now" in judge({}, failed, status=1)[0]["reasons"][0]


def test_getting_further_passes_though_the_peak_is_higher(judge):
    early = {"oom": {"event": 5}} | grown("peak_reserved_bytes", -MIB)
    late = {"oom": {"event": 9}}
    assert judge(early, {}, status=0)[0]["verdict"] == "improved"
    assert judge(early, late, status=0)[0]["verdict"] == "improved"
    assert "sooner" in judge(late, early, status=1)[0]["reasons"][0]


@pytest.mark.parametrize(
    "other", [{"trace": "x"}, {"device": 1}, {"allocator": "x"}, {"target": "x"}]
)
def test_rows_pair_by_name_and_a_missing_one_fails(judge, other):
    both, swapped = results({}, other), results(other, {})
    assert [row["verdict"] for row in judge(both, swapped, status=0)] == ["unchanged"] * 2
    assert [row["verdict"] for row in judge(both, {}, status=1)] == ["unchanged", "missing"]
    assert [row["verdict"] for row in judge({}, swapped, status=0)] == ["unchanged", "added"]


@pytest.mark.parametrize(
    ("new", "status"),
    [
        (timed(steady(12)), 1),
        (timed(steady(10.5)), 0),  # significant, but small
        (timed([5, 6, 7, 12, 13, 14, 15]), 0),  # large, but not significant
        (timed([100]), 0),
        (timed(steady(15), [1.5] * 15), 0),  # the whole machine was slower
        (timed(steady(10), [0.8] * 15), 1),  # ... or faster, which hid a slowdown
        (timed(steady(20)) | {"trace_hash": "0x1"}, 0),
    ],
)
def test_a_timing_must_be_large_and_significant(judge, new, status):
    judge(timed(steady(10)), new, status=status)


def test_single_timings_and_other_machines_are_only_shown(judge):
    (row,) = judge({}, {"throughput": {"events_per_second": 1000}}, status=0)
    assert row["metrics"]["warm_time"]["new"] == 1e6
    elsewhere = results(timed(steady(20)))
    elsewhere["context"]["host"]["processor"] = "another"
    (row,) = judge(timed(steady(10)), elsewhere, status=0)
    assert row["metrics"]["warm_time"]["growth"] == pytest.approx(1)
    assert row["metrics"]["warm_time"]["verdict"] is None


def test_significance_is_corrected_for_the_number_of_rows(judge, files):
    old, new = timed(steady(10, 4)), timed(steady(20, 4))
    judge(old, new, status=1)
    other = timed(steady(10, 4), trace="other")
    done = allocrig("compare", *files(results(old, other), results(new, other)))
    assert "too few repetitions" in done.stdout


def test_statistics_agree_with_scipy(judge):
    from scipy.stats import mannwhitneyu

    chance = random.Random(1)

    def draw(shift, digits):
        count = chance.choice([2, 3, 5, 8, 9, 21, 60])
        return [round(chance.lognormvariate(3 + shift, 0.1), digits) for _ in range(count)]

    pairs = [
        (draw(0, digits), draw(shift, digits))
        for shift in (-0.1, 0, 0.03, 0.5)
        for digits in (0, 9)
        for _ in range(12)
    ] + [([1] * 9, [1] * 9)]
    old, new = (
        results(*(timed(pair[side], trace=str(i)) for i, pair in enumerate(pairs)))
        for side in (0, 1)
    )
    expected = [mannwhitneyu(*pair).pvalue for pair in pairs]
    ranked = sorted(expected)
    for row, pair, p_value in zip(judge(old, new, status=1), pairs, expected, strict=False):
        found = row["metrics"]["warm_time"]
        holm = max(p * (len(ranked) - i) for i, p in enumerate(ranked) if p <= p_value)
        assert found["p_value"] == pytest.approx(p_value, rel=1e-9)
        assert found["adjusted_p_value"] == pytest.approx(min(holm, 1), rel=1e-9)
        assert found["new"] == pytest.approx(statistics.median(pair[1]))


def test_names_stay_text_in_every_report(files, tmp_path):
    name = {"trace": '<b>&"|`@x\x1b[2J\n\uffff'}
    old, new = files(results(name, {}), results(name | grown("peak_reserved_bytes", MIB), {}))
    markdown, junit = tmp_path / "out.md", tmp_path / "out.xml"
    done = allocrig("compare", old, new, "--markdown", markdown, "--junit", junit, status=1)
    assert "\x1b" not in done.stdout
    assert done.stdout.endswith("Failed: 1 regressed, 1 unchanged\n")
    (line,) = (line for line in markdown.read_text().splitlines() if "**regressed**" in line)
    assert line.startswith('| `` <b>&"\\|`@x')
    assert line.replace("\\|", "").count("|") == 9
    suite = ElementTree.parse(junit).find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("2", "1")
    assert suite[0].get("classname").startswith('<b>&"|`@x')
    assert "grew by 1.0 MiB" in suite[0].find("failure").get("message")
    assert suite[1].find("failure") is None


def test_no_output_replaces_a_file_in_an_input_folder(files, tmp_path):
    (shard,) = files(results({}))
    assert "it is an input" in refusal("compare", tmp_path, tmp_path, "--json", shard)


def test_files_as_other_programs_save_them(files, tmp_path):
    (old,) = files(results({}))
    new = tmp_path / "new.json.gz"
    text = json.dumps(results({}), indent=2, sort_keys=True).replace("\n", "\r\n")
    new.write_bytes(gzip.compress(text.encode("utf-8-sig")))
    assert "1 unchanged" in allocrig("compare", old, new).stdout


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: "", "1.json: it is empty"),
        (lambda: '{\n"schema": 1,\n"res', "1.json: line 3"),
        (lambda: "[" * 100_000, "not valid JSON"),
        (lambda: {"benchmarks": []}, "not the --json output"),
        (lambda: results({}) | {"schema": 2}, "schema 2"),
        (lambda: document("info", "inline-cuda"), "output of info"),
        (lambda: results({}, {"trace": 3}), 'row 2: "trace"'),
        (lambda: results({}, {}), "two such rows"),
        (lambda: results({"peak_reserved_bytes": "big"}), "peak_reserved_bytes"),
        (lambda: results({"peak_reserved_bytes": None}), "peak_reserved_bytes"),
        (lambda: results({"oom": False}), '"oom" must be null'),
        (lambda: results({"peak_live_bytes": -1}), "peak_live_bytes"),
        (lambda: results(timed([1, None])), "samples_ns"),
        (lambda: results(timed([1, 2], [1])), "samples_ns"),
    ],
)
def test_bad_files_are_refused(files, make, message):
    assert message in refusal("compare", *files(results({}), make()))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--threshold", "peak_reserved=1%"], "did you mean 'peak_reserved_bytes'"),
        (["--threshold", "warm_time=0.05"], "write 5%"),
        (["--threshold", "warm_time=-5%"], "not a percentage"),
        (["--threshold", "5%"], "METRIC=LIMIT"),
        (["--alpha", "1"], "between 0 and 1"),
        (["--junit", "-", "--json", "-"], "two outputs"),
        (["--markdown", "0.json"], "it is an input"),
    ],
)
def test_bad_options_are_refused(files, tmp_path, options, message):
    assert message in refusal("compare", *files(results({}), results({})), *options, cwd=tmp_path)
