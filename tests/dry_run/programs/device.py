"""What a PyTorch program sees of the virtual GPU."""

import os

import torch

MIB = 1 << 20


def megabytes(count, device="cuda"):
    return torch.empty(count * MIB, dtype=torch.uint8, device=device)


def case_properties():
    megabytes(1)
    card = torch.cuda.get_device_properties(1)
    free, total = torch.cuda.mem_get_info()
    count = torch.cuda.device_count()
    return [card.name, card.major, card.minor, card.multi_processor_count, count, total - free]


def case_full():
    return [megabytes(1024) for _ in range(100)]


def case_caught():
    try:
        megabytes(1 << 20)
    except torch.OutOfMemoryError:
        megabytes(1)


def case_two_gpus():
    there = torch.arange(4, device="cuda:0").to("cuda:1")
    megabytes(100, "cuda:1")
    return [there.tolist(), torch.cuda.can_device_access_peer(0, 1)]


def case_second_gpu_alone():
    os.environ["CUDA_VISIBLE_DEVICES"] = "1"
    megabytes(1)
    return torch.cuda.device_count()


def case_expandable():
    torch.cuda.memory._set_allocator_settings("expandable_segments:True")
    kept = torch.arange(10 * MIB).cuda()
    megabytes(100)
    torch.cuda.empty_cache()
    return kept[-1].item()


def case_waiting():
    side, event = torch.cuda.Stream(), torch.cuda.Event()
    with torch.cuda.stream(side):
        torch.ones(8).pin_memory().cuda(non_blocking=True).add_(1)
        event.record()
    at_first = event.query()
    while not event.query():
        pass
    return at_first


def case_read_in_a_capture():
    tensor = torch.ones(1, device="cuda")
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        tensor.item()


def case_own_history():
    megabytes(300)
    torch.cuda.memory._record_memory_history()
    tensor = torch.ones(5, device="cuda") + 1
    entries = torch.cuda.memory._snapshot()["device_traces"][0]
    torch.cuda.memory._record_memory_history(None)
    del tensor
    allocations = [entry for entry in entries if entry["action"] == "alloc"]
    return [[entry["size"], entry["frames"][0]["name"]] for entry in allocations]


def case_history_before_cuda():
    torch.cuda.memory._record_memory_history()
    megabytes(300)
    entries = torch.cuda.memory._snapshot()["device_traces"][0]
    return [entry["size"] for entry in entries if entry["action"] == "alloc"]


def case_two_optimizers():
    weights = [torch.ones(1, device="cuda", requires_grad=True) for _ in range(2)]
    optimizers = [torch.optim.SGD(weights[:1]), torch.optim.Adam(weights[1:])]
    while True:
        for weight, optimizer in zip(weights, optimizers, strict=True):
            weight.sum().backward()
            optimizer.step()


def alternate(critic_steps):
    weights = [torch.zeros(size, device="cuda", requires_grad=True) for size in (1, 2**22)]
    critic, generator = (torch.optim.Adam([each]) for each in weights)
    for each in weights:
        each.sum().backward()
    while True:
        for _ in range(critic_steps):
            critic.step()
        generator.step()


def case_rare_optimizer():
    alternate(critic_steps=5)


def case_idle_optimizer():
    alternate(critic_steps=1000)


def case_first_request_fails():
    torch.empty(1 << 40, device="cuda")


def case_first_request_is_capped():
    torch.cuda.set_per_process_memory_fraction(0.01)
    torch.empty(1 << 30, device="cuda")
