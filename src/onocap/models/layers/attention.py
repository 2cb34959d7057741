"""The computations of `nn.MultiheadAttention`, on its weights."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

MAX_UNFUSED_FRAMES = 512  # beyond this, explicit attention matrices need too much memory


def project_heads(attention: nn.MultiheadAttention, x: Tensor) -> tuple[Tensor, ...]:
    """Return the queries, keys and values [B, H, L, D / H] of `x` [B, L, D]."""
    projected = F.linear(x, attention.in_proj_weight, attention.in_proj_bias)
    parts = projected.unflatten(2, (3, attention.num_heads, -1)).unbind(2)
    return tuple(part.transpose(1, 2) for part in parts)


def merge_heads(attention: nn.MultiheadAttention, heads: Tensor) -> Tensor:
    return attention.out_proj(heads.transpose(1, 2).flatten(2))


def attend(queries: Tensor, keys: Tensor, values: Tensor, valid: Tensor | None) -> Tensor:
    mask = None if valid is None else valid[:, None, None]
    if queries.is_cpu and queries.dtype == torch.bfloat16 and keys.shape[2] <= MAX_UNFUSED_FRAMES:
        # In bfloat16, the CPU's fused kernel takes twice as long as the explicit formula.
        scores = (queries / math.sqrt(queries.shape[3])) @ keys.mT
        if mask is not None:
            scores.masked_fill_(~mask, -math.inf)
        return scores.softmax(dim=3) @ values
    return F.scaled_dot_product_attention(queries, keys, values, mask)


def cross_attend(
    attention: nn.MultiheadAttention, x: Tensor, memory: Tensor, valid: Tensor | None
) -> Tensor:
    """Attend from a few tokens `x` [B, L, D] to many frames [B, S, D], without projecting those.

    q·(Wm) = (Wᵀq)·m, so each head's key weights move to its queries, and its value weights apply
    after the weighted sum. The key bias shifts all scores equally, and cancels in the softmax.
    """
    head_shape = attention.num_heads, attention.head_dim
    w_query, w_key, w_value = attention.in_proj_weight.chunk(3)
    query_bias, _, value_bias = attention.in_proj_bias.chunk(3)
    queries = F.linear(x, w_query, query_bias).unflatten(2, head_shape) / math.sqrt(head_shape[1])
    queries = torch.einsum("blhs,hsd->blhd", queries, w_key.unflatten(0, head_shape))
    scores = queries.flatten(1, 2) @ memory.mT  # [B, L·H, S]
    if valid is not None:
        scores = scores.masked_fill(~valid[:, None], -math.inf)
    context = (scores.softmax(dim=2) @ memory).unflatten(1, (-1, attention.num_heads))
    context = torch.einsum("blhd,hsd->blhs", context, w_value.unflatten(0, head_shape))
    return attention.out_proj(context.flatten(2) + value_bias)
