"""Keeps a model's layers on the host, and brings each back while the one before it computes."""

# mypy: disable-error-code="import-not-found"

import torch

import tailrace

device = "cuda" if tailrace.has_gpu() else "cpu"
torch.set_grad_enabled(False)

layers = [torch.nn.Linear(1024, 1024, device=device) for _ in range(12)]
x = torch.randn(256, 1024, device=device)
expected = torch.nn.Sequential(*layers)(x)

# From pinned memory the GPU fetches by itself. Leave out `kind` for a model too large to pin.
weights = [layer.state_dict() for layer in layers]
weights = tailrace.to_host(weights, kind="pinned", framework="torch")
for layer in layers:
    layer.to("meta")

coming = tailrace.to_device_async(weights[0], framework="torch")
for i, layer in enumerate(layers):
    here = coming.wait()
    if i + 1 < len(layers):
        coming = tailrace.to_device_async(weights[i + 1], framework="torch")
    x = torch.func.functional_call(layer, here, x)

torch.testing.assert_close(x, expected)
print(f"ran {len(layers)} layers on {x.device}, with the weights of two there at a time")
