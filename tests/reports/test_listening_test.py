import csv

import numpy as np
import pytest
from scipy import stats

from onocap.errors import InputError
from onocap.reports.listening_test import write_listening_test

HEADER = "listener,id,source,acceptable,transcription"


@pytest.fixture
def build_tables(tmp_path):
    def build(rows):
        (tmp_path / "answers.csv").write_text("\n".join([HEADER, *rows]), encoding="utf-8")
        write_listening_test(tmp_path, tmp_path / "answers.csv")
        return [
            list(csv.DictReader((tmp_path / f"miyazaki2018_{name}.csv").read_text().splitlines()))
            for name in ("table4", "table4_tests", "table5")
        ]

    return build


def make_rows(source, judgements):
    """Return CSV rows for `judgements` [sounds, listeners]."""
    return [
        f"L{listener},{sound},{source},{int(value)},"
        for (sound, listener), value in np.ndenumerate(judgements)
    ]


def test_tables_contain_rates_and_transcriptions(build_tables):
    table4, tests, table5 = build_tables(["A,1,model,yes,コン", "B,1,model,No,カン", "A,2,own,1,"])
    assert [(row["source"], row["acceptable"], row["judgements"]) for row in table4] == [
        ("model", "0.5", "2"),
        ("own", "1.0", "1"),
    ]
    assert tests == []  # the sources have no trial in common
    assert table5 == [{"id": "1", "A": "k o N", "B": "k a N"}]


def test_p_value_matches_mcnemar_for_one_listener(build_tables):
    first = np.array([[1] * 50 + [1] * 15 + [0] * 5 + [0] * 10]).T
    second = np.array([[1] * 50 + [0] * 15 + [1] * 5 + [0] * 10]).T
    _, (test,), _ = build_tables(make_rows("a", first) + make_rows("b", second))
    assert float(test["difference"]) == pytest.approx(10 / 80)
    assert float(test["p_value"]) == pytest.approx(stats.binomtest(15, 20).pvalue, abs=0.005)


def test_interval_and_p_value_match_scipy(build_tables):
    """100 sounds and 8 listeners, as in the paper, with judgements correlated within a sound."""
    rng = np.random.default_rng(0)
    first, second = (rng.random((100, 8)) < rng.beta(a, 1, (100, 1)) for a in (3, 4.5))
    table4, (test,), _ = build_tables(make_rows("OD", first) + make_rows("TOD", second))
    by_sound = first.mean(axis=1), second.mean(axis=1)
    expected = stats.bootstrap(by_sound[:1], np.mean, method="percentile", random_state=0)
    bounds = float(table4[0]["low"]), float(table4[0]["high"])
    assert bounds == pytest.approx(tuple(expected.confidence_interval), abs=0.006)
    differences = (by_sound[0] - by_sound[1],)
    paired = stats.permutation_test(
        differences, np.mean, permutation_type="samples", random_state=0
    )
    assert float(test["p_value"]) == pytest.approx(paired.pvalue, abs=0.015)


def test_unanimous_judgements_use_the_exact_binomial_interval(build_tables):
    table4, _, _ = build_tables(
        make_rows("all", np.ones((10, 2))) + make_rows("no", np.zeros((10, 2)))
    )
    for row, accepted in zip(table4, (10, 0), strict=True):
        exact = stats.binomtest(accepted, 10).proportion_ci()
        assert (float(row["low"]), float(row["high"])) == pytest.approx(tuple(exact))


def test_write_listening_test_reports_every_invalid_row(build_tables):
    with pytest.raises(InputError, match=r"(?s)line 3: A has.*line 4: acceptable.*line 5: source"):
        build_tables(["A,1,m,yes,", "A,1,m,no,", "A,2,m,maybe,", "A,3,,yes,"])
