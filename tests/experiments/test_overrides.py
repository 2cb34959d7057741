import pytest
from hydra.core.override_parser.overrides_parser import OverridesParser
from hypothesis import given
from hypothesis import strategies as st

from onocap.experiments.overrides import normalize_arguments


def parse_override(*arguments):
    return OverridesParser.create().parse_override(normalize_arguments(arguments)[0])


@given(st.from_regex(r"[a1音~][a1e音 ,.'\"\\/()\[\]{}=:$#]{0,12}", fullmatch=True))
def test_normalize_arguments_passes_any_path_verbatim(path):
    assert parse_override(f"data.path={path}").value() == path
    assert parse_override(f"output_dir={path}", "-m").value() == path


@pytest.mark.parametrize(("text", "expected"), [("'a b'", "a b"), ("null", None)])
def test_normalize_arguments_keeps_hydra_syntax(text, expected):
    assert parse_override(f"data.events={text}").value() == expected


def test_sweep_splits_at_commas_unless_the_path_exists(tmp_path):
    swept = parse_override("data.path=音 1.csv,b.csv", "-m").sweep_iterator()
    assert [path.text for path in swept] == ["音 1.csv", "b.csv"]
    (path := tmp_path / "a,b.csv").touch()
    assert parse_override(f"data.path={path}", "-m").value() == str(path)
