"""PyTorch's own `.cuda()` of 1 GiB of bfloat16 weights, from ordinary and from pinned memory.

tailrace run --pack --stats -- python3 bench/preload/pack.py
"""

import statistics
import time

import torch

VALUES = 1 << 29
ROUNDS = 11


def seconds_to_upload(weights: torch.Tensor, expected: torch.Tensor) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    on_device = weights.cuda()
    torch.cuda.synchronize()
    seconds = time.perf_counter() - start
    if not torch.equal(on_device, expected):
        raise SystemExit("wrong bytes")
    on_device.zero_()  # the next upload gets this memory again
    return seconds


def main() -> None:
    expected = torch.empty(VALUES, dtype=torch.bfloat16, device="cuda").normal_(std=0.02)
    ordinary = expected.cpu()
    sources = {"ordinary": ordinary, "pinned": ordinary.pin_memory()}
    rounds = [
        {name: seconds_to_upload(weights, expected) for name, weights in sources.items()}
        for _ in range(ROUNDS)
    ]
    rates = {
        name: expected.nbytes / statistics.median(each[name] for each in rounds) / 1e9
        for name in sources
    }
    for name, rate in rates.items():
        print(f"{name:8}  {rate:5.1f} GB/s  {rate / rates['pinned']:.2f} x pinned")


if __name__ == "__main__":
    main()
