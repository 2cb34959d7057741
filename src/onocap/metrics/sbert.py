"""Sentence-BERT: the cosine similarity of sentence embeddings, averaged over the references."""

__lazy_modules__ = ["huggingface_hub", "sentence_transformers"]

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from importlib.metadata import version
from pathlib import Path

import numpy as np
from huggingface_hub import snapshot_download
from sentence_transformers import SentenceTransformer

from onocap.features.hub import clamp_hub_timeout
from onocap.metrics.cache import compute_cached
from onocap.metrics.corpus import CandidateReferences, ScoringCorpus
from onocap.metrics.statistics import MetricStatistics, MetricUnavailableError, mean_rows
from onocap.storage import compute_file_hash, compute_hash

DEFAULT_MODEL = "all-MiniLM-L6-v2"
_FILE_PATTERNS = ["*.json", "*.txt", "*.model", "*.safetensors"]  # no other weight formats


def get_inputs(corpus: ScoringCorpus, model: str) -> list[CandidateReferences]:
    if model == DEFAULT_MODEL:
        corpus.require_english(f"the model {model}")
    return corpus.normalized


def compute_statistics(pairs: Sequence[CandidateReferences], model: str) -> MetricStatistics:
    if Path(model).is_dir():
        directory = Path(model)
        files = (path for path in sorted(directory.rglob("*")) if path.is_file())
        revision = compute_hash(*map(compute_file_hash, files))
    else:
        model = model if "/" in model else f"sentence-transformers/{model}"
        directory = _fetch_snapshot(model)
        revision = directory.name
    signature = {
        "sbert": f"{model}@{revision[:8]}",
        "sentence-transformers": version("sentence-transformers"),
    }
    settings = (signature, version("transformers"), version("torch"))
    scores = compute_cached(settings, pairs, partial(_compute_similarities, directory))
    return MetricStatistics(mean_rows(scores[pair] for pair in pairs), signature=signature)


def _fetch_snapshot(model: str) -> Path:
    """Return the model's directory, whose name is its commit. Download only if it is incomplete.

    Given a model name, sentence-transformers retries the hub for minutes on an offline node.
    """
    download = partial(snapshot_download, model, allow_patterns=_FILE_PATTERNS)
    with suppress(FileNotFoundError):
        directory = Path(download(local_files_only=True))
        if (directory / "modules.json").exists():  # absent after another library's partial download
            return directory
    clamp_hub_timeout()
    try:
        return Path(download())
    except Exception as error:  # the hub's errors have no common base class
        reason = " ".join(str(error).split())
        raise MetricUnavailableError(f"cannot download the model {model}: {reason:.300}") from error


def _compute_similarities(directory: Path, pairs: list[CandidateReferences]) -> list[float]:
    encoder = SentenceTransformer(str(directory), device="cpu", local_files_only=True)
    texts = sorted({text for pair in pairs for text in (pair.candidate, *pair.references)})
    vectors = encoder.encode(texts, normalize_embeddings=True, show_progress_bar=False)
    embeddings = dict(zip(texts, np.asarray(vectors, dtype=float), strict=True))
    return [
        float(np.mean([embeddings[candidate] @ embeddings[text] for text in references]))
        for candidate, references in pairs
    ]
