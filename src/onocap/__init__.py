"""Caption sound changes (`explain`), transcribe events (`transcribe`) and `score` the text."""

from importlib import import_module
from typing import Any

# Imported on first use, so that `import onocap` does not import torch.
_EXPORT_MODULES = {
    "explain": "onocap.inference.explain",
    "screen": "onocap.inference.explain",
    "transcribe": "onocap.inference.transcribe",
    "score": "onocap.metrics",
    "load_corpus": "onocap.experiments.corpus_loading",
    "CorpusDataset": "onocap.data.dataset",
    "collate_samples": "onocap.data.dataset",
    "load_model": "onocap.models.files",
    "plot_example": "onocap.reports.pictures",
    "train": "onocap.experiments.app",
    "compare": "onocap.experiments.comparison",
}

__all__ = list(_EXPORT_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _EXPORT_MODULES:
        raise AttributeError(f"module 'onocap' has no attribute {name!r}")
    return getattr(import_module(_EXPORT_MODULES[name]), name)
