from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamer.core.timestamps import find_zone, format_time, parse_duration, parse_time

MOMENT = datetime(2027, 3, 4, 5, 6, 7, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    "written",
    [
        "2027-03-04T05:06:07",
        "2027-03-04 05:06:07",
        "2027-03-04T05:06:07Z",
        "2027-03-04t05:06:07z",
        "2027-03-04T05:06:07.000000000Z",
        "2027-03-04T05:06:07,0Z",
        "2027-03-04T06:06:07+01:00",
        "2027-03-04T06:06:07+0100",
        "2027-03-04T06:06:07+01",
        "2027-03-04 00:06:07 -0500",
        "2027-03-04 05:06:07 UTC",
        "2027-03-04 06:06:07 +0100 CET",
        "2027-03-04T06:06:07.000000Z+0100",
        "2027-03-04T06:06:07+01:00[Europe/Paris]",
        "2027/3/4 5:06:07",
        " 2027-03-04T05:06:07\n",
        "Thu, 04 Mar 2027 05:06:07 GMT",
        "Thu Mar  4 05:06:07 2027",
        "March 4, 2027 5:06:07 AM",
        "04.03.2027 05:06:07",
        "20270304T050607Z",
        "20270304050607",
        20270304050607,
        int(MOMENT),
        MOMENT,
        str(int(MOMENT)),
        int(MOMENT) * 10**3,
        int(MOMENT) * 10**6,
        int(MOMENT) * 10**9,
        str(int(MOMENT) * 10**9),
    ],
)
def test_spellings_of_one_moment(written):
    assert parse_time(written) == MOMENT


@pytest.mark.parametrize(
    "value", [0, 35.2, 86_400, "12:30", "04/03/2027", "soon", "", True, None, 10**400]
)
def test_other_values_are_no_time(value):
    assert parse_time(value) is None


def test_a_named_time_may_be_any_number():
    assert parse_time(12, any_number=True) == 12


def test_the_zone_applies_only_to_times_that_name_none():
    tokyo = find_zone("Asia/Tokyo")
    assert parse_time("2027-03-04T14:06:07", tokyo) == MOMENT
    assert parse_time("2027-03-04T05:06:07Z", tokyo) == MOMENT
    assert parse_time("2027-03-04T07:06:07", find_zone("+02:00")) == MOMENT


@pytest.mark.parametrize("name", ["Mars/Olympus", "", "../x", "Europe", "+99:00"])
def test_an_unknown_zone_is_named(name):
    with pytest.raises(ValueError, match="not a time zone"):
        find_zone(name)


@given(st.text() | st.floats() | st.integers() | st.datetimes().map(datetime.isoformat))
def test_every_time_that_is_read_can_be_written(value):
    time = parse_time(value, find_zone("America/New_York"), any_number=True)
    assert time is None or format_time(time).endswith("Z")


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("30s", 30), ("5m", 300), ("1h30m", 5400), ("250ms", 0.25), ("7d", 604_800), ("90", 90)],
)
def test_spans(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["", "0s", "-5m", "5x", "m", "1h30"])
def test_a_wrong_span_shows_the_right_form(text):
    with pytest.raises(ValueError, match="30s"):
        parse_duration(text)


@pytest.mark.parametrize("text", ["2016-12-31T24:00:00Z", "2016-12-31T23:59:60Z"])
def test_the_end_of_a_day_and_a_leap_second(text):
    assert parse_time(text) == parse_time("2017-01-01")
