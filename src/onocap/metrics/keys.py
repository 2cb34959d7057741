"""Metric keys, and the presets `all` and `fast`."""

from collections.abc import Sequence
from typing import Literal

from onocap.errors import InputError

Task = Literal["captions", "onomatopoeia"]

BLEU_KEYS = ("bleu_1", "bleu_2", "bleu_3", "bleu_4")
CAPTION_KEYS = (
    *BLEU_KEYS,
    *("meteor", "rouge_l", "cider", "spice", "spider", "sbert", "mper", "change_f1"),
)
ONOMATOPOEIA_KEYS = ("per", "wer", "nearest_per")
SLOW_KEYS = frozenset({"meteor", "spice", "spider", "sbert"})
LOWER_IS_BETTER = frozenset({"mper", *ONOMATOPOEIA_KEYS})

_KEYS_BY_TASK = {"captions": CAPTION_KEYS, "onomatopoeia": ONOMATOPOEIA_KEYS}
_PRESET_EXCLUSIONS = {"all": frozenset[str](), "fast": SLOW_KEYS}


def resolve_metrics(metrics: str | Sequence[str], task: Task | None) -> list[str]:
    """Expand a list or comma-separated string of keys and presets. Task None allows all keys."""
    valid_keys = _KEYS_BY_TASK[task] if task else CAPTION_KEYS + ONOMATOPOEIA_KEYS
    keys: list[str] = []
    for name in _parse_names(metrics) or [""]:
        if name in _PRESET_EXCLUSIONS:
            keys += [key for key in valid_keys if key not in _PRESET_EXCLUSIONS[name]]
        elif name in valid_keys:
            keys.append(name)
        else:
            choices = ", ".join(valid_keys)
            raise InputError(f"unknown metric {name!r}; choose all, fast or {choices}")
    return list(dict.fromkeys(keys))


def get_explicit_keys(metrics: str | Sequence[str]) -> set[str]:
    """Return the keys that are requested by name rather than through a preset."""
    return set(_parse_names(metrics)) - set(_PRESET_EXCLUSIONS)


def _parse_names(metrics: str | Sequence[str]) -> list[str]:
    names = metrics.split(",") if isinstance(metrics, str) else metrics
    return [name for entry in names if (name := str(entry).strip().lower().replace("-", "_"))]
