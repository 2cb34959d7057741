from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np
import pytest
from helpers import make_tone, make_white_noise, run_process
from scipy.signal import hilbert, periodogram

from onocap.config_validation import validate_arguments
from onocap.data.corpora import injected, simulated
from onocap.data.splits import Split
from onocap.data.synthesis import onomatopoeia_rules
from onocap.data.synthesis.changes import ChangeSampler
from onocap.data.synthesis.onomatopoeia_rules import Acoustics, estimate_acoustics
from onocap.data.synthesis.scenes import Scene, render_scene
from onocap.data.synthesis.sounds import SyntheticSound
from onocap.errors import InputError
from onocap.text.caption_parser import parse_change_labels
from onocap.text.delexicalization import parse_caption
from onocap.text.phonotactics import is_well_formed
from onocap.text.templates import CATEGORIES, CHANGES, REVERSED


class QuietMachine:
    """Renders the same noise for both clips, so that a test can subtract it."""

    def render(self, rng):
        return [make_white_noise(0, 10, 0.001), make_white_noise(0, 10, 0.001)]


def render_sources(category, kind, count=6):
    rng, pairs = np.random.default_rng(1), []
    while len(pairs) < count:
        change = ChangeSampler().sample_change(rng, category)
        if change.kind == kind and any(change.sources):
            pair = render_scene(Scene(QuietMachine(), (change,), len(pairs)))
            pairs.append([waveform - make_white_noise(0, 10, 0.001) for waveform in pair])
    return pairs


def compute_energy(sound):
    return np.square(sound).sum()


def compute_centroid(sound):
    frequencies, power = periodogram(sound)
    return np.average(frequencies, weights=power)


@pytest.mark.parametrize("category", CATEGORIES)
def test_rendered_audio_matches_change_kind(category):
    for before, after in render_sources(category, "appeared"):
        assert compute_energy(before) == 0 < compute_energy(after)
    for before, after in render_sources(category, "disappeared"):
        assert compute_energy(before) > 0 == compute_energy(after)
    for kind, measure, min_ratio in (
        ("louder", compute_energy, 2.5),
        ("higher", compute_centroid, 1.05),
    ):
        assert all(measure(a) / measure(b) > min_ratio for b, a in render_sources(category, kind))
        assert all(
            measure(b) / measure(a) > min_ratio for b, a in render_sources(category, REVERSED[kind])
        )
    for before, after in render_sources(category, None):
        assert compute_energy(after) == pytest.approx(compute_energy(before), rel=0.6)
        assert compute_centroid(after) == pytest.approx(compute_centroid(before), rel=0.25)


def test_faster_increases_onset_count_or_modulation_rate():
    for category in "periodic", "non_periodic":
        assert all(
            compute_energy(a) > 1.1 * compute_energy(b)
            for b, a in render_sources(category, "faster")
        )
    for pair in render_sources("stationary", "faster"):
        before, after = (
            periodogram(np.abs(hilbert(waveform)))[1][:100].argmax() for waveform in pair
        )
        assert after > 1.4 * before


def test_every_change_occurs_in_every_category_with_onomatopoeia():
    counts = defaultdict(Counter)
    for item in simulated.load(CATEGORIES, Split(), 400).items:
        for category, (caption,) in item.references.items():
            (label,) = parse_change_labels(caption)
            counts[category][label.change] += 1
            assert bool(label.word) == (label.change != "none")
    assert all(set(counts[category]) == {*CHANGES, "none"} for category in CATEGORIES)


def test_reversed_pair_has_opposite_label_and_same_split():
    corpus = simulated.load(["periodic"], Split(), 60, seconds=1)
    train = corpus.split("train")
    for forward, backward in zip(train[::2], train[1::2], strict=False):
        assert forward.clips == backward.clips[::-1]
        first, second = (
            parse_change_labels(i.references["periodic"][0])[0].change for i in (forward, backward)
        )
        assert second == REVERSED.get(first, "none")
    keys = [{c.key for i in corpus.split(name) for c in i.clips} for name in ("train", "test")]
    assert keys[0].isdisjoint(keys[1])


@pytest.mark.parametrize("target_name", ["stationary", "onomatopoeia"])
def test_simulated_corpus_is_determined_by_seed(target_name):
    first, repeated, other = (simulated.load([target_name], Split(seed=n), 9, 1) for n in (0, 0, 1))
    assert first.fingerprint() == repeated.fingerprint() != other.fingerprint()
    sound = first.items[0].clips[0].read()
    render_scene.cache_clear()
    np.testing.assert_array_equal(sound, repeated.items[0].clips[0].read())
    assert sound.dtype == np.float32


def test_simulated_events_have_many_well_formed_words():
    items = simulated.load(["onomatopoeia"], Split(), 500).items
    words = {item.references["onomatopoeia"][0] for item in items}
    assert len(words) > 100
    assert all(is_well_formed(word.split()) for word in words)


def estimate_word(waveform, steady):
    return " ".join(onomatopoeia_rules.derive_word(estimate_acoustics(waveform, steady)))


def test_estimate_acoustics_gives_same_word_as_synthesis_parameters():
    assert estimate_word(make_tone(120), steady=True) == "b u: N"
    assert estimate_word(np.diff(make_white_noise(0)), steady=True) == "sh i:"
    ring = Acoustics(frequency=600, noisy=False, attack=0.001, duration=0.3)
    tick = replace(ring, frequency=4500, noisy=True, duration=0.05)
    for acoustics, expected in (ring, "k o N"), (tick, "ch i q"):
        waveform = SyntheticSound(acoustics, 0.1, 0).render(np.random.default_rng(0), 0)
        assert estimate_word(waveform, steady=False) == expected
        assert " ".join(onomatopoeia_rules.derive_word(acoustics)) == expected


def test_wide_pairs_are_finite_mostly_unchanged_and_vary_in_length():
    items = simulated.load(CATEGORIES, Split(), 120, seconds=2, variety="wide").items
    clips = [clip.read() for item in items for clip in item.clips]
    assert all(np.isfinite(clip).all() and clip.dtype == np.float32 for clip in clips)
    assert len({len(clip) for clip in clips}) > 3
    changes = [
        [parse_change_labels(text)[0].change for (text,) in i.references.values()] for i in items
    ]
    assert 0.5 < np.mean(np.array(changes) == "none") < 0.7
    for item_changes, before, after in zip(changes, clips[::2], clips[1::2], strict=True):
        if item_changes == ["none"] * 3 and len(before) == len(after) == 32_000:
            assert compute_energy(after) == pytest.approx(compute_energy(before), rel=0.9)


@pytest.mark.parametrize("variety", ["plain", "wide"])
def test_structured_labels_equal_parsed_captions(variety):
    items = simulated.load(CATEGORIES, Split(), 1500, variety=variety).items
    for target in {target for item in items for target in item.get_targets()}:
        assert target.structure == parse_caption(target.text)


def test_synthesis_does_not_import_torch(tmp_path):
    code = """
import sys
from onocap.data.corpora import injected, simulated
from onocap.data.splits import Split
simulated.load(["stationary"], Split(), 4, 1).items[0].clips[0].read()
assert "torch" not in sys.modules
"""
    run_process("-c", code, cache=tmp_path)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("size", 1),
        ("seconds", 0.5),
        ("seconds", 61),
        ("variety", "narrow"),
        ("test_share", 0),
        ("test_share", 0.6),
    ],
)
def test_loader_annotations_reject_invalid_settings(name, value):
    valid, skipped = {"size": 2, "seconds": 1, "recordings": "."}, ["target_names", "split"]
    validate_arguments(injected.load, valid, "data.", skipped)
    with pytest.raises(InputError, match=f"data.{name}={value}"):
        validate_arguments(injected.load, valid | {name: value}, "data.", skipped)
