"""`onocap evaluate`: scoring a finished run again, or its model on other data."""

__lazy_modules__ = [
    "onocap.data.items",
    "onocap.data.splits",
    "onocap.experiments.runs",
    "onocap.reports.pictures",
    "onocap.training.fine_tuning",
    "onocap.training.train",
]

import logging
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from omegaconf import DictConfig, OmegaConf

from onocap.data.items import Corpus
from onocap.data.splits import select_test_items
from onocap.errors import InputError
from onocap.evaluation.predictions import write_predictions
from onocap.evaluation.scoring import score_runs
from onocap.experiments.config import RunConfig, load_corpus, parse_run_config, resolve_config
from onocap.experiments.instantiation import import_plugins
from onocap.experiments.overrides import (
    compose_config,
    get_override_group,
    get_override_key,
    translate_config_errors,
)
from onocap.experiments.runs import record_leakage, summarize_corpus
from onocap.experiments.stored_config import load_run_config, read_stored_settings
from onocap.models.files import load_model
from onocap.reports.pictures import write_run_figures
from onocap.runs.directory import RunDirectory
from onocap.runs.migrations import matches_fingerprint
from onocap.runs.results import ScoredRun
from onocap.storage import write_json, write_text
from onocap.training.fine_tuning import exclude_seen_items
from onocap.training.train import extract_features

log = logging.getLogger(__name__)

OVERRIDABLE_GROUPS = ("data", "metrics", "scoring", "output_dir")


def evaluate_run(
    path: Path, overrides: Sequence[str] = (), plugins: Sequence[str] = ()
) -> ScoredRun:
    """Score the run in `path`. Its `metrics.json` is replaced only if that loses no score.

    With other data or an `output_dir`, the results go to a new directory.
    """
    import_plugins(plugins)
    run = output = RunDirectory(path)
    stored_settings = read_stored_settings(run)
    with translate_config_errors():
        config = _apply_overrides(run, stored_settings, overrides, plugins)
    if not run.read_metadata().get("run"):
        raise InputError(f"{path} has no finished model; try onocap train resume={path}")
    settings, groups = parse_run_config(config), set(map(get_override_group, overrides))
    if "output_dir" in groups:
        output = RunDirectory(Path(settings.output_dir).expanduser())
    elif "data" in groups:
        run.reject_external_links(["evaluations"])
        output = RunDirectory(path / "evaluations" / f"{datetime.now():%Y-%m-%d_%H-%M-%S_%f}")
    if output is not run and output.contains_run():
        raise InputError(f"{output.path} already contains a run; choose another output_dir")
    if not output.get_predictions_path().exists():
        output.reject_external_links(["predictions"])
        if "data" in groups:
            corpus = _load_unseen_corpus(config, _read_seen_sources(run, plugins))
        else:
            corpus = _load_run_corpus(run, config)
        _predict_test_split(run, output, config, corpus)
    (result,) = score_runs([output], settings.metrics, **settings.scoring_options)
    previous_keys = _read_score_keys(output)
    is_comparable = settings.scoring == stored_settings.scoring
    if not previous_keys or (is_comparable and previous_keys <= result.test.scores.keys()):
        write_json(output.metrics, result.report)
        log.info("Wrote %s", output.metrics)
    return result


def _apply_overrides(
    run: RunDirectory, stored: RunConfig, overrides: Sequence[str], plugins: Sequence[str]
) -> DictConfig:
    keys = list(map(get_override_key, overrides))
    for key in keys:
        if get_override_group(key) not in OVERRIDABLE_GROUPS:
            choices = ", ".join(OVERRIDABLE_GROUPS)
            raise InputError(f"evaluate cannot set {key}; choose from {choices}")
    # Hydra parses and checks the overrides, on a config of the same task and corpus.
    defaults = [f"model={stored.task.default_model}"]
    if "data" in keys:
        keys.append("data_name")
    elif any(key.startswith("data.") for key in keys):
        if not (stored.data_name or "").isidentifier():  # a path would load an untrusted file
            raise InputError(f"{run.config}: invalid data_name; select a corpus with data=...")
        defaults.append(f"data={stored.data_name}")
    command_line = compose_config([*defaults, *overrides])
    config = load_run_config(run, command_line, keys, plugins)
    if "data" in map(get_override_group, keys):  # these two settings applied to the run's own data
        split = config.data.get("split", {})
        split.pop("version", None)
        split["allow_leakage"] = OmegaConf.select(command_line, "data.split.allow_leakage") or False
    return resolve_config(config)


def _load_run_corpus(run: RunDirectory, config: DictConfig) -> Corpus:
    metadata, split = run.read_metadata(), parse_run_config(config).data.split
    parent_sources = frozenset(metadata.get("parent_sources", ()))
    corpus = exclude_seen_items(load_corpus(config), parent_sources, split.allow_leakage)
    if not matches_fingerprint(
        corpus, metadata["data"]["fingerprint"], lambda: load_corpus(config)
    ):
        raise InputError(f"the data has changed since {run.path} began; select it with data=...")
    return corpus


def _read_seen_sources(run: RunDirectory, plugins: Sequence[str]) -> frozenset[str]:
    """Return the sources of the train and validation splits of the run and of its ancestors."""
    metadata = run.read_metadata()
    sources = set(run.read_seen_sources())
    if "validation_sources" not in metadata:  # format 1 stored only the file hashes of train
        try:
            config = _apply_overrides(run, read_stored_settings(run), ["metrics=fast"], plugins)
            corpus = _load_run_corpus(run, config)
            sources |= corpus.get_sources("train") | corpus.get_sources("validation")
        except InputError as error:
            message = "Only exact copies of training files are excluded, without the run's data: %s"
            log.warning(message, error)
    return frozenset(sources)


def _load_unseen_corpus(config: DictConfig, seen_sources: frozenset[str]) -> Corpus:
    """Filter the test split here too, as not every corpus is built by `complete_split`."""
    corpus, allow_leakage = load_corpus(config, seen_sources), config.data.split.allow_leakage
    return replace(corpus, items=select_test_items(corpus.items, seen_sources, allow_leakage))


def _predict_test_split(
    run: RunDirectory, output: RunDirectory, config: DictConfig, corpus: Corpus
) -> None:
    model, metadata = load_model(run.model), run.read_metadata()
    if output is not run:
        model_path = str(run.model.absolute())
        output.update_metadata(model=model_path, data=summarize_corpus(corpus), run=metadata["run"])
        write_text(output.config, OmegaConf.to_yaml(config))
    else:
        record_leakage(run, corpus)
    cache = extract_features(corpus.items, model)
    write_predictions(model, corpus, cache, metadata["majority_labels"], output)
    write_run_figures(output, model, corpus.split("test"), cache)


def _read_score_keys(run: RunDirectory) -> set[str]:
    try:
        return set((run.read_metrics() or {}).get("test", ()))
    except InputError:  # a corrupt file is replaced
        return set()
