"""The runs behind a table's cells. A run is reused only if its config, data and code all match."""

import logging
from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path

from omegaconf import DictConfig, OmegaConf

from onocap.data.items import Corpus
from onocap.errors import InputError, configure_logging
from onocap.evaluation.scoring import score_runs
from onocap.experiments.config import load_corpus, parse_run_config, resolve_config
from onocap.experiments.launch import launch_jobs
from onocap.experiments.runs import run_experiment
from onocap.reports.results import Cell, CellKey
from onocap.runs.directory import RunDirectory
from onocap.storage import (
    compute_file_hash,
    compute_hash,
    compute_source_hash,
    write_json,
    write_text,
)

log = logging.getLogger(__name__)


class RunGrid:
    def __init__(self, directory: Path, launcher_overrides: Sequence[str] = ()) -> None:
        self.directory = directory.absolute()
        self.launcher_overrides = launcher_overrides
        self._corpora: dict[str, Corpus] = {}

    def get_corpus(self, config: DictConfig) -> Corpus:
        config = resolve_config(config)
        key = compute_hash(config.data, config.task.target_names)
        if key not in self._corpora:
            self._corpora[key] = load_corpus(config)
        return self._corpora[key]

    def fill_cells(self, configs: Mapping[CellKey, Sequence[DictConfig]]) -> dict[CellKey, Cell]:
        """Train each cell's runs, one per seed, and score them all together."""
        cells = {key: Cell() for key in configs}
        planned_runs, pending_configs = [], {}
        for key, seed_configs in configs.items():
            for config in seed_configs:
                try:
                    run = self._locate_run("_".join(key), config)
                except Exception as error:  # a failure of one cell must not stop the others
                    cells[key].failures.append(_log_failure(" ".join(key), error))
                    continue
                planned_runs.append((key, run))
                if run.get_predictions_path().exists():
                    log.info("Reusing %s", run.path)
                else:
                    pending_configs[run.path] = config
        errors = self._launch_runs(pending_configs) if pending_configs else {}
        for key, run in planned_runs:
            cells[key].failures += [errors[run.path]] if run.path in errors else []
        if trained_runs := [(key, run) for key, run in planned_runs if run.path not in errors]:
            settings = parse_run_config(next(iter(configs.values()))[0])
            runs = [run for _, run in trained_runs]
            results = score_runs(runs, settings.metrics, **settings.scoring_options)
            for (key, run), result in zip(trained_runs, results, strict=True):
                write_json(run.metrics, result.report)
                cells[key].runs.append(result)
                missing = result.report["missing"]
                cells[key].failures += [f"no {name}: {reason}" for name, reason in missing.items()]
        return cells

    def _locate_run(self, name: str, config: DictConfig) -> RunDirectory:
        settings = resolve_config(config)
        for key in ("output_dir", "logger", "metrics", "scoring"):  # they do not affect the model
            settings.pop(key, None)
        weights_path = Path(OmegaConf.select(settings, "encoder.weights", default=""))
        fingerprint = self.get_corpus(config).fingerprint()
        weights_hash = weights_path.is_file() and compute_file_hash(weights_path)
        run_hash = compute_hash(settings, fingerprint, weights_hash, compute_source_hash())
        name = f"{name.replace(':', '-')}_seed{config.seed}_{run_hash[:10]}"
        return RunDirectory(self.directory / name)

    def _launch_runs(self, configs: Mapping[Path, DictConfig]) -> dict[Path, str]:
        """Train as a Hydra sweep over run indices, and return the error of each unfinished run."""
        jobs = list(configs.items())
        directory = self.directory.with_name("launches") / f"{datetime.now():%Y-%m-%d_%H-%M-%S_%f}"
        error_paths = [directory / str(index) / "error.txt" for index in range(len(jobs))]

        def run_task(sweep_config: DictConfig) -> None:
            index: int = sweep_config.run_index
            _train_run(*jobs[index], error_paths[index])

        trainer = jobs[0][1].trainer  # `sweep=slurm` derives its resources from these two settings
        overrides = [
            *(
                f"trainer.{key}={trainer[key]}"
                for key in ("devices", "num_nodes")
                if key in trainer
            ),
            *(
                f"+run_index=range({len(jobs)})",
                f"output_dir={directory}",
                "~hydra.callbacks.summary",
            ),
        ]
        try:
            launch_jobs(run_task, ["-m", *overrides, *self.launcher_overrides])
        except InputError:
            raise
        except Exception as error:  # a job was killed; the finished runs still fill their cells
            _log_failure("The launcher", error)
        return {
            path: error_path.read_text("utf-8") if error_path.exists() else "its job did not finish"
            for path, error_path in zip(configs, error_paths, strict=True)
            if error_path.exists() or not RunDirectory(path).get_predictions_path().exists()
        }


def _train_run(path: Path, config: DictConfig, error_path: Path) -> None:
    configure_logging()
    log.info("Training %s", path)
    config.output_dir = str(path)
    config.resume = str(path) if RunDirectory(path).contains_run() else None
    try:
        run_experiment(config, [], allow_resume=True, skip_scoring=True)
    except Exception as error:  # a failure of one run must not stop the others
        write_text(error_path, _log_failure(path.name, error))


def _log_failure(name: str, error: Exception) -> str:
    log.error("%s failed: %s", name, error, exc_info=not isinstance(error, InputError))
    return str(error)
