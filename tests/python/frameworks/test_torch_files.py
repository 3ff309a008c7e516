"""load of the files that torch.save writes, against torch.load."""

import argparse
import gc
import json
import os
import pickle
import weakref
import zipfile
from pathlib import Path

import numpy as np
import pytest
from support import ON_GPU

import tailrace
from tailrace import _new_arrays, _torch_file

torch = pytest.importorskip("torch")

DEVICE = "cuda" if ON_GPU else "cpu"

pytestmark = pytest.mark.usefixtures("no_leak")


def checkpoint():
    base = torch.randn(6, 8)
    return {
        "model": torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.BatchNorm1d(4)).state_dict(),
        "views": [base, base, base.T, base[2:5, 1::3], base[1].expand(4, 8), base.view(-1)[7]],
        "parameter": torch.nn.Parameter(torch.randn(5, dtype=torch.bfloat16)),
        7: (torch.empty(0, 2), torch.tensor([True]), torch.randn(3).to(torch.float8_e5m2), None),
        "epoch": 3,
    }


def assert_alike(found, expected, storages):
    """With `storages`, which pairs them up, layouts and sharing are compared too."""
    if isinstance(expected, torch.Tensor):
        assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
        assert found.device == expected.device
        if expected.is_sparse:
            found, expected = found.to_dense(), expected.to_dense()
        elif storages is not None and expected.numel():
            assert (type(found), found.requires_grad) == (type(expected), expected.requires_grad)
            assert found.stride() == expected.stride()
            assert found.storage_offset() == expected.storage_offset()
            ours, theirs = (t.untyped_storage().data_ptr() for t in (found, expected))
            assert storages.setdefault(theirs, ours) == ours
        assert found.cpu().tolist() == expected.cpu().tolist()
        return
    assert type(found) is type(expected)
    if isinstance(expected, dict):
        assert list(found) == list(expected)
        assert getattr(found, "_metadata", None) == getattr(expected, "_metadata", None)
        found, expected = list(found.values()), list(expected.values())
    if isinstance(expected, list | tuple):
        for ours, theirs in zip(found, expected, strict=True):
            assert_alike(ours, theirs, storages)
    else:
        assert found == expected


def rezip(path, method, change=lambda name, contents: contents):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w", method) as archive:
        for name, contents in members.items():
            archive.writestr(name, change(name, contents))


def save(contents, form):
    torch.save(contents, "m.pt")
    if form in ("rezipped", "deflated"):
        rezip("m.pt", zipfile.ZIP_DEFLATED if form == "deflated" else zipfile.ZIP_STORED)


FORMS = ["zip", "rezipped", "deflated"]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("device", sorted({DEVICE, "cpu"}))
def test_a_checkpoint_equals_torch_loads(form, device, monkeypatch):
    monkeypatch.setattr(_new_arrays, "_BATCH_ARRAYS", 2)
    special = [torch.eye(4).to_sparse(), torch.randn(3, dtype=torch.complex64).conj()]
    save(checkpoint() | {"special": special}, form)
    counts = []
    found = tailrace.load("m.pt", "torch", device=device, progress=lambda n, _: counts.append(n))
    expected = torch.load("m.pt", map_location=device)
    Path("m.pt").write_bytes(b"")  # nothing may still look at the file
    assert_alike(found, expected, storages := {})
    assert len(set(storages.values())) == len(storages)
    assert found["views"][0] is found["views"][1]
    assert bool(counts) == (form in ("zip", "rezipped"))  # Tailrace read the bytes


def test_a_flat_state_dict_equals_torch_loads():
    saved = checkpoint()
    saved["model"].update({f"view {n}": view for n, view in enumerate(saved["views"])})
    torch.save(saved["model"], "m.pt")
    found = tailrace.load("m.pt", "torch")
    assert_alike(found, torch.load("m.pt", map_location=DEVICE), {})
    assert found["view 0"] is found["view 1"]


@pytest.mark.parametrize("form", FORMS)
def test_a_cast_keeps_the_nesting_and_the_ties(form):
    save(checkpoint(), form)
    found = tailrace.load("m.pt", "torch", dtype=torch.float16)

    def cast(_, tensor):
        return tensor.half() if tensor.dtype in (torch.float32, torch.bfloat16) else tensor

    expected = _torch_file._replace_tensors(torch.load("m.pt", map_location=DEVICE), "", cast)
    assert_alike(found, expected, None)
    assert (found["epoch"], found["views"][0] is found["views"][1]) == (3, True)


def test_tensors_are_chosen_and_sliced_by_dotted_names():
    save(saved := checkpoint(), "zip")
    slices = {"views.2": np.s_[1:7:2, ::-1], "views.4": np.s_[1:, 2]}
    found = tailrace.load("m.pt", "numpy", keys=[*slices, "model.0.bias"], slices=slices)
    assert np.array_equal(found["views.2"], saved["views"][2].numpy()[1:7:2, ::-1])
    assert np.array_equal(found["views.4"], saved["views"][4][1:, 2])
    assert np.array_equal(found["model.0.bias"], saved["model"]["0.bias"])
    torch.save(saved["views"][3], "one.pt")
    assert np.array_equal(tailrace.load("one.pt", "numpy"), saved["views"][3])


@pytest.mark.parametrize("framework", ["torch", "numpy"])
def test_the_format_before_zip_is_read_where_pytorch_reads_it_safely(framework):
    torch.save({"w": torch.arange(3)}, "m.pt", _use_new_zipfile_serialization=False)
    try:
        torch.load("m.pt", weights_only=True)
    except pickle.UnpicklingError:
        with pytest.raises(tailrace.UnsupportedError, match=r"m\.pt: .*not in the zipfile format"):
            tailrace.load("m.pt", framework)
    else:
        assert tailrace.load("m.pt", framework)["w"].tolist() == [0, 1, 2]


def test_a_big_endian_file_is_swapped():
    torch.save({"w": torch.arange(5.0)}, "m.pt")

    def swap(name, contents):
        if "/data/" in name:
            return np.frombuffer(contents, "<f4").astype(">f4").tobytes()
        return b"big" if name.endswith("byteorder") else contents

    rezip("m.pt", zipfile.ZIP_STORED, swap)
    for framework in "torch", "numpy":
        assert tailrace.load("m.pt", framework)["w"].tolist() == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("stem", ["pytorch_model", "other"])
def test_shards_are_found_in_a_folder_and_fill_a_model(stem):
    def make():
        model = torch.nn.Sequential(*(torch.nn.Linear(4, 4) for _ in range(3)))
        model[1].weight = model[0].weight
        return model.to(DEVICE)

    state = make().state_dict()
    homes = {name: f"{stem}-0000{1 + (name > '2')}-of-00002.bin" for name in state}
    for shard in set(homes.values()):
        torch.save({name: state[name] for name in state if homes[name] == shard}, shard)
    Path(f"{stem}.bin.index.json").write_text(json.dumps({"weight_map": homes}))
    assert_alike(tailrace.load(".", "torch"), dict(state), {})
    assert_alike(tailrace.load(".", out=make().state_dict()), state, {})

    torch.save({}, homes["2.bias"])
    with pytest.raises(tailrace.BadFileError, match=r"has no tensor '2\."):
        tailrace.load(".", "torch")
    Path(homes["2.bias"]).unlink()
    with pytest.raises(FileNotFoundError, match=homes["2.bias"]):
        tailrace.load(".", "torch")


class MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ("ran",)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("framework", ["torch", None])
def test_no_code_runs_and_a_cut_off_file_is_refused(form, framework):
    save({"w": torch.ones(3), "x": MakesAFolder()}, form)
    with pytest.raises(tailrace.UnsupportedError, match=r"m\.pt: .*needs code.*mkdir"):
        tailrace.load("m.pt", framework)
    assert not Path("ran").exists()

    save(checkpoint(), form)
    sound = Path("m.pt").read_bytes()
    for length in 40, len(sound) // 2, len(sound) - 1:
        Path("m.pt").write_bytes(sound[:length])
        with pytest.raises(tailrace.BadFileError, match=r"m\.pt: "):
            tailrace.load("m.pt", framework)


@pytest.mark.parametrize("framework", ["torch", None])
def test_a_storage_that_is_shorter_than_its_tensor_is_refused(framework):
    torch.save([torch.ones(100), torch.ones(100)], "m.pt")
    rezip("m.pt", zipfile.ZIP_STORED, lambda name, data: data[:8] if name[-2:] == "/0" else data)
    with pytest.raises(tailrace.BadFileError, match=r"m\.pt: "):
        tailrace.load("m.pt", framework)


def test_a_list_that_holds_itself_is_refused_where_it_must_be_walked():
    ring = [torch.ones(1)]
    ring.append(ring)
    torch.save(ring, "m.pt")
    with pytest.raises(tailrace.UnsupportedError, match="nest too deep"):
        tailrace.load("m.pt")


def test_progress_is_a_bar(capsys):
    pytest.importorskip("tqdm")
    torch.save(torch.ones(250), "m.pt")
    tailrace.load("m.pt", "torch", progress=True)
    assert "1.00k/1.00k" in capsys.readouterr().err


def test_an_empty_storage_may_be_named_twice(monkeypatch):
    """As PyTorch 2.11 does, this asks for a place again each time that it meets such a storage."""
    empty = torch.empty(0)
    torch.save([empty, empty.view(0, 3), torch.arange(4), torch.ones(2)], "m.pt")
    expected, load = torch.load("m.pt", map_location=DEVICE), torch.load

    def load_forgetfully(path, map_location, **options):
        def place(storage, location):
            placed = map_location(storage, location)
            return placed if placed.data_ptr() else map_location(storage, location)

        return load(path, map_location=place, **options)

    monkeypatch.setattr(torch, "load", load_forgetfully)
    assert_alike(tailrace.load("m.pt", "torch"), expected, {})


def test_a_tensor_inside_an_object_does_not_look_at_the_file():
    torch.save({"args": argparse.Namespace(mean=torch.arange(4.0)), "w": torch.ones(2)}, "m.pt")
    with torch.serialization.safe_globals([argparse.Namespace]):
        found = tailrace.load("m.pt", "torch", dtype=torch.float16)
    with Path("m.pt").open("r+b") as file:
        file.write(bytes(Path("m.pt").stat().st_size))
    assert found["args"].mean.tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("options", [{}, {"dtype": "float16"}, {"keys": ["w"]}])
def test_the_tensors_and_the_mapping_go_without_the_garbage_collector(options):
    torch.save({"w": torch.ones(2)}, "m.pt")
    gc.disable()
    try:
        tensor = weakref.ref(tailrace.load("m.pt", "torch", **options)["w"])
        assert tensor() is None
        assert str(Path("m.pt").resolve()) not in Path("/proc/self/maps").read_text()
    finally:
        gc.enable()


@pytest.mark.filterwarnings("ignore:Detected pickle protocol")
@pytest.mark.parametrize("framework", ["torch", "numpy"])
@pytest.mark.parametrize(("protocol", "size"), [(3, 1), (3, 300), (4, 1)])
def test_a_newer_pickle_protocol_is_not_called_damage(framework, protocol, size):
    torch.save({"w": torch.ones(2), "id": bytes(size)}, "m.pt", pickle_protocol=protocol)
    with pytest.raises(tailrace.UnsupportedError, match=r"m\.pt: .*pickle_protocol"):
        tailrace.load("m.pt", framework)


def test_map_takes_no_file_of_one_tensor_for_a_npy_file():
    torch.save(torch.ones(4, 3), "one.pt")
    with pytest.raises(tailrace.InvalidArgumentError, match=r"one\.pt is not a \.npy file"):
        tailrace.map(lambda x: x, "one.pt")
