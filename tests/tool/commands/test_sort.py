"""tailrace sort against np.sort, all at once and in runs."""

import json
import os
import re
import resource
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from command import (
    IN,
    OUT,
    TAILRACE,
    files,
    peak_memory,
    random_array,
    refuse,
    report,
    saved,
    succeed,
    with_header,
)

SMALL = ("--device-memory", "256K")
SPILL = (*SMALL, "--host-memory", "1M")
DTYPES = "u1 i1 <u2 >i2 <i4 >u4 <u8 <i8 >i8 <f2 <f4 >f4 <f8 >f8 <M8[ns] >m8[s]"


def bits(array):
    return array.view(f"{array.dtype.str[0]}u{array.itemsize}")


def with_extremes(array):
    """Adds the patterns at which orders turn: zeros, infinities, NaNs of either sign, NaT."""
    top = 1 << (8 * array.itemsize - 1)
    patterns = [0, 1, top - 1]
    if array.dtype.kind == "f":
        infinity = int(bits(np.array([np.inf], array.dtype))[0])
        patterns += [infinity - 1, infinity, infinity + 1]
    array = array.copy()
    places = np.linspace(0, array.size - 1, 4 * len(patterns), dtype=int)
    bits(array)[places] = np.array(2 * (patterns + [top + p for p in patterns]), np.uint64)
    return array


def assert_sorted(result, array):
    """np.sort may change the bits of a NaN, so those are compared apart."""
    assert result.dtype == array.dtype
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(result, np.sort(array, axis=None))
    assert np.array_equal(np.sort(bits(result)), np.sort(bits(array), axis=None))


def check(array, *flags, **options):
    IN.write_bytes(saved(array))
    result = report("sort", IN, OUT, *flags, **options)
    assert_sorted(np.load(OUT), array)
    assert (result["count"], result["bytes"]) == (array.size, array.nbytes)
    assert set(Path().iterdir()) == {IN, OUT}
    return result


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", DTYPES.split())
def test_each_dtype_gives_the_same_bytes_at_once_and_in_runs(dtype):
    array = with_extremes(random_array((400_008 // np.dtype(dtype).itemsize,), dtype))
    assert check(array)["runs"] == 1
    at_once = OUT.read_bytes()
    result = report("sort", IN, OUT, *SMALL)
    assert result["runs"] > 3
    assert 0 < result["device_memory_bytes"] <= 256 * 1024
    assert OUT.read_bytes() == at_once


def test_the_file_is_the_one_that_numpy_saves():
    for array in (random_array((1000,), ">i4"), random_array((1000,), "u1") > 99):
        check(array)
        assert OUT.read_bytes() == saved(np.sort(array))


def test_negative_zero_comes_first():
    check(np.array([0.0, -0.0, 1.0, 0.0, -0.0]))
    assert np.signbit(np.load(OUT)).tolist() == [True, True, False, False, False]


def skewed(name, count):
    random = random_array((count,), "<u8")
    ramp = np.arange(count, dtype="<u8")
    return {
        "equal": np.full(count, 2**64 - 1, "<u8"),
        "rising": ramp,
        "falling": ramp[::-1],
        "two values": random >> np.uint64(63) << np.uint64(40),
        "one outlier": np.where(ramp == count // 3, random, np.uint64(7)),
        "mostly one": np.where(ramp % 10 == 0, random, np.uint64(2**63)),
        "powers": random >> (random & np.uint64(63)),
        "sawtooth": ramp % np.uint64(1000),
    }[name]


@pytest.mark.parametrize(
    "name",
    ["equal", "rising", "falling", "two values", "one outlier", "mostly one", "powers", "sawtooth"],
)
def test_any_skew_on_several_threads_and_through_several_merges(name):
    array = skewed(name, 300_001)
    check(array, env={"TAILRACE_THREADS": "5"})
    assert check(array, *SPILL)["merges"] == 2


@pytest.mark.gpu
def test_runs_go_to_the_disk_only_when_memory_is_full():
    array = random_array((600_000,), "<f4")
    assert check(array, "--device-memory", "1M")["spilled_bytes"] == 0
    assert check(array, "--device-memory", "1M", "--host-memory", "2M")["spilled_bytes"] > 0
    assert check(array, "--device-memory", "100K", "--host-memory", "1M")["merges"] > 1


@pytest.mark.backend
def test_a_device_with_less_than_the_flag_allows():
    env = {"TAILRACE_DEVICE_MAX": "1M"}
    assert check(random_array((300_000,), "<i4"), "--device-memory", "1G", env=env)["runs"] > 2


@pytest.mark.parametrize("piped", [False, True])
def test_sizes_round_the_end_of_a_run(piped):
    array = random_array((100_000,), "<i4")
    scratch = check(array[:0])["device_memory_bytes"] - 2 * 256
    capacity = (check(array, *SMALL)["device_memory_bytes"] - scratch) // 8
    for count in (1, 2, capacity - 1, capacity, capacity + 1, 2 * capacity):
        part = array[:count]
        part.tofile(IN)
        source = {"input": part.tobytes()} if piped else {}
        result = report("sort", "-" if piped else IN, OUT, "--dtype", "i32", *SMALL, **source)
        assert result["runs"] == -(-count // capacity)
        assert OUT.read_bytes() == np.sort(part).tobytes()


@pytest.mark.gpu
@pytest.mark.parametrize("flags", [(), ("--device-memory", "48M")])
def test_a_file_large_enough_for_the_ring_and_a_mapping(flags):
    array = np.arange(2**24, dtype="<u4") * np.uint32(0x9E3779B1) % np.uint32(2**24)
    np.save(IN, array)
    succeed("sort", IN, OUT, *flags, env={"TAILRACE_THREADS": "4"})
    assert np.array_equal(np.load(OUT), np.arange(array.size))


@pytest.mark.parametrize("command", ["sort --flatten", "sort", "transpose"])
def test_the_process_stays_inside_the_host_memory(command):
    np.save(IN, random_array((2, 2)))
    idle = peak_memory(*command.split(), IN, OUT)
    np.save(IN, random_array((3000, 4000)))
    assert peak_memory(*command.split(), IN, OUT) > idle + 64 * 2**20
    assert peak_memory(*command.split(), IN, OUT, "--host-memory", "16M") <= idle + 16 * 2**20


@pytest.mark.parametrize("shape", [(), (0, 3), (1, 5), (4, 5, 6)])
@pytest.mark.parametrize("order", ["C", "F"])
def test_flatten_takes_any_shape(shape, order):
    check(np.asarray(random_array(shape), order=order), "--flatten")


def check_rows(array, *flags, **options):
    IN.write_bytes(saved(array))
    result = report("sort", IN, OUT, *flags, **options)
    assert OUT.read_bytes() == saved(np.sort(array))
    return result


@pytest.mark.parametrize("shape", [(0, 3), (3, 0), (1, 500), (500, 1), (4, 5, 6), (1, 1, 1)])
def test_other_shapes_are_sorted_along_the_last_axis(shape):
    check_rows(random_array(shape, "<i4"))


@pytest.mark.parametrize("dtype", ["i1", ">u2", "<f4", ">f8"])
def test_short_rows_in_several_batches_and_on_several_threads(dtype):
    array = with_extremes(random_array((1301 * 333,), dtype)).reshape(1301, 333)
    IN.write_bytes(saved(array))
    result = report("sort", IN, OUT, "--host-memory", "1M", env={"TAILRACE_THREADS": "3"})
    assert (result["rows"], result["runs"], result["count"]) == (1301, 0, array.size)
    rows = np.load(OUT)
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(rows, np.sort(array))
    assert np.array_equal(np.sort(bits(rows)), np.sort(bits(array)))


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("flags", "merges"), [((), 0), (("--device-memory", "1M"), 1), (SPILL, 2)], ids=str
)
def test_long_rows_go_to_the_device_one_by_one(flags, merges):
    result = check_rows(random_array((3, 300_001), "<i8"), *flags)
    assert (result["rows"], result["merges"]) == (3, merges)
    assert result["runs"] > merges


@pytest.mark.parametrize("flags", [(), SPILL])
def test_rows_from_a_pipe_are_measured_before_any_is_written(flags):
    array = random_array((3000, 100), "<i4")
    data = saved(array)
    assert succeed("sort", "-", "-", *flags, input=data).stdout == saved(np.sort(array))
    assert "cut off" in refuse("sort", "-", "-", *flags, input=data[:-1])
    assert "bytes follow" in refuse("sort", "-", "-", *flags, input=data + b"\n")


def test_shapes_that_have_no_rows_in_the_file():
    np.save(IN, random_array(()))
    assert "is 0-D" in refuse("sort", IN, OUT)
    np.save(IN, random_array((4, 5)).T)
    assert "in Fortran order" in refuse("sort", IN, OUT)
    header = b"{'descr': '|u1', 'fortran_order': True, 'shape': (1, 3)}\n"
    result = succeed("sort", "-", "-", input=with_header(header, b"cab"))
    assert result.stdout == saved(np.frombuffer(b"abc", "u1").reshape(1, 3))


@pytest.mark.parametrize(
    ("typed", "dtype"), [("u8", "u1"), ("<u8", "<u8"), (">i2", ">i2"), ("float64", "<f8")]
)
def test_raw_files(typed, dtype):
    array = random_array((5000,), dtype)
    array.tofile(IN)
    succeed("sort", IN, IN, "--dtype", typed)
    assert_sorted(np.fromfile(IN, dtype), array)


def test_bfloat16():
    every = np.random.default_rng(3).permutation(np.arange(2**16, dtype="<u2"))
    result = succeed("sort", "-", "-", "--dtype", "bf16", input=every.tobytes()).stdout
    widened = np.frombuffer(result, "<u2").astype("<u4") << 16
    assert_sorted(widened.view("<f4"), (every.astype("<u4") << 16).view("<f4"))


@pytest.mark.gpu
@pytest.mark.parametrize("flags", [(), SPILL])
def test_pipes_carry_the_data_and_the_report_moves_aside(flags):
    array = random_array((300_000,), "<i8")
    result = succeed("sort", "-", "-", "--json", *flags, input=saved(array))
    assert result.stdout == saved(np.sort(array))
    assert json.loads(result.stderr)["count"] == array.size


def test_nothing_to_sort():
    assert succeed("sort", "-", "-", "--dtype", "f32", input=b"").stdout == b""
    empty = saved(np.zeros(0))
    assert succeed("sort", "-", "-", input=empty).stdout == empty


GOOD = saved(random_array((100_000,)))
HUGE = b"{'descr': '<u8', 'fortran_order': False, 'shape': (1000000000000000000,)}\n"
BAD = {
    "a raw file needs --dtype)": (bytes(100), ()),
    "but it has 399999": (GOOD[:-1], SMALL),
    "bytes follow the array": (GOOD + b"\n", SMALL),
    "cut off": (with_header(HUGE, bytes(16)), ()),
    "its dtype is <c8": (saved(np.zeros(3, "c8")), ()),
    "its dtype is <U1": (saved(np.zeros(3, "U1")), ()),
    "its dtype is structured": (saved(np.zeros(3, "i4,i4")), ()),
    "its dtype is float128": (bytes(32), ("--dtype", "f128")),
    "its 400001 bytes are no whole number of 4-byte": (bytes(400001), ("--dtype", "f32", *SMALL)),
    "is a .npy file": (GOOD, ("--dtype", "f32")),
}


@pytest.mark.parametrize("cause", BAD)
def test_bad_input_changes_nothing_and_leaves_a_pipe_empty(cause):
    data, flags = BAD[cause]
    IN.write_bytes(data)
    for line in (refuse("sort", IN, IN, *flags), refuse("sort", "-", "-", *flags, input=data)):
        assert line.startswith(("tailrace: in.npy: ", "tailrace: standard input: "))
        assert cause in line


def test_budgets_that_cannot_be_met():
    IN.write_bytes(GOOD)
    assert "too little to sort in" in refuse("sort", IN, OUT, "--device-memory", "1K")
    assert "in missing: cannot write" in refuse("sort", IN, OUT, "--temp-dir", "missing")


def test_tmpdir_is_the_default_and_is_needed_only_to_spill():
    np.save(IN, random_array((600_000,)))
    succeed("sort", IN, OUT, *SMALL, env={"TMPDIR": "missing"})
    assert "in missing: cannot write" in refuse("sort", IN, OUT, *SPILL, env={"TMPDIR": "missing"})


@pytest.mark.parametrize("piped", [False, True])
@pytest.mark.parametrize("limit", [100_000, 2_400_100], ids=["in the spill", "at the very end"])
def test_a_full_disk_leaves_the_older_output(piped, limit):
    def set_limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

    np.save(IN, random_array((600_000,)))
    OUT.write_bytes(b"older")
    source = {"input": IN.read_bytes()} if piped else {}
    arguments = ("sort", "-" if piped else IN, OUT, *SPILL, "--temp-dir", ".")
    line = refuse(*arguments, preexec_fn=set_limit, **source)
    assert "File too large" in line
    assert ("a temporary file" in line) == (limit == 100_000)


def test_a_disk_that_is_really_full():
    """On a small file system, in a namespace that ends with the test."""
    np.save(IN, random_array((600_000,)))
    Path("small").mkdir()
    mount = "mount -t tmpfs -o size=3M none small"
    apart = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    if not shutil.which("unshare") or subprocess.run([*apart, mount], check=False).returncode:
        pytest.skip("cannot mount a file system")
    script = f'{mount} && echo older >small/out; "$@"; echo $?; ls -A small; cat small/out'
    command = [TAILRACE, "sort", IN, "small/out", *SPILL, "--temp-dir", "small"]
    result = subprocess.run([*apart, script, "sh", *command], capture_output=True, check=True)
    assert b"No space left on device" in result.stderr
    assert result.stdout.split() == [b"1", b"out", b"older"]


def has_unnamed_files():
    try:
        os.close(os.open(".", os.O_TMPFILE | os.O_WRONLY))
    except OSError:
        return False
    return True


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_signal_in_mid_spill_leaves_the_older_output_and_no_spill(number, folder):
    OUT.write_bytes(b"older")
    spill = folder / "spill"
    spill.mkdir()
    before = files()
    command = [TAILRACE, "sort", "-", OUT, "--dtype", "u32", *SPILL, "--temp-dir", spill]
    with subprocess.Popen(
        command,
        stdin=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        process.stdin.write(random_array((600_000,)).tobytes())
        process.stdin.flush()
        held = Path(f"/proc/{process.pid}/fd").iterdir()
        assert any(fd.readlink().parent == spill and fd.stat().st_size > 0 for fd in held)
        process.send_signal(number)
        assert process.wait() == -number
    assert OUT.read_bytes() == b"older"
    assert list(spill.iterdir()) == []
    if number != signal.SIGKILL or has_unnamed_files():
        assert files() == before


SLOW_SOURCE = """
import sys, time
data = open("in.npy", "rb").read()
for part in (data[:400_000], data[400_000:]):
    sys.stdout.buffer.write(part)
    sys.stdout.buffer.flush()
    time.sleep(0.6 * (len(part) == 400_000))
"""


@pytest.mark.parametrize(
    ("command", "label"),
    [
        ("sort --flatten --device-memory 256K", b"Sorting 2.2 MiB: "),
        ("transpose --host-memory 1M", b"Reading 2.2 MiB: "),
        ("frames --filter copy --size 100x100 --pixel-format gray", b"Filtering: "),
    ],
)
def test_slow_work_shows_progress_on_a_terminal(command, label):
    IN.write_bytes(saved(random_array((600, 1000)))[: 2_400_000 if "frames" in command else None])
    ours, theirs = os.openpty()
    with subprocess.Popen([sys.executable, "-c", SLOW_SOURCE], stdout=subprocess.PIPE) as source:
        succeed(*command.split(), "-", OUT, stdin=source.stdout, stderr=theirs)
    os.close(theirs)
    shown = os.read(ours, 4096)
    os.close(ours)
    assert shown.startswith(b"\r" + label)
    assert (b"so far" if "frames" in command else b" s left") in shown


def test_a_transpose_shows_progress_while_a_slow_pipe_takes_its_result():
    np.save(IN, random_array((600, 1000)))
    ours, theirs = os.openpty()
    command = [TAILRACE, "transpose", IN, "-", "--host-memory", "1M"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=theirs) as process:
        process.stdout.read(1)
        time.sleep(0.6)
        process.stdout.read()
    os.close(theirs)
    shown = os.read(ours, 4096)
    os.close(ours)
    assert re.search(rb"Transposing 2.2 MiB: [6-9]\d%, \d+ s left", shown)
