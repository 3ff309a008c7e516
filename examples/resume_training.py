"""Training that saves a checkpoint in the background, and goes on from the last one.

Kill it at any moment and start it again: it ends on the same loss, bit for bit.

    python examples/resume_training.py [CHECKPOINT] [STEPS]
"""

# mypy: disable-error-code="import-not-found"

import os
import sys
from pathlib import Path

os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"  # for the same sums in each run

import torch
from torch import nn

import tailrace

path = Path(sys.argv[1] if len(sys.argv) > 1 else "checkpoint.safetensors")
steps = int(sys.argv[2]) if len(sys.argv) > 2 else 200
device = "cuda" if torch.cuda.is_available() else "cpu"

torch.manual_seed(0)
model = nn.Sequential(
    nn.Linear(32, 256), nn.BatchNorm1d(256), nn.ReLU(), nn.Dropout(0.1), nn.Linear(256, 1)
).to(device)
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2)
schedule = torch.optim.lr_scheduler.MultiStepLR(optimizer, [steps // 2, steps * 3 // 4])

done = 0
if path.exists():
    state = tailrace.load(path)
    model.load_state_dict(state["model"])
    optimizer.load_state_dict(state["optimizer"])
    schedule.load_state_dict(state["schedule"])
    torch.set_rng_state(state["random"])
    if device == "cuda":
        torch.cuda.set_rng_state(state["random_on_gpu"])
    done = state["step"]
print(f"starting after step {done} on {device}", flush=True)

saving: tailrace.Save | None = None
for step in range(done + 1, steps + 1):
    x = torch.randn(128, 32).to(device)
    loss = nn.functional.mse_loss(model(x), x.sin().sum(1, keepdim=True))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    schedule.step()

    if step % 10 == 0 and step < steps:
        if saving:
            saving.wait()  # raises if the last save has failed
            print(f"step {step - 10} is on the disk", flush=True)
        state = {
            "model": model.state_dict(),
            "optimizer": optimizer.state_dict(),
            "schedule": schedule.state_dict(),
            "random": torch.get_rng_state(),
            "random_on_gpu": torch.cuda.get_rng_state() if device == "cuda" else None,
            "step": step,
        }
        saving = tailrace.save_async(path, state, overlap=optimizer)

if saving:
    saving.wait()
print(f"loss {loss.item().hex()}")
