"""Models in the shapes of Llama 3, built on the device. Each case returns its peak host memory."""

import resource

import torch
from transformers import AutoModelForCausalLM, LlamaConfig, LlamaForCausalLM  # noqa: F401


def llama(layers, width, hidden):
    config = LlamaConfig(
        num_hidden_layers=layers,
        hidden_size=width,
        intermediate_size=hidden,
        num_attention_heads=width // 128,
        num_key_value_heads=8,
        vocab_size=128256,
    )
    with torch.device("cuda"):
        return AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)


def peak_host_bytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def case_build_small():
    llama(1, 1024, 1024)
    return peak_host_bytes()


def case_build_70b():
    llama(80, 8192, 28672)
    return peak_host_bytes()


def case_train_8b(steps=1):
    model = llama(32, 4096, 14336)
    optimizer = torch.optim.AdamW(model.parameters())
    for _ in range(steps):
        ids = torch.randint(128256, (1, 2048)).cuda()
        model(input_ids=ids, labels=ids, use_cache=False).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    return peak_host_bytes()


if __name__ == "__main__":
    case_train_8b(steps=1000)
