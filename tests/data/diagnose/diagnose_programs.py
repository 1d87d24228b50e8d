"""PyTorch programs with known faults, for scoring `diagnose` on traces from the CPU profiler.

Each is a generator that yields at the end of a step. The labels are model-labelled.

Usage: diagnose_programs.py FOLDER MODE...
It writes FOLDER/PROGRAM.MODE.json and labels.csv, with a PyTorch that has Kineto. A MODE with the
word "stacks" records stacks; "marks" marks steps. Those here are from 2.13, by `allocrig convert`.
"""

import collections
import gc
import random
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
from torch import nn

Steps = Iterator[None]
Program = Callable[[], Steps]
# By name: the program, and the kind of finding that it must get, if any.
PROGRAMS: dict[str, tuple[Program, str | None]] = {}


def has(kind: str | None) -> Callable[[Program], Program]:
    def register(program: Program) -> Program:
        PROGRAMS[program.__name__] = (program, kind)
        return program

    return register


def mlp(width: int = 128, depth: int = 3) -> Any:
    return nn.Sequential(
        *(layer for _ in range(depth) for layer in (nn.Linear(width, width), nn.Tanh()))
    )


def convnet() -> Any:
    return nn.Sequential(
        nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Conv2d(8, 8, 3), nn.Flatten()
    )


def train(model: Any, optimizer: Any, batch: Any) -> Any:
    output = model(batch)
    output.square().mean().backward()
    optimizer.step()
    optimizer.zero_grad(set_to_none=True)
    return output


@has("leak")
def outputs_kept_with_graph() -> Steps:
    model, batch, outputs = mlp(), torch.randn(512, 128), []
    for _ in range(12):
        outputs.append(model(batch))
        yield


@has("leak")
def hook_appends_activations() -> Steps:
    model, seen = convnet(), []
    model[2].register_forward_hook(lambda _module, _input, output: seen.append(output.detach()))
    optimizer = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9)
    for _ in range(15):
        train(model, optimizer, torch.randn(8, 3, 32, 32))
        yield


@has("leak")
def hidden_state_not_detached() -> Steps:
    cell, hidden = nn.GRUCell(64, 128), torch.zeros(256, 128)
    for _ in range(30):
        hidden = cell(torch.randn(256, 64), hidden)
        yield


@has("leak")
def small_statistics_under_churn() -> Steps:
    model, means = mlp(512, 2), []
    optimizer = torch.optim.Adam(model.parameters())
    for _ in range(25):
        output = train(model, optimizer, torch.randn(random.randint(200, 1200), 512))
        means.append(output.detach().mean(0))
        yield


@has("leak")
def sample_kept_every_fifth_step() -> Steps:
    model, samples = mlp(), []
    optimizer = torch.optim.AdamW(model.parameters())
    for step in range(40):
        output = train(model, optimizer, torch.randn(256, 128))
        if step % 5 == 4:
            samples.append(output.detach().clone())
        yield


@has("leak")
def cache_keyed_by_request() -> Steps:
    model, cache = mlp().requires_grad_(False), {}
    for request in range(30):
        cache[request] = model(torch.randn(random.randint(16, 400), 128))
        yield


@has("leak")
def evaluation_leaks_after_training() -> Steps:
    model, total = mlp(), 0
    optimizer = torch.optim.Adam(model.parameters())
    for _ in range(10):
        train(model, optimizer, torch.randn(256, 128))
        yield
    for _ in range(15):
        total += model(torch.randn(300, 128)).abs().mean()


@has("leak")
def predictions_concatenated() -> Steps:
    model, predictions = mlp().requires_grad_(False), torch.empty(0, 128)
    for _ in range(25):
        predictions = torch.cat([predictions, model(torch.randn(200, 128))])
        yield


@has("delayed-free")
def closure_cycle() -> Steps:
    model = mlp().requires_grad_(False)
    gc.disable()
    for step in range(40):
        record: dict[str, Any] = {"output": model(torch.randn(1024, 128))}
        record["self"] = record
        if step % 10 == 9:
            gc.collect(0)
        yield
    gc.enable()


@has("fragmentation")
def ever_longer_sequences() -> Steps:
    for step in range(20):
        scores = torch.empty(2000 + 150 * step, 2000)
        torch.empty_like(scores)
        del scores
        yield


@has(None)
def transformer_with_adam() -> Steps:
    model = nn.TransformerEncoder(nn.TransformerEncoderLayer(32, 4, 64), 3)
    optimizer = torch.optim.Adam(model.parameters())
    for _ in range(8):
        train(model, optimizer, torch.randn(random.randint(8, 40), 4, 32))
        yield


@has(None)
def replay_buffer_fills() -> Steps:
    model = mlp()
    optimizer = torch.optim.RMSprop(model.parameters())
    buffer: collections.deque[Any] = collections.deque(maxlen=24)
    for _ in range(36):
        buffer.append(torch.randn(256, 128))
        train(model, optimizer, random.choice(buffer))
        yield


@has(None)
def batch_size_ramps_up() -> Steps:
    model = mlp()
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    for step in range(20):
        batch = torch.randn(64 * (step + 1), 128)
        train(model, optimizer, batch)
        yield


@has(None)
def gradient_accumulation() -> Steps:
    model = convnet()
    optimizer = torch.optim.Adam(model.parameters())
    for step in range(24):
        model(torch.randn(4, 3, 24, 24)).mean().backward()
        if step % 4 == 3:
            optimizer.step()
            optimizer.zero_grad(set_to_none=True)
        yield


@has(None)
def masks_cached_by_length() -> Steps:
    model, masks = mlp().requires_grad_(False), {}
    for _ in range(60):
        length = 64 * random.randint(1, 6)
        if length not in masks:
            masks[length] = torch.ones(length, length).tril()
        masks[length] @ model(torch.randn(length, 128))
        yield


@has(None)
def truncated_backpropagation() -> Steps:
    cell, hidden = nn.GRUCell(32, 64), torch.zeros(128, 64)
    optimizer = torch.optim.SGD(cell.parameters(), 0.01)
    for _ in range(6):
        for _ in range(10):
            hidden = cell(torch.randn(128, 32), hidden)
        hidden.sum().backward()
        optimizer.step()
        hidden = hidden.detach()
        yield


@has(None)
def data_set_loaded_first() -> Steps:
    data = [(torch.randn(128, 128), torch.randn(128)) for _ in range(150)]
    model = mlp(depth=1)
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    for batch, _ in data[:12]:
        train(model, optimizer, batch)
        yield


@has(None)
def one_step_of_a_deep_model() -> Steps:
    model = mlp(depth=24)
    train(model, torch.optim.Adam(model.parameters()), torch.randn(256, 128))
    yield


@has(None)
def best_weights_and_average_kept() -> Steps:
    model = mlp()
    optimizer = torch.optim.Adam(model.parameters())
    average = [parameter.detach().clone() for parameter in model.parameters()]
    best, losses = {}, []
    for step in range(20):
        losses.append(train(model, optimizer, torch.randn(256, 128)).detach().mean())
        average = [
            0.9 * old + 0.1 * new.detach()
            for old, new in zip(average, model.parameters(), strict=False)
        ]
        if step in (2, 5, 11, 18):
            best.update({name: value.clone() for name, value in model.state_dict().items()})
        yield


@has(None)
def decoding_with_a_cache() -> Steps:
    project = nn.Linear(256, 256).requires_grad_(False)
    for _ in range(3):
        keys = torch.randn(random.randint(50, 100), 256)
        for _ in range(15):
            token = project(torch.randn(1, 256))
            keys = torch.cat([keys, token])
            (keys @ token.T).softmax(0)
            yield


def record(program: Program, mode: str, path: Path) -> None:
    random.seed(0)
    torch.manual_seed(0)
    gc.collect()
    with torch.profiler.profile(profile_memory=True, with_stack="stacks" in mode) as profiler:
        for step, _ in enumerate(program()):
            if "marks" in mode:
                with torch.profiler.record_function(f"ProfilerStep#{step}"):
                    pass
    profiler.export_chrome_trace(str(path))


def main(folder: Path, modes: list[str]) -> None:
    torch.set_num_threads(1)
    for name, (program, _) in PROGRAMS.items():
        for mode in modes:
            record(program, mode, folder / f"{name}.{mode}.json")
    labels = [f"{name},{kind or ''}\n" for name, (_, kind) in PROGRAMS.items()]
    (folder / "labels.csv").write_text("program,kind\n" + "".join(labels))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
