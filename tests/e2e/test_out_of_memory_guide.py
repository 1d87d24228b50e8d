"""The commands of docs/out-of-memory.md, and what it says of them."""

import re
import shlex

from rig import ROOT, allocrig


def test_the_guide_holds(tmp_path):
    guide = (ROOT / "docs" / "out-of-memory.md").read_text()
    commands = re.findall(r"^allocrig (.*)$", guide, re.MULTILINE)
    diagnosis, tuning, runs, _ = (allocrig(*shlex.split(c), cwd=tmp_path).stdout for c in commands)
    assert diagnosis.splitlines()[0].endswith(": fragmentation")
    assert "export PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True" in tuning
    default, expandable = runs.splitlines()[3:5]
    assert "out of memory" in default
    assert expandable.endswith("fits")
    assert (tmp_path / "report.html").exists()
