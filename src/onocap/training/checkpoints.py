"""Writing and reading a run's `last.ckpt`."""

import io
import time
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import pytorch_lightning as pl
import torch
from pytorch_lightning.callbacks import ModelCheckpoint
from pytorch_lightning.plugins import TorchCheckpointIO

from onocap.errors import InputError
from onocap.storage import write_atomically

MIN_CUDA_INTERVAL_SECONDS = 30


class AtomicCheckpointIO(TorchCheckpointIO):
    """Lightning's writer uses the temporary directory, which may be on another file system."""

    def save_checkpoint(self, checkpoint: Any, path: Any, storage_options: Any = None) -> None:
        torch.save(checkpoint, content := io.BytesIO())  # on a full disk, torch hides the cause
        with write_atomically(Path(path)) as temporary_path:
            temporary_path.write_bytes(content.getbuffer())

    def load_checkpoint(self, path: Any, *args: Any, **kwargs: Any) -> dict[str, Any]:
        try:
            with ZipFile(path) as archive:
                is_intact = archive.testzip() is None  # torch does not verify the checksums
        except (BadZipFile, EOFError, NotImplementedError):
            is_intact = False
        if not is_intact:
            raise InputError(f"{path} is corrupt; delete it, and resume= restarts from epoch 1")
        return super().load_checkpoint(path, *args, **kwargs)


class LastEpochCheckpoint(ModelCheckpoint):
    """Saves after every epoch, except on one GPU, where that can take longer than the epoch.

    There it saves after the first epoch, the last, and otherwise at a minimum interval.
    """

    def __init__(self, path: Path) -> None:
        super().__init__(
            path.parent, path.stem, save_on_train_epoch_end=True, enable_version_counter=False
        )
        self.next_save_time = 0.0

    @property
    def state_key(self) -> str:
        """Keep the key under which checkpoints of format 1 store this callback's state."""
        return super().state_key.replace(type(self).__qualname__, "ModelCheckpoint")

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Restore nothing: Lightning would delete the untrusted stored `best_model_path`."""

    def on_train_epoch_end(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        is_last = (
            trainer.should_stop
            or trainer.current_epoch + 1 == trainer.max_epochs
            or trainer.global_step == trainer.max_steps
        )
        is_throttled = pl_module.device.type == "cuda" and trainer.world_size == 1
        if is_last or not is_throttled or time.monotonic() >= self.next_save_time:
            super().on_train_epoch_end(trainer, pl_module)
            self.next_save_time = time.monotonic() + MIN_CUDA_INTERVAL_SECONDS
