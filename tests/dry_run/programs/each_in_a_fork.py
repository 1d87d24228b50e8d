"""each_in_a_fork.py FILE [NAME...]: calls functions of FILE in turn, each in a new process."""

import json
import os
import random
import runpy
import sys
import traceback

import torch

SEED = 7  # That of the recordings.


def tell(name, **result):
    text = json.dumps({"name": name, "pid": os.getpid(), **result}, default=lambda _: None)
    print(f"\ncase result: {text}", file=sys.stderr, flush=True)


def run(name, function):
    random.seed(SEED)
    torch.manual_seed(SEED)
    tell(name)  # In case it is stopped.
    try:
        value = function()
        tell(name, value=value)
    except Exception:
        tell(name, error=traceback.format_exc())
    sys.stdout.flush()
    os._exit(0)


functions = runpy.run_path(sys.argv[1])
chosen = {name: functions[name] for name in sys.argv[2:]} or {
    name.removeprefix("case_"): each for name, each in functions.items() if name.startswith("case_")
}
for name, function in chosen.items():
    if os.fork() == 0:
        run(name, function)
    if os.wait()[1]:
        sys.exit(f"{name} crashed")
