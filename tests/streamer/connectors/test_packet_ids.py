import pytest

from streamer.connectors.mqtt.packet_ids import GapCounter


@pytest.mark.parametrize(
    ("batches", "expected"),
    [
        ([range(1, 101), range(131, 140), [150, 152]], 30 + 10 + 1),
        ([range(65400, 65536), range(1, 10)], 0),
        ([range(65400, 65530), [5]], 10),
        ([range(1, 200, 2)], 0),
        ([range(1, 101), [3], [90]], 0),
    ],
    ids=["gaps", "wrap", "gap across the wrap", "not consecutive", "reused ids"],
)
def test_only_gaps_in_consecutive_ids_count(batches, expected):
    counter = GapCounter()
    assert sum(counter.count_missing(list(batch)) for batch in batches) == expected
