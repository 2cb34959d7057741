import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from onocap.text.caption_parser import ChangeLabel, parse_change_labels
from onocap.text.templates import CHANGES, NO_CHANGE, render_caption


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("word", ["buun", "no", "rose", "ブーン"])
def test_parse_change_labels_parses_templates_with_any_onomatopoeia(change, word):
    assert parse_change_labels(render_caption(change, word, "same")) == [
        ChangeLabel(None, change, word)
    ]


@pytest.mark.parametrize(
    ("text", "changes"),
    [
        (NO_CHANGE, "none"),
        ("The sound did not change.", "none"),
        ("It didn't get any louder.", "none"),
        ("Nothing has changed.", "none"),
        ("No new sound appeared.", "none"),
        ("The pitch and the volume stay the same.", "none"),
        ("The hum has increased volume.", "louder"),
        ("The volume is lower now.", "quieter"),
        ("The pitch of the hum dropped.", "lower"),
        ("The hum changed to a higher pitch.", "higher"),
        ("The high-pitched hum is no longer heard.", "disappeared"),
        ("The hum can't be heard any more.", "disappeared"),
        ("A rattle can now be heard.", "appeared"),
        ("A low-pitched rattle was added.", "appeared"),
        ("The hum appears to be louder.", "louder"),
        ("The interval between clicks became shorter.", "faster"),
        ("The clicks occur less often.", "slower"),
        ("The speed of the clicks went up.", "faster"),
        ("The pitch and volume increased.", "higher louder"),
        ("The volume increased with the pitch falling.", "louder lower"),
        ("The hum got louder and higher, and the clicks stopped.", "louder higher disappeared"),
        ("The pitch did not change, but it became quieter.", "quieter"),
        ("The hum is not louder but softer.", "quieter"),
        ('Changed from "gaga" to "pii".', "changed"),
        ('"gaga" became "pii".', "changed"),
        ("The hum turned into a rattle.", "changed"),
        ("It changed from a high pitch to a low pitch.", "lower"),
        ("It is not a fan. It got louder.", "louder"),
        ('"buun" is gone and "kan" can be heard.', "disappeared appeared"),
        ("There is no hum anymore.", "disappeared"),
        ("The hum has become high-pitched.", "higher"),
        ("The hum remains constant.", "none"),
        ("A dog barks.", ""),
        ("ブーンという音が大きくなった。", "louder"),
        ("音量が下がり、リズムが速くなった。", "quieter faster"),
        ("カンカンという音がなくなった。", "disappeared"),
        ("ガーという音がピーという音に変わった。", "changed"),
        ("音は大きくならなかった。", "none"),
        ("変化はありません。", "none"),
    ],
)
def test_parse_change_labels_parses_paraphrases(text, changes):
    assert [label.change for label in parse_change_labels(text)] == changes.split()


def test_parse_change_labels_extracts_category_and_word():
    text = (
        'The stationary "buun" got louder and lower. A non-periodic "kan" appeared. '
        "The periodic sound is unchanged."
    )
    assert parse_change_labels(text) == [
        ChangeLabel("stationary", "louder", "buun"),
        ChangeLabel("stationary", "lower", "buun"),
        ChangeLabel("non_periodic", "appeared", "kan"),
        ChangeLabel("periodic", "none", None),
    ]


@given(st.lists(st.sampled_from(['"', "@", "＠", "ブ", " ", ".", "not ", "louder", "pitch", "音"])))
def test_parse_change_labels_returns_only_known_changes(parts):
    assert {label.change for label in parse_change_labels("".join(parts))} <= {*CHANGES, "none"}


def test_parse_change_labels_parses_imperatives_negation_counts_and_comparatives():
    text = Path(__file__).with_name("change_captions.txt").read_text("utf-8")
    expected = {
        caption: changes.split()
        for changes, captions in re.findall(r"^\[(.*)\]\n((?:.+\n)+)", text, re.MULTILINE)
        for caption in captions.splitlines()
    }
    actual = {text: [label.change for label in parse_change_labels(text)] for text in expected}
    assert len(expected) > 250
    assert {text: changes for text, changes in actual.items() if changes != expected[text]} == {}
