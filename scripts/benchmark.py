"""Time a training step of stock PyTorch and of onocap in one run, on a CPU or on CUDA.

    python scripts/benchmark.py [CASE...]

The stock figure is the bare step of `stock.py`, on batches that are already on the device.
onocap's figure comes from the log of its training command: the time from the end of the first
epoch to the end of the last, per step. It includes batching, validation, logging and checkpoints.
"""

import os
import tempfile
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import click
import numpy as np
import torch
from timing import measure_median_seconds, time_command, write_manifest, write_noise_clips

from onocap.device import configure_allocator, get_default_device, supports_bfloat16
from onocap.experiments.config import build_training_config, load_corpus, resolve_config
from onocap.experiments.overrides import compose_config
from onocap.models.base import NeuralModel
from onocap.reports.terminal import print_table
from onocap.training.batch_loader import Batch, BatchLoader, Example
from onocap.training.train import build_model, extract_features

DEVICE = get_default_device()
IS_CUDA = DEVICE.type == "cuda"
PAPER_BLSTM = ("model=blstm_ctc", "model.cells=512", "model.projection=256")


@dataclass(frozen=True)
class Case:
    overrides: tuple[str, ...]
    corpus: str
    cpu_epochs: int  # timed, after one untimed epoch
    stock_class: str = "StockCaptioner"
    batch_size: int = 16
    steps_per_epoch: int = 70


CASES = {
    "spaattn": Case(("encoder=spaattn", "encoder.stem=linear"), "pairs", 3),
    "traenc": Case(("encoder=traenc", "encoder.stem=linear"), "pairs", 1),
    "spaattn_conv": Case(("encoder=spaattn",), "pairs", 3),
    "traenc_conv": Case(("encoder=traenc",), "pairs", 3),
    "blstm_ctc": Case(PAPER_BLSTM, "events", 1, "StockBlstmCtc", 128, 20),
    "blstm_ctc_mixed": Case(PAPER_BLSTM, "mixed_events", 1, "StockBlstmCtc", 128, 20),
}


def write_corpus(case: Case, directory: Path) -> Path:
    """Write noise with random labels: 10 s pairs with 12 words, or events with 3 syllables."""
    manifest, directory = directory / f"{case.corpus}.jsonl", directory / case.corpus
    if manifest.exists():
        return manifest
    rng, train_count = np.random.default_rng(0), case.batch_size * case.steps_per_epoch
    count = train_count + train_count // 20 + 8
    if case.corpus == "pairs":
        clips = list(map(str, write_noise_clips(directory, [10.0] * 2 * count)))
        captions = [" ".join(f"w{n}" for n in rng.integers(200, size=12)) for _ in range(count)]
        columns = {"before": clips[::2], "after": clips[1::2], "stationary": captions}
    else:
        mixed = rng.lognormal(-0.1, 0.5, count).clip(0.3, 4)  # a median of 0.9 s, a mean of 1 s
        clips = write_noise_clips(directory, [1.0] * count if case.corpus == "events" else mixed)
        words = ["".join(rng.choice(list("カキコタトパピポ"), 3)) for _ in range(count)]
        columns = {"audio": list(map(str, clips)), "onomatopoeia": words}
    rows = [{name: values[index] for name, values in columns.items()} for index in range(count)]
    return write_manifest(manifest, rows, train_count, test_count=8)


def build_stock_model(case: Case, overrides: list[str]) -> tuple[NeuralModel, list[Batch]]:
    """Return the model and five batches of random items, each padded to its longest clip."""
    stock = f"model._target_=stock.{case.stock_class}"
    config = resolve_config(compose_config([*overrides, stock]))
    corpus = load_corpus(config)
    model = build_model(build_training_config(config), corpus)
    assert isinstance(model, NeuralModel)
    cache, items = extract_features(corpus.items, model), corpus.items[: 5 * case.batch_size]
    model.fit_normalization(cache.get_features(item.clips[0] for item in items))
    examples = [Example(item.clips, model.encode_targets(item.get_targets())) for item in items]
    loaders = [BatchLoader(examples[index::5], cache, case.batch_size) for index in range(5)]
    batches = [Batch(clips.to(DEVICE), targets.to(DEVICE)) for ((clips, targets),) in loaders]
    return model.to(DEVICE), batches


def time_stock_step(model: NeuralModel, batches: list[Batch], mode: str) -> float:
    optimizer, compute_loss = torch.optim.Adam(model.parameters()), model.compute_loss
    if mode == "compiled":
        torch.compiler.reset()
        compute_loss = torch.compile(compute_loss, mode="reduce-overhead")

    def run_steps() -> None:
        for batch in batches:
            optimizer.zero_grad()
            with torch.autocast(DEVICE.type, torch.bfloat16, enabled=mode != "fp32"):
                loss = compute_loss(*batch)
            loss.backward()
            optimizer.step()
        loss.item()  # waits for the GPU

    return measure_median_seconds(run_steps, repeats=15 if IS_CUDA else 1) / len(batches)


def time_training_command(case: Case, overrides: list[str], run: Path) -> float:
    epoch_count = 10 if IS_CUDA else case.cpu_epochs
    time_command("train", *overrides, f"trainer.max_epochs={1 + epoch_count}", f"output_dir={run}")
    lines = (run / "train.log").read_text("utf-8").splitlines()
    times = [datetime.fromisoformat(line[:23]) for line in lines if " Epoch " in line]
    return (times[-1] - times[0]).total_seconds() / (epoch_count * case.steps_per_epoch)


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(list(CASES)), metavar="[CASE...]")
@click.option("--tune-stock-allocator", is_flag=True, help="Give stock onocap's malloc settings.")
@click.option("--compile", "with_compile", is_flag=True, help="Add schedule.compile=true (CUDA).")
def main(names: tuple[str, ...], tune_stock_allocator: bool, with_compile: bool) -> None:
    if tune_stock_allocator:
        configure_allocator()
    modes = ["fp32", *["bf16"] * supports_bfloat16(DEVICE.type), *["compiled"] * IS_CUDA]
    variants: dict[str, list[str]] = {"onocap": []}
    if IS_CUDA:
        variants["graph"] = ["schedule.cuda_graph=true"]
    if IS_CUDA and with_compile:
        variants["compiled graph"] = [*variants["graph"], "schedule.compile=true"]
    rows = []
    with tempfile.TemporaryDirectory() as directory:
        os.environ["ONOCAP_CACHE"] = directory
        for name in names or CASES:
            case = CASES[name]
            manifest = write_corpus(case, Path(directory))
            overrides = [*case.overrides, f"schedule.batch_size={case.batch_size}"]
            overrides += ["data=manifest", f"data.path={manifest}", "metrics=fast"]
            model, batches = build_stock_model(case, overrides)
            stock = [time_stock_step(model, batches, mode) for mode in modes]
            onocap = [
                time_training_command(case, overrides + extra, Path(directory, f"{name} {variant}"))
                for variant, extra in variants.items()
            ]
            milliseconds = [f"{1000 * seconds:.2f}" for seconds in (*stock, *onocap)]
            rows.append(
                [name, *milliseconds, *(f"{seconds / onocap[0]:.1f}x" for seconds in stock)]
            )
            click.echo(" ".join(rows[-1]), err=True)
    hardware = (
        torch.cuda.get_device_name()
        if IS_CUDA
        else f"{torch.get_num_threads()} {torch.backends.cpu.get_cpu_capability()} threads"
    )
    header = ["case", *(f"stock {m}" for m in modes), *variants, *(f"vs {m}" for m in modes)]
    print_table(f"Milliseconds per step on {hardware}, torch {torch.__version__}", header, rows)


if __name__ == "__main__":
    main()
