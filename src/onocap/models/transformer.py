"""Transformer layers with the weights and outputs of PyTorch's, rearranged for speed.

Dropout applies to the residual branches only, as in Vaswani et al. PyTorch's layers also drop
attention weights and feed-forward units, which on a CPU costs more than all the arithmetic.
"""

from functools import cache, partial
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from onocap.models.layers.attention import attend, cross_attend, merge_heads, project_heads
from onocap.models.layers.pointwise import dropout, feed_forward


class Frames(NamedTuple):
    """The output of an encoder."""

    values: Tensor  # [B, S, D]
    valid: Tensor | None  # [B, S], false for padding; None if there is no padding


class KVCache(NamedTuple):
    """One decoder layer's keys and values [B, H, L, D / H] for the tokens so far."""

    keys: Tensor
    values: Tensor


def sinusoids(length: int, width: int, device: torch.device) -> Tensor:
    """Return positional encodings [length, width]."""
    if torch.compiler.is_compiling():
        return _compute_sinusoids.__wrapped__(length, width, device)
    return _compute_sinusoids(1 << (length - 1).bit_length(), width, device)[:length]


@cache  # never evicted, because CUDA graphs hold these tensors' addresses
def _compute_sinusoids(length: int, width: int, device: torch.device) -> Tensor:
    with torch.inference_mode(False):  # training may reuse the result
        frequencies = 10_000 ** (-torch.arange(0, width, 2, device=device) / width)
        angles = torch.arange(length, device=device)[:, None] * frequencies
        return torch.stack([angles.sin(), angles.cos()], dim=2).flatten(1)


class EncoderLayer(nn.TransformerEncoderLayer):
    def forward(self, x: Tensor, valid: Tensor | None) -> Tensor:  # type: ignore[override]
        p = self.dropout1.p * self.training
        queries, keys, values = project_heads(self.self_attn, x)
        heads = attend(queries, keys, values, valid)
        x = self.norm1(x + dropout(merge_heads(self.self_attn, heads), p))
        return self.norm2(x + dropout(feed_forward(self.linear1, self.linear2, x), p))


class DecoderLayer(nn.TransformerDecoderLayer):
    def forward(  # type: ignore[override]
        self, x: Tensor, memory: Frames, kv_cache: KVCache | None = None
    ) -> tuple[Tensor, KVCache]:
        """`x` [B·K, L, D] contains K captions for each of B memories. With a cache, L is 1."""
        p = self.dropout1.p * self.training
        queries, keys, values = project_heads(self.self_attn, x)
        if kv_cache is not None:
            keys = torch.cat([kv_cache.keys, keys], dim=2)
            values = torch.cat([kv_cache.values, values], dim=2)
        heads = F.scaled_dot_product_attention(queries, keys, values, is_causal=kv_cache is None)
        x = self.norm1(x + dropout(merge_heads(self.self_attn, heads), p))
        tokens_by_item = x.view(len(memory.values), -1, x.shape[2])
        context = cross_attend(self.multihead_attn, tokens_by_item, *memory).view(x.shape)
        x = self.norm2(x + dropout(context, p))
        x = self.norm3(x + dropout(feed_forward(self.linear1, self.linear2, x), p))
        return x, KVCache(keys, values)


class TransformerEncoder(nn.Module):
    def __init__(
        self, width: int, layers: int, heads: int, feed_forward: int, dropout: float
    ) -> None:
        super().__init__()
        build_layer = partial(EncoderLayer, width, heads, feed_forward, dropout, batch_first=True)
        self.layers = nn.ModuleList(build_layer() for _ in range(layers))

    def forward(self, x: Tensor, valid: Tensor | None) -> Tensor:
        for layer in self.layers:
            x = layer(x, valid)
        return x


class TransformerDecoder(nn.Module):
    """Maps tokens [B·K, L] to the logits [B·K, L, V] of each next token."""

    def __init__(
        self,
        vocabulary_size: int,
        width: int,
        layers: int,
        heads: int,
        feed_forward: int,
        dropout: float,
    ) -> None:
        super().__init__()
        self.embedding = nn.Embedding(vocabulary_size, width)
        build_layer = partial(DecoderLayer, width, heads, feed_forward, dropout, batch_first=True)
        self.layers = nn.ModuleList(build_layer() for _ in range(layers))
        self.output = nn.Linear(width, vocabulary_size)

    def forward(
        self, tokens: Tensor, memory: Frames, kv_cache: list[KVCache] | None = None
    ) -> tuple[Tensor, list[KVCache]]:
        offset = kv_cache[0].keys.shape[2] if kv_cache else 0
        x = self.embedding(tokens)
        x = x + sinusoids(offset + tokens.shape[1], x.shape[2], x.device)[offset:]
        updated_cache = []
        for index, layer in enumerate(self.layers):
            x, layer_cache = layer(x, memory, kv_cache[index] if kv_cache else None)
            updated_cache.append(layer_cache)
        return self.output(x), updated_cache
