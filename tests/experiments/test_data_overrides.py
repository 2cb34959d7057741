import pytest

from onocap.errors import InputError
from onocap.experiments.overrides import compose_config


@pytest.mark.parametrize(
    "overrides",
    [
        ["data.columns={before:s1_fn,after:'変更 後',source:null}"],
        ["data.columns=before:s1_fn", "data.columns=after:変更 後", "data.columns=source:null"],
        ["data.columns={before:s1_fn}", "data.columns.after=変更 後", "data.columns.source=null"],
    ],
    ids=["quoted", "expanded_by_the_shell", "dotted"],
)
def test_column_mapping_needs_no_plus_prefix(overrides):
    columns = compose_config(["data=manifest", *overrides]).data.columns
    assert [columns[f] for f in ("id", "before", "after", "source")] == [
        "id",
        "s1_fn",
        "変更 後",
        None,
    ]


def test_unknown_field_in_column_mapping_is_rejected():
    with pytest.raises(InputError, match="Did you mean before"):
        compose_config(["data=manifest", "data.columns={befor:a,after:b}"])


@pytest.mark.parametrize("name", ["simulated", "injected", "manifest", "mimii_change"])
def test_time_shift_is_the_default_only_for_generated_captions(name):
    config = compose_config([f"data={name}"])
    assert config.schedule.rotate_clips is (name in ("simulated", "injected"))
