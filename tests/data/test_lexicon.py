from itertools import product

import numpy as np
import pytest
from helpers import make_impulse, make_tone, write_audio

from onocap.data.corpora import lexicon
from onocap.data.splits import Split
from onocap.data.synthesis.lexicon import Profile, expand_pattern, load_kinds, sample_words
from onocap.errors import InputError
from onocap.text.kana import to_kana
from onocap.text.phonotactics import is_well_formed


def test_every_profile_matches_a_rule_and_every_word_is_well_formed():
    grid = list(product(range(1, 9), np.geomspace(0.01, 5, 12), np.geomspace(60, 7000, 12)))
    assert {kind.esc50 for kind in load_kinds().values()} == {None, *range(50)}
    for name, kind in load_kinds().items():
        assert all(any(r.matches(Profile(name, *values)) for r in kind.rules) for values in grid)
        patterns = [pattern for rule in kind.rules for pattern in rule.get_patterns("onomatopoeia")]
        assert all(
            is_well_formed(expand_pattern(p, "onomatopoeia", 3, 0).split()) for p in patterns
        )


@pytest.mark.parametrize(
    ("pattern", "count", "expected"),
    [("(コン)ッ", 3, "コンコンコンッ"), ("ジ[リ]", 1, "ジリリリリ"), ("ピンポン", 4, "ピンポン")],
)
def test_expand_pattern(pattern, count, expected):
    assert to_kana(expand_pattern(pattern, "onomatopoeia", count, 0).split()) == expected


def test_prior_counts_favour_frequent_spellings():
    profile, rng = Profile("dog", 1, 0.2, 800), np.random.default_rng(0)
    words = sample_words(profile, "onomatopoeia", 20, {"ワウ": 1e60}, rng)
    assert set(words) == {"w a u"}


def test_load_finds_classes_and_keeps_variants_in_one_split(tmp_path):
    knocks = make_impulse(0.1, 1) + make_impulse(0.5, 1)
    write_audio(tmp_path / "1-100-A-0.wav", knocks)
    write_audio(tmp_path / "Door wood knock" / "a.wav", knocks / 2)
    write_audio(tmp_path / "unknown.wav", make_tone(1500))
    items = lexicon.load(["english"], Split(0.3, 0), str(tmp_path), 3, 0).items
    dog, knock, unknown = (set(item.references["english"]) for item in items[::4])
    assert dog <= {"woof woof", "bark bark", "ruff ruff"}
    assert knock == {"knock knock"}
    assert unknown <= {"beeeep", "ding", "ping"}
    assert all(len({item.split for item in items[n : n + 4]}) == 1 for n in (0, 4, 8))
    assert all(np.isfinite(item.clips[0].read()).all() for item in items)


def test_synthetic_events_are_deterministic():
    first, second = (lexicon.load(["onomatopoeia"], Split(), synthetic_size=30) for _ in range(2))
    assert first.fingerprint() == second.fingerprint()
    for item, other in zip(first.items, second.items, strict=True):
        np.testing.assert_array_equal(item.clips[0].read(), other.clips[0].read())


def test_load_rejects_invalid_word_count(tmp_path):
    (path := tmp_path / "counts.csv").write_text("word,count\n!?,3\nドン,many\n", encoding="utf-8")
    with pytest.raises(InputError, match="line 3: count must be an integer"):
        lexicon.load(["onomatopoeia"], Split(), word_counts=str(path))
