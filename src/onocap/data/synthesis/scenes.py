"""A scene is a machine with at most one change per category. Its audio is rendered on demand."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from onocap.audio.io import Waveform
from onocap.data.items import SPLITS, Item
from onocap.data.synthesis.changes import ChangeSampler, ChangeSpec
from onocap.data.synthesis.dsp import db_to_amplitude
from onocap.data.synthesis.keys import compute_clip_key
from onocap.data.synthesis.machines import Machine
from onocap.data.synthesis.mixing import mix_sources
from onocap.text.delexicalization import fill_template
from onocap.text.templates import CATEGORIES


@dataclass(frozen=True)
class Scene:
    machine: Machine
    changes: tuple[ChangeSpec, ...]
    seed: int

    @cached_property
    def key(self) -> str:
        return compute_clip_key(self)


@dataclass(frozen=True)
class SceneClip:
    scene: Scene
    index: int  # 0: before the changes; 1: after

    @property
    def key(self) -> str:
        return f"{self.scene.key}/{self.index}"

    def read(self) -> Waveform:
        return render_scene(self.scene)[self.index]


def generate_pairs(
    split: str,
    count: int,
    seed: int,
    categories: Sequence[str],
    sample_machine: Callable[[np.random.Generator], Machine],
    sampler: ChangeSampler,
) -> Iterator[Item]:
    items_per_scene = 2 if split == "train" and sampler.adds_reversed_pairs else 1
    for start in range(0, count, items_per_scene):
        rng = np.random.default_rng([seed, SPLITS.index(split), start])
        changes = tuple(sampler.sample_change(rng, category) for category in CATEGORIES)
        machine = sampler.augment_machine(rng, sample_machine(rng))
        scene = Scene(machine, changes, int(rng.integers(1 << 32)))
        for index in range(start, min(start + items_per_scene, count)):
            yield _build_item(split, index, categories, scene, reverse=index > start)


def _build_item(
    split: str, index: int, categories: Sequence[str], scene: Scene, reverse: bool
) -> Item:
    clips = SceneClip(scene, int(reverse)), SceneClip(scene, int(not reverse))
    structures = {
        change.category: (change.reverse() if reverse else change).build_structure(scene.machine)
        for change in scene.changes
        if change.category in categories
    }
    captions = {c: (fill_template(s.template or "", s.words)[0],) for c, s in structures.items()}
    sources = tuple(s for clip in scene.machine.recordings for s in clip.sources) or (scene.key,)
    return Item(f"{split}-{index:05}", clips, captions, split, sources, structures=structures)


@lru_cache(maxsize=16)
def render_scene(scene: Scene) -> list[Waveform]:
    rng = np.random.default_rng(scene.seed)
    gains = map(db_to_amplitude, np.sum([c.machine_gains_db for c in scene.changes], axis=0))
    pair = [x * gain for x, gain in zip(scene.machine.render(rng), gains, strict=True)]
    for change in scene.changes:
        mix_sources(change, pair, rng)
    return pair
