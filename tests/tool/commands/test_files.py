"""Where the data comes from and goes to: files, links, pipes and devices."""

import json
import os
import re
import resource
import signal
import stat
import subprocess
from pathlib import Path

import pytest
from command import (
    IN,
    OUT,
    TAILRACE,
    files,
    random_array,
    refuse,
    report,
    run,
    saved,
    succeed,
    transposed,
)

# More than a pipe holds, and more than the memory that one is first read into.
ARRAY = random_array((700, 900))
SOURCE = saved(ARRAY)
RESULT = transposed(ARRAY)


@pytest.fixture(autouse=True)
def source(folder):
    IN.write_bytes(SOURCE)


def test_in_may_be_out():
    succeed("transpose", IN, IN)
    assert files() == {IN: RESULT}


def test_a_new_file_obeys_the_umask_and_an_old_one_keeps_its_mode():
    succeed("transpose", IN, OUT, umask=0o027)
    assert stat.S_IMODE(OUT.stat().st_mode) == 0o640
    OUT.chmod(0o664)
    succeed("transpose", IN, OUT, umask=0o077)
    assert stat.S_IMODE(OUT.stat().st_mode) == 0o664


@pytest.mark.parametrize("exists", [True, False])
def test_links_are_followed(exists):
    target = Path("sub/target")
    target.parent.mkdir()
    if exists:
        target.write_bytes(b"older")
    Path("sub/link").symlink_to("target")
    OUT.symlink_to("sub/link")
    succeed("transpose", IN, OUT)
    assert OUT.is_symlink()
    assert target.read_bytes() == RESULT


def test_any_name_will_do():
    name = os.fsdecode(b'-\xff\n"'.ljust(255, b"n"))
    Path(name).write_bytes(b"older")
    result = report("transpose", IN, f"./{name}")
    assert result["output"].startswith('./-\N{REPLACEMENT CHARACTER}\n"n')
    assert Path(name).read_bytes() == RESULT


@pytest.mark.backend
@pytest.mark.parametrize("strategy", ["standard", "zero-copy"])
def test_pipes_carry_the_data_and_the_report_moves_aside(strategy):
    result = succeed("transpose", "-", "-", "--json", "--strategy", strategy, input=SOURCE)
    assert result.stdout == RESULT
    assert json.loads(result.stderr)["bytes"] == ARRAY.nbytes


@pytest.mark.parametrize("name", ["-", "/dev/stdout"])
def test_redirected_streams_go_on_from_where_they_stand(name):
    IN.write_bytes(b"skip" + SOURCE)
    OUT.write_bytes(b"keep")
    with IN.open("rb", buffering=0) as stdin, OUT.open("ab") as stdout:
        stdin.seek(4)
        succeed("transpose", "-", name, stdin=stdin, stdout=stdout)
    assert OUT.read_bytes() == b"keep" + RESULT


def test_a_non_blocking_pipe_that_trickles():
    reader, writer = os.pipe()
    os.set_blocking(reader, False)
    with subprocess.Popen([TAILRACE, "transpose", "-", OUT], stdin=reader) as process:
        os.close(reader)
        with os.fdopen(writer, "wb", buffering=0) as pipe:
            for start in range(0, len(SOURCE), 61):
                pipe.write(SOURCE[start : start + 61])
    assert process.returncode == 0
    assert OUT.read_bytes() == RESULT


def test_a_fifo_is_written_and_not_replaced():
    os.mkfifo(OUT)
    small = random_array((3, 4))  # which the FIFO holds until it is read
    reader = os.open(OUT, os.O_RDONLY | os.O_NONBLOCK)
    succeed("transpose", "-", OUT, input=saved(small))
    assert os.read(reader, 4096) == transposed(small)
    os.close(reader)
    assert OUT.is_fifo()


@pytest.mark.parametrize("default_signal", [True, False])
def test_a_closed_pipe_ends_quietly(default_signal):
    reader, writer = os.pipe()
    os.close(reader)
    result = run("transpose", IN, "-", stdout=writer, restore_signals=default_signal)
    os.close(writer)
    assert result.returncode == (-signal.SIGPIPE if default_signal else 1)
    assert result.stderr == b""


def test_a_terminal_gets_no_binary_data():
    ours, theirs = os.openpty()
    assert "is a terminal" in refuse("transpose", IN, "-", stdout=theirs)
    os.close(ours)
    os.close(theirs)


@pytest.mark.parametrize("arguments", [("transpose", IN, "-"), ("info",), ("--help",)])
def test_a_full_standard_output_is_a_failure(arguments):
    with Path("/dev/full").open("wb") as full:
        line = refuse(*arguments, stdout=full)
    assert re.search("standard output: cannot write( at byte 0)?: No space left", line)


@pytest.mark.parametrize("output", [OUT, IN])
@pytest.mark.parametrize("limit", [1000, len(RESULT) - 1])
def test_a_file_that_cannot_grow(output, limit):
    def set_limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

    line = refuse("transpose", IN, output, preexec_fn=set_limit)
    assert re.fullmatch(rf"tailrace: {output}: cannot write at byte \d+: File too large", line)


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        ("missing/out.npy", "No such file"),
        ("missing/", "No such file"),
        ("", "No such file"),
        (".", "Is a directory"),
        ("in.npy/out.npy", "Not a directory"),
        ("n" * 256, "File name too long"),
    ],
)
def test_an_unwritable_output_is_refused_before_the_input_is_read(output, cause):
    assert f"cannot write: {cause}" in refuse("transpose", "-", output, input=b"")


@pytest.mark.skipif(os.geteuid() == 0, reason="root may write any file")
def test_a_read_only_file_is_not_replaced():
    IN.chmod(0o444)
    assert "Permission denied" in refuse("transpose", IN, IN)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_killed_run_leaves_the_older_output(number):
    OUT.write_bytes(b"older")
    with subprocess.Popen([TAILRACE, "transpose", "-", OUT], stdin=subprocess.PIPE) as process:
        process.stdin.write(SOURCE[:-1])
        process.stdin.flush()
        process.send_signal(number)
        assert process.wait() == -number
    assert OUT.read_bytes() == b"older"
    if number != signal.SIGKILL:  # which leaves a hidden file where there are no unnamed ones
        assert set(files()) == {IN, OUT}
