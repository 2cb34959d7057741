"""Upgrading the files of a format 1 run, in memory.

Each function is idempotent, and each file is upgraded when it is read. A run directory whose files
were only partly rewritten in the current format is therefore valid.
"""

__lazy_modules__ = ["onocap.data.items", "onocap.data.migrations", "onocap.models.migrations"]

from collections.abc import Callable
from typing import Any

from onocap.data.items import Corpus
from onocap.data.migrations import compute_format_1_fingerprint
from onocap.data.synthesis.dsp import call_without_avx512
from onocap.models.migrations import migrate_arguments
from onocap.registry import FORMAT_1_CLASSES, NAMES_BY_PATH

_FORMAT_1_TARGETS = FORMAT_1_CLASSES | {
    "onocap.models.encoders.panns_traenc.make_encoder": "pretrained_panns_encoder",
    "onocap.models.encoders.panns_traenc.make_frontend": "pretrained_panns_frontend",
    "onocap.models.whisper.load_whisper": "pretrained_clip_embedding",
    "onocap.data.corpora.simulated.load": "simulated",
    "onocap.data.corpora.injected.load": "injected",
    "onocap.data.corpora.manifest.load": "manifest",
    "onocap.data.corpora.manifest.load_mimii_change": "mimii_change",
    "onocap.data.corpora.rwcp.load": "rwcp",
    "onocap.data.corpora.esc50.load": "esc50",
}
_PLAIN_SETTINGS = ("onocap.data.splits.Split", "onocap.training.settings.Schedule")
_RENAMED_KEYS = {
    "most_frequent": "majority_labels",
    "kept_epoch": "selected_epoch",
    "processes": "world_size",
}


def migrate_config(config: dict[str, Any]) -> dict[str, Any]:
    """Upgrade `config.yaml`, and replace the import paths of registered targets by their names."""
    config = _migrate_targets(config)
    if isinstance(task := config.get("task"), dict) and "topics" in task:
        task["target_names"] = task.pop("topics")
    return config


def migrate_stored_config(config: dict[str, Any]) -> dict[str, Any]:
    """Like `migrate_config`, but a format 1 run also keeps its split and its text rules."""
    split = data.get("split") if isinstance(data := config.get("data"), dict) else None
    if isinstance(split, dict) and split.get("_target_") in _PLAIN_SETTINGS:
        split["version"] = 1
        model = config.get("model")
        if isinstance(model, dict) and model.get("_target_") == "onocap.models.explainer.Explainer":
            model["romaji_version"] = 1
    return migrate_config(config)


def migrate_record(record: dict[str, Any], config: dict[str, Any]) -> dict[str, Any]:
    """Upgrade `run.json` or `metrics.json`, given the run's upgraded config."""
    record = _rename_keys(record)
    if isinstance(summary := record.get("run"), dict) and "unparsed_targets" not in summary:
        summary = record["run"] = _rename_keys(summary) | {"unparsed_targets": 0}
        model = config.get("model")
        if isinstance(model, dict) and model.get("_target_") == "change_classifier":
            summary |= {"unparsed_targets": summary.get("too_long_targets"), "too_long_targets": 0}
    return record


def matches_fingerprint(corpus: Corpus, fingerprint: str, reload: Callable[[], Corpus]) -> bool:
    """Return whether `fingerprint`, of either format, identifies `corpus`.

    Format 1 hashed every bit of a synthesized clip's settings, so the run's CPU may matter.
    """
    if fingerprint in (corpus.fingerprint(), compute_format_1_fingerprint(corpus)):
        return True
    return fingerprint == compute_format_1_fingerprint(call_without_avx512(reload))


def _migrate_targets(node: Any) -> Any:
    if isinstance(node, list):
        return list(map(_migrate_targets, node))
    if not isinstance(node, dict):
        return node
    node = {key: _migrate_targets(child) for key, child in node.items()}
    path = str(node.get("_target_"))
    if path in _PLAIN_SETTINGS:
        del node["_target_"]
    elif name := _FORMAT_1_TARGETS.get(path):
        node = migrate_arguments(name, node) | {"_target_": name}
    elif path in NAMES_BY_PATH:
        node["_target_"] = NAMES_BY_PATH[path]
    return node


def _rename_keys(record: dict[str, Any]) -> dict[str, Any]:
    return {_RENAMED_KEYS.get(key, key): value for key, value in record.items()}
