"""Shares one checkpoint out over the ranks: each reads only its own layers, onto its own GPU.

torchrun --nproc-per-node 2 share_over_ranks.py model.safetensors

Ranks on one host share its cores and its pinned memory, with no setting.
"""

# mypy: disable-error-code="import-not-found"

import os
import re
import sys

import torch
import torch.distributed as dist

import tailrace

dist.init_process_group("gloo")
rank, ranks = dist.get_rank(), dist.get_world_size()
gpu = int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count() if tailrace.has_gpu() else 0


def is_mine(name: str) -> bool:
    """Layers go to the ranks in turn, and what belongs to no layer goes to the first."""
    layer = re.search(r"\.(\d+)\.", name)
    return bool((int(layer[1]) if layer else 0) % ranks == rank)


tensors = tailrace.load(sys.argv[1], framework="torch", keys=is_mine, device=gpu)

shares = [""] * ranks
size = sum(tensor.nbytes for tensor in tensors.values())
dist.all_gather_object(shares, f"rank {rank}: {len(tensors)} tensors, {size} bytes")
if rank == 0:
    print(*shares, sep="\n")
dist.destroy_process_group()
