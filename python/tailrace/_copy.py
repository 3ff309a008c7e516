"""Copies of one array, or of all the arrays in a structure as one job."""

import functools
from collections.abc import Callable
from typing import Any

from tailrace import _dtypes, _native, _tree
from tailrace._array import HOST_KINDS
from tailrace._collector import MANY_ARRAYS, collector_paused
from tailrace._dtypes import DType
from tailrace._errors import InvalidArgumentError, UnsupportedTypeError
from tailrace._frameworks import Maker, check_framework
from tailrace._overlap import in_steps, require_agreement, sharing_memory, unpacking_first
from tailrace._packed import is_source, view_of_source
from tailrace._protocols import view_of, views_of
from tailrace._streams import choose_device, handle_of
from tailrace._transfer import Job, Transfer
from tailrace._view import View

_converts = functools.lru_cache(maxsize=256)(_native.converts)


def _refusal(name: str, source: DType, target: DType) -> Exception:
    return UnsupportedTypeError(f"{name}: a conversion from {source} to {target} is not offered")


def _views_to_pair(
    leaves: _tree.Leaves, stream: int | None, names: tuple[str, str]
) -> tuple[list[View], list[View], Callable[[], list[str]]]:
    """Those of the destinations and of the sources, and what gives the path to each pair."""
    (dsts, all_dsts), (srcs, all_srcs) = _native.describe(leaves.dst), _native.describe(leaves.src)
    if all_dsts and all_srcs:
        return dsts, srcs, leaves.paths
    paths = leaves.paths()
    numbers = [n for n in range(len(paths)) if is_source(leaves.dst[n]) or is_source(leaves.src[n])]
    for n in numbers or [0]:  # with no array at all, the first leaf is refused
        dsts[n] = dsts[n] or view_of(leaves.dst[n], stream, names[0] + paths[n])
        srcs[n] = srcs[n] or view_of_source(leaves.src[n], stream, names[1] + paths[n])
    return (
        [dsts[n] for n in numbers],
        [srcs[n] for n in numbers],
        lambda: [paths[n] for n in numbers],
    )


def _job_into(
    dst: Any,
    src: Any,
    stream: int | None,
    names: tuple[str, str],
    result: Any,
    cast: bool | DType,
) -> Job:
    """`cast` allows conversions to any dtype, or to that one."""
    dsts, srcs, paths = _views_to_pair(_tree.pair_leaves(dst, src, names), stream, names)
    pairs = list(zip(dsts, srcs, strict=True))
    for number, (to, source) in enumerate(pairs):
        if to.writable and to.shape == source.shape and to.dtype == source.dtype:
            continue
        converted = to.dtype != source.dtype and cast in (True, to.dtype)
        if to.writable and to.shape == source.shape and converted:
            if _converts(to.dtype, source.dtype):
                continue
            raise _refusal(names[1] + paths()[number], source.dtype, to.dtype)
        dst_name, src_name = (name + paths()[number] for name in names)
        to.require_writable(dst_name)
        to.require_like(source.shape, source.dtype, dst_name, src_name)

    steps = [pairs]
    if clusters := _native.overlapping(dsts + srcs):
        # Of tied destinations, one source would be lost. Where they only overlap, the later wins.
        shared = [(a, b) for a, b in sharing_memory(dsts) if dsts[a].layout == dsts[b].layout]
        dst_names = [names[0] + path for path in paths()] if shared else []
        for a, b in shared:
            both = f"{dst_names[a]} and {dst_names[b]}"
            require_agreement(pairs[a], pairs[b], both, stream, bool(cast))
        steps = in_steps(pairs, clusters)
    return Job(unpacking_first(steps), lambda: result, stream, None, bool(cast))


def _sources(
    src: Any, name: str, stream: int | None, moves: Callable[[Any], bool] | None = None
) -> tuple[list[Any], list[View], _tree.Filler]:
    """The arrays of `src`, their views, and what rebuilds its structure around other arrays."""
    if not moves:  # one array, or a list of them, needs no walk
        arrays = src if type(src) is list else [src]
        views, complete = _native.describe(arrays)
        if complete:
            return arrays, views, list if arrays is src else next
    arrays, wanted = [], moves or is_source
    fill = _tree.take(src, wanted, arrays)
    if not arrays and not moves:
        for leaf, path in _tree.paths(src, name, lambda _: True)[:1]:
            view_of(leaf, stream, path)  # which says what is wrong with it
    names = functools.partial(_names, src, name, wanted)
    return arrays, views_of(arrays, stream, names, view_of_source), fill or _giving(src)


def _names(src: Any, name: str, wanted: Callable[[Any], bool]) -> list[str]:
    return [path for _, path in _tree.paths(src, name, wanted)]


def _giving(result: Any) -> _tree.Filler:
    return lambda _: result


def job_into_new(
    src: Any,
    name: str,
    stream: int | None,
    device: Any,
    maker_for: Callable[[Any, int], Maker],
    moves: Callable[[Any], bool] | None = None,
) -> Job:
    """A job that copies the arrays of `src` into new ones, made by `maker_for(array, device)`.

    Leaves that `moves` rejects are passed on. By default all arrays move, and there must be one.
    """
    arrays, views, fill = _sources(src, name, stream, moves)
    target = choose_device(device, stream, views)
    makers = [maker_for(array, target) for array in arrays]
    made = [maker.empty(v.shape, v.dtype) for maker, v in zip(makers, views, strict=True)]
    pairs = list(zip(made, views, strict=True))
    return Job([pairs], lambda: fill(map(Maker.finish, makers, made)), stream, target)


def _as_converted(src: Any, views: list[View], dtype: DType, alone: bool) -> list[View]:
    """In a structure, floats become only other floats, and signed integers only other such."""
    results = list(views)
    for number, view in enumerate(views):
        if view.dtype != dtype and (alone or view.dtype.family == dtype.family):
            if not _converts(dtype, view.dtype):
                raise _refusal(_names(src, "array", is_source)[number], view.dtype, dtype)
            results[number] = View(None, 0, view.shape, view.strides, dtype)
    return results


_maker = functools.cache(Maker)


def _into_new(
    array: Any, framework: str | None, kind: str, device: Any, stream: Any, dtype: Any
) -> Job:
    """As `job_into_new`, with one maker for all the arrays."""
    handle = None if stream is None else handle_of(stream)
    _, views, fill = _sources(array, "array", handle)
    maker = _maker(framework, kind, choose_device(device, handle, views))
    if dtype is None:
        made = maker.empty_like(views)
        steps = [list(zip(made, views))]  # noqa: B905, since the keyword costs as much as the rest
    else:
        made = maker.empty_like(_as_converted(array, views, _dtypes.from_user(dtype), fill is next))
        steps = unpacking_first([list(zip(made, views, strict=True))])
    finish = functools.partial(fill, maker.finish_all(made))
    return Job(steps, finish, handle, maker.device, dtype is not None, made)


def _to_host(
    array: Any, out: Any, kind: str, framework: str | None, stream: Any, dtype: Any
) -> Job:
    check_framework(framework)
    if kind not in HOST_KINDS:
        raise InvalidArgumentError(f"the host's kinds are {', '.join(HOST_KINDS)}; not {kind!r}")
    if out is None:
        return _into_new(array, framework, kind, None, stream, dtype)
    element = None if dtype is None else _dtypes.from_user(dtype)
    job = _job_into(out, array, handle_of(stream), ("out", "array"), out, element or False)
    if element and is_source(out) and (found := job.steps[-1][0][0].dtype) != element:
        raise TypeError(f"out has the dtype {found}, but {element} was asked for")
    return job


def _copy(dst: Any, src: Any, stream: Any, cast: bool) -> Job:
    return _job_into(dst, src, handle_of(stream), ("dst", "src"), None, bool(cast))


def copy(
    dst: Any, src: Any, *, stream: Any = None, cast: bool = False, non_blocking: bool = False
) -> None:
    """Copies `src` into `dst`, wherever each is. They have one shape, and any strides.

    They may also be dicts, lists or tuples of one structure, and may overlap. Their dtypes may
    differ only with `cast`. The copy follows the work so far of `stream`, and of the streams that
    the arrays name. With `non_blocking`, a copy between pinned and device memory is only enqueued,
    and both sides are kept alive until it is done.

    A structure, which may also hold dataclasses, goes as one job, and its sources are read as they
    were before it. Two destinations that are the same array, as tied weights are, need equal
    sources, or nothing is written. Where two only overlap, the later one wins. Nothing is
    broadcast, and autograd sees nothing. An array of JAX is never a destination. Nor is one whose
    DLPack is older than 1.0, unless it has the CUDA array interface.

    `cast` converts every pair as `tailrace_memcpy_convert` does. An int64 that int32 cannot hold
    raises InvalidArgumentError, and the destination is then partly written.

    A tensor on a GPU names PyTorch's current stream, and another library's array the one that
    DLPack or the array interface gives. An `Array` names the streams that its class describes. If
    nothing names a stream, the copy follows the default one. Arrays on the host name none, so pass
    `stream` for pinned memory that another stream is still writing.

    A copy within one device is also only enqueued by `non_blocking`. Later work in its stream sees
    the result, and so does any later use of an `Array`. Wait for the stream before the CPU reads a
    pinned destination or changes a pinned source. Both sides are let go by the next copy after it
    is done. A stream that is passed as a bare handle must outlive any `Array` that is copied in it.
    Ordinary memory is still consumed or filled on return, so such a copy may wait for the stream,
    as may one that converts. A copy within the host, or between two GPUs, always blocks.
    """
    if non_blocking:
        _copy(dst, src, stream, cast).enqueue(stream)
    elif type(src) is list and len(src) >= MANY_ARRAYS:
        with collector_paused(len(src)):
            _copy(dst, src, stream, cast).run()
    else:
        _copy(dst, src, stream, cast).run()


def to_device(
    array: Any,
    *,
    device: Any = None,
    framework: str | None = None,
    stream: Any = None,
    dtype: Any = None,
    non_blocking: bool = False,
) -> Any:
    """A new array in C order on the device; for a dict, list or tuple, the same structure of them.

    It is an `Array`, unless `framework` is "torch", "cupy" or "jax". In a structure, a float
    `dtype` converts only the floats, and an integer one only the signed integers. `non_blocking` is
    as for `copy`.

    Leaves that are not arrays are passed on, and a mapping that is not a dict gives a dict. A
    tensor's memory comes from PyTorch's allocator, and any other result's from Tailrace's pool.
    """
    job = _into_new(array, framework, "device", device, stream, dtype)
    return job.enqueue(stream) if non_blocking else job.run()


def to_host(
    array: Any,
    out: Any = None,
    *,
    kind: str = "pageable",
    framework: str | None = None,
    stream: Any = None,
    dtype: Any = None,
) -> Any:
    """A new NumPy array in C order, or else `out`; for a structure, the same structure of them."""
    return _to_host(array, out, kind, framework, stream, dtype).run()


def copy_async(dst: Any, src: Any, *, stream: Any = None, cast: bool = False) -> Transfer[None]:
    """Starts a `copy`, and returns at once."""
    return Transfer(_copy(dst, src, stream, cast))


def to_device_async(
    array: Any,
    *,
    device: Any = None,
    framework: str | None = None,
    stream: Any = None,
    dtype: Any = None,
) -> Transfer[Any]:
    """Starts a `to_device`, and returns at once."""
    return Transfer(_into_new(array, framework, "device", device, stream, dtype))


def to_host_async(
    array: Any,
    out: Any = None,
    *,
    kind: str = "pageable",
    framework: str | None = None,
    stream: Any = None,
    dtype: Any = None,
) -> Transfer[Any]:
    """Starts a `to_host`, and returns at once."""
    return Transfer(_to_host(array, out, kind, framework, stream, dtype))
