"""One run, from its config to `metrics.json`."""

__lazy_modules__ = ["onocap.reports.pictures"]

import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf

from onocap.data.items import SPLITS, Corpus
from onocap.errors import InputError
from onocap.evaluation.predictions import write_predictions
from onocap.evaluation.scoring import score_runs
from onocap.experiments.config import (
    RunConfig,
    build_training_config,
    convert_to_dict,
    load_corpus,
    parse_run_config,
    resolve_config,
)
from onocap.experiments.parent_config import locate_parent
from onocap.experiments.tracking import log_scores, open_trackers
from onocap.reports.pictures import write_run_figures
from onocap.runs.directory import RunDirectory
from onocap.runs.environment import collect_environment
from onocap.runs.migrations import matches_fingerprint
from onocap.runs.results import ScoredRun
from onocap.storage import write_json, write_text
from onocap.training.distributed import is_main_process
from onocap.training.fine_tuning import Parent, exclude_seen_items
from onocap.training.train import build_model, prepare_trainer, train_model

log = logging.getLogger(__name__)


def run_experiment(
    config: DictConfig,
    overrides: Sequence[str],
    allow_resume: bool,
    skip_scoring: bool = False,
    corpus: Corpus | None = None,
) -> ScoredRun | None:
    """Train, predict and score. Return None if unscored, as in a secondary process.

    `skip_scoring` leaves scoring to the caller, unless a tracker needs the scores.
    With `allow_resume`, a run that is already in `output_dir` resumes from its checkpoint.
    `corpus` is that of `config`, if the caller has already loaded it.
    """
    config = resolve_config(config)
    settings = parse_run_config(config)
    run = RunDirectory(Path(settings.output_dir).expanduser())
    if is_main_process():
        _reject_existing_run(run, config, allow_resume)
    parent, parent_sources = _load_parent(run, settings)
    training_config, allow_leakage = (
        build_training_config(config, parent),
        settings.data.split.allow_leakage,
    )
    corpus = exclude_seen_items(corpus or load_corpus(config), parent_sources, allow_leakage)
    model = build_model(training_config, corpus)
    trainer = prepare_trainer(model, training_config, corpus, run)
    if not is_main_process():
        if trainer and trainer.world_size > 1:
            train_model(model, trainer, training_config, corpus, run)
        else:
            log.warning("This task exits, as the run uses one process; see trainer.devices")
        return None
    with run.acquire_lock(), ExitStack() as stack:
        _reject_existing_run(run, config, allow_resume)  # another run may have started meanwhile
        _record_metadata(run, config, overrides, corpus)
        if parent and not run.config.exists():
            parent.copy_files(run.parent_model)
            summary = parent.summarize(str(settings.init_from))
            run.update_metadata(parent=summary, parent_sources=sorted(parent_sources))
        with _store_config(run, config):
            trackers = stack.enter_context(open_trackers(convert_to_dict(config), run))
            if trainer:
                trainer.loggers = [*trainer.loggers, *trackers]
            cache = train_model(model, trainer, training_config, corpus, run)
        write_predictions(model, corpus, cache, run.read_metadata()["majority_labels"], run)
        write_run_figures(run, model, corpus.split("test"), cache)
        if skip_scoring and not trackers:
            return None
        (result,) = score_runs([run], settings.metrics, **settings.scoring_options)
        write_json(run.metrics, result.report)
        log_scores(trackers, result.report)
    return result


def summarize_corpus(corpus: Corpus) -> dict[str, Any]:
    sizes = {name: len(corpus.split(name)) for name in SPLITS}
    summary = {"description": corpus.description, "fingerprint": corpus.fingerprint(), **sizes}
    if count := sum(item.is_leaked for item in corpus.items):
        warning = f"leakage: {count} held-out items share a recording with another split"
        return summary | {"description": f"{corpus.description}; {warning}", "leaked_items": count}
    return summary


def record_leakage(run: RunDirectory, corpus: Corpus) -> None:
    """Add the leakage of a stored run's corpus to its metadata, where format 1 omitted it."""
    if "leaked_items" in (summary := summarize_corpus(corpus)):
        fingerprint = run.read_metadata()["data"]["fingerprint"]
        run.update_metadata(data=summary | {"fingerprint": fingerprint})


def _load_parent(run: RunDirectory, settings: RunConfig) -> tuple[Parent | None, frozenset[str]]:
    """Return the parent and the sources that it has seen. A run resumes from its own copy."""
    if not settings.init_from:
        return None, frozenset()
    if run.config.exists():
        sources = run.read_metadata().get("parent_sources", ())
        return Parent.load(run.parent_model), frozenset(sources)
    parent = Parent.load(locate_parent(settings.init_from, settings.task.kind == "onomatopoeia"))
    return parent, parent.read_seen_sources()


def _reject_existing_run(run: RunDirectory, config: DictConfig, allow_resume: bool) -> None:
    # A requeued sweep job finds a run with an identical config, and resumes it.
    if run.contains_run() and not (
        allow_resume and (config.resume or OmegaConf.to_container(config) == run.read_config())
    ):
        remedy = f"Choose another output_dir, or continue that run with resume={run.path}"
        raise InputError(f"{run.path} already contains a run. {remedy}")


def _record_metadata(
    run: RunDirectory, config: DictConfig, overrides: Sequence[str], corpus: Corpus
) -> None:
    metadata, environment = run.read_metadata(), collect_environment()
    if not run.config.exists():
        run.update_metadata(overrides=list(overrides), data=summarize_corpus(corpus), **environment)
    elif not metadata:
        raise InputError(f"{run.path} has no run.json, so it cannot resume")
    elif matches_fingerprint(corpus, metadata["data"]["fingerprint"], lambda: load_corpus(config)):
        run.update_metadata(resumed_in=[*metadata.get("resumed_in", []), environment])
        record_leakage(run, corpus)
    else:
        raise InputError(f"the data has changed since {run.path} began, so it cannot resume")


@contextmanager
def _store_config(run: RunDirectory, config: DictConfig) -> Iterator[None]:
    """Write `config.yaml`, and roll it back if training rejects a setting."""
    previous_text = run.config.read_text("utf-8") if run.config.exists() else None
    write_text(run.config, OmegaConf.to_yaml(config))
    try:
        yield
    except InputError:
        if previous_text is not None:
            write_text(run.config, previous_text)
        elif not run.checkpoint.exists():
            run.config.unlink()
        raise
