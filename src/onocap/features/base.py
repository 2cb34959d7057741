"""The base class of front ends: the fixed part of a model, whose outputs are cached."""

import hashlib
from collections.abc import Sequence
from itertools import chain

import numpy as np
import torch

from onocap.audio.dc_offset import estimate_dc_offset
from onocap.audio.io import Waveform
from onocap.component import Component
from onocap.device import use_float32
from onocap.storage import compute_hash

# Increment when the output of audio decoding or of any front end changes.
FEATURE_VERSION = 2


class FrontEnd(Component):
    """`forward` maps samples [N] to features [T, size], with one frame per `hop` samples."""

    size: int
    hop: int
    is_spectrogram = False  # whether the features are frequency bands, which SpecAugment can mask
    supports_batches = False  # whether `forward` also maps [B, N] to [B, T, size]
    min_dc_offset: float | None = None  # `extract` subtracts any larger offset; set by the model

    def extract(self, waveform: Waveform) -> np.ndarray:
        """Return features in float16, the cache's dtype, so that inference matches training."""
        return self.extract_batch([waveform])[0]

    @torch.no_grad()
    def extract_batch(self, waveforms: Sequence[Waveform]) -> list[np.ndarray]:
        """Compute in fp32 on every device. On CUDA, waveforms of equal length form one batch."""
        if (min_offset := self.min_dc_offset) is not None:
            waveforms = [x - estimate_dc_offset(x, min_offset) for x in waveforms]
        device = next(chain(self.buffers(), self.parameters()), torch.empty(0)).device
        is_batch = self.supports_batches and len(set(map(len, waveforms))) == 1
        with use_float32(device):
            if is_batch and device.type == "cuda":
                features = self(torch.from_numpy(np.stack(waveforms)).to(device))
                return list(features.half().cpu().numpy())
            outputs = [self(torch.from_numpy(waveform).to(device)) for waveform in waveforms]
        return [features.half().cpu().numpy() for features in outputs]

    def compute_fingerprint(self) -> str:
        weights = hashlib.sha256()
        for tensor in self.state_dict().values():
            weights.update(tensor.cpu().flatten().view(torch.uint8).numpy().data)
        settings = self.get_config(), self.min_dc_offset
        return compute_hash(*settings, weights.hexdigest(), FEATURE_VERSION)
