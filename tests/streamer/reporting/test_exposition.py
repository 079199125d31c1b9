import math

from hypothesis import given
from hypothesis import strategies as st
from prometheus_client.parser import text_string_to_metric_families

from streamer.reporting.exposition import (
    Column,
    Metric,
    build_labeled_columns,
    build_scalar_columns,
    format_label_sets,
    render_exposition,
)


def text_of(name, columns):
    return b"".join(render_exposition([Metric(name, "Help.", columns)])).decode()


def test_writes_only_the_values_that_exist():
    column = Column(format_label_sets(a=["x", "y", "z"]), [0.1, math.nan, 3], ',layer="1"')
    assert text_of("things_total", [column, *build_scalar_columns(None)]) == (
        "# HELP things_total Help.\n"
        "# TYPE things_total counter\n"
        'things_total{a="x",layer="1"} 0.1\n'
        'things_total{a="z",layer="1"} 3.0\n'
    )


@given(st.dictionaries(st.text(), st.floats(allow_nan=False, allow_infinity=False)))
def test_the_reference_parser_reads_back_any_label_and_every_bit(values):
    (family,) = text_string_to_metric_families(
        text_of("thing", build_labeled_columns("name", values))
    )
    assert {sample.labels["name"]: sample.value for sample in family.samples} == values
