"""The limits and the scaling of samples, shared by files and in-memory arrays."""

from numbers import Real

import numpy as np

from onocap.errors import InputError

MIN_RATE, MAX_RATE = 1000, 768_000
# Float files may contain pascals or 16-bit integer values. Far beyond that, energies overflow.
MAX_AMPLITUDE = 100_000


def get_block_length(channel_count: int) -> int:
    """Return the samples per channel to convert at a time, which bounds the memory."""
    return 2**23 // max(channel_count, 8)


def scale_pcm(samples: np.ndarray) -> np.ndarray:
    """Return float32 samples. Integers are divided by the full scale of their dtype."""
    if samples.dtype.kind == "f":
        with np.errstate(over="ignore"):  # `check_amplitude` rejects the result
            return samples.astype(np.float32, copy=False)
    scaled = np.multiply(samples, 2.0 ** (1 - 8 * samples.itemsize), dtype=np.float32)
    return scaled - 1 if samples.dtype.kind == "u" else scaled


def check_amplitude(name: str, samples: np.ndarray) -> None:
    if not (samples.max() <= MAX_AMPLITUDE and samples.min() >= -MAX_AMPLITUDE):
        limit = f"{MAX_AMPLITUDE} times full scale"
        raise InputError(f"{name}: has samples that are NaN, or over {limit}")


def check_sample_rate(name: str, rate: int) -> None:
    if not (isinstance(rate, Real) and MIN_RATE <= rate <= MAX_RATE):
        limits = f"the limits are {MIN_RATE} and {MAX_RATE} Hz"
        raise InputError(f"{name}: has a sample rate of {rate} Hz; {limits}")


def check_duration(name: str, seconds: float, max_seconds: float, is_partial: bool = False) -> None:
    if seconds > max_seconds:
        duration = f"{'at least ' if is_partial else ''}{seconds:.0f} s"
        raise InputError(f"{name}: duration is {duration}; the limit is {max_seconds:.0f} s")
