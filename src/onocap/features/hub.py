"""Settings for downloads from the Hugging Face Hub."""

__lazy_modules__ = ["huggingface_hub"]

from huggingface_hub import constants

_MAX_TIMEOUT = (2**31 - 1) // 1000  # seconds; epoll raises OverflowError on a larger value


def clamp_hub_timeout() -> None:
    """Call this before a download: behind a mirror, a huge timeout may stand for "no timeout"."""
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _MAX_TIMEOUT)
