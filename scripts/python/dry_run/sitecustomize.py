"""Python runs this at its start, as `allocrig dry-run` puts its folder on the path."""

import importlib.machinery
import importlib.util
import os
import sys

import _allocrig_dry_run

_allocrig_dry_run.watch_imports()


def _run_hidden_module() -> None:
    """Runs the environment's own sitecustomize, which this one hides."""
    here = os.path.dirname(__file__)
    spec = importlib.machinery.PathFinder.find_spec(__name__, [p for p in sys.path if p != here])
    if spec and spec.loader:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


_run_hidden_module()
