import pytest

from onocap.metrics import Item, score_sets
from onocap.text.templates import NO_CHANGE, render_caption


def score_change_f1(*items):
    return score_sets({"set": items}, "change_f1")["set"]


def test_change_f1_is_micro_averaged_over_labels():
    result = score_change_f1(
        Item("direction", render_caption("higher", "pii"), (render_caption("lower", "pii"),)),
        Item("paraphrase", "Its volume rose.", (render_caption("louder", "pii"),)),
        Item("none", NO_CHANGE, (NO_CHANGE,)),
        Item("extra", "It got louder and faster.", ("It sped up.", "It stopped.")),
        Item("silent", "", (NO_CHANGE,)),
        Item("skipped", NO_CHANGE, ("A dog barks.",)),
    )
    true_positives, false_positives, false_negatives = 3, 2, 2
    errors = false_positives + false_negatives
    assert result.scores["change_f1"] == 2 * true_positives / (2 * true_positives + errors)
    assert result.notes == {"change_f1_skipped": 1}
    assert result.to_json()["coverage"] == {"change_f1": 5 / 6}
    assert "parser:2" in result.signature


def test_change_f1_defaults_to_the_item_category():
    result = score_change_f1(
        Item("a", "The periodic sound stopped.", ("It stopped.",), "periodic"),
        Item("a", "The periodic sound stopped.", ("It stopped.",), "stationary"),
    )
    assert result.per_item() == {"a/periodic": {"change_f1": 1}, "a/stationary": {"change_f1": 0}}


@pytest.mark.parametrize(
    ("category", "name"),
    [
        ("Stationary", "stationary"),
        (" PERIODIC ", "periodic"),
        ("Non-periodic", "non-periodic"),
        ("Non Periodic sounds", "non-periodic"),
        ("nonperiodic", "non-periodic"),
        ("非周期", "non-periodic"),
        ("caption", "periodic"),
        (None, "periodic"),
    ],
)
def test_change_f1_accepts_any_spelling_of_a_category(category, name):
    item = Item("a", f"The {name} sound stopped.", ("It stopped.",), category)
    assert score_change_f1(item).scores == {"change_f1": 1}


SINGLE_CLIP_CAPTIONS = [
    "a spoon drops on a plate",
    "snow falls on a roof",
    "A car accelerates",
    "The rain stops and a bird sings.",
    "An engine starts and then slows down",
    "A dog begins to bark",
    "A rumble grows louder",
    "The train gets louder as it approaches.",
    "Music fades while people clap",
    "Beeps occur",
    "A machine runs, followed by a louder bang.",
]


@pytest.mark.parametrize("caption", SINGLE_CLIP_CAPTIONS)
def test_change_f1_is_not_applicable_to_captions_of_one_clip(caption):
    result = score_change_f1(Item("a", caption, (caption,)))
    assert "between two clips in 0 of 1 references" in result.missing["change_f1"]


def test_change_f1_scores_present_tense_events_among_change_captions():
    result = score_change_f1(
        Item("a", "remove the fan", ("The fan stops.",)),
        Item("b", "amplify the hum", ("The hum gets louder.",)),
    )
    assert (result.scores, result.coverage) == ({"change_f1": 1}, {"change_f1": 1})
