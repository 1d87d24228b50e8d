"""The `allocrig_memory` fixture: fails a test that leaks, or outgrows its stored baseline."""

from __future__ import annotations  # Every pytest loads this file, however old.

import functools
import hashlib
import shutil
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import pytest

from . import _commands, _record
from ._program import call

BASELINE_FOLDER = "allocrig-baselines"
LABEL = "test"
MAX_NAME_LENGTH = 120


@dataclass
class MemoryGuard:
    """What the fixture gives a test. The marker's keywords fill the fields after the paths."""

    trace: Path
    baseline: Path
    device: _record.Device | None = None
    stacks: bool = True
    tolerance: str = "1%"
    leaks: bool = False

    @staticmethod
    def step() -> None:
        """Marks the end of one round. A leak is what grows from round to round."""
        _record.step()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("allocrig").addoption(
        "--allocrig-update", action="store_true", help="store this run's memory as the baselines"
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "allocrig(device=None, stacks=True, tolerance='1%', leaks=False): options of the "
        "allocrig_memory fixture",
    )


@pytest.fixture  # type: ignore[misc, unused-ignore]
def allocrig_memory(
    request: pytest.FixtureRequest,
    tmp_path_factory: pytest.TempPathFactory,
    monkeypatch: pytest.MonkeyPatch,
) -> MemoryGuard:
    """Records the test's tensors, and fails it if they leak or outgrow its stored baseline."""
    trace = tmp_path_factory.mktemp("allocrig") / "test.rig"
    folder = request.path.parent / BASELINE_FOLDER / request.path.stem
    markers = reversed(list(request.node.iter_markers("allocrig")))
    options = {key: value for marker in markers for key, value in marker.kwargs.items()}
    guard = MemoryGuard(trace, folder / _file_name(request.node.nodeid), **options)
    # The checks join the test's own call: in a teardown they would be an error after a pass.
    update = request.config.getoption("--allocrig-update")
    checked = functools.partial(_guarded, request.node, request.node.runtest, guard, update)
    monkeypatch.setattr(request.node, "runtest", checked)
    return guard


def _file_name(node_id: str) -> str:
    name = quote(node_id.partition("::")[2].replace("::", "."), safe="[]")
    if len(name) > MAX_NAME_LENGTH:
        name = f"{name[:MAX_NAME_LENGTH]}-{hashlib.sha256(name.encode()).hexdigest()[:16]}"
    return f"{name}.json"


def _guarded(item: pytest.Item, test: Callable[[], None], guard: MemoryGuard, update: bool) -> None:
    with _record.record(guard.trace, device=guard.device, stacks=guard.stacks) as trace:
        test()
    if getattr(item, "_excinfo", None):  # A unittest case that fails or skips raises nothing here.
        return
    problem = (not guard.leaks and _leak(trace)) or _growth(trace, guard, update)
    if problem:
        pytest.fail(f"{problem}\n\nThe trace is in {trace}", pytrace=False)


def _leak(trace: Path) -> str | None:
    diagnosis = _commands.diagnose(trace, label=LABEL)
    leaks = any(found["kind"] == "leak" for row in diagnosis.rows for found in row["findings"])
    return f"The test leaks memory.\n\n{diagnosis}" if leaks else None


def _growth(trace: Path, guard: MemoryGuard, update: bool) -> str | None:
    measured = trace.with_suffix(".json")
    call("run", trace, "--allocator=torch", f"--label={LABEL}", "--json", measured)
    if update or not guard.baseline.exists():
        guard.baseline.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(measured, guard.baseline)
        if not update:
            warnings.warn(
                f"allocrig stored a first baseline: commit {guard.baseline}", stacklevel=1
            )
    # A new baseline is compared too, so that a mistyped tolerance shows at once.
    threshold = f"--threshold=peak_live_bytes={guard.tolerance}"
    comparison = call("compare", guard.baseline, measured, threshold)
    if comparison.returncode == 0:
        return None
    return (
        f"The test needs more memory than {guard.baseline} allows.\n\n{comparison.stdout}\n"
        "If that is meant, run pytest with --allocrig-update."
    )
