import array
import collections
import collections.abc
import dataclasses
import mmap
import re

import numpy as np
import pytest
from support import GPU_KINDS, HOST_KINDS, MIB, assert_same, noise, run_python

import tailrace

ODD_DTYPES = ["?", ">f4", ">c16", "g", "S5", "U3", "M8[ns]", "m8[s]", "V7", "S0", [], "u1,>f8,S3"]
ODD_DTYPES.append(np.dtype([("a", "u1"), ("b", "f8", (2,))], align=True))


@pytest.mark.parametrize("dtype", ODD_DTYPES, ids=str)
def test_any_dtype_comes_back(dtype):
    source = noise((5, 3), dtype)
    on_device = tailrace.to_device(source.T)
    assert (on_device.shape, on_device.dtype) == ((3, 5), source.dtype)
    assert_same(on_device, source.T)
    assert_same(on_device[::-1, 1], source.T[::-1, 1])


@pytest.mark.parametrize("name", ["bfloat16", "float8_e4m3fn", "float8_e5m2", "int4"])
def test_types_of_ml_dtypes_come_back(name):
    source = noise((4, 6), getattr(pytest.importorskip("ml_dtypes"), name))
    assert_same(tailrace.to_device(source[:, ::2]), source[:, ::2])


@pytest.mark.backend
@pytest.mark.parametrize("shape", [(), (0,), (3, 0, 2), (1,) * 32])
def test_scalar_and_empty_arrays(shape):
    source = noise(shape, "f8")
    assert_same(tailrace.to_device(source), source)


def test_numpy_scalar_is_an_array_of_no_dimensions():
    assert_same(tailrace.to_device(np.float32(2.5)), np.array(2.5, "f4"))


@pytest.mark.backend
@pytest.mark.parametrize("kind", HOST_KINDS + GPU_KINDS)
def test_every_kind_is_source_and_destination(kind):
    source = noise((37, 29), "i2")
    there, on_device = tailrace.empty(source.shape, "i2", kind), tailrace.to_device(source)
    tailrace.copy(there, source[::-1])
    assert_same(tailrace.to_device(there.T), source[::-1].T)
    tailrace.copy(there, on_device)
    assert_same(tailrace.to_host(there), source)


@pytest.mark.parametrize(
    "view",
    [
        lambda a: a,
        lambda a: a.T,
        lambda a: a[:, 5:-7],
        lambda a: a[::-1, ::3],
        lambda a: np.broadcast_to(a[0], a.shape),
    ],
    ids=["dense", "transposed", "sliced", "reversed", "broadcast"],
)
def test_large_views(view):
    source = view(noise((2051, 1033), "f4"))
    on_device = tailrace.to_device(source)
    assert_same(on_device, source)
    assert_same(tailrace.to_host(on_device, np.empty(source.shape, "f4", "F")), source)


def test_results_are_new_and_in_c_order():
    source = np.asfortranarray(noise((8, 8)))
    result = tailrace.to_host(source)
    assert result.flags.c_contiguous
    assert result.flags.owndata
    assert tailrace.to_device(source).strides == (8, 1)


def test_buffer_protocol():
    assert_same(tailrace.to_device(b"abc"), np.frombuffer(b"abc", "u1"))
    assert_same(tailrace.to_device(array.array("d", [1, 2])), np.array([1.0, 2.0]))
    assert_same(tailrace.to_device(memoryview(b"abcdef")[::-2]), np.frombuffer(b"fdb", "u1"))
    for destination in bytearray(3), mmap.mmap(-1, 3):
        assert tailrace.to_host(tailrace.to_device(b"xyz"), destination) is destination
        assert destination[:] == b"xyz"


def test_read_only_file_mapping_is_a_source():
    np.save("a.npy", source := noise((MIB, 3)))
    assert_same(tailrace.to_device(np.load("a.npy", mmap_mode="r")), source)


def test_unaligned_elements():
    source = noise(8 * 50 + 1)[1:].view("f8")
    assert_same(tailrace.to_device(source[::2]), source[::2])


class Wrapper(collections.abc.MutableMapping):
    def __init__(self, inner):
        self.inner = inner

    def __getitem__(self, key):
        return self.inner[key]

    def __setitem__(self, key, value):
        self.inner[key] = value

    def __delitem__(self, key):
        del self.inner[key]

    def __iter__(self):
        return iter(self.inner)

    def __len__(self):
        return len(self.inner)


def test_structures_keep_their_types_and_other_leaves():
    @dataclasses.dataclass(frozen=True)
    class Sample:
        image: object
        name: str

    Pair = collections.namedtuple("Pair", "left right")
    a, b, c = noise(3), noise((2, 2), "f4"), noise(0)
    tree = collections.OrderedDict(x=[a, 7], y=Pair(b, None), z=(Sample(c, "cat"),))
    on_device = tailrace.to_device(tree)
    assert isinstance(on_device["y"].left, tailrace.Array)
    assert tree["x"][0] is a

    back = tailrace.to_host(on_device)
    assert type(back) is collections.OrderedDict
    assert (back["x"][1], back["y"].right, back["z"][0].name) == (7, None, "cat")
    for found, expected in (back["x"][0], a), (back["y"].left, b), (back["z"][0].image, c):
        assert_same(found, expected)
    assert tailrace.to_device({}) == {}


def test_a_mapping_that_wraps_a_dict_is_left_as_it_was():
    inner = {"a": (source := noise(3))}
    for wrapper in Wrapper(inner), collections.UserDict(inner):
        assert tailrace.to_device(wrapper)["a"].kind == "device"
        assert wrapper["a"] is source


def test_dicts_are_paired_by_key():
    source = {"a": noise(4), "b": noise(4)}
    destination = {"b": np.zeros(4, "u1"), "a": np.zeros(4, "u1")}
    tailrace.copy(destination, tailrace.to_device(source))
    for key in source:
        assert_same(destination[key], source[key])


@pytest.mark.parametrize("kind", ["pageable", "device"])
def test_a_job_reads_all_sources_as_they_were(kind):
    x, y = noise(100), noise(100)
    a, b = tailrace.empty(100, "u1", kind), tailrace.empty(100, "u1", kind)
    tailrace.copy([a, b], [x, y])
    tailrace.copy([a, b[::-1]], [b, a])
    assert_same(a, y)
    assert_same(b, x[::-1])


def test_tied_destinations_need_sources_that_agree():
    array, values = tailrace.to_device(np.zeros(8, "u1")), noise(4)
    tied = {"a": array[:4], "b": array[:4]}
    with pytest.raises(tailrace.InvalidArgumentError, match=r"dst\['a'\] and dst\['b'\]"):
        tailrace.copy(tied, {"a": values, "b": values + 1})
    assert_same(array, np.zeros(8, "u1"))
    tailrace.copy(tied, {"a": values, "b": values.copy()})
    assert_same(array[:4], values)


def test_of_destinations_that_overlap_the_later_wins():
    array, x, y = tailrace.empty(6, "u1", "device"), noise(4), noise(4)
    tailrace.copy([array[3::-1], array[2:]], [x, y])
    assert_same(array, np.concatenate([x[:1:-1], y]))


def test_destinations_that_only_interleave_are_independent():
    array = np.zeros(6, "u1")
    tailrace.copy([array[::2], array[1::2]], [np.full(3, 1, "u1"), np.full(3, 2, "u1")])
    assert array.tolist() == [1, 2] * 3


def read_only(array):
    array.flags.writeable = False
    return array


def overlapping_itself():
    return np.lib.stride_tricks.as_strided(np.zeros(3), (3,), (0,))


@pytest.mark.parametrize(
    ("dst", "src", "error", "words"),
    [
        (np.zeros(3), np.ones(4), ValueError, r"shape \(3,\), but src has \(4,\)"),
        (np.zeros((1, 3)), np.ones(3), ValueError, "shape"),
        (np.zeros(3, "f4"), np.ones(3, "i4"), TypeError, "float32, but src has int32"),
        (np.zeros(3, "<f4"), np.ones(3, ">f4"), TypeError, ">f4"),
        (read_only(np.zeros(3)), np.ones(3), ValueError, "dst is read-only"),
        (b"abc", b"xyz", ValueError, "read-only"),
        (np.float64(0), np.float64(1), ValueError, "read-only"),
        (overlapping_itself(), np.ones(3), ValueError, "repeats its elements"),
        (np.zeros(1, object), np.zeros(1, object), TypeError, "Python objects"),
        (np.zeros(1, "i4,O"), np.zeros(1, "i4,O"), TypeError, "Python objects"),
        (np.zeros(2), np.ma.array([1.0, 2.0], mask=[0, 1]), TypeError, "mask"),
        (np.zeros(3), "abc", TypeError, "src is of type str"),
        (np.zeros(2), [1.0, 2.0], TypeError, "src is of type list"),
        ([1], [2], TypeError, r"dst\[0\] is of type int"),
        ({"a": np.zeros(1)}, {"b": np.ones(1)}, ValueError, "'a'"),
        ([np.zeros(1)], [np.ones(1)] * 2, ValueError, "src has an item 1"),
    ],
)
def test_bad_pairs_are_refused(dst, src, error, words):
    with pytest.raises(error, match=words):
        tailrace.copy(dst, src)


def test_nothing_moves_if_any_pair_is_bad():
    good = np.zeros(3)
    with pytest.raises(ValueError, match=r"dst\['bad'\]"):
        tailrace.copy({"good": good, "bad": np.zeros(2)}, {"good": np.ones(3), "bad": np.ones(3)})
    assert not good.any()


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"device": 63}, RuntimeError, "63"),
        ({"device": -1}, ValueError, "-1"),
        ({"device": "mps"}, ValueError, "'mps'"),
        ({"stream": "default"}, TypeError, "stream"),
        ({"stream": 5}, ValueError, "stream"),
        ({"framework": "keras"}, ValueError, "keras"),
    ],
)
def test_bad_options_are_refused(options, error, words):
    with pytest.raises(error, match=words):
        tailrace.to_device(np.ones(3), **options)


@pytest.mark.backend
def test_the_log_names_the_route_of_each_large_copy():
    program = """
        os.dup2(1, 2)
        for size in 1 << 10, 2 << 20:
            tailrace.to_host(tailrace.to_device(np.ones(size, np.uint8)))
    """
    log = run_python(program, TAILRACE_LOG="debug", TAILRACE_THREADS="1")
    route = "one-thread" if tailrace.has_gpu() else "host"
    assert re.findall(r"(\d+) bytes took the route ([\w-]+)", log) == [("2097152", route)] * 2
