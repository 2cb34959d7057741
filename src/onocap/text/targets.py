"""A training target: one label of one item."""

from typing import NamedTuple

from onocap.text.delexicalization import ParsedCaption, parse_caption

ENGLISH = "english"  # the target name of an event's English onomatopoeia


class Target(NamedTuple):
    name: str  # a category, or "onomatopoeia"
    text: str
    structure: ParsedCaption | None = None  # None: that of the current parser

    def get_structure(self) -> ParsedCaption:
        return self.structure or parse_caption(self.text)
