"""Connectionist temporal classification: the likelihood of a word, and decoding."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby, pairwise

import numpy as np
import torch.nn.functional as F
from torch import Tensor

BLANK = 0


def count_required_frames(word: Sequence[object]) -> int:
    """CTC needs one frame per phoneme, and a blank between two equal phonemes."""
    return len(word) + sum(first == second for first, second in pairwise(word))


def compute_log_likelihoods(log_probs: Tensor, lengths: Tensor, words: Tensor) -> Tensor:
    """Return log p(word | clip) [B, K], equation 3 of paper 2.

    `log_probs` is [B, T, V], `lengths` is [B], and `words` is [B, K, L] with negative padding.
    """
    batch_size, word_count, _ = words.shape
    log_probs = log_probs.transpose(0, 1)[:, :, None].expand(-1, -1, word_count, -1).flatten(1, 2)
    lengths, words = lengths.repeat_interleave(word_count), words.flatten(0, 1)
    losses = F.ctc_loss(log_probs, words.clamp(min=0), lengths, (words >= 0).sum(1), BLANK, "none")
    return -losses.view(batch_size, word_count)


def decode_best_path(log_probs: Tensor) -> tuple[int, ...]:
    """Take the argmax of each frame [T, V], then drop repeats and blanks: equation 5."""
    return tuple(index for index, _ in groupby(log_probs.argmax(dim=1).tolist()) if index != BLANK)


def prefix_search(log_probs: Tensor, beam_size: int) -> list[tuple[int, ...]]:
    """Return the most probable words of a clip [T, V], each summed over its alignments."""
    # For each prefix, the probability of ending in a blank and of ending in its last symbol.
    prefixes: dict[tuple[int, ...], list[float]] = {(): [1.0, 0.0]}
    for frame in log_probs.exp().cpu().numpy():
        candidates = [int(index) for index in np.argsort(-frame)[:beam_size] if index != BLANK]
        probabilities = frame.tolist()
        extended: dict[tuple[int, ...], list[float]] = defaultdict(lambda: [0.0, 0.0])
        for prefix, (p_blank, p_symbol) in prefixes.items():
            extended[prefix][0] += (p_blank + p_symbol) * probabilities[BLANK]
            if prefix:
                extended[prefix][1] += p_symbol * probabilities[prefix[-1]]
            for index in candidates:
                p_prefix = p_blank if prefix[-1:] == (index,) else p_blank + p_symbol
                extended[(*prefix, index)][1] += p_prefix * probabilities[index]
        best = sorted(extended.items(), key=lambda entry: -sum(entry[1]))[:beam_size]
        scale = sum(best[0][1])  # prevents underflow in long clips
        prefixes = {prefix: [p / scale for p in pair] for prefix, pair in best}
    return list(prefixes)
