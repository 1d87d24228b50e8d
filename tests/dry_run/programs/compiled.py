"""Trains a compiled model with a compiled optimizer for ever."""

import torch

model = torch.nn.Linear(512, 512, bias=False).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
step = torch.compile(optimizer.step)


@torch.compile(mode="reduce-overhead")
def predict(batch):
    return model(batch).relu()


while True:
    loss = predict(torch.randn(64, 512, device="cuda")).mean()
    loss.backward()
    print("loss", loss.item(), flush=True)
    step()
    optimizer.zero_grad()
