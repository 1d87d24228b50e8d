"""Activation checkpointing, which PyTorch 2.11 breaks while it keeps the stacks of frees."""

import os
import subprocess

from real_pytorch import PROGRAMS, RECORDED, python
from rig import BUILD, allocrig, row

COMMAND = [python(RECORDED), PROGRAMS / "checkpointed.py"]


def check(trace):
    assert row("info", trace)["steps"] == 3
    allocrig("convert", trace, "-o", trace.with_suffix(".csv"))
    assert "\nflush," in trace.with_suffix(".csv").read_text()


def test_in_a_dry_run(tmp_path):
    assert "exact" in allocrig("dry-run", "-o", tmp_path / "a.rig", "--", *COMMAND).stdout
    check(tmp_path / "a.rig")
    allocrig("verify", tmp_path / "a.rig")


def test_while_recording(tmp_path):
    driver = BUILD / "lib" / "allocrig" / "vgpu"
    environment = os.environ | {
        "PYTHONPATH": str(BUILD / "python"),
        "LD_LIBRARY_PATH": str(driver),
        "LD_PRELOAD": str(driver / "libcuda.so.1"),
    }
    subprocess.run([*COMMAND, tmp_path / "a.rig"], env=environment, check=True)
    check(tmp_path / "a.rig")
