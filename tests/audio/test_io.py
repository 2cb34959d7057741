import os
import sys

import numpy as np
import pytest
import soundfile
import torch
from helpers import make_tone, make_white_noise, write_audio

from onocap.audio.io import find_audio_files, read_audio, to_waveform
from onocap.errors import InputError


@pytest.mark.parametrize("rate", [8000, 16_000, 44_100, 192_000])
@pytest.mark.parametrize("channels", [1, 2, 8])
def test_read_audio_resamples_and_downmixes(tmp_path, rate, channels):
    path = write_audio(
        tmp_path / "a.wav", np.tile(make_tone(440, rate=rate)[:, None], channels), rate
    )
    np.testing.assert_allclose(read_audio(path)[200:-200], make_tone(440)[200:-200], atol=1e-3)


def test_read_audio_resamples_to_the_requested_rate(tmp_path):
    actual = read_audio(write_audio(tmp_path / "a.wav", make_tone(440)), sample_rate=44_100)
    np.testing.assert_allclose(actual[999:-999], make_tone(440, rate=44_100)[999:-999], atol=1e-3)


@pytest.mark.parametrize(
    ("dtype", "subtype"), [("int16", "PCM_16"), ("int32", "PCM_32"), ("float64", "DOUBLE")]
)
def test_to_waveform_equals_read_audio(tmp_path, dtype, subtype):
    channels = np.stack([make_white_noise(0), make_white_noise(1)], axis=1)
    path = write_audio(tmp_path / "a.wav", channels, 44_100, subtype=subtype)
    samples, expected = soundfile.read(path, dtype=dtype)[0], read_audio(path)
    for layout in samples, samples.T, torch.from_numpy(samples.T.copy()):
        np.testing.assert_array_equal(to_waveform(layout, 44_100), expected)


def test_to_waveform_accepts_unsigned_pcm_and_bfloat16():
    tensor = torch.tensor([[-1, 0, 0.5]], dtype=torch.bfloat16, requires_grad=True)
    for samples in np.array([0, 128, 192], np.uint8), tensor:
        np.testing.assert_array_equal(to_waveform(samples, 16_000), [-1, 0, 0.5])


@pytest.mark.parametrize(
    ("samples", "rate", "cause"),
    [
        (np.zeros(0), 16_000, "no audio"),
        (np.zeros((2, 2, 99)), 16_000, "shape"),
        (np.zeros((80, 300)), 16_000, "at most 64 channels"),
        (np.zeros(99, np.int64), 16_000, "dtype int64"),
        (np.zeros(99, complex), 16_000, "dtype complex"),
        (np.array([0, np.nan]), 16_000, "NaN"),
        (np.array([0, -1e300]), 16_000, "times full scale"),
        (np.zeros(99), 16, "sample rate of 16 Hz"),
        (np.zeros(99), None, "sample rate of None"),
        (np.zeros(3000), 1000, "the limit is 2 s"),
    ],
)
def test_to_waveform_errors_name_array_and_cause(samples, rate, cause):
    with pytest.raises(InputError, match=f"query: .*{cause}"):
        to_waveform(samples, rate, max_seconds=2, name="query")


@pytest.mark.parametrize("suffix", ["ogg", "mp3"])
def test_read_audio_decodes_lossy_formats_approximately(tmp_path, suffix):
    path = write_audio(tmp_path / f"a.{suffix}", make_tone(440, rate=44_100), 44_100)
    np.testing.assert_allclose(read_audio(path)[999:-999], make_tone(440)[999:-999], atol=0.01)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems reject such a name")
def test_read_audio_accepts_shift_jis_filename(tmp_path):
    write_audio(tmp_path / "a.wav", make_white_noise(0)).rename(
        tmp_path / os.fsdecode("音.wav".encode("cp932"))
    )
    assert [len(read_audio(path)) for path in find_audio_files(tmp_path)] == [16_000]


@pytest.mark.parametrize("rate", [16, 48])
def test_raw_file_uses_sample_rate_of_directory_name(tmp_path, rate):
    (directory := tmp_path / f"{rate}khz").mkdir()
    (make_tone(440, rate=rate * 1000) * 32768).astype("<i2").tofile(directory / "000.raw")
    np.testing.assert_allclose(
        read_audio(directory / "000.raw")[99:-99], make_tone(440)[99:-99], atol=1e-3
    )


def test_read_audio_errors_name_file_and_cause(tmp_path):
    (tmp_path / "empty.wav").touch()
    (tmp_path / "loose.raw").write_bytes(bytes(100))
    write_audio(tmp_path / "nothing.wav", np.zeros(0))
    write_audio(tmp_path / "nan.wav", np.full(100, np.nan), subtype="FLOAT")
    write_audio(tmp_path / "huge.wav", make_white_noise(0, level=1e18), subtype="FLOAT")
    write_audio(tmp_path / "long.wav", make_white_noise(0, 3))
    for name, cause in [
        ("absent.wav", "no such file"),
        ("empty.wav", "not readable"),
        ("loose.raw", "16khz or 48khz"),
        ("nothing.wav", "no audio"),
        ("nan.wav", "NaN"),
        ("huge.wav", "times full scale"),
        ("long.wav", "the limit is 2 s"),
    ]:
        with pytest.raises(InputError, match=f"{name}.*{cause}"):
            read_audio(tmp_path / name, max_seconds=2)


def test_find_audio_files_skips_hidden_files(tmp_path):
    for name in "b/x.WAV", "a.ogg", "._a.wav", ".trash/c.wav", "notes.txt":
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert find_audio_files(tmp_path) == [tmp_path / "a.ogg", tmp_path / "b/x.WAV"]


def test_find_audio_files_follows_symlinks_once(tmp_path):
    write_audio(tmp_path / "elsewhere/a.wav", make_white_noise(0, 0.1))
    (root := tmp_path / "root").mkdir()
    (root / "link").symlink_to(tmp_path / "elsewhere")
    (root / "loop").symlink_to(root)
    assert find_audio_files(root) == [root / "link/a.wav"]
