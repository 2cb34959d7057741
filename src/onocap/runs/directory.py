"""The layout of a run directory. Its readers return the current format, and write nothing."""

import logging
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout

from onocap.errors import InputError
from onocap.runs.migrations import migrate_record, migrate_stored_config
from onocap.storage import read_json, remove_temporary_files, write_json

FORMAT_VERSION = 2


class _ConfigLoader(yaml.SafeLoader):
    """Reads `1e-3` as a float, as OmegaConf does. Rejects aliases, which expand exponentially."""

    def compose_node(self, parent: Any, index: Any) -> Any:
        if self.check_event(yaml.AliasEvent):
            raise yaml.YAMLError("YAML aliases are not allowed")
        return super().compose_node(parent, index)


_ConfigLoader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?\d+(\.\d*)?[eE][-+]?\d+$"), list("-+0123456789")
)


class RunDirectory:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.config = path / "config.yaml"
        self.metadata = path / "run.json"
        self.checkpoint = path / "checkpoints" / "last.ckpt"
        self.model = path / "model"
        self.parent_model = path / "parent"  # a copy of the model that `init_from` selected
        self.metrics = path / "metrics.json"  # written last, so it marks the run as finished

    def get_predictions_path(self, name: str = "test") -> Path:
        """Return the file for `test`, `validation`, or a control on the test split."""
        return self.path / ("predictions.jsonl" if name == "test" else f"predictions/{name}.jsonl")

    def contains_run(self) -> bool:
        return any(path.exists() for path in (self.config, self.model, self.metrics))

    def read_config(self) -> dict[str, Any]:
        """Return the content of `config.yaml`, which is untrusted and not yet validated."""
        if not self.config.is_file():
            raise InputError(f"{self.path} is not a run directory: it has no {self.config.name}")
        try:
            config = yaml.load(self.config.read_bytes(), _ConfigLoader)
            if not isinstance(config, dict):
                raise ValueError(f"expected a mapping, got {type(config).__name__}")
            return migrate_stored_config(config)
        except (yaml.YAMLError, ValueError, TypeError, RecursionError) as error:
            raise InputError(f"{self.config} is corrupt: {error}") from None

    def read_metadata(self) -> dict[str, Any]:
        """Return the content of `run.json`, or an empty dict if it does not exist."""
        if not self.metadata.exists():
            return {}
        metadata = read_json(self.metadata)
        version = metadata.get("format_version") if isinstance(metadata, dict) else None
        if not isinstance(version, int):
            raise InputError(f"{self.metadata} is corrupt: it has no format_version")
        if version > FORMAT_VERSION:
            reason = f"it has format version {version}, and onocap reads up to {FORMAT_VERSION}"
            raise InputError(f"{self.path} was made by a newer onocap: {reason}; upgrade onocap")
        if version < FORMAT_VERSION:
            metadata = self._migrate(metadata) | {"format_version": FORMAT_VERSION}
        return metadata

    def read_seen_sources(self) -> frozenset[str]:
        """Return the sources of the train and validation splits, and those of all ancestors."""
        metadata, keys = self.read_metadata(), ("training", "validation", "parent")
        return frozenset(source for key in keys for source in metadata.get(f"{key}_sources", ()))

    def read_metrics(self) -> dict[str, Any] | None:
        """Return the content of `metrics.json`, or None if the run is unfinished."""
        if not self.metrics.exists():
            return None
        report = read_json(self.metrics)
        if not (isinstance(report, dict) and isinstance(report.get("test"), dict)):
            raise InputError(f"{self.metrics} is corrupt: it has no test scores")
        return self._migrate(report)

    def update_metadata(self, **entries: Any) -> None:
        metadata = {"format_version": FORMAT_VERSION, **self.read_metadata(), **entries}
        write_json(self.metadata, metadata)

    def delete_results(self) -> None:
        """Call this before replacing the model, so that no score is attributed to the new one."""
        self.metrics.unlink(missing_ok=True)
        self.get_predictions_path().unlink(missing_ok=True)
        self.update_metadata(run=None)

    def reject_external_links(self, paths: Iterable[str | Path]) -> None:
        """Raise `InputError` if a symbolic link leads a write to `paths` out of this directory."""
        for path in map(self.path.joinpath, paths):
            if not path.resolve().is_relative_to(self.path.resolve()):
                raise InputError(f"{path} links outside the run directory; replace it with a copy")

    @contextmanager
    def acquire_lock(self) -> Iterator[None]:
        """Exclude other processes, and copy onocap's log to `train.log`."""
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.path / ".lock").acquire(blocking=False)
        except Timeout:
            raise InputError(f"{self.path} is in use by another process") from None
        handler = logging.FileHandler(self.path / "train.log", encoding="utf-8", delay=True)
        handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
        logging.getLogger("onocap").addHandler(handler)
        try:
            with lock:
                remove_temporary_files(self.checkpoint)
                yield
        finally:
            logging.getLogger("onocap").removeHandler(handler)
            handler.close()

    def _migrate(self, record: dict[str, Any]) -> dict[str, Any]:
        return migrate_record(record, self.read_config() if self.config.exists() else {})


def find_runs(directory: Path) -> list[RunDirectory]:
    """Return the runs directly in `directory`, including a sweep's jobs that wrote nothing."""
    paths = sorted(filter(Path.is_dir, directory.glob("*")), key=lambda path: path.name.zfill(9))
    return [
        run for run in map(RunDirectory, paths) if run.path.name.isdigit() or run.contains_run()
    ]
