"""The release's C interface: as source, and as a program that was built with its struct sizes."""

import json
import re
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest
from surface import BUILD, HERE, RECORDED

SOURCE = HERE.parents[1]
BASELINE = ElementTree.parse(HERE / "tailrace.abi")
PROGRAM = HERE / "program.c"
STRUCTS = {
    struct.get("name"): struct
    for struct in BASELINE.iter("class-decl")
    if struct.get("size-in-bits")
    and any(
        f"struct {struct.get('name')} {{" in header.read_text()
        for header in SOURCE.glob("include/tailrace/*.h")
    )
}


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def compile_c(*arguments):
    run("cc", "-std=gnu11", "-Wall", "-Wextra", "-Werror", f"-I{SOURCE}/include", *arguments)


def test_the_first_version_node_holds_exactly_the_releases_symbols():
    text = (SOURCE / "src/tailrace.map").read_text()
    node = re.search(r"^TAILRACE_0\.1 \{(.*?)^\}", text, re.MULTILINE | re.DOTALL)[1]
    released = sorted(symbol.get("name") for symbol in BASELINE.iter("elf-symbol"))
    assert sorted(re.findall(r"(tailrace_[\w*]*);", node)) == released
    exported = run("nm", "-D", "--defined-only", BUILD / "lib/libtailrace.so")
    assert sorted(re.findall(r"(\w+)@@?TAILRACE_0\.1$", exported, re.MULTILINE)) == released


def test_each_field_and_constant_keeps_its_name_and_value():
    """abidiff lets a renamed field pass, and does not see macros."""
    facts = [
        f"offsetof({name}, {member[0].get('name')}) * 8 == {member.get('layout-offset-in-bits')}"
        for name, struct in STRUCTS.items()
        for member in struct.iter("data-member")
    ]
    constants = json.loads(RECORDED.read_text())["constants"]
    facts += [f"{name} == ({value})" for name, value in constants.items()]
    assert len(STRUCTS) > 30
    checks = "".join(f'_Static_assert({fact}, "{fact}");\n' for fact in facts)
    Path("facts.c").write_text(f"#include <tailrace/tailrace.h>\n{checks}")
    compile_c("-fsyntax-only", "facts.c")


def test_the_program_uses_each_struct_that_may_grow():
    sized = {name for name, struct in STRUCTS.items() if struct[0][0].get("name") == "struct_size"}
    assert set(re.findall(r"SIZED\(\s*(tailrace_\w+)", PROGRAM.read_text())) == sized


@pytest.mark.gpu
@pytest.mark.parametrize("sizes", ["today's", "the release's"])
def test_a_program_for_the_release_runs(sizes):
    library = [f"-L{BUILD}/lib", f"-Wl,-rpath,{BUILD}/lib", "-ltailrace"]
    defines = ["-DSIZE_OF(type)=sizeof(type)"]
    if sizes == "the release's":
        defines = ["-DSIZE_OF(type)=(bits_of_##type / 8)"]
        defines += [f"-Dbits_of_{name}={one.get('size-in-bits')}" for name, one in STRUCTS.items()]
    compile_c(*defines, PROGRAM, *library, "-o", "program")
    assert run("./program") == "all is well\n"
