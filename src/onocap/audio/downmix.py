"""Channel weights for a mono downmix that ignores dead channels and corrects inverted ones."""

import numpy as np

# Weights are interpolated within these ranges, so that similar recordings get similar levels.
DEAD_LEVEL_RANGE_DB = (-30.0, -24.0)  # relative to the loudest channel: weight 0 to 1
INVERTED_CORRELATION_RANGE = (-0.8, -0.5)  # with the reference channel: weight -1 to 1


class ChannelStatistics:
    """The covariance of a recording's channels, accumulated over blocks."""

    def __init__(self, channel_count: int) -> None:
        self.sample_count = 0
        self.sums = np.zeros(channel_count)
        self.products = np.zeros((channel_count, channel_count))

    def update(self, block: np.ndarray) -> None:
        """Add float64 samples [N, channels]."""
        self.sample_count += len(block)
        self.sums += np.ones(len(block)) @ block
        self.products += block.T @ block

    def compute_weights(self) -> np.ndarray:
        """Return each channel's weight: 1 if it is ordinary, 0 if dead, and -1 if inverted."""
        count = max(self.sample_count, 1)
        covariance = (self.products - np.outer(self.sums, self.sums) / count) / count
        variances = covariance.diagonal().clip(min=1e-14)  # above the rounding error of a DC offset
        levels = 10 * np.log10(variances / variances.max())
        weights = np.interp(levels, DEAD_LEVEL_RANGE_DB, (0, 1))
        correlations = covariance / np.sqrt(np.outer(variances, variances))
        reference = np.argmax(weights * (np.abs(correlations) @ weights))
        weights *= np.interp(correlations[reference], INVERTED_CORRELATION_RANGE, (-1, 1))
        # Keep the polarity of the majority, or in a tie, of the first channel in use.
        return weights * np.sign(weights.sum() or weights[np.flatnonzero(weights)[0]])
