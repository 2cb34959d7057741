"""The keys of synthesized clips, which name feature cache entries and enter fingerprints."""

from dataclasses import fields
from typing import Any

import numpy as np

from onocap.data.items import FileClip
from onocap.storage import compute_hash

# Increment whenever equal settings render different samples. Stored runs then no longer resume.
SYNTHESIS_VERSION = 1


def compute_clip_key(settings: Any) -> str:
    """Hash the values of a nested dataclass in field order, without class or field names."""
    return compute_hash(SYNTHESIS_VERSION, _serialize_value(settings))


def _serialize_value(value: Any) -> str:
    match value:
        case float() | np.floating():
            return f"{value:.10g}"  # finer than float32; the last digits depend on the CPU
        case None | str() | int() | np.integer() | np.bool_():
            return str(value)
        case FileClip():
            return value.key
        case tuple():
            return f"({','.join(map(_serialize_value, value))})"
    return _serialize_value(tuple(getattr(value, field.name) for field in fields(value)))
