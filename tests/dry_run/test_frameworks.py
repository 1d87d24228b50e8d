"""Unmodified training frameworks and distributed jobs, in real PyTorch."""

import json
import os

import pytest
from real_pytorch import CUDA_12, NEWEST, PROGRAMS, RECORDED, python, run_cases
from rig import GIB, MIB, allocrig, rows

WEIGHT_BYTES = 8 * 2048 * 2049 * 4  # Of the model in ranks.py.


@pytest.mark.parametrize("release", [RECORDED, NEWEST])
def test_hugging_face_and_lightning(release, tmp_path):
    cases = run_cases(release, "frameworks.py", "--steps", 5, cwd=tmp_path)
    assert [case.error for case in cases.values()] == [None] * 4
    for name in ("trainer", "lora", "lightning"):
        result = cases[name].row
        assert (result["fits"], result["stopped"], result["steps"]) == (True, True, 5), name
    assert cases["lora"].row["peak_live_bytes"] < cases["trainer"].row["peak_live_bytes"]
    assert cases["generate"].value == [28, 28]  # It went on to its last token.
    assert (cases["generate"].row["fits"], cases["generate"].row["certainty"]) == (None, "unknown")
    assert not list(tmp_path.iterdir())  # Each of them saved checkpoints.


@pytest.mark.parametrize("release", [RECORDED, NEWEST, CUDA_12])
def test_one_rank_of_many(release):
    cases = run_cases(release, "ranks.py", "--world-size", 64)
    assert [case.error for case in cases.values()] == [None] * 4
    for case in cases.values():
        assert (case.row["fits"], case.row["certainty"], case.row["rank"]) == (True, "estimate", 0)
        assert case.row["peak_used_bytes"] >= case.row["peak_reserved_bytes"] + 1042 * MIB
    # Weights, gradients, their buckets and Adam's two moments; and then a shard of each.
    assert cases["ddp"].row["peak_live_bytes"] > 5 * WEIGHT_BYTES
    assert cases["fsdp"].row["peak_live_bytes"] < 1.5 * WEIGHT_BYTES
    assert cases["fully_shard"].row["peak_live_bytes"] < 1.5 * WEIGHT_BYTES
    assert cases["collectives"].value == [0, 64, "name", 3 * 64]


def test_every_rank_under_torchrun(tmp_path):
    torchrun = [python(NEWEST), "-m", "torch.distributed.run", "--nproc-per-node=2"]
    address = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    trace, result = tmp_path / "job.rig", tmp_path / "job.json"
    command = [*torchrun, *address, PROGRAMS / "ranks.py"]
    allocrig("dry-run", "--gpus", 2, "-o", trace, "--json", result, "--", *command, timeout=600)
    first, second = json.loads(result.read_text())["results"]
    assert [(each["rank"], each["gpu"]) for each in (first, second)] == [(0, 0), (1, 1)]
    assert first["fits"]
    assert first["peak_live_bytes"] == second["peak_live_bytes"]
    assert [each["device"] for each in rows("info", trace)] == [0, 1]


@pytest.mark.parametrize("release", [RECORDED, CUDA_12])
def test_ranks_wait_for_each_other_and_share_objects(release, tmp_path):
    command = [python(release), PROGRAMS / "peers.py"]
    done = allocrig(
        "dry-run", "--gpus", 2, "--json", "-", "--", *command, cwd=tmp_path, timeout=600
    )
    results = json.loads(done.stdout)["results"]
    assert [(each["fits"], each["stopped"], each["reads"]) for each in results] == 2 * [
        (True, True, [])
    ]


def test_a_large_model_costs_no_host_memory():
    cases = run_cases(NEWEST, "large_models.py", "--gpu-memory", "1024GiB")
    assert cases["train_8b"].row["peak_live_bytes"] > 8e9 * 2 * 4
    assert cases["build_70b"].row["peak_live_bytes"] > 70e9 * 2
    assert cases["train_8b"].value < 3 * GIB
    assert cases["build_70b"].value < cases["build_small"].value + 100 * MIB


def test_nothing_is_pushed_to_the_hub(tmp_path):
    program = (
        "import huggingface_hub as hub, torch\n"
        "torch.ones(1).cuda()\n"
        "name = hub.create_repo('model', exist_ok=True).repo_id\n"
        "hub.upload_folder(repo_id=name, folder_path='.', run_as_future=True).result()\n"
        "hub.HfApi().upload_file(path_or_fileobj=b'', path_in_repo='best.pt', repo_id=name)\n"
    )
    # Offline, any request would raise.
    offline = os.environ | {"HF_HUB_OFFLINE": "1"}
    done = allocrig("dry-run", "--", python(NEWEST), "-c", program, cwd=tmp_path, env=offline)
    assert "It fits" in done.stdout
