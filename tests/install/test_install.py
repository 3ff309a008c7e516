"""Installs the build, and uses it from outside as a user's project would."""

import array
import random
import re

import pytest
from installed import SOURCE, check_main_job, run

OUTSIDE = SOURCE / "tests" / "install" / "outside"
HEADERS = sorted((SOURCE / "include" / "tailrace").glob("*.h"))


@pytest.fixture(scope="module")
def library(prefix):
    return next(prefix.rglob("libtailrace.so.0"))


def test_exports_are_exactly_the_functions_of_the_headers(library):
    text = "".join(header.read_text() for header in HEADERS)
    declared = set(re.findall(r"^(?!typedef)\w[\w *]*\b(tailrace_\w+)\(", text, re.MULTILINE))
    symbols = run("nm", "-D", "--defined-only", library)
    assert set(re.findall(r" [^A] (\w+)", symbols)) == declared


def test_every_export_has_a_version(library):
    names = re.findall(r" [^A] (\S+)", run("nm", "-D", "--defined-only", library))
    assert [name for name in names if not re.search(r"@TAILRACE_\d+\.\d+$", name)] == []


def test_the_static_library_keeps_to_its_prefixes(library):
    symbols = run("nm", "-g", "--defined-only", library.with_name("libtailrace.a"))
    names = re.findall(r" [A-Z] (\w+)", symbols)
    assert names
    assert [name for name in names if not name.startswith(("tailrace_", "tr_"))] == []


def test_the_library_needs_libc_alone_and_is_never_unloaded(library):
    dynamic = run("readelf", "-d", library)
    needed = re.findall(r"NEEDED.*\[(.*)\]", dynamic)
    assert [name for name in needed if not re.match(r"libc\.|libpthread|libdl|ld-", name)] == []
    assert "NODELETE" in dynamic


def test_the_simulated_driver_is_not_installed(prefix):
    assert list(prefix.rglob("libcuda*")) == []


@pytest.mark.parametrize("header", HEADERS, ids=lambda header: header.name)
@pytest.mark.parametrize("language", [["cc", "-xc", "-std=c99"], ["c++", "-xc++", "-std=c++11"]])
def test_each_header_compiles_alone(prefix, header, language):
    flags = ["-Wall", "-Wextra", "-Wpedantic", "-Werror", "-fsyntax-only", f"-I{prefix}/include"]
    run(*language, *flags, "-", stdin=f"#include <tailrace/{header.name}>\n")


@pytest.mark.parametrize("static", [False, True])
@pytest.mark.parametrize("compiler", ["cc", "c++"])
def test_pkg_config(library, compiler, static):
    query = ["pkg-config", "--cflags", "--libs", *["--static"] * static, "tailrace"]
    flags = run(*query, PKG_CONFIG_PATH=library.parent / "pkgconfig").split()
    if static:
        flags[flags.index("-ltailrace")] = "-l:libtailrace.a"
    run(compiler, OUTSIDE / "program.c", "-o", "program", *flags)
    found = {} if static else {"LD_LIBRARY_PATH": library.parent}
    version = run("pkg-config", "--modversion", library.parent / "pkgconfig" / "tailrace.pc")
    assert run("./program", **found) == f"copied by {version}"


@pytest.mark.parametrize("language", ["C", "CXX"])
def test_find_package(prefix, language):
    run("cmake", "-GNinja", OUTSIDE, f"-DLANGUAGE={language}", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", ".")
    assert run("./with_tailrace").startswith("copied by ")
    assert run("./with_tailrace_static").startswith("copied by ")


@pytest.fixture(scope="module")
def examples(prefix, tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")
    run(
        "cmake", "-GNinja", "-S", SOURCE / "examples", "-B", folder, f"-DCMAKE_PREFIX_PATH={prefix}"
    )
    run("cmake", "--build", folder)
    return folder


def test_the_examples_build_with_find_package_and_run(examples):
    for example in (SOURCE / "examples").glob("*.c"):
        assert run(examples / example.stem)


def test_the_cuda_examples_run_as_their_twins(examples, tmp_path):
    """Their launchers call the CUDA runtime, which does not start on the simulated driver."""
    if not (examples / "heat").exists():
        pytest.skip("nvcc was not found")
    where = {"TAILRACE_BACKEND": "host"}
    assert "the cube 1.0000" in run(examples / "heat", **where)

    keys = array.array("I", random.Random(1).randbytes(4 * 3001))
    (tmp_path / "keys").write_bytes(keys)
    quartiles = run(examples / "sortfile", tmp_path / "keys", **where).split()
    assert [int(key) for key in quartiles] == sorted(keys)[::750]


def test_the_command_runs_the_main_job(prefix):
    check_main_job(prefix)
