"""Converting while copying, and packed arrays."""

import pickle

import numpy as np
import pytest
from support import assert_same, noise, numbers

import tailrace

pytestmark = pytest.mark.usefixtures("no_leak")


def weights(shape, dtype=np.float32):
    return np.random.default_rng(3).normal(0, 0.02, shape).astype(dtype)


@pytest.mark.parametrize(
    ("source", "target"), [("f4", "f2"), ("f2", "f8"), ("f8", "f4"), ("u1", "f2"), ("i8", "i4")]
)
def test_every_call_converts(source, target):
    data = (weights((300, 70), source) if source[0] == "f" else numbers((300, 70), source)).T[::2]
    expected, on_device = data.astype(target, order="C"), tailrace.to_device(data)
    assert_same(tailrace.to_device(data, dtype=target), expected)
    assert_same(tailrace.to_device(on_device, dtype=target, non_blocking=True), expected)
    assert_same(tailrace.to_device_async(data, dtype=target).wait(), expected)
    assert_same(tailrace.to_host(on_device, dtype=target), expected)
    assert_same(tailrace.to_host_async(on_device, dtype=target).wait(), expected)
    assert_same(tailrace.to_host(on_device, np.empty_like(expected), dtype=target), expected)
    for copy in tailrace.copy, lambda *both, cast: tailrace.copy_async(*both, cast=cast).wait():
        dst = tailrace.to_device(np.zeros_like(expected))
        copy(dst, data, cast=True)
        assert_same(dst, expected)


def test_in_a_structure_a_dtype_converts_only_its_own_family():
    batch = {"x": weights(9), "ids": np.arange(9), "mask": np.ones(9, bool), "image": noise(9)}
    for dtype, key in ("float16", "x"), ("int32", "ids"):
        moved = tailrace.to_device(batch, dtype=dtype)
        for name, array in batch.items():
            assert_same(moved[name], array.astype(dtype) if name == key else array)


def test_an_array_may_be_converted_onto_itself():
    data = weights(1000)
    expected = data.astype(np.float16)
    tailrace.copy(data.view(np.float16)[500:1500], data, cast=True)
    assert_same(data.view(np.float16)[500:1500], expected)


def test_tied_destinations_agree_if_they_do_after_the_conversion():
    dst, data = np.zeros(4, np.float16), numbers(4) + 1
    tailrace.copy([dst, dst], [data, data.astype(np.float64) + 1e-9], cast=True)
    assert_same(dst, data.astype(np.float16))
    with pytest.raises(tailrace.InvalidArgumentError, match="share memory"):
        tailrace.copy([dst, dst], [data, data + 1], cast=True)


@pytest.mark.parametrize(
    ("source", "target"), [("float32", "int32"), ("bool", "float16"), (">f4", "float16")]
)
def test_a_conversion_that_is_not_offered_names_the_types(source, target):
    data, message = np.zeros(3, source), f"from {source} to {target} is not offered"
    with pytest.raises(tailrace.UnsupportedError, match=message):
        tailrace.to_device_async(data, dtype=target)
    with pytest.raises(TypeError, match=rf"src\['a'\]: .*{message}"):
        tailrace.copy({"a": np.zeros(3, target)}, {"a": data}, cast=True)


def test_nothing_is_converted_unasked():
    with pytest.raises(TypeError, match=r"float16.*float32"):
        tailrace.copy(np.zeros(3, "f2"), np.zeros(3, "f4"))
    with pytest.raises(TypeError, match=r"float32.*float16"):
        tailrace.to_host(np.zeros(3, "f4"), np.zeros(3, "f4"), dtype="f2")


def test_an_int64_that_does_not_fit_is_named():
    data = np.array([1, 1 << 31, 3])
    for source in data, tailrace.to_device(data):
        for move in tailrace.to_device, tailrace.to_host:
            with pytest.raises(tailrace.InvalidArgumentError, match=str(1 << 31)):
                move(source, dtype="int32")
        with pytest.raises(tailrace.InvalidArgumentError, match=str(1 << 31)):
            tailrace.to_device(source, dtype="int32", non_blocking=True)


@pytest.mark.parametrize("kind", ["auto", "pageable"])
@pytest.mark.parametrize(
    "data",
    [
        weights((301, 333)),
        weights((301, 333), np.float16).T[::-1],
        noise(70001, np.float32),
        noise(5, "u1,>f8"),
        np.float32(3)[...],
        np.zeros((0, 3), np.float32),
    ],
    ids=lambda data: f"{data.dtype}{data.shape}",
)
def test_a_packed_array_is_a_source_for_every_call(data, kind):
    packed = tailrace.pack(data, kind=kind)
    assert (packed.shape, packed.dtype, packed.nbytes) == (data.shape, data.dtype, data.nbytes)
    assert_same(tailrace.to_device(packed), data)
    assert_same(tailrace.to_host(packed), data)
    assert_same(tailrace.to_device_async(tailrace.pack(tailrace.to_device(data))).wait(), data)
    for dst in (
        np.empty(data.shape[::-1], data.dtype),
        tailrace.empty(data.shape[::-1], data.dtype, "device"),
    ):
        tailrace.copy(dst.T, packed)
        assert_same(dst.T, data)


def test_weights_shrink_and_a_structure_is_packed_leaf_by_leaf():
    model = {"w": weights((256, 1024)), "steps": [np.arange(3), "text"]}
    packed = tailrace.pack(model)
    assert packed["w"].stored_bytes < 0.9 * model["w"].nbytes
    moved = tailrace.to_device(packed, dtype="float16")
    assert_same(moved["w"], model["w"].astype(np.float16))
    assert_same(moved["steps"][0], model["steps"][0])
    assert moved["steps"][1] == "text"


def test_packed_sources_of_tied_destinations_are_compared():
    data, dst = weights(100), np.zeros(100, np.float32)
    tailrace.copy([dst, dst], [tailrace.pack(data), tailrace.pack(data)])
    assert_same(dst, data)
    with pytest.raises(tailrace.InvalidArgumentError, match="share memory"):
        tailrace.copy([dst, dst], [tailrace.pack(data), tailrace.pack(data + 1)])


def test_a_packed_array_is_nothing_but_a_source():
    packed = tailrace.pack(weights(4))
    with pytest.raises(TypeError, match="dst is of type Packed"):
        tailrace.copy(packed, weights(4))
    with pytest.raises(TypeError, match="cannot be pickled"):
        pickle.dumps(packed)
    with pytest.raises(TypeError, match="array is of type str"):
        tailrace.pack("text")
    with pytest.raises(tailrace.InvalidArgumentError, match="'device'"):
        tailrace.pack(weights(4), kind="device")
