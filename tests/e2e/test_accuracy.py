"""The torch model against what really happened on a GPU."""

import sys

import pytest
import snapshots
from rig import PUBLIC, RECORDINGS, ROOT, SNAPSHOTS, needs_public, read_csv, refusal, row, snapshot

RECORDED = read_csv(RECORDINGS / "snapshots.csv")
FIGURES = ("device", "allocations", "peak_requested_bytes", "peak_reserved_bytes")


def by_file(said):
    return said["file"].removesuffix(".pickle.gz")


def recorded_settings(said):
    cap = ["--limit", said["limit_bytes"]] if said["limit_bytes"] else []
    return ["-a", "torch," + said["conf"], *cap]


@pytest.mark.parametrize("said", RECORDED, ids=by_file)
def test_a_recording_is_reproduced(said):
    path = SNAPSHOTS / said["file"]
    info = row("info", path)
    assert {key: str(info[key]) for key in FIGURES} == {key: said[key] for key in FIGURES}
    assert info["complete"] == (said["complete"] == "1")
    assert not info["flushes_guessed"]

    assert row("verify", path)["wrong_addresses"] == 0

    replayed = row("run", path, *recorded_settings(said))
    assert replayed["peak_reserved_bytes"] == int(said["peak_reserved_bytes"])
    assert (replayed["oom"] is not None) == (said["out_of_memory"] == "1")
    assert replayed["start"] == ("empty" if info["complete"] else "recorded")


@pytest.mark.parametrize("said", [s for s in RECORDED if s["out_of_memory"] == "1"], ids=by_file)
def test_a_run_that_died_never_seems_to_fit(said):
    replayed = row("run", SNAPSHOTS / said["file"], "-a", "torch")
    assert replayed["fits"] is False
    assert replayed["oom"]["event"] == replayed["recorded_oom"]["event"]
    assert replayed["recorded_oom"]["software_cap"]


@pytest.mark.sanitized
@pytest.mark.parametrize("said", [s for s in RECORDED if int(s["allocations"]) < 6000], ids=by_file)
def test_any_recording_can_start_late(said, tmp_path):
    whole = snapshots.load(by_file(said))
    for share in (0.21, 0.67):
        path = snapshots.save(tmp_path, snapshots.started_late(whole, share))
        info = row("info", path)
        if not info["has_history"]:
            continue
        verified = row("verify", path, status=None)
        assert verified["wrong_addresses"] <= verified["allocations"] / 100
        if "side_stream" not in said["file"] and "garbage" not in said["conf"]:
            replayed = row("run", path, *recorded_settings(said))
            assert replayed["peak_reserved_bytes"] == info["peak_reserved_bytes"]


@needs_public
@pytest.mark.parametrize("said", read_csv(PUBLIC / "snapshots.csv"), ids=by_file)
def test_a_public_snapshot_is_reproduced(said):
    path = PUBLIC / "snapshots" / said["file"]
    info = row("info", path)
    assert {key: str(info[key]) for key in FIGURES} == {key: said[key] for key in FIGURES}
    assert row("verify", path)["wrong_addresses"] == 0
    assert row("run", path, "-a", "torch")["peak_reserved_bytes"] == info["peak_reserved_bytes"]


@needs_public
def test_public_snapshots_without_a_usable_history():
    folder = PUBLIC / "snapshots"
    assert "contradicts itself" in refusal("info", folder / "mosaic_synthetic.pickle.gz")
    for name in ("flexgen_old_layout", "flexgen_old_layout_at_oom"):
        info = row("info", folder / f"{name}.pickle.gz")
        assert not info["has_history"]
        assert 0 < info["final_live_bytes"] <= info["final_reserved_bytes"]


def test_other_settings_are_predicted_from_the_default_snapshot():
    sys.path.insert(0, str(ROOT / "scripts" / "benchmarks"))
    from accuracy import predictions

    everything = predictions()
    errors = [p.error for p in everything if p.program != "side_stream_prefetch"]
    assert len(errors) == 222
    assert sum(error == 0 for error in errors) >= 0.97 * len(errors)
    assert sum(error <= 0.02 for error in errors) >= 0.99 * len(errors)
    assert [p for p in everything if not p.verdict_right] == []


def test_other_figures_match_pytorchs_own():
    for real in read_csv(RECORDINGS / "measured.csv"):
        if real["program"] == "bert_serving" and real["setting"] in ("default", "limitsplit"):
            replayed = row("run", snapshot("bert_serving"), *recorded_settings(real))
            for key in ("peak_allocated_bytes", "peak_requested_bytes", "final_reserved_bytes"):
                assert replayed[key] == int(real[key])
            assert replayed["driver"]["retries"] == int(real["retries"])
            calls = int(real["driver_allocs"]) + int(real["driver_frees"])
            assert replayed["driver"]["calls"] == calls
