"""Time each interface on a small and a large input, from a cold start and with an empty cache.

    python scripts/benchmark_commands.py --captioner RUN --transcriber RUN [--transcriber RUN]

Scoring has a separate benchmark, `benchmark_scoring.py`.
"""

import os
import tempfile
import time
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path

import click
import librosa
import numpy as np
import torch
from stock import build_uncached_decoder
from timing import measure_median_seconds, time_command, write_manifest, write_noise_clips

from onocap.audio.batch import ClipBatch
from onocap.audio.io import SAMPLE_RATE, read_audio
from onocap.data.corpora import injected, simulated
from onocap.data.splits import Split
from onocap.features.cache import FeatureCache
from onocap.features.log_mel import LogMel
from onocap.models.files import load_model
from onocap.reports.terminal import print_table

Row = tuple[str, str, str, str]  # description, seconds, peak megabytes, ratio


def measure_command(description: str, *arguments: object, audio_seconds: float = 0) -> Row:
    seconds, megabytes = time_command(*arguments)
    ratio = f"{audio_seconds / seconds:.0f}x real time" if audio_seconds else ""
    return description, f"{seconds:.2f}", f"{megabytes:.0f}", ratio


def benchmark_training(directory: Path) -> Iterator[Row]:
    one_epoch = ["data.seconds=1", "trainer.max_epochs=1"]
    cases = {
        "one step": ["data.size=20", "trainer.max_steps=1"],
        "one epoch, 1,500 pairs of 1 s": ["data.size=1500", *one_epoch],
        "one epoch, 15,000 pairs of 1 s": ["data.size=15000", *one_epoch],
        "gmm_hmm, 400 events": ["model=gmm_hmm", "data.size=400"],
        "gmm_hmm, 4,000 events": ["model=gmm_hmm", "data.size=4000"],
    }
    for index, (name, overrides) in enumerate(cases.items()):
        output = f"output_dir={directory / str(index)}"
        yield measure_command(f"train, {name}", "train", *overrides, "metrics=fast", output)


def benchmark_inference(
    directory: Path, captioner: Path, transcribers: Sequence[Path]
) -> Iterator[Row]:
    clips = write_noise_clips(directory / "clips", [10.0] * 1001)
    long_clips = write_noise_clips(directory / "long", [600, 600])
    rows = [{"before": str(before), "after": str(after)} for before, after in pairwise(clips)]
    pairs = write_manifest(directory / "pairs.jsonl", rows, 0, len(rows))
    for name, options in {"built-in": [], "captioner": ["--model", captioner]}.items():
        for size, inputs, seconds in [
            ("one pair", clips[:2], 0),
            ("1,000 pairs", ["--pairs", pairs], 10_010),
            ("10 min clips", long_clips, 1200),
        ]:
            command = "explain", *options, *inputs
            yield measure_command(f"explain {name}, {size}", *command, audio_seconds=seconds)
    references = write_noise_clips(directory / "references", [9.9] * 32)[0].parent
    name = "explain built-in, 1,001 queries against 32 references"
    yield measure_command(name, "explain", references, clips[0].parent, audio_seconds=10_010)
    events = write_noise_clips(directory / "events", [5.0] * 1000)
    for model in transcribers:
        name = load_model(model).get_config()["component"]
        for size, path, seconds in [
            ("one file", events[0], 0),
            ("1,000 of 5 s", events[0].parent, 5000),
            ("10 min", long_clips[0], 600),
        ]:
            command = "transcribe", "--model", model, path
            yield measure_command(f"transcribe {name}, {size}", *command, audio_seconds=seconds)
    yield measure_command("score bleu_4,cider", "score", captioner, "--metrics", "bleu_4,cider")
    control = captioner / "predictions" / "constant.jsonl"
    yield measure_command("compare, fast", "compare", captioner, control, "--metrics", "fast")


def compute_librosa_log_mel(waveform: np.ndarray) -> np.ndarray:
    settings = {"sr": SAMPLE_RATE, "n_fft": 1024, "hop_length": 512, "n_mels": 64}
    return librosa.power_to_db(librosa.feature.melspectrogram(y=waveform, **settings))


def benchmark_functions(directory: Path, captioner: Path) -> Iterator[Row]:
    log_mel = LogMel()
    for name in "clips", "long":
        waveform = read_audio(directory / name / "00000.wav")
        seconds, baseline = (
            measure_median_seconds(partial(extract, waveform), 9)
            for extract in (log_mel.extract, compute_librosa_log_mel)
        )
        description = f"log-mel, {len(waveform) // SAMPLE_RATE} s"
        yield description, f"{seconds:.4f}", "", f"{baseline / seconds:.1f}x librosa"

    recordings = write_noise_clips(directory / "unit", [10.0] * 20)[0].parent
    corpora = {
        "synthesis": simulated.load(["stationary"], Split(0.5, 0), 400),
        "injection": injected.load(["stationary"], Split(0.5, 0), 400, str(recordings)),
    }
    for name, corpus in corpora.items():
        start_time = time.perf_counter()
        FeatureCache((clip for item in corpus.items for clip in item.clips), log_mel)
        seconds = time.perf_counter() - start_time
        description = f"{name} and features, 300 scenes"
        yield description, f"{seconds:.2f}", "", f"{6000 / seconds:.0f}x real time"

    model, uncached = load_model(captioner), load_model(captioner)
    uncached.decoder.forward = build_uncached_decoder(uncached)
    for count in 1, 64:
        items = corpora["synthesis"].items[:count]
        clips = ClipBatch.pad([[log_mel.extract(c.read()) for c in item.clips] for item in items])
        with torch.inference_mode():
            seconds, baseline = (
                measure_median_seconds(partial(m.predict, clips, m.target_names[0]), 3)
                for m in (model, uncached)
            )
        ratio = f"{baseline / seconds:.1f}x uncached stock layers"
        yield f"beam search, {count} pairs", f"{seconds:.3f}", "", ratio


@click.command(help=__doc__)
@click.option("--captioner", type=Path, required=True)
@click.option("--transcriber", type=Path, multiple=True)
def main(captioner: Path, transcriber: tuple[Path, ...]) -> None:
    with tempfile.TemporaryDirectory() as directory:
        os.environ["ONOCAP_CACHE"] = directory
        rows = [
            measure_command("--help", "--help"),
            *benchmark_training(Path(directory)),
            *benchmark_inference(Path(directory), captioner, transcriber),
            *benchmark_functions(Path(directory), captioner),
        ]
    print_table("Interfaces", ["command", "seconds", "peak MB", "ratio"], rows)


if __name__ == "__main__":
    main()
