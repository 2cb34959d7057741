"""Manifest export and progress status of a label database."""

import logging
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from onocap.errors import InputError
from onocap.labelling.database import Database
from onocap.labelling.tasks import load_task
from onocap.labelling.tasks.base import SKIPPED, ExportRow
from onocap.labelling.tasks.listening import ListeningTest
from onocap.labelling.tasks.vetting import Vetting
from onocap.tables import check_output_path, format_audio_path, write_table

log = logging.getLogger(__name__)


def export_answers(
    db: Path,
    out: Path,
    original: Path | None = None,
    table_paths: Sequence[Path] = (),
    force: bool = False,
) -> None:
    """Check all output paths before writing. The caller then writes `table_paths`."""
    task = load_task(Database(db))
    if table_paths and not isinstance(task, ListeningTest):
        raise InputError(f"--tables requires a listening test, but {db} contains {task.title!r}")
    outputs = [(out, task.export_rows())]
    if original:
        if not isinstance(task, Vetting):
            raise InputError(f"--original requires vetting, but {db} contains {task.title!r}")
        outputs.append((original, task.export_rows(original=True)))
    for path, _ in outputs:
        check_output_path(path, force=True)
    _check_overwrites(
        [*(path for path, _ in outputs), *table_paths], [db, *task.study.inputs], force
    )
    progress = task.get_progress()
    status = f"{progress.done} of {progress.total} {task.progress_label}"
    if not outputs[0][1]:
        raise InputError(f"{db} has no rows to export yet: {status}")
    for path, rows in outputs:
        write_table(path, [_make_paths_relative(row, path.parent) for row in rows])
        log.info("Wrote %d rows to %s: %s", len(rows), path, status)
    if isinstance(task, Vetting) and (ids := task.get_deadlocked_ids()):
        message = "%d items (first: %s) ended without agreement. Raise --rounds, or add a listener."
        log.warning(message, len(ids), ids[0])


def get_status(db: Path) -> dict[str, Any]:
    """Return the output of `onocap label status --json`."""
    task = load_task(Database(db))
    annotators = []
    for name in dict.fromkeys([*(task.allowed_annotators or []), *task.history_by_annotator]):
        answers = [task.get_answer(assignment) for assignment in task.get_history(name)]
        skipped_count = answers.count(SKIPPED)
        counts = {"answers": len(answers) - skipped_count, "skipped": skipped_count}
        annotators.append({"name": name, **counts, "remaining": task.count_remaining(name)})
    progress = asdict(task.get_progress())
    return {"task": task.title, **progress, "counted": task.progress_label, "people": annotators}


def _check_overwrites(outputs: Sequence[Path], inputs: Sequence[Path], force: bool) -> None:
    reserved_paths = {path.resolve() for path in inputs}
    for path in outputs:
        if path.resolve() in reserved_paths:
            raise InputError(f"{path} is an input or another output of this task: use another path")
        if path.parent.is_file():
            raise InputError(f"{path.parent} is a file; expected a directory")
        if path.exists() and not force:
            raise InputError(f"{path} exists; choose another name, or overwrite it with --force")
        reserved_paths.add(path.resolve())


def _make_paths_relative(row: ExportRow, directory: Path) -> ExportRow:
    return {
        column: format_audio_path(directory, value) if isinstance(value, Path) else value
        for column, value in row.items()
    }
