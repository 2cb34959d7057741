"""A pretrained network's hidden states, pooled per frame for captioners or per clip."""

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from onocap.audio.batch import ClipBatch
from onocap.audio.io import SAMPLE_RATE
from onocap.config_validation import LayerCount, Milliseconds
from onocap.features.base import FrontEnd
from onocap.features.pretrained.loading import load_network
from onocap.features.pretrained.networks import AudioNetwork, build_log_mel, limit_dynamic_range

WINDOW_SECONDS = 10
MARGIN_FRAMES = 20  # of silence, kept before and after a sound


class FrameEmbedding(FrontEnd):
    """The last layer's normalized states, averaged over each `frame_ms`, and the frame's level.

    Most encoders normalize the gain of their input, which would hide "louder" without the level.
    """

    learning_rate_scale: float  # set by an encoder that fine-tunes it

    def __init__(self, network: AudioNetwork, frame_ms: Milliseconds) -> None:
        super().__init__()
        self.network = network.requires_grad_(False)
        self.size, self.hop = network.width + 1, frame_ms * SAMPLE_RATE // 1000

    def forward(self, waveform: Tensor) -> Tensor:
        (state,) = self.network(waveform, first_state=-1)
        frame_count = -(-len(waveform) // self.hop)
        embeddings = F.adaptive_avg_pool1d(_normalize_state(state.float()).T, frame_count)
        power = F.adaptive_avg_pool1d(waveform.square()[None], frame_count)
        level = (power + 1e-10).log10() + 3  # in units of 10 dB, with 0 at -30 dBFS
        return torch.cat([embeddings, level]).T

    def embed(self, samples: ClipBatch) -> ClipBatch:
        """Map a batch from `SampleFrames` to embeddings [B, C, T, size], with gradients."""
        clips = zip(samples.features.flatten(0, 1), samples.lengths.flatten().tolist(), strict=True)
        embeddings = [self(frames[:length].flatten()) for frames, length in clips]
        lengths = torch.tensor(list(map(len, embeddings))).view_as(samples.lengths)
        padded = pad_sequence(embeddings, batch_first=True)
        return ClipBatch(padded.unflatten(0, lengths.shape), lengths)


class SampleFrames(FrontEnd):
    """The samples, in rows of 10 ms: the cached input of a network that is fine-tuned."""

    size = hop = SAMPLE_RATE // 100

    def forward(self, waveform: Tensor) -> Tensor:
        limit = torch.finfo(torch.float16).max  # of the cache's dtype
        return (
            F.pad(waveform, (0, -len(waveform) % self.hop)).view(-1, self.hop).clamp(-limit, limit)
        )


class ClipEmbedding(FrontEnd):
    """One frame per 10 s: the loudness-weighted mean and standard deviation of hidden states.

    The first of several layers is skipped. The result is invariant to gain and to surrounding
    silence.
    """

    hop = WINDOW_SECONDS * SAMPLE_RATE

    def __init__(self, network: AudioNetwork) -> None:
        super().__init__()
        self.network = network.requires_grad_(False)
        self.state_count = max(network.state_count - 1, 1)
        self.size = 2 * network.width * self.state_count
        self.log_mel = build_log_mel(network.band_count)

    def forward(self, waveform: Tensor) -> Tensor:
        windows = waveform.tensor_split(-(-len(waveform) // self.hop))
        return torch.stack([self._embed_window(window) for window in windows])

    def _embed_window(self, waveform: Tensor) -> Tensor:
        normalized, hop = waveform * (0.5 / waveform.abs().max().clamp(min=1e-9)), self.log_mel.hop
        padded = F.pad(normalized, (2 * MARGIN_FRAMES * hop,) * 2)
        decibels = limit_dynamic_range(self.log_mel(padded))
        active = (decibels.amax(dim=1) >= decibels.max() - 60).nonzero()
        start, stop = max(int(active[0]) - MARGIN_FRAMES, 0), int(active[-1]) + MARGIN_FRAMES
        decibels = decibels[start:stop]
        states = self.network.encode_excerpt(padded[start * hop : stop * hop], decibels)
        power = F.avg_pool1d((10 ** (decibels / 10)).sum(dim=1)[None], 2, ceil_mode=True)
        statistics = []
        for state in map(_normalize_state, states[-self.state_count :]):
            loudness = F.adaptive_avg_pool1d(power, len(state))[0] ** 0.25  # an approximation
            weights = F.normalize(loudness, p=1, dim=0)
            mean = weights @ state
            statistics += [mean, (weights @ (state - mean).square()).sqrt()]
        return torch.cat(statistics)


def load_clip_embedding(name: str, layers: LayerCount | None) -> ClipEmbedding:
    """Load the first `layers` of the model `name`: a directory or a Hugging Face Hub id."""
    keys = "features.name", "features.layers"
    return ClipEmbedding(load_network(keys, name, layers, min_layers=2))


def _normalize_state(state: Tensor) -> Tensor:
    return F.layer_norm(state, state.shape[1:])
