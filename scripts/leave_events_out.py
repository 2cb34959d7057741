"""Score the built-in transcriber's recipe against listeners, on recordings left out of training.

    python scripts/leave_events_out.py ESC50_DIR ESC_50_Onomatopoeia.csv [OVERRIDES]

Each fold trains without some source recordings, or without whole classes. The listeners' words
are only references, and only aggregate scores are printed.
"""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from sklearn.model_selection import GroupKFold

from onocap import metrics
from onocap.cli.console import report_errors
from onocap.data.corpora import esc50
from onocap.data.filename_metadata import parse_esc50_class
from onocap.data.grouping import group_by_source
from onocap.data.items import ONOMATOPOEIA, Corpus, Item
from onocap.data.splits import Split
from onocap.experiments.config import build_training_config, load_corpus, resolve_config
from onocap.experiments.overrides import compose_config
from onocap.inference.predict import predict
from onocap.runs.directory import RunDirectory
from onocap.training.config import TrainingConfig
from onocap.training.train import build_model, extract_features, prepare_trainer, train_model

FOLD_COUNT = 4


def predict_folds(
    config: TrainingConfig, corpus: Corpus, labelled: Sequence[Item], groups: Sequence[object]
) -> Iterator[metrics.Item]:
    source_groups = group_by_source(labelled)
    folds = GroupKFold(FOLD_COUNT, shuffle=True, random_state=0)
    for _, indices in folds.split(labelled, None, groups):
        test = [labelled[index] for index in indices]
        held_out = {source for item in test for source in item.sources}
        items = [item for item in corpus.split("train") if held_out.isdisjoint(item.sources)]
        fold = Corpus(corpus.description, items)
        model = build_model(config, fold)
        with TemporaryDirectory() as directory:
            run = RunDirectory(Path(directory))
            train_model(model, prepare_trainer(model, config, fold, run), config, fold, run)
        cache = extract_features(test, model)
        predictions = predict(
            model.eval(), [cache.get_features(i.clips) for i in test], ONOMATOPOEIA
        )
        for index, item, (best,) in zip(indices, test, predictions, strict=True):
            references = item.references[ONOMATOPOEIA]
            yield metrics.Item(item.id, best.text, references, ONOMATOPOEIA, source_groups[index])


def main(audio: str, labels: str, *overrides: str) -> None:
    arguments = ["experiment=builtin_transcriber", f"data.events='{audio}'", "logger=[]"]
    settings = resolve_config(compose_config([*arguments, *overrides]))
    config, corpus = build_training_config(settings), load_corpus(settings)
    labelled = esc50.load([ONOMATOPOEIA], Split(), audio, labels).items
    classes = [parse_esc50_class(Path(item.id)) for item in labelled]
    for name, groups in ("recordings", group_by_source(labelled)), ("classes", classes):
        rows = list(predict_folds(config, corpus, labelled, groups))
        result = metrics.score_sets({name: rows})[name]
        for key, score in result.scores.items():
            low, high = result.intervals[key]
            print(f"Unseen {name}, {len(rows)} clips: {key} {score:.3f} ({low:.3f} to {high:.3f})")


if __name__ == "__main__":
    with report_errors():
        main(*sys.argv[1:])
