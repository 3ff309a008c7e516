"""The examples that load models."""

import runpy
import socket

import pytest
from hub_models import on_the_hub
from support import ON_GPU, ROOT
from test_examples import run

import tailrace

torch = pytest.importorskip("torch")

DEVICE = "cuda" if ON_GPU else "cpu"


@pytest.mark.filterwarnings("error:Tailrace leaves")
def test_load_model(monkeypatch, capsys):
    pytest.importorskip("transformers")
    on_the_hub("HuggingFaceTB/SmolLM2-135M-Instruct")
    monkeypatch.setattr("sys.argv", ["load_model.py"])
    runpy.run_path(str(ROOT / "examples" / "load_model.py"))
    printed = capsys.readouterr().out
    assert f"134,515,008 parameters onto {DEVICE}" in printed
    assert "The capital of France is Paris" in printed


def test_tensor_parallel_over_two_ranks(tmp_path):
    shapes = {"gate": (33, 16), "up": (33, 16), "down": (16, 33)}
    weights = {f"model.layers.0.mlp.{n}_proj.weight": torch.randn(s) for n, s in shapes.items()}
    weights["model.norm.weight"] = torch.ones(16)
    tailrace.save(tmp_path / "model.safetensors", {n: t.bfloat16() for n, t in weights.items()})
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    torchrun = ["-m", "torch.distributed.run", "--nproc-per-node=2"]
    torchrun += ["--master-addr=127.0.0.1", f"--master-port={port}"]
    example = ROOT / "examples" / "tensor_parallel.py"
    assert run(*torchrun, example, tmp_path, GLOO_SOCKET_IFNAME="lo").splitlines() == [
        "rank 0 read [(16, 16), (16, 16), (16, 16)]",
        "rank 1 read [(17, 16), (17, 16), (16, 17)]",
        f"their sum on {DEVICE} is what the whole weights give",
    ]
