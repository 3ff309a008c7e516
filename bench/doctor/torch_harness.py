"""What the doctor's PyTorch programs share."""

# mypy: disable-error-code="import-not-found"

import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext

import torch

side = torch.cuda.Stream()


def prefetch(batches: Iterable[torch.Tensor]) -> Iterator[torch.Tensor]:
    """Uploads pinned batches on a stream of their own, at most two ahead of the GPU."""
    used: list[torch.cuda.Event] = []
    for batch in batches:
        if len(used) == 2:
            used.pop(0).synchronize()
        with torch.cuda.stream(side):
            uploaded = batch.to("cuda", non_blocking=True)
        main = torch.cuda.current_stream()
        main.wait_stream(side)
        uploaded.record_stream(main)
        yield uploaded
        used.append(main.record_event())


def serve(cases: dict[str, Callable[[bool], None]]) -> None:
    print("ready", flush=True)
    previous = None
    for line in sys.stdin:
        name, variant, *export = line.split()
        if name != previous:  # several of these programs share the GPU's memory
            torch.cuda.empty_cache()
        previous = name
        with torch.profiler.profile() if export else nullcontext() as profile:
            start = time.perf_counter()
            cases[name](variant == "fault")
            torch.cuda.synchronize()
            seconds = time.perf_counter() - start
        if profile:
            profile.export_chrome_trace(export[0])
        print(seconds, flush=True)
