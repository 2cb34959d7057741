"""Dropout and the position-wise feed-forward network."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

CPU_CHUNK_ROWS = 1024  # tokens whose hidden units fit a CPU's cache


def dropout(x: Tensor, probability: float) -> Tensor:
    if probability == 0 or not x.is_cpu:
        return F.dropout(x, probability)
    # The CPU generator is serial, so split each 64-bit draw into four 16-bit ones.
    draws = torch.empty(x.numel() // 4 + 1, dtype=torch.int64).random_(-(2**63), None)
    threshold = round((probability - 0.5) * 2**16)
    keep_mask = draws.view(torch.int16)[: x.numel()].view(x.shape) >= threshold
    return x * keep_mask.to(x.dtype).div_(1 - probability)


def feed_forward(linear1: nn.Linear, linear2: nn.Linear, x: Tensor) -> Tensor:
    rows = x.flatten(0, 1)
    if not x.is_cpu:
        return linear2(linear1(rows).relu_()).view(x.shape)
    chunks = [linear2(linear1(chunk).relu_()) for chunk in rows.split(CPU_CHUNK_ROWS)]
    return torch.cat(chunks).view(x.shape)
