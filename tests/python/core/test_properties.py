"""Against NumPy, over shapes, strides and dtypes."""

import numpy as np
import pytest
from support import assert_same, noise, raw

import tailrace

hypothesis = pytest.importorskip("hypothesis")
st = pytest.importorskip("hypothesis.strategies")
arrays = pytest.importorskip("hypothesis.extra.numpy")
given = hypothesis.given

dtypes = st.one_of(
    arrays.scalar_dtypes(),
    arrays.byte_string_dtypes(),
    arrays.unicode_string_dtypes(),
    st.sampled_from(["u1,>f8", "V3", "V600"]).map(np.dtype),
)
shapes = st.one_of(
    arrays.array_shapes(min_dims=1, max_dims=4, min_side=2, max_side=6),
    arrays.array_shapes(min_dims=0, max_dims=2, min_side=0, max_side=70),
)
kinds = st.sampled_from(["pageable", "pinned", "device", "pitched", "mapped"])


@st.composite
def windows(draw, shape):
    """A larger shape, and the slices and the transposition that cut `shape` from it."""
    order = draw(st.permutations(range(len(shape))))
    whole, slices = [], []
    for axis in np.argsort(order):
        step = draw(st.sampled_from([1, 1, -1, 2, -3]))
        before, after = draw(st.integers(0, 2)), draw(st.integers(0, 2))
        whole.append(before + shape[axis] * abs(step) + after)
        slices.append((slice(before, before + shape[axis] * abs(step)), slice(None, None, step)))
    return tuple(whole), slices, order


def cut(array, window):
    _, slices, order = window
    for part in 0, 1:
        array = array[(*(pair[part] for pair in slices), ...)]
    return array.transpose(order)


def placed(array, kind):
    there = tailrace.empty(array.shape, array.dtype, kind)
    tailrace.copy(there, array)
    return there


@given(shapes, dtypes, kinds, kinds, st.data())
def test_copy_writes_the_view_and_none_of_its_neighbours(shape, dtype, dst_kind, src_kind, data):
    to, source = data.draw(windows(shape)), data.draw(windows(shape))
    expected, values = noise(to[0], dtype), noise(source[0], dtype)
    dst = placed(expected, dst_kind)
    tailrace.copy(cut(dst, to), cut(placed(values, src_kind), source))
    raw(cut(expected, to))[...] = raw(cut(values, source))
    assert_same(dst, expected)


@given(shapes, dtypes, kinds, st.data())
def test_overlapping_views_behave_as_in_numpy(shape, dtype, kind, data):
    to, source = data.draw(windows(shape)), data.draw(windows(shape))
    expected = noise(tuple(map(max, to[0], source[0])), dtype)
    array = placed(expected, kind)
    tailrace.copy(cut(array, to), cut(array, source))
    raw(cut(expected, to))[...] = raw(cut(expected, source)).copy()
    assert_same(array, expected)


@given(shapes, dtypes, st.data())
def test_a_source_may_have_any_strides(shape, dtype, data):
    strides = [data.draw(st.integers(-40, 40)) for _ in shape]
    reach = 40 * sum(shape)
    source = np.ndarray(shape, dtype, noise(2 * reach + dtype.itemsize), reach, strides)
    assert_same(tailrace.to_device(source), source)


@given(shapes, kinds, st.data())
def test_indexing_is_numpys(shape, kind, data):
    index = data.draw(arrays.basic_indices(shape, allow_newaxis=True))
    source = noise(shape, "i2")
    assert_same(placed(source, kind)[index], np.asarray(source[index]))


@given(shapes, dtypes, kinds, st.data())
def test_load_undoes_save(shape, dtype, kind, data):
    window = data.draw(windows(shape))
    whole = noise(window[0], dtype)
    tailrace.save("a.npy", cut(placed(whole, kind), window))
    assert_same(np.load("a.npy"), cut(whole, window))
    expected = np.load("a.npy")
    if not dtype.isnative and not dtype.names:
        expected = expected.byteswap().view(dtype.newbyteorder())
    assert_same(tailrace.load("a.npy", kind=kind), expected)


@given(
    arrays.array_shapes(min_dims=1, max_dims=3, min_side=0, max_side=20),
    dtypes,
    kinds,
    kinds,
    st.integers(3, 20),
    st.data(),
)
def test_map_of_the_identity_is_a_copy(shape, dtype, dst_kind, src_kind, rows, data):
    to, source = data.draw(windows(shape)), data.draw(windows(shape))
    expected, values = noise(to[0], dtype), noise(source[0], dtype)
    dst, src = placed(expected, dst_kind), placed(values, src_kind)
    tailrace.map(lambda chunk: chunk, cut(src, source), cut(dst, to), chunk_rows=rows)
    raw(cut(expected, to))[...] = raw(cut(values, source))
    assert_same(dst, expected)
