"""PyTorch's green contexts. Each test has a process of its own, since a mistake here aborts it."""

import textwrap

import pytest
from support import ON_GPU, run_python

green_contexts = pytest.importorskip("torch.cuda.green_contexts")

pytestmark = pytest.mark.skipif(
    not (ON_GPU and green_contexts.SUPPORTED), reason="needs green contexts and a GPU"
)

START = """
import gc
import torch
from torch.cuda.green_contexts import GreenContext

torch.zeros(1, device="cuda")
arrays = [np.random.default_rng(i).integers(0, 255, 3 << 17, np.uint8) for i in range(200)]

def check(tensors):
    assert len(tensors) == len(arrays)
    assert all(np.array_equal(t.cpu().numpy(), a) for t, a in zip(tensors, arrays))
"""


def passes(program):
    return run_python(START + textwrap.dedent(program) + "print('done')") == "done"


def test_a_list_goes_to_the_device_in_one_green_context_after_another():
    assert passes("""
        for _ in range(4):
            green = GreenContext.create(16, 0)
            green.set_context()
            check(tailrace.to_device(arrays, framework="torch"))
            green.pop_context()
    """)


def test_a_background_copy_in_a_green_context_and_on_a_green_stream():
    assert passes("""
        green = GreenContext.create(16, 0)
        green.set_context()
        check(tailrace.to_device_async(arrays, framework="torch").wait())
        green.pop_context()
        with torch.cuda.stream(green.Stream()):
            check(tailrace.to_device_async(arrays, framework="torch").wait())
        check(tailrace.to_device_async(arrays, framework="torch").wait())
    """)


def test_arrays_outlive_the_context_and_trim_frees_them():
    assert passes("""
        green = GreenContext.create(16, 0)
        green.set_context()
        kept = tailrace.to_device(arrays[0])
        tailrace.to_device(arrays[1])
        tailrace.empty(1 << 20, kind="pinned")
        green.pop_context()
        del green
        gc.collect()
        assert np.array_equal(tailrace.to_host(kept), arrays[0])
        del kept
        assert tailrace.memory_stats().kept > 0
        tailrace.trim()
        assert tailrace.memory_stats().kept == 0
    """)
