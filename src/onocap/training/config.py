"""The typed settings of a training run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field
from torch.optim import AdamW, Optimizer
from torch.optim.lr_scheduler import LRScheduler

from onocap.config_validation import Fraction, NonNegative, Size
from onocap.models.base import AudioToTextModel
from onocap.training.fine_tuning import Parent
from onocap.training.schedulers import build_linear_scheduler
from onocap.training.spec_augment import SpecAugment


class OptimizationConfig(BaseModel):
    """The `schedule.*` settings, which `configs/schedule/adam.yaml` documents."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)

    batch_size: Size
    learning_rate: NonNegative
    steps: Size
    warmup_ratio: Fraction = Field(0.0, alias="warmup")
    decay: bool = False
    weight_decay: NonNegative = 0.0
    random_time_shift: bool = Field(False, alias="rotate_clips")
    spec_augment: SpecAugment = SpecAugment()
    checkpoint_selection: Literal["best", "last"] = Field("best", alias="keep")
    patience: int | None = None
    cuda_graph: bool = False
    compile: bool = False


class OptimizerFactories(NamedTuple):
    optimizer: partial[Optimizer]  # takes the parameters
    scheduler: partial[LRScheduler]  # takes the optimizer; may take `total_steps`, `warmup_steps`


@dataclass(frozen=True)
class TrainingConfig:
    model_class: type[AudioToTextModel]
    build_model: Callable[..., AudioToTextModel]  # takes `target_names` and the vocabulary
    target_names: Sequence[str]
    optimization: OptimizationConfig | None  # None for a `NonGradientModel`
    seed: int = 0
    trainer: dict[str, Any] = field(default_factory=dict)  # arguments of Lightning's Trainer
    build_loggers: Callable[[], list[Any]] = list
    parent: Parent | None = None
    freeze_encoder: bool = False
    optimizer: partial[Optimizer] | None = None
    scheduler: partial[LRScheduler] | None = None

    def get_optimizer_factories(self) -> OptimizerFactories:
        """A config without these groups, as in format 1, gets AdamW and the linear scheduler."""
        schedule = self.optimization
        assert schedule
        optimizer: Any = self.optimizer or partial(
            AdamW, lr=schedule.learning_rate, weight_decay=schedule.weight_decay, fused=True
        )
        scheduler: Any = self.scheduler or partial(build_linear_scheduler, decay=schedule.decay)
        return OptimizerFactories(optimizer, scheduler)
