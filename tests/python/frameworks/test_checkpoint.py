"""Checkpoints of PyTorch's models and optimizers, on one rank and on several."""

import copy
import os
import random
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
from support import ON_GPU, ROOT

import tailrace

torch = pytest.importorskip("torch")
dcp = pytest.importorskip("torch.distributed.checkpoint")

from checkpoint_ranks import whole  # noqa: E402

from tailrace.torch import Reader, Stager, Writer  # noqa: E402

DEVICE = "cuda" if ON_GPU else "cpu"
pytestmark = pytest.mark.filterwarnings("ignore:torch.distributed is")


class Training:
    def __init__(self, width=16):
        nn = torch.nn
        layers = nn.Linear(width, width), nn.BatchNorm1d(width), nn.Linear(width, width)
        self.model = nn.Sequential(*layers).to(DEVICE)
        self.model[2].weight = self.model[0].weight
        self.optimizer = torch.optim.AdamW(self.model.parameters())
        self.batch = torch.randn(8, width, device=DEVICE)

    def step(self):
        self.model(self.batch).square().mean().backward()
        self.optimizer.step()
        return self

    def state(self):
        return {"model": self.model.state_dict(), "optimizer": self.optimizer.state_dict()}


def assert_equal(found, expected, devices=True):
    assert type(found) is type(expected)
    if isinstance(expected, torch.Tensor):
        torch.testing.assert_close(found, expected, rtol=0, atol=0, check_device=devices)
        assert found.requires_grad == expected.requires_grad
    elif isinstance(expected, dict):
        assert_equal(list(found.items()), list(expected.items()), devices)
        assert getattr(found, "_metadata", None) == getattr(expected, "_metadata", None)
    elif isinstance(expected, list | tuple):
        for pair in zip(found, expected, strict=True):
            assert_equal(*pair, devices)
    else:
        assert found == expected


def odd_tensors():
    base = torch.randn(6, 5, 4, 3, device=DEVICE)
    return {
        "channels_last": base.contiguous(memory_format=torch.channels_last),
        "view": base[1:, ::2],
        "same_size": [base.to(torch.bfloat16), base.to(torch.float16), (base * 2).half()],
        "scalar": torch.tensor(3),
        "empty": base[:0],
        "mask": base > 0,
        "conjugate": torch.randn(3, dtype=torch.complex64).conj(),
        "step": 12,
    }


def zeroed(state):
    if isinstance(state, dict | list):
        return torch.utils._pytree.tree_map(zeroed, state)
    return (
        torch.zeros(state.shape, dtype=state.dtype, device=state.device)
        if torch.is_tensor(state)
        else 0
    )


def test_a_state_comes_back_with_its_types_ties_and_places():
    safetensors = pytest.importorskip("safetensors.torch")
    training = Training().step()
    weight = training.model[0].weight
    state = training.state() | {
        "random": torch.get_rng_state(),
        "others": [weight, weight.shape, weight.dtype, weight.device, odd_tensors()],
    }
    tailrace.save("a.safetensors", state)
    for framework in None, "torch":
        loaded = tailrace.load("a.safetensors", framework)
        assert_equal(loaded, state)
        assert loaded["model"]["0.weight"] is loaded["model"]["2.weight"]
        assert loaded["others"][0].data_ptr() == loaded["model"]["0.weight"].data_ptr()
    assert tailrace.load("a.safetensors", device="cpu")["model"]["0.bias"].device.type == "cpu"
    plain = safetensors.load_file("a.safetensors", DEVICE)
    assert torch.equal(plain["model.0.weight"], weight)
    assert "model.2.weight" not in plain


def test_the_version_of_pytorch_comes_back_as_a_string():
    tailrace.save("a.safetensors", {"version": torch.__version__})
    assert_equal(tailrace.load("a.safetensors"), {"version": str(torch.__version__)})


@pytest.mark.parametrize("has_stepped", [False, True])
def test_out_resumes_a_live_model_and_optimizer(has_stepped):
    saved, live = Training().step().step(), Training()
    tailrace.save("a.safetensors", saved.state())
    state = tailrace.load("a.safetensors", out=(live.step() if has_stepped else live).state())
    live.optimizer.load_state_dict(state["optimizer"])
    assert_equal(live.state(), saved.state())


@pytest.mark.parametrize("host_memory", [None, "4M"])
@pytest.mark.parametrize("overlaps", [False, True])
def test_training_goes_on_beside_a_save(overlaps, host_memory):
    training = Training(1024).step()
    options = {"overlap": training.optimizer if overlaps else None, "host_memory": host_memory}
    with torch.cuda.stream(torch.cuda.Stream() if ON_GPU else None):
        if ON_GPU:
            torch.cuda.synchronize()
        for _ in range(3):
            expected = copy.deepcopy(training.state())
            saving = tailrace.save_async("a.safetensors", training.state(), **options)
            training.step().step()
            saving.wait()
            assert_equal(tailrace.load("a.safetensors"), expected)
    assert len(training.optimizer._optimizer_step_pre_hooks) == overlaps


@pytest.mark.parametrize("writer", [Writer, dcp.FileSystemWriter])
@pytest.mark.parametrize("reader", [Reader, dcp.FileSystemReader])
def test_each_reader_reads_each_writer(writer, reader):
    state = odd_tensors()
    dcp.save(state, storage_writer=writer("new/folder"))
    found = zeroed(state)
    dcp.load(found, storage_reader=reader("new/folder"))
    assert_equal(found, state)


@pytest.mark.parametrize("writer", [Writer, dcp.FileSystemWriter])
def test_the_reader_moves_the_tensors_itself_and_casts(writer, monkeypatch):
    state = {name: t for name, t in odd_tensors().items() if name in ("channels_last", "view")}
    dcp.save(state, storage_writer=writer("a"))
    left = []
    stock = dcp.FileSystemReader.read_data

    def note(self, plan, planner):
        left.extend(plan.items)
        return stock(self, plan, planner)

    monkeypatch.setattr(dcp.FileSystemReader, "read_data", note)
    found = zeroed(state) | {"view": zeroed(state["view"]).double()}
    dcp.load(found, storage_reader=Reader("a"))
    assert_equal(found, state | {"view": state["view"].double()})
    assert left == []


def test_a_file_that_is_cut_short_is_an_error():
    state = {name: torch.randn(10000) for name in "ab"}
    dcp.save(state, storage_writer=Writer("a"))
    [file] = Path("a").glob("*.distcp")
    os.truncate(file, 60000)
    with pytest.raises(dcp.CheckpointException, match=file.name):
        dcp.load(state, storage_reader=Reader("a"))


def test_a_new_checkpoint_takes_the_place_of_the_old_one():
    stager, state = Stager(), {"w": torch.zeros(1000, device=DEVICE)}
    dcp.save(state, storage_writer=dcp.FileSystemWriter("a"))
    for _ in range(3):
        future = dcp.async_save(state, storage_writer=Writer("a"), async_stager=stager)
        state["w"] += 1
        future.result()
    dcp.load(state, checkpoint_id="a")
    assert state["w"].unique().tolist() == [2]
    assert len(list(Path("a").iterdir())) == 2


@pytest.mark.parametrize("step", ["write_data", "finish"])
def test_a_save_that_is_overtaken_leaves_the_later_checkpoint(step, monkeypatch):
    writer = Writer("folder")
    take_step = getattr(writer, step)

    def after_a_later_save(*args, **kwargs):
        dcp.save({"step": torch.tensor(2)}, storage_writer=Writer("folder"))
        return take_step(*args, **kwargs)

    monkeypatch.setattr(writer, step, after_a_later_save)
    with pytest.raises(dcp.CheckpointException, match="overtaken"):
        dcp.save({"step": torch.tensor(1)}, storage_writer=writer)
    state = {"step": torch.tensor(0)}
    dcp.load(state, storage_reader=Reader("folder"))
    assert state["step"] == 2


def test_the_stager_reuses_only_memory_that_is_free():
    stager, state = Stager(), Training().step().state() | odd_tensors()
    expected = copy.deepcopy(state)
    first = stager.stage(state)
    state["view"].zero_()
    second = stager.stage(state)
    assert_equal(dict(first), expected, devices=False)
    assert_equal(dict(second), state, devices=False)
    address = first["view"].data_ptr()
    del first
    assert stager.stage(state)["view"].data_ptr() == address


def test_past_its_budget_the_stager_waits():
    stager, state = Stager("6M"), {"w": torch.randn(1 << 20, device=DEVICE)}
    held = [stager.stage(state)]
    address = held[0]["w"].data_ptr()
    threading.Timer(0.2, held.clear).start()
    assert stager.stage(state)["w"].data_ptr() == address


def torchrun(ranks, what):
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    command = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={ranks}"]
    command += ["--master-addr=127.0.0.1", f"--master-port={port}"]
    command += [Path(__file__).with_name("checkpoint_ranks.py"), what]
    subprocess.run(command, env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"}, check=True, timeout=200)


@pytest.mark.skipif(ON_GPU, reason="its ranks use only the CPU")
def test_two_ranks_save_and_one_or_three_load():
    torchrun(2, "save")
    found = zeroed(whole())
    dcp.load(found, storage_reader=Reader("ours"))
    assert_equal(found, whole())
    torchrun(3, "load")


def test_the_example_ends_on_the_same_loss_after_it_is_killed():
    def start(path):
        command = [sys.executable, ROOT / "examples" / "resume_training.py", path, "300"]
        variables = os.environ | {"OMP_NUM_THREADS": "1"}
        return subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, text=True)

    with start("calm") as calm, start("killed") as killed:
        for _ in range(random.randint(2, 10)):
            last = killed.stdout.readline()
        time.sleep(random.uniform(0, 0.02))
        killed.kill()
        assert killed.wait() == -9
        resumed = start("killed").communicate(timeout=200)[0].splitlines()
        expected = calm.communicate(timeout=200)[0].splitlines()
    assert int(last.split()[1]) <= int(resumed[0].split()[3]) < 290
    assert resumed[-1] == expected[-1]
    assert resumed[-1].startswith("loss 0x")
