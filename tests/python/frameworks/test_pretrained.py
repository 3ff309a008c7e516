"""`from_pretrained` gives what the stock call gives."""

import gc
import importlib.util
import json
import os
import threading
import warnings
from pathlib import Path

import pytest
from hub_models import on_the_hub
from support import MIB, ON_GPU, resources

import tailrace

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
pytest.importorskip("accelerate")

from transformers import AutoModelForCausalLM, modeling_utils  # noqa: E402

from tailrace import _read_ahead, _safe_open, _streams  # noqa: E402
from tailrace.torch import _loader_hooks, from_pretrained  # noqa: E402

DEVICE = "cuda" if ON_GPU else "cpu"
SMALL = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 3, "vocab_size": 99}
SMALL |= {"num_attention_heads": 4, "num_key_value_heads": 2}

pytestmark = pytest.mark.filterwarnings("error:Tailrace leaves")
needs_diffusers = pytest.mark.skipif(
    not importlib.util.find_spec("diffusers"), reason="needs diffusers"
)


@pytest.fixture(autouse=True)
def moved(monkeypatch):
    """The sizes of the tensors that Tailrace has read or copied in batches."""
    sizes = []
    read_parts, copy = _safe_open.read_parts, _streams.Stream.copy

    def counted_read(targets, stream):
        read_parts(targets := list(targets), stream)
        sizes.extend(view.nbytes for _, view in targets)

    def counted_copy(stream, pairs):
        copy(stream, pairs)
        sizes.extend(view.nbytes for view, _ in pairs)

    monkeypatch.setattr(_safe_open, "read_parts", counted_read)
    monkeypatch.setattr(_streams.Stream, "copy", counted_copy)
    return sizes


def tensors(model):
    parameters = dict(model.named_parameters(remove_duplicate=False))
    return parameters | dict(model.named_buffers(remove_duplicate=False))


def traits(model):
    first_names = {}
    return {
        name: (
            (type(t), t.dtype, t.device, t.stride(), t.requires_grad),
            first_names.setdefault(id(t), name),
        )
        for name, t in tensors(model).items()
    }


def assert_alike(found, expected):
    assert (type(found), found.training) == (type(expected), expected.training)
    assert traits(found) == traits(expected)
    for ours, theirs in zip(tensors(found).values(), tensors(expected).values(), strict=True):
        assert torch.equal(ours, theirs)
    for name in "config", "generation_config", "hf_device_map":
        assert getattr(found, name, None) == getattr(expected, name, None)


def load_both(cls, name, **options):
    torch.manual_seed(0)  # for weights that the checkpoint lacks
    found = from_pretrained(cls, name, **options)
    torch.manual_seed(0)
    return found, cls.from_pretrained(name, **{"device_map": DEVICE} | options)


def size_of(model):
    return sum(parameter.nbytes for parameter in model.parameters())


def save_llama(**options):
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(**SMALL))
    model.generation_config.max_new_tokens = 7
    model.save_pretrained(options.pop("folder", "model"), **options)
    return model


@pytest.mark.parametrize(
    ("name", "task", "dtype"),
    [
        ("openai-community/gpt2", "CausalLM", "auto"),
        ("HuggingFaceTB/SmolLM2-135M-Instruct", "CausalLM", "auto"),
        ("google-t5/t5-small", "Seq2SeqLM", torch.float16),  # which keeps some weights in float32
        ("google-bert/bert-base-uncased", "MaskedLM", "auto"),  # whose file has old names
    ],
)
def test_from_the_hub(name, task, dtype, moved):
    cls = getattr(transformers, f"AutoModelFor{task}")
    (found, info), (expected, stock_info) = load_both(
        cls, on_the_hub(name), dtype=dtype, output_loading_info=True
    )
    assert_alike(found, expected)
    assert info == stock_info
    assert sum(moved) >= size_of(found)
    tokens = torch.tensor([[5, 6, 7]], device=DEVICE)
    with torch.no_grad():
        logits = [model(input_ids=tokens, labels=tokens).logits for model in (found, expected)]
    torch.testing.assert_close(*logits)


@pytest.mark.parametrize(
    ("saving", "loading"),
    [
        ({}, {}),
        ({"max_shard_size": "20KB"}, {"dtype": torch.bfloat16}),
        ({"variant": "ema", "max_shard_size": "50KB"}, {"variant": "ema", "dtype": "float16"}),
        ({"folder": "model/inner"}, {"subfolder": "inner", "device_map": "auto"}),
        ({}, {"device_map": {"model": DEVICE, "lm_head": DEVICE}, "attn_implementation": "eager"}),
    ],
)
def test_ways_to_save_and_load(saving, loading, moved, no_leak):
    saved = save_llama(**saving)
    assert_alike(*load_both(AutoModelForCausalLM, Path("model"), **loading))
    assert sum(moved) >= size_of(saved)


@pytest.mark.parametrize("shards", [1, 2])
def test_a_bin_checkpoint_with_ties_and_strides(shards, moved):
    model = transformers.LlamaForCausalLM(
        transformers.LlamaConfig(**SMALL, tie_word_embeddings=True)
    )
    model.config.save_pretrained("model")
    state = {
        name: t.T.contiguous().T if "up" in name else t for name, t in model.state_dict().items()
    }
    names = ["pytorch_model.bin"] if shards == 1 else ["a.bin", "b.bin"]
    places = {name: names[n % shards] for n, name in enumerate(state)}
    for file in names:
        torch.save({name: t for name, t in state.items() if places[name] == file}, f"model/{file}")
    if shards > 1:
        index = {"metadata": {}, "weight_map": places}
        Path("model/pytorch_model.bin.index.json").write_text(json.dumps(index))
    assert_alike(*load_both(AutoModelForCausalLM, "model", dtype=torch.bfloat16))
    assert sum(moved) >= size_of(model)


def test_experts_that_are_merged_on_loading(moved):
    model = transformers.MixtralForCausalLM(transformers.MixtralConfig(**SMALL))
    model.save_pretrained("model")
    assert any("experts.7.w1" in name for name in tailrace.safe_open("model").keys())  # noqa: SIM118
    assert_alike(*load_both(AutoModelForCausalLM, "model"))
    assert sum(moved) >= size_of(model)


def test_weights_that_are_missing_unexpected_or_of_another_shape():
    save_llama()
    cls = transformers.AutoModelForSequenceClassification
    options = {"vocab_size": 50, "ignore_mismatched_sizes": True, "output_loading_info": True}
    (found, info), (expected, stock_info) = load_both(cls, "model", **options)
    assert_alike(found, expected)
    assert info == stock_info
    assert all(info[f"{kind}_keys"] for kind in ("missing", "unexpected", "mismatched"))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.float64])
def test_tensors_that_are_larger_than_a_batch(dtype, monkeypatch):
    save_llama()
    monkeypatch.setattr(_read_ahead, "LARGEST_BATCH", 5000)
    monkeypatch.setattr(_loader_hooks, "EARLY_BYTES", 10000)
    assert_alike(*load_both(AutoModelForCausalLM, "model", dtype=dtype))


@pytest.mark.skipif(not ON_GPU, reason="needs a GPU")
@pytest.mark.parametrize("options", [{}, {"dtype": torch.float16}, {"num_hidden_layers": 1}])
def test_the_peak_is_within_a_gib_of_the_model(options):
    config = transformers.LlamaConfig(
        hidden_size=2048, intermediate_size=8192, num_hidden_layers=8, vocab_size=40000
    )
    with torch.device("cuda"):
        tailrace.save("model.safetensors", transformers.LlamaForCausalLM(config).state_dict())
    config.architectures = ["LlamaForCausalLM"]
    config.save_pretrained(".")
    gc.collect()
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_reserved()
    model = from_pretrained(AutoModelForCausalLM, ".", **options)
    Path("model.safetensors").unlink()
    assert torch.cuda.max_memory_reserved() - before <= size_of(model) + 1024 * MIB


@pytest.mark.parametrize(
    ("cls", "options", "share"),
    [
        (AutoModelForCausalLM, {}, 3 / 4),
        (transformers.LlamaForCausalLM, {"dtype": torch.float16}, 3 / 8),
        (AutoModelForCausalLM, {"num_hidden_layers": 1}, 0),
        (transformers.AutoModel, {}, 0),
    ],
)
def test_much_is_read_early_only_for_a_model_that_will_want_it(cls, options, share, monkeypatch):
    size, rooms = size_of(save_llama()), []
    monkeypatch.setattr(_loader_hooks, "EARLY_BYTES", 0)
    monkeypatch.setattr(_read_ahead.ReadAhead, "begin", lambda _, room: rooms.append(room))
    from_pretrained(cls, "model", **options)
    assert rooms == [size * share]


def load_with_one_warning(words, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        found, expected = load_both(AutoModelForCausalLM, "model", **options)
    (warning,) = (warning for warning in caught if "Tailrace" in str(warning.message))
    assert words in str(warning.message)
    assert warning.filename == __file__
    return found, expected


def test_a_model_that_is_partly_on_disk_is_left_to_the_library(moved):
    save_llama()
    places = {"model": DEVICE, "lm_head": "disk"}
    models = load_with_one_warning("device_map", device_map=places, offload_folder="offloaded")
    tokens = torch.tensor([[5, 6, 7]], device=DEVICE)
    assert torch.equal(*(model(tokens).logits for model in models))
    assert not moved


def test_quantising_is_left_to_the_library(moved):
    from transformers import quantizers
    from transformers.utils.quantization_config import QuantizationConfigMixin

    @quantizers.register_quantization_config("unchanged")
    class Config(QuantizationConfigMixin):
        def __init__(self):
            self.quant_method = "unchanged"

    @quantizers.register_quantizer("unchanged")
    class Quantizer(quantizers.HfQuantizer):
        requires_calibration = is_trainable = False

        def is_serializable(self):
            return False

    save_llama()
    found, expected = load_with_one_warning("quantised", quantization_config=Config())
    assert isinstance(found.hf_quantizer, Quantizer)
    assert torch.equal(found.lm_head.weight, expected.lm_head.weight)
    assert not moved


def test_a_library_whose_function_has_other_parameters(monkeypatch):
    stock = modeling_utils.PreTrainedModel._load_pretrained_model
    changed = staticmethod(lambda *arguments: stock(*arguments))
    monkeypatch.setattr(modeling_utils.PreTrainedModel, "_load_pretrained_model", changed)
    save_llama()
    assert_alike(*load_with_one_warning("this version"))


def test_a_library_that_uses_its_tensors_in_another_way(monkeypatch):
    def changed(tensor, device, dtype):
        return tensor[...].contiguous().to(device, dtype)

    monkeypatch.setattr("transformers.core_model_loading._materialize_copy", changed)
    save_llama()
    assert_alike(*load_with_one_warning("not as expected"))


def test_other_threads_and_later_calls_get_the_stock_loader(moved):
    class OnAnotherThread:
        @staticmethod
        def from_pretrained(*args, **kwargs):
            load = AutoModelForCausalLM.from_pretrained
            thread = threading.Thread(target=load, args=args, kwargs=kwargs)
            thread.start()
            thread.join()

    def functions():
        return modeling_utils._get_dtype, modeling_utils.PreTrainedModel._load_pretrained_model

    save_llama()
    before = functions()
    with pytest.warns(RuntimeWarning, match="does not know this loader"):
        from_pretrained(OnAnotherThread, "model")
    assert not moved
    assert functions() == before


def test_bad_input_leaves_nothing_behind():
    def held():
        gc.collect()
        return resources(), torch.cuda.memory_allocated() if ON_GPU else 0

    save_llama(max_shard_size="50KB")
    before = held()
    with pytest.raises(TypeError, match="takes a class"):
        from_pretrained("model", AutoModelForCausalLM)
    with pytest.raises(RuntimeError, match="ignore_mismatched_sizes"):
        from_pretrained(AutoModelForCausalLM, "model", vocab_size=50)
    shard = max(Path("model").glob("*.safetensors"))
    os.truncate(shard, shard.stat().st_size - 1)
    with pytest.raises(tailrace.BadFileError, match=shard.name):
        from_pretrained(AutoModelForCausalLM, "model")
    shard.unlink()
    with pytest.raises(OSError, match=shard.name):
        from_pretrained(AutoModelForCausalLM, "model")
    assert held() == before


def make_pipeline():
    import diffusers

    small = {"block_out_channels": (8, 8), "norm_num_groups": 4, "layers_per_block": 1}
    return diffusers.StableDiffusionPipeline(
        unet=diffusers.UNet2DConditionModel(
            down_block_types=("DownBlock2D", "CrossAttnDownBlock2D"),
            up_block_types=("CrossAttnUpBlock2D", "UpBlock2D"),
            cross_attention_dim=32,
            attention_head_dim=2,
            sample_size=8,
            **small,
        ),
        vae=diffusers.AutoencoderKL(block_out_channels=(8,), norm_num_groups=4),
        text_encoder=transformers.CLIPTextModel(transformers.CLIPTextConfig(**SMALL)),
        scheduler=diffusers.DDIMScheduler(steps_offset=1, clip_sample=False),
        tokenizer=None,
        safety_checker=None,
        feature_extractor=None,
        requires_safety_checker=False,
    )


@needs_diffusers
@pytest.mark.parametrize(
    ("saving", "loading"),
    [
        ({"max_shard_size": "20KB"}, {"torch_dtype": torch.bfloat16}),
        ({"safe_serialization": False}, {}),
        ({"variant": "ema"}, {"variant": "ema"}),
    ],
)
def test_a_diffusers_model(saving, loading, moved):
    unet = make_pipeline().unet
    unet.save_pretrained("model/unet", **saving)
    assert_alike(*load_both(type(unet), "model", subfolder="unet", **loading))
    assert sum(moved) == size_of(unet)


@needs_diffusers
def test_a_diffusers_pipeline(moved):
    import diffusers

    make_pipeline().save_pretrained("model")
    found, expected = load_both(diffusers.DiffusionPipeline, "model", tokenizer=None)
    parts = ["unet", "vae", "text_encoder"]
    for part in parts:
        assert_alike(getattr(found, part), getattr(expected, part))
    assert sum(moved) >= sum(size_of(getattr(found, part)) for part in parts)
    prompt = torch.randn(1, 3, 32, device=DEVICE)
    options = {"num_inference_steps": 2, "guidance_scale": 1, "output_type": "pt"}
    images = [
        pipeline(prompt_embeds=prompt, generator=torch.manual_seed(0), **options).images
        for pipeline in (found, expected)
    ]
    torch.testing.assert_close(*images)
