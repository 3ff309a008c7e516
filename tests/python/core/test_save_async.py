"""Saves in the background: their values, their order, and their failures."""

import os
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from support import MIB, assert_same, noise, run_python

import tailrace

LIMIT_FILES = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, -1))\n"


@pytest.mark.backend
@pytest.mark.parametrize("host_memory", [None, "1M"])
def test_the_file_has_the_values_of_the_call(host_memory, no_leak):
    values = noise((1500, 1001), np.int16)
    host, device, steps = values.copy(), tailrace.to_device(values), [1]
    state = {"host": host, "device": device, "turned": device.T, "steps": steps}
    saving = tailrace.save_async("a.safetensors", state, host_memory=host_memory)
    host[:] = 0
    steps.append(2)
    tailrace.copy(device, host)
    saving.wait()
    assert saving.done()
    loaded = tailrace.load("a.safetensors")
    assert loaded["steps"] == [1]
    for name, expected in ("host", values), ("device", values), ("turned", values.T):
        assert_same(loaded[name], expected)


@pytest.mark.parametrize("name", ["a.pt", "pytorch_model.bin", "last.CKPT", "best.pth.tar"])
def test_a_checkpoint_of_another_format_is_not_replaced(name):
    Path(name).write_bytes(b"PyTorch's")
    with pytest.raises(ValueError, match=r"end the name in \.safetensors"):
        tailrace.save_async(name, {"a": noise(4)})
    assert Path(name).read_bytes() == b"PyTorch's"


def test_the_order_of_torch_save_is_refused():
    with pytest.raises(TypeError, match="first argument is the file's path, not a dict"):
        tailrace.save_async({"a": noise(4)}, "a.safetensors")


def test_later_work_of_the_arrays_stream_follows_the_capture(driver):
    values = noise(MIB)
    device, stream = tailrace.to_device(values), driver.stream()
    tailrace.save_async("a.safetensors", {"a": device}).wait()
    driver.stall(stream, 0.1)
    saving = tailrace.save_async("a.safetensors", {"a": device}, stream=stream)
    tailrace.copy(device, ~values)
    saving.wait()
    assert_same(tailrace.load("a.safetensors")["a"], values)


def test_saves_to_one_name_land_in_order():
    Path("link.safetensors").symlink_to("a.safetensors")
    large = noise(8 * MIB)
    tailrace.save_async("a.safetensors", {"n": 1, "large": large})
    tailrace.save_async("link.safetensors", {"n": 2}).wait()
    assert tailrace.load("a.safetensors") == {"n": 2}
    earlier = tailrace.save_async("link.safetensors", {"n": 3, "large": large})
    tailrace.save("a.safetensors", {"n": 4})
    earlier.wait()
    assert tailrace.load("a.safetensors") == {"n": 4}


def test_a_wait_can_time_out_and_the_folder_is_that_of_the_call(monkeypatch):
    os.mkfifo("pipe")
    Path("elsewhere").mkdir()
    reading = os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)
    blocked = tailrace.save_async("pipe", {"a": noise(4 * MIB)})
    later = tailrace.save_async("a.safetensors", {"n": 1})
    monkeypatch.chdir("elsewhere")
    later.wait_for_capture(30)
    with pytest.raises(TimeoutError):
        later.wait(0.01)
    assert not later.done()
    os.set_blocking(reading, True)
    with os.fdopen(reading, "rb") as pipe:
        assert len(pipe.read()) > 4 * MIB
    blocked.wait()
    later.wait()
    assert tailrace.load("../a.safetensors") == {"n": 1}


def test_threads_may_wait_together():
    saving = tailrace.save_async("a.safetensors", {"a": noise(MIB)})
    thread = threading.Thread(target=saving.wait)
    thread.start()
    saving.wait()
    thread.join()
    assert saving.done()


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ({"path": "no/a.safetensors"}, FileNotFoundError, "no/a"),
        ({"path": "a.pt"}, ValueError, r"format.*end the name in \.safetensors"),
        ({"data": np.zeros(1)}, TypeError, "dict"),
        ({"host_memory": 0}, ValueError, "positive"),
        ({"host_memory": "1K"}, ValueError, "host_memory"),
        ({"overlap": True}, TypeError, "optimizers"),
        ({"metadata": {"tailrace.state": ""}}, ValueError, "own"),
    ],
)
def test_a_bad_call_is_refused_at_once(arguments, error, words):
    with pytest.raises(error, match=words):
        tailrace.save_async(**{"path": "a.safetensors", "data": {"n": 1}} | arguments)
    assert not list(Path().iterdir())


def test_an_exit_finishes_the_saves():
    run_python("""
        import atexit
        state = {"a": np.ones(1 << 21), "n": 1}
        tailrace.save_async("a.safetensors", state)
        if os.fork() == 0:
            sys.exit()
        assert os.wait()[1] == 0
        atexit.register(tailrace.save_async, "b.safetensors", state)
    """)
    for name in "a.safetensors", "b.safetensors":
        assert tailrace.load(name)["a"].sum() == 1 << 21


def test_each_failure_is_told_once_and_keeps_the_old_file():
    tailrace.save("waited", {"n": 1})
    program = f"""
import os, sys, time, numpy, tailrace
tailrace.save_async("small", [1]).wait()
state = {{"a": numpy.ones(1 << 20)}}
{LIMIT_FILES}
try:
    tailrace.save_async("waited", state).wait()
except OSError as error:
    print(error.filename, file=sys.stderr)
forgotten = tailrace.save_async("forgotten", state)
while not forgotten.done():
    time.sleep(0.01)
tailrace.save_async("small", [1]).wait()
print("next", file=sys.stderr)
tailrace.save_async("dropped", state)
kept = tailrace.save_async("kept", state)
"""
    done = subprocess.run([sys.executable, "-Bc", program], capture_output=True, text=True)
    lines = done.stderr.splitlines()
    for line, word in zip(lines, ["waited", "forgotten", "next", "dropped", "kept"], strict=True):
        assert word in line
    assert done.stderr.count("File too large") == 3
    assert tailrace.load("waited") == {"n": 1}
    assert sorted(path.name for path in Path().iterdir()) == ["small", "waited"]


def test_ctrl_c_before_the_thread_starts_does_not_hang_the_next_save(monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(threading.Thread, "start", interrupt)
        with pytest.raises(KeyboardInterrupt):
            tailrace.save_async("a.safetensors", {"n": 1})
    tailrace.save("a.safetensors", {"n": 2})
    assert tailrace.load("a.safetensors") == {"n": 2}
