"""`data=simulated`: machines or sound events synthesized from a seed."""

from collections.abc import Sequence
from functools import partial
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from onocap.config_validation import Size
from onocap.data.items import EVENT_TARGET_NAMES, ONOMATOPOEIA, SPLITS, Corpus, Item
from onocap.data.splits import Split
from onocap.data.synthesis.augmentation import AugmentedChangeSampler
from onocap.data.synthesis.changes import ChangeSampler
from onocap.data.synthesis.events import SimulatedEvent
from onocap.data.synthesis.machines import SimulatedMachine
from onocap.data.synthesis.normal_variation import FieldChangeSampler
from onocap.data.synthesis.scenes import generate_pairs

CorpusSize = Annotated[Size, Field(ge=2)]
ClipSeconds = Annotated[float, Field(ge=1, le=60)]
SamplerName = Literal["plain", "wide", "field"]
SAMPLERS = {"plain": ChangeSampler, "wide": AugmentedChangeSampler, "field": FieldChangeSampler}


def load(
    target_names: Sequence[str],
    split: Split,
    size: CorpusSize,
    seconds: ClipSeconds = 10.0,
    variety: SamplerName = "plain",
) -> Corpus:
    """`seconds` and `variety` apply to machines only."""
    counts = split.compute_counts(size)
    if set(EVENT_TARGET_NAMES) & set(target_names):
        items = [_sample_event(split.seed, name, n) for name in SPLITS for n in range(counts[name])]
        return Corpus("simulated events, rule-labelled", items)
    sample, sampler = partial(SimulatedMachine.sample, seconds=seconds), SAMPLERS[variety]()
    items = []
    for name in SPLITS:
        items += generate_pairs(name, counts[name], split.seed, target_names, sample, sampler)
    return Corpus("simulated machines, rule-labelled", items)


def _sample_event(seed: int, split: str, index: int) -> Item:
    event = SimulatedEvent.sample(np.random.default_rng([seed, SPLITS.index(split), index]))
    return Item(f"{split}-{index:05}", (event,), {ONOMATOPOEIA: (" ".join(event.phonemes),)}, split)
