import json

import numpy as np
import pytest

from onocap.errors import InputError
from onocap.metrics import Item, read_items, score
from onocap.tables import format_csv


def test_read_items_reads_the_predictions_of_a_run_directory(tmp_path):
    (tmp_path / "predictions.jsonl").write_text(
        '{"id": 0, "candidate": "", "references": ["a"], "category": "c", "group": 0, "x": 1}\n'
        '{"id": 0, "candidate": "", "references": "b", "category": "c"}\n'
    )
    assert read_items(tmp_path) == [Item("0", "", ("a", "b"), "c", "0")]


def test_read_items_skips_blank_dcase_reference_cells(tmp_path):
    file = tmp_path / "dcase.csv"
    file.write_text("file_name,caption_predicted,caption_1,caption_2\n007,NA,a,b\n8,x,,c\n")
    assert read_items(file) == [Item("007", "NA", ("a", "b")), Item("8", "x", ("c",))]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"id": "a", "candidate": "x", "references": ["y", " "]}', "a has an empty reference"),
        ('{"id": "a", "candidate": "x", "references": ["..."]}', "a has an empty reference"),
        ('{"id": "a", "candidate": "x", "references": []}', "line 1: item a has no reference"),
        ('{"id": "a", "candidate": null, "references": ["y"]}', "expected a string candidate"),
        (f"candidate,reference\n{'x' * 5001},y", "5001 characters; the maximum is 5000"),
        ("id,candidate,reference\na,x,y\na,z,y", "line 3: id a is repeated with a different"),
        ("candidate,references\nx,['a' 'b' ... 'c']", "a list in a string that is truncated"),
        ("candidate,references\nx,\"['a', 'b\"", "a list in a string that is truncated"),
        ('candidate,references\nx,"[a dog, a cat]"', "lacks quotes"),
        ('candidate,references\nx,"0 a dog\n1 a cat\ndtype: object"', "lacks quotes"),
        ('[{"image_id": 1, "caption": "x"}]', "entry 1: .*--references FILE"),
        ('[{"candidate": "x", "references": "y"}, 3]', "entry 2: expected a JSON object"),
        ('[{"candidate": "x",\n', "not valid JSON"),
        ("id,candidate\na,x", "missing column references or"),
    ],
)
def test_read_items_error_names_the_item_and_the_cause(tmp_path, text, message):
    (tmp_path / "items.txt").write_text(text)
    with pytest.raises(InputError, match=message):
        read_items(tmp_path / "items.txt")


REFERENCES = ("a dog's bark, twice", 'a "kon" sound', "雨 " * 30 + "rain")


@pytest.mark.parametrize(
    "cell",
    [
        str(list(REFERENCES)),
        str(REFERENCES),
        json.dumps(REFERENCES),
        str(np.array(REFERENCES)),
        repr(np.array(REFERENCES)),
        repr(np.array(REFERENCES, dtype=object)),
        str(list(np.array(REFERENCES))),
    ],
)
def test_a_serialized_list_gives_each_reference(tmp_path, cell):
    (path := tmp_path / "items.csv").write_text(
        format_csv([["candidate", "references"], ["x", cell]])
    )
    assert read_items(path)[0].references == REFERENCES
    assert score(["x"], [cell], "mper").items[0].references == REFERENCES


@pytest.mark.parametrize("caption", ["[music]", '("kon") became ("gan")', "(a dog, far away)"])
def test_a_caption_in_brackets_is_one_reference(tmp_path, caption):
    (path := tmp_path / "items.csv").write_text(format_csv([["candidate", "ref"], ["x", caption]]))
    assert read_items(path)[0].references == (caption,)


def test_a_malformed_list_is_a_valid_candidate(tmp_path):
    (path := tmp_path / "items.csv").write_text("candidate,ref\n['a,x\n['b'],y\n")
    assert [item.candidate for item in read_items(path)] == ["['a", "b"]


def test_read_items_reads_every_spelling_of_a_reference_column(tmp_path):
    columns = "reference,reference2,reference.1,Ref 3,Reference (4),caption5,reference_b"
    (path := tmp_path / "items.csv").write_text(
        f"candidate,{columns},reference_id\nx,a,b,c,d,e,f,g,7"
    )
    assert read_items(path)[0].references == tuple("abcdefg")


PREDICTION_FILES = [
    "file_name,caption_predicted\n2,y\n1,x\n",
    '[{"image_id": 2, "caption": "y", "id": 1}, {"image_id": 1, "caption": "x", "id": 2}]',
    '{"2": ["y"], "1": [{"caption": "x"}]}',
    '{"id": 2, "candidate": "y", "references": ["z"]}\n{"id": 1, "candidate": "x"}',
]
ANNOTATIONS = [{"image_id": i, "id": n, "caption": "abc"[n]} for n, i in enumerate([1, 2, 1])]
REFERENCE_FILES = [
    "file_name,caption_1,caption_2\n1,a,c\n2,b,\n",
    "audiocap_id,youtube_id,start_time,caption\n7,1,0,a\n8,2,0,b\n9,1,0,c\n",
    json.dumps({"images": [{"id": 1}, {"id": 2}], "annotations": ANNOTATIONS}, indent=1),
    json.dumps({"annotations": ANNOTATIONS}),
    '{"1": ["a", "c"], "2": ["b"]}',
]


def join_files(directory, predictions, references):
    (directory / "predictions").write_text(predictions)
    (directory / "references").write_text(references)
    return read_items(directory / "predictions", references=directory / "references")


@pytest.mark.parametrize("predictions", PREDICTION_FILES)
@pytest.mark.parametrize("references", REFERENCE_FILES)
def test_read_items_joins_any_two_formats_by_id(tmp_path, predictions, references):
    expected = [Item("2", "y", ("b",)), Item("1", "x", ("a", "c"))]
    assert join_files(tmp_path, predictions, references) == expected


def test_read_items_joins_by_id_and_category(tmp_path):
    predictions = "id,category,candidate\n1,Periodic,x\n1,Non-periodic,y\n"
    references = "id,category,group,caption\n1,non_periodic,g,b\n1,periodic,g,a\n"
    assert join_files(tmp_path, predictions, references) == [
        Item("1", "x", ("a",), "Periodic", "g"),
        Item("1", "y", ("b",), "Non-periodic", "g"),
    ]


@pytest.mark.parametrize(
    ("predictions", "references", "message"),
    [
        ("id,candidate\n1,x\n3,y", "id,ref\n1,a", "references has no reference for 1 of 2 ids: 3"),
        (
            "id,candidate\n1,x",
            "id,ref\n1,a\n2,b",
            "predictions has no prediction for 1 of 2 ids: 2",
        ),
        ("id,candidate\n1,x\n1,x", "id,ref\n1,a", "line 3: duplicate prediction for id 1"),
        ("id,candidate\n1,x", "id,ref1,ref2\n1,a,b\n1,c,d", "line 3: duplicate id 1"),
        ("id,candidate\n1,x", "id,category,ref\n1,p,a\n1,q,b", "id 1 has several categories"),
        ("id,candidate\n,x", "id,ref\n1,a", "line 2: id is empty"),
        ("candidate\nx", "id,ref\n1,a", "missing column .* to join by"),
        ("id,candidate\n1,x", "id,candidate\n1,x", "references, line 2: missing column references"),
        ("id,candidate\n1,x", "id,ref\n1,", "references, line 2: item 1 has no reference"),
    ],
)
def test_join_error_names_the_file_and_the_ids(tmp_path, predictions, references, message):
    with pytest.raises(InputError, match=message):
        join_files(tmp_path, predictions, references)


@pytest.mark.parametrize("column", ["reference[1]", "Reference two", "second_reference"])
def test_read_items_reads_spelled_and_indexed_reference_columns(tmp_path, column):
    (file := tmp_path / "a.csv").write_text(f"candidate,reference,{column},ref_id\nx,a,b,7\n")
    assert read_items(file)[0].references == ("a", "b")


def test_read_items_joins_by_coco_file_name_in_any_normalization_form(tmp_path):
    predictions, references = tmp_path / "a.csv", tmp_path / "b.json"
    predictions.write_text("file_name,caption_predicted\ne\u0301.wav,a\xa0cafe\u0301\n", "utf-8")
    images, annotation = [{"id": 3, "file_name": "é.wav"}], {"image_id": 3, "caption": "a café"}
    references.write_text(json.dumps({"images": images, "annotations": [annotation]}))
    (item,) = read_items(predictions, references=references)
    assert (item.id, item.candidate, item.references) == ("é.wav", "a café", ("a café",))


def test_read_items_joins_a_float_id_with_an_integer_id(tmp_path):
    (predictions := tmp_path / "a.json").write_text('[{"image_id": 1.0, "caption": "x"}]')
    (references := tmp_path / "b.json").write_text('[{"image_id": 1, "caption": "a"}]')
    assert read_items(predictions, references=references) == [Item("1", "x", ("a",))]
