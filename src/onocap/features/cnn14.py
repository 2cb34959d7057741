"""CNN14 of PANNs (Kong et al. 2020) at 16 kHz, up to its frame-level outputs."""

import pickle
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
import torch.nn.functional as F
from numpy._core import multiarray
from torch import Tensor, nn

from onocap.audio.batch import ClipBatch, apply_mask
from onocap.errors import InputError
from onocap.features.base import FrontEnd
from onocap.features.legacy_checkpoint import read_legacy_state_dict
from onocap.features.log_mel import LogMel
from onocap.http_download import fetch_verified_file
from onocap.storage import compute_file_hash, get_cache_directory

URL = "https://zenodo.org/records/3987831/files/Cnn14_16k_mAP%3D0.438.pth?download=1"
SHA256 = "e2ee543a27919542c2ea03eabaa70b24dcd4e6c8e05621de6b67a94e4c5058e6"
EMBEDDING_SIZE = 2048
POOLING = 32  # log-mel frames per output frame
# The checkpoint also contains its fixed STFT and mel matrices, which `Cnn14LogMel` computes.
FIXED_KEYS = (
    "spectrogram_extractor.stft.conv_real.weight",
    "spectrogram_extractor.stft.conv_imag.weight",
    "logmel_extractor.melW",
)
# PANNs' training script also saves its sampler's state, in NumPy arrays and scalars. Allowing
# these numeric types loads such a file with `weights_only`. NumPy 1 named its module `core`.
_SAMPLER_GLOBALS: list[Any] = [
    np.ndarray,
    np.dtype,
    *{type(np.dtype(code)) for code in "?" + np.typecodes["AllInteger"] + np.typecodes["Float"]},
    *(
        (getattr(multiarray, name), f"numpy.{package}.multiarray.{name}")
        for name in ("_reconstruct", "scalar")
        for package in ("core", "_core")
    ),
]
_CHECKPOINT_ERRORS = (
    AttributeError,
    EOFError,
    LookupError,
    OSError,
    RuntimeError,
    TypeError,
    ValueError,
)


class Cnn14LogMel(LogMel):
    def __init__(self) -> None:
        super().__init__(64, window_ms=32, shift_ms=10, lowest_hz=50, padding="reflect")


class ConvBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, padding=1, bias=False)
        self.bn1, self.bn2 = nn.BatchNorm2d(outputs), nn.BatchNorm2d(outputs)
        for convolution in self.conv1, self.conv2:  # preserves a random network's activations
            nn.init.kaiming_uniform_(convolution.weight, nonlinearity="relu")

    def forward(self, images: ClipBatch) -> Tensor:
        valid = images.valid()
        x = self.bn1(self.conv1(apply_mask(images.features, valid))).relu_()
        return self.bn2(self.conv2(apply_mask(x, valid))).relu_()


class Cnn14(FrontEnd):
    """Layer names match the published checkpoint. The unused tagging head allows a strict load."""

    size = EMBEDDING_SIZE
    supports_batches = True

    def __init__(self) -> None:
        super().__init__()
        self.log_mel = Cnn14LogMel()
        self.hop = self.log_mel.hop * POOLING
        self.provenance: dict[str, str] = {}
        self.bn0 = nn.BatchNorm2d(64)
        widths = [1, 64, 128, 256, 512, 1024, EMBEDDING_SIZE]
        for index in range(1, 7):
            self.add_module(f"conv_block{index}", ConvBlock(widths[index - 1], widths[index]))
        self.fc1 = nn.Linear(EMBEDDING_SIZE, EMBEDDING_SIZE).requires_grad_(False)
        self.fc_audioset = nn.Linear(EMBEDDING_SIZE, 527).requires_grad_(False)
        self.to(memory_format=torch.channels_last).eval()

    def train(self, mode: bool = True) -> Self:
        """Freeze the batch statistics, so that outputs do not depend on padding or the batch."""
        return super().train(False)

    def forward(self, waveform: Tensor) -> Tensor:
        log_mels = self.log_mel(torch.atleast_2d(waveform))[:, None]
        lengths = torch.full((len(log_mels), 1), log_mels.shape[2])
        embeddings = self.embed(ClipBatch(log_mels, lengths)).features[:, 0]
        return embeddings if waveform.ndim == 2 else embeddings[0]

    def embed(self, log_mels: ClipBatch) -> ClipBatch:
        """Map log-mels [B, C, T, 64] to embeddings [B, C, T // 32, 2048]."""
        x, lengths = log_mels.features.flatten(0, 1)[:, None], log_mels.lengths.view(-1, 1)
        x = apply_mask(self.bn0(x.transpose(1, 3)).transpose(1, 3), ClipBatch(x, lengths).valid())
        x, lengths = F.pad(x, (0, 0, 0, max(POOLING - x.shape[2], 0))), lengths.clamp(min=POOLING)
        for index in range(1, 7):
            x = self.get_submodule(f"conv_block{index}")(ClipBatch(x, lengths))
            if index < 6:
                x, lengths = F.avg_pool2d(x, 2), lengths // 2
        embeddings = x.mean(dim=3).mT.unflatten(0, log_mels.lengths.shape)
        return ClipBatch(embeddings, lengths.view_as(log_mels.lengths))


def load_cnn14(weights: str | Path) -> Cnn14:
    """Load CNN14. `weights` is a path, `download` for the published file, or `random`."""
    path = _download_checkpoint() if weights == "download" else Path(weights)
    with torch.random.fork_rng([]):
        torch.manual_seed(0)  # the same random network in every run, so that runs share a cache
        network = Cnn14()
    network.provenance = {"cnn14_weights": "random"}
    if weights != "random":
        try:
            _load_checkpoint(network, path)
        except _CHECKPOINT_ERRORS as error:
            raise InputError(f"{path}: not a checkpoint of CNN14 at 16 kHz ({error})") from None
        checksum = compute_file_hash(path)
        network.provenance = {"cnn14_weights": "published" if checksum == SHA256 else checksum}
    return network


def _load_checkpoint(network: Cnn14, path: Path) -> None:
    with path.open("rb") as file:
        is_zip = file.read(2) == b"PK"
    try:
        if is_zip:
            with torch.serialization.safe_globals(_SAMPLER_GLOBALS):
                state = dict(torch.load(path, map_location="cpu", weights_only=True)["model"])
        else:  # such as the published file
            state = read_legacy_state_dict(path, "model")
    except pickle.UnpicklingError:  # PyTorch's message recommends unsafe loading
        raise ValueError("it is corrupt, or contains objects besides tensors and arrays") from None
    stft_real, _, mel_filters = map(state.pop, FIXED_KEYS)
    # The learned weights have the same shapes at every sample rate; only these matrices differ.
    if (window_length := stft_real.shape[-1]) != network.log_mel.n_fft:
        raise ValueError(f"its STFT has {window_length} samples, expected {network.log_mel.n_fft}")
    expected = network.log_mel.filters
    if mel_filters.shape != expected.shape or (mel_filters - expected).abs().max() > 1e-4:
        raise ValueError("its mel filters are not 64 bands from 50 to 8000 Hz at 16 kHz")
    network.load_state_dict(state, strict=True)


def _download_checkpoint() -> Path:
    try:
        return fetch_verified_file(URL, SHA256, get_cache_directory("weights") / "cnn14.pth")
    except (OSError, InputError) as error:
        raise InputError(
            f"CNN14's weights could not be downloaded ({error}). Get "
            f"Cnn14_16k_mAP=0.438.pth from {URL}, and pass encoder.weights=FILE. "
            "For a smoke test, encoder.weights=random uses an untrained CNN14."
        ) from error
