"""Inputs that shrink, limits on the address space, durable outputs, and other tools' spellings."""

import gzip
import os
import resource
from pathlib import Path

import numpy as np
import pytest
from command import IN, OUT, random_array, report, run, saved, succeed, transposed

MIB = 1 << 20
FRAME = 64 * 48
HEADER = b"YUV4MPEG2 W64 H48 F30:1 Cmono\n"
VIDEO = HEADER + (b"FRAME\n" + bytes(FRAME)) * 100
MATRIX = random_array((1000, 1000))
RAW_FRAMES = "frames --filter blur --size 64x48 --pixel-format gray"
TRACE = Path(__file__).parents[1] / "doctor" / "traces" / "scan.healthy.json.gz"
HOOKS = {
    "LD_PRELOAD": os.environ["FILE_HOOKS"],
    "ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0",
}

unsanitized = pytest.mark.skipif(
    bool(os.environ.get("SANITIZERS")), reason="a sanitizer's own memory would count"
)

# The command, its input, and the size to which that shrinks.
SHRINKING = {
    "between frames": ("frames --filter blur", VIDEO, len(HEADER) + 5 * (6 + FRAME)),
    "within a frame": ("frames --filter blur", VIDEO, len(VIDEO) // 2),
    "before the first frame": ("frames --filter blur", VIDEO, len(HEADER)),
    "raw frames": (RAW_FRAMES, bytes(100 * FRAME), 5 * FRAME),
    "raw frames to nothing": (RAW_FRAMES, bytes(100 * FRAME), 0),
    "sort": ("sort --flatten", saved(MATRIX), 2 * MIB),
    "sort of rows": ("sort", saved(MATRIX), 2 * MIB),
    "sort in runs": ("sort --dtype u32 --device-memory 1M", MATRIX.tobytes(), 2 * MIB),
    "transpose": ("transpose", saved(MATRIX), 2 * MIB),
    "transpose in tiles": ("transpose --host-memory 2M", saved(MATRIX), 2 * MIB),
    "Fortran order": ("transpose", saved(MATRIX.T), 2 * MIB),
    "load": ("load", saved(MATRIX), 2 * MIB),
}


@pytest.mark.backend
@pytest.mark.parametrize("case", SHRINKING)
def test_an_input_that_shrinks_is_an_error_and_the_old_output_stays(case):
    command, data, size = SHRINKING[case]
    IN.write_bytes(data)
    OUT.write_bytes(b"old")
    environment = HOOKS | {"SHRINK_FILE": str(IN), "SHRINK_TO": str(size)}
    result = run(*command.split(), IN, *([] if command == "load" else [OUT]), env=environment)
    assert IN.stat().st_size == size
    assert result.returncode == 1
    assert result.stderr.startswith(b"tailrace: in.npy: ")
    assert result.stderr.count(b"\n") == 1
    assert OUT.read_bytes() == b"old"


@pytest.mark.parametrize("form", [bytes, gzip.decompress], ids=["gzipped", "plain"])
def test_a_trace_that_shrinks_is_an_error_and_the_old_page_stays(form):
    data = form(TRACE.read_bytes())
    IN.write_bytes(data)
    OUT.write_bytes(b"old")
    environment = HOOKS | {"SHRINK_FILE": str(IN), "SHRINK_TO": str(len(data) // 2)}
    result = run("doctor", "--html", OUT, IN, env=environment)
    assert (result.returncode, result.stdout) == (1, b"")
    assert result.stderr.startswith(b"tailrace: in.npy: ")
    assert b"cut off while it was being read" in result.stderr
    assert OUT.read_bytes() == b"old"


@unsanitized
@pytest.mark.parametrize(
    ("limit", "megabytes", "flags"),
    [
        (resource.RLIMIT_AS, 48, []),
        (resource.RLIMIT_AS, 144, ["--host-memory", "1G"]),
        (resource.RLIMIT_DATA, 80, []),
    ],
)
def test_the_budget_heeds_a_limit_on_the_address_space(limit, megabytes, flags):
    array = random_array((4096, 2048), "<u8")
    IN.write_bytes(saved(array))
    options = {
        "preexec_fn": lambda: resource.setrlimit(limit, (megabytes * MIB, megabytes * MIB)),
        "env": {"TAILRACE_THREADS": "8"},
    }
    succeed("sort", "--flatten", IN, OUT, *flags, **options)
    assert OUT.read_bytes() == saved(np.sort(array, axis=None))
    succeed("transpose", IN, OUT, *flags, **options)
    assert OUT.read_bytes() == transposed(array)


@unsanitized
def test_a_pipe_of_unknown_size_is_sorted_under_such_a_limit():
    keys = random_array((1000,), "<u8")
    result = succeed(
        *("sort", "--dtype", "u64", "-", "-"),
        input=keys.tobytes(),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (256 * MIB, 256 * MIB)),
    )
    assert result.stdout == np.sort(keys).tobytes()


@pytest.mark.parametrize("command", ["transpose", "sort", "frames --filter copy", "doctor"])
def test_durable_flushes_a_new_file_and_its_folder(command):
    IN.write_bytes(VIDEO if "frames" in command else saved(MATRIX))
    files = [TRACE, "--html", OUT] if command == "doctor" else [IN, OUT]

    def flushes(*flags):
        OUT.unlink(missing_ok=True)
        return succeed(*command.split(), *files, *flags, env=HOOKS).stderr.count(b"flush")

    assert flushes() == 0
    assert flushes("--durable") >= 2


@pytest.mark.parametrize(
    ("name", "spellings"),
    [
        ("float16", "fp16 FP16 F16 half torch.float16 np.half Float16 <f2"),
        ("bfloat16", "BF16 torch.bfloat16 jnp.bfloat16 ml_dtypes.bfloat16"),
        ("float32", "fp32 F32 single numpy.float32 torch.float"),
        ("float64", "fp64 double torch.double"),
        ("uint8", "U8 uint8_t UINT8"),
        ("int64", "I64 int64_t torch.long"),
        ("bool", "BOOL np.bool_"),
    ],
)
def test_a_dtype_may_be_spelt_as_other_tools_do(name, spellings):
    IN.write_bytes(bytes(16))
    for spelling in spellings.split():
        assert report("sort", IN, OUT, "--dtype", spelling)["dtype"] == name


@pytest.mark.parametrize(
    "pair",
    [
        "(2, 3)",
        "[2, 3]",
        "(2,3,)",
        " 2 x 3 ",
        "2X3",
        "2 3",
        "2*3",
        "2\u00d73",
        "torch.Size([2, 3])",
    ],
)
def test_a_shape_or_a_size_may_be_spelt_as_it_is_printed(pair):
    IN.write_bytes(bytes(6))
    matrix = report("transpose", IN, OUT, "--dtype", "u8", "--shape", pair)
    assert (matrix["rows"], matrix["columns"]) == (2, 3)
    video = report("frames", IN, OUT, "--filter=copy", "--pixel-format=gray", "--size", pair)
    assert (video["width"], video["height"]) == (2, 3)


@pytest.mark.parametrize("pair", ["(2, 3", "2, 3)", "(2, 3]", "(6,)", "2,,3", "(1, 2, 3)", "2.3"])
def test_what_is_not_two_counts_is_refused(pair):
    assert run("transpose", IN, OUT, "--dtype", "u8", "--shape", pair).returncode == 2


def test_names_may_have_capitals_and_underscores():
    IN.write_bytes(bytes(6))
    video = report("frames", IN, OUT, "--filter=Sobel", "--pixel-format=RGB24", "--size=2x1")
    assert (video["filter"], video["pixel_format"]) == ("sobel", "rgb24")
    matrix = report("transpose", IN, OUT, "--dtype=u8", "--shape=2x3", "--strategy=Depth_First")
    assert matrix["strategy"] == "depth-first"
