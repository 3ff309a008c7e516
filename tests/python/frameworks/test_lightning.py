"""Feeding under Lightning and accelerate, with two ranks on the CPU."""

import importlib.util
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import tailrace

PROGRAM = """
import importlib.util, json, pathlib, warnings
import lightning, tailrace.torch, torch
from tailrace._small_fields import FieldUploader
from torch.utils.data import DataLoader, DistributedSampler

DATA = torch.arange(16.0)
uploaded, upload = [], FieldUploader.upload


def recorded(*arguments):
    uploaded.extend(tensors := upload(*arguments))
    return tensors


FieldUploader.upload = recorded


class Model(lightning.LightningModule):
    def __init__(self, make_loader):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(1))
        self.make_loader = make_loader
        self.epochs = [[], []]

    def train_dataloader(self):
        return self.make_loader()

    def training_step(self, batch):
        if any(batch is tensor for tensor in uploaded):
            self.epochs[self.current_epoch] += batch.tolist()
        return (self.weight * batch).sum()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


def fit(make_loader):
    trainer = lightning.Trainer(
        accelerator="cpu", devices=2, strategy="ddp", max_epochs=2, barebones=True
    )
    trainer.fit(model := Model(make_loader))
    loader = trainer.train_dataloader
    return {"epochs": model.epochs, "device": getattr(loader, "device", None)}


def ours(**options):
    return tailrace.torch.DataLoader(DATA, 2, shuffle=True, device=0, **options)


with warnings.catch_warnings(record=True) as seen:
    warnings.simplefilter("always")
    made_before = ours(num_workers=1, persistent_workers=True)
    found = {
        "prefetch": fit(
            lambda: tailrace.prefetch(DataLoader(DATA, 2, sampler=DistributedSampler(DATA)))
        ),
        "made in the hook": fit(ours),
        "made before": fit(lambda: made_before),
    }
    warnings.warn("the ranks have trained")
    unshared = tailrace.prefetch(DataLoader(DATA, 2))
    list(unshared), list(unshared)
found["said"] = [str(warning.message) for warning in seen if "ranks " in str(warning.message)]
if importlib.util.find_spec("accelerate"):
    import accelerate

    prepared = accelerate.Accelerator(cpu=True).prepare(ours(num_workers=1))
    found["accelerate"] = torch.cat(list(prepared)).tolist()
pathlib.Path(f"{torch.distributed.get_rank()}.json").write_text(json.dumps(found))
torch.distributed.barrier()
"""


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    """What each rank saw. An epoch has only the batches that Tailrace moved."""
    if not importlib.util.find_spec("lightning"):
        pytest.importorskip("lightning")
    folder = tmp_path_factory.mktemp("ranks")
    (folder / "train.py").write_text(PROGRAM)
    variables = {"TAILRACE_BACKEND": "host", "MASTER_ADDR": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo"}
    variables["PYTHONPATH"] = str(Path(tailrace.__file__).absolute().parents[1])
    subprocess.run(
        [sys.executable, "train.py"],
        cwd=folder,
        env=os.environ | variables,
        check=True,
        timeout=240,
    )
    return [json.loads((folder / f"{rank}.json").read_text()) for rank in (0, 1)]


def assert_shared_out(first, second):
    assert (len(first), sorted(first + second)) == (8, list(range(16)))


@pytest.mark.parametrize("way", ["prefetch", "made in the hook", "made before"])
def test_each_rank_gets_its_share(ranks, way):
    first, second = (rank[way]["epochs"] for rank in ranks)
    for epoch in 0, 1:
        assert_shared_out(first[epoch], second[epoch])
    assert first[0] != first[1]  # Lightning has found the sampler, and set its epoch
    assert ranks[1][way]["device"] == (None if way == "prefetch" else 0)


def test_prefetch_warns_once_of_a_loader_that_is_not_shared_out(ranks):
    for said in (rank["said"] for rank in ranks):
        assert said[-2] == "the ranks have trained"
        assert [text for text in said if "DistributedSampler" in text] == said[-1:]


def test_accelerate_shares_the_loader_out(ranks):
    if "accelerate" not in ranks[0]:
        pytest.skip("needs accelerate")
    assert_shared_out(*(rank["accelerate"] for rank in ranks))
