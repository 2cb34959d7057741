"""The Lightning module that trains any `NeuralModel`."""

import inspect
import logging
import math
from typing import Any

import numpy as np
import pytorch_lightning as pl
import torch
from torch import Tensor

from onocap.device import configure_allocator
from onocap.errors import InputError, configure_logging
from onocap.models.base import NeuralModel
from onocap.models.migrations import migrate_state_dict
from onocap.training.batch_loader import Batch, BatchLoader, load_frames
from onocap.training.config import OptimizationConfig, OptimizerFactories

log = logging.getLogger(__name__)

CHECKPOINT_VERSION = 2


class TrainingModule(pl.LightningModule):
    """Its state includes the loss history and the best weights.

    One atomically replaced checkpoint therefore resumes a run, even from a moved directory.
    Lightning's `ModelCheckpoint(monitor=...)` would keep a second file, by its absolute path.
    """

    def __init__(
        self,
        model: NeuralModel,
        config: OptimizationConfig,
        factories: OptimizerFactories,
        train_loader: BatchLoader,
        validation_loader: BatchLoader | None,
    ) -> None:
        super().__init__()
        self.model, self.config, self.factories = model, config, factories
        self.train_loader, self.validation_loader = train_loader, validation_loader
        self.history: list[dict[str, float]] = []
        self.best: dict[str, Any] = {"loss": math.inf}
        self.loss_sums: dict[str, tuple[Tensor, int]] = {}  # by split, with the example count
        self.epoch_losses: dict[str, float] = {}

    def get_extra_state(self) -> dict[str, Any]:
        return {"history": self.history, "best": self.best}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self.history, self.best = state["history"], state["best"]

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["format_version"] = CHECKPOINT_VERSION

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        if "format_version" not in checkpoint:
            state = checkpoint["state_dict"] = migrate_state_dict(self, checkpoint["state_dict"])
            if "weights" in (best := state["_extra_state"]["best"]):
                best["weights"] = migrate_state_dict(self.model, best["weights"])
            for group in checkpoint["optimizer_states"][0]["param_groups"]:
                group["fused"] = True

    def setup(self, stage: str) -> None:
        configure_allocator()
        if self.trainer.world_size > 1:
            configure_logging()
        device = self.trainer.strategy.root_device
        frames = load_frames(self.train_loader.cache, device)
        for loader in filter(None, [self.train_loader, self.validation_loader]):
            loader.device, loader.frames = device, frames
        # Only training is sharded: each process validates on everything, so the loss is exact.
        self.train_loader.rank = self.global_rank
        self.train_loader.world_size = self.trainer.world_size

    def train_dataloader(self) -> BatchLoader:
        return self.train_loader

    def val_dataloader(self) -> Any:
        return self.validation_loader or []

    def transfer_batch_to_device(self, batch: Batch, device: torch.device, index: int) -> Batch:
        return batch  # the loader builds it on the device

    def configure_optimizers(self) -> Any:
        groups = group_by_learning_rate_scale(self.model)
        optimizer = self.factories.optimizer([{"params": group} for group in groups.values()])
        for scale, group in zip(groups, optimizer.param_groups, strict=True):
            group["lr"] *= scale
        steps = self.trainer.estimated_stepping_batches  # not positive or infinite under max_time
        is_finite = 0 < steps < math.inf
        warmup_steps = self.config.warmup_ratio * (steps if is_finite else self.config.steps)
        counts = {
            "total_steps": steps if is_finite else math.inf,
            "warmup_steps": max(warmup_steps, 1),
        }
        names = inspect.signature(self.factories.scheduler).parameters.keys() & counts
        scheduler = self.factories.scheduler(optimizer, **{name: counts[name] for name in names})
        return [optimizer], [{"scheduler": scheduler, "interval": "step"}]

    def configure_gradient_clipping(
        self,
        optimizer: torch.optim.Optimizer,
        gradient_clip_val: float | None = None,
        gradient_clip_algorithm: str | None = None,
    ) -> None:
        """Lightning neither unscales nor clips the gradients of a fused optimizer."""
        if not gradient_clip_val:
            return
        scaler = getattr(self.trainer.precision_plugin, "scaler", None)
        if scaler and optimizer.defaults.get("fused"):
            scaler.unscale_(optimizer)
        by_value = gradient_clip_algorithm == "value"
        clip = torch.nn.utils.clip_grad_value_ if by_value else torch.nn.utils.clip_grad_norm_
        clip(self.parameters(), gradient_clip_val)

    def on_train_epoch_start(self) -> None:
        self.train_loader.epoch = self.current_epoch
        # A seed per epoch makes a resumed run draw the same dropout masks as an uninterrupted one.
        entropy = [self.train_loader.seed or 0, self.current_epoch, self.global_rank]
        torch.manual_seed(int(np.random.SeedSequence(entropy).generate_state(1)[0]))

    def training_step(self, batch: Batch, index: int) -> Tensor:
        return self.accumulate_loss("train", self.model.compute_loss(*batch), batch)

    def validation_step(self, batch: Batch, index: int) -> None:
        self.accumulate_loss("validation", self.model.compute_loss(*batch), batch)

    def accumulate_loss(self, split: str, loss: Tensor, batch: Batch) -> Tensor:
        """Add to a sum on the device. `self.log` would do so too, at a cost in every step."""
        if not self.trainer.sanity_checking:
            total, count = self.loss_sums.get(split) or (torch.zeros_like(loss.float()), 0)
            size = len(batch.targets)
            self.loss_sums[split] = total.add_(loss.detach(), alpha=size), count + size
        return loss

    def on_validation_epoch_end(self) -> None:
        self._log_mean_loss("validation")

    def on_train_epoch_end(self) -> None:
        self._log_mean_loss("train")
        losses, self.epoch_losses = dict(sorted(self.epoch_losses.items())), {}
        self.history.append({"epoch": self.current_epoch + 1, "step": self.global_step, **losses})
        summary = ", ".join(f"{key.replace('_', ' ')} {loss:.4f}" for key, loss in losses.items())
        if self.trainer.is_global_zero:
            log.info("Epoch %d of %s: %s", self.current_epoch + 1, self.trainer.max_epochs, summary)
        self._update_best_weights()

    @torch.no_grad()
    def validate_final_weights(self) -> None:
        """Make the steps after the last validation eligible for checkpoint selection."""
        loader = self.validation_loader
        if loader and self.history and "validation_loss" not in self.history[-1]:
            self.to(loader.device).eval()
            total = sum(self.model.compute_loss(*batch) * len(batch.targets) for batch in loader)
            self.history[-1]["validation_loss"] = float(total) / len(loader.examples)
            self._update_best_weights()

    def _update_best_weights(self) -> None:
        loss = self.history[-1].get("validation_loss", math.inf)
        if self.config.checkpoint_selection == "best" and loss < self.best["loss"]:
            weights = {name: tensor.clone() for name, tensor in self.model.state_dict().items()}
            self.best = {"loss": loss, "epoch": self.history[-1]["epoch"], "weights": weights}

    def _log_mean_loss(self, split: str) -> None:
        if split not in self.loss_sums:
            return
        total, count = self.loss_sums.pop(split)
        if not math.isfinite(mean := float(total) / count):
            raise InputError(f"the {split} loss is not finite: lower schedule.learning_rate")
        self.epoch_losses[f"{split}_loss"] = mean
        self.log(f"{split}_loss", mean, prog_bar=True, sync_dist=True)


def group_by_learning_rate_scale(model: NeuralModel) -> dict[float, list[Tensor]]:
    """Group the trainable parameters by the `learning_rate_scale` of a module that has them."""
    scaled_modules: list[Any] = [m for m in model.modules() if hasattr(m, "learning_rate_scale")]
    scales = {
        p: module.learning_rate_scale for module in scaled_modules for p in module.parameters()
    }
    groups: dict[float, list[Tensor]] = {}
    for parameter in model.parameters():
        if parameter.requires_grad:
            groups.setdefault(scales.get(parameter, 1), []).append(parameter)
    return groups
