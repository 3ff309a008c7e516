"""Jobs in which one array's destination is another's source, or another's destination too."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import numpy.typing as npt

from tailrace import _native
from tailrace._array import host_like, spare_like
from tailrace._errors import InvalidArgumentError
from tailrace._packed import PackedView
from tailrace._streams import Stream
from tailrace._view import Pair, View


def sharing_memory(views: Sequence[View]) -> list[tuple[int, int]]:
    """The numbers of each two views that have a byte in common, the lower one first."""
    found = []
    for cluster in _native.overlapping(list(views)):
        reaching: list[tuple[int, int]] = []  # the end and the number of each earlier view
        for start, stop, number in sorted((*views[n].span, n) for n in cluster):
            reaching = [(end, other) for end, other in reaching if end > start]
            for _, other in reaching:
                if np.shares_memory(views[number].as_raw_numpy(), views[other].as_raw_numpy()):
                    found.append((min(number, other), max(number, other)))
            reaching.append((stop, number))
    return found


def _bytes_of(elements: npt.NDArray[np.void]) -> npt.NDArray[np.uint8]:
    return np.ascontiguousarray(elements).reshape(-1).view(np.uint8)


def require_agreement(
    first: Pair, second: Pair, names: str, stream: int | None, cast: bool = False
) -> None:
    """Refuses two copies that would put different bytes in one place. Neither copy is made."""
    (dst_a, src_a), (dst_b, src_b) = first, second
    same_source = src_a is src_b if type(src_a) is PackedView else src_a.layout == src_b.layout
    if dst_a.layout == dst_b.layout and same_source:
        return
    a, b = (host_like(dst if cast else src) for dst, src in (first, second))
    for step in unpacking_first([[(a, src_a), (b, src_b)]]):
        Stream.behind([src_a, src_b], stream).copy(step, cast=cast)
    wanted, found = a.as_raw_numpy(), b.as_raw_numpy()
    if dst_a.layout != dst_b.layout:
        # Both are written to a stand-in for the destination, and the first is read back.
        start = min(dst_a.span[0], dst_b.span[0])
        stand_in = np.empty(max(dst_a.span[1], dst_b.span[1]) - start, np.uint8)
        shift = stand_in.ctypes.data - start
        found, later = (
            dataclasses.replace(dst, owner=stand_in, address=dst.address + shift).as_raw_numpy()
            for dst in (dst_a, dst_b)
        )
        found[...] = wanted
        later[...] = b.as_raw_numpy()
    if not np.array_equal(_bytes_of(wanted), _bytes_of(found)):
        raise InvalidArgumentError(f"{names} share memory, but their sources differ there")


def in_steps(pairs: list[Pair], clusters: list[list[int]]) -> list[list[Pair]]:
    """Batches that have the effect of reading every source, and then writing in order.

    `clusters` are the overlapping ones among all the destinations and then all the sources. The
    library itself sees to a pair that overlaps only itself, unless that is converted.
    """
    endangered: set[int] = set()
    contested: set[int] = set()
    for cluster in clusters:
        writers = {number for number in cluster if number < len(pairs)}
        for number in (n - len(pairs) for n in cluster if n not in writers):
            dst, src = pairs[number]
            if len(writers) > (number in writers and dst.dtype == src.dtype):
                endangered.add(number)
        if len(writers) > 1:
            contested |= writers

    pairs, rescues = list(pairs), []
    for number in endangered:
        dst, src = pairs[number]
        spare = spare_like(src, src.device)
        rescues.append((spare, src))
        pairs[number] = dst, spare
    together = [pair for number, pair in enumerate(pairs) if number not in contested]
    steps = [rescues, together] if rescues else [together]
    return steps + [[pairs[number]] for number in sorted(contested)]


def unpacking_first(steps: list[list[Pair]]) -> list[list[Pair]]:
    """Sends each packed source that cannot go straight to its destination through a spare array."""
    unpackings: list[Pair] = []
    for step in steps:
        for number, (dst, src) in enumerate(step):
            if type(src) is PackedView and not (dst.dtype == src.dtype and dst.is_dense()):
                spare = spare_like(src, dst.device)
                unpackings.append((spare, src))
                step[number] = dst, spare
    return [unpackings, *steps] if unpackings else steps
