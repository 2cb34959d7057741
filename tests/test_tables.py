import csv
import io
import os
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from onocap import tables
from onocap.errors import InputError
from onocap.tables import read_table

EXPECTED_ROWS = [{"id": "007", "sound_word": "NA"}, {"id": "8", "sound_word": "ブーン, then; more"}]


@pytest.fixture
def read_content(tmp_path):
    def read_content(content, required=("id", "sound_word"), name="table.csv", **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, required, **options)

    return read_content


@pytest.mark.parametrize(
    "text",
    [
        'id,sound_word\n007,NA\n8,"ブーン, then; more"\n',
        '\ufeffid,sound_word\r\n007,NA\r\n8,"ブーン, then; more"',
        'id,sound_word\r007,NA\r8,"ブーン, then; more"\r',
        'id;sound_word;;\n007;NA;;\n;;;\n8;"ブーン, then; more";;\n',
        "id\tsound_word\n007\tNA\n\n8\tブーン, then; more\n",
        ' ID , "Sound Word"\n007 , NA\n8, "ブーン, then; more"\n',
        'Results, final\n\nid,Sound-Word\n007,NA\n8,"ブーン, then; more"\n',
        'sep=;\nid;sound_word\n007;NA\n8;"ブーン, then; more"\n',
        ',id,sound_word\n,007,NA\n,id,sound_word\n,8,"ブーン, then; more"\n',
        '{"ID": "007", "sound word": "NA"}\r\n\n{"id": 8, "sound_word": "ブーン, then; more"}',
    ],
)
def test_read_table_accepts_dialects(read_content, text):
    assert [row.values for row in read_content(text)] == EXPECTED_ROWS


def test_read_table_records_line_numbers_and_pads_short_rows(read_content):
    rows = read_content('Title\nid,sound_word\n1,"two\nlines"\n\n2\n')
    assert [(row.line, row.values["sound_word"]) for row in rows] == [(3, "two\nlines"), (6, "")]


def test_read_table_keeps_unnamed_column(read_content):
    assert read_content(",id,sound_word\n0,007,NA\n")[0].values == {
        "unnamed_1": "0",
        **EXPECTED_ROWS[0],
    }


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".jsonl"])
def test_write_table_round_trips_and_escapes_formulas(tmp_path, suffix):
    texts = ["=1+1", "-6 dB", "@a", "+b", "'=c", "''=d", "'plain", 'a,"b";\tc\nd', "ブーン"]
    rows = [{"id": f"00{index}", "word": text} for index, text in enumerate(texts)]
    tables.write_table(path := tmp_path / f"t{suffix}", rows)
    assert [row.values for row in read_table(path, ["id"])] == rows
    if suffix == ".csv":
        cells = [row["word"] for row in csv.DictReader(io.StringIO(path.read_text("utf-8")))]
        assert cells[:4] == ["'=1+1", "'-6 dB", "'@a", "'+b"]


@pytest.mark.parametrize("name", ["-6_dB/a.wav", "~/a.wav", "../a.wav", " a.wav"])
def test_audio_path_round_trips_through_symlinked_directory(tmp_path, name):
    (real_directory := tmp_path / "deep/real").mkdir(parents=True)
    (symlink := tmp_path / "link").symlink_to(real_directory)
    (file := real_directory / name).parent.mkdir(exist_ok=True)
    file.touch()
    path_text = tables.format_audio_path(symlink, file)
    assert path_text[0] == "."
    assert tables.resolve_audio_path(symlink, path_text).samefile(file)


def test_read_table_keeps_commas_in_single_column(read_content):
    rows = read_content("audio\nfan, left.wav\nC:\\a;b.wav\n", ["audio"])
    assert [row.values["audio"] for row in rows] == ["fan, left.wav", "C:\\a;b.wav"]


def test_read_table_accepts_alternative_column(read_content):
    assert read_content("Title\nb;c\n1;2\n", ["a|b"])[0].values == {"b": "1", "c": "2"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id;word\n1;a\n", "missing column sound_word; the columns are id, word"),
        ("id,sound_word,ID\n1,a,2\n", "more than one column is named id"),
        ("id,sound_word\n1,a\n2,b,c\n", "line 3: 3 cells, but the header has 2"),
        ('id,sound_word\n1,"a\n2,b\n', "line 2: a quote is not closed"),
        ('id,sound_word\n1,"a\n2,"b"\n', "line 2: a quote is not closed"),
        ("id,sound_word\n", "has no rows"),
        ("\n", "is empty"),
        ('{"id": 1, "sound_word": "a"}\n{"id": 2,', "line 2: expected one JSON object"),
        ('{"id": 1, "sound_word": "a"}\n{"id": 2}', "line 2: missing column sound_word"),
    ],
)
def test_read_table_error_names_cause(read_content, text, message):
    with pytest.raises(InputError, match=message):
        read_content(text)


@pytest.mark.parametrize("encoding", ["cp932", "utf-16", "utf-16-le"])
def test_read_table_requires_option_for_other_encodings(read_content, encoding):
    content = "id,sound_word\n1,ブーン\n".encode(encoding)
    with pytest.raises(InputError, match="`encoding` option"):
        read_content(content)
    assert read_content(content, encoding=encoding)[0].values["sound_word"] == "ブーン"


@pytest.mark.parametrize("limit", ["MAX_BYTES", "MAX_LINES", "MAX_CELLS"])
def test_read_table_rejects_oversized_file(read_content, monkeypatch, limit):
    monkeypatch.setattr(tables, limit, 5)
    with pytest.raises(InputError, match=r"limits? for a table"):
        read_content("id,sound_word\n" + "1,a\n" * 5)


def test_read_table_rejects_infinite_stream(monkeypatch):
    monkeypatch.setattr(tables, "MAX_BYTES", 1000)
    with pytest.raises(InputError, match="larger than"):
        read_table(Path("/dev/zero"), ["id"])


def test_read_table_treats_json_nan_as_empty(read_content):
    assert read_content('{"id": 1, "sound_word": NaN}')[0].get_text("sound_word") == ""


def test_resolve_audio_path_expands_only_home_tilde(tmp_path):
    assert tables.resolve_audio_path(tmp_path, "~clip 1.wav") == tmp_path / "~clip 1.wav"
    assert tables.resolve_audio_path(tmp_path, "~\\a.wav") == Path.home() / "a.wav"


def test_write_table_round_trips_or_rejects_non_utf8_name(tmp_path):
    rows = [{"audio": os.fsdecode("音.wav".encode("cp932"))}]
    tables.write_table(tmp_path / "t.jsonl", rows)
    assert [row.values for row in read_table(tmp_path / "t.jsonl", ["audio"])] == rows
    with pytest.raises(InputError, match="not UTF-8; rename"):
        tables.write_table(tmp_path / "t.csv", rows)


FUZZ_TOKENS = ["id", "word", "1", '{"id":', "null", "[", "}", "sep=", *",;\t\n\r\"' =\ufeff\0ブ"]


@given(
    st.lists(st.sampled_from(FUZZ_TOKENS)).map("".join).map(str.encode) | st.binary(), st.booleans()
)
def test_read_table_returns_rows_or_names_file_for_any_bytes(tmp_path_factory, content, has_header):
    (path := tmp_path_factory.getbasetemp() / "any.csv").write_bytes(
        b"id,word\n" * has_header + content
    )
    try:
        rows = read_table(path, ["id"])
    except InputError as error:
        assert str(error).startswith(str(path))
    else:
        assert all("id" in row.values for row in rows)
        assert [row.line for row in rows] == sorted({row.line for row in rows})


@given(
    cells=st.lists(st.text("a1 ,;\t\"'\nブ\u2028"), min_size=1, max_size=5),
    delimiter=st.sampled_from(",;\t"),
)
def test_read_table_parses_csv_writer_output(tmp_path_factory, cells, delimiter):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([("id", "text"), *enumerate(cells)])
    path = tmp_path_factory.mktemp("table") / "table.csv"
    path.write_bytes(text.getvalue().encode())
    rows = read_table(path, ["id", "text"])
    assert [row.values["text"] for row in rows] == [cell.strip() for cell in cells]
