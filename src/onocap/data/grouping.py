"""Which items share a source recording. Training, evaluation and curation all use this module."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from scipy.cluster.hierarchy import DisjointSet

from onocap.data.filename_metadata import parse_freesound_source
from onocap.data.items import SPLITS, FileClip, Item


@dataclass(frozen=True)
class Leak:
    """`item` shares `source` with `other`, which is in an earlier split of `SPLITS`."""

    item: Item
    other: Item
    source: str

    def describe_source(self) -> str:
        clips = (clip for clip in self.item.clips if isinstance(clip, FileClip))
        return next((str(clip.path) for clip in clips if self.source in clip.sources), self.source)


def collect_sources(clips: Iterable[FileClip], names: Iterable[str] = ()) -> tuple[str, ...]:
    """Return the `sources` of an item with `clips`, and with `names` in its `source` column."""
    sources = [f"source {name.casefold()}" for name in names if name]
    for clip in clips:
        sources += [*clip.sources, *filter(None, [parse_freesound_source(clip.path)])]
    return tuple(dict.fromkeys(sources))


def group_by_source(items: Sequence[Item]) -> list[str]:
    """Return each item's group: the first item id in its connected component of shared sources."""
    components = DisjointSet()
    for item in items:
        components.add((item.id,))
        for source in item.sources:
            components.add(source)
            components.merge((item.id,), source)
    first_ids: dict[object, str] = {}
    return [first_ids.setdefault(components[(item.id,)], item.id) for item in items]


def find_leaks(items: Sequence[Item]) -> Iterator[Leak]:
    """Yield one leak for each item that shares a source with an earlier split."""
    items_by_split = defaultdict(list)
    for item in items:
        items_by_split[item.split].append(item)
    first_items: dict[str, Item] = {}
    for name in SPLITS:
        for item in items_by_split[name]:
            others = [(first_items.setdefault(source, item), source) for source in item.sources]
            yield from [Leak(item, *other) for other in others if other[0].split != name][:1]
