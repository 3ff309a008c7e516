"""A bad file gets one printable line that names it and the cause, and CUDA is never started."""

import gzip
import io
import json
import os
import pickle
from pathlib import Path

import numpy as np
import pytest
from command import refuse, saved, with_header
from samples import entry, framed, index, model, write

ONE = json.dumps(entry())
NO_GPU = ["--backend", "cuda", "--device", "63"]  # to start the back end would be another error


def npz():
    file = io.BytesIO()
    np.savez(file, a=np.zeros(1))
    return file.getvalue()


FILES = {
    "is empty": b"",
    "not a .npy or safetensors file": b"1,2,3\n4,5,6\n7,8,9\n",
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 5\n",
    "a web page": b"<!DOCTYPE html>\n<html>",
    "zip archive": npz(),
    "gzip": gzip.compress(model({"a": ("U8", [1])}), mtime=0),
    "seems to be pickled": pickle.dumps([1, 2, 3]),
    "GGUF": b"GGUF\3\0\0\0" + bytes(20),
    "HDF5": bytes(1024) + b"\x89HDF\r\n\x1a\n" + bytes(20),
    "UTF-16": '{"weight_map": {}}'.encode("utf-16"),
    "pickled Python objects": saved(np.array([{}])),
    "the array: it ends at byte 152, outside the file": saved(np.zeros(3))[:-1],
    "cut off in the header, which takes 128": saved(np.zeros(3))[:50],
    "descr is not UTF-8": b"\x93NUMPY\3\0\x40\0\0\0"
    + b"{'descr': [('\xe9', 'u1')], 'fortran_order': False, 'shape': (0,)}".ljust(0x40),
    "the shape overflows": with_header(
        b"{'descr': '<f8', 'fortran_order': False, 'shape': (4611686018427387904, 4)}"
    ),
    "past the format's limit": b"\xff" * 7 + b"\0{}",
    "cut off in the header, which takes 99999998": (99_999_990).to_bytes(8, "little") + b"{" * 9,
    "expected an object at byte 0": bytes([9]) + bytes(100),
    "the JSON is cut off": framed('{"a":{"dtype":"U'),
    "nests past the limit": framed('{"a":{"x":' + "[" * 100_000),
    'tensor "b": it ends at byte': framed({"a": entry(), "b": entry(2, 2**40)}),
    "outside any file": framed({"a": entry(0, 2**64 - 1)}),
    "from 0 to 2^64 - 1": framed({"a": entry(0, 2**64)}),
    "a whole number": framed({"a": entry(shape=[2.0])}),
    "at byte 32 of the JSON": framed({"a": entry(shape=[-2])}),
    "a start and a later end": framed({"a": entry(2, 0, shape=[2])}),
    "data_offsets is not": framed({"a": entry() | {"data_offsets": [0, 1, 2]}}),
    'tensors "a" and "b" overlap': framed({"a": entry(0, 2), "b": entry(1, 2)}),
    'gap of 1 bytes before tensor "a"': framed({"a": entry(1, 2)}),
    "1 bytes follow the last tensor": framed({"a": entry()}, b"abc"),
    "float32 takes 8 bytes, but it has 2": framed({"a": entry(dtype="F32")}),
    'tensor "a": the shape overflows': framed({"a": entry(shape=[2**63 + 1, 2])}),
    "ends inside a byte": framed({"a": entry(dtype="F4", shape=[3])}),
    "limit of 64 dimensions": framed({"a": entry(shape=[1] * 64 + [2])}),
    'unknown dtype "Q4"': framed({"a": entry(dtype="Q4")}),
    "shape is missing": framed({"a": {"dtype": "U8", "data_offsets": [0, 2]}}),
    "dtype is there twice": framed('{"a":{"dtype":"U8",' + ONE[1:] + "}"),
    'two tensors named "a"': framed(f'{{"a":{ONE},"\\u0061":{ONE}}}'),
    'the key "k" is there twice': framed('{"__metadata__":{"k":"1","k":"2"}}', b""),
    '"__metadata__": it is there twice': framed('{"__metadata__":{},"__metadata__":{}}', b""),
    '"__metadata__": expected a string': framed({"__metadata__": {"k": 1}}, b""),
    "U+0000": framed({"a\0b": entry()}),
    "sound escapes": framed({"\ud800": entry()}),
    "in UTF-8": framed(b'{"\xff":' + ONE.encode() + b"}"),
    "only white space": framed(f'{{"a":{ONE}}}\0'),
    "expected a string at": framed(f'{{"a":{ONE},}}'),
    '"\\x1b[2J\\x0a\\xe2\\x80\\xae"': framed({"\x1b[2J\n\u202e": entry(dtype="F32")}),
    "not a checkpoint's index": b'{"architectures": ["GPT2"]}',
    '"weight_map": expected an object': b'{"weight_map": []}',
}


@pytest.mark.parametrize("cause", FILES)
def test_a_bad_file(cause):
    line = refuse("load", *NO_GPU, write("bad", FILES[cause]))
    assert line.startswith("tailrace: bad: ")
    assert cause in line


@pytest.mark.parametrize("file", [model({"a": ("U8", [90])}), saved(np.zeros(20, ">f4"))])
def test_a_pipe_that_ends_early(file):
    assert "cut off" in refuse("load", "-", input=file[:30])
    assert "ends too soon" in refuse("load", "-", input=file[:-1])


@pytest.mark.parametrize("name", ["../shard", "sub/../../shard", "sub//..", "..", "{}/shard", ""])
def test_a_shard_outside_the_folder(folder, name):
    write("shard", model({"a": ("U8", [1])}))
    Path("m/sub").mkdir(parents=True)
    path = index({"a": name.format(folder)}, "m/index.json")
    assert "is not inside the index's folder" in refuse("load", path)


@pytest.mark.parametrize(
    ("shard", "cause"),
    [
        (None, 'cannot open the shard "shard": No such file'),
        (FILES["Git LFS pointer"], "shard: not a .npy or safetensors file: it seems to be a Git"),
        (model({"b": ("U8", [1])}), 'the shard "shard" has no tensor "a"'),
        (model({"a": ("U8", [9])})[:-1], 'shard: tensor "a": it ends at byte'),
        (saved(np.zeros(1)), "is not a safetensors file"),
        (b'{"weight_map": {"a": "shard"}}', "is not a safetensors file"),
    ],
)
def test_a_bad_shard(shard, cause):
    if shard:
        write("shard", shard)
    assert cause in refuse("load", index({"a": "shard"}))


def test_a_shard_that_is_a_pipe_is_not_waited_for():
    os.mkfifo("shard")
    assert "not a plain file" in refuse("load", index({"a": "shard"}))


def test_a_tensor_in_two_shards_that_the_index_does_not_settle():
    for name in "ab":
        write(name, model({name: ("U8", [1]), "both": ("U8", [1])}))
    assert 'two tensors named "both"' in refuse("load", index({"a": "a", "b": "b"}))


def test_too_many_shards():
    assert "past the limit" in refuse("load", index({str(i): str(i) for i in range(10_001)}))
