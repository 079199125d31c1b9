"""Failures that are reported as one plain message, without a traceback."""


class StreamerError(Exception):
    """An external resource, such as a broker or a disk, failed."""

    exit_status = 1


class InputError(StreamerError):
    """A flag, config or file is invalid. The message names the cause and the remedy."""

    exit_status = 2
