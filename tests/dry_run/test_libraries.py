"""The stand-ins for NVIDIA's math libraries, under each release of PyTorch."""

import pytest
from real_pytorch import CUDA_12, NEWEST, RECORDED, run_cases
from rig import MIB

RELEASES = [
    pytest.param(release, marks=pytest.mark.xdist_group(f"libraries {release}"))
    for release in (RECORDED, NEWEST, CUDA_12)
]
# Each case, and words of the estimate that it must own up to.
ESTIMATES = {
    "convolutions": "convolutions",
    "benchmarked_convolutions": "convolutions",
    "older_convolutions": "convolutions",
    "fused_convolution": "convolutions",
    "batch_norm": "batch normalization",
    "attention": "attention",
    "recurrent_networks": "RNNs",
    "ctc_loss": "CTC",
    "fourier_transforms": "cuFFT",
    "linear_algebra": "cuSOLVER",
    "sparse_matrices": "cuSPARSE",
    "cublas_alone": "cuBLAS",
}


@pytest.fixture(scope="module", params=RELEASES)
def cases(request):
    return run_cases(request.param, "libraries.py")


def test_all_run(cases):
    assert {name: case.error for name, case in cases.items() if case.error} == {}


def test_a_guessed_size_is_never_exact(cases):
    for name, words in ESTIMATES.items():
        assert cases[name].row["certainty"] != "exact", name
        assert any(words in each for each in cases[name].row["estimates"]), name


def test_pytorch_gives_cublas_its_workspace(cases):
    assert cases["products"].row["certainty"] == "exact"


def test_cublas_alone_takes_a_workspace_and_its_result_is_a_read(cases):
    assert cases["cublas_alone"].value == [0, 32 * MIB, 0]
    assert cases["cublas_alone"].row["reads"]


def test_cudnn_has_the_installed_version(cases):
    reported, installed = cases["versions"].value
    major, minor, patch, _ = map(int, installed.split("."))
    assert reported == major * 10000 + minor * 100 + patch


def test_convolution_workspaces(cases):
    assert cases["convolution_workspaces"].value == {
        "padded": 115655696,  # These four are in the recording of resnet50_train.
        "copied": 10813456,
        "product": 0,
        "per image": 25165824,
        "channels last": 0,
    }


def test_attention_workspaces(cases):
    rows = 4 * 12 * 256
    plain, grouped = cases["attention_workspaces"].value
    assert plain == rows * (64 + 1) * 4 + 256
    assert grouped == plain + rows * (64 + 64) * 2


def test_flattened_weights_fill_their_buffer_without_overlap(cases):
    sizes = cases["recurrent_networks"].value
    assert len(sizes) == 4
    assert all(total == span == covered for total, span, covered in sizes)


def test_recurrent_reserves_are_the_published_ones(cases):
    assert cases["recurrent_reserves"].value == [736_000_000, 864_000_000]


def test_sparse_results_are_as_large_as_they_could_be(cases):
    assert cases["sparse_matrices"].value == [64 * 64, 2 * 64]


def test_the_profiler_sees_operators(cases):
    assert cases["profiler"].value == 1
