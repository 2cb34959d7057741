"""Print the CPU time of each Python interface on a small and a large input, without imports."""

import contextlib
import io
import os
import tempfile
import time
from collections.abc import Callable

import numpy as np
from torch.utils.data import DataLoader

import onocap
from onocap.metrics.torchmetrics import CaptionScores

RATE = 16_000


def make_recordings(count: int, seconds: int) -> list[np.ndarray]:
    return list(np.random.default_rng(count).normal(0, 0.05, (count, seconds * RATE)))


def explain_pair(seconds: int) -> object:
    return onocap.explain(*make_recordings(2, seconds), sample_rate=RATE)


def screen_queries(count: int) -> object:
    return onocap.screen(make_recordings(8, 10), make_recordings(count, 10), sample_rate=RATE)


def transcribe_events(count: int) -> object:
    return onocap.transcribe(make_recordings(count, 1), sample_rate=RATE)


def iterate_dataset(size: int) -> object:
    dataset = onocap.CorpusDataset(onocap.load_corpus(f"data.size={size}"))
    return sum(1 for _ in DataLoader(dataset, 16, collate_fn=onocap.collate_samples))


def score_captions(count: int) -> object:
    metric = CaptionScores("fast")
    for start in range(0, count, 20):
        candidates = [f'A "pii" sound appeared {n} times.' for n in range(start, start + 20)]
        metric.update(candidates, ['A "pipi" sound appeared.'] * 20)
    return metric.compute()


def train_and_load(size: int) -> object:
    overrides = f"data.size={size}", "data.seconds=2", "trainer.max_epochs=1", "metrics=fast"
    return onocap.load_model(onocap.train(*overrides))


BENCHMARKS: dict[Callable[[int], object], tuple[int, int]] = {
    explain_pair: (10, 300),
    screen_queries: (2, 100),
    transcribe_events: (1, 200),
    iterate_dataset: (20, 200),
    score_captions: (100, 10_000),
    train_and_load: (40, 1000),
}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        os.environ["ONOCAP_CACHE"] = directory
        for function, (small, large) in BENCHMARKS.items():
            for index, size in enumerate([small + 1, small, large]):  # the first call imports
                start = time.process_time()
                with contextlib.redirect_stdout(io.StringIO()):
                    function(size)
                if index:
                    print(f"{function.__name__}({size}): {time.process_time() - start:.2f} s")
