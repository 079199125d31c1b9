"""The listening socket, and the server that limits its connections."""

import asyncio
import logging
import resource
import socket
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from ipaddress import ip_address
from typing import Final, override

from aiohttp import web
from aiohttp.http import HttpProcessingError

from streamer.core.addresses import Address
from streamer.core.errors import InputError, StreamerError

BACKLOG: Final = 1024
MAX_CONNECTIONS = 4096
_IDLE_TIMEOUT_SECONDS: Final = 75

_logger = logging.getLogger(__name__)
# aiohttp logs a malformed request with its text, which may hold the token.
_logger.addFilter(
    lambda record: not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))
)


def open_socket(address: Address, *, has_token: bool) -> socket.socket:
    """Return a socket that listens on `address`. Unless `has_token`, that must be loopback."""
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    with ExitStack() as on_failure:
        try:
            listener = on_failure.enter_context(socket.socket(family))
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            host = socket.getaddrinfo(address.host, None, family)[0][4][0]
            if not (has_token or ip_address(host).is_loopback):
                raise InputError(
                    f"Other machines could post to a server on {address}, so it needs a token. "
                    "Give --token-file or set STREAMER_TOKEN, or listen on 127.0.0.1."
                )
            listener.bind((host, address.port))
            listener.listen(BACKLOG)
        except OSError as error:
            raise StreamerError(
                f"Cannot listen on {address}: {error.strerror}. An HTTP source is a server, "
                "which needs an address of this machine and a port of its own."
            ) from None
        on_failure.pop_all()
    return listener


class LimitedServer(web.Server):
    """Leaves half of the process's file descriptors to the store and the other sources."""

    def __init__(self, handler: Callable[[web.BaseRequest], Awaitable[web.Response]]) -> None:
        super().__init__(
            handler,
            handler_cancellation=True,
            access_log=None,
            logger=_logger,
            auto_decompress=False,
            keepalive_timeout=_IDLE_TIMEOUT_SECONDS,
        )
        descriptor_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        self._max_connections = min(MAX_CONNECTIONS, descriptor_limit // 2)
        self._handlers: set[web.RequestHandler] = set()

    @override
    def connection_made(self, handler: web.RequestHandler, transport: asyncio.Transport) -> None:
        super().connection_made(handler, transport)
        if len(self._handlers) >= self._max_connections:
            transport.abort()
        else:
            self._handlers.add(handler)

    @override
    def connection_lost(
        self, handler: web.RequestHandler, exc: BaseException | None = None
    ) -> None:
        super().connection_lost(handler, exc)
        self._handlers.discard(handler)

    def close_connections(self) -> None:
        """Close every connection, once what has been written to it is sent."""
        for handler in list(self._handlers):
            handler.force_close()
