"""Measure the gain of fine-tuning over training from scratch, on 60, 300 and 1,500 captioned pairs.

    python scripts/measure_fine_tuning.py OUT_DIR data=injected data.recordings=MACHINES.csv

The overrides select the generated audio, which `free_text_captions.py` captions. Finished runs in
OUT_DIR are reused. To choose a setting, pass `--split validation`, which scores other pairs.
"""

import argparse
import csv
from dataclasses import replace
from pathlib import Path

import numpy as np
import soundfile
from free_text_captions import parse_changes, sample_caption
from scipy.stats import bootstrap

import onocap
from onocap.audio.io import SAMPLE_RATE
from onocap.cli.console import report_errors
from onocap.data.grouping import group_by_source
from onocap.data.synthesis.scenes import render_scene
from onocap.metrics import Result, read_items, score_sets
from onocap.reports.tables import Table
from onocap.runs.directory import RunDirectory

SIZES = (60, 300, 1500)  # pairs with one caption each, of which a tenth validate
HELD_OUT_COUNT, REFERENCE_COUNT = 300, 5
COMMON = ("metrics=fast", "logger=[]")
AUDIO = ("data.seconds=2", "data.split.seed=1")  # one seed, so that pretraining sees no test audio
PRETRAINING = ("category=all", "data.size=12000", "schedule.steps=4000")


def write_manifests(directory: Path, overrides: list[str]) -> None:
    """Write SPLIT_SIZE.csv for each size and held-out split. A pair has one or two changes."""
    size = 2 * max(SIZES) + 2 * HELD_OUT_COUNT  # half of the train split are reversed pairs
    splits = (f"data.split.{name}={HELD_OUT_COUNT}" for name in ("validation", "test"))
    corpus = onocap.load_corpus(*overrides, f"data.size={size}", *AUDIO, *splits)
    items = [item for item in corpus.items if item.clips[0].index == 0]
    (directory / "audio").mkdir(parents=True, exist_ok=True)
    rng, rows = np.random.default_rng(0), {"train": [], "validation": [], "test": []}
    for item, group in zip(items, group_by_source(items), strict=True):
        scene, is_train = item.clips[0].scene, item.split == "train"
        # The rate of a sporadic sound is not audible in 2 s.
        audible = [
            c
            for c in scene.changes
            if c.category != "non_periodic" or c.kind not in ("faster", "slower")
        ]
        indices = sorted(rng.choice(len(audible), 1 + (rng.random() < 0.3), replace=False))
        scene = replace(scene, changes=tuple(audible[index] for index in indices))
        paths = [f"audio/{item.id}_{side}.wav" for side in ("before", "after")]
        for path, waveform in zip(paths, render_scene(scene), strict=True):
            soundfile.write(directory / path, waveform, SAMPLE_RATE, "FLOAT")
        row = item.id, *paths, *(("train", "") if is_train else ("test", group))
        count = 1 if is_train else REFERENCE_COUNT
        rows[item.split].append([(*row, sample_caption(rng, scene.changes)) for _ in range(count)])
    for split in "validation", "test":
        for size in SIZES:
            with (directory / f"{split}_{size}.csv").open("w", newline="") as file:
                writer = csv.writer(file)
                writer.writerow(["id", "before", "after", "split", "source", "caption"])
                writer.writerows(row for pair in rows["train"][:size] + rows[split] for row in pair)


def train_once(path: Path, *overrides: str) -> RunDirectory:
    run = RunDirectory(path)
    if not run.metrics.exists():
        onocap.train(
            *(
                [f"resume={path}"]
                if run.contains_run()
                else [*overrides, *COMMON, f"output_dir={path}"]
            )
        )
    return run


def format_gain(result: Result, baseline: Result) -> str:
    """Return the gain in CIDEr, with a paired 95% bootstrap interval over groups of recordings."""
    scores, baseline_scores = result.per_item(), baseline.per_item()
    gains = np.array([scores[i.id]["cider"] - baseline_scores[i.id]["cider"] for i in result.items])
    _, groups = np.unique([item.group for item in result.items], return_inverse=True)
    low, high = bootstrap(
        (np.bincount(groups, gains), np.bincount(groups)),
        lambda sums, counts, axis: sums.sum(axis) / counts.sum(axis),
        paired=True,
        method="percentile",
        rng=0,
    ).confidence_interval
    return f"{gains.mean():+.2f} ({low:+.2f} to {high:+.2f})"


def build_row(run: RunDirectory, scratch: RunDirectory) -> list[float | str]:
    sets = {"run": run, "scratch": scratch}
    results = score_sets(
        {name: read_items(r.get_predictions_path()) for name, r in sets.items()}, ["cider"]
    )
    items, report = results["run"].items, run.read_metrics()
    changes = [parse_changes(item.candidate) for item in items]
    expected = [parse_changes(item.references[0]) for item in items]
    return [
        report["test"]["cider"],
        "" if run is scratch else format_gain(results["run"], results["scratch"]),
        max(control["cider"] for control in report["controls"].values()),
        np.mean([kinds is not None for kinds in changes]),
        np.mean([a == b for a, b in zip(changes, expected, strict=True)]),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--split", choices=["test", "validation"], default="test")
    arguments = parser.parse_intermixed_args()
    directory, split = arguments.output_directory, arguments.split
    if not (directory / f"test_{max(SIZES)}.csv").exists():
        write_manifests(directory, arguments.overrides)
    pretrained = train_once(directory / "pretrained", *arguments.overrides, *AUDIO, *PRETRAINING)
    starts = {
        "scratch": ["schedule.patience=10"],  # it overfits long before its last epoch
        "pretrained": [f"init_from={pretrained.path}"],
        "pretrained_frozen": [f"init_from={pretrained.path}", "freeze_encoder=true"],
        "builtin": ["init_from=builtin"],
    }
    rows = []
    for size in SIZES:
        data = "data=manifest", f"data.path={directory / f'{split}_{size}.csv'}", "category=caption"
        runs = {
            name: train_once(directory / f"{split}_{size}_{name}", *data, *overrides)
            for name, overrides in starts.items()
        }
        rows += [[str(size), name, *build_row(run, runs["scratch"])] for name, run in runs.items()]
    header = [
        "pairs",
        "start",
        "CIDEr",
        "gain (95% interval)",
        "best control",
        "well-formed",
        "right changes",
    ]
    table = Table(f"Model-labelled free-text captions, {split} split", header, rows)
    table.write(directory / f"{split}_gains")
    print((directory / f"{split}_gains.md").read_text())


if __name__ == "__main__":
    with report_errors():
        main()
