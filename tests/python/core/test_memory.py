import copy
import pickle

import numpy as np
import pytest
from support import GPU_KINDS, HOST_KINDS, MIB, ON_DRIVER, assert_same, noise, run_python

import tailrace


@pytest.mark.backend
@pytest.mark.parametrize("kind", HOST_KINDS)
def test_host_kinds_are_numpy_arrays(kind):
    array = tailrace.empty((3, 4), "f2", kind)
    array[...] = 2
    assert (type(array), array.dtype, array.sum()) == (np.ndarray, np.float16, 24)


@pytest.mark.backend
@pytest.mark.parametrize("kind", GPU_KINDS)
def test_gpu_kinds_describe_themselves(kind):
    array = tailrace.empty([3, np.int64(5)], np.int16, kind)
    assert (array.shape, array.ndim, array.size, array.nbytes, len(array)) == ((3, 5), 2, 15, 30, 3)
    assert (array.kind, array.device, array.dtype) == (kind, 0, np.int16)
    assert array.strides == (512 if kind == "pitched" else 10, 2)
    assert repr(array) == f"tailrace.Array(shape=(3, 5), dtype=int16, kind={kind!r}, device=0)"


def test_a_subarray_dtype_adds_dimensions():
    assert tailrace.empty(2, "(3,)f4", "device").shape == np.empty(2, "(3,)f4").shape


def test_pinned_memory_is_pinned(driver):
    assert driver.is_pinned(tailrace.empty(100, "u1", "pinned"))
    assert driver.is_pinned(tailrace.to_host(noise(100), kind="pinned"))
    assert not driver.is_pinned(tailrace.empty(100, "u1", "pageable"))


def test_numpy_shares_mapped_memory():
    array = tailrace.empty(4, "i4", "mapped")
    np.asarray(array)[:] = [1, 2, 3, 4]
    np.array(array)[:] = 0
    assert_same(array[1:], np.array([2, 3, 4], "i4"))


@pytest.mark.skipif(not ON_DRIVER, reason="the host's device memory is ordinary")
def test_numpy_is_refused_device_memory():
    with pytest.raises(TypeError, match="to_host"):
        np.asarray(tailrace.empty(4, "i4", "device"))


def test_a_view_keeps_the_memory_and_the_last_one_gives_it_back(no_leak):
    tailrace.trim()
    before = tailrace.memory_stats()
    view = tailrace.to_device(source := noise(4 * MIB))[5:9]
    assert tailrace.memory_stats().used == before.used + 4 * MIB
    assert_same(view, source[5:9])
    del view
    assert tailrace.memory_stats().kept == 4 * MIB
    tailrace.trim()
    assert tailrace.memory_stats() == before


def test_an_array_is_iterated_by_rows():
    source = noise((3, 2))
    assert_same(np.array(tailrace.to_host(list(tailrace.to_device(source)))), source)
    with pytest.raises(TypeError, match="no dimensions"):
        list(tailrace.empty((), "f4", "device"))


def test_an_array_has_no_truth():
    with pytest.raises(TypeError, match="to_host"):
        bool(tailrace.to_device(np.zeros(1)))


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda a: pickle.loads(pickle.dumps(a))]
)
def test_copied_and_pickled_arrays_have_their_own_memory(clone):
    original = tailrace.to_device(source := noise((4, 3), "f4"))
    cloned = clone(original.T)
    tailrace.copy(original, np.zeros((4, 3), "f4"))
    assert cloned.kind == "device"
    assert_same(cloned, source.T)


@pytest.mark.parametrize("index", [3, [0, 1], True, 0.5, (0, 0)])
def test_bad_indices_are_refused(index):
    with pytest.raises(IndexError):
        tailrace.empty(3, "u1", "device")[index]


@pytest.mark.parametrize("kind", ["pageable", "pinned", "device"])
@pytest.mark.parametrize(
    ("shape", "dtype", "error", "words"),
    [
        ((2, -1), "u1", ValueError, "negative"),
        (2.5, "u1", TypeError, "float"),
        ((1 << 40, 1 << 40), "u1", ValueError, "too big"),
        ((1,) * 65, "u1", ValueError, "dimension"),
        (1 << 50, "u1", MemoryError, "allocate"),
        (1 << 60, "u1", MemoryError, "allocate"),
        (3, object, TypeError, "Python objects"),
        (3, "float99", TypeError, "float99"),
    ],
)
def test_bad_requests_are_refused(kind, shape, dtype, error, words):
    with pytest.raises(error, match=words):
        tailrace.empty(shape, dtype, kind)


def test_an_unknown_kind_is_told_the_kinds():
    with pytest.raises(ValueError, match=r"pinned.*not 'shared'"):
        tailrace.empty(3, "u1", "shared")


def test_a_job_that_does_not_fit_leaves_nothing_behind():
    program = """
        try:
            tailrace.to_device([np.ones(3 << 20, "u1")] * 4)
        except MemoryError as error:
            print(error)
        print(tailrace.memory_stats().used)
    """
    message, used = run_python(program, TAILRACE_DEVICE_MAX="8M").splitlines()
    assert "TAILRACE_DEVICE_MAX" in message
    assert used == "0"


def test_bfloat16_needs_no_ml_dtypes_until_numpy_gets_it():
    program = """
        sys.modules["ml_dtypes"] = None
        array = tailrace.empty(3, "bfloat16", "device")
        print(tailrace.to_device(array).dtype)
        try:
            tailrace.to_host(array)
        except TypeError as error:
            print(error)
    """
    assert run_python(program).startswith("bfloat16\nNumPy has no bfloat16: install ml_dtypes")


@pytest.mark.parametrize(
    ("spelling", "name"),
    [
        ("fp16", "float16"),
        ("FP32", "float32"),
        ("bf16", "bfloat16"),
        ("torch.int8", "int8"),
        ("f8", "float64"),
    ],
)
def test_common_spellings_of_a_dtype(spelling, name):
    assert str(tailrace.empty(2, spelling, "device").dtype) == name
