"""Payloads of every supported format, parsed into flat records."""

from streamer.parsers.decoder import Decoder

__all__ = ["Decoder"]
