"""Passwords and certificates, read once so that an invalid file fails the startup."""

import ssl
from pathlib import Path

from streamer.config.source import SourceOptions
from streamer.core.addresses import Address
from streamer.core.errors import InputError


def read_secret_file(path: str) -> str:
    """Return the text of the file at `path`, without its final line break."""
    try:
        return Path(path).read_text(encoding="utf-8-sig").rstrip("\r\n")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except ValueError:
        raise InputError(f"{path} is not UTF-8 text.") from None


def load_credentials(options: SourceOptions, address: Address) -> tuple[str | None, str | None]:
    """Return the user name and password. Those in `address` override those in `options`."""
    username = address.username or options.username
    password = address.password or options.password
    if password is None and options.password_file:
        password = read_secret_file(options.password_file)
    if password is not None and not username:
        raise InputError(f"{address} has a password but no user name. Give --username.")
    return username, password


def create_tls_context(options: SourceOptions, address: Address) -> ssl.SSLContext | None:
    """Return a context with the files of `options`, or None if `address` does not use TLS.

    A client always verifies the broker's certificate and host name. An HTTP source is a server,
    which requires client certificates if it has a `ca_file`.
    """
    files = [name for name in (options.ca_file, options.cert_file, options.key_file) if name]
    if not address.uses_tls:
        if files:
            schemes = "https://" if address.is_http else "mqtts:// or wss://"
            raise InputError(f"{address} would not be encrypted: use {schemes}.")
        return None
    if options.key_file and not options.cert_file:
        raise InputError("--key-file needs --cert-file.")
    if address.is_http and not options.cert_file:
        raise InputError(f"{address} needs --cert-file, the server's certificate.")
    try:
        purpose = ssl.Purpose.CLIENT_AUTH if address.is_http else ssl.Purpose.SERVER_AUTH
        context = ssl.create_default_context(purpose, cafile=options.ca_file)
        if options.ca_file:
            context.verify_mode = ssl.CERT_REQUIRED
        # Strict mode rejects a CA without a key usage extension, as mosquitto-tls(7) makes one.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if options.cert_file:
            # Without a password, OpenSSL would ask for one on the terminal.
            context.load_cert_chain(options.cert_file, options.key_file, password="")
    except OSError as error:
        raise InputError(
            f"Cannot load {', '.join(files)}: {error.strerror}. "
            "Certificates and keys must be unencrypted PEM files."
        ) from None
    return context
