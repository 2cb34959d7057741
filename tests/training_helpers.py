"""In-memory training data, and `fit_model` on it."""

from itertools import accumulate
from types import SimpleNamespace

import numpy as np
from model_helpers import make_features

from onocap.runs.directory import RunDirectory
from onocap.text.targets import Target
from onocap.training.batch_loader import Example
from onocap.training.config import OptimizationConfig, TrainingConfig
from onocap.training.fit import fit_model
from onocap.training.trainer import build_trainer


def make_dataset(features, targets):
    """Return a stand-in for a `FeatureCache` of `features`, and the examples that index it."""
    clips = [clip for item in features for clip in item]
    ends = accumulate(map(len, clips))
    spans = {id(clip): [end - len(clip), end] for clip, end in zip(clips, ends, strict=True)}
    examples = [
        Example([SimpleNamespace(key=id(clip)) for clip in item], rows)
        for item, rows in zip(features, targets, strict=True)
    ]
    return SimpleNamespace(frames=np.concatenate(clips).astype("f2"), spans=spans), examples


def fit(model, directory, lengths, labels, schedule=(), groups=(), **trainer_options):
    """Train and validate `model` on random features, and return the run metadata."""
    targets = [
        model.encode_targets([Target(name, text) for name in item for text in item[name]])
        for item in labels
    ]
    cache, examples = make_dataset(make_features(lengths, model.frontend.size), targets)
    defaults = {"batch_size": 2, "learning_rate": 0.01, "steps": 10, "keep": "last"}
    optimization = OptimizationConfig(**defaults | dict(schedule))
    options = {"accelerator": "cpu", "precision": "32-true"} | trainer_options
    config = TrainingConfig(
        type(model), None, model.target_names, optimization, trainer=options, **dict(groups)
    )
    run = RunDirectory(directory)
    trainer = build_trainer(config, optimization, run, len(examples))
    return fit_model(trainer, model, config, cache, examples, examples, run)
