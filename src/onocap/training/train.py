"""From a corpus to a stored model."""

__lazy_modules__ = ["onocap.training.fit", "onocap.training.trainer"]  # they import Lightning

import logging
import time
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import torch

from onocap.data.items import SPLITS, Corpus, Item
from onocap.device import get_default_device
from onocap.errors import InputError
from onocap.features.cache import FeatureCache
from onocap.models.base import AudioToTextModel, NeuralModel, NonGradientModel
from onocap.models.files import save_model
from onocap.runs.directory import RunDirectory
from onocap.text.targets import Target
from onocap.training.batch_loader import Example
from onocap.training.config import TrainingConfig
from onocap.training.distributed import is_main_process
from onocap.training.fine_tuning import freeze_encoder
from onocap.training.fit import fit_model
from onocap.training.trainer import build_trainer

if TYPE_CHECKING:
    from pytorch_lightning import Trainer

log = logging.getLogger(__name__)

UNSUPPORTED_TARGET_MESSAGES = {
    "too_long": "are too long for the model or for their clips",
    "unparsed": "state no change that the caption parser recognizes",
}

LabelledItems = list[tuple[Item, list[Target]]]


def build_model(config: TrainingConfig, corpus: Corpus) -> AudioToTextModel:
    """Return the initial model, whose vocabulary comes from the parent and the training split."""
    targets = {target for item in corpus.split("train") for target in item.get_targets()}
    vocabulary = config.model_class.build_vocabulary(targets)
    if config.parent and type(config.parent.model) is config.model_class:
        vocabulary = config.parent.extend_vocabulary(vocabulary)
    torch.manual_seed(config.seed)
    model = config.build_model(target_names=list(config.target_names), **vocabulary)
    if config.parent:
        config.parent.initialize_model(model)
    if config.freeze_encoder:
        freeze_encoder(model)
    return model


def extract_features(items: Sequence[Item], model: AudioToTextModel) -> FeatureCache:
    clips = (clip for item in items for clip in item.clips)
    return FeatureCache(clips, model.frontend.to(get_default_device()))


def prepare_trainer(
    model: AudioToTextModel, config: TrainingConfig, corpus: Corpus, run: RunDirectory
) -> "Trainer | None":
    """Call this before anything is computed or written, so that a bad argument fails at once."""
    if not isinstance(model, NeuralModel):
        return None
    if config.optimization is None:
        raise InputError("a neural model's config needs a schedule")
    if config.optimization.spec_augment.is_enabled and not model.frontend.is_spectrogram:
        name = model.frontend.get_config()["component"]
        raise InputError(
            f"schedule.spec_augment needs log-mel features, and this model reads {name}"
        )
    return build_trainer(config, config.optimization, run, len(corpus.split("train")))


def train_model(
    model: AudioToTextModel,
    trainer: "Trainer | None",
    config: TrainingConfig,
    corpus: Corpus,
    run: RunDirectory,
) -> FeatureCache:
    """Train `model`, store it with its metadata, and return the corpus's features."""
    sizes = ", ".join(f"{len(corpus.split(name))} {name}" for name in SPLITS)
    log.info("Data: %s (%s)", corpus.description, sizes)
    cache = extract_features(corpus.items, model)
    train, validation, counts = _filter_unsupported_targets(corpus, model, cache)
    if not (config.parent and type(config.parent.model) is type(model)):
        model.fit_normalization(
            cache.get_features(clip for item in corpus.split("train") for clip in item.clips)
        )
    start_time = time.perf_counter()
    if isinstance(model, NeuralModel) and trainer:
        train_examples, validation_examples = (
            [Example(item.clips, model.encode_targets(targets)) for item, targets in split]
            for split in (train, validation)
        )
        metadata = fit_model(
            trainer, model, config, cache, train_examples, validation_examples, run
        )
    else:
        assert isinstance(model, NonGradientModel)
        (name,) = model.target_names
        metadata = model.fit_parameters(
            [(cache.get_features(i.clips)[0], [t.text for t in targets]) for i, targets in train],
            [(cache.get_features(i.clips)[0], i.references[name]) for i, _ in validation],
        )
    if is_main_process():
        history = metadata.pop("history", [])
        metadata |= {
            "parameters": sum(parameter.numel() for parameter in model.parameters()),
            "training_seconds": round(time.perf_counter() - start_time, 2),
            "seed": config.seed,
            **counts,
            **model.get_provenance(),
        }
        trained_on, provenance = corpus.description, {}
        if parent := config.parent:
            trained_on += f"; fine-tuned from a model trained on {parent.trained_on}"
            provenance = parent.provenance
            metadata = provenance | metadata | {"parent": run.read_metadata()["parent"]}
        run.delete_results()
        save_model(model, run.model, trained_on, **provenance)
        # Written last, so that an interrupted run cannot attribute it to an earlier model.
        run.update_metadata(run=metadata, history=history, **_summarize_training_split(corpus))
    return cache


def _filter_unsupported_targets(
    corpus: Corpus, model: AudioToTextModel, cache: FeatureCache
) -> tuple[LabelledItems, LabelledItems, dict[str, int]]:
    """Return the train and validation items with their supported targets, and skip counts."""
    splits: dict[str, LabelledItems] = {"train": [], "validation": []}
    skipped_ids, truncated_count = [], 0
    for name, labelled_items in splits.items():
        for item in corpus.split(name):
            length, targets = len(cache.get_features(item.clips)[0]), item.get_targets()
            frame_count = min(length, model.max_frames or length)
            truncated_count += frame_count < length
            supported = [target for target in targets if model.supports_target(target, frame_count)]
            skipped_ids += [item.id] * (len(targets) - len(supported))
            if supported:
                labelled_items.append((item, supported))
    message = UNSUPPORTED_TARGET_MESSAGES[model.unsupported_target_reason]
    if skipped_ids:
        ids = ", ".join(list(dict.fromkeys(skipped_ids))[:10])
        log.warning("%d targets %s, and are skipped: %s", len(skipped_ids), message, ids)
    if truncated_count:
        log.warning(
            "%d training clips are truncated to %s frames", truncated_count, model.max_frames
        )
    if not splits["train"]:
        raise InputError(f"all training targets {message}")
    counts = {f"{reason}_targets": 0 for reason in UNSUPPORTED_TARGET_MESSAGES}
    counts[f"{model.unsupported_target_reason}_targets"] = len(skipped_ids)
    return splits["train"], splits["validation"], counts | {"cut_clips": truncated_count}


def _summarize_training_split(corpus: Corpus) -> dict[str, Any]:
    """Return what later evaluations need: the constant control's labels, and the sources."""
    items = corpus.split("train")
    counts = Counter(target[:2] for item in items for target in item.get_targets())
    majority_labels: dict[str, str] = {}
    for (name, text), _ in counts.most_common():
        majority_labels.setdefault(name, text)
    return {
        "majority_labels": majority_labels,
        "training_sources": sorted(corpus.get_sources("train")),
        "validation_sources": sorted(corpus.get_sources("validation")),
    }
