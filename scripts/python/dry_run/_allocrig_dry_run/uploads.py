"""Keeps garbage off the Hugging Face Hub, which has no setting that stops uploads alone."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Future
from types import ModuleType
from typing import Any

# The verbs of the calls that change something there.
_WRITING = (
    "upload",
    "preupload",
    "create",
    "delete",
    "update",
    "move",
    "merge",
    "super",
    "batch",
    "sync",
    "copy",
    "permanently",
)


def disable(hub: ModuleType) -> None:
    """Takes the module huggingface_hub.hf_api. Its calls then report success and send nothing."""

    def create_repo(repo_id: str, **_options: object) -> object:
        return hub.RepoUrl(
            f"{hub.api.endpoint}/{repo_id if '/' in repo_id else f'dry-run/{repo_id}'}"
        )

    for name in vars(hub.HfApi).copy():
        if name.partition("_")[0] in _WRITING:
            stand_in: Callable[..., Any] = create_repo if name == "create_repo" else _do_nothing
            setattr(hub.HfApi, name, staticmethod(stand_in))
            if hasattr(hub, name):
                setattr(hub, name, stand_in)


def _do_nothing(*_arguments: object, run_as_future: bool = False, **_options: object) -> object:
    done: Future[None] = Future()
    done.set_result(None)
    return done if run_as_future else None
