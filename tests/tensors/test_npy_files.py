"""What NumPy saves goes through the device, and NumPy reads the same values back."""

import io
from pathlib import Path

import numpy as np
import pytest
from command import IN, random_array, report, saved, with_header
from samples import resave, write

NUMBERS = ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", "c8", "c16"]
OTHERS = ["g", "G", "S5", "U3", "V7", "M8[ns]", "m8[25s]", "M8"]


def check(array, version=None):
    write(IN, saved(array, version))
    native = array
    if array.dtype.byteorder == ">":
        native = array.byteswap().view(array.dtype.newbyteorder("<"))
    assert resave(IN) == saved(native)


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("code", NUMBERS + OTHERS)
def test_every_dtype_in_either_byte_order(code, order):
    check(random_array((5, 7), np.dtype(code).newbyteorder(order)))


@pytest.mark.parametrize("code", NUMBERS)
def test_numbers_have_numpys_names(code):
    write(IN, saved(np.zeros(3, ">" + code)))
    [tensor] = report("load", "--list", IN)["inputs"][0]["tensors"]
    assert (tensor["dtype"], tensor["descr"]) == (np.dtype(code).name, repr(np.dtype(code).str))


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("shape", [(), (0,), (3, 0, 2), (1,) * 32, (2, 3, 4)])
def test_versions_and_shapes(shape, version):
    check(random_array(shape, ">f4"), version)


@pytest.mark.gpu
def test_a_large_big_endian_array_in_fortran_order_keeps_its_values():
    array = np.arange(2600 * 2500, dtype=">i4").reshape(2600, 2500).T
    write(IN, saved(array))
    back = np.load(io.BytesIO(resave(IN)))
    assert (back.dtype.str, back.flags.f_contiguous) == ("<i4", True)
    assert np.array_equal(back, array)


@pytest.mark.filterwarnings("ignore:Stored array in format")
@pytest.mark.parametrize(
    "dtype",
    [
        [("x", ">f4"), ("y", "<i2", (2, 3)), ("z", [("a", "u1"), ("b", ">u8")])],
        np.dtype([("a", "u1"), ("b", "f8")], align=True),
        [("größe", "<f4"), (("a title", "it's"), "u1")],
        [("長さ", "<f4")],
    ],
)
def test_structures_keep_their_fields(dtype):
    array = random_array((4,), dtype)
    write(IN, saved(array))
    back = np.load(io.BytesIO(resave(IN)))
    assert back.dtype == array.dtype
    assert [back[name].tobytes() for name in back.dtype.names] == [
        array[name].tobytes() for name in array.dtype.names
    ]


def test_a_header_from_python_2():
    write(IN, with_header(b"{u'descr': u'>u2', 'fortran_order': False, 'shape': (1L,)}\n", b"\1\2"))
    assert np.load(io.BytesIO(resave(IN))).tolist() == [0x102]


@pytest.mark.parametrize(
    "descr",
    [
        *(np.dtype(code).name for code in NUMBERS),
        *(">" + letter for letter in "?bBhHiIlLqQefdFD"),
        "<f",
        "B",
    ],
)
def test_a_dtype_as_it_is_spelt_by_hand(descr):
    header = f"{{'descr': '{descr}', 'fortran_order': False, 'shape': (2,)}}"
    array = np.load(write(IN, with_header(header.encode(), bytes(range(32)))))
    assert resave(IN) == saved(array.astype(array.dtype.newbyteorder("<")))


def test_of_several_arrays_in_one_file_the_first_is_read():
    first = saved(np.arange(3))
    assert resave(write(IN, first + saved(np.arange(9)))) == first


@pytest.mark.backend
@pytest.mark.parametrize("order", "<>")
def test_pipes_on_both_sides(order):
    array = np.arange(300_000, dtype=order + "u4")
    assert resave("/dev/stdin", "/dev/stdout", input=saved(array)) == saved(array.astype("<u4"))
    assert not Path("out").exists()
