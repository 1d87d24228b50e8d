"""Ordinary uses of Hugging Face and Lightning, on small models with random weights."""

import lightning
import torch
from peft import LoraConfig, get_peft_model
from torch import nn
from torch.utils.data import DataLoader, TensorDataset
from transformers import LlamaConfig, LlamaForCausalLM, Trainer, TrainingArguments

SMALL = LlamaConfig(
    hidden_size=256, intermediate_size=512, num_hidden_layers=2, num_attention_heads=4
)


def fine_tune(model):
    rows = [
        {"input_ids": ids, "labels": ids, "attention_mask": torch.ones_like(ids)}
        for ids in torch.randint(1000, (64, 128))
    ]
    arguments = TrainingArguments(
        "output", per_device_train_batch_size=4, bf16=True, logging_steps=1, save_steps=2
    )
    Trainer(model=model, args=arguments, train_dataset=rows).train()


def case_trainer():
    fine_tune(LlamaForCausalLM(SMALL))


def case_lora():
    adapters = LoraConfig(r=8, target_modules=["q_proj", "v_proj"])
    fine_tune(get_peft_model(LlamaForCausalLM(SMALL), adapters))


def case_generate():
    model = LlamaForCausalLM(SMALL).cuda().eval()
    prompt = torch.randint(3, 1000, (2, 16), device="cuda")
    return [
        model.generate(prompt, max_new_tokens=12, do_sample=sampled).shape[1]
        for sampled in (False, True)
    ]


class Classifier(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(784, 2048), nn.ReLU(), nn.Linear(2048, 10))

    def training_step(self, batch, _index):
        loss = nn.functional.cross_entropy(self.layers(batch[0]), batch[1])
        self.log("loss", loss, prog_bar=True)
        return loss

    def validation_step(self, batch, _index):
        self.log("accuracy", (self.layers(batch[0]).argmax(1) == batch[1]).float().mean())

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())


def case_lightning():
    data = TensorDataset(torch.randn(256, 784), torch.randint(10, (256,)))
    loader = DataLoader(data, batch_size=64, num_workers=1, pin_memory=True)
    lightning.Trainer(max_epochs=9, precision="16-mixed").fit(Classifier(), loader, loader)
