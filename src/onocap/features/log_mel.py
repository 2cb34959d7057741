"""Log-mel spectrograms and MFCCs."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchaudio import functional, transforms

from onocap.audio.io import SAMPLE_RATE
from onocap.config_validation import BandCount, Milliseconds
from onocap.features.base import FrontEnd

FRAME_CHUNK_SIZE = 2048  # bounds the memory of the STFT of a long clip


class LogMel(FrontEnd):
    """Slaney mel energies in dB. Clips are not normalized, because that would hide "louder"."""

    is_spectrogram = True
    supports_batches = True

    def __init__(
        self,
        bands: BandCount = 64,
        window_ms: Milliseconds = 64,
        shift_ms: Milliseconds = 32,
        lowest_hz: float = 0.0,
        padding: str = "constant",
    ) -> None:
        super().__init__()
        self.size, self.hop = bands, shift_ms * SAMPLE_RATE // 1000
        self.n_fft = window_ms * SAMPLE_RATE // 1000
        self.padding = padding
        filters = functional.melscale_fbanks(
            self.n_fft // 2 + 1, lowest_hz, SAMPLE_RATE / 2, bands, SAMPLE_RATE, "slaney", "slaney"
        )
        self.filters = nn.Buffer(filters, persistent=False)
        self.window = nn.Buffer(torch.hann_window(self.n_fft), persistent=False)

    def forward(self, waveform: Tensor) -> Tensor:
        half = self.n_fft // 2
        padding = self.padding if waveform.shape[-1] > half else "constant"
        padded = F.pad(waveform[None], (half, half), mode=padding)[0]
        stride, energies = FRAME_CHUNK_SIZE * self.hop, []
        for start in range(0, waveform.shape[-1] + 1, stride):
            chunk = padded[..., start : start + stride - self.hop + self.n_fft]
            spectrum = torch.stft(
                chunk, self.n_fft, self.hop, window=self.window, center=False, return_complex=True
            ).mT
            energies.append((spectrum.real.square() + spectrum.imag.square()) @ self.filters)
        return 10 * torch.cat(energies, dim=-2).clamp(min=1e-10).log10()


class Mfcc(FrontEnd):
    """Cepstral coefficients with their deltas and delta-deltas."""

    def __init__(self, log_mel: LogMel, coefficients: BandCount = 13) -> None:
        super().__init__()
        self.size, self.hop = 3 * coefficients, log_mel.hop
        self.log_mel = log_mel
        basis = functional.create_dct(coefficients, log_mel.size, "ortho")
        self.basis = nn.Buffer(basis, persistent=False)
        self.compute_deltas = transforms.ComputeDeltas()

    def forward(self, waveform: Tensor) -> Tensor:
        cepstra = (self.log_mel(waveform) @ self.basis).T
        deltas = self.compute_deltas(cepstra)
        return torch.cat([cepstra, deltas, self.compute_deltas(deltas)]).T
