"""Column headings for readers. CSV files keep the keys."""

from collections.abc import Sequence

_METRIC_HEADINGS = {
    "cider": "CIDEr",
    "spider": "SPIDEr",
    "sbert": "Sentence-BERT",
    "change_f1": "change F1",
    "nearest_per": "nearest PER",
}
_IMPLIED_GROUPS = ("schedule", "trainer", "model", "task")


def format_metric_heading(key: str) -> str:
    return _METRIC_HEADINGS.get(key, key.upper().replace("_", "-"))


def format_setting_headings(keys: Sequence[str]) -> list[str]:
    """Shorten `schedule.learning_rate` to `learning rate`, unless that makes it ambiguous."""
    headings = []
    for key in keys:
        parts = key.removesuffix("._target_").split(".")
        start = int(len(parts) > 1 and parts[0] in _IMPLIED_GROUPS)
        headings.append(" ".join(parts[start:]).replace("_", " "))
    return [
        heading if headings.count(heading) == 1 else key
        for key, heading in zip(keys, headings, strict=True)
    ]
