"""A program for release 0.1.0, which uses each of its functions and arguments."""

import errno
from pathlib import Path

import numpy as np

import tailrace


def same(found, expected):
    assert np.array_equal(tailrace.to_host(found), expected)


def raised(kind, function, *arguments, **keywords):
    try:
        function(*arguments, **keywords)
    except kind as error:
        return error
    raise AssertionError(f"{function.__name__} raised no {kind.__name__}")


data = np.random.default_rng(1).integers(0, 100, (600, 50)).astype("f4")
assert isinstance(tailrace.has_gpu(), bool)
assert isinstance(tailrace.__version__, str)

array = tailrace.to_device(data, device=0, framework=None, stream=None)
assert isinstance(array, tailrace.Array)
assert (array.shape, array.dtype, array.strides) == (data.shape, data.dtype, data.strides)
assert (array.nbytes, array.kind, array.device, len(array)) == (data.nbytes, "device", 0, 600)
same(array.T[::2, 1:], data.T[::2, 1:])
out = np.empty_like(data)
assert tailrace.to_host(array, out=out) is out
same(out, data)
same(tailrace.to_host(array, kind="pinned"), data)

batch = tailrace.to_device({"x": data, "pair": (data[0], [data[1]]), "name": "first"})
assert batch["name"] == "first"
same(batch["pair"][1][0], data[1])

for kind in "auto", "pageable", "pinned", "write-combined", "device", "pitched", "mapped":
    block = tailrace.empty(data.shape, dtype="float32", kind=kind, device=0)
    assert tailrace.copy(dst=block, src=array) is None
    same(block, data)
stats = tailrace.memory_stats("device")
assert isinstance(stats, tailrace.MemoryStats)
assert stats.used >= data.nbytes
tailrace.trim()

upload = tailrace.to_device_async(data)
assert isinstance(upload, tailrace.Transfer)
same(tailrace.to_host_async(upload.wait(timeout=60)).wait(), data)
assert upload.done()
tailrace.copy_async(array[0], data[1]).wait()
same(array[0], data[1])

tailrace.save("data.npy", data)
same(tailrace.load(Path("data.npy")), data)
tailrace.save(path="two.safetensors", data={"a": data, "b": data[0]}, metadata={"format": "pt"})
assert type(tailrace.load("two.safetensors")) is dict
assert list(tailrace.load("two.safetensors", keys=["b"])) == ["b"]
assert list(tailrace.load("two.safetensors", keys=lambda name: name == "a")) == ["a"]
assert isinstance(tailrace.load("two.safetensors", "numpy")["a"], np.ndarray)
assert isinstance(tailrace.load("data.npy", device="cpu"), np.ndarray)
same(tailrace.load("data.npy", kind="pinned"), data)
tailrace.load("two.safetensors", out={"a": array})
same(array, data)

rows = []
tailrace.map(lambda chunk: rows.append(chunk.shape[0]), data, chunk_rows=250)
assert rows == [250, 250, 100]
tailrace.map(fn=lambda chunk: chunk, src="data.npy", out="mapped.npy", device_memory="64M")
same(np.load("mapped.npy"), data)

batches = tailrace.prefetch(np.split(data, 3), depth=1, device=0)
assert len(batches) == 3
for _ in range(2):
    same(np.concatenate([tailrace.to_host(one) for one in batches]), data)
batches.close()

Path("bad.npy").write_bytes(b"\x93NUMPY\x01\x00\x04\x00junk")
raised(ValueError, tailrace.load, "bad.npy")
raised(ValueError, tailrace.copy, array, data[1:])
raised(TypeError, tailrace.copy, array, data.astype("i4"))
raised(KeyError, tailrace.load, "two.safetensors", keys=["c"])
raised(MemoryError, tailrace.empty, 1 << 50, "u1", "device")
assert raised(OSError, tailrace.load, "missing.npy").errno == errno.ENOENT
print("all is well")
