"""The only use of paho's private interface. pyproject.toml bounds its version for this."""

from typing import Any

import paho.mqtt.client as paho

from streamer.connectors.mqtt.packet_socket import PacketSocket


class BufferedClient(paho.Client):
    """A client whose plain, TLS or WebSocket socket is wrapped in a `PacketSocket`."""

    payload_limit: int
    packet_socket: PacketSocket

    def _create_socket(self) -> Any:
        raw_socket, has_properties = super()._create_socket(), self.protocol == paho.MQTTv5
        self.packet_socket = PacketSocket(raw_socket, self.payload_limit, has_properties)
        return self.packet_socket
