"""Each example checks its own result, and fails if that is wrong."""

import importlib.util
import os
import socket
import subprocess
import sys

import pytest
from support import ON_GPU, ROOT, noise

import tailrace

needs_torch = pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs PyTorch")


def run(*arguments, **variables):
    command = [sys.executable, "-B", *arguments]
    done = subprocess.run(
        command, env=os.environ | variables, capture_output=True, text=True, timeout=200
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@needs_torch
@pytest.mark.parametrize("name", ["embedding_table", "feed_training"])
def test_with_torch(name):
    assert ("cuda" if ON_GPU else "cpu") in run(ROOT / "examples" / f"{name}.py")


@pytest.mark.skipif(ON_GPU and not importlib.util.find_spec("cupy"), reason="needs CuPy")
def test_map_large_array():
    assert "lengths" in run(ROOT / "examples" / "map_large_array.py", "100000")


@needs_torch
def test_share_over_two_ranks():
    tailrace.save("model.safetensors", {f"layers.{i // 2}.{i}": noise(1000) for i in range(10)})
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    torchrun = ["-m", "torch.distributed.run", "--nproc-per-node=2"]
    torchrun += ["--master-addr=127.0.0.1", f"--master-port={port}"]
    example = ROOT / "examples" / "share_over_ranks.py"
    printed = run(*torchrun, example, "model.safetensors", GLOO_SOCKET_IFNAME="lo")
    assert printed.splitlines() == [
        "rank 0: 6 tensors, 6000 bytes",
        "rank 1: 4 tensors, 4000 bytes",
    ]
