"""copy_rows."""

import numpy as np
import pytest
from support import ON_DRIVER, assert_same, noise

import tailrace

pytestmark = pytest.mark.usefixtures("no_leak")

KINDS = ["pageable", "pinned", "device", "pitched"]


def placed(array, kind):
    made = tailrace.empty(array.shape, array.dtype, kind)
    tailrace.copy(made, array)
    return made


@pytest.mark.parametrize("dst_kind", KINDS)
@pytest.mark.parametrize("src_kind", KINDS)
@pytest.mark.parametrize("index_kind", ["pageable", "device"])
def test_rows_arrive_as_in_numpy(dst_kind, src_kind, index_kind):
    expected, table = noise((40, 13), np.float16), noise((90, 13), np.float16)
    dst, src = placed(expected, dst_kind), placed(table, src_kind)
    dst_rows, src_rows = np.array([3, -1, 0, 17], np.int32), np.array([-90, 5, 5, 89])
    tailrace.copy_rows(dst, src, placed(dst_rows, index_kind), placed(src_rows, index_kind))
    expected[dst_rows] = table[src_rows]
    assert_same(dst, expected)


@pytest.mark.parametrize(
    "rows",
    [
        [4, 0, -2],
        (4, 0, 8),
        range(1, 10, 4),
        np.array([9, 1, 1], np.uint8),
        np.array([9, 1, 1], np.uint64),
        np.array([9, -1, 1], ">i4"),
        np.arange(9)[::-3],
        [],
    ],
    ids=repr,
)
def test_indices_may_be_any_integers(rows):
    table = noise((10, 2, 3), np.int32)
    out = tailrace.empty((len(rows), 2, 3), np.int32, "device")
    tailrace.copy_rows(out, table, src_rows=rows)
    assert_same(out, table[list(rows)])


def test_without_indices_on_a_side_its_rows_go_in_order():
    values, expected = noise(3, np.int64), np.zeros(8, np.int64)
    dst = tailrace.to_device(expected)
    tailrace.copy_rows(dst[::2], values, tailrace.to_device(np.array([3, 9, 0, 9, 1]))[::2])
    expected[[6, 0, 2]] = values
    assert_same(dst, expected)


@pytest.mark.parametrize("kind", ["pageable", "device"])
def test_within_one_array_all_rows_are_read_first(kind):
    expected = noise((6, 100))
    cache = placed(expected, kind)
    tailrace.copy_rows(cache, cache, [0, 1, 2], [1, 2, 0])
    expected[[0, 1, 2]] = expected[[1, 2, 0]]
    assert_same(cache, expected)


@pytest.mark.parametrize("bad", [10, -11, 1 << 40, 1 << 63, 1 << 70])
@pytest.mark.parametrize("side", ["dst_rows", "src_rows"])
def test_an_index_out_of_range_is_named_and_nothing_moves(bad, side):
    before = noise((10, 8))
    dst = tailrace.to_device(before)
    rows = {"dst_rows": [0, 1], "src_rows": [0, 1], side: [-1, bad]}
    with pytest.raises(IndexError, match=f"index {bad} is out of range"):
        tailrace.copy_rows(dst, noise((10, 8)), **rows)
    assert_same(dst, before)


@pytest.mark.skipif(not ON_DRIVER, reason="needs a driver, real or simulated")
def test_a_bad_index_on_the_gpu_is_skipped_and_the_next_blocking_call_raises():
    table, expected = placed(noise((10, 64)), "pinned"), noise((3, 64))
    dst, rows = tailrace.to_device(expected), tailrace.to_device(np.array([7, 12345, -1]))
    with pytest.raises(IndexError, match="index 12345 "):
        tailrace.copy_rows(tailrace.to_device(expected), table, src_rows=rows)
    tailrace.copy_rows(dst, table, src_rows=rows, non_blocking=True)
    with pytest.raises(IndexError, match=r"earlier copy.*index 12345 "):
        tailrace.to_host(dst)
    expected[[0, 2]] = table[[7, -1]]
    assert_same(dst, expected)


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"src_rows": [1.0, 2.0]}, TypeError, "1.0, which is no integer"),
        ({"src_rows": np.array([True, False])}, TypeError, "True, which is no integer"),
        ({"src_rows": [[0, 1]]}, ValueError, "needs one dimension"),
        ({"src_rows": 1}, ValueError, "needs one dimension"),
        ({"src_rows": [0]}, ValueError, r"\(2, 4\), but src\[src_rows\] has \(1, 4\)"),
        ({"src": np.zeros((5, 3))}, ValueError, r"has \(2, 3\)"),
        ({"src": np.zeros((5, 4), "f4")}, TypeError, "float64.*float32"),
        ({"src": np.zeros((4, 5)).T}, ValueError, "each row must be dense"),
        ({"src": np.zeros((5, 4))[::-1]}, ValueError, "lie after"),
        ({"src": np.zeros(())}, ValueError, "no rows"),
        ({"dst": np.frombuffer(bytes(64)).reshape(2, 4)}, ValueError, "read-only"),
    ],
)
def test_a_wrong_call_says_why(changes, error, message):
    arguments = {"dst": np.zeros((2, 4)), "src": np.zeros((5, 4)), "src_rows": [0, 1]}
    with pytest.raises(error, match=message):
        tailrace.copy_rows(**arguments | changes)
