"""A split of a corpus as a PyTorch dataset of waveforms and texts."""

from collections.abc import Sequence
from typing import TypedDict

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import Dataset

from onocap.data.items import SPLITS, Corpus
from onocap.errors import InputError


class Sample(TypedDict):
    id: str
    waveforms: list[Tensor]  # float32 [N] at 16 kHz: before and after, or one event
    targets: dict[str, list[str]]  # the texts to train on, by target name
    references: dict[str, list[str]]  # the texts to score against; a superset of `targets`


class Batch(TypedDict):
    ids: list[str]
    waveforms: Tensor  # [batch, clips, N], zero-padded
    lengths: Tensor  # [batch, clips], in samples
    targets: dict[str, list[list[str]]]  # by target name, then by sample
    references: dict[str, list[list[str]]]


class CorpusDataset(Dataset[Sample]):
    """Decodes or synthesizes the audio on access, so `DataLoader` workers share that work."""

    def __init__(self, corpus: Corpus, split: str = "train") -> None:
        if split not in SPLITS:
            raise InputError(f"unknown split {split!r}; use {', '.join(SPLITS)}")
        self.items = corpus.split(split)

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, index: int) -> Sample:
        item = self.items[index]
        targets = item.training_targets or item.references
        return Sample(
            id=item.id,
            # torch.tensor copies: the synthesizer caches its arrays, and a caller may modify these.
            waveforms=[torch.tensor(clip.read(), dtype=torch.float32) for clip in item.clips],
            targets={name: list(texts) for name, texts in targets.items()},
            references={name: list(texts) for name, texts in item.references.items()},
        )


def collate_samples(samples: Sequence[Sample]) -> Batch:
    """The `collate_fn` of a `DataLoader` over a `CorpusDataset`."""
    waveforms = [waveform for sample in samples for waveform in sample["waveforms"]]
    names = samples[0]["references"]
    return Batch(
        ids=[sample["id"] for sample in samples],
        waveforms=pad_sequence(waveforms, batch_first=True).unflatten(0, (len(samples), -1)),
        lengths=torch.tensor([len(waveform) for waveform in waveforms]).view(len(samples), -1),
        targets={name: [sample["targets"][name] for sample in samples] for name in names},
        references={name: [sample["references"][name] for sample in samples] for name in names},
    )
