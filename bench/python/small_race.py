"""Small and scattered transfers, against the ways in which PyTorch's users write them."""

# mypy: disable-error-code="import-not-found"

import argparse
import time
from collections.abc import Callable
from typing import Any

import torch
from turns import DEVICE, Entry, race

import tailrace

KIB = 1 << 10
MIB = 1 << 20
# After index_select, OpenMP's threads spin for a while, and would take the next turn's cores.
REST_SECONDS = 0.1


def noise(*shape: int, pinned: bool = False) -> Any:
    """Random bytes on the host. The last extent is a multiple of 8."""
    words = torch.empty((*shape[:-1], shape[-1] // 8), dtype=torch.int64).random_(-(2**63), None)
    data = words.view(torch.uint8)
    return data.pin_memory() if pinned and DEVICE == "cuda" else data


def same(found: Any, expected: Any) -> bool:
    tensor = found if isinstance(found, torch.Tensor) else torch.from_dlpack(found)
    return bool(torch.equal(tensor.cpu(), expected.cpu()))


def one_small_array(calls: int, rounds: int) -> None:
    """Each result is dropped within the time, as in a real loop."""
    source = noise(KIB)

    def repeated(call: Callable[[], Any]) -> Callable[[Any], Any]:
        def run(_: Any) -> Any:
            for _ in range(calls - 1):
                call()
            return call()

        return run

    rival = Entry("tensor.cuda()", repeated(lambda: source.to(DEVICE, copy=True)))
    for name, call in {
        'to_device(tensor, framework="torch")': lambda: tailrace.to_device(
            source, framework="torch"
        ),
        "to_device(tensor), an Array": lambda: tailrace.to_device(source),
    }.items():
        entries = [Entry(name, repeated(call)), rival]
        race(f"1 KiB up, {calls} times", calls * KIB, entries, lambda r: same(r, source), rounds)


def many_pageable_tensors(count: int, rounds: int) -> None:
    sources = [noise(64 * KIB) for _ in range(count)]
    whole = torch.stack(sources)
    race(
        f"{count} pageable tensors of 64 KiB up",
        whole.nbytes,
        [
            Entry("to_device(list)", lambda _: tailrace.to_device(sources, framework="torch")),
            Entry("a loop of .cuda()", lambda _: [t.to(DEVICE, copy=True) for t in sources]),
        ],
        lambda found: same(torch.stack(found), whole),
        rounds,
    )


def cache_blocks(count: int, rounds: int, up: bool) -> None:
    """Random blocks of one cache go to random places in another; each has twice that many."""
    host = noise(2 * count, 16 * KIB, pinned=True)
    device = noise(2 * count, 16 * KIB).to(DEVICE)
    dst, src = (device, host) if up else (host, device)
    dst_rows, src_rows = (torch.randperm(2 * count)[:count] for _ in range(2))
    dsts, srcs = [dst[i] for i in dst_rows.tolist()], [src[i] for i in src_rows.tolist()]
    expected = src[src_rows].cpu()

    # Each gives the rows that it wrote, and what they should hold.
    def as_lists(_: Any) -> Any:
        tailrace.copy(dsts, srcs)
        return dst_rows, expected

    def in_a_loop(_: Any) -> Any:
        for to, source in zip(dsts, srcs, strict=True):
            to.copy_(source, non_blocking=True)
        return dst_rows, expected

    def by_rows(_: Any) -> Any:
        tailrace.copy_rows(dst, src, dst_rows, src_rows)
        return dst_rows, expected

    def in_one_piece(_: Any) -> Any:
        dst[:count].copy_(src[:count], non_blocking=True)
        return slice(count), src[:count]

    def is_right(found: Any) -> bool:
        rows, wanted = found
        right = same(dst[rows], wanted)
        dst.zero_()  # so that the next entry has to write them again
        return right

    title = f"{count} pinned blocks of 16 KiB {'up' if up else 'down'}"
    loop = Entry("a loop of copy_(non_blocking=True)", in_a_loop)
    pinned = Entry("as many bytes in one piece: the pinned rate", in_one_piece)
    race(title, expected.nbytes, [Entry("copy(list, list)", as_lists), loop], is_right, rounds)
    race(title, expected.nbytes, [Entry("copy_rows", by_rows), pinned], is_right, rounds)


def table_rows(table_bytes: int, rounds: int) -> None:
    table = noise(table_bytes // 512, 512)
    rows = torch.randint(len(table), (len(table) // 8,))
    expected = table[rows]
    staging = noise(*expected.shape, pinned=True)

    def by_rows(out: Any) -> Any:
        tailrace.copy_rows(out, table, src_rows=rows)
        return out

    def through_pinned(out: Any) -> Any:
        torch.index_select(table, 0, rows, out=staging)
        return out.copy_(staging, non_blocking=True)

    def cleared() -> Any:
        time.sleep(REST_SECONDS)
        return torch.zeros_like(expected, device=DEVICE)

    race(
        f"{expected.nbytes // MIB} MiB of random 512-byte rows of a pageable table",
        expected.nbytes,
        [
            Entry("copy_rows", by_rows, cleared),
            Entry("index_select into pinned memory, and a copy", through_pinned, cleared),
        ],
        lambda found: same(found, expected),
        rounds,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--shrink", type=int, default=1, help="divides every count by this")
    options = parser.parse_args()
    torch.manual_seed(1)
    one_small_array(2000 // options.shrink, options.rounds)
    many_pageable_tensors(2000 // options.shrink, options.rounds)
    for up in (True, False):
        cache_blocks(4096 // options.shrink, options.rounds, up)
    table_rows(2048 * MIB // options.shrink, options.rounds)


if __name__ == "__main__":
    main()
