"""A run's loss curves and its page of test examples."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.font_manager import get_font_names

from onocap import metrics
from onocap.audio.batch import ClipBatch
from onocap.audio.io import SAMPLE_RATE
from onocap.data.items import Item
from onocap.features.cache import FeatureCache
from onocap.features.log_mel import LogMel
from onocap.models.base import AudioToTextModel, Heatmap
from onocap.reports.pages import encode_png_uri, write_page
from onocap.reports.terminal import format_data_label, format_label
from onocap.runs.directory import RunDirectory
from onocap.storage import write_atomically

EXAMPLE_COUNT = 4
MAX_PLOTTED_SAMPLES = 30 * SAMPLE_RATE
FONTS = ("DejaVu Sans", "Noto Sans CJK JP", "Hiragino Sans", "Yu Gothic")  # for kanji in a title


def write_run_figures(
    run: RunDirectory, model: AudioToTextModel, test_items: Sequence[Item], cache: FeatureCache
) -> None:
    metadata, predictions = run.read_metadata(), metrics.read_items(run.get_predictions_path())
    title = format_data_label(metadata)
    if metadata.get("history"):
        with write_atomically(run.path / "loss.png") as temporary_path:
            plot_loss_curves(metadata["history"], title).savefig(temporary_path)
    write_examples(run.path / "examples.html", title, model, test_items, cache, predictions)


def plot_loss_curves(history: Sequence[dict[str, float]], title: str) -> Figure:
    figure = Figure(figsize=(6, 3.6), layout="constrained")
    axes = figure.subplots()
    for name in ("train", "validation"):
        points = [(e["epoch"], e[f"{name}_loss"]) for e in history if f"{name}_loss" in e]
        if points:
            axes.plot(*zip(*points, strict=True), ".-", label=name)
    axes.set(xlabel="epoch", ylabel="loss")
    fonts = [font for font in FONTS if font in get_font_names()]
    axes.set_title(title, fontsize=10, fontfamily=fonts, parse_math=False)
    axes.legend()
    return figure


def plot_example(model: AudioToTextModel, item: Item) -> Figure:
    """Return `example_figure` for an item whose features are not extracted yet."""
    return example_figure(model, item, [model.frontend.extract(clip.read()) for clip in item.clips])


def example_figure(model: AudioToTextModel, item: Item, features: Sequence[np.ndarray]) -> Figure:
    """Plot the item's spectrograms on one color scale, above the model's heatmaps."""
    log_mel = LogMel(window_ms=32, shift_ms=16)
    titles = ["before", "after"] if len(item.clips) == 2 else ["log-mel spectrogram"]
    spectrograms = [log_mel.extract(clip.read()[:MAX_PLOTTED_SAMPLES]) for clip in item.clips]
    truncated = [clip[: MAX_PLOTTED_SAMPLES // model.frontend.hop] for clip in features]
    with torch.inference_mode():
        heatmaps = model.get_heatmaps(ClipBatch.pad([truncated]).to(model.mean.device))
    row_count = 1 + bool(heatmaps)
    figure = Figure(figsize=(9, 2.0 * row_count))
    figure.subplots_adjust(0.07, 0.22 / row_count, 0.99, 1 - 0.14 / row_count, 0.14, 0.4)
    grid = figure.subplots(row_count, len(titles), squeeze=False, sharex=True)
    max_db = float(max(spectrogram.max() for spectrogram in spectrograms))
    db_scale = Normalize(max_db - 60, max_db)
    for axes, title, spectrogram in zip(grid[0], titles, spectrograms, strict=True):
        _plot_heatmap(axes, Heatmap(title, spectrogram), log_mel.hop, "magma", db_scale)
    for axes, heatmap in zip(grid[-1], heatmaps, strict=False):
        _plot_heatmap(axes, heatmap, model.frontend.hop, "viridis", Normalize(0, 1))
    for axes in grid[-1]:
        axes.set_xlabel("seconds")
    return figure


def write_examples(
    path: Path,
    title: str,
    model: AudioToTextModel,
    items: Sequence[Item],
    cache: FeatureCache,
    predictions: Sequence[metrics.Item],
) -> None:
    """Show the first test items. `predictions` has one row per item and target name."""
    examples, rows_per_item = [], len(model.target_names)
    for index, item in enumerate(items[:EXAMPLE_COUNT]):
        rows = predictions[index * rows_per_item : (index + 1) * rows_per_item]
        figure = example_figure(model, item, cache.get_features(item.clips))
        examples.append((item.id, encode_png_uri(figure), rows))
    write_page(path, "examples.html", title=title, examples=examples, format_label=format_label)


def _plot_heatmap(axes: Axes, heatmap: Heatmap, hop: int, cmap: str, scale: Normalize) -> None:
    image = heatmap.values.T.astype(np.float32)
    row_count, frame_count = image.shape
    extent = 0, frame_count * hop / SAMPLE_RATE, -0.5, row_count - 0.5
    axes.imshow(
        image, cmap, scale, origin="lower", aspect="auto", interpolation="nearest", extent=extent
    )
    axes.set_title(heatmap.title, fontsize=10)
    if heatmap.rows:
        axes.set_yticks(range(row_count), heatmap.rows, fontsize=8)
    else:
        axes.set_ylabel("mel band")
