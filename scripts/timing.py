"""Shared by the benchmarks: timing a command, and generating its inputs."""

import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile

from onocap.audio.io import SAMPLE_RATE
from onocap.storage import write_json_lines

ONOCAP = [sys.executable, "-c", "from onocap.cli import main; main()"]
# A child inherits its parent's peak memory, so a small intermediate process starts the command.
MONITOR = """
import resource, subprocess, sys, time
start_time = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=sys.stderr, check=True)
print(time.perf_counter() - start_time, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def time_command(*arguments: object) -> Cost:
    """Return the wall time and peak memory of `onocap ARGUMENTS` in a new process."""
    command = [sys.executable, "-c", MONITOR, *ONOCAP, *map(str, arguments)]
    process = subprocess.run(command, capture_output=True, text=True, check=False)
    if process.returncode:
        sys.exit(process.stderr)
    seconds, peak = map(float, process.stdout.split())
    return Cost(seconds, peak / (2**20 if sys.platform == "darwin" else 2**10))


def measure_median_seconds(function: Callable[[], object], repeats: int) -> float:
    function()  # warms up kernels and caches
    durations = []
    for _ in range(repeats):
        start_time = time.perf_counter()
        function()
        durations.append(time.perf_counter() - start_time)
    return float(np.median(durations))


def write_noise_clips(directory: Path, durations: Sequence[float]) -> list[Path]:
    directory.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(0)
    paths = [directory / f"{index:05}.wav" for index in range(len(durations))]
    for path, seconds in zip(paths, durations, strict=True):
        soundfile.write(path, rng.uniform(-0.1, 0.1, round(seconds * SAMPLE_RATE)), SAMPLE_RATE)
    return paths


def write_manifest(
    path: Path, rows: Sequence[dict[str, str]], train_count: int, test_count: int
) -> Path:
    """Assign the first rows to train, the last to test, and those between to validation."""
    validation_count = len(rows) - train_count - test_count
    splits = ["train"] * train_count + ["validation"] * validation_count + ["test"] * test_count
    indexed = enumerate(zip(rows, splits, strict=True))
    write_json_lines(path, ({"id": str(n), "split": split, **row} for n, (row, split) in indexed))
    return path
