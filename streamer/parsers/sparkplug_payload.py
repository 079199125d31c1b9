"""The protobuf schema of a Sparkplug B payload, and the values of its metrics."""

import functools
from typing import Any

lazy from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
lazy from google.protobuf.message import DecodeError

from streamer.core.rejections import RejectedInputError

_SIGNED_BITS = {1: 8, 2: 16, 3: 32, 4: 64}
_METRIC_FIELDS = {
    1: ("name", "STRING"),
    2: ("alias", "UINT64"),
    3: ("timestamp", "UINT64"),
    4: ("datatype", "UINT32"),
    5: ("is_historical", "BOOL"),
    7: ("is_null", "BOOL"),
    10: ("int_value", "UINT32"),
    11: ("long_value", "UINT64"),
    12: ("float_value", "FLOAT"),
    13: ("double_value", "DOUBLE"),
    14: ("boolean_value", "BOOL"),
    15: ("string_value", "STRING"),
}


@functools.cache
def _build_payload_class() -> Any:
    """Return the message class for the part of Sparkplug's schema that is read."""
    field: Any = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="sparkplug_b.proto")
    metric = file.message_type.add(name="Metric")
    metric.oneof_decl.add(name="value")
    for number, (name, kind) in _METRIC_FIELDS.items():
        added = metric.field.add(name=name, number=number, type=getattr(field, f"TYPE_{kind}"))
        if name.endswith("_value"):
            added.oneof_index = 0
    payload = file.message_type.add(name="Payload")
    payload.field.add(name="timestamp", number=1, type=field.TYPE_UINT64)
    payload.field.add(name="metrics", number=2, type_name=".Metric", label=field.LABEL_REPEATED)
    payload.field.add(name="seq", number=3, type=field.TYPE_UINT64)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Payload"))


def decode_payload(payload: bytes) -> Any:
    """Return the message in `payload`. Raises RejectedInputError if it is not one."""
    try:
        message = _build_payload_class().FromString(payload)
    except DecodeError:
        raise RejectedInputError("unparsable") from None
    if any(type(metric.name) is not str for metric in message.metrics):
        raise RejectedInputError("unparsable")
    return message


def get_metric_value(metric: Any, datatype: int) -> Any:
    """Return the value of `metric`, whose type is `datatype`, or None if it has none."""
    which = metric.WhichOneof("value")
    if metric.is_null or which is None:
        return None
    value = getattr(metric, which)
    if type(value) is int and (bits := _SIGNED_BITS.get(datatype)):
        half = 1 << bits - 1
        return (value + half) % (2 * half) - half
    return None if type(value) is bytes else value
