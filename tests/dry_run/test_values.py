"""What a program reads back from the virtual GPU, and how sure that leaves the answer."""

from pathlib import Path

import pytest
from real_pytorch import CUDA_12, NEWEST, PROGRAMS, RECORDED, run_cases

CASES = PROGRAMS / "value_cases.py"
pytestmark = pytest.mark.xdist_group("values")


@pytest.fixture(scope="module", params=[RECORDED, NEWEST, CUDA_12])
def cases(request):
    return run_cases(request.param, CASES.name, "--gpus", "2")


@pytest.fixture(scope="module")
def library_cases():
    return run_cases(RECORDED, CASES.name, names=["progress_and_safetensors", "generation"])


def finished(case):
    assert not case.error, case.error
    return case


def steering_reads(row):
    """Gives the kind of each, and whether its line is the one that the case marks."""
    lines = CASES.read_text().splitlines()
    return {
        (read["kind"], Path(read["file"]) == CASES and lines[read["line"] - 1].endswith("# read"))
        for read in row["reads"]
        if read["kind"] != "logged"
    }


@pytest.mark.parametrize("name", ["untouched_data", "small_logic"])
def test_known_values_are_real(cases, name):
    for row in finished(cases[name]).rows:
        assert (row["certainty"], row["reads"]) == ("exact", [])


@pytest.mark.parametrize("name", ["logging", "checkpoint", "scaler", "finite_checks"])
def test_harmless_reads_leave_a_run_exact(cases, name):
    row = finished(cases[name]).row
    assert row["certainty"] == "exact", (row["reads"], row["estimates"])


def test_progress_bars_and_safetensors_leave_a_run_exact(library_cases):
    row = finished(library_cases["progress_and_safetensors"]).row
    assert row["certainty"] == "exact", row["reads"]


def test_pytorchs_own_checks_and_seeds_are_no_reads(cases):
    assert finished(cases["own_reads"]).row["reads"] == []


def test_a_loss_prints_as_a_fraction(cases):
    assert finished(cases["logging"]).value.startswith("tensor(0.5000,")


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("nonzero", [210, 2]),
        ("mask_index", [3000, 5]),
        ("masked_select", [3_000_000]),
        ("unique", [21, 7, 21]),
        ("unique_rows", [7, 3]),
    ],
)
def test_a_shape_that_depends_on_data_is_the_largest(cases, name, shape):
    case = finished(cases[name])
    assert (case.value, case.row["certainty"]) == (shape, "upper-bound")
    assert steering_reads(case.row) == {("shape", True)}


INTEGERS = """integer random_integers boolean overwritten reused_block sent_back running_statistics
    graph_replay half_scattered"""
FLOATS = """float_branch float_truth plain_float_branch list_branch host_branch host_item_branch
    array_branch mean_branch float_as_size math_branch tensor_branch closeness_branch truth_branch
    returned_branch"""


@pytest.mark.parametrize("name", [*INTEGERS.split(), *FLOATS.split()])
def test_a_read_that_may_steer_is_named(cases, name):
    row = finished(cases[name]).row
    assert row["certainty"] == "unknown"
    assert steering_reads(row) == {("integer" if name in INTEGERS.split() else "compared", True)}
    places = [(read["file"], read["line"]) for read in row["reads"]]
    assert len(set(places)) == len(places)


def test_sizing_by_free_memory_is_an_estimate(cases):
    assert finished(cases["free_memory"]).row["certainty"] == "estimate"


def test_generation_runs_to_its_limit_though_token_0_ends_it(library_cases):
    case = finished(library_cases["generation"])
    assert (case.value, case.row["certainty"]) == ([6, 6, 6], "unknown")


def test_the_hooks_change_no_request(cases):
    assert finished(cases["with_hooks"]).value == finished(cases["without_hooks"]).value


def test_an_error_keeps_no_tensor_alive(cases):
    assert finished(cases["recovery"]).value == 0
