import json
import signal

import pytest
import zmq

import streamer
from tests.support.models import generate_wave
from tests.support.transports import bind_zmq_socket, wait_until_async


async def test_the_daemon_runs_in_a_program_whose_callbacks_may_fail(tmp_path):
    forecasts, events, handler = [], [], signal.getsignal(signal.SIGTERM)

    def on_forecast(forecast):
        forecasts.append(forecast)
        if forecast["case"] == 7:
            raise RuntimeError

    with bind_zmq_socket(zmq.PUSH) as (sender, port):
        options = {"state": tmp_path / "state", "listen": "127.0.0.1:0", "target": "temp"}
        options |= {"on_forecast": on_forecast, "on_event": events.append}
        async with streamer.attach(f"zmq+pull://127.0.0.1:{port}", **options) as daemon:
            await daemon.ready()
            for value in generate_wave(500).tolist():
                sender.send(json.dumps({"temp": value, "other": 1}).encode())
            await wait_until_async(lambda: len(forecasts) == 500)
            (entry,) = daemon.summary()["streams"]
            assert signal.getsignal(signal.SIGTERM) == handler
    assert (entry["target"], entry["cases"], entry["verdict"]) == ("temp", 500, "better")
    assert [forecast["case"] for forecast in forecasts] == list(range(1, 501))
    assert events[0].detail == {"verdict": "better"}


def test_a_mistyped_option_is_named():
    with pytest.raises(streamer.InputError, match=r"no option 'horizont'.*horizon"):
        streamer.attach("mqtt://127.0.0.1", horizont=3)
