"""Runs a test in a pytest of its own on the virtual GPU, and guards its memory from outside."""

from __future__ import annotations

import os
import shutil
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from xml.etree import ElementTree

import pytest

from . import _commands
from ._program import Error

# The virtual GPU's own, which says that this process is already in a dry run.
INSIDE_VARIABLE = "ALLOCRIG_VGPU_FOLDER"


def is_inside() -> bool:
    return INSIDE_VARIABLE in os.environ


class DryRunItem(pytest.Item):  # type: ignore[misc, unused-ignore]
    """Stands in for a test. It has no fixtures and no marks, as those may need a GPU."""

    def __init__(
        self, *, test: pytest.Item, card: str, check: Callable[[Path], None], **options: object
    ) -> None:
        super().__init__(**options)  # type: ignore[arg-type, unused-ignore]
        self._test, self._card, self._check = test, card, check

    def iter_markers(self, name: str | None = None) -> Iterator[pytest.Mark]:
        return iter(())

    def reportinfo(self) -> tuple[os.PathLike[str] | str, int | None, str]:
        path, line, name = self._test.reportinfo()
        return path, line, name

    def runtest(self) -> None:
        folder = Path(tempfile.mkdtemp(prefix="allocrig-"))
        trace, outcome = folder / "test.rig", folder / "outcome.xml"
        test = f"{self.path}::{self.nodeid.partition('::')[2]}"
        command = [sys.executable, "-m", "pytest", "-q", f"--junitxml={outcome}", test]
        try:
            result = _commands.dry_run(
                command, card=self._card, steps="all", output=trace, writable=folder
            )
        except Error as problem:
            _pass_on(outcome)
            pytest.fail(str(problem), pytrace=False)
        _pass_on(outcome)
        if any(row["fits"] is False for row in result.rows):
            pytest.fail(f"The test runs out of memory.\n\n{result}", pytrace=False)
        if any(row["certainty"] == "unknown" for row in result.rows):
            warnings.warn(f"the test may go another way on a real GPU:\n{result}", stacklevel=1)
        self._check(trace)
        shutil.rmtree(folder)  # After a failure it stays, for a closer look.


def _pass_on(outcome: Path) -> None:
    """Skips or fails as the test itself did."""
    if not outcome.exists():
        return
    for case in ElementTree.parse(outcome).iter("testcase"):
        for detail in case:
            if detail.tag == "skipped":
                pytest.skip(detail.get("message", ""))
            if detail.tag in ("failure", "error"):
                pytest.fail(detail.text or "", pytrace=False)
