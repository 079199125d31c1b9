import pytest

from benchmarks.fuzz_readers import fuzz_mqtt, fuzz_zeromq


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
async def test_corrupt_mqtt_sessions_neither_crash_nor_hang_a_source(protocol):
    assert await fuzz_mqtt(seed=1, case_count=100, protocol=protocol) > 0


def test_random_zeromq_frames_are_read_within_their_buffers():
    assert fuzz_zeromq(seed=1, case_count=30) > 0
