"""Free-text captions for generated pairs, in none of onocap's templates and without onomatopoeia.

The captions are model-labelled: a language model wrote these phrases, and a rule samples from them.
"""

import re
from bisect import bisect
from collections.abc import Sequence

import numpy as np

from onocap.data.synthesis.changes import ChangeSpec, MixtureSource

REGISTER_EDGES_HZ = (500, 2000)
# `|` separates alternatives. By (category, noisy): synonyms for a low, a middle and a high sound.
SOUNDS = {
    ("stationary", False): (
        "deep hum|low drone",
        "steady tone|constant ringing",
        "thin whine|shrill whistle",
    ),
    ("stationary", True): (
        "deep rumble|low roar",
        "rushing noise|steady whoosh",
        "sharp hiss|thin fizz",
    ),
    ("periodic", False): (
        "regular knocking|deep throbbing",
        "regular beeping|repeated pinging",
        "rapid chirping|shrill pipping",
    ),
    ("periodic", True): (
        "repeated thumping|dull pounding",
        "regular tapping|repeated clatter",
        "crisp ticking|light clicking",
    ),
    ("non_periodic", False): (
        "stray boom|sudden bong",
        "stray clank|sudden chime",
        "stray clink|brief squeak",
    ),
    ("non_periodic", True): (
        "stray thud|sudden bump",
        "stray clack|sudden crunch",
        "stray snap|brief scrape",
    ),
}
MACHINE = "whole machine|motor itself"
CLAUSES = {
    "appeared": (
        "a {} has crept in|the second take picks up a {}|"
        "you can now make out a {}|there is a {} that was not there earlier"
    ),
    "disappeared": (
        "the {} has died away|the second take is rid of the {}|"
        "no trace of the {} remains|the earlier {} has gone"
    ),
    "louder": (
        "the {} stands out more|the {} has swelled|"
        "you notice the {} far more than before|the second take has a stronger {}"
    ),
    "quieter": (
        "the {} has receded|the {} is harder to make out|"
        "you notice the {} far less than before|the second take has a weaker {}"
    ),
    "higher": (
        "the {} has climbed in pitch|the {} now sits further up the scale|"
        "the {} has turned shriller|the second take has a brighter {}"
    ),
    "lower": (
        "the {} has sunk in pitch|the {} now sits further down the scale|"
        "the {} has turned deeper|the second take has a darker {}"
    ),
    "faster": (
        "the {} has picked up speed|the {} comes round more often|"
        "the {} is in more of a hurry|the gaps in the {} have shrunk"
    ),
    "slower": (
        "the {} has lost speed|the {} comes round less often|"
        "the {} takes its time now|the gaps in the {} have grown"
    ),
    "changed": (
        "the {} has given way to a {}|what was a {} is now a {}|"
        "the {} has turned into a {}|in place of the {} comes a {}"
    ),
    None: (
        "both takes sound alike to me|nothing sets the two recordings apart|"
        "it runs just as it did before|the two clips are much the same"
    ),
}
CONJUNCTIONS = ", and |, while |; also, "


def sample_caption(rng: np.random.Generator, changes: Sequence[ChangeSpec]) -> str:
    def choose(alternatives: str) -> str:
        return rng.choice(alternatives.split("|"))

    clauses = []
    for change in (change for change in changes if change.kind):
        sounds = [_get_synonyms(change.category, source) for source in change.sources if source]
        clauses.append(choose(CLAUSES[change.kind]).format(*map(choose, sounds or [MACHINE])))
    return f"{choose(CONJUNCTIONS).join(clauses) or choose(CLAUSES[None])}.".capitalize()


def parse_changes(caption: str) -> list[str | None] | None:
    """Return the kinds of change that `caption` states, or None if it is outside the grammar."""
    sound = "|".join([MACHINE, *(synonyms for row in SOUNDS.values() for synonyms in row)])
    patterns = {kind: clauses.replace("{}", f"({sound})") for kind, clauses in CLAUSES.items()}
    kinds = []
    for clause in re.split(CONJUNCTIONS, caption.lower().removesuffix(".")):
        if not (matches := [kind for kind in patterns if re.fullmatch(patterns[kind], clause)]):
            return None
        kinds += matches
    return sorted(kinds, key=str)


def _get_synonyms(category: str, source: MixtureSource) -> str:
    acoustics = source.sound.acoustics
    return SOUNDS[category, acoustics.noisy][bisect(REGISTER_EDGES_HZ, acoustics.frequency)]
