"""Gradient descent with Lightning."""

import signal
import sys
from collections.abc import Sequence
from typing import Any

import pytorch_lightning as pl
import torch
from pytorch_lightning.utilities.exceptions import MisconfigurationException, SIGTERMException

from onocap.errors import InputError
from onocap.features.cache import FeatureCache
from onocap.models.base import NeuralModel
from onocap.runs.directory import RunDirectory
from onocap.training.batch_loader import BatchLoader, Example
from onocap.training.config import TrainingConfig
from onocap.training.cuda_graph import (
    GraphedTrainingModule,
    can_capture_optimizer,
    can_capture_step,
)
from onocap.training.module import TrainingModule


def fit_model(
    trainer: pl.Trainer,
    model: NeuralModel,
    config: TrainingConfig,
    cache: FeatureCache,
    train: Sequence[Example],
    validation: Sequence[Example],
    run: RunDirectory,
) -> dict[str, Any]:
    """Train, from the run's checkpoint if there is one, and return run metadata.

    `model` ends with the weights of the selected epoch.
    """
    optimization = config.optimization
    assert optimization
    if optimization.patience is not None and not validation:
        raise InputError("schedule.patience needs validation data")
    if optimization.compile and not optimization.cuda_graph:
        raise InputError("schedule.compile=true needs schedule.cuda_graph=true")
    if not validation:
        trainer.limit_val_batches = 0
    common = cache, optimization.batch_size, model.max_frames
    train_loader = BatchLoader(train, *common, config.seed, optimization.random_time_shift)
    if optimization.spec_augment.is_enabled:
        train_loader.spec_augment, train_loader.fill_values = optimization.spec_augment, model.mean
    factories = config.get_optimizer_factories()
    is_graphed = (
        optimization.cuda_graph
        and can_capture_step(trainer, model)
        and can_capture_optimizer(factories)
    )
    module = (GraphedTrainingModule if is_graphed else TrainingModule)(
        model,
        optimization,
        factories,
        train_loader,
        BatchLoader(validation, *common) if validation else None,
    )
    frontend = model.frontend
    del model.frontend  # it is frozen, and CNN14 would add 320 MB to every checkpoint
    try:
        checkpoint = run.checkpoint if run.checkpoint.exists() else None
        trainer.fit(module, ckpt_path=checkpoint, weights_only=True)
        module.validate_final_weights()
        if "weights" in module.best:
            model.load_state_dict(module.best["weights"])
    except SIGTERMException:
        sys.exit(128 + signal.SIGTERM)  # Lightning's exit status would be 0
    except torch.OutOfMemoryError:
        raise InputError("out of memory: lower schedule.batch_size, or use shorter clips") from None
    except (MisconfigurationException, ValueError) as error:
        raise InputError(f"training stopped: {error}") from error
    finally:
        model.frontend = frontend
    last = module.history[-1] if module.history else {"epoch": 0, "step": 0}
    selected_epoch = module.best.get("epoch", last["epoch"])
    selected = next((entry for entry in module.history if entry["epoch"] == selected_epoch), {})
    return {
        "steps": last["step"],
        "epochs": last["epoch"],
        "selected_epoch": selected_epoch,
        "validation_loss": selected.get("validation_loss"),
        "precision": trainer.precision,
        "world_size": trainer.world_size,
        "history": module.history,
    }
