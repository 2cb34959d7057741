"""User-facing errors and logging."""

import logging
from collections.abc import Sequence


class InputError(ValueError):
    """An invalid file, option or config value. The message names it and the fix."""


def configure_logging() -> None:
    """Send the `onocap` logger to stderr. Call this in every process."""
    log = logging.getLogger("onocap")
    log.setLevel(logging.INFO)
    if not log.hasHandlers():
        log.addHandler(logging.StreamHandler())


def raise_if_errors(heading: str, errors: Sequence[str]) -> None:
    """Raise one `InputError` that lists all `errors` under `heading`, unless there are none."""
    if errors:
        raise InputError("\n  ".join([f"{heading}:", *errors]))
