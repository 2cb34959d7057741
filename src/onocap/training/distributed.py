"""This process's rank among the processes of one run."""

import os

from lightning_fabric.plugins.environments import LightningEnvironment, TorchElasticEnvironment
from lightning_fabric.utilities import rank_zero_only


def is_launched_externally() -> bool:
    """Return whether srun or torchrun has already started all of the run's processes."""
    # sbatch also sets Slurm's variables, but only srun starts one process per task.
    is_srun = "SLURM_STEP_ID" in os.environ and int(os.environ.get("SLURM_NTASKS", 1)) > 1
    return is_srun or TorchElasticEnvironment.detect()


def infer_slurm_tasks_per_node() -> None:
    """Lightning rejects `srun --ntasks=N`, although on one node it means `--ntasks-per-node=N`."""
    if os.environ.get("SLURM_NNODES") == "1" and "SLURM_NTASKS" in os.environ:
        os.environ.setdefault("SLURM_NTASKS_PER_NODE", os.environ["SLURM_NTASKS"])


def is_main_process() -> bool:
    """Only the main process writes the run directory, predicts and scores."""
    if is_launched_externally():
        return rank_zero_only.rank == 0  # type: ignore[attr-defined]
    return LightningEnvironment().node_rank() == 0
