"""Loading, saving and mapping through a FIFO, and the signals that come meanwhile."""

import io
import os
import threading
from pathlib import Path

import numpy as np
import pytest
from support import assert_same, numbers, run_python

import tailrace


def fifo_with(data):
    os.mkfifo("pipe")
    threading.Thread(target=Path("pipe").absolute().write_bytes, args=(data,), daemon=True).start()
    return "pipe"


@pytest.mark.parametrize("order", ["C", "F"])
def test_map_reads_a_pipe(order):
    np.save(saved := io.BytesIO(), np.asarray(source := numbers((900, 3)), ">f4", order))
    assert_same(tailrace.map(lambda x: x, fifo_with(saved.getvalue()), chunk_rows=200), source)


def test_a_pipe_fills_strided_and_tied_destinations():
    a, d = numbers(4), numbers(4)
    tailrace.save("m.safetensors", saved := {"a": a, "b": a + 1, "c": a + 2, "d": d, "e": d})
    tied = np.zeros(4, "f4")
    out = {"a": tied.copy(), "b": np.zeros(8, "f4")[::2], "c": tied.copy(), "d": tied, "e": tied}
    tailrace.load(fifo_with(Path("m.safetensors").read_bytes()), out=out)
    for name, expected in saved.items():
        assert_same(out[name], expected)


HALF_A_FILE = 'os.write(os.open("pipe", os.O_RDWR), open("a.npy", "rb").read()[:4000]); '


@pytest.mark.parametrize(
    "call",
    [
        'tailrace.load("pipe")',
        'os.dup2(os.pipe()[0], 0); tailrace.load("/dev/stdin")',
        'tailrace.save("pipe", np.ones(3))',
        'tailrace.map(lambda x: x, "pipe")',
        'tailrace.map(lambda x: x, np.ones(3), "pipe")',
        'os.open("pipe", os.O_RDWR); tailrace.map(lambda x: x, np.ones(1 << 17), "pipe")',
        HALF_A_FILE + 'tailrace.load("pipe")',
        HALF_A_FILE + 'tailrace.map(lambda x: x, "pipe")',
        HALF_A_FILE + 'tailrace.map(lambda x: x, "pipe", chunk_rows=100)',
    ],
)
def test_ctrl_c_ends_a_wait_for_a_pipe(call):
    os.mkfifo("pipe")
    np.save("a.npy", np.ones(1000))
    program = f"""
        tailrace.has_gpu()
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        try:
            signal.setitimer(signal.ITIMER_REAL, 0.2)
            {call}
        except KeyboardInterrupt:
            print("interrupted")
    """
    assert run_python(program) == "interrupted"


@pytest.mark.parametrize("call", ['tailrace.load("pipe")', 'tailrace.map(lambda x: x, "pipe")'])
def test_a_handled_signal_fails_nothing(call):
    os.mkfifo("pipe")
    np.save("a.npy", np.arange(1000))
    program = f"""
        data, pipe = open("a.npy", "rb").read(), os.open("pipe", os.O_RDWR)
        parts = [data[4000:], data[50:4000], data[:50]]
        signal.signal(signal.SIGALRM, lambda *_: parts and os.write(pipe, parts.pop()))
        signal.setitimer(signal.ITIMER_REAL, 0.05, 0.05)
        print(tailrace.to_host({call}).sum())
        signal.setitimer(signal.ITIMER_REAL, 0)
    """
    assert run_python(program) == "499500"
