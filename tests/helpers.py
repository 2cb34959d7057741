__lazy_modules__ = ["onocap.experiments.app", "safetensors.torch", "torch"]

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import soundfile
import torch
from safetensors.torch import load_file

from onocap.experiments.app import main

ROOT = Path(__file__).parents[1]
FORMAT_1 = ROOT / "tests/fixtures/format_1"
TINY_CAPTIONER = (
    *("data.size=45", "data.seconds=1", "encoder.width=16", "model.feed_forward=32"),
    *("model.layers=1", "schedule.batch_size=8", "schedule.learning_rate=0.02"),
    *("trainer.max_epochs=6", "metrics=fast"),
)
TINY_TRANSCRIBER = (
    *("model=blstm_ctc", "data.size=60", "model.cells=24", "model.projection=12"),
    *("model.layers=1", "schedule.batch_size=8", "schedule.learning_rate=0.02"),
    "trainer.max_epochs=8",
)
FREE_TEXT = (
    "Someone switched on a thin whistle over the hiss.",
    "Only the hiss is left, without its whistle.",
    "Both takes are alike to my ear.",
)


def run_training(output_directory, *overrides):
    """Run the training app in this process."""
    main([*map(str, overrides), f"output_dir={output_directory}"])
    return output_directory


def start_process(*arguments, cache, **options):
    """Start Python in the checkout, as a user would."""
    environment = os.environ | {"ONOCAP_CACHE": str(cache), "OMP_NUM_THREADS": "1"}
    environment |= options.pop("env", {})
    command = [sys.executable, *map(str, arguments)]
    return subprocess.Popen(command, cwd=ROOT, env=environment, text=True, **options)


def run_process(*arguments, cache, **options):
    process = start_process(
        *arguments, cache=cache, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **options
    )
    output, _ = process.communicate(timeout=900)
    assert process.returncode == 0, output
    return output


def parse_json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def read_metrics(run):
    return json.loads((run / "metrics.json").read_text())


def read_metadata(run):
    return json.loads((run / "run.json").read_text())


def read_weights(run):
    return load_file(run / "model/weights.safetensors")


def assert_equal_weights(run, expected_run):
    torch.testing.assert_close(read_weights(run), read_weights(expected_run), rtol=0, atol=0)


def read_tree(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def make_tone(frequency, seconds=1.0, level=0.1, rate=16_000):
    phase = 2 * np.pi * frequency * np.arange(int(seconds * rate)) / rate
    return (level * np.sin(phase)).astype("f4")


def make_white_noise(seed, seconds=1.0, level=0.05):
    return np.random.default_rng(seed).normal(0, level, int(seconds * 16_000)).astype("f4")


def make_impulse(onset, seconds, frequency=400, decay=0.03, level=0.3):
    elapsed = np.arange(int(seconds * 16_000)) / 16_000 - onset
    envelope = np.exp(-np.abs(elapsed) / decay) * (elapsed >= 0)
    return make_tone(frequency, seconds, level) * envelope.astype("f4")


def make_pulse_train(rate, seconds, frequency=3000, level=0.3):
    elapsed = (np.arange(int(seconds * 16_000)) / 16_000 + 0.013) % (1 / rate)
    return (level * np.sin(2 * np.pi * frequency * elapsed) * np.exp(-elapsed / 0.004)).astype("f4")


def write_audio(path, waveform, rate=16_000, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, waveform, rate, **options)
    return path


def write_pairs(directory, column, captions, count):
    """Write pairs in which a tone appears, disappears, or is absent. The last six are for tests."""
    rows = [f"before,after,split,{column}"]
    for index in range(count):
        for side in 0, 1:
            waveform = make_white_noise(2 * index + side, 2.0, 0.02)
            waveform += make_tone(900 + 70 * index, 2.0) * (index % 3 == 1 - side)
            write_audio(directory / f"{index}_{side}.wav", waveform)
        split, caption = "test" if index >= count - 6 else "train", captions[index % 3]
        rows.append(
            f'{index}_0.wav,{index}_1.wav,{split},"{caption.replace(chr(34), chr(34) * 2)}"'
        )
    (directory / "pairs.csv").write_text("\n".join(rows))
    return "data=manifest", f"data.path={directory / 'pairs.csv'}"
