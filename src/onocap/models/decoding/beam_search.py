"""Beam search over a Transformer decoder, with a key-value cache. One beam is greedy search."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from onocap.models.transformer import Frames, KVCache, TransformerDecoder


def beam_search(
    decoder: TransformerDecoder,
    memory: Frames,
    start: int,
    end: int,
    forbidden: list[int],
    beam_size: int,
    max_tokens: int,
    length_penalty: float = 0.0,
) -> tuple[Tensor, Tensor]:
    """Return tokens [B, K, L], padded with `end`, and log-probabilities [B, K], best first.

    Beams are ranked by log-probability / length ** `length_penalty`. The length includes `end`.
    """
    batch_size, device = len(memory.values), memory.values.device
    tokens = torch.full((batch_size * beam_size, 1), start, device=device)
    scores = torch.full((batch_size, beam_size), -math.inf, device=device)
    scores[:, 0] = 0  # the initial beams are identical, so only one may expand
    beam_offsets = beam_size * torch.arange(batch_size, device=device)[:, None]
    vocabulary_size = decoder.output.out_features
    finished_log_probs = F.one_hot(torch.tensor(end, device=device), vocabulary_size).log()
    kv_cache = None
    for _ in range(max_tokens):
        logits, kv_cache = decoder(tokens[:, -1:], memory, kv_cache)
        log_probs = logits[:, 0].float().log_softmax(dim=1)
        log_probs[:, forbidden] = -math.inf
        log_probs = torch.where(tokens[:, -1:] == end, finished_log_probs, log_probs)
        candidates = ranks = scores.view(-1, 1) + log_probs
        if length_penalty:
            ranks = candidates / (tokens != end).sum(dim=1, keepdim=True) ** length_penalty
        indices = ranks.view(batch_size, -1).topk(beam_size).indices
        scores = candidates.view(batch_size, -1).gather(1, indices)
        parents = (beam_offsets + indices // vocabulary_size).flatten()
        tokens = torch.cat([tokens[parents], (indices % vocabulary_size).view(-1, 1)], dim=1)
        if (tokens[:, -1] == end).all():
            break
        kv_cache = [KVCache(keys[parents], values[parents]) for keys, values in kv_cache]
    return tokens[:, 1:].view(batch_size, beam_size, -1), scores
