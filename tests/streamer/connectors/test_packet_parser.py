import pytest

from streamer.connectors.mqtt.messages import (
    DUP_BIT,
    OVERSIZE_BIT,
    OWN_OUTPUT_BIT,
    QUEUED_BIT,
    RETAIN_BIT,
    Messages,
)
from streamer.connectors.mqtt.packet_parser import PacketParser
from streamer.core.envelope import OWN_OUTPUT

PINGRESP = b"\xd0\x00"


def encode_length(length):
    rest, low = divmod(length, 0x80)
    return bytes([low | 0x80]) + encode_length(rest) if rest else bytes([low])


def encode_publish(first_byte, packet_id, topic, payload, properties):
    body = len(topic).to_bytes(2) + topic + (packet_id.to_bytes(2) if packet_id else b"")
    if properties is not None:
        body += encode_length(len(properties)) + properties
    return bytes([first_byte]) + encode_length(len(body + payload)) + body + payload


@pytest.mark.parametrize("properties", [None, b"", b"p" * 200])
@pytest.mark.parametrize("chunk_bytes", [7, 1000, 10**6])
def test_packets_are_parsed_however_the_stream_is_split(properties, chunk_bytes):
    packets = [
        (0x32, 65535, b"a", b"x" * 300),
        (0x30, 0, b"\xff", b""),
        (0x33, 2, b"retained", b"1"),
        (0x32, 3, b"large", b"x" * 301),
        (0x32, 4, b"huge", b"x" * 140_000),
        (0x3A, 5, b"own", OWN_OUTPUT[1]),
    ]
    data = b"".join(encode_publish(*packet, properties) for packet in packets) + PINGRESP
    parser, messages, others = PacketParser(300, properties is not None), Messages(), []
    for start in range(0, len(data), chunk_bytes):
        for parsed in parser.parse_packets(data[start : start + chunk_bytes]):
            if isinstance(parsed, Messages):
                messages.extend(parsed)
            else:
                others.append((len(messages), parsed))
    oversize, own_output = QUEUED_BIT | OVERSIZE_BIT, QUEUED_BIT | DUP_BIT | OWN_OUTPUT_BIT
    assert messages == Messages(
        bytes([QUEUED_BIT, 0, RETAIN_BIT, oversize, oversize, own_output]),
        [65535, 0, 2, 3, 4, 5],
        ["a", "\ufffd", "retained", "large", "huge", "own"],
        [b"x" * 300, b"", b"1", b"", b"", OWN_OUTPUT[1]],
    )
    assert others == [(6, PINGRESP)]


def test_the_smallest_packets_fit_the_columns():
    (messages,) = PacketParser(1, False).parse_packets(b"\x30\x02\x00\x00" * 1000)
    assert messages == Messages(bytes(1000), [0] * 1000, [""] * 1000, [b""] * 1000)


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (b"\x30\x00", "malformed"),
        (b"\x30\x03\x00\x09a", "malformed"),
        (b"\x32\x04\x00\x01a\x00", "malformed"),
        (b"\x30\x04\x00\x01a\x05" + PINGRESP * 5, "malformed"),
        (b"\x30\xff\xff\xff\xff", "not MQTT"),
    ],
)
def test_a_malformed_packet_is_a_connection_error(data, expected):
    with pytest.raises(ConnectionError, match=expected):
        list(PacketParser(100, True).parse_packets(data))
