import pytest
from helpers import make_white_noise, write_audio
from hypothesis import given
from hypothesis import strategies as st

from onocap.data.corpora import esc50, rwcp
from onocap.data.splits import Split
from onocap.errors import InputError

TARGET_NAME = "onomatopoeia"
ONO_CONTENT = "0002,0002_1,g o N,5\n0001,0001_1,p a,2\n0001,0001_2,p i q,3\n0003,0003_1,d o: N,4\n"
ACC_CONTENT = "0002_1,g o N,0009,2\n0002_1,g o N,0008,3\n0003_1,d o: N,0009,5\n"


@pytest.fixture
def rwcp_root(tmp_path):
    for n, (name, rate) in enumerate([("a1/oak/000", 16), ("a1/oak/001", 48), ("c5/bell/000", 16)]):
        directory, _, stem = name.rpartition("/")
        audio = tmp_path / f"RWCP-SSD_Vol1/nospeech/drysrc/{directory}/{rate}khz/{stem}.raw"
        audio.parent.mkdir(parents=True, exist_ok=True)
        (make_white_noise(n, rate / 16) * 32768).astype("<i2").tofile(audio)
        labels = tmp_path / f"labels/RWCP_SSD_Onomatopoeia_en/nospeech/drysrc/{name}.ono"
        labels.parent.mkdir(parents=True, exist_ok=True)
        labels.write_text(ONO_CONTENT)
        if n < 2:  # the public set lacks one .acc file too
            labels.with_suffix(".acc").write_text(ACC_CONTENT)
    return tmp_path


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"words": "all"}, ("g o N", "p a", "p i q", "d o: N")),
        ({"words": "all", "min_confidence": 4}, ("g o N", "d o: N")),
        ({"words": "all", "min_acceptance": 3}, ("d o: N",)),
        ({"words": "typical"}, ("d o: N",)),
        ({"words": "one_listener"}, ("p i q",)),
    ],
)
def test_rwcp_selects_training_targets_and_keeps_all_references(rwcp_root, settings, words):
    items = rwcp.load(
        [TARGET_NAME], Split(), str(rwcp_root), str(rwcp_root / "labels"), **settings
    ).items
    assert [item.id for item in items] == ["a1/oak/000", "a1/oak/001", "c5/bell/000"]
    assert [len(item.clips[0].read()) for item in items] == [16_000] * 3
    assert items[0].training_targets[TARGET_NAME] == words
    assert all(
        len(item.references[TARGET_NAME]) == 4 and item.training_targets[TARGET_NAME]
        for item in items
    )


@given(st.text('01,\n\r" _kaoNqコー:\0', max_size=30))
def test_read_annotations_succeeds_or_names_file_in_error(tmp_path_factory, text):
    (path := tmp_path_factory.getbasetemp() / "000.ono").write_text(ONO_CONTENT + text)
    try:
        assert len(rwcp.read_annotations(path)) >= 4
    except InputError as error:
        assert "000.ono" in str(error)


def test_esc50_uses_present_clips_and_splits_by_source(tmp_path):
    names = [f"1-{source}-{segment}-0" for source in range(10) for segment in "AB"]
    for n, name in enumerate(names):
        write_audio(tmp_path / f"{name}.flac", make_white_noise(n, 0.1))
    rows = [f"x,{name}.wav,,w a N sp w a N,4" for name in [*names, "2-99-A-1"]]
    header = "worker_id,wav_name,onomatopoeia_ja,onomatopoeia_en,confidence_score"
    (tmp_path / "labels.csv").write_text("\r\n".join([header, *rows]))
    items = esc50.load(
        [TARGET_NAME], Split(0.2, 0.2), str(tmp_path), str(tmp_path / "labels.csv")
    ).items
    assert [item.id for item in items] == names
    assert [item.split for item in items[::2]] == [item.split for item in items[1::2]]
    assert sum(item.split == "test" for item in items) == 4
    assert items[0].references[TARGET_NAME] == ("w a N w a N",)


def test_rwcp_selects_training_targets_from_manifest(rwcp_root):
    directory = "RWCP-SSD_Vol1/nospeech/drysrc"
    clips = f"{directory}/a1/oak/16khz/000.raw", f"{directory}/c5/bell/16khz/000.raw"
    rows = [f"{n},{clip},{word}" for n, clip in enumerate(clips) for word in ("ピ", "コン", "コン")]
    (rwcp_root / "m.csv").write_text("\n".join(["id,audio,onomatopoeia", *rows]))
    for words, expected in ("typical", "k o N"), ("one_listener", "p i"):
        corpus = rwcp.load(
            [TARGET_NAME], Split(), str(rwcp_root), str(rwcp_root / "m.csv"), words=words
        )
        assert corpus.items[0].training_targets[TARGET_NAME] == (expected,)
