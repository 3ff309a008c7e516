"""Each case of the example programs, and what the doctor should rank first in its faulty form."""

from dataclasses import dataclass

Environment = tuple[tuple[str, str], ...]

VARIANTS = ("fault", "healthy")
ONE_QUEUE = (("CUDA_DEVICE_MAX_CONNECTIONS", "1"),)
BLOCKING = (("CUDA_LAUNCH_BLOCKING", "1"),)


@dataclass(frozen=True)
class Case:
    program: str
    name: str
    rules: tuple[str, ...]  # any of them; none for a healthy program
    fault_environment: Environment = ()
    healthy_environment: Environment = ()
    repeats: int = 3  # more where the host sets the pace, as its speed wanders

    def environment(self, variant: str) -> Environment:
        return self.fault_environment if variant == "fault" else self.healthy_environment


CASES = [
    Case("planted.cu", "pageable-upload", ("pageable",)),
    Case("planted.cu", "pageable-download", ("pageable",)),
    Case("planted.cu", "pageable-async", ("pageable",)),
    Case("planted.cu", "small-copies", ("small-copies",)),
    Case("planted.cu", "allocation", ("allocation",)),
    Case("planted.cu", "pinning", ("pinning",)),
    Case("planted.cu", "blocking-copy", ("blocking-copy",)),
    Case("planted.cu", "blocking-memset", ("blocking-memset",)),
    Case("planted.cu", "cache-config", ("cache-config",)),
    Case("planted.cu", "device-wait", ("device-wait",)),
    Case("planted.cu", "device-wait-streams", ("device-wait",)),
    Case("planted.cu", "launch-blocking", ("launch-blocking",), BLOCKING),
    Case("planted.cu", "default-stream", ("default-stream",)),
    Case("planted.cu", "no-overlap", ("no-overlap",)),
    Case("planted.cu", "issue-order", ("issue-order",), ONE_QUEUE, ONE_QUEUE),
    Case("planted.cu", "download-after-kernels", ()),
    Case("planted.py", "torch-pageable", ("pageable",)),
    Case("held_out.cu", "solver", ("device-wait",)),
    Case("held_out.cu", "camera", ("pinning",)),
    Case("held_out.cu", "server", ("default-stream",)),
    Case("held_out.cu", "records", ("small-copies",)),
    Case("held_out.cu", "library-call", ("allocation", "device-wait")),
    Case("held_out.cu", "scan", ("no-overlap",)),
    Case("held_out.cu", "graph-replay", ()),
    Case("held_out.py", "resnet", ("pageable",), repeats=7),
    Case("held_out.py", "transformer", ("allocation",), repeats=7),
    Case("held_out.py", "ranker", ("small-copies",), repeats=21),
    Case("held_out.py", "resnet-large", ("pageable",)),
    Case("held_out.py", "transformer-large", ("allocation",)),
]
