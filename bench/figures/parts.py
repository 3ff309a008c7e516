"""The benchmarks that the figures come from. Each is a process, which is called a part."""

from typing import NamedTuple


class Part(NamedTuple):
    name: str
    limit: int  # in seconds: about three times what it takes on an H100
    command: str  # a script of bench/python with its arguments, or a suite of `tailrace bench`
    tiny: str = "--quick"  # the arguments that shrink it
    cores: int | None = None
    environment: tuple[tuple[str, str], ...] = ()


def on_four_cores(part: Part, command: str | None = None) -> Part:
    return part._replace(name=f"{part.name}-4", command=command or part.command, cores=4)


MODELS = "model_race.py --rounds 3"
LOADERS = "speed.py --mib 2480 --rounds 3 --race load"
OFFLOAD = "offload_race.py --rounds 5"
SAVES = "checkpoint_race.py --folder {folder} --rounds 3 --stock-rounds 3 --disk-rounds 1"
FEEDS = "feed_race.py --rounds 3 --resnet-steps 10"

models = Part("models", 120, MODELS, "--layers 2 --width 192")
loaders = Part("loaders", 150, f"{LOADERS} --race slices --race pt --race many", "--mib 8")
offload = Part("offload", 120, OFFLOAD, "--layers 8 --width 128")
saves = Part("saves", 330, SAVES, "--size 16M")
feeds = Part("feeds", 75, FEEDS, "--workers 1 --small-steps 2 --resnet-steps 1 --images 2")

# The most wanted come first, in case the run is cut off.
PARTS = [
    Part("copy", 120, "copy"),
    models,
    loaders,
    saves,
    offload,
    feeds,
    on_four_cores(loaders, LOADERS),
    saves._replace(
        name="saves-unpinned",
        command=f"{SAVES} stager",
        environment=(("TAILRACE_PINNED_MAX", "256M"),),
    ),
    Part("small", 45, "small_race.py --rounds 15", "--shrink 64"),
    Part("pack", 60, "pack"),
    Part("run", 50, "run_race.py --tailrace {tailrace}", "--task small"),
    on_four_cores(models, f"{MODELS} --race from_pretrained"),
    on_four_cores(offload, f"{OFFLOAD} --only from_pretrained"),
    on_four_cores(saves, f"{SAVES} --stock-rounds 1 stall"),
    on_four_cores(feeds, f"{FEEDS} small"),
    Part("transpose", 25, "transpose"),
    Part("memory", 30, "memory"),
    Part("overlap", 40, "overlap"),
    Part("frames", 50, "frames"),
    Part("doctor", 80, "doctor_race.py {tailrace}", "solver"),
    Part("sort", 60, "sort"),
]
