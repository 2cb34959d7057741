import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

import onocap
from onocap.errors import InputError
from onocap.metrics import Item, resolve_metrics, score, score_sets, spice
from onocap.metrics.statistics import MetricUnavailableError

CANDIDATES = ['A "buun" sound appeared.', "There was no change."]
REFERENCES = ['A "gaa" sound appeared.', "There was no change."]


@pytest.fixture
def subprocess_commands(monkeypatch):
    """The commands of all subprocesses that the test starts."""
    commands, popen = [], subprocess.Popen

    def record_command(command, **options):
        commands.append(command)
        return popen(command, **options)

    monkeypatch.setattr(subprocess, "Popen", record_command)
    return commands


@pytest.mark.parametrize("metrics", ["fast", resolve_metrics("fast", "captions")])
def test_fast_preset_starts_no_subprocess(subprocess_commands, metrics):
    result = onocap.score(CANDIDATES, REFERENCES, metrics)
    assert list(result.scores) == resolve_metrics("fast", "captions")
    assert not subprocess_commands


def test_score_sets_starts_java_once_and_caches_its_output(subprocess_commands):
    sets = {name: [Item("1", name, ("a cat",))] for name in ("a cat", "a dog", "the dog")}
    for _ in range(2):
        results = score_sets(sets, "rouge_l")
        assert [result.scores["rouge_l"] for result in results.values()] == [1, 0.5, 0]
    assert len(subprocess_commands) == 1


def test_concurrent_score_calls_give_correct_results():
    def score_rouge_l(index):
        return score([f"a {index}"], ["a 0"], "rouge_l").scores["rouge_l"]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(score_rouge_l, [0, 1, 0, 1])) == [1, 0.5, 1, 0.5]


def test_failed_metric_does_not_affect_other_metrics(monkeypatch):
    def raise_network_error(*_):
        raise MetricUnavailableError("no network")

    monkeypatch.setattr(spice, "fetch_jar", raise_network_error)
    result = score(CANDIDATES, REFERENCES, "cider,spice,spider")
    assert list(result.scores) == ["cider"]
    assert result.missing == {"spice": "no network", "spider": "no network"}
    assert "spice" not in result.signature


def test_failed_set_does_not_affect_other_sets():
    items = [Item(str(i), text, (text,)) for i, text in enumerate(REFERENCES)]
    results = score_sets({"one": items[:1], "two": items}, "cider")
    assert "CIDEr needs at least two items" in results["one"].missing["cider"]
    assert results["two"].scores == {"cider": pytest.approx(10)}


def test_inapplicable_metric_is_missing_only_if_requested_by_name():
    captions = ["A dog barks.", "A cat purrs."]
    preset, explicit = score(captions, captions, "fast"), score(captions, captions, "mper")
    assert (list(preset.not_applicable), preset.missing) == (["mper", "change_f1"], {})
    assert "no reference contains onomatopoeia" in explicit.missing["mper"]


def test_token_metrics_romanize_kana():
    assert score(["A ブーン sound"], ['A "buun" sound'], "rouge_l").scores == {"rouge_l": 1}


@pytest.mark.usefixtures("ja_extra")
@pytest.mark.parametrize("tokenizer", ["ptb", "nltk"])
def test_japanese_captions_are_segmented(tokenizer):
    candidate, reference = "「ブーン」の音が消えた。", "ブーンの音が現れた"
    result = score([candidate], [reference], "bleu_1,spice", tokenizer=tokenizer)
    assert result.scores == {"bleu_1": pytest.approx(5 / 6)}
    assert "English only" in result.missing["spice"]
    assert "ja:pyopenjtalk" in result.signature


@pytest.mark.parametrize(
    ("candidates", "references", "message"),
    [("a", "b", "must be lists"), (["a"], [], "1 candidates"), ([], [], "no items")],
)
def test_score_rejects_invalid_arguments(candidates, references, message):
    with pytest.raises(InputError, match=message):
        score(candidates, references)
