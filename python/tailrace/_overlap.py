"""Jobs in which one array's destination is another's source, or another's destination too."""

from collections.abc import Iterator

from tailrace._array import allocate, view_of_array
from tailrace._view import Pair

_DST, _SRC = 0, 1


def _clusters(pairs: list[Pair]) -> Iterator[list[tuple[int, int]]]:
    """The ends whose spans touch one another, each as its pair's number and its side."""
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
