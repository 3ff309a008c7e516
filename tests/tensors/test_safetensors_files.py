"""The safetensors library reads the same from a file as from its copy through the device."""

import json
import random
from pathlib import Path

import numpy as np
import pytest
from command import random_array, report, run
from samples import BITS, entry, framed, index, model, resave, write

ONE = json.dumps(entry())


def contents(library, *files):
    return {name: tensor for file in files for name, tensor in library.deserialize(file)}


def metadata(library, path):
    with library.safe_open(path, "np") as file:
        return file.metadata() or {}


def check(library, file):
    assert contents(library, resave(write("in", file))) == contents(library, file)
    assert metadata(library, "out") == metadata(library, "in")


@pytest.mark.gpu
def test_every_dtype_unaligned_empty_and_scalar(library):
    tensors = {"odd": ("U8", [3])}
    for dtype in BITS:
        tensors |= {dtype: (dtype, [5, 4]), f"empty {dtype}": (dtype, [2, 0])}
    tensors |= {"scalar": ("F64", []), "large": ("BF16", [1500, 1001]), "last": ("I16", [1])}
    check(library, model(tensors, {"format": "pt"}))


def test_what_is_saved_is_aligned_for_readers_that_map_it():
    tensors = {dtype: (dtype, [3]) for dtype in ["U8", "F16", "I8", "F64", "F32"]}
    file = resave(write("in", model(tensors)))
    start = 8 + int.from_bytes(file[:8], "little")
    for name, tensor in json.loads(file[8:start]).items():
        assert (start + tensor["data_offsets"][0]) % (BITS[name] // 8) == 0


def test_what_the_library_saves(library):
    from safetensors.numpy import load, save

    codes = ["?", "i1", "u2", "f2", "f4", "i8", "c8"]
    arrays = {code: random_array((3, 5), code) for code in codes}
    back = load(resave(write("in", save(arrays, {"b": "1", "a": ""}))))
    assert {name: (a.dtype, a.shape, a.tobytes()) for name, a in back.items()} == {
        name: (a.dtype, a.shape, a.tobytes()) for name, a in arrays.items()
    }
    listed = report("load", "--list", "in")["inputs"][0]
    assert listed["metadata"] == {"a": "", "b": "1"}
    assert {t["name"]: t["dtype"] for t in listed["tensors"]} == {
        code: np.dtype(code).name for code in codes
    }


def test_dtypes_have_the_names_and_sizes_of_ml_dtypes():
    ml_dtypes = pytest.importorskip("ml_dtypes", minversion="0.5")
    special = [dtype for dtype in BITS if dtype.startswith(("BF", "F8", "F6_", "F4"))]
    write("in", model({dtype: (dtype, [4]) for dtype in special}))
    for tensor in report("load", "--list", "in")["inputs"][0]["tensors"]:
        assert ml_dtypes.finfo(getattr(ml_dtypes, tensor["dtype"])).bits == BITS[tensor["name"]]
        assert tensor["name"].split("_")[-1].lower().strip("bf") in tensor["dtype"]


@pytest.mark.parametrize("ascii_only", [False, True])
def test_any_text_in_names_and_metadata(library, ascii_only):
    texts = ["", 'a"b\\c/', "\x1b[2J\n\t\x7f", "größe 長 😀", "x" * 70_000 + "😀" * 20_000]
    header = {text: entry(i, i + 1) for i, text in enumerate(texts)}
    header["__metadata__"] = dict(zip(texts, reversed(texts), strict=True))
    check(library, framed(json.dumps(header, ensure_ascii=ascii_only), b"abcde"))


@pytest.mark.parametrize(
    "file",
    [
        framed("{}", b""),
        framed(f' \n{{ "a" :\t{ONE} }}\r\n   '),
        framed({"a": entry(), "__metadata__": None}),
        framed({"b": entry(1, 2), "a": entry(0, 1)}),
        framed({"a": {"new": [{"x": -1.5e-3}, None, True, "s"], **entry()}}),
        framed({"a": entry(0, 0, shape=[0, 2**59])}, b""),
        # Lengths whose first bytes are a brace, a space, and the magic of a pickle and of gzip.
        *(framed(f'{{"a":{ONE}}}'.ljust(length)) for length in (0x7B, 0x7B20, 0x0280, 0x088B1F)),
    ],
    ids=lambda file: str(len(file)),
)
def test_rare_forms(library, file):
    check(library, file)


@pytest.mark.backend
def test_many_small_tensors(library):
    sizes = random.Random(2).choices([0, 1, 7, 256, 1000, 4096], k=5000)
    check(library, model({f"t{i}": ("U8", [size]) for i, size in enumerate(sizes)}))


@pytest.mark.backend
def test_pipes_on_both_sides(library):
    file = model({"a": ("U8", [100_001]), "b": ("F32", [70_000]), "c": ("U8", [0])})
    assert contents(library, resave("/dev/stdin", "/dev/stdout", input=file)) == contents(
        library, file
    )


def test_damage_is_judged_as_the_library_judges_it(library):
    sound = model({"a": ("F16", [2, 3]), "é\n": ("U8", [10]), "c": ("I8", [])}, {"k": "v"})
    choose = random.Random(3)
    accepted = 0
    for _ in range(250):
        file = bytearray(sound)
        at = choose.randrange(8, len(file) - 23)
        file[at] = choose.choice(b' \t"\\,:[]{}0129-.eau\x80\xc3\x00')
        try:
            theirs = sorted(contents(library, bytes(file)))
        except library.SafetensorError:
            theirs = None
        result = run("load", "--list", "--json", write("in", file))
        if theirs is None:
            assert result.returncode == 1, file
        else:
            ours = json.loads(result.stdout)["inputs"][0]["tensors"]
            assert sorted(tensor["name"] for tensor in ours) == theirs, file
            accepted += 1
    assert 5 < accepted < 200


def shards():
    return {
        "part-2.safetensors": model({"z": ("F32", [9]), "y": ("U8", [5])}, {"k": "2"}, seed=2),
        "part-10.safetensors": model({"a": ("BF16", [300, 70])}, {"k": "10", "more": "x"}),
    }


WEIGHT_MAP = {"a": "part-10.safetensors", "y": "part-2.safetensors", "z": "part-2.safetensors"}


@pytest.mark.backend
@pytest.mark.parametrize("path", ["m/model.safetensors.index.json", "m", "m/"])
def test_a_checkpoint_whose_files_are_links_as_in_a_hubs_cache(library, path):
    files = shards() | {"model.safetensors.index.json": index(WEIGHT_MAP, "i").read_bytes()}
    Path("m").mkdir()
    for number, (name, file) in enumerate(files.items()):
        Path("m", name).symlink_to(".." / write(f"blobs/{number}", file))
    assert contents(library, resave(path)) == contents(library, *shards().values())
    assert metadata(library, "out") == {"k": "2", "more": "x"}
    listed = report("load", "--list", path)["inputs"][0]
    assert (listed["files"], [t["name"] for t in listed["tensors"]]) == (2, ["z", "y", "a"])


def test_the_index_settles_which_shard_holds_a_tensor(library):
    old = model({"a": ("U8", [3]), "unlisted": ("U8", [4]), "b": ("U8", [1])})
    new = model({"a": ("U8", [5])}, seed=2)
    write("old", old)
    write("sub/a..b", new)
    index({"b": "old", "a": "./sub/a..b"})
    assert contents(library, resave(".")) == contents(library, old, new)


@pytest.mark.parametrize(
    "resaved",
    [
        lambda text: b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n"),
        lambda text: b"\n" * 20 + text + b"\n\n",
        lambda text: b"".join(text.split()),
    ],
)
def test_an_index_as_editors_save_it(resaved):
    for name, file in shards().items():
        write(name, file)
    path = index(WEIGHT_MAP)
    clean = resave(path)
    assert resave(write(path, resaved(path.read_bytes()))) == clean


def test_a_real_model_in_the_hub_clients_cache(library):
    hub = pytest.importorskip("huggingface_hub")
    try:
        path = Path(hub.hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
    except OSError as error:
        pytest.skip(f"the hub cannot be reached: {type(error).__name__}")
    assert path.is_symlink()
    theirs = contents(library, path.read_bytes())
    assert len(theirs) > 100
    assert contents(library, resave(path.parent)) == theirs
    assert report("load", "--verify", path)["bytes"] == sum(len(t["data"]) for t in theirs.values())
