import itertools
import threading
import time

import numpy as np
import pytest
from support import assert_same, noise

import tailrace


@pytest.mark.backend
def test_nested_batches_arrive_in_order(no_leak):
    batches = [
        {"x": (noise((4, 3), "f4"), i), "names": ["a", b"b", np.str_("c")]} for i in range(9)
    ]
    fed = tailrace.prefetch(batches)
    assert len(fed) == 9
    for _epoch in range(2):
        for found, expected in zip(fed, batches, strict=True):
            assert found["x"][0].kind == "device"
            assert_same(found["x"][0], expected["x"][0])
            assert (found["x"][1], found["names"]) == (expected["x"][1], ["a", b"b", "c"])


def test_a_producer_may_reuse_its_buffer():
    def reusing():
        buffer = np.empty(1000, "i4")
        for buffer[:] in range(20):
            yield buffer

    for i, batch in enumerate(list(tailrace.prefetch(reusing(), depth=4))):
        assert_same(batch, np.full(1000, i, "i4"))


@pytest.mark.parametrize("depth", [1, 3])
def test_it_runs_ahead_by_its_depth_and_no_further(no_leak, depth):
    taken = threading.Semaphore(0)
    fed = tailrace.prefetch((taken.release() or noise(4) for _ in itertools.count()), depth)
    next(fed)
    assert all(taken.acquire(timeout=30) for _ in range(1 + depth))
    assert not taken.acquire(timeout=0.05)
    fed.close()


def test_leaving_early_stops_it_and_ends_the_generator(no_leak):
    ended = threading.Event()

    def endless():
        try:
            while True:
                yield noise(1000)
        finally:
            ended.set()

    for _batch in tailrace.prefetch(endless()):
        break
    assert ended.wait(30)


def test_an_iterator_goes_on_where_it_was_left():
    fed = tailrace.prefetch(iter(range(6)))
    assert list(itertools.islice(fed, 2)) == [0, 1]
    assert list(fed) == [2, 3, 4, 5]
    assert list(fed) == []


def test_a_loop_over_a_list_starts_anew_after_a_look_at_its_first_batch():
    fed = tailrace.prefetch([0, 1, 2])
    assert (next(fed), next(iter(fed))) == (0, 0)
    assert list(fed) == [0, 1, 2]


def test_leaving_does_not_wait_for_an_iterable_that_blocks(no_leak):
    freed = threading.Event()
    fed = tailrace.prefetch(i == 0 or freed.wait(60) for i in range(2))
    next(fed)
    start = time.monotonic()
    fed.close()
    assert time.monotonic() - start < 30
    freed.set()


@pytest.mark.parametrize("error", [OSError, KeyboardInterrupt])
def test_the_iterables_exception_follows_the_batches_before_it(no_leak, error):
    def failing():
        yield from (noise(4), noise(4))
        raise error("disk")

    fed = tailrace.prefetch(failing(), depth=5)
    assert [next(fed).shape, next(fed).shape] == [(4,), (4,)]
    with pytest.raises(error, match="disk"):
        next(fed)


def test_a_bad_batch_is_refused(no_leak):
    with pytest.raises(TypeError, match="Python objects"):
        list(tailrace.prefetch([{"x": np.zeros(2, object)}]))


def test_bad_arguments_are_refused_at_once():
    with pytest.raises(ValueError, match="depth"):
        tailrace.prefetch([], depth=0)
    with pytest.raises(TypeError, match="not iterable"):
        tailrace.prefetch(5)


def test_batches_travel_while_the_default_stream_is_busy(driver):
    sources = [noise(1000) for _ in range(3)]
    list(tailrace.prefetch(sources))  # so that the pool has their memory
    driver.call("cuCtxSynchronize")
    with driver.held_shut(0):
        start = time.monotonic()
        batches = list(tailrace.prefetch(sources))
        assert time.monotonic() - start < 9
    assert_same(batches[2], sources[2])


def test_the_iterables_attributes_are_passed_on():
    class Loader(list):
        sampler = "mine"

    fed = tailrace.prefetch(Loader())
    assert fed.sampler == "mine"
    assert not hasattr(fed, "dataset")


class Size(tuple):
    def __new__(cls, width, height):
        return super().__new__(cls, (width, height))


def test_a_tuples_subclass_is_kept_whatever_its_constructor_takes():
    plain, data = Size(3, [4]), noise(4)
    ((same, moved),) = tailrace.prefetch([(plain, Size(data, 5))])
    assert same is plain
    assert (type(moved), moved[0].kind, moved[1]) == (Size, "device", 5)
    assert_same(moved[0], data)


def test_a_to_that_takes_no_device_gives_one_warning():
    class Length:
        def to(self, unit):
            raise ValueError(f"{unit} is no unit")

    batches = [Length(), Length()]
    with pytest.warns(RuntimeWarning, match="is no unit") as seen:
        assert list(tailrace.prefetch(batches)) == batches
    assert len(seen) == 1
