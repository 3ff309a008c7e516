"""DLPack and the CUDA array interface, each way, and their rules for streams."""

import ctypes
import weakref

import numpy as np
import pytest
from support import MIB, ON_DRIVER, OnlyCudaInterface, OnlyDLPack, assert_same, noise

import tailrace

pytestmark = pytest.mark.backend

needs_dlpack_1 = pytest.mark.skipif(
    np.lib.NumpyVersion(np.__version__) < "2.1.0", reason="this NumPy has an older DLPack"
)


def filled(byte, size=1000):
    return np.full(size, byte, "u1")


@needs_dlpack_1
@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "i8", "f2", "f4", "c16"])
def test_numpys_capsules_are_taken(dtype):
    source, destination = noise((4, 6), dtype), np.zeros((3, 4), dtype)
    tailrace.copy(OnlyDLPack(destination), OnlyDLPack(source.T[::-2]))
    assert_same(destination, source.T[::-2])


@needs_dlpack_1
def test_a_read_only_capsule_is_no_destination():
    with pytest.raises(ValueError, match="read-only"):
        tailrace.copy(OnlyDLPack(np.frombuffer(b"abc", "u1")), b"xyz")


@needs_dlpack_1
def test_numpy_asks_for_a_copy_on_the_cpu():
    source = noise((4, 6), "f4")
    assert_same(np.from_dlpack(tailrace.to_device(source).T, device="cpu"), source.T)


def test_a_producer_from_before_versions_is_taken():
    class Old:
        def __dlpack_device__(self):
            return on_device.__dlpack_device__()

        def __dlpack__(self, stream=None):
            return on_device[1:, ::2].__dlpack__(stream=stream)

    on_device = tailrace.to_device(source := noise((3, 4), "i4"))
    assert_same(tailrace.to_host(Old()), source[1:, ::2])


@pytest.mark.parametrize("version", [None, (1, 0)])
def test_a_capsule_that_nobody_takes_gives_the_array_up(version):
    array = tailrace.to_device(noise(10))
    watched, capsule = weakref.ref(array), array.__dlpack__(max_version=version)
    del array
    assert watched() is not None
    del capsule
    assert watched() is None


def test_a_taken_capsule_is_released(no_leak):
    assert_same(tailrace.to_host(OnlyDLPack(tailrace.to_device(source := noise(9)))), source)


def test_dlpack_refuses_what_it_cannot_say():
    with pytest.raises(BufferError, match=">f4"):
        tailrace.to_device(np.zeros(3, ">f4")).__dlpack__()


def test_negative_strides_are_not_handed_out():
    array = tailrace.to_device(source := noise((1, 3)))
    with pytest.raises(BufferError, match="negative"):
        array[:, ::-1].__dlpack__()
    assert_same(tailrace.to_host(OnlyDLPack(array[::-1])), source)


def test_another_vendors_device_is_refused():
    foreign = OnlyDLPack(np.zeros(3))
    foreign.__dlpack_device__ = lambda: (10, 0)
    with pytest.raises(TypeError, match="device type 10"):
        tailrace.to_host(foreign)


@pytest.mark.skipif(ON_DRIVER, reason="is about the host back end")
def test_without_a_gpu_the_device_is_the_cpu():
    array = tailrace.to_device(source := noise(10))
    assert not hasattr(array, "__cuda_array_interface__")
    assert np.shares_memory(np.from_dlpack(array), np.asarray(array))
    assert_same(np.from_dlpack(array), source)
    with pytest.raises(RuntimeError, match="no GPU"):
        tailrace.to_device(source, device="cuda")
    assert_same(tailrace.to_device(source, device="cpu"), source)
    assert_same(next(tailrace.prefetch([source], device="cpu")), source)


def test_beside_a_gpu_the_cpu_is_no_device(driver):
    with pytest.raises(ValueError, match="not the CPU"):
        tailrace.to_device(noise(10), device="cpu")


@pytest.mark.parametrize("dtype", ["f4", ">i2", "u1,f8"])
def test_cuda_interface_each_way(driver, dtype):
    array = tailrace.to_device(source := noise((4, 6), dtype))
    assert_same(tailrace.to_host(OnlyCudaInterface(array.T[::-1])), source.T[::-1])
    assert array[:0].__cuda_array_interface__["data"] == (0, False)
    assert_same(tailrace.to_host(OnlyCudaInterface(array[:0])), source[:0])


def test_cuda_interface_is_checked(driver):
    array = tailrace.empty(MIB, "u1", "device")
    address = array.__cuda_array_interface__["data"][0]
    with pytest.raises(ValueError, match="read-only"):
        tailrace.copy(OnlyCudaInterface(array, data=(address, True)), filled(0, MIB))
    with pytest.raises(ValueError, match="allocation"):
        tailrace.to_host(OnlyCudaInterface(array, shape=(64 * MIB,)))
    with pytest.raises(TypeError, match="mask"):
        tailrace.to_host(OnlyCudaInterface(array, mask=array))


def test_a_copy_follows_the_stream_that_the_interface_names(driver):
    array, stream = tailrace.to_device(filled(0)), driver.stream()
    driver.fill_late(array, 1, stream)
    assert_same(tailrace.to_host(OnlyCudaInterface(array, stream=stream)), filled(1))
    driver.fill_late(array, 2, stream)
    theirs = OnlyCudaInterface(array, stream=stream)
    assert_same(tailrace.to_host(theirs, stream=driver.stream()), filled(2))


@pytest.mark.parametrize("wrap", [int, lambda handle: type("Stream", (), {"ptr": handle})()])
def test_a_copy_follows_the_stream_that_it_is_given(driver, wrap):
    array, stream = tailrace.to_device(filled(0)), driver.stream()
    driver.fill_late(array, 1, stream)
    assert_same(tailrace.to_host(array, stream=wrap(stream)), filled(1))


def test_a_dlpack_producer_is_told_the_stream(driver):
    array, told = tailrace.to_device(filled(0)), []
    producer = OnlyDLPack(array)
    producer.__dlpack__ = lambda stream, **rest: told.append(stream) or array.__dlpack__(**rest)
    tailrace.to_host(producer)
    tailrace.to_host(producer, stream=(stream := driver.stream()))
    assert told == [1, stream]


def test_a_second_taker_follows_the_first(driver):
    array, stream = tailrace.to_device(filled(0)), driver.stream()
    seen = tailrace.empty(1000, "u1", "pinned")
    address = array.__cuda_array_interface__["data"][0]
    driver.fill_late(array, 1, 0)
    array.__dlpack__(stream=stream)
    driver.call("cuMemcpyDtoHAsync_v2", seen.ctypes.data, address, 1000, stream)
    driver.call("cuStreamSynchronize", stream)
    assert_same(seen, filled(1))


def test_a_result_is_complete_for_any_stream(driver):
    seen, stream = tailrace.empty(1000, "u1", "pinned"), driver.stream()
    array = tailrace.to_device(filled(3))
    address = array.__cuda_array_interface__["data"][0]
    driver.call("cuMemcpyDtoHAsync_v2", seen.ctypes.data, address, 1000, stream)
    driver.call("cuStreamSynchronize", stream)
    assert_same(seen, filled(3))


def test_memory_is_not_reused_under_a_takers_work(driver):
    driver.fill_late(tailrace.to_device(filled(0)), 1, 0)
    second = tailrace.to_device(filled(2), stream=driver.stream())
    driver.call("cuCtxSynchronize")
    assert_same(second, filled(2))


def test_a_stream_that_is_being_captured_is_refused_unharmed(driver):
    array, dropped, stream = *tailrace.to_device([filled(0)] * 2), driver.stream()
    driver.call("cuStreamBeginCapture_v2", stream, 0)
    try:
        with pytest.raises(ValueError, match="captured"):
            tailrace.copy(array, filled(1), stream=stream)
        del dropped
    finally:
        driver.call("cuStreamEndCapture", stream, np.zeros(1, "u8").ctypes)


def test_between_two_gpus(driver):
    if driver.fetch("cuDeviceGetCount") < 2:
        pytest.skip("needs two GPUs")
    source = noise((50, 40), "i4")
    second = tailrace.to_device(source.T, device="cuda:1")
    first = tailrace.to_device(second.T, device=0)
    assert (first.device, second.device, second.__dlpack_device__()) == (0, 1, (2, 1))
    assert_same(first, source)
    assert_same(tailrace.to_host([first, OnlyCudaInterface(second.T)])[1], source)
    assert_same(tailrace.map(lambda chunk: chunk, source, device=1, chunk_rows=20), source)
    driver.select(1)
    try:
        assert tailrace.to_device(source).device == 1
        assert next(tailrace.prefetch([source])).device == 1
        assert list(tailrace.prefetch(tailrace.to_device(s).device for s in [source])) == [1]
    finally:
        driver.select(0)


def test_a_bare_capsule_is_taken_once():
    source = noise((4, 3), "f4")
    assert_same(tailrace.to_host(tailrace.to_device(source).__dlpack__()), source)
    capsule = source.__dlpack__()
    assert_same(tailrace.to_device({"x": capsule})["x"], source)
    with pytest.raises(TypeError, match="unused"):
        tailrace.to_device(capsule)


@pytest.mark.parametrize(("copy", "flags"), [(None, 0), (True, 2)])
def test_a_copy_made_for_dlpack_says_so(copy, flags):
    capsule = tailrace.to_device(noise(4)).__dlpack__(max_version=(1, 0), copy=copy)
    get_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    assert (
        ctypes.c_uint64.from_address(get_pointer(capsule, b"dltensor_versioned") + 24).value
        == flags
    )
