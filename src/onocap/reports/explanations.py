"""The page of `onocap explain --report`: one file that embeds the audio and the evidence."""

from collections.abc import Callable, Sequence
from dataclasses import astuple
from functools import cache, partial
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from scipy.ndimage import maximum_filter1d

from onocap.audio.encoding import encode_audio
from onocap.audio.io import SAMPLE_RATE, Waveform, read_audio, read_sample_rate
from onocap.features import high_band
from onocap.features import spectral_statistics as spectral
from onocap.features.spectral_statistics import SPECTRUM_BAND_COUNT, compute_band_edges
from onocap.inference.results import Change, Explanation, rank_results
from onocap.inference.windows import SplicedAudio
from onocap.reports.line_charts import build_score_chart, build_spectrum_chart
from onocap.reports.pages import encode_data_uri, encode_png_uri, write_page

MAX_SECTIONS = 200  # the other queries appear only in the summary
MAX_COLUMNS = 600  # of a spectrogram
MAX_SPECTRUM_WINDOWS = 6  # of a reference
COLORS = {"stationary": "#3ddcff", "periodic": "#7dff8a", "non_periodic": "#ffffff"}
LABEL_COLOR = "#808080"  # legible on light and dark pages
BOX_MARGINS = np.array([-0.12, 0.12])  # in octaves
SIDES = ("before", "after")
EDGES = compute_band_edges(SPECTRUM_BAND_COUNT)
FREQUENCIES = np.r_[
    np.sqrt(EDGES[1:] * EDGES[:-1]), high_band.FREQUENCIES[EDGES[-1] < high_band.FREQUENCIES]
]


def write_report(
    path: Path, results: Sequence[Explanation], errors: Sequence[str], summary: Sequence[str]
) -> None:
    ranked = rank_results(results)
    notices = [notice for notice in ranked[0].notices if all(notice in r.notices for r in ranked)]
    sections = map(partial(_build_section, cache(_measure_spectra)), ranked[:MAX_SECTIONS])
    values = {"results": ranked, "errors": errors, "summary": summary, "common_notices": notices}
    write_page(path, "explanations.html", sections=sections, max_sections=MAX_SECTIONS, **values)


def plot_spectrograms(result: Explanation, clips: Sequence[Waveform]) -> list[Figure]:
    """Plot both spectrograms on one color scale, with a box around each change's evidence."""
    levels, figures = [_compute_levels(clip) for clip in clips], []
    max_level = max(float(np.quantile(level, 0.999)) for level in levels)
    scale, ticks = Normalize(max_level - 60, max_level), [63, 125, 250, 500, 1000, 2000, 4000]
    for side, clip, level in zip(SIDES, clips, levels, strict=True):
        figures.append(figure := Figure(figsize=(4.6, 2.5), dpi=130, facecolor="none"))
        axes = figure.add_axes((0.15, 0.11, 0.81, 0.87))
        extent = 0, len(clip) / SAMPLE_RATE, np.log2(EDGES[0]), np.log2(EDGES[-1])
        axes.imshow(level, "magma", scale, origin="lower", aspect="auto", extent=extent)
        axes.set_yticks(np.log2(ticks), [f"{hertz} Hz" for hertz in ticks])
        axes.xaxis.set_major_formatter("{x:g} s")
        axes.tick_params(colors=LABEL_COLOR, labelsize=9)
        for change in result.changes:
            is_lasting = change.evidence.seconds and change.category != "non_periodic"
            is_visible = not change.evidence.band_hz or change.evidence.band_hz[0] < EDGES[-1]
            if is_visible and side == ("after" if is_lasting else change.evidence.clip):
                _draw_evidence(axes, change)
    return figures


def _build_section(measure: Callable[[str], np.ndarray], result: Explanation) -> dict[str, object]:
    paths = result.before, result.after
    clips = [read_audio(Path(path), on_warning=lambda _: None) for path in paths]
    # Factory recordings are faint. A common gain preserves the level difference.
    gain = 0.9 / max(1e-3, *(np.abs(clip).max() for clip in clips))
    audio_uris = (encode_data_uri("audio/flac", encode_audio(gain * x, "flac")) for x in clips)
    image_uris = map(encode_png_uri, plot_spectrograms(result, clips))
    segments = np.array(list(map(astuple, result.segments)))
    query = _measure_spectra(result.after, segments[segments[:, 2].argmax(), :2].mean())[0]
    references = np.concatenate(list(map(measure, result.references)))
    is_common = np.isfinite(query + references.sum(axis=0))
    bands = [change.evidence.band_hz for change in result.changes if change.evidence.band_hz]
    return {
        "result": result,
        "players": list(zip(SIDES, paths, image_uris, audio_uris, strict=True)),
        "spectrum": build_spectrum_chart(
            FREQUENCIES[is_common], query[is_common], references[:, is_common], bands
        ),
        "scores": build_score_chart(segments, result.threshold),
    }


def _measure_spectra(path: str, time: float | None = None) -> np.ndarray:
    """Return the median spectra [windows, FREQUENCIES] of a file, or of its window at `time`."""
    audio = SplicedAudio.read(Path(path), read_sample_rate(Path(path)))
    max_count = MAX_SPECTRUM_WINDOWS if time is None else None
    windows = audio.split_windows(SAMPLE_RATE, max_count=max_count).windows
    if time is not None:
        windows = [min(windows, key=lambda window: abs(np.mean(window.locate_interval()) - time))]
    low = spectral.SpectralStatistics.unflatten(np.stack([w.features for w in windows])).spectrum
    high = np.stack([w.high_band[EDGES[-1] < high_band.FREQUENCIES] for w in windows])
    # Both become densities in dBFS per Hz.
    offsets = spectral.power_to_db(np.array([SAMPLE_RATE / 2, high_band.BIN_HZ]))
    return np.hstack([low[..., 0] - offsets[0], high - offsets[1]])


def _compute_levels(clip: Waveform) -> np.ndarray:
    """Return a spectrogram in dB. A long clip is max-pooled, so that transients stay visible."""
    spectrogram = spectral.compute_spectrogram(clip, 1024, 256)
    powers = spectral.apply_filterbank(spectrogram, SPECTRUM_BAND_COUNT)
    step = -(-powers.shape[1] // MAX_COLUMNS)
    return spectral.power_to_db(maximum_filter1d(powers, step)[:, ::step] + 1e-14)


def _draw_evidence(axes: Axes, change: Change) -> None:
    evidence, color = change.evidence, COLORS.get(change.category, "#ffffff")
    if not (evidence.band_hz or evidence.seconds or evidence.decibels):
        return
    (_, duration), (bottom, top) = axes.get_xlim(), axes.get_ylim()
    start, end = np.add(evidence.seconds or (0, duration), (-0.01 * duration, 0.01 * duration))
    low, high = np.log2(evidence.band_hz) + BOX_MARGINS if evidence.band_hz else (bottom, top)
    start, end = np.clip((start, end), 0.004 * duration, 0.996 * duration)
    low, high = np.clip((low, high), bottom + 0.04, top - 0.04)
    axes.add_patch(Rectangle((start, low), end - start, high - low, fill=False, ec=color, lw=1.6))
    is_near_right, is_near_top = start > 0.55 * duration, high > top - 0.7
    axes.text(
        end if is_near_right else start,
        max(low - 0.12, bottom + 0.55) if is_near_top else high + 0.12,
        f"{change.category.replace('_', '-')}: {change.change}",
        ha="right" if is_near_right else "left",
        va="top" if is_near_top else "bottom",
        fontsize=10,
        color="black",
        bbox={"facecolor": color, "edgecolor": "none", "pad": 1.5},
    )
