import gzip
import json
from pathlib import Path

import msgspec
import pytest

from streamer.config.settings import Settings
from streamer.config.stream import StreamOptions
from streamer.core.envelope import RETAINED, Envelope
from streamer.core.rejections import CAUSE_REMEDIES, MAX_RECENT_PER_REASON, Rejections
from streamer.pipeline.pipeline import Pipeline


def collect_rejections(payloads, topic="t", **options):
    pipeline = Pipeline(Settings(defaults=StreamOptions(**options)))
    pipeline.process_envelopes([Envelope("s", topic, 1.0, 0, payload) for payload in payloads])
    return [(entry["reason"], entry["cause"]) for entry in pipeline.rejections.get_recent()]


@pytest.mark.parametrize(
    ("payload", "options", "cause"),
    [
        (b"{'a': 1}", {}, "invalid_json"),
        (b'{"a": 21,5}', {}, "invalid_json"),
        (b'{"a{": 1 2}', {}, "invalid_json"),
        (b'{"a": [1, 2]', {}, "truncated_json"),
        (b'{"a": "x}', {}, "truncated_json"),
        (b"a = 1", {}, "invalid_line_protocol"),
        (b"1,2\n3,4", {}, "plain_text"),
        (msgspec.msgpack.encode({"a": 1.5}), {}, "binary"),
        (gzip.compress(b'{"a": 1}', mtime=0), {}, "compressed"),
        (b"\x08\x80\x01", {"topic": "spBv1.0/g/NDATA/n"}, "undeclared_sparkplug"),
        (b'{"a": 1}', {"format": "msgpack"}, "invalid_msgpack"),
        (b"\xff", {"format": "sparkplug", "topic": "spBv1.0/g/NDATA/n"}, "invalid_sparkplug"),
        (b"1,2\n3", {"format": "csv", "columns": ("a", "b")}, "wrong_column_count"),
    ],
)
def test_an_unparsable_payload_has_a_cause(payload, options, cause):
    assert collect_rejections([payload], **options) == [("unparsable", cause)]


@pytest.mark.parametrize(
    ("payloads", "options", "expected"),
    [
        ([b'{"a": "idle"}'], {}, ("no_target", "no_reading")),
        ([b'{"a": 1}'], {"target": ("b",)}, ("no_target", "target_absent")),
        ([b'{"a": 1}', b'{"a": "ERR"}'], {}, ("not_a_number", None)),
        ([b'{"a": 1}', b'{"a": "ERR"}'], {"target": ("a",)}, ("not_a_number", "named_target")),
    ],
)
def test_the_cause_depends_on_whether_a_target_is_named(payloads, options, expected):
    assert collect_rejections(payloads, **options) == [expected]


@pytest.mark.parametrize("template", [b"%s", b'{"a":%s}', b'{"a":"%s"}', b"a=%s", b"m a=%s"])
@pytest.mark.parametrize(
    ("text", "reason"),
    [
        *[(text, "out_of_range") for text in (b"1e200", b"1e400", b"-1e400", b"Infinity", b"-inf")],
        (b"NaN", "missing"),
    ],
)
def test_an_infinite_value_is_out_of_range_in_every_format(template, text, reason):
    assert collect_rejections([template % b"1.5", template % text]) == [(reason, None)]


def test_a_frequent_reason_does_not_evict_the_topics_of_another():
    pipeline = Pipeline(Settings())
    retained = [Envelope("s", f"t/{index}", 2.0 + index, RETAINED, b"1") for index in range(300)]
    pipeline.process_envelopes([Envelope("s", "rare", 1.0, 0, b"{"), *retained])
    recent = pipeline.rejections.get_recent()
    assert len(recent) == MAX_RECENT_PER_REASON + 1
    assert [(e["topic"], e["time"]) for e in (recent[0], recent[-1])] == [
        ("t/299", 301.0),
        ("rare", 1.0),
    ]
    assert Rejections({}, json.loads(json.dumps(recent))).get_recent() == recent


def test_every_cause_is_documented():
    page = (Path(__file__).parents[3] / "docs/reference/limits.md").read_text()
    assert [cause for cause in CAUSE_REMEDIES if f"| `{cause}` |" not in page] == []
