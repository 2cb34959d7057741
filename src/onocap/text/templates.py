"""The three categories, the nine changes, and their caption templates."""

CATEGORIES = ("stationary", "periodic", "non_periodic")

TEMPLATES = {
    "appeared": 'A "{word}" sound appeared.',
    "disappeared": 'The "{word}" sound disappeared.',
    "louder": 'The "{word}" sound became louder.',
    "quieter": 'The "{word}" sound became quieter.',
    "higher": 'The pitch of the "{word}" sound became higher.',
    "lower": 'The pitch of the "{word}" sound became lower.',
    "faster": 'The rhythm of the "{word}" sound became faster.',
    "slower": 'The rhythm of the "{word}" sound became slower.',
    "changed": 'The "{word}" sound changed to a "{new_word}" sound.',
}
CHANGES = tuple(TEMPLATES)
NO_CHANGE = "There was no change."

_OPPOSITES = {"appeared": "disappeared", "louder": "quieter", "higher": "lower", "faster": "slower"}
REVERSED = _OPPOSITES | {"changed": "changed"} | {b: a for a, b in _OPPOSITES.items()}


def render_caption(change: str | None, word: str = "", new_word: str = "") -> str:
    """Return the caption for `change` (None: no change). The words are in romaji."""
    return TEMPLATES[change].format(word=word, new_word=new_word) if change else NO_CHANGE
