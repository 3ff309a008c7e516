import json
import os
from pathlib import Path

import numpy as np
import pytest
from support import GPU_KINDS, HOST_KINDS, MIB, assert_same, noise

import tailrace


@pytest.fixture
def model():
    tensors = {
        "embed": noise((50, 16), "f4"),
        "layer.0": noise((16, 16), "f2"),
        "layer.1 é": noise(7, "i1"),
        "step": noise((), "i8"),
        "none": noise((0, 4), "f8"),
    }
    tailrace.save("model.safetensors", tensors)
    return tensors


def assert_all_same(found, expected):
    assert found.keys() == expected.keys()
    for name in expected:
        assert_same(found[name], expected[name])


@pytest.mark.backend
@pytest.mark.parametrize("kind", HOST_KINDS + GPU_KINDS)
def test_a_model_loads_into_every_kind(model, kind):
    loaded = tailrace.load("model.safetensors", kind=kind)
    assert isinstance(loaded["embed"], np.ndarray if kind in HOST_KINDS else tailrace.Array)
    assert_all_same(loaded, model)


def test_the_default_is_the_device_and_cpu_is_numpy(model):
    assert tailrace.load("model.safetensors")["embed"].kind == "device"
    assert type(tailrace.load("model.safetensors", device="cpu")["embed"]) is np.ndarray
    assert type(tailrace.load("model.safetensors", "numpy")["embed"]) is np.ndarray


def test_pinned_tensors_are_pinned(model, driver):
    assert driver.is_pinned(tailrace.load("model.safetensors", kind="pinned")["embed"])


def test_the_safetensors_library_agrees(model):
    library = pytest.importorskip("safetensors.numpy")
    model["view"] = model["embed"].T[::2]
    tailrace.save("ours.safetensors", tailrace.to_device(model), metadata={"format": "np"})
    assert_all_same(library.load_file("ours.safetensors"), model)
    with pytest.importorskip("safetensors").safe_open("ours.safetensors", "np") as opened:
        assert opened.metadata() == {"format": "np"}
    del model["view"]
    library.save_file(model, "theirs.safetensors")
    assert_all_same(tailrace.load("theirs.safetensors"), model)


def test_bfloat16_and_fp8_are_saved_and_loaded():
    types = pytest.importorskip("ml_dtypes")
    tensors = {"b": noise(5, types.bfloat16), "f": noise(5, types.float8_e4m3fn)}
    tailrace.save("a.safetensors", tensors)
    assert_all_same(tailrace.load("a.safetensors"), tensors)


@pytest.mark.parametrize("path", ["m", "m/model.safetensors.index.json"])
def test_a_sharded_checkpoint_by_folder_or_index(model, path):
    Path("m").mkdir()
    places = {name: f"model-{i % 2}.safetensors" for i, name in enumerate(model)}
    for shard in set(places.values()):
        tailrace.save(Path("m", shard), {n: model[n] for n in model if places[n] == shard})
    Path("m/model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))
    assert_all_same(tailrace.load(path), model)


@pytest.mark.parametrize("path", [Path("a b é.npy"), b"\xff.npy", os.fsdecode(b"\xfe"), "plain"])
def test_any_path(path):
    tailrace.save(path, source := noise(5))
    assert os.path.exists(path)  # noqa: PTH110
    assert_same(tailrace.load(path), source)


def test_numpys_orders_give_the_same_values():
    values = np.arange(12.0).reshape(3, 4)
    for saved in np.asfortranarray(values), values.astype(">f8"):
        np.save("a.npy", saved)
        assert_same(tailrace.load("a.npy"), values)
        assert_same(tailrace.load("a.npy", out=np.empty((3, 4))), values)


def test_keys_choose_tensors(model):
    chosen = tailrace.load("model.safetensors", keys=iter(["step", "embed"]))
    assert_all_same(chosen, {name: model[name] for name in ("step", "embed")})
    layers = tailrace.load("model.safetensors", keys=lambda name: name.startswith("layer"))
    assert set(layers) == {"layer.0", "layer.1 é"}
    assert tailrace.load("model.safetensors", keys=[]) == {}


def test_out_is_filled_in_place_and_its_neighbours_are_not(model):
    expected = noise((50, 32), "f4")
    wide = tailrace.to_device(expected)
    out = {"embed": wide[:, ::2], "layer.0": np.zeros((16, 16), "f2")}
    assert tailrace.load("model.safetensors", out=out) is out
    expected[:, ::2] = model["embed"]
    assert_same(wide, expected)
    assert_same(out["layer.0"], model["layer.0"])


def test_tied_weights_need_only_one_name_in_the_file(model):
    shared = np.zeros((50, 16), "f4")
    tailrace.load("model.safetensors", out={"head": shared, "embed": shared})
    assert_same(shared, model["embed"])


def test_a_file_that_is_cut_short_while_it_is_open_is_an_error(model, no_leak):
    def cut_the_file(_):
        os.truncate("model.safetensors", 1)
        return True

    with pytest.raises((OSError, ValueError), match=r"model\.safetensors"):
        tailrace.load("model.safetensors", keys=cut_the_file)


def test_dropping_a_tensor_frees_it_alone(no_leak):
    tailrace.save("a.safetensors", {"a": noise(2 * MIB), "b": noise(2 * MIB)})
    tailrace.trim()
    loaded = tailrace.load("a.safetensors")
    before = tailrace.memory_stats()
    del loaded["a"]
    assert tailrace.memory_stats()[:2] == (before.used - 2 * MIB, 0)


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"keys": ["embed", "nope"]}, KeyError, "nope"),
        ({"keys": "embed"}, TypeError, "list of names"),
        ({"out": {"nope": np.zeros(1)}}, KeyError, "nope"),
        ({"out": {}, "keys": ["embed"]}, KeyError, "out has no tensor 'embed'"),
        ({"out": {"embed": np.zeros((16, 50), "f4")}}, ValueError, r"out\['embed'\] has the shape"),
        ({"out": {"embed": np.zeros((50, 16))}}, TypeError, "float64"),
        ({"out": {"step": np.int64(0)}}, ValueError, "read-only"),
        ({"out": np.zeros(3)}, TypeError, "a dict"),
        ({"kind": "disk"}, ValueError, "disk"),
        ({"device": "cpu", "kind": "device"}, ValueError, "cpu"),
    ],
)
def test_bad_requests_are_refused(model, no_leak, options, error, words):
    with pytest.raises(error, match=words):
        tailrace.load("model.safetensors", **options)


def test_bad_files_are_refused(model, no_leak):
    with pytest.raises(FileNotFoundError, match="missing"):
        tailrace.load("missing.npy")
    Path("cut.safetensors").write_bytes(Path("model.safetensors").read_bytes()[:-1])
    Path("empty.npy").touch()
    np.save("objects.npy", np.array([{}], object))
    np.savez("archive.npz", a=np.array([{}], object))
    for name in "cut.safetensors", "empty.npy", "objects.npy", "archive.npz":
        with pytest.raises(ValueError, match=name):
            tailrace.load(name)


@pytest.mark.parametrize(
    ("path", "data", "error", "words"),
    [
        ("a.npy", {"a": np.zeros(1)}, ValueError, "one array"),
        ("a.safetensors", np.zeros(1), ValueError, "a dict"),
        ("a.npz", {"a": np.zeros(1)}, ValueError, "npz"),
        ("a.safetensors", {object(): np.zeros(1)}, TypeError, "a key of data"),
        ("a.safetensors", {"a": object()}, TypeError, r"data\['a'\]"),
        ("a.safetensors", {"a": np.zeros(1, "U3")}, ValueError, "safetensors"),
        ("a.npy", np.zeros(1, object), TypeError, "objects"),
        ({"a": np.zeros(1)}, "a.safetensors", TypeError, "first argument is the file's path"),
        ("no/a.npy", np.zeros(1), FileNotFoundError, "no/a.npy"),
    ],
)
def test_a_refused_save_leaves_no_file(path, data, error, words):
    with pytest.raises(error, match=words):
        tailrace.save(path, data)
    assert not list(Path().iterdir())


@pytest.mark.parametrize("second", [np.s_[:4], np.s_[2:], np.s_[:1:-1]])
def test_two_tensors_for_one_destination_must_agree(second):
    array, other, values = np.zeros(6), np.zeros(2), np.arange(1.0, 7)
    out = {"embed": array[:4], "head": array[second], "other": other}
    saved = {"embed": values[:4], "head": values[second], "other": np.ones(2)}
    tailrace.save("untied.safetensors", saved | {"head": -values[second]})
    with pytest.raises(tailrace.InvalidArgumentError, match=r"'embed'.*'head'"):
        tailrace.load("untied.safetensors", out=out)
    assert not array.any()
    assert not other.any()
    tailrace.save("tied.safetensors", saved)
    assert_all_same(tailrace.load("tied.safetensors", out=out), saved)


def test_a_suffix_counts_in_any_case():
    with pytest.raises(ValueError, match="would hold a dict"):
        tailrace.save("MODEL.SAFETENSORS", noise(3))
    tailrace.save("MODEL.SAFETENSORS", saved := {"a": noise(3)})
    assert_all_same(tailrace.load("MODEL.SAFETENSORS"), saved)
