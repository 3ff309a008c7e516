"""What is read ahead for a caller that takes arrays one at a time, and what is held meanwhile."""

import random
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import MIB

from tailrace._read_ahead import LARGEST_BATCH, SMALLEST_BATCH, ReadAhead


class Array:
    def __init__(self, key):
        self.key, self.filled = key, False


class Source:
    def __init__(self, sizes, cannot_make=None, cannot_fill=None):
        self.sizes = dict(enumerate(sizes))
        self.cannot_make, self.cannot_fill = cannot_make, cannot_fill
        self.batches, self.alive = [], weakref.WeakSet()
        self.ahead = ReadAhead(self.sizes, self.prepare)

    def prepare(self, keys):
        if self.cannot_make in keys:
            raise MemoryError
        self.batches.append(keys)
        arrays = [Array(key) for key in keys]
        self.alive.update(arrays)

        def fill():
            if self.cannot_fill in keys:
                raise OSError
            for array in arrays:
                array.filled = True

        return arrays, fill

    def take(self, key):
        array = self.ahead.take(key)
        assert (array.key, array.filled) == (key, True)
        return array

    def bytes_read(self):
        return sum(self.sizes[key] for batch in self.batches for key in batch)


def test_a_loop_reads_each_array_once_in_few_batches_of_bounded_size(no_leak):
    source = Source([MIB] * 1000 + [LARGEST_BATCH + 1, 100 * MIB] + [MIB] * 1000)
    for key in source.sizes:
        source.take(key)
        assert len(source.alive) * MIB <= 3 * LARGEST_BATCH
    source.ahead.close()
    assert source.bytes_read() == sum(source.sizes.values())
    assert len(source.batches) < 20


@pytest.mark.parametrize(("key", "waste"), [(0, SMALLEST_BATCH), (500, 0)])
def test_taking_one_array_wastes_little(key, waste):
    source = Source([MIB] * 1000)
    source.take(key)
    source.ahead.close()
    assert source.bytes_read() <= MIB + waste
    assert not source.alive


def test_a_loop_that_skips_some_is_still_read_ahead():
    source = Source([MIB] * 4000)
    for key in source.sizes:
        if key % 10 and not 1000 < key < 3000:
            source.take(key)
    assert len(source.batches) < 40


@pytest.mark.parametrize("seed", range(4))
def test_any_order_from_many_threads_gives_each_taker_its_own(seed):
    choose = random.Random(seed)
    source = Source([choose.choice([0, 1, 30, 300]) * MIB for _ in range(200)])
    keys = [k for _ in range(50) for k in range(choose.randrange(200), 200)[: choose.randrange(20)]]
    with ThreadPoolExecutor(4) as threads:
        assert len(set(threads.map(source.take, keys))) == len(keys)


@pytest.mark.parametrize(("fault", "error"), [("make", MemoryError), ("fill", OSError)])
def test_an_error_reaches_only_the_array_that_it_concerns(fault, error):
    source = Source([MIB] * 100, **{f"cannot_{fault}": 40})
    for key in source.sizes:
        if key == 40:
            with pytest.raises(error):
                source.take(key)
        else:
            source.take(key)
