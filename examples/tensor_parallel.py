"""Runs a Llama's first MLP over several ranks, each of which reads only its slice of the weights.

torchrun --nproc-per-node 2 tensor_parallel.py model.safetensors

The path may also be a sharded checkpoint's folder. With a GPU for each rank, NCCL is the faster
choice of back end; Gloo also runs where the ranks share a GPU, or have none.
"""

import os
import sys

import numpy as np
import torch
import torch.distributed as dist

import tailrace

dist.init_process_group("gloo")
rank, ranks = dist.get_rank(), dist.get_world_size()
gpu = int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count() if tailrace.has_gpu() else 0
path = sys.argv[1]
GATE, UP, DOWN = NAMES = [f"model.layers.0.mlp.{n}_proj.weight" for n in ("gate", "up", "down")]


def my_slice(name: str, shape: tuple[int, ...]) -> object:
    """Rows of the first two matrices, and columns of the last. They need not divide evenly."""
    extent = shape[1] if name == DOWN else shape[0]
    mine = slice(extent * rank // ranks, extent * (rank + 1) // ranks)
    return np.s_[:, mine] if name == DOWN else np.s_[mine, ...]


def mlp(weights: dict[str, torch.Tensor], x: torch.Tensor) -> torch.Tensor:
    return (torch.nn.functional.silu(x @ weights[GATE].T) * (x @ weights[UP].T)) @ weights[DOWN].T


mine = tailrace.load(path, "torch", keys=NAMES, slices=my_slice, dtype="float32", device=gpu)

torch.manual_seed(0)  # every rank has the same input
x = torch.randn(4, mine[GATE].shape[1]).to(mine[GATE].device)
y = mlp(mine, x)
dist.all_reduce(y)

shapes = [None] * ranks
dist.all_gather_object(shapes, [tuple(mine[name].shape) for name in NAMES])
if rank == 0:
    whole = tailrace.load(path, "torch", keys=NAMES, dtype="float32", device=gpu)
    torch.testing.assert_close(y, mlp(whole, x), rtol=1e-3, atol=1e-3)
    for number, theirs in enumerate(shapes):
        print(f"rank {number} read {theirs}")
    print(f"their sum on {y.device.type} is what the whole weights give")
dist.destroy_process_group()
