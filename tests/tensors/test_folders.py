"""Which file a model's folder stands for."""

import json
from pathlib import Path

import pytest
from command import refuse, report
from samples import index, model, write

DIFFUSION = "diffusion_pytorch_model"
MODEL = "model.safetensors"


def fill(names):
    """Each file, or the shard of each index, has one tensor with the file's name."""
    for number, name in enumerate(names):
        if name.endswith(".bin"):
            write(name, b"PK\3\4" + bytes(20))
        elif name.lower().endswith(".json"):
            shard = write(f"part{number}.safetensors", model({name: ("U8", [1])}))
            index({name: shard.name}, name)
        else:
            write(name, model({name: ("U8", [1])}))


def chosen():
    return report("load", "--list", ".")["inputs"][0]["tensors"][0]["name"]


@pytest.mark.parametrize(
    "names",
    [
        [MODEL, "consolidated.safetensors", f"{MODEL}.index.json", "pytorch_model.bin"],
        [f"{MODEL}.index.json", f"{MODEL}.index.fp16.json", "model.fp16.safetensors"],
        [f"{DIFFUSION}.safetensors", f"{DIFFUSION}.safetensors.index.fp16.json"],
        [f"{DIFFUSION}.safetensors", f"{DIFFUSION}.fp16.safetensors", f"{DIFFUSION}.bin"],
        [f"{DIFFUSION}.safetensors.index.json", f"{DIFFUSION}.safetensors"],
        [f"{DIFFUSION}.safetensors.index.json", f"{DIFFUSION}.safetensors.index.fp16.json"],
        [f"{DIFFUSION}.safetensors.fp16.index.json"],
        [MODEL, "adapter_model.safetensors"],
        ["adapter_model.safetensors", "optimizer.safetensors"],
        ["pytorch_lora_weights.safetensors", "optimizer.safetensors"],
        ["only.safetensors", "._only.safetensors", "x.npy"],
        ["MODEL.SAFETENSORS", "other.safetensors"],
        ["MODEL.SAFETENSORS.INDEX.JSON"],
        [MODEL, "MODEL.SAFETENSORS"],
        ["WEIGHTS.SafeTensors"],
    ],
    ids=" ".join,
)
def test_the_first_of_these_is_loaded(names):
    fill(names)
    assert chosen() == names[0]


@pytest.mark.parametrize(
    "names",
    [
        ["a.safetensors", "b.safetensors", "c.safetensors"],
        [MODEL, f"{DIFFUSION}.safetensors"],
        ["model.bf16.safetensors", f"{MODEL}.index.fp16.json"],
        [f"{DIFFUSION}-00001-of-00002.safetensors", f"{DIFFUSION}.safetensors.index.fp16.json"],
    ],
    ids=" ".join,
)
def test_a_tie_lists_the_choices(names):
    fill(names)
    listed = refuse("load", ".").split("so name one: ")[1]
    assert sorted(listed.strip().split(", ")) == sorted(names)


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["notes.txt"], "has no .safetensors or .npy file"),
        (["model-00001-of-00002.safetensors"], "but no index"),
        (["pytorch_model.bin", "adapter_model.safetensors"], "pytorch_model.bin: not a .npy"),
        ([f"{DIFFUSION}.bin", f"{DIFFUSION}.fp16.safetensors"], f"{DIFFUSION}.bin: not a .npy"),
        ([f"{i}.safetensors" for i in range(100)], "100 files could be meant"),
    ],
)
def test_a_folder_with_no_model_to_load(names, cause):
    fill(names)
    assert cause in refuse("load", ".")


@pytest.mark.parametrize(
    ("config", "name"),
    [
        ({"model_type": "gpt2", "transformers_weights": None}, MODEL),
        ({"_class_name": "UNet2DModel"}, f"{DIFFUSION}.safetensors"),
        (
            {"a": [0, float("inf")], "b": float("nan"), "transformers_weights": "own.safetensors"},
            "own.safetensors",
        ),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_the_configuration_decides(config, name, encoding):
    fill([MODEL, f"{DIFFUSION}.safetensors", "own.safetensors"])
    Path("config.json").write_text(json.dumps({"padding": "x" * 9000, **config}), encoding)
    assert chosen() == name


def test_the_configuration_cannot_lead_out_of_the_folder():
    fill([MODEL])
    Path("m").mkdir()
    Path("m/config.json").write_text(json.dumps({"transformers_weights": f"../{MODEL}"}))
    assert "not inside its folder" in refuse("load", "m")


def test_a_subfolder_is_no_choice():
    Path(MODEL).mkdir()
    fill(["only.safetensors"])
    assert chosen() == "only.safetensors"
