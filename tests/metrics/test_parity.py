"""Parity of the scores with the reference implementations."""

import json
import random
import subprocess
import sys
from dataclasses import asdict, replace
from pathlib import Path

import pytest

from onocap.metrics import Item, score, score_sets
from onocap.storage import write_json_lines
from onocap.text.templates import CHANGES, NO_CHANGE, render_caption

BENCHMARK_SCRIPT = Path(__file__).parents[2] / "scripts" / "benchmark_scoring.py"
NGRAM_KEYS = "bleu_1,bleu_2,bleu_3,bleu_4,rouge_l,cider"
SUBJECTS = [
    *('A "buun" sound', "The high-pitched whine", "Two motors (left and right)", "It's a fan that"),
    *("The U.S. pump's hum", "“Kan-kan” noise", "A 3.5 kHz tone", "Mr. Sato's café machine"),
    *("A big dog", "A large hound", "1,200 red cars"),
]
PREDICATES = [
    *(
        "became louder",
        "isn't heard any more",
        "rises by 1 1/2 steps -- or 50%",
        "starts; it stops",
    ),
    *("cannot run at 10:30", "changed to sound B", "is running on a table", "runs on the desk"),
    *("clicks & rattles, e.g. twice", "is a lot quieter", "is much quieter"),
]


def make_free_text_items(count, seed=0):
    rng = random.Random(seed)

    def sample_sentence():
        return f"{rng.choice(SUBJECTS)} {rng.choice(PREDICATES)}{rng.choice(['.', '', '!', '...'])}"

    items = [
        Item(str(i), sample_sentence(), tuple(sample_sentence() for _ in range(rng.randint(1, 5))))
        for i in range(count)
    ]
    return [
        *items,
        Item("same", "A dog barks.", ("A dog barks.",)),
        Item("initial", "It changed to sound B.", ("It became sound B.", "The sound B is new.")),
        Item("after_initial", "The fan stops.", ("A fan stops.",)),
        Item("bars", "a fan ||| hums", ("a fan hums",)),
        Item("marks", "?!", ("a fan hums",)),
        Item("empty", "", ("a fan hums",)),
    ]


def assert_equals_pycocoevalcap(items, metrics, directory):
    file = directory / "items.jsonl"
    write_json_lines(file, map(asdict, items))
    command = [sys.executable, BENCHMARK_SCRIPT, "--metrics", metrics, file]
    expected = json.loads(subprocess.check_output(command, text=True).splitlines()[-1])
    # A second set in the same call must not affect the scores.
    actual = score_sets({"other": make_free_text_items(5, seed=1), "set": items}, metrics)["set"]
    assert not actual.missing
    for key in metrics.split(","):
        assert actual.scores[key] == pytest.approx(expected["scores"][key], abs=1e-9), key
        per_item = [scores[key] for scores in actual.per_item().values()]
        assert per_item == pytest.approx(expected["per_item"][key], abs=1e-9), key


def test_ngram_metrics_match_pycocoevalcap(tmp_path):
    assert_equals_pycocoevalcap(make_free_text_items(200), NGRAM_KEYS, tmp_path)


@pytest.mark.slow
def test_meteor_and_spice_match_pycocoevalcap(tmp_path):
    assert_equals_pycocoevalcap(make_free_text_items(150), "meteor,spice", tmp_path)


@pytest.mark.slow
def test_java_metrics_handle_edge_cases_in_a_turkish_locale(monkeypatch):
    for variable in ("JAVA_TOOL_OPTIONS", "_JAVA_OPTIONS"):
        monkeypatch.setenv(variable, "-Duser.language=tr -Duser.country=TR")
    long_caption = " and ".join(["a small red fan hums near the old pump"] * 10) + " again"
    candidates = [long_caption, "A DOG IS\u2028barking\r\nloudly", "a ||| cat", "", "a red car"]
    references = [long_caption, "a dog is barking loudly", "a ||| cat", "a cat", "a red car"]
    result = score(candidates, references, "meteor,spice,cider,spider")
    for key in ("meteor", "spice"):
        assert [item[key] for item in result.per_item().values()] == pytest.approx([1, 1, 1, 0, 1])
    assert result.scores["spider"] == pytest.approx((result.scores["cider"] + 0.8) / 2)


@pytest.mark.slow
def test_sbert_matches_sentence_transformers():
    from sentence_transformers import SentenceTransformer

    items = make_free_text_items(10)
    result = score_sets({"set": items}, "sbert")["set"]
    name = "sentence-transformers/all-MiniLM-L6-v2"
    model = SentenceTransformer(name, device="cpu", local_files_only=True)
    expected = [
        model.similarity(model.encode([item.candidate]), model.encode(list(item.references))).mean()
        for item in items
    ]
    assert result.scores["sbert"] == pytest.approx(sum(expected).item() / len(items), abs=1e-6)
    assert "all-MiniLM-L6-v2@" in result.signature


def test_ptb_and_nltk_agree_on_templates():
    sentences = [NO_CHANGE, *(render_caption(change, "buun", "kachaq") for change in CHANGES)]
    sentences += [f"{first} {second}" for first in sentences[:3] for second in sentences[3:]]
    items = [Item(str(i), text, (sentences[i - 1],)) for i, text in enumerate(sentences)]
    ptb, nltk = (
        score_sets({"": items}, NGRAM_KEYS, tokenizer=name)[""] for name in ("ptb", "nltk")
    )
    assert ptb.per_item() == nltk.per_item()
    assert "tok:ptb" in ptb.signature
    assert "tok:nltk" in nltk.signature


def test_line_breaks_do_not_misalign_captions():
    items = make_free_text_items(20)
    separators = ["\n", "\r", "\r\n", "\v", "\f", "\x1c", "\x85", "\u2028", "\u2029", "\xa0"]
    multiline_items = [
        replace(
            item,
            candidate=item.candidate.replace(" ", separators[i % len(separators)], 1),
            references=tuple(
                r.replace(" ", separators[i % len(separators)], 1) for r in item.references
            ),
        )
        for i, item in enumerate(items)
    ]
    results = score_sets({"plain": items, "multiline": multiline_items}, NGRAM_KEYS)
    assert len(results["plain"].scores) == 6
    assert results["multiline"].per_item() == results["plain"].per_item()
