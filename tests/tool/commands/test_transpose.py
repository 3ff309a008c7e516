"""The result is, byte for byte, the file that NumPy would write."""

import os
import re
from pathlib import Path

import numpy as np
import pytest
from command import IN, OUT, random_array, refuse, report, saved, succeed, transposed, with_header

PLAIN = "? i1 >i2 <u4 >u8 <f2 <f4 >f8 g <c8 >c16 M8[ns] m8[25s] M8 S1 S16 <U1 >U4 V2"
STRUCTURED = [
    [("x", "<f4"), ("y", ">i4")],
    [("rgba", "u1", (4,))],
    [("outer", [("inner", "<i2", (2, 2))], (2,))],
    [(("a title", "name"), "<f4"), ((7, "other"), "<f4")],
    [('it\'s "quoted" \\ ]),\n', "<i2"), ("O", "S2")],
    [("caf\N{LATIN SMALL LETTER E WITH ACUTE}", "<f8")],
    np.dtype([("flag", "u1"), ("value", "<f8")], align=True),
    {"names": ["middle"], "formats": ["<i2"], "offsets": [3], "itemsize": 8},
]


def check(array, *flags, version=None, **options):
    IN.write_bytes(saved(array, version))
    result = report("transpose", IN, OUT, *flags, **options)
    assert OUT.read_bytes() == transposed(array)
    return result


@pytest.mark.gpu
@pytest.mark.parametrize("strategy", ["standard", "zero-copy"])
@pytest.mark.parametrize(
    ("dtype", "shape"),
    [("u1", (1031, 2053)), ("<f2", (70001, 3)), ("<f4", (3001, 4099)), ("<c16", (129, 67))],
)
def test_each_strategy(strategy, dtype, shape):
    array = random_array(shape, dtype)
    result = check(array, "--strategy", strategy)
    assert result["strategy"] == strategy
    assert (result["rows"], result["columns"], result["bytes"]) == (*shape, array.nbytes)


@pytest.mark.gpu
def test_the_line_says_what_ran_where():
    info = report("info")
    IN.write_bytes(saved(random_array((3, 4))))
    (line,) = succeed("transpose", IN, OUT).stdout.decode().splitlines()
    assert "3 x 4 of <f4" in line
    assert info["transpose_strategy"] in line
    if info["backend"] == "host":
        assert f"host back end, as {info['host_reason']}" in line
    else:
        assert f"GPU 0, {info['gpus'][0]['name']}" in line


@pytest.mark.backend
@pytest.mark.parametrize("strategy", ["auto", "zero-copy"])
def test_a_matrix_larger_than_the_pinned_budget(strategy):
    check(random_array((1000, 1100)), "--strategy", strategy, env={"TAILRACE_PINNED_MAX": "4M"})


@pytest.mark.gpu
@pytest.mark.parametrize("strategy", ["standard", "depth-first", "breadth-first", "per-engine"])
@pytest.mark.parametrize("shape", [(1100, 301), (301, 1100)])
def test_a_matrix_larger_than_the_device_memory(strategy, shape):
    result = check(random_array(shape), "--strategy", strategy, "--device-memory", "1M")
    assert result["strategy"] == strategy
    assert result["chunks"] > 2
    assert 0 < result["device_memory_bytes"] <= 2**20


@pytest.mark.backend
def test_too_little_device_memory_names_what_would_do():
    array = random_array((30, 20))
    IN.write_bytes(saved(array))
    flags = ["--strategy", "sequential", "--device-memory"]
    line = refuse("transpose", IN, OUT, *flags, "100")
    smallest = re.search(r"smallest budget that would do is (\d+) bytes", line)[1]
    assert check(array, *flags, smallest)["strategy"] == "standard"


@pytest.mark.backend
def test_the_managed_strategy():
    assert check(random_array((300, 200)), "--strategy", "managed")["strategy"] == "managed"


@pytest.mark.backend
def test_auto_maps_only_shared_memory_that_the_cpu_caches():
    expected = {"jetson-tx2": "breadth-first", "jetson-orin": "zero-copy", None: "zero-copy"}
    strategy = check(random_array((30, 20)))["strategy"]
    assert strategy == expected.get(os.environ.get("SIMCUDA_PROFILE"), "per-engine")


@pytest.mark.backend
def test_the_last_device_can_be_chosen():
    last = max(len(report("info")["gpus"]) - 1, 0)
    assert check(random_array((40, 50)), "--device", str(last))["device"] == last
    assert f"no device {last + 1}" in refuse("transpose", IN, OUT, "--device", str(last + 1))


@pytest.mark.parametrize("dtype", [*PLAIN.split(), *STRUCTURED], ids=str)
def test_the_dtype_is_kept(dtype):
    check(random_array((37, 21), dtype))


@pytest.mark.backend
@pytest.mark.parametrize("shape", [(0, 0), (0, 5), (10**12, 0), (1, 1), (1, 9001), (9001, 1)])
def test_degenerate_shapes(shape):
    check(random_array(shape))


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_each_header_version(version):
    check(random_array((3, 4)), version=version)


@pytest.mark.filterwarnings("ignore:Stored array in format")
@pytest.mark.parametrize("name", ["\N{GREEK SMALL LETTER BETA}", "n" * 70000], ids=["3", "2"])
def test_field_names_that_need_a_later_version(name):
    check(random_array((3, 4), [(name, "<f4")]))


def test_fortran_order_needs_no_kernel():
    assert check(np.asfortranarray(random_array((30, 50))))["strategy"] is None


def test_a_header_from_python_2():
    array = random_array((2, 3), [("a", "<i2", (2,))])
    text = b"{'descr': [(u'a', '<i2', (2L,))], 'fortran_order': False, 'shape': (2L, 3L), }\n"
    IN.write_bytes(with_header(text, array.tobytes()))
    succeed("transpose", IN, OUT)
    assert OUT.read_bytes() == transposed(array)


@pytest.mark.parametrize(
    ("typed", "dtype", "shape"),
    [
        ("float32", "float32", "5x7"),
        ("f32", "float32", "5,7"),
        ("f4", "float32", "5, 7"),
        ("u8", "uint8", "5X7"),
        ("<u8", "uint64", "5x7"),
        ("i8", "int8", "5x7"),
        ("f16", "float16", "5x7"),
        ("f8", "float64", "5x7"),
        ("c128", "complex128", "5x7"),
    ],
)
def test_raw_files(typed, dtype, shape):
    array = random_array((5, 7), dtype)
    array.tofile("in.raw")
    result = report("transpose", "in.raw", "out.raw", "--dtype", typed, "--shape", shape)
    assert result["dtype"] == dtype
    assert Path("out.raw").read_bytes() == array.T.tobytes()


@pytest.mark.gpu
@pytest.mark.parametrize("shape", [(1103, 701), (3, 300001), (300001, 3)])
def test_a_matrix_larger_than_the_host_memory(shape):
    assert check(random_array(shape), "--host-memory", "1M")["tiles"] > 4


@pytest.mark.parametrize("dtype", ["u1", "c16"])
@pytest.mark.parametrize("strategy", ["standard", "zero-copy"])
def test_tiles_of_other_elements(dtype, strategy):
    array = random_array((997, 1009 // np.dtype(dtype).itemsize), dtype)
    assert check(array, "--host-memory", "1M", "--strategy", strategy)["tiles"] > 1


@pytest.mark.parametrize("shape", [(1103, 701), (3, 300001)])
@pytest.mark.parametrize("order", ["C", "F"])
def test_pipes_larger_than_the_host_memory(shape, order):
    array = random_array(shape)
    source = saved(np.asarray(array, order=order))
    flags = ["--host-memory", "1M", "--temp-dir", "."]
    assert succeed("transpose", "-", "-", *flags, input=source).stdout == transposed(array)
    assert list(Path().iterdir()) == []
