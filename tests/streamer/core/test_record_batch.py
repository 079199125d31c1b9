from datetime import UTC, datetime

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from streamer.config.limits import Limits
from streamer.core.record_batch import RecordBatch
from streamer.core.records import TimeArray
from streamer.parsers.documents import get_leaf_names
from streamer.parsers.flattening import flatten_document

LEAVES = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(-(2**63), 2**64 - 1),
    st.floats(allow_nan=False),
    st.text(max_size=40),
    st.sampled_from(["x" * 300, "x" * 70_000]),
    st.datetimes(datetime(1900, 1, 1), datetime(2600, 1, 1)).map(
        lambda time: time.replace(tzinfo=UTC, fold=0)
    ),
)
KEYS = st.text("abc", min_size=1, max_size=10)
BRANCHES = st.recursive(
    LEAVES, lambda inner: st.lists(inner, max_size=20) | st.dictionaries(KEYS, inner, max_size=20)
)


@given(st.lists(st.dictionaries(KEYS, BRANCHES, max_size=20), max_size=20))
def test_the_compiled_scan_finds_the_leaves_that_flattening_finds(documents):
    batch = RecordBatch(documents)
    for index, document in enumerate(documents):
        names = get_leaf_names(document, Limits())
        assert batch.shapes.setdefault(int(batch.headers["shape"][index]), names) == names
        expected = tuple(flatten_document(document, Limits()).values())
        assert repr(batch.get_record(index)) == repr((names, list(expected)))


def test_a_table_keeps_each_kind_of_column():
    columns = [
        TimeArray(np.array([0, 1_500_000]), has_zone=True),
        np.array([0.5, 2.0]),
        np.array([2**62, -1]),
        ["idle", 2**70],
    ]
    batch = RecordBatch.from_columns(("time", "a", "b", "c"), columns)
    assert batch.get_record(0)[1] == ["1970-01-01T00:00:00+00:00", 0.5, 2**62, "idle"]
    assert batch.get_record(1)[1] == ["1970-01-01T00:00:01.500000+00:00", 2.0, -1, str(2**70)]
