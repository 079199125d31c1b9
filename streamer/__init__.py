"""Everything that touches the world: sources, payloads, the store, metrics and the page."""

from streamer.core.errors import InputError, StreamerError
lazy from streamer.api.attaching import attach
lazy from streamer.api.forecaster import Forecaster
lazy from streamer.api.results import Forecast, Forecasts

__all__ = ["Forecast", "Forecaster", "Forecasts", "InputError", "StreamerError", "attach"]
