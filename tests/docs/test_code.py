"""Builds or runs the manual's blocks of C, CUDA and shell, and the examples of each --help.

given.h has the names that fragments of C may use, and given.py the files that commands may read.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from given import FILES
from pages import SOURCE, blocks

HERE = Path(__file__).resolve().parent
BUILD = Path(os.environ["BUILD_UNDER_TEST"])
TAILRACE = BUILD / "bin" / "tailrace"

DEFINITION = re.compile(r"^#[^\n]*|^\w[^\n=;]*\([^;{]*\)\n\{\n.*?^\}$", re.MULTILINE | re.DOTALL)
OUR_COMMAND = re.compile(r"(^|[|&;]\s*)(\w+=\S+ )*tailrace ")
SOURCE_PATH = re.compile(r"(?<![\w/])(?:\./dev\b|(?:bench|examples|scripts|tests)/[\w/.-]*)")
TOOLS = ["cat", "ffmpeg", "sha256sum"]  # all that a command may run, but Tailrace and Python


def run(*command, **variables):
    env = {**os.environ, **{name: str(value) for name, value in variables.items()}}
    done = subprocess.run(
        command, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=120
    )
    if "this build cannot record" in done.stderr:
        pytest.skip("this build has no recorder")
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def make_given_files(code):
    for name in FILES.keys() & re.findall(r"[\w.-]+", code):
        FILES[name](Path(name))


def check_c(code, language):
    """A whole program is run. A fragment's statements are compiled as a function's body."""
    is_whole = "int main(" in code
    if not is_whole:
        definitions, statements = "\n".join(DEFINITION.findall(code)), DEFINITION.sub("", code)
        code = f'#include "given.h"\n{definitions}\nvoid fragment(void) {{\n{statements}}}\n'
    if "<<<" in code or language == "cuda":
        if not os.environ["NVCC"]:
            pytest.skip("nvcc was not found")
        file, compiler = "block.cu", [os.environ["NVCC"], "-std=c++20"]
    else:
        file, name = ("block.c", "cc") if language == "c" else ("block.cpp", "c++")
        compiler = [name, "-Wall", "-Werror", "-Wno-unused"]
    Path(file).write_text(code)
    output = [BUILD / "lib" / "libtailrace.a", "-o", "block"] if is_whole else ["-c"]
    run(*compiler, f"-I{SOURCE}/include", f"-I{HERE}", file, *output)
    if is_whole:
        make_given_files(code)
        run("./block")


def check_shell(code, _):
    """Only lines that call `tailrace` are run: the others install, or need a GPU or a cluster."""
    run("bash", "-n", "-c", code)
    assert [path for path in SOURCE_PATH.findall(code) if not (SOURCE / path).exists()] == []
    lines = re.sub(r"\\\n|(?<=[|&])\n", " ", code).splitlines()
    script = "\n".join(line for line in lines if OUR_COMMAND.search(line.strip()))
    if not script:
        pytest.skip("only parsed, as it does not call tailrace")
    if "ffmpeg" in script and not shutil.which("ffmpeg"):
        pytest.skip("ffmpeg is not installed")

    tools = Path("tools").resolve()
    tools.mkdir()
    stand_ins = {"tailrace": TAILRACE, "python": sys.executable, "torchrun": shutil.which("true")}
    for name, program in ({name: shutil.which(name) for name in TOOLS} | stand_ins).items():
        if program:
            (tools / name).symlink_to(program)
    make_given_files(script)
    run(shutil.which("bash"), "-ex", "-o", "pipefail", "-c", script, PATH=tools, TMPDIR=Path.cwd())


CHECKS = {"c": check_c, "cpp": check_c, "cuda": check_c, "sh": check_shell}
NOT_CHECKED_HERE = {"", "text", "json", "python"}


def commands():
    return ["", *re.findall(r"^\w+", run(TAILRACE, "__words"), re.MULTILINE)]


@pytest.mark.parametrize(("language", "code"), blocks(lambda name: name not in NOT_CHECKED_HERE))
def test_block(language, code):
    CHECKS[language](code, language)


@pytest.mark.parametrize("command", commands())
def test_the_examples_of_the_help(command):
    text = run(TAILRACE, *command.split(), "--help")
    examples = re.search(r"^Examples?:\n((?:  .*\n)+)", text, re.MULTILINE)[1]
    assert f"tailrace {command}" in examples
    check_shell(examples, "sh")


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("c", "tailrace_memcpy(device, host);"),
        ("c", "int main(void) { return 1; }"),
        ("sh", "tailrace transpose --colour in.npy - | cat"),
        ("sh", "python3 bench/no_such_script.py"),
    ],
)
def test_wrong_code_is_caught(language, code):
    with pytest.raises(AssertionError):
        CHECKS[language](code, language)
