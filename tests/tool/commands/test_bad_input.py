"""Bad input gives one line that names the file and the cause, and changes nothing."""

import gzip
import io
import os
import pickle
from pathlib import Path

import numpy as np
import pytest
from command import IN, OUT, random_array, refuse, saved, with_header

GOOD = saved(random_array((30, 50)))


def claiming(shape, descr=b"'<f4'"):
    text = b"{'descr': %s, 'fortran_order': False, 'shape': %s}\n" % (descr, str(shape).encode())
    return with_header(text, bytes(16))


def npz():
    file = io.BytesIO()
    np.savez(file, np.eye(2))
    return file.getvalue()


BAD = {
    "it is empty": b"",
    "a raw file needs --dtype and --shape": bytes(100),
    "such as a .npz": npz(),
    "gzip": gzip.compress(GOOD),
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\n",
    "seems to be pickled": pickle.dumps(np.eye(2)),
    "pickled Python objects": saved(np.array([[{}, None]])),
    "cut off in the header, at byte 4": GOOD[:4],
    "cut off in the header, at byte 50": GOOD[:50],
    "cut off: 30 x 50 of <f4 takes 6000 bytes, but it has 0": GOOD[:128],
    "cut off: 30 x 50 of <f4 takes 6000 bytes, but it has 5999": GOOD[:-1],
    "bytes follow the array": GOOD + b"\n",
    "malformed header": GOOD.replace(b"False", b"Maybe"),
    "the shape overflows": claiming((2**32, 2**32)),
    "the array is 0-D": saved(np.zeros(())),
    "the array is 3-D": saved(np.zeros((2, 2, 2))),
    "elements of 3 bytes": saved(np.zeros((2, 2), "S3")),
    "elements of 12 bytes": saved(np.zeros((2, 2), "U3", order="F")),
    "unknown dtype '\\x1b[2J\\x9b'": claiming((2, 2), b"'\x1b[2J\x9b'"),
}


@pytest.mark.parametrize("cause", BAD)
def test_a_bad_file(cause):
    IN.write_bytes(BAD[cause])
    OUT.write_bytes(b"older")
    for output in (OUT, IN):
        line = refuse("transpose", IN, output)
        assert line.startswith("tailrace: in.npy: ")
        assert cause in line


@pytest.mark.parametrize("cause", BAD)
def test_a_bad_pipe(cause):
    line = refuse("transpose", "-", "-", input=BAD[cause])
    assert line.startswith("tailrace: standard input: ")
    assert cause in line


def test_a_huge_claim_is_not_believed():
    IN.write_bytes(claiming((10**8, 10**8)))
    assert "cut off" in refuse("transpose", IN, OUT)
    assert "cut off" in refuse("transpose", "-", OUT, input=IN.read_bytes())


def test_an_input_that_is_missing_or_a_folder():
    assert "in.npy: cannot open: No such file" in refuse("transpose", IN, OUT)
    IN.mkdir()
    assert "in.npy: cannot read: Is a directory" in refuse("transpose", IN, OUT)


def test_a_file_name_is_escaped():
    line = refuse("transpose", os.fsdecode(b"a\n\x1b[31m\xff\xc3\xa9.npy"), OUT)
    assert "a\\x0a\\x1b[31m\\xff\N{LATIN SMALL LETTER E WITH ACUTE}.npy" in line


@pytest.mark.parametrize(
    ("dtype", "shape", "cause"),
    [
        ("f32", "4x5", "takes 80 bytes, but it has 96"),
        ("f32", "5x5", "takes 100 bytes, but it has 96"),
        ("u8", "3x4", "u8 counts bits; for NumPy's u8, say uint64"),
        ("f64", "4294967296x4294967296", "overflows"),
    ],
)
def test_a_raw_shape_that_disagrees(dtype, shape, cause):
    Path("in.raw").write_bytes(bytes(96))
    assert cause in refuse("transpose", "in.raw", "out.raw", "--dtype", dtype, "--shape", shape)
