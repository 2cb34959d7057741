"""The AUC and pAUC of DCASE task 2, with each section's training recordings as the references."""

from collections import defaultdict
from pathlib import Path

import numpy as np
from scipy.stats import hmean
from sklearn.metrics import roc_auc_score

import onocap
from onocap.audio.io import find_audio_files
from onocap.data.filename_metadata import FilenameMetadata, parse_filename
from onocap.errors import InputError
from onocap.inference.references import MAX_REFERENCES
from onocap.models.files import load_model

DOMAINS = ("source", "target")
MAX_FALSE_POSITIVE_RATE = 0.1  # of the pAUC


def score_dcase_directory(root: Path, model: Path) -> list[dict[str, str]]:
    """Return one row per machine type and section or id, and the harmonic mean of all scores."""
    sections: dict[tuple[str, ...], list[FilenameMetadata]] = defaultdict(list)
    for path in find_audio_files(root):
        if file := parse_filename(root, path):
            section = " ".join(p for p in file.unit if p not in (*DOMAINS, file.machine))
            sections[file.machine, section].append(file)
    loaded, rows, values = load_model(model), [], []
    for (machine, section), files in sorted(sections.items()):
        test = [file for file in files if not file.is_train]
        labels = np.array([file.is_anomalous for file in test])
        references = _select_references([file for file in files if file.is_train])
        if references and len(set(labels)) == 2:
            results = onocap.screen(references, [file.path for file in test], loaded)
            domains = np.array([_get_domain(file) for file in test])
            scores = compute_dcase_scores(
                labels, np.array([r.change_score for r in results]), domains
            )
            values += scores.values()
            rows.append(
                {"type": machine, "section": section} | {k: f"{v:.3f}" for k, v in scores.items()}
            )
    if not rows:
        raise InputError(f"{root}: expected train/ and test/ directories with labelled file names")
    rows.append(
        {"type": "harmonic mean", "section": "of all scores", "pAUC": f"{hmean(values):.3f}"}
    )
    columns = dict.fromkeys(column for row in rows for column in row)
    return [{column: row.get(column, "") for column in columns} for row in rows]


def compute_dcase_scores(
    labels: np.ndarray, scores: np.ndarray, domains: np.ndarray
) -> dict[str, float]:
    """A domain's AUC compares its normal clips with the anomalous clips of all domains."""
    results = {}
    for domain in np.unique(domains[~labels]):
        mask = labels | (domains == domain)
        results[f"AUC {domain}".strip()] = roc_auc_score(labels[mask], scores[mask])
    return results | {"pAUC": roc_auc_score(labels, scores, max_fpr=MAX_FALSE_POSITIVE_RATE)}


def _get_domain(file: FilenameMetadata) -> str:
    return next((domain for domain in DOMAINS if domain in file.unit), "")


def _select_references(files: list[FilenameMetadata]) -> list[Path]:
    """The target domain has only a few training recordings, and all of them are needed."""
    target = [file.path for file in files if _get_domain(file) == "target"][: MAX_REFERENCES // 3]
    source = [file.path for file in files if _get_domain(file) != "target"]
    return target + source[:: max(-(-len(source) // (MAX_REFERENCES - len(target))), 1)]
