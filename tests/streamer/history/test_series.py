import math

import numpy as np
import pytest

from streamer.history.blobs import BlobBuffer, MemoryBlobStore
from streamer.history.encoding import decode_entries, encode_entries
from streamer.history.log import GROUP_SIZE, NUMBER, TIME, gather_series, partition_log
from streamer.history.query import SeriesReader
from streamer.history.series import EVENT_MARGIN, Series

NO_ENTRIES = np.zeros((0, 1, 3))


def build_entries(count, seed=0):
    """Return entries at irregular times, with heavy-tailed values of which some are missing."""
    random = np.random.default_rng(seed)
    values = random.standard_cauchy(count).round(2)
    values[random.random(count) < 0.05] = math.nan
    times = 1.8e9 + random.integers(1, 20, count).cumsum()
    return np.column_stack([times, np.arange(count), values])[:, None]


def build_series(entries, capacity, event_times=(), step=3000):
    series = Series(BlobBuffer(MemoryBlobStore()), 0)
    for start in range(0, len(entries), step):
        series.append_entries(entries[start : start + step], capacity)
        series.trim_chunks(capacity, lambda: (np.array(event_times, float), np.zeros(0)))
    return series


def get_extremes(points):
    values = np.concatenate([points.entries[:, :, 2].ravel(), points.summaries[:, :, 2].ravel()])
    return np.nanmin(values), np.nanmax(values)


@pytest.mark.parametrize(
    "values",
    [
        [12_345_678.91, 12_345_678.93, 12_345_679.5],
        [1e9, 21.53, 21.54],
        [-1e60, 1.5, 3.4028235e38],
        [math.nan, math.nan, math.nan],
        [math.inf, 1.0, math.nan],
    ],
)
def test_encoding_keeps_the_digits_that_differ(values):
    entries = np.column_stack([1.8e9 + np.arange(3) / 1000, np.arange(3), values])[:, None]
    decoded = decode_entries(encode_entries(entries))
    np.testing.assert_allclose(decoded, entries, rtol=1e-7)
    np.testing.assert_allclose(decoded[1:, 0, 0], entries[1:, 0, 0], rtol=0, atol=1e-6)
    np.testing.assert_allclose(decoded[1, 0, 2], values[1], rtol=0, atol=1e-6)


def test_a_log_is_split_by_group_and_series_and_ends_at_an_invalid_header():
    far = 2 * GROUP_SIZE
    log = np.array([1, 2, 10, 0, far, 3, 11, 0, 5, 1, 3, 12, 1, 6], float)
    parts = partition_log(log, 3)
    assert {group: len(part) for group, part in parts.items()} == {0: 9, 2: 5}
    (entries,) = gather_series([parts[0], np.array([1, 99, 0, 0.0])], 0, GROUP_SIZE).values()
    np.testing.assert_equal(entries[:, 0], [[10, 0, math.nan], [12, 1, 6]])


@pytest.mark.parametrize("capacity", [16, 100, 4096])
def test_any_range_keeps_its_extremes_in_a_bounded_number_of_points(capacity):
    entries, random = build_entries(200_000), np.random.default_rng(1)
    times = entries[:, 0, TIME]
    reader = SeriesReader(build_series(entries[:-700], capacity, times[::17_000]), entries[-700:])
    for _ in range(100):
        length = int(10 ** random.uniform(1, 5.3))
        first = random.integers(len(entries) - length)
        points = reader.read_points(TIME, times[first], times[first + length], 900)
        (low, high), values = get_extremes(points), entries[first : first + length, 0, 2]
        assert low <= np.nanmin(values) + 0.01
        assert high >= np.nanmax(values) - 0.01
        assert len(points.entries) + 3 * len(points.summaries) <= 900
    whole = reader.read_points(NUMBER, -math.inf, math.inf, 900)
    assert get_extremes(whole) == pytest.approx(
        (np.nanmin(entries[..., 2]), np.nanmax(entries[..., 2]))
    )
    assert whole.counts.sum() + len(whole.entries) == pytest.approx(len(entries), rel=0.01)


@pytest.mark.parametrize("event_index", [200, 2999, 3000, 10_007])
def test_recent_entries_and_those_around_an_event_stay_in_full(event_index):
    entries = build_entries(100_000)
    times = entries[:, 0, TIME]
    reader = SeriesReader(build_series(entries, 512, [times[event_index]]), NO_ENTRIES)
    margin = EVENT_MARGIN - 28
    for first, last in (event_index - margin, event_index + margin), (98_500, 99_999):
        points = reader.read_points(TIME, times[first], times[last], 10_000)
        np.testing.assert_allclose(points.entries, entries[first : last + 1], atol=1e-3)
    assert not len(reader.read_points(TIME, times[50_000], times[50_200], 10_000).entries)


def test_a_lower_capacity_keeps_the_latest_entries():
    entries = build_entries(9000)
    series = build_series(entries, 4096)
    series.trim_chunks(32, lambda: (np.zeros(0), np.zeros(0)))
    points = SeriesReader(series, NO_ENTRIES).read_points(NUMBER, 0, 9000, 1 << 20)
    assert 128 <= len(points.entries) < 256
    assert points.entries[-1, 0, NUMBER] == 8999
    assert points.summaries[:, 0, NUMBER].min() == 0


def test_a_clock_that_was_set_back_hides_nothing():
    entries = build_entries(5000)
    entries[3000:, 0, TIME] -= 1e6
    reader = SeriesReader(build_series(entries, 4096), NO_ENTRIES)
    extent = reader.find_extent(TIME)
    assert (extent.latest, extent.last) == (entries[-1, 0, TIME], entries[2999, 0, TIME])
    assert len(reader.read_points(TIME, extent.first, extent.last, 1 << 20).entries) == 5000
