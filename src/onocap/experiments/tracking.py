"""Experiment trackers, such as W&B and MLflow: one tracker run per job, with config and scores.

Every logger is a tracker, except those that only write loss curves into the run directory.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from typing import TYPE_CHECKING, Any

from filelock import FileLock

from onocap.errors import InputError
from onocap.experiments.instantiation import instantiate
from onocap.registry import LOCAL_LOGGERS
from onocap.runs.directory import RunDirectory
from onocap.storage import get_cache_directory

if TYPE_CHECKING:
    from pytorch_lightning.loggers import Logger

# The constructor arguments for the id and the display name of a tracker run.
_ARGUMENT_NAMES = {"wandb_logger": ("id", "name"), "mlflow_logger": ("run_id", "run_name")}


@contextmanager
def open_trackers(config: Mapping[str, Any], run: RunDirectory) -> Iterator[list["Logger"]]:
    """Start a run in each tracker of `config`, and end it as succeeded or failed."""
    # A logger's own settings are omitted, because a URI can contain credentials.
    parameters = {key: value for key, value in config.items() if key != "logger"}
    # A requeued job continues its tracker runs. `resume=` starts new ones: it can change the
    # config, which MLflow forbids within a run.
    previous_ids = {} if config.get("resume") else run.read_metadata().get("tracker_ids", {})
    with ExitStack() as stack:
        trackers = {
            name: stack.enter_context(_open_tracker(name, node, run, previous_ids.get(name)))
            for name, node in (config.get("logger") or {}).items()
            if node["_target_"] not in LOCAL_LOGGERS
        }
        if trackers:
            run.update_metadata(tracker_ids={name: t.version for name, t in trackers.items()})
        for tracker in trackers.values():
            tracker.log_hyperparams(parameters)
        yield list(trackers.values())


def log_scores(trackers: Sequence["Logger"], report: Mapping[str, Any]) -> None:
    """Log the content of `metrics.json`, as in `test/cider` and `constant/cider`."""
    sets = {"test": report["test"], "validation": report["validation"], **report["controls"]}
    scores = {f"{name}/{key}": score for name in sets for key, score in sets[name].items()}
    for tracker in trackers:
        tracker.log_metrics(scores, step=report["run"].get("steps", 0))


@contextmanager
def _open_tracker(
    name: str, node: dict[str, Any], run: RunDirectory, run_id: str | None
) -> Iterator["Logger"]:
    target, directory = node["_target_"], run.path.absolute()
    if target in _ARGUMENT_NAMES:
        run_name = "/".join(directory.parts[-2 if directory.name.isdigit() else -1 :])
        node = dict(zip(_ARGUMENT_NAMES[target], (run_id, run_name), strict=True)) | node
    # Parallel jobs would race to create MLflow's database and experiment.
    lock = FileLock(get_cache_directory("locks") / "mlflow.lock")
    with lock if target == "mlflow_logger" else nullcontext():
        tracker = instantiate(f"logger.{name}", node)
        try:
            experiment = getattr(tracker, "experiment", None)  # the first access starts the run
        except Exception as error:  # each client has its own types for settings and connections
            raise InputError(f"logger.{name}: cannot start a run: {error}") from error
    has_succeeded = False
    try:
        yield tracker
        has_succeeded = True
    finally:
        tracker.finalize("success" if has_succeeded else "failed")
        if target == "wandb_logger" and experiment:  # Lightning leaves it open for the next job
            experiment.finish(exit_code=int(not has_succeeded))
