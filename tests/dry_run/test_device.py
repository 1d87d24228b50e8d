"""What a PyTorch program sees of the virtual GPU, on each release."""

import os

import pytest
from real_pytorch import CUDA_12, NEWEST, RECORDED, python, run_cases
from rig import MIB, allocrig, refusal, row

RELEASES = [
    pytest.param(release, marks=pytest.mark.xdist_group(f"device {release}"))
    for release in (RECORDED, NEWEST, CUDA_12)
]


@pytest.fixture(scope="module", params=RELEASES)
def cases(request):
    return run_cases(request.param, "device.py", "--card", "RTX 4090", "--gpus", 2, "--steps", 3)


def test_the_card(cases):
    taken = (530 + 2) * MIB  # The context, and a segment for small blocks.
    assert cases["properties"].value == ["NVIDIA GeForce RTX 4090", 8, 9, 128, 2, taken]


def test_a_full_card_raises_pytorchs_own_error(cases):
    assert "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate" in cases["full"].error
    assert cases["full"].row["fits"] is False
    assert cases["full"].row["peak_reserved_bytes"] == 22 * 1024 * MIB


def test_a_caught_failure_is_no_fit(cases):
    assert (cases["caught"].error, cases["caught"].row["fits"]) == (None, False)


def test_several_gpus(cases):
    assert cases["two_gpus"].value == [[0, 1, 2, 3], False]
    peaks = {each["gpu"]: each["peak_reserved_bytes"] for each in cases["two_gpus"].rows}
    assert peaks == {0: 2 * MIB, 1: 102 * MIB}
    assert (cases["second_gpu_alone"].value, cases["second_gpu_alone"].row["gpu"]) == (1, 1)


def test_mapped_pages_keep_their_data(cases):
    assert cases["expandable"].value == 10 * MIB - 1
    assert cases["expandable"].row["peak_reserved_bytes"] == 180 * MIB


def test_work_ends_when_it_is_waited_for(cases):
    assert cases["waiting"].value is False


def test_a_capture_forbids_what_it_does_on_a_gpu(cases):
    assert "capturing" in cases["read_in_a_capture"].error


def test_a_program_keeps_a_history_of_its_own(cases):
    assert cases["own_history"].value == [[20, "case_own_history"]] * 2
    assert cases["own_history"].row["peak_live_bytes"] == 300 * MIB
    assert cases["history_before_cuda"].value == [300 * MIB]


def test_two_optimizers_make_one_step(cases):
    assert (cases["two_optimizers"].row["steps"], cases["two_optimizers"].row["stopped"]) == (
        3,
        True,
    )


def test_an_optimizer_that_seldom_steps_is_waited_for(cases):
    rare, idle = cases["rare_optimizer"].row, cases["idle_optimizer"].row
    assert (rare["stopped"], rare["certainty"]) == (True, "exact")
    assert rare["peak_live_bytes"] > 4 * 16 * MIB  # Weights, gradients and both moments.
    assert idle["stopped"]
    assert idle["estimates"] == ["an optimizer made no step, so its state is not counted"]


@pytest.mark.parametrize("name", ["first_request_fails", "first_request_is_capped"])
def test_a_failure_before_any_memory_is_taken(cases, name):
    assert (cases[name].row["fits"], cases[name].row["peak_reserved_bytes"]) == (False, 0)


ENDLESS = """
optimizer = torch.optim.SGD([torch.ones(1, device=device)])
while True:
    optimizer.step()
"""


def test_a_program_that_falls_back_on_the_cpu_is_stopped():
    start = "import os, torch; os.environ['CUDA_VISIBLE_DEVICES'] = '2'; device = 'cpu'"
    assert "give --gpus" in refusal("dry-run", "--", python(RECORDED), "-c", start + ENDLESS)


def test_a_stopped_program_leaves_no_worker_on_its_pipe():
    start = """import concurrent.futures, torch
pool, device = concurrent.futures.ProcessPoolExecutor(1), "cuda"
pool.submit(abs, 1).result()"""
    command = ["sh", "-c", '"$0" -c "$1" | cat', python(RECORDED), start + ENDLESS]
    assert "stopped after 5 optimizer steps" in allocrig("dry-run", "--", *command).stdout


def test_a_program_that_fails_gets_no_verdict_and_passes_no_gate(tmp_path):
    program = "import torch; torch.ones(1).cuda(); raise SystemExit(7)"
    trace = tmp_path / "failed.rig"
    done = allocrig("dry-run", "-o", trace, "--", python(NEWEST), "-c", program, status=2)
    assert "It is not known whether it fits" in done.stdout
    assert "status 7" in done.stderr
    assert row("info", trace)["ends_early"]


def test_the_drivers_pool_is_followed_at_the_driver(tmp_path):
    program = "import torch; torch.empty(100 << 20, dtype=torch.uint8, device='cuda')"
    backend = os.environ | {"PYTORCH_CUDA_ALLOC_CONF": "backend:cudaMallocAsync"}
    done = allocrig("dry-run", "--", python(NEWEST), "-c", program, env=backend)
    assert done.stdout.splitlines()[2].split()[1:5] == ["100.0", "MiB", "128.0", "MiB"]
    assert "estimate" in done.stdout


def test_a_build_without_cuda_is_named():
    message = refusal("dry-run", "--", "/usr/bin/python3", "-c", "import torch", status=3)
    assert "is not a build for CUDA" in message
