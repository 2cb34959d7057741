"""Lightning's Trainer, with onocap's defaults for duration, hardware and callbacks."""

import logging
import multiprocessing
import signal
import sys
import warnings
from collections.abc import Iterator
from typing import Any

import pytorch_lightning as pl
from pytorch_lightning.callbacks import EarlyStopping, TQDMProgressBar
from pytorch_lightning.plugins.environments import ClusterEnvironment, LightningEnvironment
from pytorch_lightning.utilities.exceptions import MisconfigurationException
from pytorch_lightning.utilities.warnings import PossibleUserWarning

from onocap.device import get_default_device, supports_bfloat16
from onocap.errors import InputError
from onocap.runs.directory import RunDirectory
from onocap.training.checkpoints import AtomicCheckpointIO, LastEpochCheckpoint
from onocap.training.config import OptimizationConfig, TrainingConfig
from onocap.training.distributed import (
    infer_slurm_tasks_per_node,
    is_launched_externally,
    is_main_process,
)

MAX_AUTOMATIC_EPOCHS = 200


class LauncherSigtermHandler(pl.Callback):
    """Restores a SIGTERM handler that preceded Lightning's, which would stop training.

    Slurm pre-empts with SIGCONT and SIGTERM. submitit's handler ignores both, so that the job is
    still alive when SIGUSR2 tells it to requeue itself.
    """

    handler: Any = None

    def setup(self, trainer: pl.Trainer, pl_module: pl.LightningModule, stage: str) -> None:
        self.handler = signal.getsignal(signal.SIGTERM)

    def on_train_start(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        if callable(self.handler) and signal.getsignal(signal.SIGTERM) != self.handler:
            signal.signal(signal.SIGTERM, self.handler)
        self.handler = None  # it may not be picklable


def build_trainer(
    config: TrainingConfig, optimization: OptimizationConfig, run: RunDirectory, item_count: int
) -> pl.Trainer:
    for name in "pytorch_lightning", "lightning_fabric":
        logging.getLogger(name).setLevel(logging.WARNING)
    warnings.filterwarnings("ignore", category=PossibleUserWarning)
    warnings.filterwarnings("ignore", "Checkpoint directory .* exists|The dirpath has|.*LeafSpec")
    options: dict[str, Any] = {
        "accelerator": "auto",
        "devices": 1,
        "precision": "auto",
        "default_root_dir": run.path,
        "logger": (is_main_process() and config.build_loggers()) or False,
        "enable_progress_bar": sys.stdout.isatty(),
        "enable_model_summary": False,
        "num_sanity_val_steps": 0,
        "use_distributed_sampler": False,  # BatchLoader shards the data
        **{name: value for name, value in config.trainer.items() if value is not None},
    }
    if "max_epochs" not in options and options.get("max_steps", -1) < 0:
        epochs = round(optimization.steps / -(-item_count // optimization.batch_size))
        options["max_epochs"] = min(max(epochs, 1), MAX_AUTOMATIC_EPOCHS)
    if not all(isinstance(options.get(name, []), list) for name in ("plugins", "callbacks")):
        raise InputError("trainer.callbacks and trainer.plugins are lists: [{_target_:a.Class}]")
    options["plugins"] = [AtomicCheckpointIO(), *options.get("plugins", [])]
    callbacks = _build_callbacks(options, optimization, run)
    options["callbacks"] = [*callbacks, *options.get("callbacks", [])]
    _resolve_hardware_options(options)
    _resolve_process_options(options)
    try:
        return pl.Trainer(**options)
    except (MisconfigurationException, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"trainer: {error}") from None


def _resolve_hardware_options(options: dict[str, Any]) -> None:
    if options["accelerator"] == "auto":  # Lightning might select MPS, which has no CTC loss
        options["accelerator"] = get_default_device().type
    if options["precision"] == "auto":
        is_native = supports_bfloat16(options["accelerator"])
        options["precision"] = "bf16-mixed" if is_native else "32-true"
    elif options["precision"] in ("16-true", "bf16-true"):
        raise InputError("trainer.precision: choose from auto, 32-true, bf16-mixed, 16-mixed")


def _resolve_process_options(options: dict[str, Any]) -> None:
    if options["devices"] != 1 and options.get("strategy", "auto") in ("auto", "ddp"):
        # Plain "ddp" starts processes by rerunning the command, which would rerun a whole sweep.
        options["strategy"] = "ddp" if is_launched_externally() else "ddp_spawn"
    is_spawned = options.get("strategy") == "ddp_spawn"
    is_single_process = options["devices"] == options.get("num_nodes", 1) == 1
    if is_launched_externally() and not (is_spawned or is_single_process):
        infer_slurm_tasks_per_node()
    elif not any(isinstance(plugin, ClusterEnvironment) for plugin in options["plugins"]):
        options["plugins"].append(LightningEnvironment())  # ignores a Slurm allocation's tasks
    if is_spawned:
        multiprocessing.set_start_method("spawn", force=True)  # a child cannot use joblib's "loky"


def _build_callbacks(
    options: dict[str, Any], optimization: OptimizationConfig, run: RunDirectory
) -> Iterator[pl.Callback]:
    yield LauncherSigtermHandler()
    if options["enable_progress_bar"]:
        yield TQDMProgressBar(refresh_rate=10)
    if options.get("enable_checkpointing", True):
        yield LastEpochCheckpoint(run.checkpoint)
    if optimization.patience is not None:
        yield EarlyStopping(
            "validation_loss", patience=optimization.patience, check_on_train_epoch_end=False
        )
