"""Jobs in which one array's destination is another's source, or another's destination too."""

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np
import numpy.typing as npt

from tailrace._array import allocate, host_like, view_of_array
from tailrace._errors import InvalidArgumentError
from tailrace._streams import Stream
from tailrace._view import Pair, View

_DST, _SRC = 0, 1


def _clusters(pairs: list[Pair]) -> Iterator[list[tuple[int, int]]]:
    """Groups of arrays whose ranges of addresses overlap, each as its pair's number and side."""
    ends = sorted(
        (*view.span, number, side)
        for number, pair in enumerate(pairs)
        for side, view in enumerate(pair)
        if view.nbytes
    )
    cluster: list[tuple[int, int]] = []
    reach = 0
    for start, stop, number, side in ends:
        if start >= reach:
            yield cluster
            cluster = []
        cluster.append((number, side))
        reach = max(reach, stop)
    yield cluster


def sharing_memory(views: Sequence[View]) -> list[tuple[int, int]]:
    """The numbers of each two views that have a byte in common, the lower one first."""
    if len(views) < 2:
        return []
    found = []
    reaching: list[tuple[int, int]] = []  # the end and the number of each earlier view
    for start, stop, number in sorted((*v.span, n) for n, v in enumerate(views) if v.nbytes):
        reaching = [(end, other) for end, other in reaching if end > start]
        for _, other in reaching:
            if np.shares_memory(views[number].as_raw_numpy(), views[other].as_raw_numpy()):
                found.append((min(number, other), max(number, other)))
        reaching.append((stop, number))
    return found


def _bytes_of(elements: npt.NDArray[np.void]) -> npt.NDArray[np.uint8]:
    return np.ascontiguousarray(elements).reshape(-1).view(np.uint8)


def require_agreement(first: Pair, second: Pair, names: str, stream: int | None) -> None:
    """Refuses two copies that would put different bytes in one place. Neither copy is made."""
    (dst_a, src_a), (dst_b, src_b) = first, second
    if (dst_a.layout, src_a.layout) == (dst_b.layout, src_b.layout):
        return
    a, b = host_like(src_a), host_like(src_b)
    Stream.behind([src_a, src_b], stream).copy([(a, src_a), (b, src_b)])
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


def in_steps(pairs: list[Pair], device: int) -> list[list[Pair]]:
    """Batches that have the effect of reading every source, and then writing in order.

    The library itself sees to a pair that overlaps only itself.
    """
    endangered: set[int] = set()
    contested: set[int] = set()
    for cluster in _clusters(pairs) if len(pairs) > 1 else ():
        writers = {number for number, side in cluster if side == _DST}
        endangered.update(
            n for n, side in cluster if side == _SRC and len(writers) > (n in writers)
        )
        if len(writers) > 1:
            contested |= writers

    pairs, rescues = list(pairs), []
    for number in endangered:
        dst, src = pairs[number]
        kind = "pageable" if src.device is None else "device"
        spare = allocate(src.shape, src.dtype, kind, device if src.device is None else src.device)
        rescues.append((view_of_array(spare), src))
        pairs[number] = dst, view_of_array(spare)
    together = [pair for number, pair in enumerate(pairs) if number not in contested]
    steps = [rescues, together] if rescues else [together]
    return steps + [[pairs[number]] for number in sorted(contested)]
