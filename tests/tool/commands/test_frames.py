"""`tailrace frames`: on what ffmpeg writes, on raw frames, through pipes, and on bad input."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from command import TAILRACE, refuse, report, run, succeed

IN = Path("in.y4m")
OUT = Path("out.y4m")
HEADER = b"YUV4MPEG2 W7 H5 F30000:1001 Ip A1:1 C420jpeg XNOTE=\xff\x1b\n"
FRAME_BYTES = 7 * 5 + 2 * 4 * 3
Y4M_FORMATS = [
    *["yuv411p", "yuvj420p", "yuva444p", "gray", "gray9le", "gray10le", "gray12le", "gray16le"],
    *[
        f"yuv{chroma}p{bits}"
        for chroma in (420, 422, 444)
        for bits in ("", "9le", "10le", "12le", "14le", "16le")
    ],
]
RAW_FORMATS = ["rgba", "bgra", "rgb24", "bgr24", "nv12", "yuv410p", "yuv440p", "yuva420p10le"]


def noise(count, seed=1):
    return np.random.default_rng(seed).bytes(count)


def frames(count):
    return [b"FRAME\n" + noise(FRAME_BYTES, seed) for seed in range(count)]


def apply(name, data, *flags):
    return succeed("frames", "--filter", name, *flags, "-", "-", input=data).stdout


def ffmpeg(arguments, data=b""):
    if not shutil.which("ffmpeg"):
        pytest.skip("ffmpeg was not found")
    command = ["ffmpeg", "-v", "error", *arguments.split()]
    done = subprocess.run(command, input=data, capture_output=True, timeout=120, check=False)
    assert (done.returncode, done.stderr) == (0, b"")
    return done.stdout


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    """All from one run of ffmpeg, which is slow to start."""
    folder = tmp_path_factory.mktemp("videos")
    outputs = [
        f"-s {size} -pix_fmt {name} -strict -1 {folder}/{name}-{size}.y4m"
        for name in Y4M_FORMATS
        for size in ("34x18", "33x17")
    ]
    outputs += [f"-s 33x17 -pix_fmt {name} -f rawvideo {folder}/{name}.raw" for name in RAW_FORMATS]
    outputs += [f"-vf setfield={order} {folder}/{order}.y4m" for order in ("tff", "bff")]
    ffmpeg("-f lavfi -i testsrc2=s=64x48:r=3:d=1 " + " ".join(outputs))
    return folder


@pytest.mark.parametrize("size", ["34x18", "33x17"])
@pytest.mark.parametrize("name", Y4M_FORMATS)
def test_copy_returns_any_y4m_of_ffmpeg_unchanged(videos, name, size):
    source = videos / f"{name}-{size}.y4m"
    found = report("frames", "--filter", "copy", source, OUT)
    assert OUT.read_bytes() == source.read_bytes()
    assert (found["frames"], f"{found['width']}x{found['height']}") == (3, size)
    assert found["pixel_format"] == name.replace("yuvj", "yuv")


@pytest.mark.parametrize("name", RAW_FORMATS)
def test_raw_frames_have_the_size_that_ffmpeg_gives_them(videos, name):
    source = videos / f"{name}.raw"
    flags = ["--size", "33x17", "--pixel-format", name]
    assert report("frames", "--filter", "copy", *flags, source, OUT)["frames"] == 3
    assert OUT.read_bytes() == source.read_bytes()


@pytest.mark.parametrize(("name", "dtype"), [("yuv420p", "u1"), ("yuv444p12le", "<u2")])
def test_blur_is_ffmpegs_convolution_away_from_the_edges(videos, name, dtype):
    def luma(raw):
        return np.frombuffer(raw, dtype).reshape(3, -1)[:, : 33 * 17].reshape(3, 17, 33)

    source = (videos / f"{name}-33x17.y4m").read_bytes()
    ours = ffmpeg("-i - -f rawvideo -", apply("blur", source))
    theirs = ffmpeg("-i - -vf convolution=1|2|1|2|4|2|1|2|1:0rdiv=1/16 -f rawvideo -", source)
    assert np.array_equal(luma(ours)[:, 1:-1, 1:-1], luma(theirs)[:, 1:-1, 1:-1])


def test_short_rows_of_ffmpeg_are_filtered_in_step(videos):
    source = (videos / "yuv420p10le-33x17.y4m").read_bytes()
    result = apply("gray", source)
    chroma = result[result.rindex(b"FRAME\n") + 6 + 33 * 17 * 2 :]
    rows = [chroma[at : at + len(chroma) // 18] for at in range(0, len(chroma), len(chroma) // 18)]
    assert len(result) == len(source)
    assert {row[:33] for row in rows} == {b"\x00\x02" * 16 + b"\x00"}


def test_whole_rows_of_an_odd_width_are_not_taken_for_short_ones():
    video = b"YUV4MPEG2 W5 H3 C420p10\n" + (b"FRAME\n" + noise(54)) * 3
    assert apply("copy", video) == video


@pytest.mark.parametrize("order", ["tff", "bff"])
def test_fields_are_not_blurred_into_each_other(videos, order):
    header = (videos / f"{order}.y4m").read_bytes().partition(b"FRAME")[0]
    stripes = header + b"FRAME\n" + (b"\x10" * 64 + b"\xe0" * 64) * 24 + b"\x80" * (64 * 24)
    assert apply("blur", stripes) == stripes
    progressive = stripes.replace(f" I{order[0]} ".encode(), b" Ip ")
    assert apply("blur", progressive) != progressive


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["gray", "blur", "sobel"])
def test_every_back_end_gives_the_hosts_result(name):
    flags = ["--size", "641x361", "--pixel-format", "rgba"]
    video = (np.frombuffer(noise(641 * 361 * 4 * 6), "u1") // 8).tobytes()
    result = apply(name, video, *flags)
    assert result == apply(name, video, *flags, "--backend", "host")
    assert result != video


@pytest.mark.backend
def test_each_frame_keeps_its_own_header():
    video = HEADER + b"".join(b"FRAME XN=%d\n" % n + noise(FRAME_BYTES, n) for n in range(40))
    assert apply("copy", video) == video


def test_a_video_may_have_no_frames():
    assert apply("blur", HEADER) == HEADER
    assert apply("blur", b"", "--size", "2x2", "--pixel-format", "gray") == b""


def test_in_may_be_out():
    video = HEADER + b"".join(frames(9))
    IN.write_bytes(video)
    assert b"Filtered 9 frames of 7x5 yuv420p" in succeed("frames", "--filter=blur", IN, IN).stdout
    assert IN.read_bytes() == apply("blur", video)


def start(**options):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    command = [TAILRACE, "frames", "--filter", "copy", "--json", "-", "-"]
    return subprocess.Popen(command, **pipes, **options)


def pass_one_frame(process, data):
    for at in range(0, len(data), 5):
        os.write(process.stdin.fileno(), data[at : at + 5])
    assert process.stdout.read(len(data)) == data


@pytest.mark.backend
def test_a_live_frame_comes_out_before_the_next_goes_in():
    with start() as process:
        for number, frame in enumerate(frames(6)):
            pass_one_frame(process, frame if number else HEADER + frame)
        assert json.loads(process.communicate(timeout=60)[1])["frames"] == 6


@pytest.mark.backend
@pytest.mark.parametrize("sigpipe_is_ignored", [False, True])
def test_a_closed_pipe_ends_the_command_quietly_while_the_input_stays_open(sigpipe_is_ignored):
    with start(restore_signals=not sigpipe_is_ignored) as process:
        pass_one_frame(process, HEADER + frames(1)[0])
        process.stdout.close()
        os.write(process.stdin.fileno(), frames(1)[0])
        assert process.wait(timeout=60) == (1 if sigpipe_is_ignored else -signal.SIGPIPE)
        assert process.stderr.read() == b""


@pytest.mark.backend
@pytest.mark.parametrize(
    ("rest", "cause", "out"),
    [
        (b"FRAME\n" + noise(40), "frame 6: cut off after 40 of its 59 bytes", OUT),
        (b"FRAME\n", "frame 6: cut off after 0 of its 59 bytes", "-"),
        (b"FRA", "frame 6: cut off in the header", OUT),
        (b"\x1bRAME\n" + noise(59), "frame 6: the header does not start with FRAME", "-"),
        (b"FRAME " + b"X" * 5000, "frame 6: the header is past the limit of 4096 bytes", OUT),
        (HEADER, "frame 6: another stream starts in its place", OUT),
    ],
    ids=["data", "no-data", "line", "marker", "long", "second-stream"],
)
def test_the_frames_before_a_broken_one_are_written(rest, cause, out):
    good = HEADER + b"".join(frames(6))
    IN.write_bytes(good + rest)
    result = run("frames", "--filter", "copy", IN, out)
    assert (result.returncode, result.stderr.decode()) == (1, f"tailrace: {IN}: {cause}\n")
    assert (result.stdout if out == "-" else OUT.read_bytes()) == good


@pytest.mark.backend
def test_a_cut_off_raw_frame_is_named():
    flags = ["--size", "3x3", "--pixel-format", "rgb24"]
    result = run("frames", "--filter", "copy", *flags, "-", "-", input=noise(60))
    assert (result.returncode, result.stdout) == (1, noise(60)[:54])
    assert b"frame 2: cut off after 6 of its 27 bytes" in result.stderr


def test_a_broken_input_is_never_replaced_by_a_part_of_itself():
    video = HEADER + frames(1)[0] + b"oops" + b"".join(frames(3))
    IN.write_bytes(video)
    result = run("frames", "--filter", "blur", IN, IN)
    assert result.returncode == 1
    assert b"left as it was" in result.stderr
    assert IN.read_bytes() == video


@pytest.mark.backend
@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "it is empty"),
        (b"\x00\x00\x00 ftypisom", "raw frames need --size"),
        (b"YUV4MPEG2 W7 H5 C\x1b[2J\n", '[2J" is unknown'),
        (b"YUV4MPEG2 W999999 H999999\nFRAME\n", "past the limit"),
        (b"YUV4MPEG2 W30000 H30000\nFRAME\nabc", "frame 0: cut off after 3 of its 1350000000"),
    ],
)
def test_a_bad_start_changes_no_file(data, cause):
    OUT.write_bytes(b"older")
    assert cause in refuse("frames", "--filter", "gray", "-", OUT, input=data)


def test_y4m_is_not_taken_for_raw_frames():
    flags = ["--size", "7x5", "--pixel-format", "yuv420p"]
    video = HEADER + frames(1)[0]
    assert "is a Y4M stream" in refuse("frames", "--filter", "gray", *flags, "-", OUT, input=video)


def test_a_full_disk_is_reported():
    video = HEADER + frames(1)[0]
    assert "No space" in refuse("frames", "--filter", "gray", "-", "/dev/full", input=video)


def test_the_benchmark_reports_rates_and_latencies():
    found = json.loads(succeed("bench", "frames", "--quick", "--json", "--svg=out.svg").stdout)
    assert Path("out.svg").read_text().count("frames/s") == len(found["frames"])
    ways = {way["way"]: way for way in found["frames"]}
    assert {"standard", "ring"} <= set(ways)
    assert all(way["frames_per_second"] > 0 for way in ways.values())
    assert 0 < ways["ring"]["latency_p50_seconds"] <= ways["ring"]["latency_p99_seconds"]
