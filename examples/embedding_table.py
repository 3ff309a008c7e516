"""Trains an embedding table that stays on the host. Each step moves only the rows that it uses."""

# mypy: disable-error-code="import-not-found"

import torch

import tailrace

device = "cuda" if tailrace.has_gpu() else "cpu"
ROWS, WIDTH, BATCH, STEPS = 100_000, 128, 4096, 10

# The GPU reads and writes pinned rows by itself. An ordinary tensor or a mapped file works too, and
# each copy then blocks.
table = tailrace.empty((ROWS, WIDTH), torch.float32, "pinned", framework="torch").normal_()
expected = table.clone()

batches = [torch.randint(ROWS, (BATCH,)).unique() for _ in range(STEPS)]
for ids in tailrace.to_device(batches, framework="torch"):
    rows = torch.empty(len(ids), WIDTH, device=device)
    tailrace.copy_rows(rows, table, src_rows=ids, non_blocking=True)
    (gradient,) = torch.autograd.grad(rows.requires_grad_().square().sum(), rows)
    tailrace.copy_rows(table, rows - 0.25 * gradient, dst_rows=ids, non_blocking=True)

if device == "cuda":
    torch.cuda.synchronize()  # before the CPU reads the table

for ids in batches:
    expected[ids] *= 0.5
torch.testing.assert_close(table, expected)
print(f"took {STEPS} steps on {device}, with at most {BATCH} of {ROWS} rows there at a time")
