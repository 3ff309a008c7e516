"""tailrace load: what it lists, chooses and reports."""

import os
import resource
import socket

import numpy as np
import pytest
from command import peak_memory, refuse, report, run, saved, succeed, with_header
from samples import entry, framed, index, model, write

TENSORS = {"l.0.w": ("BF16", [64, 32]), "l.1.w": ("F32", []), "head[0]": ("U8", [3 << 20])}


def names(result):
    return [tensor["name"] for source in result["inputs"] for tensor in source["tensors"]]


@pytest.fixture
def path():
    return write("m.safetensors", model(TENSORS, {"format": "pt"}))


@pytest.mark.gpu
def test_the_report(path):
    write("a.npy", saved(np.ones((2, 3), ">f8").T))
    lines = succeed("load", "--verify", path, "a.npy").stdout.decode().splitlines()
    assert [" ".join(line.split()) for line in lines[:7]] == [
        "m.safetensors: safetensors, 3 tensors, 3.0 MiB",
        "format = pt",
        "l.0.w bfloat16 64 x 32 4 KiB",
        "l.1.w float32 scalar 4 B",
        "head[0] uint8 3145728 3 MiB",
        "a.npy: npy, 1 tensor, 48 B",
        "- float64 3 x 2, Fortran order 48 B",
    ]
    assert lines[7].startswith("Loaded 3.0 MiB in ")
    assert lines[-2].startswith("Limited by ")
    assert lines[-1].startswith("Verified")


@pytest.mark.backend
def test_a_subset(path):
    result = report("load", "--verify", "--only", "head[0]", "--only", "*.0.*", path)
    assert names(result) == ["l.0.w", "head[0]"]
    assert (result["bytes"], result["verified"]) == (4096 + (3 << 20), True)
    assert result["bytes_per_second"] == pytest.approx(result["bytes"] / result["seconds"], 1e-3)
    assert 'no tensor matches "tail"' in refuse("load", "--only", "l.*", "--only", "tail", path)


@pytest.mark.backend
def test_a_subset_of_a_pipe(path):
    result = report("load", "--only", "head*", "-", input=path.read_bytes())
    assert (names(result), result["limited_by"]) == (["head[0]"], "pipe")
    assert "cannot be read again" in refuse("load", "--verify", "-", input=path.read_bytes())


def test_standard_input_that_is_a_socket():
    ours, theirs = socket.socketpair()
    with ours, theirs:
        ours.sendall(model({"a": ("U8", [5])}))
        result = report("load", "-", stdin=theirs)
    assert (names(result), result["limited_by"]) == (["a"], "pipe")


def test_standard_input_that_is_a_named_pipe_whose_writer_has_finished():
    os.mkfifo("pipe")
    with os.fdopen(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe:
        write("pipe", model({"a": ("U8", [5])}))
        assert names(report("load", "-", stdin=pipe)) == ["a"]


def checkpoint(shards, keys=0):
    for i in range(shards):
        write(str(i), model({str(i): ("U8", [1])}, {f"{k}.{i}": "" for k in range(keys)}))
    return index({str(i): str(i) for i in range(shards)})


def test_more_shards_than_files_may_be_open():
    def limited(*limits):
        return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_NOFILE, limits)}

    path = checkpoint(50)
    assert report("load", path, **limited(32, 128))["bytes"] == 50
    assert "`ulimit -n` is too low to keep its 50" in refuse("load", path, **limited(32, 32))


def test_the_metadata_of_many_shards_is_all_there_and_in_order():
    metadata = report("load", "--list", checkpoint(100, keys=20))["inputs"][0]["metadata"]
    assert list(metadata) == sorted(f"{k}.{i}" for k in range(20) for i in range(100))


@pytest.mark.backend
def test_more_than_the_device_may_hold(path):
    assert "--only" in refuse("load", "--device-memory", "2M", path)
    assert report("load", "--device-memory", "2M", "--only", "l.*", path)["bytes"] == 4100


def test_listing_needs_no_back_end(path):
    result = report("load", "--list", "--backend", "cuda", "--device", "63", path)
    assert names(result) == list(TENSORS)
    assert "seconds" not in result


def test_text_from_the_file_is_escaped():
    name = "a\tb\x1b[2J\n\u202e\x9b"
    path = write("m\x1b", framed({name: entry(), "__metadata__": {name: name + "x" * 999}}))
    lines = succeed("load", "--list", path).stdout.decode().split("\n")
    assert len(lines) == 4
    assert all(line.isprintable() and len(line) < 200 for line in lines)
    assert lines[2].split()[0] == r"a\x09b\x1b[2J\x0a\xe2\x80\xae\xc2\x9b"
    assert names(report("load", path)) == [name]


def test_a_cold_file_is_told_from_a_cached_one():
    size = 64 << 20  # far more than the kernel reads ahead
    path = write("large.npy", saved(np.ones(size, "u1")))

    assert report("load", path)["cold_bytes"] == 0
    with path.open("rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        try:
            os.preadv(file.fileno(), [bytearray(1)], size, os.RWF_NOWAIT)
        except OSError as error:
            is_cold = isinstance(error, BlockingIOError)
        else:
            is_cold = False
    if not is_cold:
        pytest.skip("this file system keeps its files in memory")
    assert report("load", "--verify", path)["limited_by"] == "storage"


@pytest.mark.parametrize("arguments", ["", "--list --verify a", "--device-memory 0 a"])
def test_wrong_usage(arguments):
    assert run("load", *arguments.split()).returncode == 2


def test_a_missing_file():
    assert "No such file" in refuse("load", "absent.npy")


@pytest.mark.backend
def test_the_benchmark_runs_and_leaves_no_file(folder):
    results = report("bench", "load", "--quick", env={"TMPDIR": str(folder)})["load"]
    ways = {way["way"]: way for way in results}
    assert {"pinned", "warm", "warm-first", "warm-driver"} <= set(ways)
    assert ("cold" in ways) == ("direct" in ways)
    assert ways["warm"]["share_of_ceiling"] == pytest.approx(
        ways["pinned"]["seconds"] / ways["warm"]["seconds"], 1e-3
    )
    assert not list(folder.iterdir())


def test_host_memory_does_not_grow_with_the_file():
    """On the host back end the tensor itself is host memory. Swapping its bytes needs the most."""
    peaks = []
    for size in 32 << 20, 160 << 20:
        header = f"{{'descr': '>u2', 'fortran_order': False, 'shape': ({size // 2},)}}"
        path = write("a.npy", with_header(header.encode()))
        os.truncate(path, path.stat().st_size + size)
        peaks.append(peak_memory("load", "--verify", path) - size)
    assert peaks[1] - peaks[0] < 48 << 20
