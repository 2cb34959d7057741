import Levenshtein
import pytest

from onocap.metrics import score
from onocap.metrics.items import Item, infer_task

# Miyazaki et al. 2018, Table III: the ground truth, and the CTC model's prediction.
TABLE_III = [
    ("p i p o N", "p i p o N"),
    ("sh a r a r a r a", "sh a r a r a"),
    ("k a ch a:", "k o t a k a N"),
    ("k o: N", "k o: N"),
    ("p u k i N", "k o N"),
    ("ch i N", "ch i N"),
    ("gy u: N", "gy u: N"),
    ("b a q", "b a q"),
    ("t o N", "t o N"),
    ("j i:", "j i j i j i j i j i"),
    ("j i r i j i r i", "j i r i j i r i"),
    ("ch i q", "ch i"),
]


def test_per_and_wer_match_miyazaki_table_iii():
    references, candidates = zip(*TABLE_III, strict=True)
    scores = score(candidates, references).scores
    assert (scores["per"], scores["wer"]) == (20 / 50, 5 / 12)


def test_error_rates_accept_multiple_references_in_kana_or_phonemes():
    result = score(["k o N", ""], [["コーン", "こん", "カンカン"], "b a q"], "fast")
    assert result.scores == {"per": (1 + 0 + 4 + 3) / 15, "wer": 3 / 4, "nearest_per": 1 / 2}


def test_per_does_not_normalize_phonemes():
    assert score(["k y u"], ["ky u"]).scores["per"] == 1


@pytest.mark.parametrize(("reference", "candidate"), TABLE_III)
def test_error_rates_match_the_levenshtein_package(reference, candidate):
    expected = Levenshtein.distance(reference.split(), candidate.split()) / len(reference.split())
    assert score([candidate], [reference]).scores["per"] == expected


def test_per_error_names_the_unparsable_item():
    assert "item 0: cannot read '音'" in score(["音"], ["コン"]).missing["per"]


@pytest.mark.parametrize(
    ("candidate", "references", "expected"),
    [
        ('A "gaga" sound', ['A "gagaga" sound'], 2 / 6),
        ('A "gagaga" sound', ["A ガガ sound"], 2 / 4),
        ("No sound", ['A "gaga" sound'], 1),
        # kan is 3 edits from pii (p i:), which is 3 from kan: (0 + 3/3 + 3/2 + 0) / 4.
        ('"kan" changed to "pii"', ['From "kan" to "pii"'], 0.625),
        ('"pii" changed to "kan"', ['From "kan" to "pii"'], 0.625),
        ('A "kon" sound', ['A "kan" sound', 'A "kon" sound', "A sound"], (1 / 3 + 0) / 2),
    ],
)
def test_mper_matches_equation_7(candidate, references, expected):
    assert score([candidate], [references], "mper").scores["mper"] == pytest.approx(expected)


def test_mper_reports_its_floor_and_skipped_counts():
    captions = ['"kan" changed to "pii"', 'A "kan" sound', 'Just "3 beeps"']
    result = score(captions, captions, "mper")
    assert result.scores["mper"] == 0.625 / 2
    assert result.notes == {"mper_floor": 0.625 / 2, "mper_skipped": 1, "mper_unreadable_words": 1}
    assert result.per_item()["2"] == {}


def test_mper_recognizes_unquoted_known_words():
    result = score(["a gaga sound"], ["a gagaga sound"], "mper", sound_words=["gaga", "gagaga"])
    assert result.scores["mper"] == pytest.approx(1 / 3)
    assert "sound-words:" in result.signature


@pytest.mark.parametrize(
    ("candidate", "reference"),
    [
        ("konkon", "konkon"),
        ("コンコン", "Konnkonn"),
        ("pi- pi-", "pii pii"),
        ("gatyan", "ガチャン"),
    ],
)
def test_bare_romaji_is_scored_as_onomatopoeia(candidate, reference):
    result = score([candidate], [reference], "fast")
    assert result.scores == {"per": 0, "wer": 0, "nearest_per": 0}
    assert "phonemes:rwcp-" in result.signature


@pytest.mark.parametrize("caption", ["no change", "none", "Gone.", "a man", "louder"])
def test_english_that_resembles_romaji_is_scored_as_a_caption(caption):
    assert infer_task([Item("0", caption, (caption,))]) == "captions"


def test_mper_is_zero_across_romanization_systems():
    candidates = [f'A "{word}" sound.' for word in ("huu", "gatyan", "pi-", "katixtu")]
    references = [f'A "{word}" sound.' for word in ("fuu", "gachan", "pii", "カチッ")]
    assert score(candidates, references, "mper").scores == {"mper": 0}
