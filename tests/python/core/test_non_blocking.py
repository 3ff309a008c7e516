"""Copies that are only enqueued."""

import gc
import weakref

import numpy as np
import pytest
from support import assert_same, noise

import tailrace

pytestmark = pytest.mark.usefixtures("no_leak")


def pinned(array):
    return tailrace.to_host(array, kind="pinned")


@pytest.mark.parametrize("call", ["copy", "list", "rows", "packed"])
def test_the_call_returns_while_the_stream_is_held_and_keeps_its_source(driver, call):
    data, stream = noise((32, 1024), np.float32), driver.stream()
    dst = tailrace.to_device(np.zeros_like(data))

    def enqueue(source):
        if call == "rows":
            tailrace.copy_rows(dst, source, src_rows=range(32), non_blocking=True, stream=stream)
        elif call == "list":
            order = np.random.default_rng(1).permutation(32)
            dsts, srcs = [dst[i] for i in order], [source[i] for i in order]
            tailrace.copy(dsts, srcs, stream=stream, non_blocking=True)
        else:
            tailrace.copy(dst, source, stream=stream, non_blocking=True)

    make = tailrace.pack if call == "packed" else pinned
    enqueue(make(np.zeros_like(data)))  # loading a kernel waits for the GPU
    tailrace.to_host(dst)
    before = tailrace.memory_stats("pinned").used
    source = make(data)
    with_source = tailrace.memory_stats("pinned").used
    with driver.held_shut(stream):
        enqueue(source)
        del source
        gc.collect()
        assert driver.is_busy(stream)
        assert tailrace.memory_stats("pinned").used >= with_source
    assert tailrace.memory_stats("pinned").used == before
    assert_same(dst, data)


def test_a_later_call_follows_the_stream_that_fills_an_array(driver):
    data, stream = noise(5000), driver.stream()
    source = pinned(data)
    driver.stall(stream, 0.05)
    assert_same(tailrace.to_device(source, stream=stream, non_blocking=True), data)


def test_a_download_keeps_its_source_until_it_is_done(driver):
    data, stream = noise(5000), driver.stream()
    source, dst = tailrace.to_device(data), pinned(np.zeros_like(data))
    alive = weakref.ref(source)
    with driver.held_shut(stream):
        tailrace.copy(dst, source, stream=stream, non_blocking=True)
        del source
        tailrace.memory_stats()
        assert alive() is not None
        assert not dst.any()
    assert_same(dst, data)
    tailrace.memory_stats()
    assert alive() is None


def test_ordinary_memory_is_consumed_or_filled_on_return():
    data = noise(1 << 20)
    source, back = data.copy(), np.zeros_like(data)
    on_device = tailrace.to_device(source, non_blocking=True)
    source[:] = 0
    tailrace.copy(back, on_device, non_blocking=True)
    assert_same(back, data)


@pytest.mark.parametrize("up", [True, False])
def test_lists_of_pinned_blocks_arrive_whether_or_not_they_are_neighbours(up):
    data, expected = noise((700, 256)), noise((700, 256))
    dst, src = (
        (tailrace.to_device(expected), pinned(data))
        if up
        else (pinned(expected), tailrace.to_device(data))
    )
    rng = np.random.default_rng(2)
    to = [*range(50), *range(60, 70), *(100 + rng.permutation(600)[:500])]
    source = [*range(5, 55), *range(200, 220, 2), *rng.integers(0, 700, 500)]
    tailrace.copy([dst[i] for i in to], [src[i] for i in source])
    expected[to] = data[source]
    assert_same(dst, expected)
