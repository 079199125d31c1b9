"""ZeroMQ's CURVE encryption, with keys in the files that `zmq.auth.create_certificates` writes."""

from pathlib import Path

import zmq
import zmq.auth
from zmq.auth.thread import ThreadAuthenticator

from streamer.config.source import SourceOptions
from streamer.core.errors import InputError


def configure_curve(
    socket: zmq.Socket[bytes], options: SourceOptions
) -> ThreadAuthenticator | None:
    """Make `socket` a CURVE client if `options` has a server's key, or a server if only a secret.

    Returns the running authenticator, if clients are checked.
    """
    if options.curve_server_file:
        if options.curve_clients_dir:
            raise InputError("Give curve_server_file or curve_clients_dir, not both.")
        _set_key_pair(socket, options.curve_secret_file)
        socket.curve_serverkey = _load_certificate(options.curve_server_file)[0]
    elif options.curve_secret_file:
        _set_key_pair(socket, options.curve_secret_file)
        socket.curve_server = True
    if not options.curve_clients_dir:
        return None
    if not options.curve_secret_file:
        raise InputError("curve_clients_dir needs curve_secret_file.")
    if not any(Path(options.curve_clients_dir).glob("*.key")):
        raise InputError(f"{options.curve_clients_dir} holds no public keys (*.key).")
    authenticator = ThreadAuthenticator(socket.context)
    authenticator.start()
    authenticator.configure_curve(location=options.curve_clients_dir)
    return authenticator


def _set_key_pair(socket: zmq.Socket[bytes], path: str | None) -> None:
    public, secret = _load_certificate(path) if path else zmq.curve_keypair()
    if secret is None:
        raise InputError(f"{path} holds no secret key. Give the file that ends in .key_secret.")
    socket.curve_publickey, socket.curve_secretkey = public, secret


def _load_certificate(path: str) -> tuple[bytes, bytes | None]:
    try:
        keys = zmq.auth.load_certificate(path)
    except OSError, ValueError:
        keys = (b"", None)
    if any(key is not None and len(key) != 40 for key in keys):
        raise InputError(f"{path} is not a readable CURVE certificate.")
    return keys
