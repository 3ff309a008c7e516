"""Under torchrun: saves sharded tensors with `save`, or else loads and checks them."""

import os
import sys

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Replicate, Shard, distribute_tensor

from tailrace.torch import Reader, Stager, Writer

PLACEMENTS = {"rows": Shard(0), "columns": Shard(1), "few": Shard(0), "everywhere": Replicate()}


def whole():
    generator = torch.Generator().manual_seed(1)
    return {
        name: torch.randn(1 if name == "few" else 101, 37, generator=generator)
        for name in PLACEMENTS
    }


class FailsOnOneRank(dcp.DefaultSavePlanner):
    def resolve_data(self, item):
        if dist.get_rank() == 1:
            raise OSError("this rank's disk is full")
        return super().resolve_data(item)


def save(state):
    dcp.save(state | {"step": 7}, storage_writer=dcp.FileSystemWriter("stock"))
    future = dcp.async_save(
        state | {"step": 7}, storage_writer=Writer("ours"), async_stager=Stager()
    )
    for tensor in state.values():
        tensor.to_local().zero_()
    future.result()
    try:
        dcp.save(state | {"step": 8}, storage_writer=Writer("ours"), planner=FailsOnOneRank())
    except dcp.CheckpointException:
        return
    raise AssertionError("the save did not fail")


def load(state):
    for reader in Reader("ours"), Reader("stock"), dcp.FileSystemReader("ours"):
        found = {name: torch.zeros_like(tensor) for name, tensor in state.items()} | {"step": 0}
        dcp.load(found, storage_reader=reader)
        assert found["step"] == 7
        assert all(torch.equal(found[name].to_local(), state[name].to_local()) for name in state)


if __name__ == "__main__":
    dist.init_process_group("gloo")
    mesh = init_device_mesh("cpu", (int(os.environ["WORLD_SIZE"]),))
    sharded = {name: distribute_tensor(t, mesh, [PLACEMENTS[name]]) for name, t in whole().items()}
    (save if sys.argv[1] == "save" else load)(sharded)
    dist.barrier()
    dist.destroy_process_group()
