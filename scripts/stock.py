"""The papers' models, built from `torch.nn` layers at their defaults.

They are the baseline of `benchmark.py`, and the reference in the tests of onocap's layers. Each has
the parameters of the model that it subclasses, and runs them through PyTorch's own `forward`.
"""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from onocap.audio.batch import ClipBatch
from onocap.models.blstm_ctc import BlstmCtc
from onocap.models.captioner import Captioner
from onocap.models.encoders.spaattn import SpatialAttention
from onocap.models.encoders.traenc import TraEnc
from onocap.models.transformer import Frames, KVCache, sinusoids


def get_padding_mask(valid: Tensor | None) -> Tensor | None:
    return None if valid is None else ~valid


class StockCaptioner(Captioner):
    def encode(self, clips: ClipBatch) -> Frames:
        pair, valid, encoder = self.normalize_features(clips), clips.valid(), self.encoder
        assert isinstance(encoder, SpatialAttention | TraEnc)
        pair, valid = encoder.stem(pair, valid) if encoder.stem else (pair[..., None], valid)
        if isinstance(encoder, SpatialAttention):
            difference = (pair[:, 1] - pair[:, 0])[:, None].expand_as(pair)
            images = torch.cat([pair.movedim(4, 2), difference.movedim(4, 2)], dim=2).flatten(0, 1)
            maps = encoder.conv2(encoder.conv1(images.contiguous()).relu()).sigmoid()
            attended = pair * maps.view(*pair.shape[:4], 1)
            return encoder.join(encoder.projection(attended.flatten(3)), valid)
        x = encoder.projection(pair.flatten(3).flatten(0, 1))
        x = x + sinusoids(*x.shape[1:], x.device)
        mask = get_padding_mask(None if valid is None else valid.flatten(0, 1))
        for layer in encoder.transformer.layers:
            x = nn.TransformerEncoderLayer.forward(layer, x, src_key_padding_mask=mask)
        return encoder.join(x.unflatten(0, (-1, 2)), valid)

    def compute_logits(self, tokens: Tensor, memory: Frames) -> Tensor:
        if (repeats := len(tokens) // len(memory.values)) > 1:
            memory = Frames(*(t if t is None else t.repeat_interleave(repeats, 0) for t in memory))
        x = self.decoder.embedding(tokens)
        x = x + sinusoids(*x.shape[1:], x.device)
        causal = nn.Transformer.generate_square_subsequent_mask(x.shape[1], x.device)
        for layer in self.decoder.layers:
            x = nn.TransformerDecoderLayer.forward(
                layer, x, memory.values, causal, None, None, get_padding_mask(memory.valid), True
            )
        return self.decoder.output(x)


class StockBlstmCtc(BlstmCtc):
    def forward(self, clips: ClipBatch) -> Tensor:
        x = self.normalize_features(clips)[:, 0]
        if clips.valid() is None:
            hidden = nn.LSTM.forward(self.blstm, x)[0]
        else:
            packed = pack_padded_sequence(x, clips.lengths[:, 0], True, enforce_sorted=False)
            hidden = pad_packed_sequence(nn.LSTM.forward(self.blstm, packed)[0], True)[0]
        return self.output(hidden).float().log_softmax(dim=2)

    def compute_loss(self, clips: ClipBatch, targets: Tensor) -> Tensor:
        items, positions = (targets[..., 0] >= 0).nonzero(as_tuple=True)
        words, lengths = targets[items, positions], clips.lengths[items.cpu(), 0]
        log_probs = self(clips)[items].transpose(0, 1)
        word_lengths = (words >= 0).sum(dim=1)
        return F.ctc_loss(log_probs, words.clamp(min=0), lengths, word_lengths, 0, "none").mean()


def build_uncached_decoder(model: Captioner) -> Callable[..., tuple[Tensor, list[KVCache]]]:
    """Return a replacement for the decoder's `forward` that recomputes the whole prefix.

    Its cache contains only the tokens so far, so that beam search reorders them with the beams.
    """

    def forward(
        tokens: Tensor, memory: Frames, kv_cache: list[KVCache] | None = None
    ) -> tuple[Tensor, list[KVCache]]:
        tokens = torch.cat([kv_cache[0].keys, tokens], dim=1) if kv_cache else tokens
        logits = StockCaptioner.compute_logits(model, tokens, memory)
        return logits[:, -1:], [KVCache(tokens, tokens)]

    return forward
