"""A Sparkplug B encoder, written from the wire format and independent of the decoder."""

import struct

INT16, INT32, DOUBLE, BOOLEAN = 2, 3, 10, 11


def encode_varint(number):
    """Encode the non-negative `number` as a protobuf varint."""
    low, high = number & 127, number >> 7
    return bytes([low | 128]) + encode_varint(high) if high else bytes([low])


def encode_varint_field(tag, number):
    """Encode `number` as the varint field `tag`, or as nothing if it is None."""
    return b"" if number is None else encode_varint(tag << 3) + encode_varint(number)


def encode_bytes_field(tag, data):
    """Encode `data` as the length-delimited field `tag`."""
    return encode_varint(tag << 3 | 2) + encode_varint(len(data)) + data


def encode_metric(value, name=None, alias=None, datatype=None, time=None):
    """Encode a metric with `value` and the optional `name`, `alias`, `datatype` and `time`."""
    if value is None:
        encoded = encode_varint_field(7, 1)
    elif isinstance(value, bool):
        encoded = encode_varint_field(14, int(value))
    elif isinstance(value, int):
        encoded = encode_varint_field(10, value % 2**32)
    else:
        encoded = encode_varint(13 << 3 | 1) + struct.pack("<d", value)
    name_field = encode_bytes_field(1, name.encode()) if name else b""
    return (
        name_field
        + encode_varint_field(2, alias)
        + encode_varint_field(3, time and int(time * 1000))
        + encode_varint_field(4, datatype)
        + encoded
    )


def mark_historical(encoded_metric):
    """Set `is_historical` in `encoded_metric`."""
    return encoded_metric + encode_varint_field(5, 1)


def encode_payload(time, *metrics, sequence_number=7):
    """Encode a payload of the encoded `metrics`, at `time` in seconds, with `sequence_number`."""
    return (
        encode_varint_field(1, int(time * 1000))
        + b"".join(encode_bytes_field(2, m) for m in metrics)
        + encode_varint_field(3, sequence_number)
    )
