"""Help, wrong usage and the flags that all subcommands share."""

import re

import pytest
from command import refuse, report, run, succeed


def test_every_command_has_help_with_an_example():
    listing = succeed("--help").stdout.decode().split("Commands:\n")[1].split("\n\n")[0]
    commands = [line.split()[0] for line in listing.splitlines()]
    assert {"info", "transpose"} <= set(commands)
    for command in commands:
        text = succeed(command, "--help").stdout.decode()
        assert re.search(rf"Examples?:\n +tailrace {command}", text)


def test_version():
    assert succeed("--version").stdout.decode() == f"tailrace {report('info')['version']}\n"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "expected a command"),
        ("transpoes", 'no command "transpoes"'),
        ("info extra", "Too many arguments"),
        ("info --colour", "--colour"),
        ("info --backend metal", "expected auto, cuda or host"),
        ("info --device -1", "expected a device number"),
        ("transpose a", "two files"),
        ("transpose a b c", "two files"),
        ("transpose a b --strategy fast", "expected auto, sequential, depth-first"),
        ("transpose a b --device-memory 0", "expected a size"),
        ("bench --svg -", "needs a file"),
        ("transpose a b --dtype f32", "both --dtype and --shape"),
        ("transpose a b --shape 2x2", "both --dtype and --shape"),
        ("transpose a b --dtype float --shape 2x2", "--dtype is"),
        ("transpose a b --dtype f32 --shape 2", "--shape is"),
        ("transpose a b --dtype f32 --shape 2x2x2", "--shape is"),
        ("transpose a b --dtype f32 --shape -2x2", "--shape is"),
        ("transpose a b --dtype f32 --shape 2x99999999999999999999", "--shape is"),
        ("transpose a b --host-memory 100K", "1M or more"),
        ("sort a", "two files"),
        ("sort a b --dtype float", "--dtype is"),
        ("sort a b --host-memory lots", "--host-memory is"),
        ("frames --filter gray a", "two files"),
        ("frames a b", "expected --filter"),
        ("frames --filter sharpen a b", "expected copy, gray, blur or sobel"),
        ("frames --filter gray a b --size 2x2", "both --size and --pixel-format"),
        ("frames --filter gray a b --pixel-format rgba", "both --size and --pixel-format"),
        ("frames --filter gray a b --pixel-format rgba --size hd", "--size is"),
        ("frames --filter gray a b --pixel-format yuv420p10be --size 2x2", "--pixel-format is"),
    ],
)
def test_wrong_usage(arguments, cause):
    result = run(*arguments.split())
    assert result.returncode == 2
    assert result.stdout == b""
    assert cause in result.stderr.decode()


def test_a_flag_wins_over_its_variable():
    info = report("info", "--backend", "host", env={"TAILRACE_BACKEND": "cuda"})
    assert (info["backend"], info["gpus"]) == ("host", [])


def test_a_gpu_that_was_asked_for_must_exist():
    line = refuse("info", "--backend", "cuda", "--device", "63")
    assert "CUDA" in line


def test_a_bad_variable_is_an_error():
    assert "TAILRACE_THREADS" in refuse("info", env={"TAILRACE_THREADS": "many"})


def test_a_misspelt_variable_gets_a_warning():
    result = succeed("info", env={"TAILRACE_THREDS": "2"})
    assert b"warning" in result.stderr
    assert b"the nearest is TAILRACE_THREADS" in result.stderr
