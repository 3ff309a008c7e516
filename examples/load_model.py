"""Loads a model's weights in two ways: as new tensors, and into those that a model has."""

# mypy: disable-error-code="import-not-found"

import tempfile
from pathlib import Path

import torch

import tailrace

device = "cuda" if tailrace.has_gpu() else "cpu"


def build(where: str) -> torch.nn.Module:
    layers = [torch.nn.Linear(1024, 1024, device=where, dtype=torch.bfloat16) for _ in range(8)]
    return torch.nn.Sequential(*layers)


with tempfile.TemporaryDirectory() as folder:
    path = Path(folder, "model.safetensors")  # the folder of a sharded checkpoint would do too
    trained = build(device)
    tailrace.save(path, trained.state_dict())

    # A model on "meta" has no memory, and takes the loaded tensors as its own.
    fresh = build("meta")
    fresh.load_state_dict(tailrace.load(path, framework="torch"), assign=True)

    # This allocates nothing.
    existing = build(device)
    tailrace.load(path, out=existing.state_dict())

for model in fresh, existing:
    torch.testing.assert_close(model.state_dict(), trained.state_dict(), rtol=0, atol=0)
print(f"loaded {len(fresh.state_dict())} tensors onto {fresh[0].weight.device}, twice")
