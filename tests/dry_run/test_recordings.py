"""Dry runs of the recorded programs, against what they really reached on an H100."""

import pytest
from real_pytorch import RECORDED, run_cases
from rig import RECORDINGS, ROOT, read_csv

pytestmark = pytest.mark.xdist_group("recordings")

MEASURED = {f"{r['program']}.{r['setting']}": r for r in read_csv(RECORDINGS / "measured.csv")}
PEAKS = ("peak_requested_bytes", "peak_reserved_bytes")


@pytest.fixture(scope="module")
def default_runs():
    names = [name for name in MEASURED if name.endswith(".default")]
    cases = run_cases(RECORDED, "recorded.py", names=names)
    assert {name: case.error for name, case in cases.items()} == dict.fromkeys(names)
    return {name.removesuffix(".default"): case.row for name, case in cases.items()}


def ratios(program, row):
    return [row[peak] / int(MEASURED[f"{program}.default"][peak]) for peak in PEAKS]


def test_most_are_exact_and_none_that_says_so_is_off(default_runs):
    exact = {program for program, row in default_runs.items() if ratios(program, row) == [1, 1]}
    claimed = {program for program, row in default_runs.items() if row["certainty"] == "exact"}
    assert len(exact) >= 16
    assert len(claimed) >= 13
    assert claimed <= exact


def test_the_others_are_close(default_runs):
    for program, row in default_runs.items():
        requested, reserved = ratios(program, row)
        if program == "masked_rewrite":
            assert row["certainty"] == "upper-bound"
            assert 1 <= requested <= 1.15
            assert 1 <= reserved <= 1.15
        elif program != "side_stream_prefetch":
            assert requested == pytest.approx(1, abs=0.01), program
            assert reserved == pytest.approx(1, abs=0.05), program


def test_the_manual_has_these_figures(default_runs):
    def share(ratio):
        return "exact" if ratio == 1 else f"{ratio - 1:+.2%}"

    groups = {}
    for program, row in sorted(default_runs.items()):
        figures = " | ".join([*map(share, ratios(program, row)), f"`{row['certainty']}`"])
        groups.setdefault(figures, []).append(f"`{program}`")
    table = sorted(f"| {', '.join(names)} | {figures} |" for figures, names in groups.items())
    manual = (ROOT / "docs" / "dry-run.md").read_text().splitlines()
    assert all(line in manual for line in table), "\n".join(table)


def test_exact_runs_get_their_verdicts_under_a_cap(default_runs):
    names = [
        name
        for name, row in MEASURED.items()
        if row["limit_bytes"] and default_runs[row["program"]]["certainty"] == "exact"
    ]
    cases = run_cases(RECORDED, "recorded.py", names=names)
    assert len(cases) > 50
    for name, case in cases.items():
        ran_out = MEASURED[name]["out_of_memory"] == "1"
        assert case.row["fits"] is not ran_out, name
        assert ("torch.OutOfMemoryError" in case.error) if ran_out else not case.error, name
        assert case.row["peak_requested_bytes"] == int(MEASURED[name]["peak_requested_bytes"]), name
