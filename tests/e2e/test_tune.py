"""`tune` against the settings that were really measured, and against `run`."""

import gzip
import shlex

import pytest
from rig import MIB, RECORDINGS, SNAPSHOTS, allocrig, read_csv, refusal, row, rows, snapshot
from snapshots import load, save, tiny

UNCAPPED = [
    run
    for run in read_csv(RECORDINGS / "measured.csv")
    if not run["limit_bytes"] and run["setting"] != "async" and "late" not in run["program"]
]


def replay(program, candidate, *options):
    return row("run", snapshot(program), "-a", "torch," + candidate["conf"], *options)


@pytest.mark.parametrize("program", sorted({run["program"] for run in UNCAPPED}))
def test_the_best_is_as_good_as_any_measured(program):
    lowest = min(int(r["peak_reserved_bytes"]) for r in UNCAPPED if r["program"] == program)
    tuned = row("tune", snapshot(program))
    best = tuned["best"]
    assert tuned["settings_tried"] >= 500 or program != "gpt2_varlen_train"
    assert best["peak_reserved_bytes"] <= 1.01 * lowest
    assert replay(program, best)["peak_reserved_bytes"] == best["peak_reserved_bytes"]
    assert "expandable" not in tuned["best_without_expandable"]["conf"]
    assert "expandable" in best["conf"] or tuned["best_without_expandable"] == best


@pytest.mark.sanitized
def test_the_smallest_cap_fits_and_the_step_below_does_not():
    for candidate in row("tune", snapshot("growing_cat"))["candidates"]:
        cap = candidate["smallest_limit_bytes"]
        fits = [
            replay("growing_cat", candidate, "--limit", cap + n * MIB)["fits"]
            for n in (-2, 0, 2, 4)
        ]
        assert fits == [False, True, True, True]


def test_a_cap_below_peak_requested_can_fit():
    tuned = row("tune", snapshot("side_stream_prefetch"), "--limit", "972MiB")
    assert tuned["answer"] == "found"
    assert replay("side_stream_prefetch", tuned["best"], "--limit", "972MiB")["fits"]


@pytest.mark.sanitized
@pytest.mark.parametrize(
    ("limit", "answer", "words"),
    [
        ("4MiB", "nothing-can", "the live data alone is 5.0 MiB"),
        ("6MiB", "no-setting", "No setting found"),
        ("12MiB", "found", "export PYTORCH_CUDA_ALLOC_CONF=large_segment_size_mb:12"),
    ],
)
def test_the_three_answers(limit, answer, words):
    command = ["tune", snapshot("scoped_temp"), "--limit", limit]
    tuned = row(*command)
    assert (tuned["answer"], tuned["best"] is None) == (answer, answer != "found")
    assert words in allocrig(*command).stdout


def test_a_late_start_does_not_flatter_other_settings():
    assert row("tune", snapshot("gpt2_started_late"))["best"]["conf"] == "expandable_segments:True"


def test_under_a_cap_pages_beat_constant_collection():
    best = row("tune", snapshot("gnn_sampled_train.limit"))["best"]
    assert best["fits"]
    assert best["conf"].startswith("expandable_segments:True")


def test_the_default_wins_a_near_tie():
    assert row("tune", snapshot("view_pins_base"))["best"]["conf"] == ""


def test_several_traces_get_one_setting_for_the_worst():
    small, large = rows("tune", snapshot("inline_cuda"), snapshot("growing_cat"))
    assert small["best"]["conf"] == large["best"]["conf"]
    assert large["best"] == row("tune", snapshot("growing_cat"))["best"]


def test_the_order_of_the_traces_does_not_matter():
    traces = [snapshot(name) for name in ("growing_cat.expandable", "cuda_graphs.limit")]
    assert rows("tune", *traces) == rows("tune", *reversed(traces))[::-1]
    assert "the tightest are those of cuda_graphs.limit" in allocrig("tune", *traces).stdout


def test_the_host_is_not_tuned_beside_a_gpu(tmp_path):
    path = tmp_path / "both.csv"
    path.write_text("op,id,bytes,device\nalloc,a,9GiB,cpu\nalloc,b,1GiB,0\n")
    tuned = row("tune", path, "--limit", "2GiB")
    assert (tuned["device"], tuned["answer"]) == (0, "found")


def test_a_failure_in_unknown_memory_gets_a_saving(tmp_path):
    path = tmp_path / "died.csv"
    path.write_text("op,id,bytes\nalloc,a,1GiB\nfailed,,2GiB\n")
    assert row("tune", path)["headline"].endswith("the default one, at 3.00 GiB.")


@pytest.mark.parametrize(
    ("version", "absent"),
    [("2.10.0+cu128", "large_segment"), ("2.5", "non_split"), ("2.0", "expandable"), ("1.9", ":")],
)
def test_only_options_of_the_users_pytorch(version, absent):
    tuned = row("tune", snapshot("growing_cat"), "--torch", version)
    assert all(absent not in candidate["conf"] for candidate in tuned["candidates"])


def test_it_says_what_it_cannot_know(tmp_path):
    assert "ended out of memory" in allocrig("tune", snapshot("eval_loss_sum.limit")).stdout
    assert "lower bounds" in allocrig("tune", snapshot("gpt2_started_late")).stdout
    assert "too short" in allocrig("tune", save(tmp_path, tiny())).stdout
    assert "not a PyTorch version" in refusal("tune", snapshot("scoped_temp"), "--torch", "new")


def test_a_recorded_setting_stays_text_in_the_shell(tmp_path):
    data = load("growing_cat")
    conf = "expandable_segments:True,large_segment_size_mb:14,x:$(touch y)"
    data["allocator_settings"]["PYTORCH_CUDA_ALLOC_CONF"] = conf
    for line in allocrig("tune", save(tmp_path, data)).stdout.splitlines():
        if line.strip().startswith("export"):
            assert len(shlex.split(line)) == 2


@pytest.mark.parametrize("path", sorted(SNAPSHOTS.iterdir()), ids=lambda path: path.name)
def test_the_smallest_card_fits_and_the_step_below_does_not(path):
    tuned = row("tune", path, "--torch", "2.1")
    best = tuned["candidates"][0]
    card = best["smallest_gpu_memory_bytes"]
    command = ["run", path, "-a", "torch," + best["conf"], "--gpu-memory"]
    assert row(*command, card)["fits"]
    assert row(*command, card - 2 * MIB)["oom"]


def test_a_card_holds_the_overhead_and_what_is_taken_outside(tmp_path):
    path = tmp_path / "outside.csv"
    path.write_text("op,id,bytes\noutside,x,1GiB\nalloc,a,100MiB\n")
    command = ["tune", path, "--overhead", "10MiB"]
    best = row(*command)["best"]
    assert best["smallest_gpu_memory_bytes"] == (1024 + 100 + 10) * MIB
    assert "1134 MiB" in allocrig(*command).stdout


@pytest.mark.parametrize(
    ("option", "key", "sizes_mib"),
    [
        ("--gpu-memory", "smallest_gpu_memory_bytes", (2990, 3072, 3200, 3260)),
        ("--limit", "smallest_limit_bytes", (2460, 2542, 2680, 2730)),
    ],
)
def test_no_row_contradicts_its_smallest_size(option, key, sizes_mib):
    for size in (mib * MIB for mib in sizes_mib):
        tuned = row("tune", snapshot("gpt2_started_late.limit"), option, size)
        assert tuned["best"] == tuned["candidates"][0]
        assert (tuned["answer"] == "found") == (tuned["best"][key] <= size)
        for candidate in tuned["candidates"]:
            assert bool(candidate["fits"]) == (candidate[key] <= size)


def test_a_setting_that_fails_with_more_memory_is_not_advised():
    command = ["tune", snapshot("gpt2_started_late.limit"), "--gpu-memory", "3GiB"]
    tuned = row(*command)
    assert tuned["best"]["conf"] == "expandable_segments:True"
    assert tuned["default"]["fits"] is None
    assert tuned["best_without_expandable"]["fits"]
    assert "fits only by luck" in allocrig(*command).stdout
    assert row(*command, "--torch", "1.9")["answer"] == "unsure"


def test_the_defaults_are_restored_whichever_variable_was_set():
    text = allocrig("tune", snapshot("view_pins_base")).stdout
    assert "    unset PYTORCH_CUDA_ALLOC_CONF PYTORCH_ALLOC_CONF\n" in text


def test_the_card_for_several_traces_fits_each(tmp_path):
    """The late trace fails in some cards that are larger than others that it fits."""
    other = tmp_path / "other.csv"
    for mib in (2480, 2600, 2660):
        other.write_text(f"op,id,bytes\nalloc,a,{mib}MiB\n")
        traces = [snapshot("gpt2_started_late.limit"), other]
        card = max(
            tuned["default"]["smallest_gpu_memory_bytes"]
            for tuned in rows("tune", *traces, "--torch", "1.9")
        )
        assert all(run["fits"] for run in rows("run", *traces, "-a", "torch", "--gpu-memory", card))


def test_no_fit_is_promised_for_a_recording_that_was_cut_short(tmp_path):
    path = tmp_path / "cut.csv"
    path.write_bytes(gzip.decompress((RECORDINGS / "rmm" / "moe_train.csv.gz").read_bytes())[:5000])
    tuned = row("tune", path, "--gpu-memory", "80GiB")
    assert (tuned["answer"], tuned["complete"], tuned["best"]["fits"]) == ("unsure", False, None)
    assert "ends too early" in tuned["headline"]
    assert "cut short" in allocrig("tune", path).stdout
