"""The models follow each release of PyTorch, and find out which one a trace is of."""

import gzip
import json
import pickle

import pytest
from rig import MIB, RECORDINGS, allocrig, document, read_csv, refusal, row, rows
from snapshots import entry, freed, load, save, segment, started_late, tiny

pytestmark = pytest.mark.sanitized

RELEASES = RECORDINGS / "releases"
RECORDED = [
    (f"{program}.{version}", version.rsplit(".", 1)[0])
    for program in ("llama_decode", "moe_train")
    for version in ("2.12.1", "2.16.0")
]


def load_release(name):
    return pickle.loads(gzip.decompress((RELEASES / f"{name}.pickle.gz").read_bytes()))


def without_release(name, folder, *options):
    """Returns a CSV with the addresses and nothing else to go by."""
    lines = allocrig("convert", name, *options, "-o", "-", "--to", "csv").stdout.splitlines(True)
    kept = [line for line in lines if not line.startswith("set,torch,")]
    assert len(kept) == len(lines) - 1
    path = folder / "bare.csv"
    path.write_text("".join(kept))
    return path


def with_settings(recording, conf):
    settings = {**recording["allocator_settings"], "PYTORCH_CUDA_ALLOC_CONF": conf}
    return {**recording, "allocator_settings": settings}


@pytest.mark.parametrize(("name", "release"), RECORDED)
def test_a_snapshot_verifies_under_its_own_release_alone(name, release):
    result = row("verify", name)
    assert (result["wrong_addresses"], result["torch_release"]) == (0, release)
    assert row("verify", name, "--torch", "2.11", status=1)["wrong_addresses"] > 0


@pytest.mark.parametrize(("name", "release"), RECORDED)
def test_what_ifs_give_the_peaks_that_pytorch_reached(name, release):
    measured = read_csv(RELEASES / "measured.csv")
    measured = [each for each in measured if f"{each['program']}.{each['torch']}" == name]
    results = rows("run", name, *(f"--allocator=torch,{each['conf']}" for each in measured))
    assert len(results) == 5
    assert [(each["peak_reserved_bytes"], each["torch_release"]) for each in results] == [
        (int(each["peak_reserved_bytes"]), release) for each in measured
    ]


@pytest.mark.parametrize(
    ("name", "revealed"),
    [("moe_train", "2.1-2.11"), ("moe_train.2.12.1", "2.12"), ("moe_train.2.16.0", "2.13-2.16")],
)
@pytest.mark.parametrize("window", [(), ("--events", "3000:")])
def test_addresses_alone_reveal_the_rule(name, revealed, window, tmp_path):
    path = without_release(name, tmp_path, *window)
    found = row("info", path)["recorded_torch"]
    assert found == revealed or (window and found.endswith(revealed[-4:]))
    assert row("verify", path)["wrong_addresses"] == 0


def test_addresses_count_for_more_than_keys(tmp_path):
    recording = load("moe_train")
    recording["allocator_settings"]["max_round_threshold"] = 0
    assert row("verify", save(tmp_path, recording))["torch_release"] == "2.11"


def test_keys_settings_and_a_stated_version_name_the_release(tmp_path):
    def release_of(recording):
        return row("info", save(tmp_path, recording))["recorded_torch"]

    recording = load("growing_cat")
    assert release_of(recording) == "2.10-2.11"
    assert release_of(with_settings(recording, "large_segment_size_mb:20")) == "2.11"
    assert release_of({**recording, "torch_version": "2.8.0+cu128"}) == "2.8"
    assert release_of(tiny()) is None


def test_with_nothing_to_go_by_the_newest_is_followed():
    assert row("run", "inline-cuda", "-a", "torch")["torch_release"] == "2.16"
    assert "follows PyTorch 2.16, the newest" in allocrig("run", "inline-cuda").stdout


@pytest.mark.parametrize("ending", ["rig", "csv"])
def test_the_release_survives_conversion(ending, tmp_path):
    path = tmp_path / f"public.{ending}"
    allocrig("convert", "moe_train.2.16.0", "--anonymize", "-o", path)
    assert row("info", path)["recorded_torch"] == "2.16"


def test_an_export_states_the_release_that_it_followed(tmp_path):
    path = tmp_path / "replay.pickle"
    allocrig("run", "moe_train", "-a", "torch,release:2.12", "--export", path)
    assert row("info", path)["recorded_allocator"] == "torch"
    assert row("verify", path)["torch_release"] == "2.12"


@pytest.mark.parametrize(
    "command", [("run",), ("diagnose",), ("tune",), ("verify",), ("bench", "--memory-only")]
)
def test_each_command_takes_and_names_a_release(command):
    arguments = (*command, "growing_cat", "--torch", "2.7.1+cu126")
    assert {each["torch_release"] for each in rows(*arguments)} == {"2.7"}
    assert "follows PyTorch 2.7, as asked" in allocrig(*arguments).stdout


def test_a_spec_counts_before_the_option_and_the_option_before_the_trace():
    specs = ("-a", "torch", "-a", "torch,release:2.12", "-a", "tight")
    results = rows("run", "llama_decode", *specs, "--torch", "2.16")
    assert [each["torch_release"] for each in results] == ["2.16", "2.12", None]


def test_an_option_is_refused_only_by_a_release_that_was_asked_for():
    spec = "torch,expandable_segments:True,expandable_segments_reserve:1G"
    message = "expandable_segments_reserve needs PyTorch 2.15 or later, not 2.14"
    assert message in refusal("run", "bert_serving", "-a", spec, "--torch", "2.14")
    assert message in refusal("run", "bert_serving", "-a", spec + ",release:2.14")
    result = row("run", "bert_serving", "-a", spec)
    assert (result["torch_release"], result["peak_reserved_bytes"]) == ("2.15", 1744 * MIB)


@pytest.mark.parametrize("version", ["", "2", "two.4", "2.400", "0.4", "2.4x"])
def test_what_is_no_version_is_refused(version):
    assert "a PyTorch version" in refusal("run", "inline-cuda", "--torch", version)
    assert "a PyTorch version" in refusal("run", "inline-cuda", "-a", f"torch,release:{version}")


def test_a_release_that_is_yet_to_come_gets_the_newest_rules():
    text = allocrig("run", "inline-cuda", "--torch", "3.2").stdout
    assert "follows PyTorch 2.16, the nearest to 3.2" in text


@pytest.mark.parametrize(("name", "release"), RECORDED)
def test_a_late_start_verifies_and_replays_to_the_recorded_peak(name, release, tmp_path):
    recording = load_release(name)
    for share in (0.1, 0.5, 0.9):
        path = save(tmp_path, started_late(recording, share))
        checked = row("verify", path)
        assert (checked["wrong_addresses"], checked["torch_release"]) == (0, release)
        result = row("run", path, "-a", "torch")
        assert result["start"] == "recorded"
        assert result["peak_reserved_bytes"] == result["recorded_peak_reserved_bytes"]


@pytest.mark.parametrize(
    ("choices", "status"), [((0, 0), 0), ((1, 1), 0), ((2, 2), 0), ((0, 1), 1), ((2, 0), 1)]
)
def test_old_segments_may_have_any_one_order(choices, status, tmp_path):
    size = 20 * MIB
    history = []
    for choice in choices:
        history += [entry("alloc", 2 * choice * size, size), *freed(2 * choice * size, size)]
    segments = [segment(2 * number * size, -size) for number in range(3)]
    path = save(tmp_path, {"segments": segments, "device_traces": [history]})
    allocrig("verify", path, "--torch", "2.16", status=status)


def test_an_unknown_option_makes_every_result_unsure(tmp_path):
    path = save(tmp_path, with_settings(load("growing_cat"), "later_option:[a,b]"))
    public = tmp_path / "public.rig"
    allocrig("convert", path, "--anonymize", "-o", public)
    for command in ("run", "verify", "diagnose", "tune"):
        assert "later_option:[a,b]" in rows(command, path)[0]["unsure"]
        assert "torch-native" in allocrig(command, path).stdout
    assert "later_option" not in rows("run", public)[0]["unsure"]
    assert row("tune", path)["answer"] == "unsure"
    model, other = rows("run", path, "-a", "torch", "-a", "tight", "--limit", "80GiB")
    assert (model["fits"], other["fits"], other["unsure"]) == (None, True, None)
    assert row("run", path, "-a", "torch", "--limit", "1MiB")["fits"] is False


def test_tune_offers_what_the_release_has_and_names_what_its_advice_needs(tmp_path):
    path = save(tmp_path, {**load("growing_cat"), "torch_version": "2.5.1"})
    older, newer = row("tune", path), row("tune", "growing_cat")
    assert older["settings_tried"] < newer["settings_tried"]
    assert older["best"]["conf"] == "expandable_segments:True"
    assert (older["best"]["needs_torch"], older["default"]["needs_torch"]) == ("2.1", None)
    assert "The best setting needs 2.1 or later." in allocrig("tune", path).stdout


def test_tune_never_advises_recorded_settings_that_the_release_lacks(tmp_path):
    conf = "expandable_segments:True,large_segment_size_mb:12"
    path = save(tmp_path, with_settings(load("growing_cat"), conf))
    assert "large_segment" not in row("tune", path, "--torch", "2.4")["best"]["conf"]


def test_compare_names_a_change_of_release(tmp_path):
    old, new = tmp_path / "old.json", tmp_path / "new.json"
    baseline = document("run", "inline-cuda", "-a", "torch", "--torch", "2.11")
    del baseline["results"][0]["torch_release"]
    old.write_text(json.dumps(baseline))
    allocrig("run", "inline-cuda", "-a", "torch", "--json", new)
    assert "followed PyTorch 2.11 and now follow 2.16" in allocrig("compare", old, new).stdout
    assert "followed" not in allocrig("compare", new, new).stdout


def test_mps_has_the_newest_design_unless_an_older_release_is_asked_for():
    def peak(*options):
        return row("run", "growing_cat", "-a", *options)["peak_reserved_bytes"]

    assert peak("mps") == peak("mps,design:placement") != peak("mps,design:classic")
    assert peak("mps", "--torch", "2.13") == peak("mps,design:classic")
