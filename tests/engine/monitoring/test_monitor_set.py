import numpy as np
import pytest

from engine import (
    CLASS_MONITOR,
    NUMBER_MONITOR,
    NUMERIC_TARGET_MONITOR,
    MonitorSet,
    apply_record,
    decode_monitors,
    encode_monitors,
)

KINDS = {"y": NUMERIC_TARGET_MONITOR, "x": NUMBER_MONITOR, "mode": CLASS_MONITOR}


def build_monitors():
    monitors = MonitorSet()
    monitors.add_monitors(KINDS)
    return monitors


def apply_records(monitors, seed, count):
    """Return the changes that `count` random records cause."""
    random, changes = np.random.default_rng(seed), []
    for index in range(count):
        values = np.array([*random.standard_cauchy(2), random.integers(3)])
        if apply_record(monitors.address, np.arange(3), values, 60.0 * index):
            changes += monitors.collect_changes()
    return changes


def test_decoded_monitors_continue_bit_for_bit():
    original = build_monitors()
    apply_records(original, 0, 700)
    copy = decode_monitors(encode_monitors(original))
    assert apply_records(copy, 1, 2000) == apply_records(original, 1, 2000) != []
    assert encode_monitors(copy) == encode_monitors(original)


def test_damaged_monitors_are_rejected():
    data = bytearray(encode_monitors(build_monitors()))
    data[len(data) // 2] ^= 1
    with pytest.raises(ValueError, match="checksum"):
        decode_monitors(bytes(data))


@pytest.mark.parametrize("seed", range(40))
def test_no_saved_state_leads_outside_its_monitor(seed):
    random, monitors = np.random.default_rng(seed), build_monitors()
    apply_records(monitors, seed, 150)
    for state in (*monitors.states, monitors.cross_field):
        is_damaged = random.random(len(state)) < (1.0, 0.1, 0.01)[seed % 3]
        state[is_damaged] = random.integers(256, size=is_damaged.sum())
    changes = apply_records(decode_monitors(encode_monitors(monitors)), seed, 300)
    assert {change.name for change in changes} <= KINDS.keys()
