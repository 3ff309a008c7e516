"""With no framework, `fn` computes by way of the host, so that it runs on any back end."""

from pathlib import Path

import numpy as np
import pytest
from support import MIB, ON_DRIVER, SIMULATED, assert_same, noise, numbers, run_python

import tailrace


def double(chunk):
    return tailrace.to_device(tailrace.to_host(chunk) * 2)


@pytest.mark.backend
@pytest.mark.parametrize("rows", [0, 1, 1000, 300_000])
def test_the_result_is_a_new_array(no_leak, rows):
    source = numbers((rows, 3))
    assert_same(tailrace.map(double, source), source * 2)


@pytest.mark.skipif(ON_DRIVER, reason="is about the host back end")
def test_without_a_gpu_fn_gets_numpy_arrays():
    source = numbers((100, 4))
    result = tailrace.map(lambda x: x.sum(axis=1, dtype="f8"), source, chunk_rows=30)
    assert_same(result, source.sum(axis=1, dtype="f8"))


def test_chunks_come_once_each_in_order_and_may_be_kept():
    source, kept = noise((100, 2)), []
    assert tailrace.map(kept.append, source, chunk_rows=30) is None
    assert [len(chunk) for chunk in kept] == [30, 30, 30, 10]
    assert_same(np.concatenate(tailrace.to_host(kept)), source)


@pytest.mark.backend
def test_in_place():
    source = numbers((5000, 3))
    array = source.copy()
    assert tailrace.map(double, array, array, chunk_rows=700) is array
    assert_same(array, source * 2)


def test_several_sources_and_outputs():
    a, b = numbers((90, 2)), numbers(90, "i8")
    first, second = tailrace.map(lambda x, y: (y, double(x)), (a, b), chunk_rows=20)
    assert_same(first, b)
    assert_same(second, a * 2)


@pytest.mark.backend
@pytest.mark.parametrize("order", ["C", "F"])
def test_from_a_file_to_a_file(no_leak, order):
    np.save("in.npy", source := np.asarray(numbers((4000, 5)), order=order))
    assert tailrace.map(double, Path("in.npy"), "out.npy", chunk_rows=900) == "out.npy"
    assert_same(np.load("out.npy"), source * 2)
    tailrace.map(double, "in.npy", "in.npy", chunk_rows=900)
    assert_same(np.load("in.npy"), source * 2)


@pytest.mark.parametrize("dtype", ["f4", "c16", "U2"])
def test_a_big_endian_file_gives_what_load_gives(dtype):
    np.save("in.npy", (source := numbers((50, 2), dtype)).astype(f">{dtype}"))
    assert_same(tailrace.map(lambda x: x, "in.npy", chunk_rows=20), source)


@pytest.mark.backend
@pytest.mark.skipif(not SIMULATED, reason="needs a driver on which no framework starts")
def test_a_chunk_is_complete_for_a_stream_that_fn_chooses(driver):
    source, seen = noise((6, 1000)), tailrace.empty((6, 1000), "u1", "pinned")
    rows, stream = iter(seen), driver.stream()

    def read(chunk):
        address = chunk.__cuda_array_interface__["data"][0]
        driver.call("cuMemcpyDtoHAsync_v2", next(rows).ctypes.data, address, 1000, stream)
        driver.call("cuStreamSynchronize", stream)
        driver.stall(0, 0.02)

    tailrace.map(read, tailrace.to_device(source), (), chunk_rows=1)
    assert_same(seen, source)


def test_an_array_larger_than_the_device():
    program = """
        source = np.random.default_rng(1).integers(0, 1 << 60, 5 << 20)
        print(np.array_equal(tailrace.map(lambda x: x, source), source))
    """
    assert run_python(program, TAILRACE_DEVICE_MAX="16M") == "True"


def test_device_memory_bounds_the_chunks():
    sizes = []
    tailrace.map(lambda x: sizes.append(x.nbytes), noise(8 * MIB), device_memory="1M")
    assert sum(sizes) == 8 * MIB
    assert max(sizes) <= MIB


@pytest.mark.parametrize("error", [ZeroDivisionError, KeyboardInterrupt, StopIteration])
@pytest.mark.parametrize("out", [None, "out.npy"])
def test_an_exception_in_fn_ends_the_run_and_leaves_nothing(no_leak, error, out):
    calls = []

    def failing(chunk):
        calls.append(len(chunk))
        if len(calls) == 3:
            raise error("third")
        return chunk

    with pytest.raises(error, match="third"):
        tailrace.map(failing, noise((1000, 8)), out, chunk_rows=10)
    assert len(calls) == 3
    assert not list(Path().iterdir())


BLOCK = np.zeros((10, 2))


@pytest.mark.parametrize(
    ("fn", "src", "options", "error", "words"),
    [
        (None, BLOCK, {}, TypeError, "cannot be called"),
        (double, np.zeros(()), {}, ValueError, "no axis"),
        (double, (), {}, ValueError, "needs a source"),
        (double, (BLOCK, BLOCK[:5]), {}, ValueError, r"src\[1\] has 5 rows"),
        (double, "missing.npy", {}, FileNotFoundError, "missing"),
        (double, BLOCK[1:], {"out": BLOCK[:-1]}, ValueError, "overlaps"),
        (double, BLOCK, {"out": np.zeros((10, 3))}, ValueError, "shape"),
        (double, BLOCK, {"out": np.zeros((10, 2), "f4")}, TypeError, "float32"),
        (double, BLOCK, {"out": np.broadcast_to(0.0, (10, 2))}, ValueError, "read-only"),
        (double, BLOCK, {"out": "out.safetensors"}, ValueError, "would hold a dict"),
        (double, BLOCK, {"out": [Path("out.npz")]}, ValueError, "format that is not written"),
        (lambda x: x[:1], BLOCK, {}, ValueError, "fn got 10 rows"),
        (lambda x: 1, BLOCK, {}, TypeError, "fn's result is of type int"),
        (lambda x: None, BLOCK, {"out": BLOCK}, ValueError, "0 arrays"),
        (double, BLOCK, {"chunk_rows": 0}, ValueError, "chunk_rows"),
        (double, BLOCK, {"device_memory": "lots"}, ValueError, "lots"),
    ],
)
def test_bad_requests_are_refused(no_leak, fn, src, options, error, words):
    with pytest.raises(error, match=words):
        tailrace.map(fn, src, **options)


@pytest.mark.filterwarnings("ignore:Stored array in format 3.0")
@pytest.mark.parametrize("dtype", ["f4", [("温度", "<f4"), ("b", ">i2")], "M8[s]"])
@pytest.mark.parametrize("shape", [(50, 2, 3), (0, 2), (5, 0)])
@pytest.mark.parametrize("order", ["C", "F"])
def test_it_takes_what_load_takes_and_writes_what_save_writes(dtype, shape, order):
    np.save("in.npy", np.asarray(source := noise(shape, dtype), order=order))
    tailrace.save("saved.npy", source)
    tailrace.map(lambda x: x, b"in.npy", b"out.npy", chunk_rows=20)
    assert Path("out.npy").read_bytes() == Path("saved.npy").read_bytes()


def test_bytes_that_cannot_be_a_path_are_data():
    assert tailrace.map(double, b"\0\1\2").tolist() == [0, 2, 4]


@pytest.mark.parametrize("order", ["C", "F"])
def test_a_source_that_shrinks_is_an_error(order):
    def cut(chunk):
        Path("in.npy").write_bytes(b"")
        return chunk

    np.save("in.npy", np.asarray(numbers((40_000, 2)), order=order))
    with pytest.raises(tailrace.BadFileError, match=r"in\.npy"):
        tailrace.map(cut, "in.npy", "out.npy", chunk_rows=1000)
    assert not Path("out.npy").exists()


def test_two_outputs_cannot_be_one_file():
    with pytest.raises(ValueError, match=r"out\[0\] and out\[1\]"):
        tailrace.map(lambda x: (x, x), BLOCK, ("a.npy", "./a.npy"))
