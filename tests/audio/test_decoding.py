"""libsndfile is the reference for lossless files. PyAV writes the formats that it lacks."""

import io
import struct

import av
import numpy as np
import pytest
import soundfile
import soxr
from helpers import make_tone, make_white_noise, write_audio

from onocap.audio.encoding import encode_audio
from onocap.audio.io import find_audio_files, read_audio, read_sample_rate
from onocap.errors import InputError

RATE = 48_000


class Pipe:
    """A file that cannot seek, so that a muxer cannot write the length into the header."""

    def __init__(self, file):
        self.name, self.write = file.name, file.write


def write_encoded(path, waveform, codec, rate=RATE, is_pipe=False, quality=None, **options):
    frame = av.AudioFrame.from_ndarray(waveform[None].astype("f4"), "flt", "mono")
    frame.sample_rate, frame.pts = rate, 0
    with (
        path.open("wb") as file,
        av.open(Pipe(file) if is_pipe else file, "w", container_options=options) as container,
    ):
        codec_options = {"flags": "qscale", "global_quality": quality} if quality else {"b": "96k"}
        stream = container.add_stream(codec, rate, codec_options, layout="mono")
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return path


def read_complete(path, **options):
    return read_audio(path, on_warning=pytest.fail, **options)


def patch_file(path, offset, layout, value):
    content = bytearray(path.read_bytes())
    struct.pack_into(layout, content, offset, value)
    path.write_bytes(content)
    return path


def make_chirp(rate):
    times = np.arange(2 * rate) / rate
    return 0.2 * np.sin(2 * np.pi * (200 + 300 * times) * times)


@pytest.mark.parametrize(("channel_count", "rate"), [(1, 16_000), (2, 44_100), (8, 11_111)])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        *(("a.wav", {"subtype": f"PCM_{bits}"}) for bits in ("U8", 16, 24, 32)),
        *(("a.wav", {"subtype": subtype}) for subtype in ("FLOAT", "DOUBLE", "ULAW")),
        *((f"a.{suffix}", {"subtype": "PCM_S8"}) for suffix in ("aiff", "flac")),
        *((f"a.{s}", {"subtype": "PCM_24"}) for s in ("aiff", "flac", "caf", "w64", "au")),
        *(("a.wav", {"subtype": "PCM_24", "format": f}) for f in ("WAVEX", "RF64", "NIST")),
        ("a.wav", {"endian": "BIG"}),
        ("音 [1], a%d.FLAC", {}),
    ],
)
def test_lossless_file_equals_libsndfile(tmp_path, name, options, channel_count, rate):
    samples = np.random.default_rng(0).uniform(-1, 1, (5001, channel_count))
    path, blocks = write_audio(tmp_path / name, samples, rate, **options), []
    expected = soundfile.read(path, dtype="float32", always_2d=True)[0]
    actual = read_complete(path, on_block=blocks.append)
    np.testing.assert_array_equal(np.concatenate(blocks), expected)
    mean = expected.mean(axis=1, dtype=np.float64).astype(np.float32)
    np.testing.assert_array_equal(actual, soxr.resample(mean, rate, 16_000))
    assert read_sample_rate(path) == rate


@pytest.mark.parametrize(
    ("suffix", "codec"),
    [
        *((suffix, "aac") for suffix in ("m4a", "mp4", "mov", "3gp")),
        *((suffix, "libopus") for suffix in ("webm", "opus", "mka")),
        *(("m4a", "alac"), ("caf", "alac"), ("mp3", "libmp3lame"), ("wv", "wavpack")),
    ],
)
def test_compressed_file_is_found_and_decoded_without_encoder_delay(tmp_path, suffix, codec):
    path = write_encoded(tmp_path / f"a.{suffix}", make_chirp(RATE), codec)
    assert find_audio_files(tmp_path) == [path]
    actual, expected = read_complete(path), make_chirp(16_000)
    assert len(actual) == len(expected)
    np.testing.assert_allclose(actual[999:-999], expected[999:-999], atol=0.03)


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("a.aac", "aac", {}),
        ("a.wma", "wmav2", {}),
        ("a.mp4", "aac", {"is_pipe": True, "movflags": "frag_keyframe+empty_moov"}),
        ("a.webm", "libopus", {"is_pipe": True}),
        ("a.flac", "flac", {"is_pipe": True}),
        ("a.wav", "pcm_s16le", {"is_pipe": True}),
        ("b.wav", "pcm_s16le", {"is_pipe": True, "rf64": "always"}),
        ("a.aiff", "pcm_s16be", {"is_pipe": True}),
        ("a.w64", "pcm_s16le", {"is_pipe": True}),
        ("a.caf", "pcm_s16be", {"is_pipe": True}),
        ("a.mp3", "libmp3lame", {"write_xing": "0", "quality": "236"}),
    ],
)
def test_stream_without_exact_length_is_complete_and_limited(tmp_path, name, codec, options):
    # A variable bit rate is highest in the noise, so a length estimated from it is too short.
    waveform = np.concatenate([make_white_noise(0, 1.5, 0.1), np.zeros(2 * RATE), make_chirp(RATE)])
    path = write_encoded(tmp_path / name, waveform, codec, **options)
    actual = read_complete(path)
    assert len(actual) / 16_000 == pytest.approx(4.5, abs=0.06)
    assert actual[-16_000:-2000].std() == pytest.approx(0.2 / 2**0.5, rel=0.05)
    with pytest.raises(InputError, match="the limit is 4 s"):
        read_audio(path, max_seconds=4)


@pytest.mark.parametrize("sample_count", [2000, 44_100, 200_000])
def test_vorbis_file_equals_libsndfile(tmp_path, sample_count):
    for waveform in make_tone(440, 13), make_white_noise(0, 13):
        path = write_audio(tmp_path / "a.ogg", waveform[:sample_count], 44_100)
        actual = read_complete(path, sample_rate=44_100)
        np.testing.assert_allclose(actual, soundfile.read(path)[0], atol=1e-6)


def test_amr_file_is_decoded(tmp_path):
    (path := tmp_path / "a.amr").write_bytes(b"#!AMR\n" + (b"\x3c" + bytes(31)) * 50)  # 20 ms each
    assert (len(read_complete(path)), read_sample_rate(path)) == (16_000, 8000)


def test_mp3_tags_and_concatenation_lose_no_audio(tmp_path):
    content = write_encoded(path := tmp_path / "a.mp3", make_chirp(RATE), "libmp3lame").read_bytes()
    path.write_bytes(content + b"APETAGEX" + bytes(range(200)) + b"TAG" + bytes(125))
    assert len(read_complete(path)) == 32_000
    path.write_bytes(content * 2)
    assert len(read_audio(path)) / 16_000 == pytest.approx(4, abs=0.1)


@pytest.mark.parametrize(("size", "is_warned"), [(0, False), (2**32 - 1, False), (1000, True)])
def test_wav_with_false_length_is_complete_and_limited(tmp_path, size, is_warned):
    expected = read_complete(path := write_audio(tmp_path / "a.wav", make_white_noise(0, 3)))
    patch_file(patch_file(path, 4, "<I", size), 40, "<I", size)
    warnings = []
    np.testing.assert_array_equal(read_audio(path, on_warning=warnings.append), expected)
    assert len(warnings) == is_warned
    with pytest.raises(InputError, match="the limit is 2 s"):
        read_audio(path, max_seconds=2)


@pytest.mark.parametrize("sample_count", [0, 1000])
def test_flac_with_missing_or_false_length_is_complete(tmp_path, sample_count):
    expected = read_complete(path := write_audio(tmp_path / "a.flac", make_white_noise(0)))
    np.testing.assert_array_equal(read_complete(patch_file(path, 22, ">I", sample_count)), expected)


@pytest.mark.parametrize("trailer", [bytes(9000), b"iXML" + struct.pack("<I", 9000) + b"x" * 9000])
def test_wav_padding_and_metadata_are_not_samples(tmp_path, trailer):
    expected = read_complete(path := write_audio(tmp_path / "a.wav", make_white_noise(0)))
    path.write_bytes(path.read_bytes() + trailer)
    np.testing.assert_array_equal(read_complete(path), expected)


def test_limit_stops_decoding_a_stream_without_length(tmp_path):
    path = write_audio(tmp_path / "a.flac", np.resize(make_tone(440), 2**21), 8000)
    patch_file(path, 22, ">I", 0)  # the sample count
    with pytest.raises(InputError, match=r"at least 13\d s; the limit is 60 s"):
        read_audio(path, 60, on_block=pytest.fail)


@pytest.mark.parametrize(
    ("name", "patch", "cause"),
    [
        ("a.wav", (24, "<I", 10), "sample rate of 10 Hz"),
        ("a.wav", (24, "<I", 2**31 - 1), "sample rate of 2147483647 Hz"),
        ("a.flac", (22, ">I", 2**32 - 1), "the limit is 21600 s"),
    ],
)
def test_invalid_header_is_rejected_before_any_block(tmp_path, name, patch, cause):
    path = patch_file(write_audio(tmp_path / name, make_white_noise(0)), *patch)
    with pytest.raises(InputError, match=f"{name}: .*{cause}"):
        read_audio(path, on_block=pytest.fail)


@pytest.mark.parametrize("suffix", ["wav", "rf64", "flac", "ogg", "mp3", "aiff", "m4a", "webm"])
def test_truncated_file_gives_error_or_prefix_with_warning(tmp_path, suffix, caplog, capfd):
    path, waveform = tmp_path / f"a.{suffix}", make_white_noise(0, 3)
    if codec := {"m4a": "aac", "webm": "libopus"}.get(suffix):
        write_encoded(path, waveform, codec, 16_000)
    else:
        write_audio(path, waveform)
    expected, content = read_complete(path), path.read_bytes()
    for size in np.geomspace(1, 0.9 * len(content), 20).astype(int):
        path.write_bytes(content[:size])
        caplog.clear()
        try:
            prefix = read_audio(path)[:-600]  # the last frame may be partial
        except InputError as error:
            assert str(error).startswith(f"{path}: ")
        else:
            assert f"{path}: is truncated" in caplog.text
            np.testing.assert_allclose(prefix, expected[: len(prefix)], atol=1e-4)
    assert "PyAV" not in capfd.readouterr().err


def test_corrupt_frames_are_an_error_if_lossless_and_otherwise_a_warning(tmp_path, caplog):
    flac, ogg = (write_audio(tmp_path / n, make_white_noise(0, 9)) for n in ("a.flac", "a.ogg"))
    for path in flac, ogg:
        patch_file(path, path.stat().st_size // 2, "100s", b"")
    with pytest.raises(InputError, match=r"a\.flac: is corrupt; 0\.\d\d s cannot be decoded"):
        read_audio(flac)
    assert f"decoded {len(read_audio(ogg)) / 16_000:.2f} s of 9.00 s" in caplog.text


def test_sample_rate_change_is_rejected(tmp_path):
    paths = [write_encoded(tmp_path / f"{r}.aac", make_chirp(r), "aac", r) for r in (RATE, 32_000)]
    paths[0].write_bytes(paths[0].read_bytes() + paths[1].read_bytes())
    with pytest.raises(InputError, match=r"sample rate or channel count changes at 2\.0"):
        read_audio(paths[0])


@pytest.mark.parametrize("name", ["list.wav", "list.m3u8", "list.ffconcat"])
@pytest.mark.parametrize(
    "playlist",
    [
        "ffconcat version 1.0\nfile a.wav\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\na.wav\n#EXT-X-ENDLIST\n",
    ],
)
def test_playlist_is_rejected(tmp_path, name, playlist):
    write_audio(tmp_path / "a.wav", make_tone(440))
    (tmp_path / name).write_text(playlist)
    with pytest.raises(InputError, match="not readable as audio"):
        read_audio(tmp_path / name)


@pytest.mark.parametrize("file_format", ["wav", "flac"])
def test_encode_audio_round_trips_through_libsndfile(file_format):
    waveform = np.append(make_white_noise(0), [2, -2])
    samples, rate = soundfile.read(io.BytesIO(encode_audio(waveform, file_format, 22_050)))
    assert rate == 22_050
    np.testing.assert_allclose(samples, waveform.clip(-1, 1), atol=2**-15)
