"""Words for a sound event, sampled from the patterns of `lexicon.toml`, which documents them."""

import math
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel, TypeAdapter

from onocap.text.kana import to_phonemes
from onocap.text.targets import ENGLISH

MAX_EXACT_COUNT = 5  # a longer series is abbreviated
MAX_REPEATS = 6
MAX_REPEATED_MORAE = 12
RANK_EXPONENT = 0.8  # of the Zipf distribution over the patterns of a rule
PRIOR_EXPONENT = 0.1
_REPEATED_UNIT = re.compile(r"([(\[])(.+?)[)\]]")


@dataclass(frozen=True)
class Profile:
    """The measurements of an event that select its words."""

    kind: str
    count: int  # of repetitions
    seconds: float  # of one repetition
    frequency: float  # Hz


class Rule(BaseModel, extra="forbid"):
    ja: str
    en: str
    weight: float = 1
    count: tuple[float, float] = (0, math.inf)
    seconds: tuple[float, float] = (0, math.inf)
    hz: tuple[float, float] = (0, math.inf)

    def matches(self, profile: Profile) -> bool:
        ranges = self.count, self.seconds, self.hz
        values = profile.count, profile.seconds, profile.frequency
        return all(low <= value <= high for (low, high), value in zip(ranges, values, strict=True))

    def get_patterns(self, target_name: str) -> list[str]:
        return self.en.split(", ") if target_name == ENGLISH else self.ja.split()


class Kind(BaseModel, extra="forbid"):
    rules: list[Rule]
    esc50: int | None = None  # the class number in ESC-50's file names
    repeats: Literal["impacts", "calls"] = "calls"


@cache
def load_kinds() -> dict[str, Kind]:
    text = Path(__file__).with_name("lexicon.toml").read_text(encoding="utf-8")
    return TypeAdapter(dict[str, Kind]).validate_python(tomllib.loads(text))


def sample_words(
    profile: Profile,
    target_name: str,
    word_count: int,
    prior_counts: Mapping[str, float],
    rng: np.random.Generator,
) -> tuple[str, ...]:
    """Return English words or phonemes. `prior_counts` favours frequent katakana spellings."""
    patterns, weights = [], []
    for rule in load_kinds()[profile.kind].rules:
        if rule.matches(profile):
            for rank, pattern in enumerate(rule.get_patterns(target_name), 1):
                prior = (
                    1 + prior_counts.get(_REPEATED_UNIT.sub(r"\2", pattern), 0)
                ) ** PRIOR_EXPONENT
                patterns.append(pattern)
                weights.append(rule.weight * prior / rank**RANK_EXPONENT)
    indices = rng.choice(len(patterns), word_count, p=np.divide(weights, sum(weights)))
    variants = rng.integers(5, size=word_count).tolist()
    count = min(profile.count, MAX_EXACT_COUNT + 1)
    return tuple(
        expand_pattern(patterns[index], target_name, count, variant)
        for index, variant in zip(indices, variants, strict=True)
    )


@cache
def expand_pattern(pattern: str, target_name: str, count: int, variant: int) -> str:
    """Repeat the bracketed units of `pattern`. `variant`, from 0 to 4, varies inexact counts."""

    def repeat_unit(match: re.Match[str]) -> str:
        is_counted, unit = match[1] == "(", match[2]
        if target_name == ENGLISH:
            reduplications = 2 if "-" in unit or len(unit) > 5 else 3
            return " ".join([unit] * min(count if is_counted else reduplications, MAX_EXACT_COUNT))
        morae = len(re.sub("[ァィゥェォャュョ]", "", unit))
        if not is_counted:
            repeats = max(round((4, 6, 6, 8, 10)[variant] / morae), 2)
        else:
            repeats = count if count <= MAX_EXACT_COUNT else (4, 5, 5, 5, 6)[variant]
        return unit * min(repeats, MAX_REPEATS, max(MAX_REPEATED_MORAE // morae, 2))

    word = _REPEATED_UNIT.sub(repeat_unit, pattern)
    return word if target_name == ENGLISH else " ".join(to_phonemes(word))
