"""A forward pass of a Llama-shaped model that is offloaded, against the link and against rivals.

    python bench/python/offload_race.py [--layers N] [--width N] [--only WORD ...]

The share of the link is the time that pinned copies of the streamed weights would take, over the
time of the pass. Each result is checked to be the resident model's, bit for bit.
"""

import argparse
import gc
import importlib
import importlib.util
import re
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from results import record
from transformers import AutoModelForCausalLM, LlamaConfig
from turns import DEVICE, Entry, take_turn

import tailrace
import tailrace.torch

SEQUENCE = 512
PINNED_IN_ALL = 256 << 20


def time_rounds(work: Callable[[], Any], rounds: int) -> list[float]:
    return [take_turn(Entry("", lambda _: work()))[0] for _ in range(rounds)]


def median_seconds(work: Callable[[], Any], rounds: int) -> float:
    return statistics.median(time_rounds(work, rounds))


def link_rate(size: int) -> float:
    source = torch.randint(256, (size,), dtype=torch.uint8, device=DEVICE)
    pinned = torch.empty(size, dtype=torch.uint8, pin_memory=DEVICE == "cuda").copy_(source)
    return size / median_seconds(lambda: source.copy_(pinned, non_blocking=True), 9)


def own_ram() -> int:
    """Pages of files are left out: they are the page cache's, mapped or not."""
    gc.collect()
    status = Path("/proc/self/status").read_text()
    return sum(int(kib) << 10 for kib in re.findall(r"Rss(?:Anon|Shmem):\s*(\d+)", status))


class Race:
    def __init__(self, folder: str, options: argparse.Namespace) -> None:
        self.folder = folder
        self.options = options
        self.resident = self.loaded()
        self.size = sum(p.nbytes for p in self.resident.parameters())
        self.resident.to(DEVICE)
        self.link = link_rate(min(self.size, 1 << 30))
        self.resident_seconds = self.use_batch(1)

    def use_batch(self, sequences: int) -> float:
        """Gives the resident model's time."""
        self.ids = torch.randint(self.resident.config.vocab_size, (sequences, SEQUENCE)).to(DEVICE)
        self.expected = self.run(self.resident)
        return median_seconds(lambda: self.run(self.resident), self.options.rounds)

    def run(self, model: Any) -> Any:
        return model(self.ids, use_cache=False, logits_to_keep=1).logits

    def loaded(self) -> Any:
        return AutoModelForCausalLM.from_pretrained(self.folder)

    def in_memory(self) -> Any:
        model = self.loaded()
        for parameter in model.parameters():
            parameter.data = parameter.data.clone()
        return model

    def on_meta(self) -> Any:
        with torch.device("meta"):
            return AutoModelForCausalLM.from_config(self.resident.config).eval()

    def time_pass(self, row: str, way: str, model: Any, rounds: int) -> float:
        for _ in range(2):
            if not torch.equal(self.run(model), self.expected):
                raise SystemExit(f"{row}: {way} gave wrong values")
        seconds = time_rounds(lambda: self.run(model), rounds)
        record(row, way, seconds)
        return statistics.median(seconds)

    def wants(self, name: str) -> bool:
        return not self.options.only or any(word in name for word in self.options.only)

    def ours(self, name: str, make: Callable[[], Any], share: float = 0.2, **more: Any) -> float:
        """Prints a row, and gives the time of a pass; or NaN for a row that is left out."""
        if not self.wants(name):
            return float("nan")
        model = make()
        ram, start = own_ram(), time.perf_counter()
        with tailrace.torch.offload(model, device_memory=int(self.size * share), **more) as handle:
            set_up = time.perf_counter() - start
            seconds = self.time_pass(name, "tailrace", model, self.options.rounds)
            copies = handle.streamed_bytes / self.link
            record(name, "the link", [copies])
            print(
                f"{name:46}{seconds:8.4f}{copies / seconds:7.2f}"
                f"{set_up / self.size * 1e9:9.3f}{(own_ram() - ram) / (1 << 20):9.0f}"
            )
            if self.options.report:
                print("    " + handle.report().replace("\n", "\n    "))
        return seconds

    def rival(self, name: str, attach: Callable[[Any], object], ours: float) -> None:
        if not self.wants(name):
            return
        if DEVICE != "cuda" or not importlib.util.find_spec(name.split(",")[0]):
            print(f"{name:46}skipped: it needs its package, and a GPU")
            return
        model = self.in_memory()
        attach(model)
        seconds = self.time_pass("from_pretrained", name, model, 3)
        print(f"{name:46}{seconds:8.4f}   ours is {seconds / ours:.2f} times as fast")


def by_accelerate(model: Any) -> None:
    """It gets the same fifth of the model on the GPU."""
    accelerate = importlib.import_module("accelerate")
    size = sum(p.nbytes for p in model.parameters())
    places = accelerate.infer_auto_device_map(
        model, {0: size // 5, "cpu": 2 * size}, no_split_module_classes=model._no_split_modules
    )
    accelerate.dispatch_model(model, places, main_device=0)


def by_diffusers(model: Any) -> None:
    """It has no budget. It is faster by leaf than by block."""
    model.lm_head.to(DEVICE)
    importlib.import_module("diffusers.hooks").apply_group_offloading(
        model.model,
        torch.device(DEVICE),
        offload_type="leaf_level",
        use_stream=True,
        record_stream=True,
    )


def run_all(race: Race) -> None:
    folder = race.folder
    print(
        f"{race.size / 1e9:.2f} GB of weights; pinned copies run at {race.link / 1e9:.1f} GB/s, "
        f"and the resident pass takes {race.resident_seconds:.4f} s\n"
        f"{'':46}{'Pass, s':>8}{'Share':>7}{'Set-up':>9}{'More RAM':>9}\n{'s/GB':>70}{'MiB':>9}"
    )
    fifth = race.ours("from_pretrained", race.loaded)
    race.ours("weights=", race.on_meta, weights=folder)
    beside_ring = PINNED_IN_ALL // 2
    race.ours("256 MiB pinned, in ordinary memory", race.in_memory, pinned_memory=beside_ring)
    race.ours(
        "256 MiB pinned, from its file", race.on_meta, weights=folder, pinned_memory=beside_ring
    )
    race.ours("packed", race.in_memory, pack=True)
    race.ours("a budget of 0.6", race.loaded, 0.6)
    race.rival("accelerate", by_accelerate, fifth)
    race.rival("diffusers, pinned", by_diffusers, fifth)

    if race.wants("a large batch"):
        copies = race.size * 0.85 / race.link
        sequences = max(round(2 * copies / (race.use_batch(16) / 16)), 1)
        before = race.use_batch(sequences)
        name = f"a large batch, of {sequences * SEQUENCE} tokens"
        seconds = race.ours(name, race.loaded)
        after = race.use_batch(sequences)
        record(name, "resident", [before, after])
        resident = (before + after) / 2
        print(
            f"{'':46}{resident / seconds:8.2f} of the resident speed, "
            f"whose pass takes {resident / copies:.1f} times the copies' time"
        )


def save_model(folder: str, layers: int, width: int) -> None:
    config = LlamaConfig(
        vocab_size=width * 125 // 16,
        hidden_size=width,
        intermediate_size=width * 43 // 16,
        num_hidden_layers=layers,
        num_attention_heads=width // 128,
    )
    with torch.device(DEVICE):
        model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    model.config.save_pretrained(folder)
    tailrace.save(Path(folder, "model.safetensors"), model.state_dict(), metadata={"format": "pt"})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layers", type=int, default=12)
    parser.add_argument("--width", type=int, default=4096)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--only", nargs="+", help="the rows that have one of these words")
    parser.add_argument("--report", action="store_true", help="print each row's report")
    options = parser.parse_args()
    torch.set_grad_enabled(False)
    with tempfile.TemporaryDirectory() as folder:
        save_model(folder, options.layers, options.width)
        run_all(Race(folder, options))


if __name__ == "__main__":
    main()
