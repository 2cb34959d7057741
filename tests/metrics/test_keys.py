import pytest

from onocap.errors import InputError
from onocap.metrics import resolve_metrics


def test_resolve_metrics_expands_presets_by_task():
    all_keys, fast_keys = (resolve_metrics(name, "captions") for name in ("all", "fast"))
    assert set(all_keys) - set(fast_keys) == {"meteor", "spice", "spider", "sbert"}
    assert {"bleu_4", "mper", "change_f1"} <= set(fast_keys)
    assert resolve_metrics("all", "onomatopoeia") == ["per", "wer", "nearest_per"]


def test_resolve_metrics_deduplicates_and_preserves_order():
    assert resolve_metrics("CIDEr, BLEU-4,cider", "captions") == ["cider", "bleu_4"]


@pytest.mark.parametrize("metrics", ["bleu_4", [], ["per", "nope"]])
def test_resolve_metrics_error_lists_the_valid_keys(metrics):
    with pytest.raises(InputError, match="choose all, fast or per, wer, nearest_per"):
        resolve_metrics(metrics, "onomatopoeia")
