"""Files that the release wrote open whole, and are written the same way today."""

import lzma
from pathlib import Path

import numpy as np
import pytest
from command import report
from contents import CONTENTS, STORED, save

tailrace = pytest.importorskip("tailrace")
pytestmark = pytest.mark.gpu


@pytest.fixture(params=sorted(path.name for path in STORED.glob("*") if path.suffix != ".xz"))
def name(request):
    if request.param == "narrow.safetensors":
        pytest.importorskip("ml_dtypes")
    return request.param


def by_name(data):
    return data if isinstance(data, dict) else {"": data}


def test_a_stored_file_opens_whole(name):
    found, expected = by_name(tailrace.load(STORED / name)), by_name(CONTENTS[name])
    assert found.keys() == expected.keys()
    for key, array in expected.items():
        on_host = tailrace.to_host(found[key])
        assert (on_host.shape, on_host.dtype) == (array.shape, array.dtype.newbyteorder("="))
        assert np.array_equal(on_host, array)


def test_the_command_loads_them_all():
    inputs = report("load", "--verify", *(STORED / name for name in CONTENTS))["inputs"]
    assert [len(one["tensors"]) for one in inputs] == [len(by_name(d)) for d in CONTENTS.values()]


def test_save_writes_the_same_bytes(name):
    save(Path(name), CONTENTS[name])
    assert Path(name).read_bytes() == (STORED / name).read_bytes()


def test_a_stored_trace_opens_whole():
    Path("trace.json").write_bytes(lzma.decompress((STORED / "trace.json.xz").read_bytes()))
    (trace,) = report("doctor", "trace.json")["traces"]
    assert (trace["kernels"], trace["copies"], trace["warnings"]) == (4000, 4000, [])
    found = trace["findings"][0]
    assert (found["rule"], found["evidence"]["bytes"]) == ("pageable", 4000 << 24)
    assert found["site"].startswith("upload_and_scale (scripted_program+0x")
