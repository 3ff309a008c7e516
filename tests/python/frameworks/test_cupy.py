import numpy as np
import pytest
from support import MIB, ON_GPU, OnlyCudaInterface, OnlyDLPack, assert_same, noise, numbers

import tailrace

if not ON_GPU:
    pytest.skip("CuPy needs a GPU", allow_module_level=True)
cupy = pytest.importorskip("cupy")


@pytest.mark.parametrize("take", [cupy.asarray, cupy.from_dlpack])
@pytest.mark.parametrize("kind", ["device", "pitched", "mapped"])
def test_cupy_shares_the_memory(take, kind):
    array = tailrace.empty((4, 6), "f4", kind)
    tailrace.copy(array, source := numbers((4, 6)))
    take(array.T)[1:] += 1
    source.T[1:] += 1
    assert_same(array, source)


@pytest.mark.parametrize("only", [lambda array: array, OnlyDLPack, OnlyCudaInterface])
@pytest.mark.parametrize("dtype", ["u1", "f2", "c16"])
def test_cupys_views_are_sources(only, dtype):
    source = noise((30, 20), dtype)
    assert_same(tailrace.to_host(only(cupy.asarray(source).T[::2])), source.T[::2])


def test_a_reversed_view_is_a_destination():
    expected = numbers((30, 20))
    array = cupy.asarray(expected)
    tailrace.copy(array[::-2, 1:-1], source := numbers((15, 18)))
    expected[::-2, 1:-1] = source
    assert_same(array.get(), expected)


@pytest.mark.parametrize("shape", [(), (0, 3)])
def test_scalar_and_empty_arrays(shape):
    source = numbers(shape)
    assert_same(tailrace.to_device(source, framework="cupy"), source)


@pytest.mark.parametrize("only", [lambda array: array, OnlyDLPack])
def test_a_download_follows_the_current_stream(driver, only):
    with cupy.cuda.Stream(non_blocking=True) as stream:
        array = cupy.zeros(MIB, "u1")
        driver.fill_late(array, 1, stream.ptr)
        assert tailrace.to_host(only(array)).all()
        driver.fill_late(array, 0, stream.ptr)
        assert not tailrace.to_host(array, stream=stream).any()


def test_load_gives_cupy_arrays():
    tailrace.save("a.npy", cupy.asarray(source := numbers((5, 3))).T)
    assert_same(tailrace.load("a.npy", "cupy").get(), source.T)


def test_map_and_prefetch_on_a_stream(driver):
    source = numbers((6000, 500))
    with cupy.cuda.Stream(non_blocking=True) as stream:

        def slow(chunk):
            driver.stall(stream.ptr, 0.02)
            return chunk + chunk

        assert_same(tailrace.map(slow, source, framework="cupy", chunk_rows=1000), source * 2)
        batches = tailrace.prefetch(np.split(source, 6), framework="cupy")
        assert_same(cupy.concatenate([slow(batch) for batch in batches]).get(), source * 2)
