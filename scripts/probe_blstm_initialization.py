"""Compare readings of Miyazaki et al.'s "initial scale 0.001" on simulated events."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from onocap.audio.batch import ClipBatch
from onocap.data.corpora import simulated
from onocap.data.items import ONOMATOPOEIA
from onocap.data.splits import Split
from onocap.features.log_mel import LogMel
from onocap.models.base import IGNORE_INDEX
from onocap.models.blstm_ctc import BlstmCtc

TRAIN_COUNT, VALIDATION_COUNT, BATCH_SIZE = 1280, 64, 16
REPORTED_STEPS = (100, 200, 400, 600)
READINGS = ({"initial_scale": 0.001}, {"initial_scale": 0.003**0.5}, {"output_scale": 0.001}, {})


def main() -> None:
    size = TRAIN_COUNT + VALIDATION_COUNT
    items = simulated.load([ONOMATOPOEIA], Split(VALIDATION_COUNT, 0), size).items
    frontend = LogMel(40, 40, 20)
    features = [frontend.extract(item.clips[0].read()) for item in items]
    tokens = BlstmCtc.build_vocabulary(target for item in items for target in item.get_targets())
    batches = np.argsort(list(map(len, features[:TRAIN_COUNT]))).reshape(-1, BATCH_SIZE)

    def build_model(cells: int, reading: dict[str, float]) -> BlstmCtc:
        torch.manual_seed(0)
        sizes = {"cells": cells, "projection": cells // 2}
        model = BlstmCtc(frontend, [ONOMATOPOEIA], **sizes, **reading, **tokens)
        model.fit_normalization(features)
        return model

    def build_batch(model: BlstmCtc, indices: Iterable[int]) -> tuple[ClipBatch, Tensor]:
        words = [torch.tensor(model.encode_targets(items[i].get_targets())[0]) for i in indices]
        targets = pad_sequence(words, batch_first=True, padding_value=IGNORE_INDEX)
        return ClipBatch.pad([[features[i]] for i in indices]), targets[:, None]

    for reading in READINGS:
        model = build_model(512, reading)
        clips, targets = build_batch(model, range(8))
        model.compute_loss(clips, targets).backward()
        gradient = model.blstm.weight_ih_l0.grad.square().mean().sqrt()
        hidden = model.blstm(model.normalize_features(clips)[:, 0], clips.lengths[:, 0]).detach()
        print(f"{reading}: variation {hidden[:, :12].std(0).mean():.0e}, gradient {gradient:.0e}")
        model, rng = build_model(128, reading), np.random.default_rng(0)
        optimizer = torch.optim.Adam(model.parameters(), 1e-3, fused=True)
        for step in range(1, REPORTED_STEPS[-1] + 1):
            optimizer.zero_grad()
            model.compute_loss(*build_batch(model, batches[rng.integers(len(batches))])).backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 5)
            optimizer.step()
            if step in REPORTED_STEPS:
                loss = model.compute_loss(*build_batch(model, range(TRAIN_COUNT, size)))
                print(f"  step {step}: validation loss {loss.detach():.2f}", flush=True)


if __name__ == "__main__":
    main()
