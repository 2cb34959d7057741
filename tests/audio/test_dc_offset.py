import numpy as np
import pytest
import soxr
from helpers import FORMAT_1, make_tone, make_white_noise, write_audio

import onocap
from onocap.audio.io import read_audio
from onocap.component import build_from_config
from onocap.data.items import FileClip
from onocap.features.cache import FeatureCache
from onocap.models.files import load_model

SOUND = make_tone(900, 0.5, 0.02) + make_white_noise(0, 0.5, 0.001)


def test_zero_padded_clip_is_unchanged(tmp_path):
    path = write_audio(tmp_path / "a.wav", np.pad(np.abs(SOUND), 1000))
    np.testing.assert_array_equal(read_audio(path, min_dc_offset=0), read_audio(path))


@pytest.mark.usefixtures("feature_cache")
@pytest.mark.parametrize("name", ["blstm_ctc", "gmm_hmm", "consensus"])
@pytest.mark.parametrize(("rate", "padding"), [(16_000, 0), (44_100, 0), (44_100, 20_000)])
@pytest.mark.parametrize("is_format_1", [False, True])
def test_offset_affects_no_transcriber(tmp_path, name, rate, padding, is_format_1):
    model = stored_model = load_model(FORMAT_1 / "models" / name)
    samples = soxr.resample(SOUND, 16_000, rate)
    if is_format_1:  # it retains a small offset, so the clip must have none
        samples -= samples.mean()
    else:
        model = build_from_config(stored_model.get_config()).eval()
        model.load_state_dict(stored_model.state_dict())
    samples = np.pad(samples, padding)
    paths = [
        write_audio(tmp_path / f"{offset}.wav", samples + offset, rate, subtype="FLOAT")
        for offset in (0, 0.02, -0.2 if is_format_1 else -0.002)
    ]
    for events in False, True:
        expected, *results = onocap.transcribe(paths, model, n_best=1, events=events)
        assert len(results) == 2
        for actual in results:
            assert (actual.kana, actual.start) == (expected.kana, expected.start)
            probability = expected.n_best[0].probability
            assert actual.n_best[0].probability == pytest.approx(probability, abs=1e-3)
    clips = list(map(FileClip, paths))
    expected, *training_features = FeatureCache(clips, model.frontend).get_features(clips)
    for actual in training_features:
        np.testing.assert_allclose(actual, expected, atol=0.15, rtol=2e-3)
    waveform = read_audio(paths[0])
    actual, expected = model.frontend.extract(waveform + 0.02), model.frontend.extract(waveform)
    np.testing.assert_allclose(actual, expected, atol=0.15, rtol=2e-3)
