import concurrent.futures
import weakref
from pathlib import Path

import numpy as np
import pytest
from support import MIB, assert_same, noise

import tailrace


@pytest.mark.backend
def test_each_form_gives_its_result(no_leak):
    source, destination = {"a": noise((MIB, 3)).T}, {"a": np.zeros((3, MIB), "u1")}
    upload = tailrace.to_device_async(source)
    on_device = upload.wait()
    assert upload.done()
    assert upload.wait() is on_device
    assert_same(tailrace.to_host_async(on_device).wait()["a"], source["a"])
    assert tailrace.copy_async(destination, on_device).wait() is None
    assert_same(destination["a"], source["a"])


def test_bad_input_is_refused_at_the_start():
    with pytest.raises(ValueError, match="shape"):
        tailrace.copy_async(np.zeros(2), np.zeros(3))


def test_a_failure_of_the_copy_is_raised_by_wait():
    repeated = np.lib.stride_tricks.as_strided(np.zeros(3), (3,), (0,))
    transfer = tailrace.copy_async(repeated, np.ones(3))
    for _ in range(2):
        with pytest.raises(ValueError, match="repeats"):
            transfer.wait()


def test_an_unfinished_result_is_out_of_reach(driver):
    stream = driver.stream()
    on_device = tailrace.to_device(source := noise(MIB))
    with driver.held_shut(stream):
        transfer = tailrace.to_host_async(on_device, stream=stream)
        assert not transfer.done()
        assert not hasattr(transfer, "result")
        with pytest.raises(TimeoutError):
            transfer.wait(0.02)
    assert_same(transfer.wait(), source)


def test_a_dropped_handle_keeps_temporaries_until_the_copy_is_done(driver, no_leak):
    stream, expected = driver.stream(), noise(MIB)
    source, destination = expected.copy(), tailrace.empty(MIB, "u1", "device")
    watched = weakref.ref(source)
    gone = concurrent.futures.Future()
    weakref.finalize(source, gone.set_result, None)
    with driver.held_shut(stream):
        tailrace.copy_async(destination, source, stream=stream)
        del source
        assert watched() is not None
    gone.result(30)
    assert_same(destination, expected)


def test_copies_start_no_thread_of_their_own(driver):
    stream, source = driver.stream(), noise(100)
    tailrace.to_device_async(source, stream=stream).wait()
    with driver.held_shut(stream):
        threads = len(list(Path("/proc/self/task").iterdir()))
        transfers = [tailrace.to_device_async(source, stream=stream) for _ in range(400)]
        assert len(list(Path("/proc/self/task").iterdir())) <= threads + 1
    for transfer in transfers:
        assert_same(transfer.wait(), source)


def test_the_gil_is_released_while_a_copy_waits(driver):
    stream, source = driver.stream(), noise(100)
    with concurrent.futures.ThreadPoolExecutor() as pool, driver.held_shut(stream):
        waiting = pool.submit(tailrace.to_device, source, stream=stream)
        assert not concurrent.futures.wait([waiting], 0.05).done
    assert_same(waiting.result(), source)


def test_threads_copy_at_once():
    def there_and_back(source):
        for _ in range(5):
            assert_same(tailrace.to_device(source.T), source.T)

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        list(pool.map(there_and_back, [noise((300, 500)) for _ in range(4)]))
