"""Times from_pretrained, safe_open and move beside the calls that they replace.

The model is a cached Llama with random weights. It needs PyTorch, transformers, accelerate and
safetensors. A turn gets its device memory from the driver, as a program's first load does.
"""

# mypy: disable-error-code="import-not-found"

import argparse
import copy
import functools
import gc
import os
import tempfile
import threading
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import safetensors
import torch
import transformers
from turns import DEVICE, Entry, race

import tailrace
import tailrace.torch

AUTO = transformers.AutoModelForCausalLM


def make_model(layers: int, width: int, folder: Path) -> Any:
    config = transformers.LlamaConfig(
        hidden_size=width,
        intermediate_size=width * 8 // 3 // 64 * 64,
        num_hidden_layers=layers,
        num_attention_heads=width // 64,
        vocab_size=width * 32 // 3,
        dtype=torch.bfloat16,
        architectures=["LlamaForCausalLM"],  # as save_pretrained writes
    )
    with torch.device(DEVICE):
        model = AUTO.from_config(config)
    config.save_pretrained(folder)
    model.generation_config.save_pretrained(folder)
    tailrace.save(folder / "model.safetensors", model.state_dict(), metadata={"format": "pt"})
    return model


def wait_until_freed() -> None:
    for thread in threading.enumerate():
        if thread.name == "tailrace-free":
            thread.join()


def start_afresh() -> None:
    wait_until_freed()
    gc.collect()
    torch.cuda.empty_cache()


def checker(model: Any, dtype: torch.dtype) -> Callable[[Any], bool]:
    def is_right(result: Any) -> bool:
        found = result if isinstance(result, Mapping) else result.state_dict()
        return all(
            found[name].dtype == dtype and torch.equal(found[name], tensor.to(dtype))
            for name, tensor in model.state_dict().items()
        )

    return is_right


def pretrained(dtype: torch.dtype, model: Any, folder: Path, size: int, rounds: int) -> None:
    def ours(_: None) -> Any:
        return tailrace.torch.from_pretrained(AUTO, folder, dtype=dtype)

    def stock(_: None) -> Any:
        return AUTO.from_pretrained(folder, dtype=dtype, device_map=DEVICE)

    entries = [
        Entry("tailrace.torch.from_pretrained", ours, start_afresh),
        Entry("from_pretrained(device_map=)", stock, start_afresh),
    ]
    race(f"A model as {dtype}", size, entries, checker(model, dtype), rounds)


def opened(model: Any, folder: Path, size: int, rounds: int) -> None:
    def loop(safe_open: Any, options: dict[str, str], _: None) -> dict[str, Any]:
        with safe_open(folder / "model.safetensors", "pt", DEVICE, **options) as file:
            return {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118

    ways: list[tuple[str, Any, dict[str, str]]] = [
        ("tailrace.safe_open", tailrace.safe_open, {}),
        ("safetensors.safe_open", safetensors.safe_open, {}),
        ('safetensors.safe_open, backend="pread"', safetensors.safe_open, {"backend": "pread"}),
    ]
    entries = [
        Entry(name, functools.partial(loop, safe_open, options), start_afresh)
        for name, safe_open, options in ways
    ]
    race("A loop over get_tensor", size, entries, checker(model, torch.bfloat16), rounds)


def moved(model: Any, _: Path, size: int, rounds: int) -> None:
    on_host = tailrace.torch.move(copy.deepcopy(model), "cpu")

    def fresh() -> Any:
        start_afresh()
        return copy.deepcopy(on_host)

    def move_and_wait(module: Any) -> Any:
        tailrace.torch.move(module, DEVICE)
        wait_until_freed()
        return module

    entries = [
        Entry("tailrace.torch.move", lambda module: tailrace.torch.move(module, DEVICE), fresh),
        Entry("the same, until its thread has freed the host's memory", move_and_wait, fresh),
        Entry("Module.to", lambda module: module.to(DEVICE), fresh),
    ]
    race("Moving a model up", size, entries, checker(model, torch.bfloat16), rounds)


RACES: dict[str, Callable[[Any, Path, int, int], None]] = {
    "from_pretrained": functools.partial(pretrained, torch.bfloat16),
    "float16": functools.partial(pretrained, torch.float16),
    "safe_open": opened,
    "move": moved,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--race", action="append", choices=RACES, help="only this; may be repeated")
    parser.add_argument("--layers", type=int, default=24)
    parser.add_argument("--width", type=int, default=2880, help="a multiple of 64")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()

    transformers.logging.disable_progress_bar()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        model = make_model(arguments.layers, arguments.width, folder)
        size = (folder / "model.safetensors").stat().st_size
        print(
            f"{torch.cuda.get_device_name() if DEVICE == 'cuda' else 'No GPU'}, "
            f"{len(os.sched_getaffinity(0))} cores, PyTorch {torch.__version__}, "
            f"transformers {transformers.__version__}, safetensors {safetensors.__version__}\n"
            f"{len(model.state_dict())} tensors, {size / 1e9:.1f} GB, medians of {arguments.rounds}"
        )
        for chosen in arguments.race or RACES:
            RACES[chosen](model, folder, size, arguments.rounds)


if __name__ == "__main__":
    main()
