"""A recording that was cut short is no proof that a program fits, or is healthy."""

import pytest
from rig import allocrig, row

WHOLE = "op,id,bytes,value\n" + "alloc,0,1MiB,\nfree,0,,\nstep,,,\n" * 20


@pytest.fixture
def traces(tmp_path):
    (tmp_path / "whole.csv").write_text(WHOLE)
    (tmp_path / "cut.csv").write_text(WHOLE + "set,ends_early,,1\n")
    return tmp_path / "whole.csv", tmp_path / "cut.csv"


def test_whether_it_fits_is_unknown(traces):
    fits = [row("run", trace, "-a", "torch", "--limit", "1GiB")["fits"] for trace in traces]
    assert fits == [True, None]
    assert row("run", traces[1], "-a", "torch", "--limit", "1KiB")["fits"] is False
    assert "recorded failure" not in allocrig("run", traces[1], "--limit", "1GiB").stdout


def test_it_passes_no_gate_of_diagnose(traces):
    whole, cut = traces
    allocrig("diagnose", whole, "--fail-on", "leak")
    assert "cut short" in row("diagnose", cut)["headline"]
    assert "ends early" in allocrig("diagnose", whole, cut, "--fail-on", "leak", status=1).stderr
