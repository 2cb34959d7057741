"""Pinned outputs of the synthesizer.

If the sample statistics change, increment `SYNTHESIS_VERSION` and record all values again.
A change of the keys or fingerprints alone stops stored runs from resuming for no reason.
"""

import json
from dataclasses import astuple, make_dataclass, replace

import numpy as np
import pytest
from helpers import FORMAT_1, make_white_noise, write_audio

from onocap.data.corpora import injected, manifest, simulated
from onocap.data.items import FileClip
from onocap.data.migrations import compute_format_1_fingerprint
from onocap.data.splits import Split
from onocap.data.synthesis.dsp import call_without_avx512
from onocap.data.synthesis.keys import SYNTHESIS_VERSION, compute_clip_key
from onocap.data.synthesis.onomatopoeia_rules import Acoustics
from onocap.text import templates
from onocap.text.templates import CATEGORIES

RECORDINGS, EVENTS = str(FORMAT_1 / "machine"), str(FORMAT_1 / "audio")
LOADERS = {
    "events": lambda: simulated.load(["onomatopoeia"], Split(), 40),
    "simulated": lambda: simulated.load(CATEGORIES, Split(), 40, 1.0),
    "simulated_wide": lambda: simulated.load(CATEGORIES, Split(), 40, 1.0, "wide"),
    "injected": lambda: injected.load(CATEGORIES, Split(), 40, RECORDINGS, EVENTS, 1.0),
    "injected_wide": lambda: injected.load(
        CATEGORIES, Split(), 40, RECORDINGS, EVENTS, 1.0, variety="wide"
    ),
}
# The first clip's key and the corpus fingerprint.
EXPECTED_HASHES = {
    "events": ("3381fbbb6322cdf1af3f2753", "2b42b51bde95c3c181b42666"),
    "simulated": ("669298bf8dcc17f995ea2af6/0", "2110b474ef2a47569c9c116f"),
    "simulated_wide": ("7720269f48bb8460881bd9e4/0", "1a7181e7114c2debe96d3b8c"),
    "injected": ("5b143085bc45d94e74cef89a/0", "987c442c038588c57ebff4c7"),
    "injected_wide": ("14d4b15c668791822685c5d1/0", "56aae0db8ae79dff1fe804e6"),
}
EXPECTED_STATISTICS = {
    "events": (-34.5605, -43.6255, 34.2846),
    "simulated": (-34.4374, -40.1763, 49.4098),
    "simulated_wide": (-32.4961, -37.3737, 46.3093),
    "injected": (-27.311, -37.1615, 48.5756),
    "injected_wide": (-29.1532, -37.5111, 49.4107),
}


def compute_statistics(waveform):
    """Return the levels in dB of the signal and its first difference, and its temporal centroid."""
    power, difference = np.square(waveform, dtype=float), np.diff(waveform).astype(float)
    levels_db = 10 * np.log10([power.mean(), np.square(difference).mean()])
    return *levels_db, np.average(np.linspace(0, 100, len(power)), weights=power)


@pytest.mark.parametrize("name", LOADERS)
def test_seeded_corpus_matches_pinned_hashes_and_statistics(name):
    corpus = LOADERS[name]()
    clips = [clip for item in corpus.items for clip in item.clips]
    statistics = np.mean([compute_statistics(clip.read()) for clip in clips], axis=0)
    assert SYNTHESIS_VERSION == 1
    assert statistics == pytest.approx(EXPECTED_STATISTICS[name], abs=1e-3)
    assert (clips[0].key, corpus.fingerprint()) == EXPECTED_HASHES[name]


def test_format_1_fingerprint_matches_stored_runs():
    split = Split(375, 200)
    loaders = {
        "simulated_run": lambda: simulated.load(["stationary"], split, 45, seconds=1),
        "injected_run": lambda: injected.load(
            CATEGORIES, split, 45, RECORDINGS, seconds=1, variety="wide"
        ),
    }
    for name, load in loaders.items():
        corpus = call_without_avx512(load)  # the CPU that wrote the fixtures
        metadata = json.loads((FORMAT_1 / name / "run.json").read_text())
        assert compute_format_1_fingerprint(corpus) == metadata["data"]["fingerprint"]


def test_format_1_fingerprint_of_manifest_is_current_fingerprint():
    corpus = manifest.load(["stationary"], Split(), str(FORMAT_1 / "pairs.csv"))
    assert (
        compute_format_1_fingerprint(corpus) == corpus.fingerprint() == "664e7aa95c9f29123483010e"
    )


def test_fingerprint_ignores_template_wording(monkeypatch):
    original = LOADERS["simulated"]()
    monkeypatch.setitem(templates.TEMPLATES, "appeared", 'There is a new "{word}" sound.')
    reworded = LOADERS["simulated"]()
    assert [i.references for i in reworded.items] != [i.references for i in original.items]
    assert reworded.fingerprint() == original.fingerprint()


def test_clip_key_depends_on_values_but_not_on_names_or_numeric_types():
    acoustics = Acoustics(440.5, True, 1.0, np.inf)
    renamed = make_dataclass("Renamed", "abcd")(*astuple(acoustics))
    retyped = Acoustics(np.float64(440.5), np.True_, 1, np.inf)
    assert compute_clip_key(acoustics) == compute_clip_key(renamed) == compute_clip_key(retyped)
    for change in {"frequency": 440.5001}, {"noisy": False}, {"attack": 2}, {"duration": 3}:
        assert compute_clip_key(replace(acoustics, **change)) != compute_clip_key(acoustics)


def test_clip_key_depends_on_file_content_but_not_on_path(tmp_path):
    original, duplicate, different = (
        compute_clip_key((FileClip(write_audio(tmp_path / f"{name}.wav", make_white_noise(seed))),))
        for name, seed in zip("abc", (0, 0, 1), strict=True)
    )
    assert original == duplicate != different
