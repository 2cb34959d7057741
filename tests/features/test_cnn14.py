import pickle
import sys
from collections import OrderedDict
from copy import copy
from importlib import import_module
from importlib.util import find_spec, module_from_spec
from types import SimpleNamespace

import librosa
import numpy as np
import pytest
import torch
from helpers import make_tone, make_white_noise
from model_helpers import make_features

from onocap.audio.batch import ClipBatch
from onocap.errors import InputError
from onocap.features import cnn14
from onocap.features.legacy_checkpoint import read_legacy_state_dict


def import_panns_models():
    # Running the package's __init__ would start a download.
    sys.modules["panns_inference"] = module_from_spec(find_spec("panns_inference"))
    return import_module("panns_inference.models")


class Numpy1Pickler(pickle._Pickler):
    def save_global(self, value, name=None):
        if value.__module__ != "numpy._core.multiarray":
            return super().save_global(value, name)
        self.write(pickle.GLOBAL + f"numpy.core.multiarray\n{value.__name__}\n".encode())
        return self.memoize(value)


def save_panns_checkpoint(state_dict, path, is_legacy=True):
    """As PANNs' pytorch/main.py does with its balanced sampler, by default with NumPy 1."""
    sampler = {
        "indexes_per_class": [np.where(np.arange(50) % 7 == k % 7)[0] for k in range(527)],
        "queue": [*range(9), np.int64(9)],
        "pointers_of_classes": [0] * 527,
    }
    numpy_1_pickle = SimpleNamespace(__name__="pickle", dump=pickle.dump, Pickler=Numpy1Pickler)
    torch.save(
        {"iteration": 1, "model": state_dict, "sampler": sampler},
        path,
        pickle_module=numpy_1_pickle if is_legacy else pickle,
        _use_new_zipfile_serialization=not is_legacy,
    )
    return path


@pytest.fixture(scope="module")
def networks(tmp_path_factory):
    """PANNs' CNN14 with random weights, and onocap's, loaded from its checkpoint."""
    torch.manual_seed(0)
    reference = import_panns_models().Cnn14(16_000, 512, 160, 64, 50, 8000, 527)
    for module in reference.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.running_mean.normal_(0, 0.1)
            module.running_var.uniform_(0.3, 0.6)
    path = tmp_path_factory.mktemp("panns") / "Cnn14_16k_mAP=0.438.pth"
    with save_panns_checkpoint(reference.state_dict(), path).open("rb") as file:
        assert b"numpy.core.multiarray" in file.read(1 << 20)
    yield reference.eval(), cnn14.load_cnn14(path)
    path.unlink()


@torch.no_grad()
def test_frames_equal_panns(networks):
    (reference, network), outputs = networks, []
    waveform = torch.from_numpy(make_white_noise(0) + make_tone(700))
    reference.conv_block6.register_forward_hook(lambda _, __, output: outputs.append(output))
    reference(waveforms := torch.stack([waveform, waveform / 4]))
    expected = outputs[0].mean(dim=3).mT
    assert expected.std() > 0.01
    tolerance = {"atol": 1e-3 * expected.max(), "rtol": 0}
    torch.testing.assert_close(network(waveforms), expected, **tolerance)
    with torch.autocast("cpu"):  # extraction is fp32 on every CPU, and in any context
        extracted = torch.tensor(network.extract(waveform.numpy())).float()
    torch.testing.assert_close(extracted, expected[0], **tolerance)
    assert len(reference.state_dict()) == 84
    assert sum(p.numel() for p in network.parameters()) == 80_753_615


@torch.no_grad()
def test_embeddings_do_not_depend_on_padding_in_fine_tuning(networks):
    network, items = networks[1].train(), make_features([(70,), (45,), (9,)], 64)
    batched = network.embed(ClipBatch.pad(items))
    for embeddings, length, item in zip(batched.features, batched.lengths, items, strict=True):
        expected = network.embed(ClipBatch.pad([item])).features[0]
        torch.testing.assert_close(embeddings[:, :length], expected, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize(
    ("rate", "window_length", "max_hz", "cause"),
    [
        (32_000, 1024, 14_000, "STFT has 1024 samples, expected 512"),
        (8000, 256, 4000, "STFT has 256 samples"),
        (32_000, 512, 14_000, "mel filters"),
        (16_000, 512, 7000, "mel filters"),
        (16_000, 512, 8000, "Missing key"),
    ],
)
def test_checkpoint_with_other_front_end_or_missing_weights_is_rejected(
    networks, tmp_path, monkeypatch, rate, window_length, max_hz, cause
):
    monkeypatch.setattr(cnn14, "Cnn14", lambda: copy(networks[1]))  # initializing it is slow
    filters = librosa.filters.mel(sr=rate, n_fft=window_length, n_mels=64, fmin=50, fmax=max_hz)
    stft = torch.zeros(window_length // 2 + 1, 1, window_length)
    state = dict(zip(cnn14.FIXED_KEYS, [stft, stft, torch.tensor(filters.T)], strict=True))
    with pytest.raises(InputError, match=f"(?s)not a checkpoint of CNN14 at 16 kHz.*{cause}"):
        cnn14.load_cnn14(save_panns_checkpoint(state, tmp_path / "a.pth", is_legacy=False))


def test_legacy_reader_restores_views_and_detects_truncation(tmp_path):
    matrix = torch.arange(12.0).view(3, 4)
    state = OrderedDict(matrix=matrix, view=matrix.T[1:], count=torch.tensor(7))
    path = save_panns_checkpoint(state, tmp_path / "a.pth")
    torch.testing.assert_close(read_legacy_state_dict(path, "model"), state)
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(EOFError, match="truncated"):
        read_legacy_state_dict(path, "model")


@pytest.mark.parametrize("is_legacy", [False, True])
def test_checkpoint_with_other_objects_is_not_unpickled(tmp_path, monkeypatch, is_legacy):
    monkeypatch.setattr(cnn14, "Cnn14", SimpleNamespace)
    path = save_panns_checkpoint({"config": SimpleNamespace()}, tmp_path / "a.pth", is_legacy)
    with pytest.raises(InputError, match="objects besides tensors and arrays"):
        cnn14.load_cnn14(path)


def test_download_with_wrong_checksum_is_rejected(tmp_path, monkeypatch):
    monkeypatch.setenv("ONOCAP_CACHE", str(tmp_path))
    monkeypatch.setattr("onocap.http_download.download_file", lambda _, path, **__: path.touch())
    with pytest.raises(InputError, match=r"has checksum.*encoder\.weights=FILE"):
        cnn14.load_cnn14("download")
    assert {path.suffix for path in (tmp_path / "weights").iterdir()} <= {".lock"}
