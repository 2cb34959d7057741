"""The convolutional input layer of `encoder.stem=conv`."""

from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from onocap.audio.batch import apply_mask

StemType = Literal["conv", "linear"]

TIME_STRIDE, BAND_STRIDE = 16, 4
SEGMENT_FRAMES = 32  # about 1 s: every segment contains a periodic sound, but few a sporadic one
TRANSIENT_GAIN, SPORADIC_GAIN = 3, 9  # these channels vary far less than the log-mels


class ConvStem(nn.Module):
    """Two strided convolutions and max pooling, concatenated with each band's pooled context.

    The two clips of a pair are not aligned in time, so the difference of their frames is mostly
    noise. The difference of their contexts is not.
    """

    channels = 32

    def __init__(self, band_count: int) -> None:
        super().__init__()
        self.output_size = self.channels * -(-band_count // BAND_STRIDE)
        self.conv1 = nn.Conv2d(3, 8, 3, stride=2, padding=1)
        self.conv2 = nn.Conv2d(8, self.channels // 2, (7, 3), stride=2, padding=(3, 1))
        self.context = nn.Linear(self.channels, self.channels // 2)
        self.norm = nn.LayerNorm(self.output_size)
        for layer in self.conv1, self.conv2, self.context:
            nn.init.kaiming_normal_(layer.weight)
            nn.init.zeros_(layer.get_parameter("bias"))

    def forward(self, pair: Tensor, valid: Tensor | None) -> tuple[Tensor, Tensor | None]:
        """Map [B, 2, T, F] to feature maps [B, 2, T / 16, F / 4, channels] and their mask."""
        x = decompose(pair, valid).flatten(0, 1).permute(0, 3, 1, 2)  # channels last
        mask = None if valid is None else valid.flatten(0, 1)[:, None]  # [2B, 1, T]
        for conv in self.conv1, self.conv2:
            mask = None if mask is None else mask[..., ::2]
            x = apply_mask(conv(x).relu_(), mask)
        frames = F.max_pool2d(x, (TIME_STRIDE // 4, 1), ceil_mode=True).permute(0, 2, 3, 1)
        mean = x.sum(dim=2) / (x.shape[2] if mask is None else mask.sum(dim=2, keepdim=True))
        context = self.context(torch.cat([mean.mT, frames.amax(dim=1)], dim=2)).relu_()
        maps = torch.cat([frames, context[:, None].expand_as(frames)], dim=3)
        maps = self.norm(maps.flatten(2)).unflatten(0, (-1, 2))
        valid = None if valid is None else valid[..., ::TIME_STRIDE]
        return apply_mask(maps, valid).unflatten(3, (-1, self.channels)), valid


def decompose(x: Tensor, valid: Tensor | None) -> Tensor:
    """Split log-mels [..., T, F] into three channels [..., T, F, 3], with zeros at padding.

    They are the input, its excess over each band's median (all transients), and its excess over
    the median of each band's segment peaks (sporadic transients only).
    """
    masked = x if valid is None else x.masked_fill(~valid[..., None], -torch.inf)
    padded = F.pad(masked, (0, 0, 0, -x.shape[-2] % SEGMENT_FRAMES), value=-torch.inf)
    peaks = padded.unflatten(-2, (-1, SEGMENT_FRAMES)).amax(dim=-2)
    median_level, median_peak = (
        values.nan_to_num(neginf=torch.nan).nanmedian(dim=-2, keepdim=True).values
        for values in (masked[..., ::7, :], peaks)
    )
    transients = apply_mask((x - median_level).mul_(TRANSIENT_GAIN), valid)
    return torch.stack([x, transients, (masked - median_peak).relu_() * SPORADIC_GAIN], dim=-1)
