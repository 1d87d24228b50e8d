"""The hooks break no operator, change no request, and give no wrong value without saying so."""

import json

from real_pytorch import PROGRAMS, RECORDED, python
from rig import allocrig

STRIDE, SAMPLES = 23, 2
# Those that the hooks treat in ways of their own.
SPECIAL = """__rpow__ remainder isin searchsorted bucketize nonzero unique unique_consecutive eq
    masked_select topk argmax max where isfinite native_batch_norm repeat_interleave"""
PRINTED = "sampled: "


def test_a_slice_of_pytorchs_own_samples():
    program = [PROGRAMS / "operator_samples.py", str(STRIDE), str(SAMPLES), *SPECIAL.split()]
    command = ["dry-run", "--steps", "all", "--json", "-", "--", python(RECORDED), *program]
    printed = allocrig(*command, timeout=600).stderr.splitlines()
    told = [json.loads(line.removeprefix(PRINTED)) for line in printed if line.startswith(PRINTED)]
    assert [each for each in told if "fault" in each] == []
    assert sum(each["compared"] for each in told) > 100
