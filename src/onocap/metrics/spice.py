"""SPICE 1.0, computed by spice.js in a Java subprocess."""

import json
import os
from collections.abc import Sequence
from pathlib import Path

from onocap.metrics.cache import compute_cached
from onocap.metrics.corpus import CandidateReferences, ScoringCorpus
from onocap.metrics.java import create_work_directory, get_coco_path, run_java
from onocap.metrics.maven import fetch_jar
from onocap.metrics.statistics import MetricStatistics, MetricUnavailableError, mean_rows

MAX_WORDS = 200  # the parser's time is cubic in a caption's length, and its memory quadratic
_SIGNATURE = {"spice": "1.0-corenlp-3.6.0"}
_SCRIPT = Path(__file__).with_name("spice.js")
_CORENLP = "edu.stanford.nlp:stanford-corenlp:3.6.0"
# Maven coordinates and SHA-256 of the jars that pycocoevalcap's wheel does not include.
_JARS = {
    _CORENLP: "d341d5863276f55782c5ef73212222d6b3b48e02ae1951ab6de7618d28b12742",
    f"{_CORENLP}:models": "d285157bd7887ee3018094b5dbae092e49088b023361ccdb550ee1daf9b2c9bd",
    "org.mozilla:rhino:1.7.15": "2427fdcbc149ca0a25ccfbb7c71b01f39ad42708773a47816cd2342861766b63",
}


def get_inputs(corpus: ScoringCorpus) -> list[CandidateReferences]:
    corpus.require_english("SPICE")
    for item, pair in zip(corpus.items, corpus.tokenized, strict=True):
        if any(len(text.split()) > MAX_WORDS for text in (pair.candidate, *pair.references)):
            raise MetricUnavailableError(f"item {item.id} has a caption of over {MAX_WORDS} words")
    return corpus.tokenized


def compute_statistics(pairs: Sequence[CandidateReferences]) -> MetricStatistics:
    scores = compute_cached((_SIGNATURE, _JARS), pairs, _run_spice)
    return MetricStatistics(mean_rows(scores[pair] for pair in pairs), signature=_SIGNATURE)


def fetch_class_path() -> list[Path]:
    """Return the jars to load. The manifest of SPICE's jar adds its bundled libraries."""
    return [*(fetch_jar(*jar) for jar in _JARS.items()), get_coco_path("spice/spice-1.0.jar")]


def _run_spice(pairs: list[CandidateReferences]) -> list[float]:
    captions = sorted({text for pair in pairs for text in (pair.candidate, *pair.references)})
    program = ["-Xmx8G", "-cp", os.pathsep.join(map(str, fetch_class_path()))]
    script = ["org.mozilla.javascript.tools.shell.Main", str(_SCRIPT)]
    parse_cost = sum((len(caption.split()) / 20) ** 3 for caption in captions)
    timeout = 180 + len(captions) / 2 + parse_cost
    if parse_cost < 25:  # about 400 eight-word captions: too few to amortize the optimizing JIT
        program.append("-XX:TieredStopAtLevel=1")
    with create_work_directory() as directory:
        (directory / "pairs.json").write_text(json.dumps({"captions": captions, "pairs": pairs}))
        _, stderr = run_java("SPICE", program + script, directory, timeout)
        # The parser then falls back to a flat tree, which would give an incorrect score.
        if "out of memory" in stderr:
            raise MetricUnavailableError("SPICE's parser ran out of memory on a long caption")
        return list(map(float, (directory / "scores.txt").read_text().split()))
