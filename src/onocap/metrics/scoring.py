"""Batch scoring: each external program starts once, and a failure affects only one metric."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from itertools import accumulate, chain, pairwise, repeat
from multiprocessing.pool import ThreadPool
from typing import Any

from onocap.errors import InputError
from onocap.metrics import changes, meteor, ngram, phonetic, sbert, spice
from onocap.metrics.corpus import CandidateReferences, ScoringCorpus
from onocap.metrics.items import Item, create_items, get_unique_ids, infer_task
from onocap.metrics.keys import BLEU_KEYS, ONOMATOPOEIA_KEYS, get_explicit_keys, resolve_metrics
from onocap.metrics.resampling import RESAMPLE_COUNT, SEED
from onocap.metrics.result import Result
from onocap.metrics.statistics import (
    MetricNotApplicableError,
    MetricStatistics,
    MetricUnavailableError,
)
from onocap.metrics.tokenizers import get_tokenizer_version, tokenize
from onocap.text.kana import PHONEME_TABLE_VERSION

log = logging.getLogger(__name__)

type Outcome = MetricStatistics | Exception
type InputGetter = Callable[[ScoringCorpus], list[CandidateReferences]]
type BatchedMetric = Callable[[Sequence[CandidateReferences]], MetricStatistics]

# Metrics that are computed per corpus, by the keys that they return.
_FAST_METRICS: dict[tuple[str, ...], Callable[[ScoringCorpus], dict[str, MetricStatistics]]] = {
    BLEU_KEYS: ngram.compute_bleu,
    ("rouge_l",): ngram.compute_rouge_l,
    ("cider",): ngram.compute_cider,
    ("mper",): phonetic.compute_mper,
    ("change_f1",): changes.compute_change_f1,
    ONOMATOPOEIA_KEYS: phonetic.compute_error_rates,
}
_TOKEN_BASED_KEYS = {*BLEU_KEYS, "meteor", "rouge_l", "cider", "spice", "spider"}


def score(
    candidates: Sequence[str],
    references: Sequence[str | Sequence[str]],
    metrics: str | Sequence[str] = "all",
    **options: Any,
) -> Result:
    """Score captions or onomatopoeia, each against one reference or a list of references.

    >>> score(["ブーン"], [["ブン", "ブーン"]]).scores["nearest_per"]
    0.0

    `options` are passed to `score_sets`.
    """
    return score_items(create_items(candidates, references), metrics, **options)


def score_items(items: Sequence[Item], metrics: str | Sequence[str], **options: Any) -> Result:
    """Score one set, and log a warning for each metric that cannot be computed."""
    result = score_sets({"candidates": items}, metrics, **options)["candidates"]
    for key, reason in result.missing.items():
        log.warning("Cannot compute %s: %s", key, reason)
    return result


def score_sets(
    sets: Mapping[str, Sequence[Item]],
    metrics: str | Sequence[str] = "all",
    *,
    tokenizer: str | None = None,
    sbert_model: str = sbert.DEFAULT_MODEL,
    sound_words: Iterable[str] = (),
) -> dict[str, Result]:
    """Score each set. `Result.missing` maps each metric that failed to the reason.

    `tokenizer` is "ptb" or "nltk". The default is nltk if `metrics` equals `fast`, else ptb.
    `sound_words` are recognized as onomatopoeia without quotes.
    """
    if tokenizer is None:
        caption_keys = set(resolve_metrics(metrics, None)) - set(ONOMATOPOEIA_KEYS)
        tokenizer = "nltk" if caption_keys == set(resolve_metrics("fast", "captions")) else "ptb"
    tokenizer_id = get_tokenizer_version(tokenizer)
    known_words = tuple(sound_words)
    corpora = {name: ScoringCorpus(items, known_words) for name, items in sets.items()}
    requested_keys = {name: _select_keys(name, items, metrics) for name, items in sets.items()}
    required_keys = {
        name: {*keys, *(("cider", "spice") if "spider" in keys else ())}
        for name, keys in requested_keys.items()
    }
    _tokenize_corpora([corpora[n] for n in sets if required_keys[n] & _TOKEN_BASED_KEYS], tokenizer)
    outcomes = _compute_statistics(corpora, required_keys, sbert_model)
    results, explicit_keys = {}, get_explicit_keys(metrics)
    for name, corpus in corpora.items():
        requested_outcomes = {key: outcomes[name][key] for key in requested_keys[name]}
        results[name] = _build_result(corpus, requested_outcomes, explicit_keys, tokenizer_id)
    return results


def _select_keys(name: str, items: Sequence[Item], metrics: str | Sequence[str]) -> list[str]:
    if not items:
        raise InputError(f"{name} has no items to score")
    get_unique_ids(items)  # raises on a duplicate id
    allowed_keys = get_explicit_keys(metrics) | set(resolve_metrics("all", infer_task(items)))
    return [key for key in resolve_metrics(metrics, None) if key in allowed_keys]


def _tokenize_corpora(corpora: Sequence[ScoringCorpus], tokenizer: str) -> None:
    tokenize_sets = partial(tokenize, tokenizer=tokenizer)
    outputs = _run_batched(corpora, lambda corpus: corpus.segmented, tokenize_sets)
    for corpus, output in zip(corpora, outputs, strict=True):
        corpus.tokenizer_output = output


def _compute_statistics(
    corpora: Mapping[str, ScoringCorpus], required_keys: Mapping[str, set[str]], sbert_model: str
) -> dict[str, dict[str, Outcome]]:
    """Run the slow metrics in one thread each, while this thread computes the fast metrics."""
    slow_metrics: dict[str, tuple[InputGetter, BatchedMetric]] = {
        "spice": (spice.get_inputs, spice.compute_statistics),
        "meteor": (meteor.get_inputs, meteor.compute_statistics),
        "sbert": (
            partial(sbert.get_inputs, model=sbert_model),
            partial(sbert.compute_statistics, model=sbert_model),
        ),
    }
    outcomes: dict[str, dict[str, Outcome]] = {name: {} for name in corpora}

    def run_slow_metric(key: str) -> None:
        get_inputs, metric = slow_metrics[key]
        names = [name for name in corpora if key in required_keys[name]]
        compute = partial(_compute_concatenated, metric)
        outputs = _run_batched([corpora[name] for name in names], get_inputs, compute)
        for name, output in zip(names, outputs, strict=True):
            outcomes[name][key] = output

    # Unlike those of ThreadPoolExecutor, these daemon threads do not delay exit on Ctrl-C.
    with ThreadPool(len(slow_metrics)) as pool:
        pending = pool.map_async(run_slow_metric, slow_metrics, chunksize=1)
        for name, corpus in corpora.items():
            for keys, metric in _FAST_METRICS.items():
                if required_keys[name].intersection(keys):
                    output = _capture_error(metric, corpus)
                    by_key = output if isinstance(output, dict) else dict.fromkeys(keys, output)
                    outcomes[name].update(by_key)
        pending.get()
    for name, set_outcomes in outcomes.items():
        if "spider" in required_keys[name]:
            set_outcomes["spider"] = _compute_spider(set_outcomes["cider"], set_outcomes["spice"])
    return outcomes


def _compute_spider(cider: Outcome, spice: Outcome) -> Outcome:
    if isinstance(spice, Exception):
        return spice
    if isinstance(cider, Exception):
        return cider
    return MetricStatistics((cider.rows + spice.rows) / 2, signature=spice.signature)


def _run_batched[T](
    corpora: Sequence[ScoringCorpus],
    get_inputs: InputGetter,
    compute: Callable[[list[list[CandidateReferences]]], Sequence[T]],
) -> list[T | Exception]:
    """Call `compute` once on all corpora with valid inputs; return an output or error for each."""
    inputs = [_capture_error(get_inputs, corpus) for corpus in corpora]
    valid_inputs = [pairs for pairs in inputs if not isinstance(pairs, Exception)]
    outputs = _capture_error(compute, valid_inputs) if valid_inputs else []
    remaining: Iterator[T | Exception]
    remaining = repeat(outputs) if isinstance(outputs, Exception) else iter(outputs)
    return [pairs if isinstance(pairs, Exception) else next(remaining) for pairs in inputs]


def _compute_concatenated(
    metric: BatchedMetric, sets: list[list[CandidateReferences]]
) -> list[MetricStatistics]:
    statistics = metric(list(chain.from_iterable(sets)))
    bounds = pairwise(accumulate(map(len, sets), initial=0))
    return [replace(statistics, rows=statistics.rows[start:end]) for start, end in bounds]


def _capture_error[T](function: Callable[[Any], T], argument: object) -> T | Exception:
    try:
        return function(argument)
    except (MetricUnavailableError, InputError) as error:
        return error
    except Exception as error:  # no library error may abort the other metrics
        log.debug("A metric failed", exc_info=True)
        return MetricUnavailableError(f"{type(error).__name__}: {error}")


def _build_result(
    corpus: ScoringCorpus, outcomes: dict[str, Outcome], explicit_keys: set[str], tokenizer_id: str
) -> Result:
    statistics, missing, not_applicable = {}, {}, {}
    for key, outcome in outcomes.items():
        if isinstance(outcome, MetricStatistics):
            statistics[key] = outcome
        elif isinstance(outcome, MetricNotApplicableError) and key not in explicit_keys:
            not_applicable[key] = str(outcome)
        else:
            missing[key] = str(outcome)
    signature = _build_signature(corpus, statistics, tokenizer_id)
    return Result(corpus.items, statistics, signature, missing, not_applicable)


def _build_signature(
    corpus: ScoringCorpus, statistics: Mapping[str, MetricStatistics], tokenizer_id: str
) -> str:
    reference_counts = [len(item.references) for item in corpus.items]
    fields = {
        "onocap": version("onocap"),
        "items": str(len(corpus.items)),
        "refs": "-".join(map(str, sorted({min(reference_counts), max(reference_counts)}))),
    }
    if _TOKEN_BASED_KEYS.intersection(statistics):
        fields |= {"tok": tokenizer_id, "pycocoevalcap": version("pycocoevalcap")}
        if corpus.is_japanese:
            fields["ja"] = f"pyopenjtalk-plus-{version('pyopenjtalk-plus')}"
    if corpus.has_kana or not statistics.keys().isdisjoint(("mper", *ONOMATOPOEIA_KEYS)):
        fields["phonemes"] = PHONEME_TABLE_VERSION
    for metric_statistics in statistics.values():
        fields |= metric_statistics.signature
    group_count = len({item.group or item.id for item in corpus.items})
    fields["ci"] = f"95%-groups{group_count}-draws{RESAMPLE_COUNT}-seed{SEED}"
    return "|".join(f"{name}:{value}" for name, value in fields.items())
