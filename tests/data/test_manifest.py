import json

import pytest
from helpers import make_white_noise, write_audio

from onocap.data.corpora import manifest
from onocap.data.splits import Split
from onocap.errors import InputError

VALID_CSV = """id,before,after,split,stationary
007,a/0.wav,a/1.wav,train,It got louder.
007,a/0.wav,a/1.wav,train,NA
8,a/2.wav,a/3.wav,test,It got quieter.
"""


@pytest.fixture
def load_manifest(tmp_path):
    for n in range(4):
        write_audio(tmp_path / f"a/{n}.wav", make_white_noise(n, 0.1))

    def write_and_load(text, target_name="stationary", name="m.csv", **options):
        (tmp_path / name).write_text(text, encoding="utf-8", newline="")
        return manifest.load([target_name], Split(), str(tmp_path / name), **options)

    return write_and_load


def test_id_is_string_and_repeated_id_adds_reference(load_manifest):
    assert [
        (i.id, i.split, i.references["stationary"]) for i in load_manifest(VALID_CSV).items
    ] == [
        ("007", "train", ("It got louder.", "NA")),
        ("8", "test", ("It got quieter.",)),
    ]


@pytest.mark.parametrize(
    "content",
    [
        "\ufeffMy pairs\r\n\r\n" + VALID_CSV.replace(",", ";").replace("\n", "\r\n"),
        VALID_CSV.replace("/", "\\").replace("train", "Train").replace("before", " Before "),
        VALID_CSV.replace("007,a/0.wav,a/1.wav,train,NA", "007,,,,NA"),
    ],
)
def test_csv_variants_give_same_fingerprint(load_manifest, content):
    assert load_manifest(content).fingerprint() == load_manifest(VALID_CSV).fingerprint()


def test_every_error_is_reported_with_line_number(load_manifest, tmp_path):
    (tmp_path / "corrupt.wav").write_text("no audio")
    rows = [
        "9,absent.wav,corrupt.wav,train,Fine.",
        "10,a/0.wav,a/1.wav,dev,Fine.",
        "11,a/0.wav,a/1.wav,train,",
        "8,a/0.wav,a/3.wav,test,...",
    ]
    with pytest.raises(InputError) as error:
        load_manifest(VALID_CSV + "\n".join(rows))
    expected = ["5: .*absent", "5: .*corrupt", "6: unknown split 'dev'", "7: stationary is empty"]
    for pattern in [*expected, "8: before differs", "8: stationary contains no word"]:
        error.match(f"line {pattern}")


def test_events_accept_kana_or_phonemes_and_are_split(load_manifest):
    words = ["コーン", "k o: N", "こーん", ["ｺｰﾝ"]]
    rows = [{"id": n, "audio": f"a/{n}.wav", "onomatopoeia": w} for n, w in enumerate(words)]
    corpus = load_manifest("\n".join(map(json.dumps, rows)), "onomatopoeia", "m.jsonl")
    assert {item.references["onomatopoeia"] for item in corpus.items} == {("k o: N",)}
    assert [len(corpus.split(name)) for name in ("train", "test")] == [3, 1]


def test_mimii_change_resolves_paths_against_audio_directory(load_manifest, tmp_path):
    (labels := tmp_path / "a/labels.csv").write_text(VALID_CSV)
    corpus = manifest.load_mimii_change(["stationary"], Split(), str(tmp_path), str(labels))
    assert corpus.fingerprint() == load_manifest(VALID_CSV).fingerprint()


def test_events_accept_romaji(load_manifest):
    rows = [
        f"a/{n}.wav,{word}" for n, word in enumerate(["gachan", "Gatyan", "ガチャン", "g a ch a N"])
    ]
    corpus = load_manifest("\n".join(["audio,onomatopoeia", *rows]), "onomatopoeia")
    assert {item.references["onomatopoeia"] for item in corpus.items} == {("g a ch a N",)}


@pytest.mark.parametrize(
    ("header", "columns"),
    [
        ("id,before,after,caption,caption2,caption_10", {}),
        ("id,before,after,Caption,caption.1,caption.2", {}),
        (
            "key,s1_fn,s2_fn,caption_1,caption_2,caption_3",
            {"id": "key", "before": "s1_fn", "after": "s2_fn"},
        ),
        (
            "id,after,before,Text 1,Text 2,Text 3",
            {"before": "after", "after": "Before", "caption": "Text"},
        ),
        ("id,source,target,caption_1,caption_2,caption_3", {"before": "source", "after": "target"}),
    ],
)
def test_column_mapping_and_numbered_columns(load_manifest, tmp_path, header, columns):
    text = f"{header}\nx,a/0.wav,a/1.wav,One.,,Two.\ny,a/2.wav,a/3.wav,Three.,,"
    items = load_manifest(text, "caption", columns=columns).items
    assert [(i.id, i.clips[0].path.name, i.references["caption"]) for i in items] == [
        ("x", "0.wav", ("One.", "Two.")),
        ("y", "2.wav", ("Three.",)),
    ]


@pytest.mark.parametrize(
    ("target_name", "columns", "message"),
    [
        ("stationary", {}, "missing column stationary; .*category=caption"),
        ("caption", {"source": "take"}, "missing column take; the columns are before, after"),
        ("caption", {"befor": "a"}, "Did you mean before"),
        ("caption", {"before": None}, "disables before"),
        ("caption", {}, "data.columns.source=null"),
    ],
)
def test_column_errors_name_the_cause(load_manifest, target_name, columns, message):
    text = "before,after,source,caption_1\na/0.wav,a/1.wav,web,A.\na/2.wav,a/3.wav,web,B."
    with pytest.raises(InputError, match=message):
        load_manifest(text, target_name, columns=columns)
    assert load_manifest(text, "caption", columns={"source": None}).split("test")


def test_caption_is_composed_and_has_ordinary_spaces(load_manifest):
    corpus = load_manifest(VALID_CSV.replace("It got quieter.", "Un\xa0de\u0301clic."))
    assert corpus.items[1].references["stationary"] == ("Un déclic.",)


def test_source_is_case_insensitive(load_manifest):
    text = "audio,split,source,onomatopoeia\na/0.wav,train,Take1,kon\na/1.wav,test,take1,kon\n"
    with pytest.raises(InputError, match="source take1 is in test"):
        load_manifest(text, "onomatopoeia")
