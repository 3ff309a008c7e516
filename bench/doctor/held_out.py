"""PyTorch training loops that were written after the doctor's rules, as held_out.cu was."""

# mypy: disable-error-code="import-not-found"

from collections.abc import Iterator
from functools import cache, partial

import torch
from torch_harness import prefetch, serve

STEPS = 10
LARGE = 3  # times the batch, at which the GPU sets the pace and not the host

Tensors = list[torch.Tensor]

torch.manual_seed(0)


# Each case makes what it needs in its first run, which is not timed.
@cache
def make_resnet() -> tuple[torch.nn.Module, torch.optim.Optimizer]:
    import torchvision

    resnet = torchvision.models.resnet50().cuda().to(memory_format=torch.channels_last)
    return resnet, torch.optim.SGD(resnet.parameters(), lr=1e-3, momentum=0.9)


@cache
def make_images(size: int) -> tuple[Tensors, Tensors, torch.Tensor]:
    images = [torch.randn(size, 3, 224, 224, device="cuda").cpu() for _ in range(3)]
    classes = torch.randint(1000, (size,), device="cuda")
    return images, [batch.pin_memory() for batch in images], classes


@cache
def make_encoder() -> tuple[torch.nn.Module, torch.optim.Optimizer, torch.Tensor]:
    with torch.device("cuda"):
        layer = torch.nn.TransformerEncoderLayer(768, 12, 3072, batch_first=True)
        encoder = torch.nn.Sequential(
            torch.nn.Embedding(8000, 768),
            torch.nn.TransformerEncoder(layer, 6),
            torch.nn.Linear(768, 8000),
        )
        tokens = torch.randint(8000, (LARGE * 32, 512))
    return encoder, torch.optim.AdamW(encoder.parameters(), lr=1e-4), tokens


@cache
def make_ranker() -> tuple[torch.nn.Module, torch.optim.Optimizer, Tensors, torch.Tensor]:
    ranker = torch.nn.Sequential(
        torch.nn.Linear(256, 1024), torch.nn.ReLU(), torch.nn.Linear(1024, 2)
    ).cuda()
    samples = [torch.randn(256) for _ in range(256)]
    clicks = torch.randint(2, (256,), device="cuda")
    return ranker, torch.optim.SGD(ranker.parameters(), lr=1e-3), samples, clicks


def train(
    model: torch.nn.Module,
    optimizer: torch.optim.Optimizer,
    batch: torch.Tensor,
    wanted: torch.Tensor,
) -> None:
    optimizer.zero_grad()
    with torch.autocast("cuda", torch.bfloat16):
        loss = torch.nn.functional.cross_entropy(model(batch).flatten(0, -2), wanted.flatten())
    loss.backward()
    optimizer.step()


def classify(faulty: bool, scale: int = 1, steps: int = STEPS) -> None:
    resnet, optimizer = make_resnet()
    images, pinned_images, classes = make_images(scale * 128)
    batches: Iterator[torch.Tensor]
    if faulty:
        batches = (images[step % 3].cuda() for step in range(steps))
    else:
        batches = prefetch(pinned_images[step % 3] for step in range(steps))
    for batch in batches:
        laid_out = batch.contiguous(memory_format=torch.channels_last)
        train(resnet, optimizer, laid_out, classes)


def model_language(faulty: bool, scale: int = 1, steps: int = STEPS) -> None:
    encoder, optimizer, tokens = make_encoder()
    batch = tokens[: scale * 32]
    for _ in range(steps):
        train(encoder, optimizer, batch, batch)
        if faulty:
            torch.cuda.empty_cache()


def rank(faulty: bool) -> None:
    ranker, optimizer, samples, clicks = make_ranker()
    for _ in range(STEPS):
        batch = (
            torch.stack([one.cuda() for one in samples]) if faulty else torch.stack(samples).cuda()
        )
        train(ranker, optimizer, batch, clicks)


serve(
    {
        "resnet": classify,
        "transformer": model_language,
        "ranker": rank,
        "resnet-large": partial(classify, scale=LARGE, steps=6),
        "transformer-large": partial(model_language, scale=LARGE, steps=6),
    }
)
