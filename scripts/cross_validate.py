"""Cross-validate `model=consensus` or `model=gmm_hmm`, with folds grouped by source recording.

    python scripts/cross_validate.py experiment=onomatopoeia_best data=esc50 ... model.ridge=0.1

It accepts train.py's overrides, and excludes the test split.
"""

import sys

from sklearn.model_selection import GroupKFold

from onocap import metrics
from onocap.cli.console import report_errors
from onocap.data.grouping import group_by_source
from onocap.data.items import ONOMATOPOEIA
from onocap.errors import InputError
from onocap.experiments.config import build_training_config, load_corpus, resolve_config
from onocap.experiments.overrides import compose_config
from onocap.inference.predict import predict
from onocap.models.base import NonGradientModel
from onocap.training.train import build_model, extract_features

FOLD_COUNT = 10


def main(overrides: list[str]) -> None:
    config = resolve_config(compose_config(overrides))
    corpus = load_corpus(config)
    model = build_model(build_training_config(config), corpus)
    if not isinstance(model, NonGradientModel):
        raise InputError(f"expected model=consensus or model=gmm_hmm; got {type(model).__name__}")
    cache = extract_features(corpus.items, model)
    items = [item for item in corpus.items if item.split != "test"]
    features = [cache.get_features(item.clips) for item in items]
    groups, rows, novel_word_count = group_by_source(items), [], 0
    folds = GroupKFold(FOLD_COUNT, shuffle=True, random_state=0).split(items, None, groups)
    for train_indices, test_indices in folds:
        train = [(features[n][0], [t.text for t in items[n].get_targets()]) for n in train_indices]
        model.fit_normalization(clip for clip, _ in train)
        model.fit_parameters(train, [])
        training_words = {word for _, words in train for word in words}
        predictions = predict(model, [features[n] for n in test_indices], ONOMATOPOEIA)
        for n, (best,) in zip(test_indices, predictions, strict=True):
            references = items[n].references[ONOMATOPOEIA]
            rows.append(metrics.Item(items[n].id, best.text, references, ONOMATOPOEIA, groups[n]))
            novel_word_count += best.text not in training_words
    result = metrics.score_sets({"folds": rows})["folds"]
    print(f"{corpus.description}: {len(rows)} clips in {FOLD_COUNT} folds")
    for key, score in result.scores.items():
        print("{:<12}{:.3f}  ({:.3f} to {:.3f})".format(key, score, *result.intervals[key]))
    print(f"{novel_word_count} predictions are words that are not in their training fold")


if __name__ == "__main__":
    with report_errors():
        main(sys.argv[1:])
