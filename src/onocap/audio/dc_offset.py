"""Estimation of a recording's DC offset."""

import numpy as np

FRAME_LENGTH = 400
MAX_SILENT_RANGE = 1e-6  # peak to peak; resampling leaves a constant signal this much ripple


def estimate_dc_offset(samples: np.ndarray, min_offset: float) -> np.float32:
    """Return the DC offset of mono `samples`, or 0 if its magnitude is below `min_offset`.

    It is the value of their digital silence, or if there is none, their mean. Subtracting the
    mean of a zero-padded clip would replace its silence with an offset.
    """
    frames = samples[: len(samples) // FRAME_LENGTH * FRAME_LENGTH].reshape(-1, FRAME_LENGTH)
    silent_values = frames[np.ptp(frames, axis=1) < MAX_SILENT_RANGE, 0]
    offset = np.median(silent_values) if len(silent_values) else samples.mean(dtype=np.float64)
    return np.float32(offset if abs(offset) >= min_offset else 0)
