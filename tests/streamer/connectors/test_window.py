from streamer.connectors.mqtt.window import InFlightWindow


def test_a_slow_feed_is_never_urgent():
    window = InFlightWindow(0)
    for second in range(5):
        assert not any(window.record_received(1, second + n / 50) for n in range(1, 26))
        window.record_acknowledged(25, second + 0.5)


def test_a_burst_is_urgent_when_it_may_fill_the_window():
    window = InFlightWindow(0)
    assert window.record_received(20, 0)
    window.record_acknowledged(20, 0.01)
    assert [window.record_received(10, now) for now in (5, 5.01)] == [False, True]


def test_a_small_window_is_urgent_when_an_acknowledgement_refills_it():
    window = InFlightWindow(0.01)
    assert not window.record_received(1, 0)
    window.record_acknowledged(1, 0.5)
    assert window.record_received(1, 0.51)


def test_a_known_window_is_urgent_however_slowly_it_fills():
    window = InFlightWindow(0)
    for now in (0, 1):
        window.record_received(20, now)
        window.record_acknowledged(20, now)
    assert [window.record_received(1, 2 + n / 50) for n in range(20)] == [False] * 19 + [True]
