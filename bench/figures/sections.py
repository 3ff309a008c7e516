"""The tables of each section of docs/performance.md."""

import math
from collections.abc import Callable, Iterator

from cells import (
    DUEL_HEADS,
    Duel,
    duel,
    duels,
    duration,
    number,
    percent,
    rate,
    table,
    time,
    times,
    with_spread,
)
from measured import Results, Selection

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30

Tables = Iterator[str]


def feeding_duel(task: str, race: Selection) -> Duel:
    return duel(task, race, "tailrace.torch.DataLoader", "DataLoader", "DataLoader*", time)


def jobs(results: Results, on_four_cores: bool = False) -> list[Duel]:
    """The rows of the first table, and the chart's bars."""
    cores = "-4" if on_four_cores else ""
    load = results["models" + cores](race="A model as torch.bfloat16")
    offload = results["offload" + cores](race="from_pretrained")
    save = results["saves" + cores](race="stall")
    feed = results["feeds" + cores]
    condition = "4 cores" if on_four_cores else "small pages"
    copy = results["copy"](condition=condition, bytes=GIB, direction="up")
    rows = [
        duel("Load a model", load, "tailrace*", "`from_pretrained`", "from_pretrained*", time),
        duel("Run one that does not fit", offload, "tailrace", "accelerate", "accelerate", time),
        duel("Pause to checkpoint", save, "save_async", "`dcp.async_save`", "dcp.async_save", time),
        duel("Copy 1 GiB to the GPU", copy, "tailrace", "`cudaMemcpy`", "driver", time),
        feeding_duel("Feed from 4 workers", feed(race="22 small fields, 4 workers")),
    ]
    if not on_four_cores:
        rows.append(feeding_duel("Feed ResNet-50", feed(race="ResNet-50*")))
    return rows


def whole_jobs(results: Results) -> Tables:
    few = (with_spread(time, job.ours) for job in jobs(results, on_four_cores=True))
    rows = ([*job.cells(), next(few, "")] for job in jobs(results))
    yield table([*DUEL_HEADS, "Tailrace on 4 cores"], rows, words=(0, 2))


def copies(results: Results) -> Tables:
    def row(title: str, size: int, condition: str = "small pages") -> list[str]:
        cells = [title]
        for direction in "up", "down":
            race = results["copy"](condition=condition, bytes=size, direction=direction)
            ours, pinned = race("tailrace"), race("pinned")
            share = times(ours, pinned) if condition == "small pages" else ""
            cells += with_spread(rate, ours), times(ours, race("driver")), share
        return cells

    ratios = ["Times the driver", "Share of pinned"]
    yield table(
        ["Copy", "Up", *ratios, "Down", *ratios],
        [
            row("1 KiB", KIB),
            row("64 KiB", 64 * KIB),
            row("1 MiB", MIB),
            row("16 MiB", 16 * MIB),
            row("1 GiB", GIB),
            row("1 GiB on 4 cores", GIB, "4 cores"),
            row("1 GiB on 2 cores", GIB, "2 cores"),
            row("64 MiB on 1 core", 64 * MIB, "1 core"),
            row("256 KiB after a rest", 256 * KIB, "after 50 ms idle"),
            row("16 MiB, pinned already", 16 * MIB, "pinned memory"),
            row("16 MiB, 8 processes at once", 16 * MIB, "8 processes"),
        ],
    )
    large = results["copy"](condition="small pages", bytes=GIB, direction="up")
    ours, driver = (duration(large(way)["cpu_seconds"]) for way in ("tailrace", "driver"))
    yield (
        f"Pinned memory went up at {rate(large('pinned'))}. "
        f"Uploading 1 GiB took {ours} of CPU time, and {driver} by the driver."
    )


def fewer_bytes(results: Results) -> Tables:
    def row(title: str, way: str, off: str = "", condition: str = "all cores") -> list[str]:
        race = results["pack"](condition=condition)
        gain = times(race(way), race(off)) if off else ""
        return [title, with_spread(rate, race(way)), times(race(way), race("pinned")), gain]

    packing = "weights_packing", "weights"
    yield table(
        ["Source", "Rate", "Times pinned", "Times packing off"],
        [
            row("bfloat16, packed before", "packed_pinned"),
            row("The same on 2 cores", "packed_pinned", condition="2 cores"),
            row("bfloat16, packed on the way", *packing),
            row("The same on 4 cores", *packing, "4 cores"),
            row("The same beside a kernel that fills the GPU", *packing, "GPU full"),
            row("Random bytes, with packing on", "random_packing", "random"),
            row("float32 as bfloat16", "float32"),
            row("float64 as float32", "float64"),
            row("The CPU's copy alone, with no GPU", "team"),
        ],
    )
    packed = results["pack"]("packed_pinned", condition="all cores")
    share = number(packed["stored_bytes"] / packed["bytes"])
    yield f"The packed array's share of the plain size: {share}."


def memory(results: Results) -> Tables:
    def kind_row(kind: str, *tasks: str) -> list[str]:
        race = results["memory"](kind=kind)
        all_tasks = "cpu_read", "cpu_write", "gpu_read", "gpu_write"
        rates = [rate(race(task)) if task.startswith(tasks) else "" for task in all_tasks]
        return [kind, time(race("allocate")), *rates]

    def row(title: str, against: str, **wanted: object) -> Duel:
        return duel(title, results["memory"](None, **wanted), "tailrace", against, "driver", time)

    yield table(
        ["Kind", "Allocating", "CPU reads", "CPU writes", "GPU reads", "GPU writes"],
        [
            kind_row("device", "gpu"),
            kind_row("pageable", "cpu"),
            *(kind_row(kind, "cpu", "gpu") for kind in ("pinned", "mapped", "write-combined")),
        ],
    )
    strided = "window, rows of 4 KiB"
    yield duels(
        row("A new pinned buffer of 1 GiB", "`cudaHostAlloc`", condition="new pinned*"),
        row("1 MiB of it, from the pool", "`cudaHostAlloc`", condition="allocate and free*"),
        row("Every other 4 KiB row, up", "`cudaMemcpy2D`", condition=strided, direction="up"),
    )


def pipeline_and_frames(results: Results) -> Tables:
    def pipeline_row(memory: str, kernel: str) -> list[str]:
        race = results["overlap"](memory=memory, kernel=kernel, bytes=GIB)
        ours, by_hand = race("tailrace"), race("by-hand")
        return [
            f"{memory.capitalize()} memory, a {kernel} kernel",
            with_spread(time, ours),
            times(ours, by_hand(schedule="sequential")),
            times(ours, by_hand) if memory == "pinned" else "",
        ]

    def frames_row(title: str, way: str, is_paced: bool = True) -> list[str]:
        ours = results["frames"](way)
        latencies = (ours[f"latency_{rank}_seconds"] for rank in ("p50", "p99"))
        cells = (duration(seconds) if is_paced else "" for seconds in latencies)
        return [title, with_spread(lambda _: number(1 / ours.seconds), ours), *cells]

    yield table(
        ["Pipeline", "Time", "Times no overlap", "Times the best by hand"],
        [
            *(pipeline_row("pinned", kernel) for kernel in ("light", "balanced", "heavy")),
            pipeline_row("pageable", "light"),
        ],
    )
    yield table(
        ["Frames", "In a second", "Median latency", "99th percentile"],
        [
            frames_row("Tailrace", "ring"),
            frames_row("Tailrace with `zero_copy`", "ring-zero-copy"),
            frames_row("A plain loop", "standard"),
            frames_row("A plain loop on pinned memory", "standard-pinned"),
            frames_row("Writing and reading alone, with no GPU", "cpu-alone", is_paced=False),
        ],
    )


def loading(results: Results) -> Tables:
    def row(title: str, way: str) -> list[str]:
        cells = [title]
        for part in "loaders", "loaders-4":
            race = results[part](race="A cached model*")
            lead = times(race(load), race(way)) if way != load else ""
            cells += with_spread(rate, race(way)), lead
        return cells

    load = 'tailrace.load, "torch"'
    yield table(
        ["Loader", "Rate", "Tailrace's times", "On 4 cores", "Tailrace's times"],
        [
            row("`tailrace.load`", load),
            row("KvikIO", "KvikIO*"),
            row("fastsafetensors", "fastsafetensors*"),
            row("InstantTensor", "InstantTensor*"),
            row("safetensors' prefetch", "safetensors' prefetch*"),
            row("safetensors' `load_file`", "safetensors.torch.load_file"),
        ],
    )

    models, files = results["models"], results["loaders"]
    half, loop = models(race="A model as torch.float16"), models(race="A loop over*")
    move = models(race="Moving*")
    sliced, pickled = files(race="One rank's*"), files(race="A .pt file*")
    new, kept = (files(race=f"The same bytes, in memory {kind}*") for kind in ("from", "that"))
    ours = "tailrace*"
    yield duels(
        duel("`from_pretrained` as float16", half, ours, "The stock call", "from_pretrained*"),
        duel("A `safe_open` loop", loop, ours, "safetensors", "safetensors*"),
        duel("`move`", move, ours, "`.cuda()`", "Module.to"),
        duel("The same, until the old memory is free", move, "the same*", "`.cuda()`", "Module.to"),
        duel("One rank's slices of eight", sliced, ours, "`get_slice`", "get_slice*"),
        duel("A `.pt` file", pickled, ours, "`torch.load(mmap=True)`", "torch.load*"),
        duel("As 20,000 tensors", new, "20000 tensors", "As 200", "200 tensors"),
        duel("The same, in memory that PyTorch kept", kept, "20000*", "As 200", "200 tensors"),
    )


def small_and_scattered_transfers(results: Results) -> Tables:
    def per_call(way: Selection) -> str:
        return duration(KIB / way["bytes_per_second"])

    def blocks(direction: str) -> Iterator[Duel]:
        race = small(race=f"4096 pinned blocks of 16 KiB {direction}")
        task = f"4,096 pinned blocks of 16 KiB {direction}, as lists"
        yield duel(task, race, "copy(list, list)", "A loop of `copy_`", "a loop*")
        yield duel("The same by `copy_rows`", race, "copy_rows", "One pinned copy", "as many*")

    small = results["small"]
    one, many = small(race="1 KiB up*"), small(race="2000 pageable*")
    rows = small(race="256 MiB of random*")
    yield duels(
        duel("`to_device` of 1 KiB", one, "to_device(tensor, *", "`.cuda()`", "tensor*", per_call),
        duel("A list of 2,000 tensors of 64 KiB", many, "to_*", "A loop of `.cuda()`", "a loop*"),
        *blocks("up"),
        *blocks("down"),
        duel("Rows of a table", rows, "copy_rows", "`index_select` and a copy", "index_select*"),
    )


def feeding(results: Results) -> Tables:
    feed = results["feeds"]
    yield duels(
        feeding_duel("A small model, no workers", feed(race="22 small fields, 0 workers")),
        feeding_duel("A small model, 4 workers", feed(race="22 small fields, 4 workers")),
        feeding_duel("ResNet-50, 4 workers", feed(race="ResNet-50*")),
    )


def offloading(results: Results) -> Tables:
    def row(task: str, race: str, against: str = "The link", rival: str = "the link") -> Duel:
        return duel(task, results["offload"](race=race), "tailrace", against, rival, time)

    yield duels(
        row("A pass", "from_pretrained"),
        row("The same", "from_pretrained", "diffusers, pinned", "diffusers*"),
        row("With `weights=`", "weights="),
        row("With `pack=True`", "packed"),
        row("With 256 MiB pinned in all", "256 MiB pinned, in ordinary memory"),
        row("The same, from a file", "256 MiB pinned, from its file"),
        row("With room for 0.6 of the model", "a budget of 0.6"),
        row("A large batch", "a large batch*", "All on the GPU", "resident"),
    )


def checkpoints(results: Results) -> Tables:
    def row(task: str, race: str, ours: str, *rival: str, part: str = "saves") -> Duel:
        return duel(task, results[part](race=race), ours, rival[0], rival[1], time)

    link, disk = ("A pinned copy", "the link"), ("The best direct writes", "direct writes*")
    first_stock = "The first `dcp.async_save`", "the first dcp.async_save"
    stager = "stager", "Stager.stage", "`DefaultStager`, pinned", "DefaultStager.stage, pinned"
    yield duels(
        row("The stall of `save_async`", "stall", "save_async", *link),
        row("The same, the first time", "stall", "the first save_async", *link),
        row("The same", "stall", "the first save_async", *first_stock),
        row("`save`, not flushed", "save", "save", "`torch.save`", "torch.save"),
        row("`save(durable=True)`", "durable", "save, durable", *disk),
        row("`save_async`, until durable", "durable", "save_async, until durable", *disk),
        row("`dcp.load` with the `Reader`", "load", "dcp.load with*", "The stock one", "dcp.load"),
        row("`Stager`", *stager),
        row("The same, with 256 MiB pinned", *stager, part="saves-unpinned"),
    )
    steps = results["saves"](race="overlap")
    step = steps("two steps").seconds / 2
    cost = number(steps("two steps and an overlapped save").seconds / step - 2)
    yield f"A save with `overlap=`, as a share of one training step ({duration(step)}): {cost}."


def sort(results: Results) -> Tables:
    def sort_row(title: str, way: str, cold: bool = False) -> list[str]:
        ours = results["sort"](way, cold=cold)
        return [title, with_spread(time, ours), number(ours["share_of_floor"])]

    size = number(results["sort"]("sort")["bytes"] / GIB, " GiB")
    yield table(
        [f"`tailrace sort` of {size}", "Time", "Share of the floor"],
        [
            sort_row("A cached file", "sort"),
            sort_row("With GPU memory for an eighth of it", "budget"),
            sort_row("With `--backend host`", "host"),
            sort_row("From the disk", "sort", cold=True),
        ],
    )


def transpose(results: Results) -> Tables:
    race = results["transpose"]
    yield duels(
        duel("Transpose, pageable", race, "auto", "Copy, kernel, copy", "driver", time),
        duel("Pinned", race, "auto-pinned", "The best bands by hand", "by-hand-bands", time),
        duel("Mapped", race, "zero-copy", "Zero copy by hand", "by-hand-zero-copy", time),
    )


def unchanged_programs(results: Results) -> Tables:
    def row(task: str, race: str) -> list[str]:
        ours, stock = (results["run"](way, race=race) for way in ("with", "without"))
        return [task, with_spread(time, ours), with_spread(time, stock), times(ours, stock)]

    yield table(
        ["Task", "With", "Without", "Times"],
        [
            row("`.cuda()` of 1 GiB", ".cuda()"),
            row("`.cpu()` of 1 GiB", ".cpu()"),
            row("Training, while every core prepares batches", "training*"),
            row("4,000 copies of 1 KiB", "4000 copies*"),
            row("Uploads of 512 KiB behind kernels", "512 KiB*"),
        ],
    )


def the_doctor(results: Results) -> Tables:
    def rules(names: list[str]) -> str:
        return ", ".join(f"`{name}`" for name in names) or "nothing"

    def row(name: str) -> list[str]:
        race = results["doctor"](race=name)
        fault, recorded = race("fault"), race("fault, recorded")
        gain = fault.seconds - race("healthy").seconds
        return [
            name,
            rules(fault["planted"]),
            rules(recorded["found"]),
            rules(race("healthy, recorded")["found"]),
            duration(gain),
            percent(recorded["estimate"] / gain - 1 if gain > 0 else math.nan),
            percent(recorded.seconds / fault.seconds - 1),
        ]

    heads = ["Program", "Its fault", "Found", "Found after the repair"]
    yield table(
        [*heads, "Measured gain", "The estimate's error", "Recording's cost"],
        [row(record["race"]) for record in results["doctor"]("healthy, recorded").records],
        words=range(len(heads)),
    )


# Each has the name of its heading's anchor.
SECTIONS: dict[str, Callable[[Results], Tables]] = {
    section.__name__.replace("_", "-"): section
    for section in (
        whole_jobs,
        copies,
        fewer_bytes,
        memory,
        pipeline_and_frames,
        loading,
        small_and_scattered_transfers,
        feeding,
        offloading,
        checkpoints,
        sort,
        transpose,
        unchanged_programs,
        the_doctor,
    )
}
