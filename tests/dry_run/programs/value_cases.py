"""Cases for test_values.py. A comment `# read` marks the line that a report must name."""

import contextlib
import io
import itertools
import json
import math
import os
import statistics
import tempfile
import threading

import numpy as np
import torch
import torch._dynamo  # Optimizers import it. Here, that is done once for all cases.
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode


def unknown(*shape):
    return torch.randn(*shape, device="cuda")


def trained():
    model = nn.Sequential(nn.Linear(200, 200), nn.BatchNorm1d(200), nn.Linear(200, 4)).cuda()
    loss = model(unknown(8, 200)).square().mean()
    return model, loss


def case_untouched_data():
    originals = [
        torch.randn(3000, 1000),
        torch.randint(1000, (2000, 1000)),
        torch.randn(300, 400).t(),
        torch.randn(300, 400)[::2, 1::3],
        torch.randn(300, 400).bfloat16().pin_memory(),
        torch.randn(5, dtype=torch.complex64).conj(),
        torch.rand(70) > 0.5,
        torch.tensor(3.5),
    ]
    copies = [each.cuda() for each in originals]
    trained()[1].backward()
    for original, copy in zip(originals, copies, strict=True):
        assert torch.equal(copy.cpu(), original)
        assert torch.equal(copy.to("cuda:1").clone().cpu(), original)
        assert torch.equal(copy.to("cpu", non_blocking=True), original)
    large, copy = originals[0], copies[0]
    assert torch.equal(copy[::3, 5::7].cpu(), large[::3, 5::7])
    assert torch.equal(copy[::3, 5::7].to("cuda:1").cpu(), large[::3, 5::7])
    assert torch.equal(copy.to("cpu", torch.float64, non_blocking=True), large.double())
    assert torch.equal(large.to("cuda", torch.half, non_blocking=True).cpu(), large.half())
    assert copy[17, 4].item() == large[17, 4].item()


def case_small_logic():
    lengths = torch.tensor([3, 1, 4], device="cuda")
    mask = torch.arange(5, device="cuda") < lengths[:, None]
    assert mask.sum().item() == 8
    assert not mask.all()
    assert unknown(3, 5, 64)[mask].shape == (8, 64)
    assert mask.cumsum(1)[:, -1].tolist() == [3, 1, 4]
    assert torch.repeat_interleave(lengths).tolist() == [0, 0, 0, 1, 2, 2, 2, 2]
    assert torch.bincount(lengths).tolist() == [0, 1, 0, 1, 1]
    assert mask.long().unique(return_counts=True)[1].tolist() == [7, 8]
    assert mask.unique(dim=1).shape == (3, 4)
    assert (2**lengths).tolist() == [8, 2, 16]
    assert (lengths % 3 << 1).tolist() == [0, 2, 2]
    lengths[1] += 5
    assert lengths.sort().values.tolist() == [3, 4, 6]
    packed = nn.utils.rnn.pack_padded_sequence(unknown(4, 3, 8), [3, 1, 4], enforce_sorted=False)
    assert nn.utils.rnn.pad_packed_sequence(packed)[1].tolist() == [3, 1, 4]
    assert not torch.zeros(4000, 4000, dtype=torch.bool, device="cuda").any()


def case_logging():
    _, loss = trained()
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        print(loss)
        print(f"{loss:.3f} {loss.item():.3f} {round(loss.item(), 2)} {float(loss.detach())}")
        print(loss.tolist(), loss.detach().cpu().numpy(), loss.cpu().item(), loss.cpu())
        print(unknown(3).tolist(), unknown(3).cpu().numpy(), unknown(300, 300))
        print([unknown(3).cpu().numpy()], np.isnan(unknown(3).cpu().numpy()).any())
        print(math.log(loss.item()), 1 / loss.item(), statistics.mean([loss.item()] * 2))
        print(json.dumps({"loss": loss.item()}, indent=2), torch.tensor([loss, loss]).mean())
        print(np.mean([loss.item(), loss.item()]), unknown(3).cpu().numpy().mean())
        print(float(unknown(3).max()), plain_loss())
        total = torch.zeros((), device="cuda")
        total += loss.detach()
        print(1 / total.item())
    return printed.getvalue().splitlines()[0]


def case_checkpoint():
    model, loss = trained()
    optimizer = torch.optim.AdamW(model.parameters())
    loss.backward()
    optimizer.step()
    state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "loss": loss.item()}
    state["predictions"] = unknown(9, 9).argmax(1)
    state["copy"] = {name: each.cpu().clone() for name, each in model.state_dict().items()}
    with tempfile.TemporaryDirectory() as folder:
        torch.save(state, os.path.join(folder, "best.pt"))
        model.load_state_dict(torch.load(os.path.join(folder, "best.pt"))["model"])


def progress_and_safetensors():
    from safetensors.torch import save
    from tqdm import tqdm

    model, loss = trained()
    tqdm(total=1, file=io.StringIO()).set_postfix(loss=loss.item(), whole=loss)
    save({**model.state_dict(), "predictions": unknown(9, 9).argmax(1)})


def case_scaler():
    for fused in (False, True):
        model, _ = trained()
        optimizer = torch.optim.AdamW(model.parameters(), fused=fused)
        scaler = torch.amp.GradScaler()
        with torch.autocast("cuda"):
            loss = model(unknown(8, 200)).mean()
        scaler.scale(loss).backward()
        scaler.unscale_(optimizer)
        nn.utils.clip_grad_norm_(model.parameters(), 1.0, error_if_nonfinite=True)
        scaler.step(optimizer)
        scaler.update()
        assert optimizer.state
        assert scaler.get_scale() == 2**16


def case_finite_checks():
    for each in (trained()[1], unknown(3000, 1000), unknown(5).cpu()):
        assert not each.isnan().any()
        assert not each.isinf().any()
        assert each.isfinite().all()
        assert each.isnan().sum() == 0
    assert math.isfinite(unknown(1).item())
    assert abs(unknown(1).item()) != math.inf
    torch.distributions.Categorical(probs=unknown(4, 9).softmax(1)).sample()


def case_own_reads():
    torch.linalg.inv(unknown(9, 9))
    with torch.autograd.set_detect_anomaly(True):
        unknown(400, 400).requires_grad_().exp().sum().backward()
    nn.LSTM(8, 8, num_layers=2, dropout=0.5).cuda()(unknown(5, 3, 8))


def case_nonzero():
    return (unknown(30, 7) > 0).nonzero().shape  # read


def case_mask_index():
    return unknown(3000, 5)[unknown(3000) > 0].shape  # read


def case_masked_select():
    return unknown(3000, 1000).masked_select(unknown(1000) > 0).shape  # read


def case_unique():
    return [len(each) for each in unknown(7, 3).unique(True, True, True)]  # read


def case_unique_rows():
    return unknown(7, 3).unique(dim=0).shape  # read


def case_integer():
    unknown(9).argmax().item()  # read


def case_random_integers():
    assert all(3 <= each < 9 for each in torch.randint(3, 9, (50,), device="cuda").tolist())  # read


def case_boolean():
    bool((unknown(9) > 0).any())  # read


def case_overwritten():
    counts = torch.zeros(4, dtype=torch.long, device="cuda")
    counts[1:3] += unknown(2, 9).argmax(1)
    counts.tolist()  # read


def case_half_scattered():
    places = torch.tensor([0, 0], device="cuda")
    torch.empty_like(places).scatter_(0, places, places).tolist()  # read


def case_reused_block():
    torch.ones(4, dtype=torch.long).cuda()
    torch.empty(4, dtype=torch.long, device="cuda").tolist()  # read


def case_sent_back():
    bool(unknown(1).cpu().cuda() > 0)  # read


def case_running_statistics():
    bool(trained()[0][1].running_mean.sum() == 0)  # read


def case_graph_replay():
    count, graph = torch.zeros(1, dtype=torch.long, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        count += 1
    count.zero_()
    graph.replay()
    count.item()  # read


def case_float_branch():
    mean = sum([unknown(1).item(), unknown(1).item()]) / 2
    return mean < 0.1  # read


def case_float_truth():
    bool(unknown(1))  # read


def case_plain_float_branch():
    loss = float(unknown(1))  # read
    scaled = loss * 2
    return scaled < 0.1


def case_mean_branch():
    mean = np.mean([unknown(1).item(), unknown(1).item()])  # read
    return mean < 0.1


def case_math_branch():
    loss = unknown(1).item()  # read
    perplexity = math.exp(loss)
    return perplexity < 9


def case_tensor_branch():
    losses = torch.tensor(unknown(3).tolist())  # read
    return bool(losses.mean() < 0.1)


def case_truth_branch():
    return 1 if float(unknown(1)) else 2  # read


def case_closeness_branch():
    return math.isclose(unknown(1).item(), 0, abs_tol=0.1)  # read


def plain_loss():
    return float(unknown(1))  # read


def case_returned_branch():
    loss = plain_loss()
    return loss < 0.1


def case_list_branch():
    scores = unknown(5).tolist()
    return max(scores)  # read


def case_host_branch():
    scores = unknown(50).cpu().sigmoid()
    return len(scores[scores > 0.9])  # read


def case_host_item_branch():
    loss = unknown(50).cpu().mean().item()
    return loss < 0.1  # read


def case_array_branch():
    scores = np.concatenate([unknown(50).cpu().numpy()] * 2)
    return scores.argmax()  # read


def case_float_as_size():
    return len(torch.arange(unknown(1).abs().sum() * 100))  # read


def case_free_memory():
    torch.empty(torch.cuda.mem_get_info()[0] // 2, dtype=torch.uint8, device="cuda")


def case_recovery():
    """The tensor that `matmul` makes on its way is gone when the error arrives."""
    left, right = unknown(64, 2**16, 2).transpose(0, 1), unknown(2, 2**20).requires_grad_()
    before = torch.cuda.memory_allocated()
    try:
        left @ right
    except torch.cuda.OutOfMemoryError:
        return torch.cuda.memory_allocated() - before


def generation():
    import transformers

    sizes = {"hidden_size": 64, "intermediate_size": 64, "num_attention_heads": 2}
    config = transformers.LlamaConfig(num_hidden_layers=1, vocab_size=99, eos_token_id=0, **sizes)
    with torch.device("cuda"):
        model, prompt = transformers.LlamaForCausalLM(config), torch.tensor([[5, 6, 7]])
    passes = []
    model.register_forward_hook(lambda *_: passes.append(passes.pop() + 1))
    for way in ({}, {"do_sample": True, "top_p": 0.9}, {"num_beams": 2}):
        passes.append(0)
        model.generate(prompt, max_new_tokens=6, **way)
    return passes


class Subclass(torch.Tensor):
    pass


class Mode(TorchDispatchMode):
    def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
        self.names.append(str(function))
        return function(*arguments, **(keywords or {}))


def workload():
    """Leans on all that PyTorch decides by counting references, or by a thread's state."""
    model, loss = trained()
    loss.backward()
    shared = unknown(300, 300).requires_grad_()
    shared.register_hook(lambda gradient: gradient * 2)
    for _ in range(2):
        inner = shared.sin()
        (inner * 2 + inner.t() + inner.exp() + 2**inner).sum().backward()
    with torch.autocast("cuda"):
        model(unknown(8, 200)).sum().backward()
    torch.optim.AdamW(model.parameters()).step()
    with torch.inference_mode():
        model(unknown(8, 200)).add_(torch.arange(4, device="cuda") * 2)
    model(unknown(8, 200).as_subclass(Subclass)).sum().backward()
    with torch.autograd.set_multithreading_enabled(False):  # Or two threads race to drop its graph.
        torch.func.vmap(torch.func.grad(lambda row: row.sin().sum()))(torch.ones(4, 4).cuda())
    with Mode() as mode, torch.device("cuda"):
        mode.names = []
        (torch.ones(4, requires_grad=True) * 3).sum().backward()
    thread = threading.Thread(target=lambda: model(unknown(8, 200)).sum().backward())
    thread.start()
    thread.join()
    return mode.names, torch.get_rng_state().sum().item()


def history_of_workload(*, hooked):
    torch.cuda.init()
    if not hooked:
        from _allocrig_dry_run import operators

        operators._library.reset()
    torch.cuda.memory._record_memory_history()
    seen = workload()
    entries = torch.cuda.memory._snapshot()["device_traces"][0]
    # Autocast drops its copies in the order of their addresses on the host.
    runs = itertools.groupby(entries, lambda each: each["action"].startswith("free"))
    sizes = ((is_free, [each["size"] for each in run]) for is_free, run in runs)
    return seen, [sorted(run) if is_free else run for is_free, run in sizes]


def case_with_hooks():
    return history_of_workload(hooked=True)


def case_without_hooks():
    return history_of_workload(hooked=False)
