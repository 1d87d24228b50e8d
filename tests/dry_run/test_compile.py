"""torch.compile runs on the virtual GPU, and what it learns there is not kept."""

import json
import os

from real_pytorch import PROGRAMS, RECORDED, python
from rig import allocrig

STEPS = 3


def test_a_compiled_loop_stops_after_its_steps_and_fills_no_cache(tmp_path):
    caches = dict.fromkeys(("TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR"), str(tmp_path))
    options = ["--steps", str(STEPS), "--allow-writes", "--json", "-"]
    command = [python(RECORDED), PROGRAMS / "compiled.py"]
    done = allocrig("dry-run", *options, "--", *command, env=os.environ | caches, timeout=600)
    (row,) = json.loads(done.stdout)["results"]
    assert (row["fits"], row["certainty"]) == (True, "estimate")
    assert done.stderr.count("loss 0.5") == STEPS
    assert list(tmp_path.iterdir()) == []
