from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from onocap.data.items import Item
from onocap.data.splits import Split, complete_split


def test_complete_split_gives_sizes_of_both_papers():
    items = [Item(str(n), (), {}) for n in range(9720)]
    sizes = Counter(item.split for item in complete_split(items, Split(100, 500)))
    assert sizes == {"train": 9120, "validation": 500, "test": 100}
    sizes = Counter(item.split for item in complete_split(items[:1500], Split(0.25, 0)))
    assert sizes == {"train": 1125, "test": 375}


@given(
    st.lists(st.tuples(*[st.sampled_from("abcdefghijklmnop")] * 2), min_size=1), st.integers(0, 9)
)
def test_complete_split_keeps_each_source_in_one_split(sources, seed):
    items = [Item(str(n), (), {}, sources=pair) for n, pair in enumerate([*sources, ("y", "z")])]
    assigned = complete_split(items, Split(seed=seed))
    source_splits = {(source, item.split) for item in assigned for source in item.sources}
    assert len(source_splits) == len({source for source, _ in source_splits})
    assert {"train", "test"} <= {item.split for item in assigned}
    assert [item.id for item in assigned] == [item.id for item in items]
