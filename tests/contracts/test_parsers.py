"""What every registered parser must satisfy."""

from typing import get_args

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamer.config.limits import Limits
from streamer.config.settings import Settings
from streamer.config.stream import StreamOptions
from streamer.core.rejections import REMEDIES, RejectedInputError
from streamer.parsers import Decoder
from streamer.parsers.registry import PARSERS
from tests.support import sparkplug
from tests.support.feeds import START, Replay, build_message

TOPIC = "spBv1.0/plant/NDATA/kiln"
ENCODERS = {
    "auto": lambda value: msgspec.json.encode({"v": value}),
    "msgpack": lambda value: msgspec.msgpack.encode({"v": value}),
    "csv": lambda value: b"%r,idle" % value,
    "sparkplug": lambda value: sparkplug.encode_payload(
        START + value, sparkplug.encode_metric(value, "v", None, sparkplug.DOUBLE)
    ),
}
"""For each format, a payload that gives the field `v` a value."""
every_format = pytest.mark.parametrize("name", PARSERS)


def build_options(name):
    return StreamOptions(format=name, columns=("v", "status") if name == "csv" else ())


def test_every_format_has_a_parser_and_an_example():
    formats = get_args(msgspec.structs.fields(StreamOptions)[0].type)
    assert set(formats) == set(PARSERS) == set(ENCODERS)


@every_format
def test_readings_arrive_in_order_around_an_unusable_payload(name):
    payloads = [ENCODERS[name](1.5), b"\xc1\xff\x00", ENCODERS[name](2.5)]
    messages = [build_message(payload, TOPIC) for payload in payloads]
    replay = Replay(messages, Settings(defaults=build_options(name)))
    assert replay.series == {(TOPIC, "v"): [1.5, 2.5]}
    assert replay.rejected == {"unparsable": 1}


@every_format
def test_a_payload_past_the_limit_is_rejected(name):
    limits = Limits(payload_bytes=len(ENCODERS[name](1.5)) - 1)
    messages = [build_message(ENCODERS[name](1.5), TOPIC)]
    replay = Replay(messages, Settings(defaults=build_options(name), limits=limits))
    assert (replay.series, replay.rejected) == ({}, {"payload_too_large": 1})


@every_format
@settings(max_examples=150)
@given(cut=st.integers(0, 40), noise=st.binary(max_size=12))
def test_any_payload_gives_well_formed_records_or_a_documented_reason(name, cut, noise):
    valid = ENCODERS[name](1.5)
    payload = valid[:cut] + noise + valid[cut + 1 :]
    try:
        records = Decoder(Limits()).decode(TOPIC, payload, build_options(name), START)
    except RejectedInputError as error:
        assert error.reason in REMEDIES
    else:
        assert all(len(set(names)) == len(values) for names, values, _ in records)


@every_format
def test_state_survives_a_restart(name):
    parser, restarted = PARSERS[name](Limits()), PARSERS[name](Limits())
    birth_topic = TOPIC.replace("NDATA", "NBIRTH")
    parser.parse_payload(birth_topic, ENCODERS[name](1.5), build_options(name), START)
    if state := parser.dump_state():
        restarted.load_state(state)
    assert restarted.dump_state() == state
