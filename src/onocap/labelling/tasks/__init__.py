"""The four task types. A task schedules assignments, validates answers and exports rows."""

from onocap.labelling.database import Database
from onocap.labelling.tasks.annotation import Captioning, Transcription
from onocap.labelling.tasks.base import Task
from onocap.labelling.tasks.listening import ListeningTest
from onocap.labelling.tasks.vetting import Vetting

TASKS: dict[str, type[Task]] = {
    "pairs": Captioning,
    "events": Transcription,
    "vet": Vetting,
    "listen": ListeningTest,
}


def load_task(database: Database) -> Task:
    study, answers = database.read()
    return TASKS[study.task](study, answers)
