"""`offload` on models of transformers and diffusers. Real ones need the hub, or its cache."""

import copy
import runpy

import pytest
from support import ON_GPU, ROOT

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
offload = pytest.importorskip("tailrace.torch").offload

# On a busy host, PyTorch's threads wait for each other far longer than they compute.
torch.set_num_threads(1)

DEVICE = "cuda" if ON_GPU else "cpu"


def size_of(model):
    return sum(p.nbytes for p in model.parameters())


def generate(model):
    ids = torch.tensor([[46, 206, 12, 90, 1]], device=model.device)
    done = model.generate(
        ids, max_new_tokens=3, do_sample=False, output_logits=True, return_dict_in_generate=True
    )
    return torch.stack(done.logits)


def check(loader, folder, share):
    """Loaded in the usual way, and then straight from the checkpoint."""
    resident = loader.from_pretrained(folder).to(DEVICE)
    expected = generate(resident)
    budget = int(size_of(resident) * share)
    model = loader.from_pretrained(folder)
    with offload(model, device_memory=budget) as handle:
        assert torch.equal(generate(model), expected)
        assert handle.streamed_bytes > size_of(resident) - budget
        assert "outside their blocks" not in handle.report()
    with torch.device("meta"):
        model = loader.from_config(resident.config).eval()
    with offload(model, weights=folder, device_memory=budget):
        assert torch.equal(generate(model), expected)
    return model, budget, expected


@pytest.mark.parametrize(
    ("name", "loader"),
    [
        ("openai-community/gpt2", "AutoModelForCausalLM"),
        ("HuggingFaceTB/SmolLM2-135M-Instruct", "AutoModelForCausalLM"),
        ("google-t5/t5-small", "AutoModelForSeq2SeqLM"),
    ],
)
def test_a_real_model_generates_the_same(name, loader):
    hub = pytest.importorskip("huggingface_hub")
    try:
        wanted = ["config.json", "generation_config.json", "model.safetensors"]
        folder = hub.snapshot_download(name, allow_patterns=wanted, local_files_only=ON_GPU)
    except OSError:
        pytest.skip("needs a model from the hub")
    check(getattr(transformers, loader), folder, 0.5)


@pytest.mark.parametrize("kind", ["llama", "mixtral"])
def test_a_sharded_model_is_packed_and_saved(kind):
    loader = transformers.AutoModelForCausalLM
    sizes = {"hidden_size": 256, "intermediate_size": 128, "num_hidden_layers": 6}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 4}
    config = transformers.AutoConfig.for_model(kind, vocab_size=512, **sizes, **heads)
    made = loader.from_config(config, dtype=torch.bfloat16)
    made.save_pretrained("made", max_shard_size="1MB", save_original_format=False)
    model, budget, expected = check(loader, "made", 0.4)
    with offload(model, device_memory=budget, pack=True):
        assert torch.equal(generate(model), expected)
        model.save_pretrained("saved")
    assert torch.equal(generate(loader.from_pretrained("saved").to(DEVICE)), expected)


def test_a_pipeline_of_diffusers():
    diffusers = pytest.importorskip("diffusers")
    unet = diffusers.UNet2DModel(
        sample_size=8,
        block_out_channels=(32, 64),
        down_block_types=("DownBlock2D", "AttnDownBlock2D"),
        up_block_types=("AttnUpBlock2D", "UpBlock2D"),
    ).to(memory_format=torch.channels_last)

    def picture(unet):
        pipeline = diffusers.DDIMPipeline(unet, diffusers.DDIMScheduler()).to(DEVICE)
        generator = torch.Generator().manual_seed(1)
        return pipeline(generator=generator, num_inference_steps=3, output_type="np").images

    expected = picture(copy.deepcopy(unet))
    with offload(unet, device_memory=size_of(unet) // 3) as handle:
        assert (picture(unet) == expected).all()
        assert handle.streamed_bytes > 0


def test_the_example(capsys):
    runpy.run_path(str(ROOT / "examples" / "offload_model.py"))
    assert "limited by" in capsys.readouterr().out
