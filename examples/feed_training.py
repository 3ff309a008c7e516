"""Feeds a training loop: each batch arrives on the device, without waiting for the GPU's work."""

# mypy: disable-error-code="import-not-found, var-annotated"

import torch
from torch.utils.data import TensorDataset

import tailrace
from tailrace.torch import DataLoader  # in place of PyTorch's

device = "cuda" if tailrace.has_gpu() else "cpu"
torch.manual_seed(0)

inputs = torch.randn(8192, 256)
loader = DataLoader(TensorDataset(inputs, inputs.sum(1, keepdim=True)), 256, shuffle=True)
model = torch.nn.Linear(256, 1, device=device)
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)

for epoch in range(3):
    for x, y in loader:  # no pin_memory=True, and no .to(device)
        loss = torch.nn.functional.mse_loss(model(x), y)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    print(f"epoch {epoch} on {x.device}: loss {loss.item():.2g}")

assert loss.item() < 0.01
