"""What only the wheel of `./dev wheel` promises. The wheel stage of .ci/run runs this file, with
the Python of that command's tools."""

import gzip
import json
import lzma
import platform
import re
import shutil
import sys
import zipfile
from pathlib import Path

import pytest
from packaged import SIMULATED_DRIVER, SOURCE, VERSION, attempt, run

MODULES = ["libtailrace-preload.so", "libtailrace-recorder.so", "libtailrace-sort.so"]

# Starts the recorder as the driver does. It is not Python, which finds libraries beside itself.
PROGRAM = """
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
int main(void)
{
    void *recorder = dlopen(getenv("CUDA_INJECTION64_PATH"), RTLD_NOW);
    ((int (*)(void))dlsym(recorder, "InitializeInjection"))();
    return system("cat /proc/$PPID/maps");
}
"""


@pytest.fixture(scope="module")
def binaries(wheel):
    with zipfile.ZipFile(wheel) as archive:
        contents = {name: archive.read(name) for name in archive.namelist()}
    return {name: data for name, data in contents.items() if data.startswith(b"\x7fELF")}


def test_auditwheel_accepts_it(wheel):
    machine = platform.machine()
    assert wheel.name.endswith(f"-manylinux_2_28_{machine}.whl")
    verdict = " ".join(run(sys.executable, "-m", "auditwheel", "show", wheel).split())
    assert int(re.search(rf'platform tag: "manylinux_2_(\d+)_{machine}"', verdict)[1]) <= 28


def test_its_only_binaries_are_the_projects(binaries):
    tree = ["bin/tailrace", *(f"lib/{module}" for module in MODULES)]
    roots = "tailrace", f"tailrace-{VERSION}.data/data"
    copies = {f"{root}/{file}" for root in roots for file in tree}
    assert set(binaries) == {"tailrace/_native.abi3.so", *copies}


def test_no_binary_names_the_folder_of_the_compilers(binaries):
    assert [name for name, data in binaries.items() if f"{sys.prefix}/lib".encode() in data] == []
    assert sys.prefix.encode() not in binaries["tailrace/lib/libtailrace-recorder.so"]


def test_it_has_the_terms_of_what_the_sort_contains(environment):
    info = environment.packages / f"tailrace-{VERSION}.dist-info"
    assert "libcudart_static.a" in (info / "licenses/LICENSE.cuda-runtime").read_text()
    assert "Redistributions in binary form" in (info / "licenses/LICENSE.cub").read_text()
    assert re.search("^License-Expression: Apache.*NVIDIA", (info / "METADATA").read_text(), re.M)


def test_the_command_finds_the_sort(installed):
    """The CUDA runtime in it then refuses the simulated driver."""
    Path("driver").mkdir()
    Path("driver/libcuda.so.1").symlink_to(SIMULATED_DRIVER / "libcuda.so.1")
    Path("keys").write_bytes(bytes(range(256)))
    arguments = "sort", "--backend=cuda", "--dtype=uint8", "keys", "sorted"
    variables = {"LD_LIBRARY_PATH": "driver", "LD_DEBUG": "files", **installed.variables}
    log = attempt(*installed.command, *arguments, **variables).stderr
    (loaded,) = re.findall(r"calling init: (.*libtailrace-sort.so)", log)
    assert Path(loaded).resolve().parent == installed.modules


@pytest.fixture
def doctor(installed):
    Path("program.c").write_text(PROGRAM)
    run("cc", "program.c", "-o", "program", "-ldl")
    return *installed.command, "doctor", "--trace-dir=.", "--", "./program"


def test_the_doctor_loads_the_cupti_that_pip_put_beside_it(installed, doctor, request):
    """It is NVIDIA's own, which cannot go on to record without a driver."""
    folder = installed.packages / "nvidia/cuda_cupti/lib"
    folder.mkdir(parents=True)
    request.addfinalizer(lambda: shutil.rmtree(installed.packages / "nvidia"))
    cupti = shutil.copy(Path(sys.prefix, "lib/libcupti.so.12"), folder)
    maps = run(*doctor, **installed.variables)
    assert f" {installed.modules}/libtailrace-recorder.so" in maps
    assert set(re.findall(r"/.*/libcupti.*", maps)) == {cupti}


def test_without_cupti_the_doctor_says_what_to_install(installed, doctor, tmp_path):
    """Empty files hide any CUPTI that the loader would find."""
    for major in 12, 13:
        Path(f"libcupti.so.{major}").touch()
    done = attempt(*doctor, CUDA_HOME=tmp_path, LD_LIBRARY_PATH=tmp_path, **installed.variables)
    assert re.search("not recorded: CUPTI .* not found: pip install nvidia-cuda-cupti", done.stderr)
    assert "libtailrace-recorder.so" in done.stdout, "the program did not go on"


def test_the_doctor_reads_gzipped_traces(environment):
    trace = lzma.decompress((SOURCE / "tests/release/stored/trace.json.xz").read_bytes())
    Path("trace.json.gz").write_bytes(gzip.compress(trace, 1))
    (report,) = json.loads(environment.run("doctor", "--json", "trace.json.gz"))["traces"]
    assert report["findings"][0]["rule"] == "pageable"
