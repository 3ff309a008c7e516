"""`prefetch` under Lightning, with two DDP ranks on the CPU."""

import importlib.util
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

PROGRAM = """
import json, pathlib, warnings
import lightning, tailrace, torch
from torch.utils.data import DataLoader, DistributedSampler

DATA = torch.arange(16.0)


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(1))
        self.epochs = [[], []]

    def train_dataloader(self):
        return tailrace.prefetch(DataLoader(DATA, 2, sampler=DistributedSampler(DATA)))

    def training_step(self, batch):
        self.epochs[self.current_epoch] += batch.tolist()
        return (self.weight * batch).sum()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


model = Model()
trainer = lightning.Trainer(
    accelerator="cpu", devices=2, strategy="ddp", max_epochs=2, barebones=True
)
with warnings.catch_warnings(record=True) as seen:
    warnings.simplefilter("always")
    trainer.fit(model)
    warnings.warn("the ranks have trained")
    unshared = tailrace.prefetch(DataLoader(DATA, 2))
    list(unshared), list(unshared)
said = [str(warning.message) for warning in seen if "ranks " in str(warning.message)]
pathlib.Path(f"{trainer.global_rank}.json").write_text(json.dumps([model.epochs, said]))
torch.distributed.barrier()
"""


def test_each_rank_gets_its_share_or_a_warning():
    if not importlib.util.find_spec("lightning"):
        pytest.importorskip("lightning")
    Path("train.py").write_text(PROGRAM)
    variables = {"TAILRACE_BACKEND": "host", "MASTER_ADDR": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo"}
    subprocess.run(
        [sys.executable, "train.py"], env=os.environ | variables, check=True, timeout=240
    )
    (first, said_first), (second, said_second) = (
        json.loads(Path(f"{rank}.json").read_text()) for rank in (0, 1)
    )
    for epoch in 0, 1:
        assert sorted(first[epoch] + second[epoch]) == list(range(16))
    assert first[0] != first[1]  # Lightning has found the sampler, and set its epoch
    for said in said_first, said_second:
        assert said[-2] == "the ranks have trained"
        assert [text for text in said if "DistributedSampler" in text] == said[-1:]
