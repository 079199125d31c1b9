import gzip
from datetime import date, timedelta

import pytest
import structlog
from hypothesis import given
from hypothesis import strategies as st

from streamer.core.errors import InputError
from streamer.files.chunks import BLOCK_ROWS
from streamer.files.options import FileOptions
from streamer.files.reader import open_feed


@pytest.fixture(scope="module")
def read_table(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "table.csv"

    def read_table(content, **options):
        """The table by column."""
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        columns = {}
        with open_feed(path, FileOptions(**options)) as feed:
            for chunk in feed:
                for name, cells in zip(chunk.header, zip(*chunk.rows, strict=True), strict=True):
                    columns.setdefault(name, []).extend(cells)
        return columns

    return read_table


HEADER = "time,temp,site\n"
BODY = "2024-03-01T10:00:00,1.5,north\n2024-03-01T11:00:00,-2,south\n2024-03-01T12:00:00,,north\n"
PLAIN = HEADER + BODY
TABLE = {
    "time": ["2024-03-01T10:00:00", "2024-03-01T11:00:00", "2024-03-01T12:00:00"],
    "temp": [1.5, -2, None],
    "site": ["north", "south", "north"],
}
LINES = PLAIN.splitlines()

SAVED_VARIANTS = {
    "plain": PLAIN,
    "windows": PLAIN.replace("\n", "\r\n"),
    "old mac": PLAIN.replace("\n", "\r"),
    "byte order mark": PLAIN.encode("utf-8-sig"),
    "unicode text": PLAIN.replace(",", "\t").encode("utf-16"),
    "gzip": gzip.compress(PLAIN.encode()),
    "semicolons and decimal commas": PLAIN.replace(",", ";").replace(".", ","),
    "pipes": PLAIN.replace(",", " | "),
    "spaces after commas": PLAIN.replace(",", ", "),
    "all quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in LINES),
    "declared separator": "sep=;\n" + PLAIN.replace(",", ";"),
    "title": "Kiln log, March\n\n" + PLAIN,
    "padded title": "Kiln log,,\n,,\n" + PLAIN,
    "export details": "Serial,1234\nExported,2024-04-01\nBy,Ana\n" + PLAIN,
    "comments": "# made by the logger\n" + PLAIN + "# stopped, by, hand\n",
    "group names": ",Kiln,\n" + PLAIN,
    "units": HEADER + "UTC,°C,-\n" + BODY,
    "dashes for units": HEADER + "-,-,\n" + BODY,
    "empty rows": PLAIN.replace("north\n", "north\n\n,,\n  \n"),
    "totals": PLAIN + "Total,-0.5,\n",
    "code fence": f"```csv\n{PLAIN}```\n",
    "header again": HEADER + BODY.replace("south\n", "south\n" + HEADER),
    "trailing separators": PLAIN.replace("\n", ",,\n"),
    "trailing separator on rows alone": HEADER + BODY.replace("\n", ",\n"),
    "row numbers from R": HEADER + "".join(f'"{n}",{LINES[n]}\n' for n in (1, 2, 3)),
    "row numbers from pandas": "," + HEADER + "".join(f"{n},{LINES[n + 1]}\n" for n in (0, 1, 2)),
    "unnamed times": PLAIN.removeprefix("time"),
    "newest first": HEADER + "\n".join(LINES[:0:-1]),
}


@pytest.mark.parametrize("variant", SAVED_VARIANTS)
def test_a_table_reads_the_same_however_it_was_saved(read_table, variant):
    assert read_table(SAVED_VARIANTS[variant]) == TABLE


@pytest.mark.parametrize(
    ("text", "table"),
    [
        ("v\n1,5\n2,25\n7\n", {"v": [1.5, 2.25, 7]}),
        ("Air temp\n1.5\nunavailable\n2\n", {"Air temp": [1.5, "unavailable", 2]}),
        ("v\nerror\n1\n2\n", {"v": ["error", 1, 2]}),
        ("Kiln log\n\nv\n1\n2\n", {"v": [1, 2]}),
        ("4\n5\n", {"value": [4, 5]}),
        ("v\n1\n", {"v": [1]}),
        ("a b\n1  2.5\n 3 4\n", {"a": [1, 3], "b": [2.5, 4]}),
        ("a,b\nx,y\nz,y\n", {"a": ["x", "z"], "b": ["y", "y"]}),
        ("a,b\nerror,1\n2,3\n4,5\n", {"a": ["error", 2, 4], "b": [1, 3, 5]}),
        ("a,b\n1,2\nerror,fault\n4,5\n", {"a": [1, "error", 4], "b": [2, "fault", 5]}),
        ("a,a,\n1,2,3\n", {"a": [1], "a_2": [2], "column_3": [3]}),
        ("ts,400,410\n1,2,3\n2,3,4\n", {"ts": [1, 2], "400": [2, 3], "410": [3, 4]}),
        ("x,400,410\n1,2,3\n2,3,4\n", {"x": [1, 2], "400": [2, 3], "410": [3, 4]}),
        ("a,tags\n1,x;y\n2,y;z\n3,x;z\n", {"a": [1, 2, 3], "tags": ["x;y", "y;z", "x;z"]}),
        ("a,b\n1,2\n3\n4,5\n", {"a": [1, 3, 4], "b": [2, None, 5]}),
        ("a,b,c\n1,2\n3,4\n", {"a": [1, 3], "b": [2, 4], "c": [None, None]}),
        ('a,b\n1,"x\ny"\n2,z\n', {"a": [1, 2], "b": ["x\ny", "z"]}),
        ("Station,Oslo\nHeight,94\nday,rain\n1,2\n2,0\n", {"day": [1, 2], "rain": [2, 0]}),
        ("site,v\nmin,1\nmax,2\n", {"site": ["min", "max"], "v": [1, 2]}),
    ],
)
def test_small_and_irregular_tables(read_table, text, table):
    assert read_table(text) == table


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1.234,5", "1.234", "12"], [1234.5, 1234, 12]),
        (["1,234.5", "1,234", "1,23,456"], [1234.5, 1234, 123456]),
        (["1.234", "0.5"], [1.234, 0.5]),
        (["1,234", "0,500"], [1.234, 0.5]),
        (["1.234", "1.234.567"], [1234, 1234567]),
        (["1\N{NARROW NO-BREAK SPACE}234,5", "1'000"], [1234.5, 1000]),
        (["(1.5)", "2-", "\N{MINUS SIGN}3", "+.5", "1E+3"], [-1.5, -2, -3, 0.5, 1000]),
        (["1,5e-3", "\N{FULLWIDTH DIGIT SEVEN}"], [0.0015, 7]),
        (["21.5 °C", "-3 °C", "n/a"], [21.5, -3, "n/a"]),
        (["$1.5", "-$2"], [1.5, -2]),
        (["5 kW", "500 W"], ["5 kW", "500 W"]),
        (["950", "1.2k"], [950, "1.2k"]),
        (["12:00", "13:00"], ["12:00", "13:00"]),
        (["NaN", "inf", "1e999", "1_0", "007", "2"], ["NaN", "inf", "1e999", "1_0", "007", 2]),
        (["1790931630000000001", "1"], [1790931630000000001, 1]),
    ],
)
def test_numbers(read_table, cells, numbers):
    assert read_table("n;v\n" + "".join(f"1;{cell}\n" for cell in cells))["v"] == numbers


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1), st.booleans())
def test_every_float_round_trips(read_table, floats, commas):
    text = "n;v\n0;0.5\n" + "".join(f"1;{number!r}\n" for number in floats)
    assert read_table(text.replace(".", ",") if commas else text)["v"][1:] == floats


@given(st.text(',;\t"\n .-/:0123ab', max_size=60) | st.binary(max_size=40))
def test_any_content_is_read_or_raises_input_error(tmp_path_factory, content):
    path = tmp_path_factory.getbasetemp() / "table.csv"
    path.write_bytes(content if isinstance(content, bytes) else f"time{content}".encode())
    try:
        with open_feed(path) as feed:
            assert list(feed)
    except InputError as error:
        assert "table.csv" in str(error)


def test_an_ambiguous_number_requires_the_decimal_option(read_table):
    text = "n;v\n1;987\n2;1.234\n"
    with pytest.raises(InputError, match=r"line 3: '1\.234' in column 'v'.*--decimal"):
        read_table(text)
    assert read_table(text, decimal=",")["v"] == [987, 1234]
    assert read_table(text, decimal=".")["v"] == [987, 1.234]
    assert read_table(text.replace(";", ","))["v"] == [987, 1.234]
    assert read_table(text.replace("1;", "1,5;"))["v"] == [987, 1234]


def test_a_later_block_resolves_an_ambiguous_cell(read_table):
    count = 3 * BLOCK_ROWS
    assert read_table("n;v\n" + "1;1,234\n" * count + "1;0,5\n")["v"] == [1.234] * count + [0.5]
    times = read_table("time,v\n" + "01/02/2024,1\n" * count + "13/02/2024,1\n")["time"]
    assert times == ["2024-02-01T00:00:00"] * count + ["2024-02-13T00:00:00"]


@pytest.mark.parametrize(
    ("cell", "time"),
    [
        ("31/01/2024 7:05", "2024-01-31T07:05:00"),
        ("1/31/2024 12:05:09 AM", "2024-01-31T00:05:09"),
        ("1/31/2024, 1:05 pm", "2024-01-31T13:05:00"),
        ("01.02.2024 18.00.30", "2024-02-01T18:00:30"),
        ("31-01-2024 24:00", "2024-02-01T00:00:00"),
        ("2024/1/2 03:04:05,25 +0100", "2024-01-02T03:04:05.25+0100"),
        ("2024-01-02 03:04:05 UTC", "2024-01-02T03:04:05Z"),
        ("2 Jan 2024", "2024-01-02T00:00:00"),
        ("02-Jan-24 10:00", "2024-01-02T10:00:00"),
        ("Tue, January 2, 2024", "2024-01-02T00:00:00"),
        ("1949-03", "1949-03-01T00:00:00"),
        ("19490302", "1949-03-02T00:00:00"),
        ("45323.75", "2024-02-01T18:00:00"),
        ("1706745600", 1706745600),
        ("2006010203", 2006010203),
    ],
)
def test_times(read_table, cell, time):
    assert read_table(f"Date;v\n{cell};1\n") == {"Date": [time], "v": [1]}


def test_an_ambiguous_date_requires_the_dates_option(read_table):
    text = "time,v\n\n01/02/2024,1\n02/02/2024,2\n"
    with pytest.raises(InputError, match=r"line 3: '01/02/2024'.*--dates dmy or --dates mdy"):
        read_table(text)
    assert read_table(text, dates="mdy")["time"][0] == "2024-01-02T00:00:00"
    with pytest.raises(InputError, match="line 5: '13/02/2024'"):
        read_table(text + "13/02/2024,3\n", dates="mdy")


def test_two_digit_years(read_table):
    assert read_table("time,v\n12/01/24,1\n13/01/24,1\n")["time"][0] == "2024-01-12T00:00:00"
    with pytest.raises(InputError, match="--dates dmy or --dates ymd"):
        read_table("time,v\n24/01/12,1\n24/01/13,1\n")


@pytest.mark.parametrize(
    ("header", "time", "name"),
    [("Date;Time", None, "Date"), ("Date;Time", "Time", "Time"), ("Tag;Uhrzeit", "Tag", "Tag")],
)
def test_date_and_time_in_two_columns_become_one(read_table, header, time, name):
    table = read_table(f"{header};v\n30/03/2021;18.00.00;2,5\n", time=time)
    assert table == {name: ["2021-03-30T18:00:00"], "v": [2.5]}


def test_a_long_file_with_the_newest_first_is_read_backwards(read_table):
    days = range(2 * BLOCK_ROWS + 5)
    rows = (f"{date(2020, 1, 1) + timedelta(day)},{day}\n" for day in reversed(days))
    assert read_table("date,v\n" + "".join(rows))["v"] == list(days)


def test_a_skipped_row_is_logged(read_table):
    with structlog.testing.capture_logs() as logs:
        read_table(PLAIN + "Total,1,\n")
    assert [(entry["event"], entry["first_at_line"]) for entry in logs] == [
        ("skipped a row of totals", 5)
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no rows"),
        (HEADER, "no rows"),
        ("1,2,3\n4,5,6\n", "line 1 holds values.*--columns"),
        ('a,b\n1,"x\ny"\n2,3\n3,4\n4,5,6\n', "line 6 has 3 cells"),
        ("a,b\n2024-01-01,1,5\n2024-01-02,2,5\n", "line 2 has 3 cells"),
        ('a,b\n1,2\n3,"x\n4,5\n', "line 3: a quote"),
        ("t,°C\n1,2\n".encode("cp1252"), "--encoding cp1252"),
        (b"PK\x03\x04", "Save the sheet as CSV"),
        (gzip.compress(PLAIN.encode(), mtime=0)[:-12], "Cannot read"),
    ],
)
def test_an_unreadable_file_reports_the_cause(read_table, content, message):
    with pytest.raises(InputError, match=message):
        read_table(content)


def test_options_override_the_inferred_layout(read_table):
    assert read_table("1,2\n3,4\n", columns=("a", "b")) == {"a": [1, 3], "b": [2, 4]}
    assert read_table("x\n0,1\n3,4\n", header_line=2) == {"0": [3], "1": [4]}
    assert read_table("a:b\n1:2\n", delimiter=":") == {"a": [1], "b": [2]}
    assert read_table("°C\n1\n".encode("cp1252"), encoding="cp1252") == {"°C": [1]}


def test_a_loggers_preamble_may_be_wider_than_its_table(read_table):
    text = (
        "TOA5,station,CR1000,os,program\nTIMESTAMP,AirT\nTS,Deg C\n2024-03-01,1.5\n2024-03-02,2\n"
    )
    assert read_table(text) == {"TIMESTAMP": ["2024-03-01", "2024-03-02"], "AirT": [1.5, 2]}


@pytest.mark.parametrize(
    "cell", ["13/03/2024 10h05", "13/03/2024 10:05 CET", "Wed Mar 13 10:05:00 2024"]
)
def test_uncommon_time_of_day_formats(read_table, cell):
    assert read_table(f"time,v\n{cell},1\n")["time"] == ["2024-03-13T10:05:00"]


def test_years_are_not_epochs(read_table):
    assert read_table("Year,v\n2001,1\n2002,2\n", time="Year")["Year"] == [
        "2001-01-01",
        "2002-01-01",
    ]
