"""The coordinates of the report's line charts, which its template draws as SVG."""

from typing import NamedTuple

import numpy as np
from matplotlib.ticker import MaxNLocator

LEFT, RIGHT, TOP, BOTTOM = 36, 352, 8, 146  # in the template's view box of 360 by 170


class Scale(NamedTuple):
    """A linear map from `domain` to view box coordinates."""

    domain: tuple[float, float]
    pixels: tuple[int, int]

    def locate(self, values: object) -> np.ndarray:
        return np.interp(np.asarray(values), self.domain, self.pixels).round(1)

    def select_ticks(self) -> list[tuple[float, str]]:
        values = np.asarray(MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(*self.domain))
        values = values[(values >= self.domain[0]) & (values <= self.domain[1])]
        return list(zip(self.locate(values), (f"{value:g}" for value in values), strict=True))


def build_spectrum_chart(
    frequencies: np.ndarray,
    query: np.ndarray,
    references: np.ndarray,
    bands: list[tuple[float, float]],
) -> dict[str, object]:
    """Levels are in dB: `query` [bands] and `references` [N, bands]. `bands` are highlighted."""
    octaves, low, high = np.log2(frequencies), references.min(axis=0), references.max(axis=0)
    top = float(max(high.max(), query.max()) + 3)
    x = Scale((octaves[0], octaves[-1]), (LEFT, RIGHT))
    y = Scale((max(min(low.min(), query.min()) - 3, top - 90), top), (BOTTOM, TOP))
    ticks = [hertz for hertz in (100, 300, 1000, 3000, 10_000) if hertz < frequencies[-1]]
    return {
        "x_ticks": [
            (x.locate(np.log2(t)), f"{t} Hz" if t < 1000 else f"{t // 1000} kHz") for t in ticks
        ],
        "y_ticks": y.select_ticks(),
        "range": _format_points(
            x.locate(np.r_[octaves, octaves[::-1]]), y.locate(np.r_[low, high[::-1]])
        ),
        "line": _format_points(x.locate(octaves), y.locate(query)),
        "bands": [x.locate(np.log2(band)) for band in bands],
    }


def build_score_chart(segments: np.ndarray, threshold: float | None) -> dict[str, object]:
    """Each row of `segments` is a start, an end and a score."""
    x = Scale((0, segments[-1, 1]), (LEFT, RIGHT))
    y = Scale((0, 1.15 * max(segments[:, 2].max(), threshold or 0, 2)), (BOTTOM, TOP))
    return {
        "x_ticks": [(position, f"{label} s") for position, label in x.select_ticks()],
        "y_ticks": y.select_ticks(),
        "line": _format_points(
            x.locate(segments[:, :2].ravel()), y.locate(segments[:, 2].repeat(2))
        ),
        "threshold": threshold and y.locate(threshold),
    }


def _format_points(x: np.ndarray, y: np.ndarray) -> str:
    return " ".join(f"{a:g},{b:g}" for a, b in zip(x, y, strict=True))
