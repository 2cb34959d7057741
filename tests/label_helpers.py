"""Manifests, servers and scripted annotators for the tests of `onocap label`."""

import csv
import re
import subprocess
from contextlib import contextmanager

from helpers import make_tone, start_process, write_audio

from onocap.data.corpora.manifest import read_entries
from onocap.labelling.database import Database
from onocap.labelling.service import AnnotationService
from onocap.labelling.tasks import load_task
from onocap.tables import read_table

CLI_ARGUMENTS = ("-c", "from onocap.cli import main; main()")


def write_events_manifest(directory, words):
    """Write one tone per word, with ids e0, e1, ..., and return the manifest path."""
    rows = ["id,audio,split,onomatopoeia"]
    for index, word in enumerate(words):
        write_audio(directory / "audio" / f"e{index}.wav", make_tone(300 + 50 * index, 0.3))
        split = "test" if index % 3 == 0 else "train"
        rows.append(f"e{index},audio/e{index}.wav,{split},{word}")
    return write_lines(directory / "events.csv", *rows)


def write_pairs_manifest(directory, pair_count):
    write_events_manifest(directory, [""] * (pair_count + 1))
    rows = (f"p{i},audio/e{i}.wav,audio/e{i + 1}.wav" for i in range(pair_count))
    return write_lines(directory / "pairs.csv", "id,before,after", *rows)


def write_lines(path, *lines):
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")
    return path


def read_csv_rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def read_pair_entries(path):
    return read_entries(read_table(path, ["id"]), ["before", "after"], path.parent, [])


def create_service(path, study):
    Database(path).save_study(study)
    return AnnotationService(Database(path))


def submit_answer(service, annotator, raw_input, index=None):
    """Answer and return the assignment at `index`, or the next one. `raw_input=None` skips it."""
    assignment = service.get_state(annotator, index)["assignment"]
    key, question, revision = (assignment[name] for name in ("item_key", "question", "revision"))
    service.save_answer(annotator, key, question, raw_input, revision)
    return assignment


def get_exported_values(service, column="onomatopoeia"):
    """Return one column of the export, from the database and not from the server's memory."""
    return [row[column] for row in load_task(service.database).export_rows()]


@contextmanager
def run_server(*arguments, cache, port=0):
    """Start `onocap label` in a subprocess, yield its URL, and send SIGKILL on exit."""
    command = (*CLI_ARGUMENTS, "label", *arguments, "--port", port)
    with start_process(*command, cache=cache, stdout=subprocess.PIPE) as process:
        try:
            yield re.search(r"http\S+", process.stdout.readline())[0]
        finally:
            process.kill()
