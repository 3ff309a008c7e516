"""`safe_open` beside the safetensors library's."""

import json
import os
import pickle
import random
from pathlib import Path

import numpy as np
import pytest
from support import MIB, ON_GPU, noise, run_python

import tailrace

torch = pytest.importorskip("torch")
safetensors = pytest.importorskip("safetensors")

from safetensors.torch import save_file  # noqa: E402

DTYPES = ["bool", "uint8", "int8", "uint16", "int16", "uint32", "int32", "uint64", "int64"]
DTYPES += ["float16", "bfloat16", "float32", "float64", "complex64", "float4_e2m1fn_x2"]
DTYPES += [f"float8_{name}" for name in ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu")]
PATH = "model.safetensors"


def bits(tensor):
    return tensor.view(getattr(torch, f"int{8 * tensor.itemsize}")).tolist()


def assert_same(found, expected):
    assert (type(found), found.shape, found.dtype) == (
        type(expected),
        expected.shape,
        expected.dtype,
    )
    if isinstance(found, np.ndarray):
        assert found.tobytes() == expected.tobytes()
    else:
        assert found.device == expected.device
        assert bits(found) == bits(expected)


@pytest.fixture(autouse=True)
def file(folder):
    tensors = {n: torch.from_numpy(noise((3, 16)) % 2).view(getattr(torch, n)) for n in DTYPES}
    tensors |= {"cube": torch.randn(4, 5, 6), "scalar": torch.tensor(3), "é": torch.ones(0, 3)}
    save_file(tensors, PATH, {"format": "pt", "note": "ünïcode"})


@pytest.fixture(params=["cpu", 0])
def both(request, file):
    """Without a GPU, Tailrace's device 0 is the CPU, for which it reads ahead as for a GPU."""
    with (
        tailrace.safe_open(PATH, "pt", request.param) as ours,
        safetensors.safe_open(PATH, "pt", request.param if ON_GPU else "cpu") as theirs,
    ):
        yield ours, theirs


def test_listing_and_whole_tensors(both):
    ours, theirs = both
    assert ours.metadata() == theirs.metadata()
    assert ours.offset_keys() == theirs.offset_keys()
    assert ours.keys() == theirs.keys()
    everything = ours.get_tensors()
    assert list(everything) == theirs.offset_keys()
    for name in theirs.keys():  # noqa: SIM118
        assert_same(ours.get_tensor(name), theirs.get_tensor(name))
        assert_same(everything[name], theirs.get_tensor(name))
        assert ours.get_slice(name).get_shape() == theirs.get_slice(name).get_shape()
        assert ours.get_slice(name).get_dtype() == theirs.get_slice(name).get_dtype()


def indices():
    yield from [(), ..., None, True, [0, 1], np.int64(1), torch.tensor([3, 0]), torch.tensor(1)]
    yield from [np.s_[:, [4, 0], 1:], 1.5, np.s_[::-1], np.s_[::0], np.s_[0, 0, 0, 0], np.s_[1.0:]]
    choose = random.Random(3)
    for _ in range(300):
        ends = [None, *range(-7, 8)]
        items = [
            choose.choice([None, choose.randint(-6, 6), slice(*choose.sample(ends, 2), step)])
            for step in choose.choices([None, 1, 2, 5], k=choose.randint(1, 4))
        ]
        if choose.random() < 0.3:
            items.insert(choose.randint(0, len(items)), ...)
        yield tuple(items)


@pytest.mark.parametrize("name", ["cube", "scalar", "é"])
def test_indexing_and_its_errors(both, name):
    ours, theirs = (opened.get_slice(name) for opened in both)
    for index in indices():
        try:
            expected = theirs[index]
        except (IndexError, TypeError, ValueError) as error:
            with pytest.raises(type(error) if name == "cube" else Exception):
                ours[index]
        else:
            assert_same(ours[index], expected)


def test_numpy():
    with tailrace.safe_open(PATH, "np") as ours, safetensors.safe_open(PATH, "np") as theirs:
        for name in "cube", "scalar", "é", "bool", "float16":
            assert_same(ours.get_tensor(name), theirs.get_tensor(name))
        for index in np.s_[1], np.s_[:, 1:3], np.s_[..., ::2], np.s_[0, 0, -1]:
            assert_same(ours.get_slice("cube")[index], theirs.get_slice("cube")[index])


def test_jax():
    jax = pytest.importorskip("jax")
    found, expected = (
        library.safe_open(PATH, "flax").get_tensor("cube") for library in (tailrace, safetensors)
    )
    assert isinstance(found, jax.Array)
    assert found.devices() == expected.devices()
    assert_same(np.asarray(found), np.asarray(expected))


def cut(safe_open):
    os.truncate(PATH, Path(PATH).stat().st_size - 1)
    safe_open(PATH, "pt")


def closed(safe_open):
    with safe_open(PATH, "pt") as opened:
        pass
    opened.keys()


@pytest.mark.parametrize(
    ("fault", "kind", "words"),
    [
        (lambda o: o("none", "pt"), FileNotFoundError, "none"),
        (lambda o: o(__file__, "pt"), ValueError, "test_safe_open.py"),
        (cut, tailrace.BadFileError, PATH),
        (closed, tailrace.InvalidArgumentError, f"{PATH} is closed"),
        (lambda o: o(PATH, "keras"), tailrace.UnsupportedError, "keras"),
        (lambda o: o(PATH, "pt", "tpu"), tailrace.InvalidArgumentError, "tpu"),
        (lambda o: o(PATH, "np", 0), tailrace.InvalidArgumentError, "NumPy"),
        (lambda o: o(PATH, "pt", backend="tape"), tailrace.InvalidArgumentError, "tape"),
        (lambda o: o(PATH, "pt").get_tensor("x"), KeyError, f"{PATH} does not contain tensor 'x'"),
        (lambda o: o(PATH, "pt").get_slice("x"), KeyError, "'x'"),
        (lambda o: o(PATH, "pt").get_tensor(1), TypeError, "int"),
        (lambda o: o(PATH, "np").get_slice("cube")[4], IndexError, f"{PATH}: tensor 'cube'"),
        (lambda o: o(PATH, "np").get_slice("cube")[::-1], ValueError, "step"),
    ],
)
def test_an_error_is_tailraces_and_is_caught_as_the_librarys(fault, kind, words):
    with pytest.raises((safetensors.SafetensorError, OSError, TypeError)) as theirs:
        fault(safetensors.safe_open)
    with pytest.raises(kind, match=words) as ours:
        fault(tailrace.safe_open)
    assert isinstance(ours.value, theirs.type)
    assert type(pickle.loads(pickle.dumps(ours.value))) is ours.type


def test_it_needs_neither_the_library_nor_pytorch():
    program = f"""
        try:
            tailrace.safe_open({PATH!r}, "np").get_tensor("x")
        except KeyError:
            print({{"safetensors", "torch"}} & set(sys.modules))
    """
    assert run_python(program) == "set()"


def test_each_result_is_the_callers_own(both):
    ours, theirs = both
    for _ in range(2):
        for name in "bfloat16", "bool", "complex64", "cube":
            assert_same(found := ours.get_tensor(name), theirs.get_tensor(name))
            found.zero_()


def test_a_slice_outlives_the_block_and_then_nothing_is_left(no_leak):
    with tailrace.safe_open(PATH, "pt", 0) as opened:
        expected = opened.get_tensor("bfloat16")
        later = opened.get_slice("bfloat16")
    assert_same(later[:], expected)


def test_shards_by_their_index_or_folder():
    shards = {f"model-{n}.safetensors": {f"t{n}": torch.randn(3, 4)} for n in range(3)}
    Path("sharded").mkdir()
    for name, tensors in shards.items():
        save_file(tensors, Path("sharded", name))
    index = Path("sharded/model.safetensors.index.json")
    index.write_text(json.dumps({"weight_map": {k: n for n, t in shards.items() for k in t}}))
    for path in index, index.parent:
        with tailrace.safe_open(path) as opened:
            assert (opened.keys(), opened.metadata()) == (["t0", "t1", "t2"], None)
            assert_same(opened.get_slice("t2")[:, 1], shards["model-2.safetensors"]["t2"][:, 1])


def test_a_file_that_is_cut_while_open_fails_only_for_what_is_gone(no_leak):
    tensors = {f"t{n}": torch.from_numpy(noise(MIB)) for n in range(8)}
    save_file(tensors, PATH)
    with tailrace.safe_open(PATH, "pt", 0) as opened:
        os.truncate(PATH, Path(PATH).stat().st_size - 1)
        for name in opened.keys()[:-1]:
            assert torch.equal(opened.get_tensor(name).cpu(), tensors[name])
        with pytest.raises(tailrace.BadFileError, match=PATH):
            opened.get_tensor("t7")
