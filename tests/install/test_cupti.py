"""Which CUPTI an installed recorder takes. Each one here is a stand-in that only succeeds."""

import re
import shutil
import sys
from pathlib import Path

import pytest
from installed import BUILD, SOURCE, run

RECORDER = BUILD / "lib" / "libtailrace-recorder.so"
pytestmark = pytest.mark.skipif(not RECORDER.exists(), reason="this build has no recorder")

CUDA_12 = "nvidia/cuda_cupti/lib/libcupti.so.12"
CUDA_13 = "nvidia/cu13/lib/libcupti.so.13"
PACKAGES = "env/lib/python3.12/site-packages"

# Loads some libraries, and then starts the recorder as the driver does.
PROGRAM = """
import ctypes, sys
*_, recorder = [ctypes.CDLL(path) for path in sys.argv[1:]]
recorder.InitializeInjection()
print(open("/proc/self/maps").read())
"""


def stand_in(place, version=None):
    """CUPTI 12.1 calls itself 18, and lacks the two functions that 12.8 added."""
    path = Path(place).resolve()
    version = version or (18 if path.suffix == ".12" else 130000)
    header = (SOURCE / "tool/doctor/recorder/cupti_library.h").read_text()
    names = set(re.findall(r"X\((cupti\w+)\)", header)) - {"cuptiGetVersion"}
    code = "".join(f"int {name}(void) {{ return 0; }}\n" for name in names)
    code += f"int cuptiGetVersion(unsigned *version) {{ *version = {version}; return 0; }}\n"
    path.parent.mkdir(parents=True, exist_ok=True)
    run("cc", "-shared", f"-Wl,-soname,{path.name}", "-o", path, "-xc", "-", stdin=code)
    return path


def cuptis_loaded(*libraries, recorder_in="prefix/lib", **variables):
    Path(recorder_in).mkdir(parents=True, exist_ok=True)
    recorder = Path(shutil.copy(RECORDER, recorder_in)).resolve()
    maps = run(sys.executable, "-S", "-c", PROGRAM, *libraries, recorder, **variables)
    assert list(Path().glob("*.json")), "nothing was recorded"
    return {Path(path) for path in re.findall(r"/.*/libcupti.*", maps)}


def test_the_recorder_links_no_cupti():
    assert "libcupti" not in run("readelf", "-d", RECORDER)


@pytest.mark.parametrize("layout", [CUDA_12, CUDA_13])
def test_the_one_that_the_program_has_loaded_comes_first(layout):
    own = stand_in(f"elsewhere/{layout}")
    stand_in(f"{PACKAGES}/{CUDA_13}")
    assert cuptis_loaded(own, recorder_in="env/lib") == {own}


@pytest.mark.parametrize("layout", [CUDA_12, CUDA_13])
@pytest.mark.parametrize(
    ("packages", "recorder_in"),
    [(PACKAGES, "env/lib"), (PACKAGES, f"{PACKAGES}/tailrace/lib"), ("a b", "a b/tailrace/lib")],
    ids=["environment", "package", "target"],
)
def test_the_one_that_pip_put_beside_tailrace(layout, packages, recorder_in):
    cupti = stand_in(f"{packages}/{layout}")
    assert cuptis_loaded(recorder_in=recorder_in) == {cupti}


@pytest.mark.parametrize("packages", [PACKAGES, "local/lib/python3.11/dist-packages"])
def test_the_programs_environment_comes_before_tailraces(packages):
    cupti = stand_in(f"{packages}/{CUDA_12}")
    extension = stand_in(f"{packages}/numpy/_core/extension.so")
    stand_in(f"tools/{CUDA_13}")
    assert cuptis_loaded(extension, recorder_in="tools/tailrace/lib") == {cupti}


def test_pythonpath_comes_before_the_loaders_path(tmp_path):
    cupti = stand_in(f"target/{CUDA_12}")
    toolkit = stand_in("toolkit/libcupti.so.13").parent
    path = f":{tmp_path}/missing::{tmp_path}/target:"
    assert cuptis_loaded(PYTHONPATH=path, LD_LIBRARY_PATH=toolkit) == {cupti}


@pytest.mark.parametrize("version", [17, 140000])
def test_one_whose_records_are_unknown_is_passed_over(version):
    stand_in(f"{PACKAGES}/{CUDA_13}", version)
    cupti = stand_in(f"{PACKAGES}/{CUDA_12}")
    assert cuptis_loaded(recorder_in="env/lib") == {cupti}


def test_the_one_that_the_build_found_is_remembered():
    found = re.search("^CUPTI_LIBRARY:.*=(.*)", (BUILD / "CMakeCache.txt").read_text(), re.M)[1]
    assert cuptis_loaded(CUDA_HOME="/nonexistent", PYTHONPATH="") == {Path(found).resolve()}
