"""Who may post: no web page, and only the holder of the token if there is one."""

import base64
import hmac
import re
from http import HTTPStatus

from aiohttp import web

from streamer.config.source import SourceOptions
from streamer.connectors.http.errors import RefusedRequestError
from streamer.connectors.security import read_secret_file
from streamer.core.addresses import is_local_host
from streamer.core.errors import InputError

_VALID_TOKEN = re.compile(r"[!-~]+")


def load_token(options: SourceOptions) -> bytes | None:
    """Return `options.token`, or else the contents of `options.token_file`, or None."""
    token = options.token
    if token is None and options.token_file:
        token = read_secret_file(options.token_file)
    if token is not None and not _VALID_TOKEN.fullmatch(token):
        raise InputError(
            f"The token of {options.label} must be one or more ASCII characters, without spaces."
        )
    return None if token is None else token.encode()


def check_access(request: web.BaseRequest, token: bytes | None) -> None:
    """Raise RefusedRequestError unless `request` may post to a source that has `token`."""
    headers = request.headers
    # A browser sends Origin with every POST. This port serves no page, so a request that claims
    # to be from the same origin comes from a site that has pointed its name here.
    if "Origin" in headers or headers.get("Sec-Fetch-Site", "none") != "none":
        raise RefusedRequestError(HTTPStatus.FORBIDDEN, "Requests from web pages are refused.")
    if token is None:
        if not is_local_host(request.host):
            raise RefusedRequestError(
                HTTPStatus.FORBIDDEN,
                "Without a token, the Host header must be localhost or an IP address.",
            )
    elif not hmac.compare_digest(_extract_token(headers.get("Authorization", "")), token):
        raise RefusedRequestError(
            HTTPStatus.UNAUTHORIZED,
            "The token is absent or wrong. Send it as `Authorization: Bearer TOKEN`.",
        )


def _extract_token(authorization: str) -> bytes:
    """InfluxDB's clients use the scheme Token, and many webhooks offer only Basic."""
    scheme, _, credentials = authorization.encode(errors="replace").partition(b" ")
    match scheme.lower():
        case b"bearer" | b"token":
            return credentials.strip()
        case b"basic":
            try:
                return base64.b64decode(credentials).partition(b":")[2]
            except ValueError:
                return b""
    return b""
