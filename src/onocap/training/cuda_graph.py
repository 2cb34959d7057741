"""Replaying the whole training step as a CUDA graph.

These models are so small that launching their kernels takes far longer than running them.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import pytorch_lightning as pl
import torch
from pytorch_lightning.callbacks import Checkpoint, EarlyStopping, ProgressBar, Timer
from torch import Tensor
from torch.optim import Adam, AdamW

from onocap.component import Component
from onocap.models.base import NeuralModel
from onocap.registry import REGISTRY, get_registry_name
from onocap.training import schedulers
from onocap.training.batch_loader import Batch
from onocap.training.config import OptimizerFactories
from onocap.training.module import TrainingModule, group_by_learning_rate_scale

MAX_GRAPH_COUNT = 64  # further batch shapes run eagerly
PASSIVE_CALLBACKS = (Checkpoint, EarlyStopping, ProgressBar, Timer)


def can_capture_step(trainer: pl.Trainer, model: NeuralModel) -> bool:
    """Return whether every step runs the same kernels, which a user's code does not guarantee."""
    callbacks = trainer.callbacks  # type: ignore[attr-defined]
    return (
        isinstance(trainer.strategy, pl.strategies.SingleDeviceStrategy)
        and trainer.strategy.root_device.type == "cuda"
        and trainer.precision in ("32-true", "bf16-mixed")
        and trainer.accumulate_grad_batches == 1
        and not trainer._detect_anomaly
        and all(isinstance(callback, PASSIVE_CALLBACKS) for callback in callbacks)
        and all(map(is_capturable, model.modules()))
        and len(group_by_learning_rate_scale(model)) == 1
    )


def can_capture_optimizer(factories: OptimizerFactories) -> bool:
    """A graph reads only the learning rate anew, and other schedulers may change the momentum."""
    optimizer, scheduler = factories
    is_fused_adam = optimizer.func in (Adam, AdamW) and optimizer.keywords.get("fused", False)
    return is_fused_adam and scheduler.func.__module__ == schedulers.__name__


def is_capturable(module: torch.nn.Module) -> bool:
    """A plugin's component must opt in, and does not inherit that from its base class."""
    is_plugin = isinstance(module, Component) and get_registry_name(type(module)) not in REGISTRY
    return not is_plugin or vars(type(module)).get("is_capturable", False)


class GraphedStep:
    """Calls `step` eagerly on the first batch of each shape, and replays it on the others."""

    def __init__(self, step: Callable[[Batch], Tensor]) -> None:
        self.step = step
        self.stream, self.pool = torch.cuda.Stream(), torch.cuda.graph_pool_handle()
        self.warm_shapes: set[Any] = set()
        self.graphs: dict[Any, tuple[torch.cuda.CUDAGraph, Batch, Tensor]] = {}

    def __call__(self, batch: Batch) -> Tensor:
        """Return the loss, which is valid until the next call."""
        shapes = tuple(tensor.shape for tensor in _get_tensors(batch))
        if shapes in self.graphs:
            torch._foreach_copy_(_get_tensors(self.graphs[shapes][1]), _get_tensors(batch))
        elif shapes in self.warm_shapes and len(self.graphs) < MAX_GRAPH_COUNT:
            self.graphs[shapes] = self._capture(batch)
        else:
            self.warm_shapes.add(shapes)
            return self._warm_up(batch)
        graph, _, loss = self.graphs[shapes]
        graph.replay()
        return loss

    def _warm_up(self, batch: Batch) -> Tensor:
        """Run on the capture stream, so that lazy initialization precedes the capture."""
        self.stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self.stream):
            loss = self.step(batch)
        torch.cuda.current_stream().wait_stream(self.stream)
        return loss

    def _capture(self, batch: Batch) -> tuple[torch.cuda.CUDAGraph, Batch, Tensor]:
        features, targets, *mask = (tensor.clone() for tensor in _get_tensors(batch))
        static = Batch(
            replace(batch.clips, features=features, mask=next(iter(mask), None)), targets
        )
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, self.pool, self.stream, capture_error_mode="thread_local"):
            loss = self.step(static)
        return graph, static, loss


class GraphedTrainingModule(TrainingModule):
    """`training_step` also runs the backward pass and the optimizer, so Lightning's are skipped."""

    def on_fit_start(self) -> None:
        self.learning_rate = torch.zeros((), device=self.device)
        self.compute_loss = self.model.compute_loss
        if self.config.compile:
            self.compute_loss = torch.compile(self.model.compute_loss, dynamic=False)
        self.graphed_steps = {
            "train": GraphedStep(self._optimize),
            "validation": GraphedStep(self._evaluate),
        }

    def on_fit_end(self) -> None:
        del self.graphed_steps  # releases the graphs' memory

    def training_step(self, batch: Batch, index: int) -> Tensor:
        self.learning_rate.fill_(self.trainer.optimizers[0].param_groups[0]["lr"])
        return self._run_step("train", batch)

    def validation_step(self, batch: Batch, index: int) -> None:
        self._run_step("validation", batch)

    def optimizer_zero_grad(self, *args: Any, **kwargs: Any) -> None:
        pass

    def backward(self, *args: Any, **kwargs: Any) -> None:
        pass

    def optimizer_step(self, epoch: int, index: int, optimizer: Any, closure: Any = None) -> None:
        closure()

    def _run_step(self, split: str, batch: Batch) -> Tensor:
        graphed = self.graphed_steps[split]
        step = graphed if self.model.supports_cuda_graph(*batch) else graphed.step
        return self.accumulate_loss(split, step(batch), batch)

    def _enter_autocast(self) -> torch.autocast:
        is_mixed = self.trainer.precision == "bf16-mixed"
        # Cached casts of the weights would be stale in a graph.
        return torch.autocast("cuda", torch.bfloat16, enabled=is_mixed, cache_enabled=False)

    def _evaluate(self, batch: Batch) -> Tensor:
        with self._enter_autocast():
            return self.model.compute_loss(*batch)

    @torch.autocast("cuda", enabled=False)
    def _optimize(self, batch: Batch) -> Tensor:
        (optimizer,) = self.trainer.optimizers
        optimizer.zero_grad()
        with self._enter_autocast():
            loss = self.compute_loss(*batch)
        loss.backward()
        clipping = self.trainer.gradient_clip_val, self.trainer.gradient_clip_algorithm
        self.configure_gradient_clipping(optimizer, *clipping)
        # The scheduler and the checkpoints keep a float, while a graph must read a tensor.
        (group,) = optimizer.param_groups
        original = dict(group)
        group.update(lr=self.learning_rate, capturable=torch.cuda.is_current_stream_capturing())
        try:
            optimizer.step()
        finally:
            group.update(original)
        return loss.detach()


def _get_tensors(batch: Batch) -> list[Tensor]:
    mask = batch.clips.valid()
    return [batch.clips.features, batch.targets, *([] if mask is None else [mask])]
